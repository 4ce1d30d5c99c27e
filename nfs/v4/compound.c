#include "nfs/v4/compound.h"

#include <stdlib.h>

#include "nfs/base/settings.h"
#include "nfs/common/audit.h"
#include "nfs/v4/accounting.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/referral.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/stateid.h"
#include "nfs/v4/wrongsec.h"
#include "rpc/proto/drc.h"
#include "rpc/rpc.h"
#include "rpc/sched/xprt.h"

enum {
	OP_HEADER_SIZE = 2 * XDR_UNIT,
	FAILURE_SIZE = OP_HEADER_SIZE + XDR_UNIT, /* of any operation that was not run */
	TRAILING_OP_ROOM = 512,
};

struct op_counts {
	_Alignas(CACHE_LINE) _Atomic uint64_t runs[OP_REMOVEXATTR + 1];
};

static struct op_counts *counts; /* one for each loop */

int nfs4_op_counts_start(void)
{
	counts = alloc_cacheline(rpc_loop_count() * sizeof(*counts));
	return counts ? 0 : -ENOMEM;
}

uint64_t nfs4_op_count(uint32_t opcode)
{
	uint64_t sum = 0;

	for (unsigned int i = 0; counts && i < rpc_loop_count(); i++)
		sum += counts[i].runs[opcode];
	return sum;
}

nfs4_status_t nfs4_status(int err)
{
	switch (err) {
	case 0:
		return NFS_OK;
	case -EPARKED:
		return NFS4_DEFER;
	case -EWRONGSEC:
		return NFS4ERR_WRONGSEC;
	case -ENODATA:
		return NFS4ERR_NOXATTR;
	case -E2BIG:
		return NFS4ERR_XATTR2BIG;
	default:
		return nfs_status_from_errno(err);
	}
}

static nfs4_status_t too_big(const struct compound *c)
{
	if (c->cache_reply && c->session->fore.max_cached < c->session->fore.max_reply)
		return NFS4ERR_REP_TOO_BIG_TO_CACHE;
	return nfs4_since_4_1(c, NFS4ERR_REP_TOO_BIG, NFS4ERR_RESOURCE);
}

static size_t session_room(const struct compound *c)
{
	return c->max_reply - MIN(rpc_reply_size(c->req), c->max_reply);
}

size_t nfs4_reply_room(const struct compound *c)
{
	return MIN(session_room(c), rpc_reply_room(c->req));
}

size_t nfs4_room_for_rest(const struct compound *c)
{
	return nfs4_is_last_op(c) ? 0 : TRAILING_OP_ROOM;
}

/* Only the session's limit counts here, since the transport's may not apply to a payload. */
nfs4_status_t nfs4_reserve(struct compound *c, size_t size)
{
	if (size > session_room(c))
		return too_big(c);
	return nfs4_status(rpc_reply_reserve(c->req, size + 2 * FAILURE_SIZE));
}

static nfs4_status_t check_position(const struct compound *c, const struct nfs4_op *op)
{
	if (c->minor == 0)
		return c->index < NFS4_MAX_OPS ? NFS_OK : NFS4ERR_RESOURCE;
	if (c->opcode == OP_SEQUENCE)
		return c->index == 0 ? NFS_OK : NFS4ERR_SEQUENCE_POS;
	if (c->index > 0)
		return c->opcode == OP_BIND_CONN_TO_SESSION ? NFS4ERR_NOT_ONLY_OP : NFS_OK;
	if (!(op->flags & NFS4_SESSIONLESS))
		return NFS4ERR_OP_NOT_IN_SESSION;
	return c->count == 1 ? NFS_OK : NFS4ERR_NOT_ONLY_OP;
}

/* The opcode and status are in the reply already. A LOCK needs more room only to be denied. */
static bool success_fits(const struct compound *c, const struct nfs4_op *op)
{
	size_t size = c->opcode == OP_LOCK ? NFS4_STATEID_SIZE : op->result_size;

	return rpc_reply_fits(c->req) && size <= rpc_reply_room(c->req) &&
	       rpc_reply_size(c->req) + size <= c->max_reply;
}

