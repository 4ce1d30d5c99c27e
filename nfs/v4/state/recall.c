/*
 * Recalling delegations, and revoking those that do not come back: RFC 8881, 10.4.4 to 10.4.7.
 *
 * A conflict is found under an inode's mutex, where the holder's cannot be taken. So the delegation
 * is only queued there, and the main thread sends the recall.
 */
#include "nfs/base/settings.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/registry.h"
#include "nfs/v4/state/stateid.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

enum {
	MAX_DISOWNINGS = 3,
	RECORD_WAIT_MS = 2000,
	MARGIN_MS = RECORD_WAIT_MS + 3000, /* before the kernel gives up on the server */
};

static struct mutex mutex = MUTEX_INIT(RANK_SERVICE);
static TAILQ_HEAD(, nfs4_delegation) due = TAILQ_HEAD_INITIALIZER(due);
static struct event *sender;

void nfs4_recall_soon(struct fs_delegation *fs)
{
	struct nfs4_delegation *delegation = container_of(fs, struct nfs4_delegation, fs);

	mutex_lock(&mutex);
	TAILQ_INSERT_TAIL(&due, delegation, in_due);
	delegation->is_due = true;
	mutex_unlock(&mutex);
	event_active(sender, 0, 0);
}

void nfs4_recall_cancel(struct nfs4_delegation *delegation)
{
	if (!delegation->fs.recalled)
		return;
	mutex_lock(&mutex);
	if (delegation->is_due)
		TAILQ_REMOVE(&due, delegation, in_due);
	delegation->is_due = false;
	mutex_unlock(&mutex);
}

void nfs4_recall_begin(struct nfs4_delegation *delegation)
{
	if (delegation->recalled_at)
		return;
	delegation->recalled_at = clock_ms();
	LIST_REMOVE(delegation, of_client);
	LIST_INSERT_HEAD(&delegation->stid.client->delegations.recalled, delegation, of_client);
	nfs4_delegation_stats.recalls++;
}

/*
 * A recall may have overtaken the grant. But a client that keeps saying that it has no such
 * delegation would never free a revoked stateid, so none is left.
 */
static void on_answer(struct nfs4_client *client, uint32_t stid, nfs4_status_t status)
{
	struct nfs4_delegation *delegation = nfs4_delegation_find(client, stid);

	if (!delegation || status == NFS_OK)
		return;
	delegation->recall_is_sent = false;
	if ((status == NFS4ERR_BAD_STATEID || status == NFSERR_BADHANDLE) &&
	    ++delegation->disownings == MAX_DISOWNINGS)
		nfs4_delegation_forget(delegation);
}

/* If the callback cannot be queued, the next review tries again. */
static void send_recall(struct nfs4_delegation *delegation)
{
	uint8_t operation[NFS4_STATEID_SIZE + NFS4_HANDLE_MAX + 3 * XDR_UNIT];
	struct xdr_out out = xdr_out_make(operation, sizeof(operation));
	struct nfs4_stateid stateid = nfs4_stateid_of(&delegation->stid);
	struct fs_handle handle = fs_client_handle(delegation->fs.node);
	struct nfs4_callback_args args = {
		.referring = &delegation->granted_by,
		.done = on_answer,
		.stid = stateid.id,
	};

	nfs4_recall_begin(delegation);
	if (delegation->recall_is_sent)
		return;
	xdr_put_u32(&out, OP_CB_RECALL);
	nfs4_put_stateid(&out, &stateid);
	xdr_put_bool(&out, false); /* The file may not be about to be truncated. */
	xdr_put_opaque(&out, fs_handle_bytes(&handle));
	args.operation = xdr_written(&out);
	delegation->recall_is_sent = nfs4_call_back(delegation->stid.client, &args);
}

/* Gives a reference to the holder of the first delegation that is due, or NULL. */
static struct nfs4_client *next_holder(void)
{
	struct nfs4_client *client = NULL;

	mutex_lock(&mutex);
	if (!TAILQ_EMPTY(&due))
		client = nfs4_client_get(TAILQ_FIRST(&due)->stid.client);
	mutex_unlock(&mutex);
	return client;
}

/* Takes the first delegation that is due, if it is @client's, whose mutex then keeps it. */
static struct nfs4_delegation *take_due(const struct nfs4_client *client)
{
	struct nfs4_delegation *first;

	mutex_lock(&mutex);
	first = TAILQ_FIRST(&due);
	if (first && first->stid.client == client) {
		TAILQ_REMOVE(&due, first, in_due);
		first->is_due = false;
	} else {
		first = NULL;
	}
	mutex_unlock(&mutex);
	return first;
}

/* One that has no stateid yet is not going to be granted. */
static void send_due(evutil_socket_t fd, short events, void *unused)
{
	for (struct nfs4_client *client; (client = next_holder());) {
		mutex_lock(&client->mutex);
		for (struct nfs4_delegation *delegation; (delegation = take_due(client));) {
			if (delegation->stid.type)
				send_recall(delegation);
		}
		mutex_unlock(&client->mutex);
		nfs4_client_put(client);
	}
}

static int64_t lease_ms(void)
{
	return nfs_settings.lease_s * INT64_C(1000);
}

