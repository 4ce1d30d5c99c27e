/* Making and ending sessions: RFC 8881, 18.34, 18.36 and 18.37. */
#include "nfs/v4/state/session.h"

#include <stdlib.h>

#include "nfs/v4/ops/ops.h"
#include "rpc/sched/xprt.h"

enum {
	MAX_SESSIONS = 16, /* of one client */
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
	struct peer_quota *sponsor;
};

struct nfs4_session_id nfs4_get_session_id(struct xdr_in *in)
{
	struct nfs4_session_id id;

	id.client = xdr_get_u64(in);
	id.number = xdr_get_u64(in);
	return id;
}

void nfs4_put_session_id(struct xdr_out *out, const struct nfs4_session *session)
{
	xdr_put_u64(out, session->client->id);
	xdr_put_u64(out, session->number);
}

struct nfs4_session *nfs4_session_find(struct nfs4_client *client, uint64_t number)
{
	struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		if (session->number == number)
			break;
	}
	return session;
}

bool nfs4_session_is_bound(const struct nfs4_session *session, const struct xprt *xprt)
{
	for (size_t i = 0; i < NFS4_REMEMBERED_CONNECTIONS; i++) {
		if (session->connections[i] == xprt->serial)
			return true;
	}
	return false;
}

void nfs4_session_bind(struct nfs4_session *session, const struct xprt *xprt)
{
	if (!nfs4_session_is_bound(session, xprt))
		session->connections[session->connections_bound++ % NFS4_REMEMBERED_CONNECTIONS] =
			xprt->serial;
}

static size_t session_cost(uint32_t slots)
{
	return sizeof(struct nfs4_session) +
	       slots * (sizeof(struct nfs4_slot) + NFS4_PREPAID_REPLY);
}

static size_t beyond_prepaid(size_t size)
{
	return size - MIN(size, NFS4_PREPAID_REPLY);
}

size_t nfs4_slot_room(const struct nfs4_session *session, const struct nfs4_slot *slot)
{
	size_t most = session->fore.max_cached;

	if (peer_quota_allows(session->client->host, RPC_STATE, most))
		return most;
	return MIN(most, MAX(slot->reply_capacity, NFS4_PREPAID_REPLY));
}

void nfs4_slot_resize(struct nfs4_session *session, struct nfs4_slot *slot, size_t size)
{
	peer_quota_credit(session->client->host, RPC_STATE, beyond_prepaid(slot->reply_capacity));
	free(slot->reply);
	slot->reply = size ? malloc(size) : NULL;
	slot->reply_capacity = slot->reply ? (uint32_t)size : 0;
	peer_quota_charge(session->client->host, RPC_STATE, beyond_prepaid(slot->reply_capacity));
}

void nfs4_session_put(struct nfs4_session *session)
{
	if (--session->refs > 0)
		return;
	for (uint32_t i = 0; i < session->fore.slots; i++)
		nfs4_slot_resize(session, &session->slots[i], 0);
	peer_quota_credit(session->sponsor, RPC_STATE, session_cost(session->fore.slots));
	peer_quota_put(session->sponsor);
	nfs4_backchannel_fini(&session->back);
	nfs4_client_put(session->client);
	free(session);
}

/* Under the client's lock. The caller then puts the list's reference. */
static void unlink_session(struct nfs4_session *session)
{
	LIST_REMOVE(session, link);
	session->dead = true;
}

void nfs4_sessions_destroy(struct nfs4_client *client)
{
	struct nfs4_session *session;

	pthread_mutex_lock(&client->lock);
	LIST_FOREACH_SAFE(session, &client->sessions, link) {
		unlink_session(session);
		nfs4_session_put(session); /* not the client's last reference: our caller has one */
	}
	pthread_mutex_unlock(&client->lock);
}

static void get_channel(struct xdr_in *in, struct nfs4_channel *channel)
{
	xdr_get_u32(in); /* header padding */
	channel->max_call = xdr_get_u32(in);
	channel->max_reply = xdr_get_u32(in);
	channel->max_cached = xdr_get_u32(in);
	channel->max_ops = xdr_get_u32(in);
	channel->slots = xdr_get_u32(in);
	if (xdr_get_bounded(in, 1))
		xdr_get_u32(in); /* RDMA Read depth, which the connection has settled */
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
	if (rpc_resource_is_half_used(RPC_STATE) ||
	    !peer_quota_allows(args->sponsor, RPC_STATE, session_cost(fore->slots)))
		fore->slots = MIN(fore->slots, FEW_SLOTS);
	back->slots = MIN(back->slots, 1);

	/* Sessions do not persist. A callback is CB_SEQUENCE and one more. */
	args->flags &= back->slots > 0 && back->max_ops >= 2 ? FLAG_BACKCHANNEL : 0;
	return NFS_OK;
}