static nfs4_status_t check_op(struct compound *c, const struct nfs4_op *op)
{
	nfs4_status_t status = check_position(c, op);

	if (status)
		return status;
	if (!op->run || (op->flags & NFS4_ONLY_IN_4_0 && c->minor > 0))
		return NFSERR_NOTSUPP;
	if ((op->flags & NFS4_NEEDS_FILE && !nfs4_is_set(&c->current)) ||
	    (op->flags & NFS4_NEEDS_SAVED && !nfs4_is_set(&c->saved)))
		status = nfs4_check_unset(c, op);
	if (status)
		return status;
	if (unlikely(nfs4_is_absent(&c->current)) && op->flags & NFS4_NEEDS_FILE &&
	    !(op->flags & NFS4_ALSO_ABSENT))
		return NFS4ERR_MOVED;

	/* A change must be sure of its reply first. Anything else is judged by what it encodes. */
	if (op->flags & NFS4_CHANGES && !success_fits(c, op))
		return too_big(c);
	status = nfs4_status(
		nfs4_account(c, op)
			?: rpc_reply_reserve(c->req, op->result_size + 2 * FAILURE_SIZE));

	/* A request that was parked, or has restored a handle, is not in the right limiter yet. */
	c->req->changes = op->flags & NFS4_CHANGES;
	if (!status && op->flags & NFS4_NEEDS_FILE && c->current.object.node)
		status = nfs4_status(
			io_limiter_enter(fs_export_limiter(c->current.object.exp->fs), c->req));

	/* The client counts a DELAY as having used up its seqid: RFC 7530, 9.1.7. */
	c->must_delay = status == NFSERR_DELAY && c->minor == 0 && op->flags & NFS4_HAS_SEQID;
	return c->must_delay ? NFS_OK : status;
}

static nfs4_status_t run_op(struct compound *c, const struct nfs4_op *op)
{
	if (c->session)
		c->current.object.caller.clientid = c->saved.object.caller.clientid = c->client->id;
	if (unlikely(nfs4_is_wrongsec(&c->current)) && op->flags & NFS4_NEEDS_FILE)
		return nfs4_run_despite_wrongsec(c, op);
	return op->run(c);
}

static nfs4_status_t execute(struct compound *c, const struct nfs4_op *op)
{
	size_t results_at = c->out->len;
	nfs4_status_t status = check_op(c, op) ?: run_op(c, op);

	/* What follows a LOCK, say, must see all that the lock's last holder did. */
	if (op->flags & NFS4_CHANGES) {
		rpc_end_batch_epoch();
		c->current.object.caller.batch = c->saved.object.caller.batch =
			(struct rpc_batch_epoch){ 0 };
	}
	if (status == NFS4_REPLAYED) {
		/* A replayed OPEN leaves its file as the current one, like the first. */
		status = c->replay_status;
		if (!status && c->opcode == OP_OPEN)
			status = nfs4_put_handle(c, fs_handle_bytes(&c->replay_handle));
	}
	if (!status && !c->finished &&
	    (!rpc_reply_fits(c->req) || rpc_reply_size(c->req) > c->max_reply))
		status = too_big(c);

	/* Only a result of unforeseen size, which has changed nothing, can have used this room. */
	if (!status && !c->finished && !nfs4_is_last_op(c))
		status = nfs4_status(rpc_reply_reserve(c->req, FAILURE_SIZE));
	if (status && status != NFS4ERR_DENIED &&
	    (status != NFS4ERR_CLID_INUSE || c->opcode != OP_SETCLIENTID))
		rpc_reply_truncate(c->req, results_at);
	if (status == NFS4_DEFER)
		return status;
	c->asked_holder_ns = 0;
	if (unlikely(c->created)) {
		fs_node_put(c->created);
		c->created = NULL;
	}
	if (c->sequenced)
		nfs4_seqid_end(c, status,
			       slice_make(c->out->base + results_at, c->out->len - results_at));
	if (status && c->opcode == OP_SETATTR)
		xdr_put_u32(c->out, 0); /* no attribute was set */
	return status;
}

/* 0 unless @status is a refusal. */
static int refusal_errno(nfs4_status_t status)
{
	return status == NFSERR_ACCES  ? -EACCES
	       : status == NFSERR_PERM ? -EPERM
	       : status == NFSERR_ROFS ? -EROFS
				       : 0;
}

