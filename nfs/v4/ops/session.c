/* The operations that make, bind and end sessions: RFC 8881, 18.33, 18.34, 18.36 and 18.37. */
#include "nfs/v4/state/session.h"

#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/protection.h"
#include "nfs/v4/state/registry.h"
#include "rpc/sched/xprt.h"

enum {
	MAX_SLOTS = 256,
	MAX_CACHED_REPLY = 8 * KiB,
	FEW_SLOTS = 8, /* once half the memory for state is taken */

	/* A lone SEQUENCE, with its RPC header. */
	MIN_CALL = 88,
	MIN_REPLY = 80,

	FLAG_BACKCHANNEL = 0x2,
	FLAGS_KNOWN = 0x7,
};

enum direction {
	DIRECTION_FORE = 0x1,
	DIRECTION_BACK = 0x2,
	DIRECTION_BOTH = 0x3,
	DIRECTION_BACK_OR_BOTH = 0x7,
};

struct create_args {
	uint64_t client;
	uint32_t sequence, flags;
	struct nfs4_channel fore, back;
	struct nfs4_callback_auth auth;
	struct nfs4_origin origin;
	struct peer_quota *quota;
};

static void get_channel(struct xdr_in *in, struct nfs4_channel *channel)
{
	xdr_get_u32(in); /* header padding */
	channel->max_call = xdr_get_u32(in);
	channel->max_reply = xdr_get_u32(in);
	channel->max_cached = xdr_get_u32(in);
	channel->max_ops = xdr_get_u32(in);
	channel->slots = xdr_get_u32(in);
	if (xdr_get_bounded(in, 1))
		xdr_get_u32(in); /* RDMA Read depth, which the connection has agreed on */
}

static void put_channel(struct xdr_out *out, const struct nfs4_channel *channel)
{
	xdr_put_u32(out, 0);
	xdr_put_u32(out, channel->max_call);
	xdr_put_u32(out, channel->max_reply);
	xdr_put_u32(out, channel->max_cached);
	xdr_put_u32(out, channel->max_ops);
	xdr_put_u32(out, channel->slots);
	xdr_put_u32(out, 0);
}

static nfs4_status_t negotiate(struct create_args *args)
{
	struct nfs4_channel *fore = &args->fore, *back = &args->back;

	if (args->flags & ~FLAGS_KNOWN)
		return NFSERR_INVAL;
	if (MIN(fore->max_call, back->max_call) < MIN_CALL ||
	    MIN(fore->max_reply, back->max_reply) < MIN_REPLY || fore->slots == 0 ||
	    fore->max_ops == 0)
		return NFSERR_TOOSMALL;
	fore->max_call = MIN(fore->max_call, RPC_MAX_MESSAGE);
	fore->max_reply = MIN(fore->max_reply, RPC_MAX_MESSAGE - KiB);
	fore->max_cached = MIN(MIN(fore->max_cached, fore->max_reply), MAX_CACHED_REPLY);
	fore->max_ops = MIN(fore->max_ops, NFS4_MAX_OPS);
	fore->slots = MIN(fore->slots, MAX_SLOTS);
	if (rpc_resource_is_above(RPC_STATE, WATERMARK_BUSY) ||
	    !peer_quota_allows(args->quota, RPC_STATE, nfs4_session_cost(fore->slots)))
		fore->slots = MIN(fore->slots, FEW_SLOTS);
	back->slots = MIN(back->slots, NFS4_MAX_CALLBACK_SLOTS);

	/* Sessions do not persist. A callback is CB_SEQUENCE and one more. */
	args->flags &= back->slots > 0 && back->max_ops >= 2 ? FLAG_BACKCHANNEL : 0;
	return NFS_OK;
}

static nfs4_status_t add_session(struct compound *c, struct nfs4_client *client,
				 const struct create_args *args)
{
	struct nfs4_session *session;
	nfs4_status_t status;

	mutex_lock(&client->mutex);
	status = nfs4_session_add(client, &args->fore, args->quota, &session);
	if (!status) {
		nfs4_session_bind(session, c->req->xprt);
		nfs4_backchannel_init(session, &args->auth, args->back.slots);
		if (args->flags & FLAG_BACKCHANNEL)
			nfs4_backchannel_bind(session, c->req->xprt);
		nfs4_put_session_id(c->out, session);
	}
	mutex_unlock(&client->mutex);
	return status;
}