static size_t count_sessions(const struct nfs4_client *client)
{
	const struct nfs4_session *session;
	size_t count = 0;

	LIST_FOREACH(session, &client->sessions, link)
		count++;
	return count;
}

/* Under the client's lock. */
static nfs4_status_t add_session(struct compound *c, struct nfs4_client *client,
				 const struct create_args *args)
{
	struct nfs4_session *session;

	if (count_sessions(client) >= MAX_SESSIONS)
		return NFSERR_NOSPC;
	if (!peer_quota_asks(args->sponsor, RPC_STATE, session_cost(args->fore.slots)))
		return NFSERR_DELAY;
	session = calloc(1, sizeof(*session) + args->fore.slots * sizeof(session->slots[0]));
	if (!session)
		return NFSERR_DELAY;
	session->client = nfs4_client_get(client);
	arc4random_buf(&session->number, sizeof(session->number));
	session->fore = args->fore;
	session->refs = 1;
	session->back.auth = args->auth;
	STAILQ_INIT(&session->back.queue);
	session->sponsor = peer_quota_get(args->sponsor);
	peer_quota_charge(session->sponsor, RPC_STATE, session_cost(args->fore.slots));
	LIST_INSERT_HEAD(&client->sessions, session, link);

	nfs4_session_bind(session, c->req->xprt);
	if (args->flags & FLAG_BACKCHANNEL)
		nfs4_backchannel_bind(session, c->req->xprt);
	nfs4_put_session_id(c->out, session);
	return NFS_OK;
}

/* Under the registry's lock. The four phases of 18.36.4. */
static nfs4_status_t create(struct compound *c, struct create_args *args)
{
	struct nfs4_client *client = nfs4_registry_find_id(c->minor, args->client);
	size_t start = c->out->len;
	nfs4_status_t status;

	if (!client)
		return NFS4ERR_STALE_CLIENTID;
	status = nfs4_check_guard(c, client);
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

	pthread_mutex_lock(&client->lock);
	status = negotiate(args) ?: add_session(c, client, args);
	pthread_mutex_unlock(&client->lock);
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
	status = c->in->bad ? NFS4ERR_BADXDR : nfs4_find_sponsor(c, &args.sponsor);
	if (status)
		return status;
	nfs4_registry_lock();
	status = create(c, &args);
	nfs4_registry_unlock();
	peer_quota_put(args.sponsor);
	return status;
}

/* Runs @action on the session @id, under its client's lock. */
static nfs4_status_t with_session(struct compound *c, struct nfs4_session_id id,
				  nfs4_status_t (*action)(struct compound *c,
							  struct nfs4_session *session))
{
	struct nfs4_client *client = nfs4_client_find(id.client);
	struct nfs4_session *session;
	nfs4_status_t status;

	if (!client)
		return NFS4ERR_BADSESSION;
	pthread_mutex_lock(&client->lock);
	session = nfs4_session_find(client, id.number);
	status = session ? nfs4_check_guard(c, client) ?: action(c, session) : NFS4ERR_BADSESSION;
	pthread_mutex_unlock(&client->lock);
	nfs4_client_put(client);
	return status;
}

static nfs4_status_t destroy(struct compound *c, struct nfs4_session *session)
{
	if (session == c->session && !nfs4_is_last_op(c))
		return NFS4ERR_NOT_ONLY_OP;
	if (!nfs4_session_is_bound(session, c->req->xprt))
		return NFS4ERR_CONN_NOT_BOUND_TO_SESSION;
	unlink_session(session);
	nfs4_session_put(session);
	return NFS_OK;
}

nfs4_status_t nfs4_destroy_session(struct compound *c)
{
	struct nfs4_session_id id = nfs4_get_session_id(c->in);

	return c->in->bad ? NFS4ERR_BADXDR : with_session(c, id, destroy);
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

	return c->in->bad ? NFS4ERR_BADXDR : with_session(c, id, bind_connection);
}
