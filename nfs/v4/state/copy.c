#include "nfs/v4/state/copy.h"

#include "nfs/base/settings.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/stateid.h"
#include "rpc/sched/freeze.h"
#include "rpc/sched/thread.h"
#include "rpc/util/settings.h"

enum {
	STEP = 4 * MiB, /* between looks for a cancellation */
	MAX_RUNNING = 16,
	MAX_PER_CLIENT = 256, /* running, or ended and not yet acknowledged */
	NOTICE_SIZE = 256,
};

static struct wait_reason cancel_wait = { .name = "copy_cancel" };
static atomic_uint running;

struct nfs4_copy *nfs4_copy_new(const struct nfs_object *target, const struct fs_copy *range)
{
	const struct fs_cred *cred = &target->caller.cred;
	struct nfs4_copy *copy = calloc(1, sizeof(*copy) + cred->ngroups * sizeof(gid_t));

	if (!copy)
		return NULL;
	copy->caller = target->caller;
	copy->caller.observer = NULL;
	for (size_t i = 0; i < cred->ngroups; i++)
		copy->groups[i] = cred->groups[i];
	copy->caller.cred.groups = copy->groups;
	copy->range = *range;
	waitq_init(&copy->cancels, &cancel_wait);
	copy->target = fs_client_handle(target->node);
	return copy;
}

int nfs4_copy_run(struct nfs4_copy *copy)
{
	struct fs_copy step = copy->range;
	uint64_t first_verifier = 0, verifier;
	ssize_t copied = 0;
	int err;

	while (copy->copied < copy->range.len && !copy->cancelled) {
		step.len = MIN(copy->range.len - copy->copied, STEP);
		copied = fs_copy(&copy->caller, &step, copy->copied ? &verifier : &first_verifier);
		if (copied <= 0)
			break;
		step.from_offset += (uint64_t)copied;
		step.to_offset += (uint64_t)copied;
		copy->copied += (uint64_t)copied;
		if (rpc_is_draining()) /* The client asks again for what a short copy leaves. */
			break;
		if (rpc_settings.force_defer_times) /* lets a test catch the copy running */
			usleep(rpc_settings.force_defer_ms * 1000);
	}
	if (copied < 0 && copy->copied == 0)
		return (int)copied;
	err = fs_commit(&copy->caller, step.to, &copy->verifier);
	if (!err && copy->copied > 0 && copy->verifier != first_verifier)
		return -EIO;
	return err;
}

void nfs4_put_write_response(struct xdr_out *out, const struct nfs4_stateid *stateid,
			     uint64_t count, uint64_t verifier)
{
	xdr_put_u32(out, stateid != NULL);
	if (stateid)
		nfs4_put_stateid(out, stateid);
	xdr_put_u64(out, count);
	xdr_put_u32(out, stateid ? NFS_UNSTABLE : NFS_FILE_SYNC);
	xdr_put_u64(out, verifier);
}

struct nfs4_copy *nfs4_copy_find(struct nfs4_client *client, uint32_t id)
{
	struct nfs4_stid *stid = nfs4_stid_find(client, id);

	return stid && stid->type == NFS4_STID_COPY ? container_of(stid, struct nfs4_copy, stid)
						    : NULL;
}

static void forget(struct nfs4_copy *copy)
{
	nfs4_stid_remove(&copy->stid);
	LIST_REMOVE(copy, link);
	free(copy);
}

/* RFC 7862, 4.8: the client's reply to CB_OFFLOAD ends the copy's stateid. */
static void on_notified(struct nfs4_client *client, uint32_t id, nfs4_status_t status)
{
	struct nfs4_copy *copy = nfs4_copy_find(client, id);

	if (copy && copy->ended_at && status == NFS_OK)
		forget(copy);
}

