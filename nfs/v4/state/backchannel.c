/*
 * Callbacks over a session's backchannel: RFC 8881, 2.10.3.1 and section 20.
 *
 * A callback stays at the head of the queue until the client has answered it. One that gets no
 * answer brings the path down; the client hears that from SEQUENCE and binds a connection again,
 * and the callback is sent again with the same sequence number.
 */
#include <stdlib.h>

#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/session.h"
#include "rpc/client/client.h"
#include "rpc/sched/xprt.h"

enum {
	CALLBACK_VERSION = 1,
	CB_COMPOUND = 1,
	MAX_QUEUED = 1024,
	MAX_TRIES = 8,
	/* With its headers, this fits the smallest inline size of RDMA. Only a hint can be longer.
	 */
	MAX_OPERATION = 480,
};

struct nfs4_callback {
	STAILQ_ENTRY(nfs4_callback) link;
	unsigned int tries;
	size_t len;
	uint8_t operation[];
};

void nfs4_get_callback_auth(struct xdr_in *in, struct nfs4_callback_auth *auth)
{
	*auth = (struct nfs4_callback_auth){ .program = xdr_get_u32(in) };
	for (uint32_t count = xdr_get_u32(in); count > 0 && !in->bad; count--) {
		uint32_t flavor = xdr_get_u32(in);
		const uint8_t *body = in->pos;
		struct rpc_cred cred;

		if (flavor == RPC_AUTH_SYS) {
			auth_sys_decode(in, &cred);
		} else if (flavor == RPC_AUTH_GSS) {
			xdr_get_u32(in);
			xdr_get_opaque(in, NFS4_OPAQUE_MAX);
			xdr_get_opaque(in, NFS4_OPAQUE_MAX);
		} else if (flavor != RPC_AUTH_NONE) {
			xdr_fail(in);
		}
		if (!auth->usable && !in->bad && flavor != RPC_AUTH_GSS) {
			auth->usable = true;
			auth->flavor = flavor;
			auth->cred_len = (size_t)(in->pos - body);
			memcpy(auth->cred, body, auth->cred_len);
		}
	}
}

bool nfs4_backchannel_is_up(const struct nfs4_session *session)
{
	return session->back.xprt && !session->back.xprt->closed;
}

static void unbind(struct nfs4_backchannel *back)
{
	if (back->xprt)
		xprt_put(back->xprt);
	back->xprt = NULL;
}

static void drop_first(struct nfs4_backchannel *back)
{
	struct nfs4_callback *callback = STAILQ_FIRST(&back->queue);

	STAILQ_REMOVE_HEAD(&back->queue, link);
	back->queued--;
	free(callback);
}

void nfs4_backchannel_fini(struct nfs4_backchannel *back)
{
	unbind(back);
	while (back->queued > 0)
		drop_first(back);
}

static void on_answer(void *context, enum rpc_outcome outcome, struct xdr_in *results);

/* Under the client's lock. */
static void send_next(struct nfs4_session *session)
{
	struct nfs4_backchannel *back = &session->back;
	const struct nfs4_callback *callback = STAILQ_FIRST(&back->queue);
	struct rpc_call call = {
		back->auth.program,
		CALLBACK_VERSION,
		CB_COMPOUND,
		back->auth.flavor,
		slice_make(back->auth.cred, back->auth.cred_len),
		.done = on_answer,
		.context = session,
	};
	uint8_t args[RPC_CALL_MAX];
	struct xdr_out out = xdr_out_make(args, sizeof(args));

	if (!callback || back->busy || session->dead || !nfs4_backchannel_is_up(session))
		return;
	xdr_put_string(&out, ""); /* the tag */
	xdr_put_u32(&out, session->client->minor);
	xdr_put_u32(&out, 0); /* the ident, which only 4.0 uses */
	xdr_put_u32(&out, 2);
	xdr_put_u32(&out, OP_CB_SEQUENCE);
	nfs4_put_session_id(&out, session);
	xdr_put_u32(&out, back->sequence + 1);
	xdr_put_u32(&out, 0); /* this slot, and the highest */
	xdr_put_u32(&out, 0);
	xdr_put_bool(&out, false); /* not to be cached */
	xdr_put_u32(&out, 0);	   /* no referring calls */
	xdr_put_fixed(&out, callback->operation, callback->len);

	call.args = xdr_written(&out);
	back->busy = rpc_call_back(back->xprt, &call) == 0;
	if (back->busy) {
		back->sent_on = back->xprt->serial;
		session->refs++;
	}
}

