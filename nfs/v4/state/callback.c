/*
 * A callback waits in its client's queue until some session has a free slot, and keeps that slot
 * until the client has answered. One that gets no answer brings the path down. The client hears
 * that from SEQUENCE and binds a connection again, and the call is repeated on the same slot.
 */
#include "nfs/v4/state/callback.h"

#include "nfs/v4/state/session.h"
#include "rpc/client/client.h"
#include "rpc/sched/xprt.h"

enum {
	CALLBACK_VERSION = 1,
	CB_COMPOUND = 1,
	MAX_CALLBACKS = 1024, /* of one client */
	MAX_TRIES = 8,
	SEQUENCE_RESULTS_SIZE = NFS4_SESSION_ID_SIZE + 4 * XDR_UNIT,
	MAX_OPERATION = 448, /* With its headers, this fits the smallest inline size of RDMA. */
};

struct nfs4_callback {
	STAILQ_ENTRY(nfs4_callback) link;
	struct nfs4_callback_args args; /* which point to the two fields below */
	unsigned int tries;
	struct nfs4_referring_call referring;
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

void nfs4_backchannel_init(struct nfs4_session *session, const struct nfs4_callback_auth *auth,
			   uint32_t slot_count)
{
	session->back.auth = *auth;
	session->back.slot_count = slot_count;
	for (uint32_t i = 0; i < slot_count; i++)
		session->back.slots[i].session = session;
}

void nfs4_backchannel_bind(struct nfs4_session *session, struct xprt *xprt)
{
	xprt_get(xprt);
	unbind(&session->back);
	session->back.xprt = xprt;
	session->back.wanted = true;
}

struct nfs4_referring_call nfs4_referring_call_of(const struct compound *c)
{
	return (struct nfs4_referring_call){ c->session->number, c->slot->sequence,
					     (uint32_t)(c->slot - c->session->slots) };
}

static void complete(struct nfs4_client *client, struct nfs4_callback *callback,
		     nfs4_status_t status)
{
	client->callback_count--;
	if (callback->args.done)
		callback->args.done(client, callback->args.stid, status);
	free(callback);
}

static void put_referring_calls(struct xdr_out *out, const struct nfs4_client *client,
				const struct nfs4_referring_call *call)
{
	xdr_put_u32(out, call != NULL);
	if (!call)
		return;
	xdr_put_u64(out, client->id);
	xdr_put_u64(out, call->session);
	xdr_put_u32(out, 1);
	xdr_put_u32(out, call->sequence);
	xdr_put_u32(out, call->slot);
}

static void put_compound(struct xdr_out *out, const struct nfs4_callback_slot *slot)
{
	const struct nfs4_session *session = slot->session;
	const struct nfs4_callback_args *args = &slot->callback->args;

	xdr_put_string(out, ""); /* the tag */
	xdr_put_u32(out, session->client->minor);
	xdr_put_u32(out, 0); /* the ident, which only 4.0 uses */
	xdr_put_u32(out, 2);
	xdr_put_u32(out, OP_CB_SEQUENCE);
	nfs4_put_session_id(out, session);
	xdr_put_u32(out, slot->sequence + 1);
	xdr_put_u32(out, (uint32_t)(slot - session->back.slots));
	xdr_put_u32(out, session->back.slot_count - 1);
	xdr_put_bool(out, false); /* the reply need not be cached */
	put_referring_calls(out, session->client, args->referring);
	xdr_put_fixed(out, args->operation.data, args->operation.len);
}

static void on_answer(void *context, enum rpc_outcome outcome, struct xdr_in *results);

/* If this fails, the reaper's next round tries again. */
static void send_call(struct nfs4_callback_slot *slot)
{
	struct nfs4_backchannel *back = &slot->session->back;
	uint8_t args[RPC_CALL_MAX];
	struct xdr_out out = xdr_out_make(args, sizeof(args));
	struct rpc_call call = {
		.program = back->auth.program,
		.version = CALLBACK_VERSION,
		.procedure = CB_COMPOUND,
		.flavor = back->auth.flavor,
		.cred = slice_make(back->auth.cred, back->auth.cred_len),
		.done = on_answer,
		.context = slot,
	};

	put_compound(&out, slot);
	call.args = xdr_written(&out);
	slot->in_flight = rpc_call_back(back->xprt, &call) == 0;
	if (slot->in_flight) {
		slot->sent_on = back->xprt->serial;
		slot->session->refs++;
	}
}

static bool can_call(const struct nfs4_session *session)
{
	return session->back.wanted && session->back.auth.usable && session->back.slot_count > 0;
}

/* Fills the session's free slots from the queue. With @retry, it repeats delayed calls too. */
static void fill_slots(struct nfs4_session *session, bool retry)
{
	struct nfs4_client *client = session->client;
	struct nfs4_backchannel *back = &session->back;

	/* RDMA promises one credit in the backward direction, and nothing counts any more. */
	uint32_t usable = back->xprt->ops->kind == XPRT_RDMA ? 1 : back->slot_count;

	for (uint32_t i = 0; i < back->slot_count; i++) {
		struct nfs4_callback_slot *slot = &back->slots[i];

		if (!slot->callback && i < usable && !STAILQ_EMPTY(&client->callbacks)) {
			slot->callback = STAILQ_FIRST(&client->callbacks);
			STAILQ_REMOVE_HEAD(&client->callbacks, link);
			send_call(slot);
		} else if (slot->callback && !slot->in_flight && retry) {
			send_call(slot);
		}
	}
}

static void send_queued(struct nfs4_client *client, bool retry)
{
	struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		if (!nfs4_backchannel_is_up(session))
			unbind(&session->back);
		else if (can_call(session))
			fill_slots(session, retry);
	}
}