void nfs4_copy_notify(const struct nfs4_copy *copy)
{
	struct nfs4_stateid stateid = nfs4_stateid_of(&copy->stid);
	uint8_t operation[NOTICE_SIZE];
	struct xdr_out out = xdr_out_make(operation, sizeof(operation));
	struct nfs4_callback_args args = {
		.referring = &copy->started_by,
		.done = on_notified,
		.stid = copy->stid.id,
	};

	xdr_put_u32(&out, OP_CB_OFFLOAD);
	xdr_put_opaque(&out, fs_handle_bytes(&copy->target));
	nfs4_put_stateid(&out, &stateid);
	xdr_put_u32(&out, copy->status);
	if (copy->status)
		xdr_put_u64(&out, 0);
	else
		nfs4_put_write_response(&out, NULL, copy->copied, copy->verifier);
	args.operation = xdr_written(&out);
	nfs4_call_back(copy->stid.client, &args);
}

static void run_in_background(void *arg)
{
	struct nfs4_copy *copy = arg;
	struct nfs4_client *client = copy->stid.client;
	struct fs_copy range = copy->range;
	nfs4_status_t status = nfs4_status(cred_assume(&copy->caller.cred) ?: nfs4_copy_run(copy));

	running--;
	mutex_lock(&client->mutex);
	copy->ended_at = clock_ms();
	copy->status = status;
	waitq_wake_all(&copy->cancels, 0);
	if (client->dead)
		forget(copy);
	else if (!copy->disowned)
		nfs4_copy_notify(copy);
	mutex_unlock(&client->mutex);

	fs_node_put(range.from);
	fs_node_put(range.to);
	nfs4_client_put(client);
}

static size_t count_copies(const struct nfs4_client *client)
{
	const struct nfs4_copy *copy;
	size_t count = 0;

	LIST_FOREACH(copy, &client->copies, link)
		count++;
	return count;
}

/* Under the client's mutex, for which the copy's thread waits before it can end. */
static bool launch(struct compound *c, struct nfs4_copy *copy)
{
	struct nfs4_client *client = c->client;

	if (client->dead || !nfs4_backchannel_is_up(c->session) || !c->session->back.auth.usable ||
	    count_copies(client) >= MAX_PER_CLIENT)
		return false;
	copy->starter = nfs4_caller(c);
	copy->started_by = nfs4_referring_call_of(c);
	copy->stid = (struct nfs4_stid){
		.type = NFS4_STID_COPY,
		.id = nfs4_stid_new_id(client),
		.seqid = 1,
		.client = client,
	};
	if (!nfs4_stid_add(&copy->stid) || rpc_run_in_background(run_in_background, copy)) {
		nfs4_stid_remove(&copy->stid);
		return false;
	}
	nfs4_client_get(client);
	fs_node_get(copy->range.from);
	fs_node_get(copy->range.to);
	LIST_INSERT_HEAD(&client->copies, copy, link);
	return true;
}

bool nfs4_copy_start(struct compound *c, struct nfs4_copy *copy, struct nfs4_stateid *stateid)
{
	bool started;

	mutex_lock(&c->client->mutex);
	started = running++ < MAX_RUNNING && launch(c, copy);
	if (started)
		*stateid = nfs4_stateid_of(&copy->stid);
	else
		running--;
	mutex_unlock(&c->client->mutex);
	return started;
}

bool nfs4_copy_disown(struct nfs4_copy *copy)
{
	copy->cancelled = copy->disowned = true;
	if (!copy->ended_at)
		return false;
	forget(copy);
	return true;
}

void nfs4_copies_cancel(struct nfs4_client *client, bool (*pick)(const struct fs_node *node))
{
	struct nfs4_copy *copy;

	LIST_FOREACH_SAFE(copy, &client->copies, link) {
		if (!pick)
			nfs4_copy_disown(copy);
		else if (!copy->ended_at && (pick(copy->range.from) || pick(copy->range.to)))
			copy->cancelled = true;
	}
}

void nfs4_copies_expire(struct nfs4_client *client)
{
	int64_t oldest = clock_ms() - nfs_settings.lease_s * INT64_C(1000);
	struct nfs4_copy *copy;

	LIST_FOREACH_SAFE(copy, &client->copies, link) {
		if (copy->ended_at && copy->ended_at < oldest)
			forget(copy);
	}
}