/* Returns whether the callback must be sent again. */
static bool read_answer(struct nfs4_backchannel *back, struct xdr_in *results)
{
	nfs4_status_t status = xdr_get_u32(results), sequence_status;

	xdr_get_opaque(results, NFS4_OPAQUE_MAX); /* the tag, the count and CB_SEQUENCE's opcode */
	xdr_get_u64(results);
	sequence_status = xdr_get_u32(results);
	if (!results->bad &&
	    (sequence_status == NFS_OK || sequence_status == NFS4ERR_RETRY_UNCACHED_REP))
		back->sequence++;
	return status == NFSERR_DELAY || status == NFS4ERR_RETRY_UNCACHED_REP ||
	       sequence_status != NFS_OK;
}

static void on_answer(void *context, enum rpc_outcome outcome, struct xdr_in *results)
{
	struct nfs4_session *session = context;
	struct nfs4_backchannel *back = &session->back;
	bool again;

	pthread_mutex_lock(&session->client->lock);
	back->busy = false;
	again = !results || read_answer(back, results);
	if (!results && back->xprt && back->xprt->serial == back->sent_on)
		unbind(back);
	if (!again || ++STAILQ_FIRST(&back->queue)->tries == MAX_TRIES) {
		drop_first(back);
		send_next(session);
	}
	pthread_mutex_unlock(&session->client->lock);
	nfs4_session_put(session);
}

void nfs4_backchannel_bind(struct nfs4_session *session, struct xprt *xprt)
{
	xprt_get(xprt);
	unbind(&session->back);
	session->back.xprt = xprt;
	session->back.wanted = true;
}

void nfs4_call_back(struct nfs4_client *client, struct slice operation)
{
	struct nfs4_session *session, *best = NULL;
	struct nfs4_callback *callback = NULL;

	pthread_mutex_lock(&client->lock);
	LIST_FOREACH(session, &client->sessions, link) {
		if (session->back.wanted && session->back.auth.usable &&
		    (!best || !nfs4_backchannel_is_up(best)))
			best = session;
	}
	if (best && best->back.queued < MAX_QUEUED && operation.len <= MAX_OPERATION)
		callback = malloc(sizeof(*callback) + operation.len);
	if (callback) {
		*callback = (struct nfs4_callback){ .len = operation.len };
		memcpy(callback->operation, operation.data, operation.len);
		STAILQ_INSERT_TAIL(&best->back.queue, callback, link);
		best->back.queued++;
		send_next(best);
	}
	pthread_mutex_unlock(&client->lock);
}

void nfs4_sessions_tend(struct nfs4_client *client)
{
	struct nfs4_session *session;

	pthread_mutex_lock(&client->lock);
	LIST_FOREACH(session, &client->sessions, link) {
		if (nfs4_backchannel_is_up(session))
			send_next(session);
		else
			unbind(&session->back);
	}
	pthread_mutex_unlock(&client->lock);
}

nfs4_status_t nfs4_backchannel_ctl(struct compound *c)
{
	struct nfs4_callback_auth auth;

	nfs4_get_callback_auth(c->in, &auth);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (nfs4_check_guard(c, c->client))
		return NFS4ERR_WRONG_CRED;
	if (!auth.usable)
		return NFSERR_NOENT;
	pthread_mutex_lock(&c->client->lock);
	c->session->back.auth = auth;
	pthread_mutex_unlock(&c->client->lock);
	return NFS_OK;
}
