/* SEQUENCE, and the slots that make each request run exactly once: RFC 8881, 2.10.6 and 18.46. */
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/session.h"

enum {
	STATUS_CB_PATH_DOWN = 0x001,
	STATUS_RECALLABLE_STATE_REVOKED = 0x040,
	STATUS_CB_PATH_DOWN_SESSION = 0x200,
	RESULTS_SIZE = 36,
};

struct sequence_args {
	struct nfs4_session_id id;
	uint32_t sequence, slot;
	bool cache;
};

static uint32_t backchannel_flags(const struct nfs4_session *session)
{
	const struct nfs4_session *other;

	if (!session->back.wanted || nfs4_backchannel_is_up(session))
		return 0;
	LIST_FOREACH(other, &session->client->sessions, link) {
		if (nfs4_backchannel_is_up(other))
			return STATUS_CB_PATH_DOWN_SESSION;
	}
	return STATUS_CB_PATH_DOWN_SESSION | STATUS_CB_PATH_DOWN;
}

static uint32_t status_flags(const struct nfs4_session *session)
{
	bool revoked = !LIST_EMPTY(&session->client->delegations.revoked);

	return backchannel_flags(session) | (revoked ? STATUS_RECALLABLE_STATE_REVOKED : 0);
}

static void put_results(struct xdr_out *out, const struct nfs4_session *session,
			const struct sequence_args *args)
{
	nfs4_put_session_id(out, session);
	xdr_put_u32(out, args->sequence);
	xdr_put_u32(out, args->slot);
	xdr_put_u32(out, session->fore.slots - 1);
	xdr_put_u32(out, session->fore.slots - 1);
	xdr_put_u32(out, status_flags(session));
}

/* 2.10.6.1.3: SEQUENCE succeeds again, and the next operation says that the rest was not kept. */
static nfs4_status_t replay_uncached(struct compound *c, const struct nfs4_session *session,
				     const struct sequence_args *args)
{
	uint32_t next = xdr_get_u32(c->in);

	put_results(c->out, session, args);
	if (nfs4_is_last_op(c))
		return NFS_OK;
	xdr_put_u32(c->out, next);
	xdr_put_u32(c->out, NFS4ERR_RETRY_UNCACHED_REP);
	if (next == OP_SETATTR)
		xdr_put_u32(c->out, 0);
	xdr_patch_u32(c->out, c->status_at, NFS4ERR_RETRY_UNCACHED_REP);
	xdr_patch_u32(c->out, c->count_at, 2);
	c->finished = true;
	return NFS_OK;
}

static nfs4_status_t replay(struct compound *c, const struct nfs4_session *session,
			    const struct sequence_args *args)
{
	const struct nfs4_slot *slot = &session->slots[args->slot];
	int err;

	if (slot->op_count != c->count || !nfs4_caller_is(c, &slot->caller) ||
	    slot->flavor != c->req->cred.flavor)
		return NFS4ERR_SEQ_FALSE_RETRY;
	if (!slot->reply_len)
		return replay_uncached(c, session, args);
	err = rpc_reply_reserve(c->req, slot->reply_len);
	if (err)
		return nfs4_status(err);
	xdr_truncate(c->out, c->status_at);
	xdr_put_fixed(c->out, slot->reply, slot->reply_len);
	c->finished = true;
	return NFS_OK;
}

static nfs4_status_t check_limits(const struct compound *c, const struct nfs4_channel *fore,
				  const struct sequence_args *args)
{
	size_t least = rpc_reply_size(c->req) + RESULTS_SIZE;

	if (c->count > fore->max_ops)
		return NFS4ERR_TOO_MANY_OPS;
	if (c->req->call.len > fore->max_call)
		return NFS4ERR_REQ_TOO_BIG;
	if (args->slot >= fore->slots)
		return NFS4ERR_BADSLOT;
	if (least > fore->max_reply)
		return NFS4ERR_REP_TOO_BIG;
	return args->cache && least > fore->max_cached ? NFS4ERR_REP_TOO_BIG_TO_CACHE : NFS_OK;
}

/* Under the client's mutex. */
static nfs4_status_t take_slot(struct compound *c, const struct sequence_args *args)
{
	struct nfs4_session *session = nfs4_session_find(c->client, args->id.number);
	nfs4_status_t status = session ? check_limits(c, &session->fore, args) : NFS4ERR_BADSESSION;
	struct nfs4_slot *slot;

	if (status)
		return status;
	if (c->client->protection.must_enforce & NFS4_OP_BIT(OP_BIND_CONN_TO_SESSION) &&
	    !nfs4_session_is_bound(session, c->req->xprt))
		return NFS4ERR_CONN_NOT_BOUND_TO_SESSION;
	slot = &session->slots[args->slot];
	nfs4_session_bind(session, c->req->xprt);
	if (args->sequence == slot->sequence && slot->used)
		return slot->busy ? NFSERR_DELAY : replay(c, session, args);
	if (args->sequence != slot->sequence + 1 || slot->busy)
		return NFS4ERR_SEQ_MISORDERED;

	slot->sequence = args->sequence;
	slot->used = true;
	atomic_store_explicit(&slot->busy, true, memory_order_relaxed);
	slot->caller = nfs4_caller(c);
	slot->flavor = c->req->cred.flavor;
	slot->op_count = c->count;
	session->refs++;
	c->session = session;
	c->slot = slot;
	c->cache_reply = args->cache;
	c->max_reply = args->cache ? nfs4_slot_room(session, slot) : session->fore.max_reply;
	put_results(c->out, session, args);
	return NFS_OK;
}

nfs4_status_t nfs4_sequence(struct compound *c)
{
	struct sequence_args args;
	nfs4_status_t status;

	args.id = nfs4_get_session_id(c->in);
	args.sequence = xdr_get_u32(c->in);
	args.slot = xdr_get_u32(c->in);
	xdr_get_u32(c->in); /* the highest slot in use */
	args.cache = xdr_get_bool(c->in);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (!nfs4_enter_client(c, args.id.client))
		return NFS4ERR_BADSESSION;
	mutex_lock(&c->client->mutex);
	status = take_slot(c, &args);
	mutex_unlock(&c->client->mutex);
	return status;
}

static void keep_reply(struct nfs4_session *session, struct nfs4_slot *slot, struct slice reply)
{
	if (reply.len > slot->reply_capacity)
		nfs4_slot_resize(session, slot, reply.len);
	if (slot->reply) {
		memcpy(slot->reply, reply.data, reply.len);
		slot->reply_len = (uint32_t)reply.len;
	}
}

void nfs4_sequence_end(struct compound *c)
{
	c->slot->reply_len = 0;
	if (c->cache_reply)
		keep_reply(c->session, c->slot,
			   slice_make(c->out->base + c->status_at, c->out->len - c->status_at));
	atomic_store_explicit(&c->slot->busy, false, memory_order_release);
	nfs4_session_put(c->session);
}