/* Returns the status of the operation, or NFSERR_DELAY if the call must be sent again. */
static nfs4_status_t read_answer(struct nfs4_callback_slot *slot, struct xdr_in *results)
{
	nfs4_status_t status = xdr_get_u32(results), sequence_status;

	xdr_get_opaque(results, NFS4_OPAQUE_MAX); /* the tag, the count and CB_SEQUENCE's opcode */
	xdr_get_u64(results);
	sequence_status = xdr_get_u32(results);
	if (results->bad)
		return NFS4ERR_BADXDR;
	if (sequence_status == NFS_OK || sequence_status == NFS4ERR_RETRY_UNCACHED_REP)
		slot->sequence++;
	return sequence_status != NFS_OK || status == NFS4ERR_RETRY_UNCACHED_REP ? NFSERR_DELAY
										 : status;
}

/* Follows read_answer(), for an operation that has succeeded. */
static void pass_results(struct nfs4_client *client, const struct nfs4_callback_args *args,
			 struct xdr_in *results)
{
	xdr_get_fixed(results, SEQUENCE_RESULTS_SIZE + 2 * XDR_UNIT); /* and an opcode and status */
	args->read_results(client, args->stid, results);
}

/* Moves the callback in a slot of a destroyed session back to its client's queue. */
static void vacate(struct nfs4_callback_slot *slot)
{
	struct nfs4_client *client = slot->session->client;

	if (client->dead)
		complete(client, slot->callback, NFS4ERR_CB_PATH_DOWN);
	else
		STAILQ_INSERT_HEAD(&client->callbacks, slot->callback, link);
	slot->callback = NULL;
}

static void on_answer(void *context, enum rpc_outcome outcome, struct xdr_in *results)
{
	struct nfs4_callback_slot *slot = context;
	struct nfs4_session *session = slot->session;
	struct nfs4_client *client = session->client;
	nfs4_status_t status;

	mutex_lock(&client->mutex);
	slot->in_flight = false;
	status = results ? read_answer(slot, results) : NFSERR_DELAY;
	if (status == NFS_OK && slot->callback->args.read_results)
		pass_results(client, &slot->callback->args, results);
	if (!results && session->back.xprt && session->back.xprt->serial == slot->sent_on)
		unbind(&session->back);
	if (status != NFSERR_DELAY || ++slot->callback->tries == MAX_TRIES) {
		complete(client, slot->callback,
			 status == NFSERR_DELAY ? NFS4ERR_CB_PATH_DOWN : status);
		slot->callback = NULL;
	} else if (session->dead) {
		vacate(slot);
	}
	send_queued(client, false);
	mutex_unlock(&client->mutex);
	nfs4_session_put(session);
}

void nfs4_backchannel_close(struct nfs4_session *session)
{
	unbind(&session->back);
	for (uint32_t i = 0; i < session->back.slot_count; i++) {
		if (session->back.slots[i].callback && !session->back.slots[i].in_flight)
			vacate(&session->back.slots[i]);
	}
}

static bool has_backchannel(const struct nfs4_client *client)
{
	const struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		if (can_call(session))
			return true;
	}
	return false;
}

bool nfs4_can_call_back(const struct nfs4_client *client)
{
	const struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		if (can_call(session) && nfs4_backchannel_is_up(session))
			return true;
	}
	return false;
}

bool nfs4_call_back(struct nfs4_client *client, const struct nfs4_callback_args *args)
{
	size_t len = args->operation.len;
	struct nfs4_callback *callback;

	if (!has_backchannel(client) || client->callback_count >= MAX_CALLBACKS ||
	    len > MAX_OPERATION)
		return false;
	callback = malloc(sizeof(*callback) + len);
	if (!callback)
		return false;
	*callback = (struct nfs4_callback){ .args = *args };
	callback->args.operation.data = memcpy(callback->operation, args->operation.data, len);
	if (args->referring) {
		callback->referring = *args->referring;
		callback->args.referring = &callback->referring;
	}
	STAILQ_INSERT_TAIL(&client->callbacks, callback, link);
	client->callback_count++;
	send_queued(client, false);
	return true;
}

void nfs4_callbacks_retry(struct nfs4_client *client)
{
	send_queued(client, true);
}

void nfs4_callbacks_abandon(struct nfs4_client *client)
{
	struct nfs4_callback *callback;

	while ((callback = STAILQ_FIRST(&client->callbacks))) {
		STAILQ_REMOVE_HEAD(&client->callbacks, link);
		complete(client, callback, NFS4ERR_CB_PATH_DOWN);
	}
}
