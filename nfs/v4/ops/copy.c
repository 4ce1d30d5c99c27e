/*
 * COPY and CLONE within this server: RFC 7862, 15.2, 15.8, 15.9 and 15.13.
 *
 * A small copy is done in the request, and a large one in the background. Where that cannot be,
 * the request copies a part and the client asks for the rest.
 */
#include "nfs/v4/state/copy.h"

#include "nfs/common/limits.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

enum {
	BACKGROUND_ABOVE = 16 * MiB,
	MAX_IN_REQUEST = 64 * MiB,
};

static void get_range(struct compound *c, struct nfs4_stateid stateids[2], struct fs_copy *range)
{
	stateids[0] = nfs4_get_stateid(c->in);
	stateids[1] = nfs4_get_stateid(c->in);
	*range = (struct fs_copy){ .from = c->saved.object.node, .to = c->current.object.node };
	range->from_offset = xdr_get_u64(c->in);
	range->to_offset = xdr_get_u64(c->in);
	range->len = xdr_get_u64(c->in);
}

/* The target comes last, so that the thread is left as the user who may write it. */
static nfs4_status_t authorise(struct compound *c, const struct nfs4_stateid stateids[2],
			       const struct fs_copy *range, uint64_t *source_size)
{
	struct fs_attr attr;
	nfs4_status_t status = nfs4_begin_io(c, &c->saved, &stateids[0], NFS4_SHARE_READ, &attr);

	if (status)
		return status;
	*source_size = attr.stx.stx_size;
	if (range->from_offset > *source_size || range->len > *source_size - range->from_offset)
		return NFSERR_INVAL;
	return nfs4_begin_io(c, &c->current, &stateids[1], NFS4_SHARE_WRITE, &attr);
}

nfs4_status_t nfs4_clone(struct compound *c)
{
	struct nfs4_stateid stateids[2];
	struct fs_copy range;
	uint64_t size;

	get_range(c, stateids, &range);
	return authorise(c, stateids, &range, &size)
		       ?: nfs4_status(fs_clone(&c->current.object.caller, &range));
}

/* RFC 7862, 15.2.3 forbids a copy within one file. The kernel would check only each step. */
static bool is_same_file(const struct fs_copy *range)
{
	struct fs_inode_id from = fs_info(range->from)->id, to = fs_info(range->to)->id;

	return from.dev == to.dev && from.ino == to.ino;
}

/* Under a bandwidth limit, a copy is cut to the size of a WRITE, and charged like one. */
static nfs4_status_t fit_to_limit(struct compound *c, struct fs_copy *range)
{
	const struct nfs_object *limited = &c->current.object;

	if (!nfs_has_limit(c->req, limited, LIMIT_BANDWIDTH))
		limited = &c->saved.object;
	if (!nfs_has_limit(c->req, limited, LIMIT_BANDWIDTH))
		return NFS_OK;
	range->len = MIN(range->len, RPC_MAX_PAYLOAD);
	return nfs4_status(nfs_limit_data(c->req, limited, range->len));
}

nfs4_status_t nfs4_copy(struct compound *c)
{
	struct nfs4_stateid stateids[2], started;
	struct nfs4_copy *copy;
	struct fs_copy range;
	nfs4_status_t status;
	bool synchronous;
	uint64_t size;

	get_range(c, stateids, &range);
	xdr_get_bool(c->in); /* it is always consecutive */
	synchronous = xdr_get_bool(c->in);
	if (xdr_get_u32(c->in) > 0)
		return NFSERR_NOTSUPP; /* from another server */
	status = authorise(c, stateids, &range, &size);
	if (status)
		return status;
	if (is_same_file(&range))
		return NFSERR_INVAL;
	range.len = range.len ?: size - range.from_offset;
	status = fit_to_limit(c, &range);
	if (status)
		return status;
	copy = nfs4_copy_new(&c->current.object, &range);
	if (!copy)
		return NFSERR_DELAY;

	synchronous =
		synchronous || range.len <= BACKGROUND_ABOVE || !nfs4_copy_start(c, copy, &started);
	if (synchronous) {
		copy->range.len = MIN(range.len, MAX_IN_REQUEST);
		status = nfs4_status(nfs4_copy_run(copy));
		nfs4_put_write_response(c->out, NULL, copy->copied, copy->verifier);
		free(copy);
	} else {
		nfs4_put_write_response(c->out, &started, 0, 0);
	}
	xdr_put_bool(c->out, true);
	xdr_put_bool(c->out, synchronous);
	return status;
}

/* A copy is the business of whoever started it, and of those who may write its target. */
static bool may_direct(const struct compound *c, const struct nfs4_copy *copy, bool may_write)
{
	struct fs_handle current;

	if (nfs4_caller_answers_for(c, &copy->starter))
		return true;
	nfs4_handle_of(&c->current, &current);
	return may_write && slice_equal(fs_handle_bytes(&copy->target), fs_handle_bytes(&current));
}

/* Runs @action on the copy that the arguments name, under the client's mutex. */
static nfs4_status_t with_copy(struct compound *c,
			       nfs4_status_t (*action)(struct compound *c, struct nfs4_copy *copy))
{
	const struct nfs_object *file = &c->current.object;
	bool may_write = file->node && fs_access(&file->caller, file->node, W_OK) > 0;
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_enter_stateid(c, &c->current, &stateid);
	struct nfs4_copy *copy;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	copy = nfs4_copy_find(c->client, stateid.id);
	status = copy && may_direct(c, copy, may_write) ? action(c, copy) : NFS4ERR_BAD_STATEID;
	mutex_unlock(&c->client->mutex);
	return status;
}

static nfs4_status_t put_status(struct compound *c, struct nfs4_copy *copy)
{
	xdr_put_u64(c->out, copy->copied);
	xdr_put_u32(c->out, copy->ended_at != 0);
	if (copy->ended_at)
		xdr_put_u32(c->out, copy->status);
	return NFS_OK;
}

nfs4_status_t nfs4_offload_status(struct compound *c)
{
	return with_copy(c, put_status);
}

/* The reply waits for the step under way, which could overwrite the client's next WRITE. */
static nfs4_status_t cancel_and_wait(struct compound *c, struct nfs4_copy *copy)
{
	if (nfs4_copy_disown(copy))
		return NFS_OK;
	return nfs4_status(waitq_park(&copy->cancels, &c->req->waiter, WAIT_FOREVER));
}

nfs4_status_t nfs4_offload_cancel(struct compound *c)
{
	return with_copy(c, cancel_and_wait);
}