/* Runs the next operation, and encodes its result unless it is deferred. */
static nfs4_status_t step(struct compound *c, const struct nfs4_op *op)
{
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : NFS4ERR_OP_ILLEGAL;
	size_t start = c->out->len, status_at;

	xdr_put_u32(c->out, op ? c->opcode : OP_ILLEGAL);
	status_at = xdr_put_placeholder(c->out);
	if (op)
		status = execute(c, op);
	if (status == NFS4_DEFER) {
		rpc_reply_truncate(c->req, start);
		return status;
	}
	if (unlikely(status))
		audit_outcome(&c->current.object, refusal_errno(status));
	c->req->refusal_audited = false;
	if (!c->finished)
		xdr_patch_u32(c->out, status_at, status);
	if (op)
		counts[rpc_loop_index(c->req->xprt->loop)].runs[c->opcode]++;
	return status;
}

/* Under --force-defer, which operation waits varies, so that every one gets resumed at. */
static bool force_park(struct compound *c)
{
	return unlikely(rpc_settings.force_defer_times) &&
	       (nfs4_is_last_op(c) ||
		(c->req->xid + c->req->forced_parks) % c->count <= c->index) &&
	       rpc_req_force_park(c->req);
}

static enum rpc_verdict run_operations(struct compound *c)
{
	nfs4_status_t status = NFS_OK;

	for (; !status && c->index < c->count; c->index++) {
		struct xdr_in at_op = *c->in;
		const struct nfs4_op *op;
		enum rpc_verdict verdict;

		if (force_park(c))
			return RPC_DEFER;
		c->opcode = xdr_get_u32(c->in);
		op = nfs4_op_for(c->opcode, c->minor);

		/* Without sessions, the first change enters the request in the reply cache. */
		if (c->minor == 0 && op && op->flags & NFS4_CHANGES &&
		    !drc_begin(c->req, c->opcode == OP_WRITE, &verdict)) {
			*c->in = at_op;
			return verdict;
		}
		status = step(c, op);
		if (status == NFS4_DEFER) {
			*c->in = at_op;
			return RPC_DEFER;
		}
		if (c->finished)
			return RPC_REPLY;
	}
	xdr_patch_u32(c->out, c->status_at, status);
	xdr_patch_u32(c->out, c->count_at, c->index);
	return RPC_REPLY;
}

static void compound_free(struct rpc_req *req)
{
	struct compound *c = nfs_req_state(req)->data;

	if (c->sequenced)
		nfs4_seqid_end(c, NFS4_DEFER, slice_make(NULL, 0));
	if (c->created)
		fs_node_put(c->created);
	if (c->session)
		nfs4_sequence_end(c);
	nfs4_leave_client(c);
	nfs4_fh_clear(&c->current);
	nfs4_fh_clear(&c->saved);
	free(c);
}

static enum rpc_verdict begin(struct rpc_req *req, struct nfs_req_state *state)
{
	struct xdr_in in = req->args;
	struct slice tag = xdr_get_opaque(&in, NFS4_OPAQUE_MAX);
	uint32_t minor = xdr_get_u32(&in), count = xdr_get_u32(&in);
	bool served = minor < ARRAY_SIZE(nfs_settings.v4_minor) && nfs_settings.v4_minor[minor];
	struct compound *c;
	int err;

	if (in.bad)
		return RPC_GARBAGE;
	if ((!served || count == 0) && rpc_req_force_park(req))
		return RPC_DEFER;
	err = rpc_reply_reserve(req, 3 * XDR_UNIT + xdr_padded(tag.len) + 2 * FAILURE_SIZE);
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	c = malloc(sizeof(*c));
	if (!c)
		return RPC_SYSTEM_ERR;
	*c = (struct compound){
		.req = req,
		.in = &req->args,
		.out = &req->reply,
		.minor = minor,
		.count = count,
		.max_reply = RPC_MAX_MESSAGE - FAILURE_SIZE,
	};
	state->data = c;
	state->cleanup = compound_free;
	req->args = in;

	c->status_at = c->out->len;
	xdr_put_u32(c->out, NFS4ERR_MINOR_VERS_MISMATCH);
	xdr_put_opaque(c->out, tag);
	c->count_at = xdr_put_placeholder(c->out);
	return served ? run_operations(c) : RPC_REPLY;
}

enum rpc_verdict nfs4_compound(struct rpc_req *req)
{
	struct nfs_req_state *state = nfs_req_state(req);

	return state->data ? run_operations(state->data) : begin(req, state);
}
