/*
 * CB_GETATTR: RFC 8881, 10.4.3.
 *
 * Holders are told to send their data before a close, so the disk lacks only what is being written
 * at this moment, as it would with no delegation. A holder that does not answer is therefore not
 * waited for: its delegation is recalled, and the disk's attributes are given.
 */
#include "nfs/v4/state/delegation.h"

enum {
	PATIENCE_MS = 1000,
	WANTED = 1 << FATTR4_CHANGE | 1 << FATTR4_SIZE,
	MAX_BITMAP_WORDS = 8,
};

/* No attribute that a client might add comes before these two. */
static void read_results(struct nfs4_client *client, uint32_t stid, struct xdr_in *results)
{
	struct nfs4_delegation *delegation = nfs4_delegation_find(client, stid);
	uint32_t words = xdr_get_bounded(results, MAX_BITMAP_WORDS);
	uint32_t bits = words ? xdr_get_u32(results) : 0;
	uint64_t change, size;
	struct xdr_in values;

	while (words-- > 1)
		xdr_get_u32(results);
	values = xdr_in_make(xdr_get_opaque(results, NFS4_OPAQUE_MAX));
	change = xdr_get_u64(&values);
	size = xdr_get_u64(&values);
	if (!delegation || results->bad || values.bad || bits != WANTED || size > INT64_MAX)
		return;
	delegation->attrs.change = change;
	delegation->attrs.size = size;
	delegation->attrs.as_of_ns = delegation->attrs.asked_ns;
	delegation->attrs.in_flight = false;
}

static void on_answer(struct nfs4_client *client, uint32_t stid, nfs4_status_t status)
{
	struct nfs4_delegation *delegation = nfs4_delegation_find(client, stid);

	if (!delegation)
		return;
	if (delegation->attrs.in_flight)
		fs_delegation_recall(&delegation->fs);
	delegation->attrs.in_flight = false;
	waitq_wake_all(&delegation->attrs.waiters, 0);
}

static bool send_question(struct nfs4_delegation *delegation)
{
	uint8_t operation[NFS4_HANDLE_MAX + 4 * XDR_UNIT];
	struct xdr_out out = xdr_out_make(operation, sizeof(operation));
	struct fs_handle handle = fs_client_handle(delegation->fs.node);
	struct nfs4_callback_args args = {
		.referring = &delegation->granted_by,
		.read_results = read_results,
		.done = on_answer,
		.stid = delegation->stid.id,
	};

	xdr_put_u32(&out, OP_CB_GETATTR);
	xdr_put_opaque(&out, fs_handle_bytes(&handle));
	xdr_put_u32(&out, 1);
	xdr_put_u32(&out, WANTED);
	args.operation = xdr_written(&out);
	delegation->attrs.asked_ns = clock_ns();
	delegation->attrs.in_flight = nfs4_call_back(delegation->stid.client, &args);
	return delegation->attrs.in_flight;
}

/*
 * Changes that are not yet sent get a change attribute that is never given again. The holder's own
 * may differ from ours for other reasons, so only a new size is taken as proof that the times
 * moved.
 */
static void apply(const struct nfs4_holder_attrs *held, struct fs_attr *attr)
{
	bool resized = held->size != attr->stx.stx_size;
	struct timespec now;

	if (resized || (held->change != held->first_change && held->change != attr->change))
		attr->change += (uint64_t)clock_ns();
	if (!resized)
		return;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	attr->stx.stx_size = held->size;
	attr->stx.stx_mtime = attr->stx.stx_ctime =
		(struct statx_timestamp){ .tv_sec = now.tv_sec, .tv_nsec = (uint32_t)now.tv_nsec };
}

/* Under the holder's mutex. */
static int ask(struct compound *c, struct nfs4_delegation *delegation, struct fs_attr *attr)
{
	struct nfs4_holder_attrs *held = &delegation->attrs;
	int64_t now = clock_ns(), left_ms;

	c->asked_holder_ns = c->asked_holder_ns ?: now;
	/* An answer that was already on its way may be older than the holder's last close. */
	if (held->as_of_ns >= c->asked_holder_ns) {
		apply(held, attr);
		return 0;
	}
	if (delegation->fs.recalled)
		return 0;
	left_ms = PATIENCE_MS - (now - c->asked_holder_ns) / 1000000;
	if (left_ms > 0 && nfs4_can_call_back(delegation->stid.client) &&
	    (held->in_flight || send_question(delegation)))
		return waitq_park(&held->waiters, &c->req->waiter, left_ms);
	fs_delegation_recall(&delegation->fs);
	return 0;
}

nfs4_status_t nfs4_ask_holder(struct compound *c, struct fs_attr *attr)
{
	const struct nfs_object *file = &c->current.object;
	uint64_t clientid = file->node ? fs_other_write_holder(&file->caller, file->node) : 0;
	struct nfs4_client *holder = unlikely(clientid) ? nfs4_client_find(clientid) : NULL;
	struct nfs4_delegation *delegation;
	int err = 0;

	if (!holder)
		return NFS_OK;
	mutex_lock(&holder->mutex);
	delegation = container_or_null(fs_delegation_find(file->node, clientid),
				       struct nfs4_delegation, fs);
	if (delegation && delegation->stid.type && delegation->fs.writes)
		err = ask(c, delegation, attr);
	mutex_unlock(&holder->mutex);
	nfs4_client_put(holder);
	return nfs4_status(err);
}