/* Under the registry's mutex. The four phases of 18.36.4. */
static nfs4_status_t create(struct compound *c, struct create_args *args)
{
	struct nfs4_client *client = nfs4_registry_find_id(c, args->client);
	size_t start = c->out->len;
	nfs4_status_t status;

	if (!client)
		return NFS4ERR_STALE_CLIENTID;
	status = nfs4_check_must_enforce(c, client)
			 ?: nfs4_check_origin(c, &args->origin, client, NFS4ERR_CLID_INUSE);
	if (status)
		return status;
	if (!client->confirmed && !nfs4_same_principal(c, client))
		return NFS4ERR_CLID_INUSE;
	if (args->sequence == client->create_sequence && client->create_reply_len) {
		xdr_put_fixed(c->out, client->create_reply, client->create_reply_len);
		return NFS_OK;
	}
	if (args->sequence != client->create_sequence + 1)
		return NFS4ERR_SEQ_MISORDERED;

	status = negotiate(args);
	if (!status && !client->confirmed)
		status = nfs4_registry_displace(c, &args->origin, client->name);
	status = status ?: add_session(c, client, args);
	if (status)
		return status;
	if (!client->confirmed && !nfs4_registry_confirm(client))
		return NFSERR_DELAY;
	client->renewed_at = clock_ms();

	xdr_put_u32(c->out, args->sequence);
	xdr_put_u32(c->out, args->flags);
	put_channel(c->out, &args->fore);
	put_channel(c->out, &args->back);
	client->create_sequence = args->sequence;
	client->create_reply_len = c->out->len - start;
	memcpy(client->create_reply, c->out->base + start, client->create_reply_len);
	return NFS_OK;
}

nfs4_status_t nfs4_create_session(struct compound *c)
{
	struct create_args args;
	nfs4_status_t status;

	args.client = xdr_get_u64(c->in);
	args.sequence = xdr_get_u32(c->in);
	args.flags = xdr_get_u32(c->in);
	get_channel(c->in, &args.fore);
	get_channel(c->in, &args.back);
	nfs4_get_callback_auth(c->in, &args.auth);
	status = c->in->bad ? NFS4ERR_BADXDR : nfs4_find_origin(c, &args.origin);
	if (status)
		return status;
	args.quota = nfs4_origin_quota(&args.origin);
	nfs4_registry_lock();
	status = create(c, &args);
	nfs4_registry_unlock();
	peer_quota_put(args.quota);
	return status;
}

/* Runs @action on the session @id, under its client's mutex. */
static nfs4_status_t with_session(struct compound *c, struct nfs4_session_id id,
				  nfs4_status_t (*action)(struct compound *c,
							  struct nfs4_session *session))
{
	struct nfs4_client *client = nfs4_client_find(id.client);
	nfs4_status_t status = NFS4ERR_BADSESSION;
	struct nfs4_session *session;

	if (!client)
		return status;
	mutex_lock(&client->mutex);
	session = nfs4_can_see(c, client) ? nfs4_session_find(client, id.number) : NULL;
	if (session)
		status = nfs4_check_must_enforce(c, client) ?: action(c, session);
	mutex_unlock(&client->mutex);
	nfs4_client_put(client);
	return status;
}

static nfs4_status_t destroy(struct compound *c, struct nfs4_session *session)
{
	if (session == c->session && !nfs4_is_last_op(c))
		return NFS4ERR_NOT_ONLY_OP;
	if (!nfs4_session_is_bound(session, c->req->xprt))
		return NFS4ERR_CONN_NOT_BOUND_TO_SESSION;
	nfs4_session_destroy(session);
	return NFS_OK;
}

nfs4_status_t nfs4_destroy_session(struct compound *c)
{
	struct nfs4_session_id id = nfs4_get_session_id(c->in);

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	return nfs4_check_caller(c, id.client, NFS4_HOST_AND_PORT, NFS4ERR_WRONG_CRED)
		       ?: with_session(c, id, destroy);
}

static nfs4_status_t bind_connection(struct compound *c, struct nfs4_session *session)
{
	uint32_t direction = xdr_get_u32(c->in);
	bool rdma_mode = xdr_get_bool(c->in);

	if (direction == DIRECTION_BACK_OR_BOTH)
		direction = DIRECTION_BOTH;
	if (c->in->bad || direction < DIRECTION_FORE || direction > DIRECTION_BOTH)
		return c->in->bad ? NFS4ERR_BADXDR : NFSERR_INVAL;
	nfs4_session_bind(session, c->req->xprt);
	if (direction & DIRECTION_BACK)
		nfs4_backchannel_bind(session, c->req->xprt);
	nfs4_put_session_id(c->out, session);
	xdr_put_u32(c->out, direction);
	xdr_put_bool(c->out, rdma_mode && c->req->xprt->ops->kind == XPRT_RDMA);
	return NFS_OK;
}

nfs4_status_t nfs4_bind_conn_to_session(struct compound *c)
{
	struct nfs4_session_id id = nfs4_get_session_id(c->in);

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	return nfs4_check_caller(c, id.client, NFS4_HOST_ONLY, NFS4ERR_WRONG_CRED)
		       ?: with_session(c, id, bind_connection);
}

nfs4_status_t nfs4_backchannel_ctl(struct compound *c)
{
	struct nfs4_callback_auth auth;

	nfs4_get_callback_auth(c->in, &auth);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (nfs4_check_must_enforce(c, c->client))
		return NFS4ERR_WRONG_CRED;
	if (!auth.usable)
		return NFSERR_NOENT;
	mutex_lock(&c->client->mutex);
	c->session->back.auth = auth;
	mutex_unlock(&c->client->mutex);
	return NFS_OK;
}