/* For a recall that no conflict has asked for. */
static void recall_unasked(struct nfs4_delegation *delegation)
{
	fs_delegation_recall(&delegation->fs);
	send_recall(delegation);
}

/*
 * While a file has a write delegation, a local open with O_NONBLOCK fails, and no one hears that
 * the file has been closed. So none lasts for long.
 */
static void recall_old_writes(struct nfs4_client *client)
{
	int64_t *oldest = &client->delegations.oldest_write_at, limit = clock_ms() - lease_ms();
	struct nfs4_delegation *delegation;

	if (!*oldest || *oldest > limit)
		return;
	*oldest = 0;
	/* The list is in order, with the newest first. */
	LIST_FOREACH_SAFE(delegation, &client->delegations.granted, of_client) {
		if (delegation->fs.writes && delegation->granted_at <= limit)
			recall_unasked(delegation);
		else if (delegation->fs.writes)
			*oldest = delegation->granted_at;
	}
}

/* While its lease lasts, a client loses nothing that no one else wants. */
static bool is_overdue(const struct nfs4_delegation *delegation)
{
	return nfs4_lease_has_expired(delegation->stid.client) ||
	       (clock_ms() - delegation->recalled_at >=
			MIN(lease_ms(), fs_recall_ms() - MARGIN_MS) &&
		fs_is_being_recalled(delegation->fs.node));
}

/* Returns whether any recall is overdue. */
static bool repeat_recalls(struct nfs4_client *client)
{
	struct nfs4_delegation *delegation;
	bool any = false;

	LIST_FOREACH(delegation, &client->delegations.recalled, of_client) {
		send_recall(delegation);
		delegation->overdue_at =
			is_overdue(delegation) ? delegation->overdue_at ?: clock_ms() : 0;
		any |= delegation->overdue_at != 0;
	}
	return any;
}

/* Linux tests all its delegations whenever SEQUENCE says that one is revoked, so that must end. */
static void forget_revocations(struct nfs4_client *client)
{
	struct nfs4_delegation *delegation;

	LIST_FOREACH_SAFE(delegation, &client->delegations.revoked, of_client) {
		if (!delegation->told_at && client->renewed_at > delegation->revoked_at)
			delegation->told_at = client->renewed_at;
		if (delegation->told_at && client->renewed_at - delegation->told_at > lease_ms())
			nfs4_delegation_forget(delegation);
	}
}

/*
 * A client that has not heard of its loss must not reclaim the file after a crash: RFC 8881, 8.4.3.
 * So it is off the record until its next call, which tells it.
 */
static void revoke_overdue(struct nfs4_client *client)
{
	struct nfs4_delegation *delegation;
	unsigned int count = 0;
	bool off_record;

	nfs4_registry_lock();
	off_record = nfs4_record_withdraw(client, NFS4_RECORD_EXPIRING, NULL) == 0;
	nfs4_registry_unlock();

	mutex_lock(&client->mutex);
	LIST_FOREACH_SAFE(delegation, &client->delegations.recalled, of_client) {
		if (!delegation->overdue_at ||
		    (!off_record && clock_ms() - delegation->overdue_at < RECORD_WAIT_MS))
			continue;
		nfs4_delegation_revoke(delegation);
		count++;
	}
	/* Otherwise a process that goes through this client's files would wait anew for each. */
	while (count && !LIST_EMPTY(&client->delegations.granted))
		recall_unasked(LIST_FIRST(&client->delegations.granted));
	mutex_unlock(&client->mutex);
	if (count)
		log_limited(
			LOG_NOTICE,
			"took %u delegations from NFSv4 client %s (%.*s): it did not return them",
			count, addr_host(&client->origin.addr).text, (int)client->name.len,
			(const char *)client->name.data);
}

void nfs4_recalls_review(struct nfs4_client *client)
{
	bool overdue;

	mutex_lock(&client->mutex);
	forget_revocations(client);
	recall_old_writes(client);
	overdue = repeat_recalls(client);
	mutex_unlock(&client->mutex);
	if (overdue)
		revoke_overdue(client);
}

/*
 * A file that is no longer exported cannot be returned, so its delegation ends at once. The holder
 * hears of that from the recall, or else from SEQUENCE.
 */
void nfs4_recall_for_reload(struct nfs4_client *client, const struct nfs_export_set *exports)
{
	struct nfs4_delegation *delegation;

	LIST_FOREACH_SAFE(delegation, &client->delegations.granted, of_client) {
		if (nfs_export_rules_of(exports, delegation->fs.node) != delegation->rules)
			recall_unasked(delegation);
	}
	LIST_FOREACH_SAFE(delegation, &client->delegations.recalled, of_client) {
		if (!fs_export_retired(fs_info(delegation->fs.node)->exp))
			continue;
		if (delegation->recall_is_sent && nfs4_can_call_back(client))
			nfs4_delegation_forget(delegation);
		else
			nfs4_delegation_revoke(delegation);
	}
}

int nfs4_recalls_start(void)
{
	sender = event_new(rpc_service_base(), -1, 0, send_due, NULL);
	return sender ? fs_delegations_start() : -ENOMEM;
}
