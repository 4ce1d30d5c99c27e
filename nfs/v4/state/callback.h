/*
 * Callbacks over the backchannels of a client's sessions: RFC 8881, 2.10.3.1 and section 20. All of
 * it is under the client's mutex, and nothing here blocks.
 */
#pragma once

#include "nfs/v4/state/client.h"
#include "rpc/proto/wire.h"

enum {
	NFS4_MAX_CALLBACK_SLOTS = 8
};

/* How the client wants to be called. */
struct nfs4_callback_auth {
	bool usable;
	uint32_t program, flavor;
	size_t cred_len;
	uint8_t cred[RPC_MAX_AUTH_BODY];
};

struct nfs4_callback_slot {
	struct nfs4_session *session;
	struct nfs4_callback *callback; /* it keeps the slot until it is answered or given up */
	uint32_t sequence;		/* the last that the client has accepted */
	uint64_t sent_on; /* the serial of the connection, while a call is in flight */
	bool in_flight;
};

struct nfs4_backchannel {
	bool wanted;
	struct xprt *xprt; /* a reference, or NULL while the path is down */
	struct nfs4_callback_auth auth;
	uint32_t slot_count;
	struct nfs4_callback_slot slots[NFS4_MAX_CALLBACK_SLOTS];
};

/* The request whose reply a callback might overtake: RFC 8881, 2.10.6.3. */
struct nfs4_referring_call {
	uint64_t session; /* its number */
	uint32_t sequence, slot;
};

/* A callback to make. What it points to is copied. */
struct nfs4_callback_args {
	struct slice operation;			     /* one encoded nfs_cb_argop4 */
	const struct nfs4_referring_call *referring; /* or NULL */

	/* If set, it is given the results of an operation that has succeeded, before done(). */
	void (*read_results)(struct nfs4_client *client, uint32_t stid, struct xdr_in *results);

	/*
	 * If set, it is called once, under the client's mutex, with the client's answer; or with
	 * NFS4ERR_CB_PATH_DOWN if the callback is given up.
	 */
	void (*done)(struct nfs4_client *client, uint32_t stid, nfs4_status_t status);
	uint32_t stid; /* the id of the state that it concerns, which may be gone by then */
};

/* Decodes a program number and its callback_sec_parms4<>. It needs no mutex. */
void nfs4_get_callback_auth(struct xdr_in *in, struct nfs4_callback_auth *auth);

void nfs4_backchannel_init(struct nfs4_session *session, const struct nfs4_callback_auth *auth,
			   uint32_t slot_count);
void nfs4_backchannel_bind(struct nfs4_session *session, struct xprt *xprt);
bool nfs4_backchannel_is_up(const struct nfs4_session *session);

/* For a session that has been unlinked. Its callbacks pass to the client's other sessions. */
void nfs4_backchannel_close(struct nfs4_session *session);

/* Names the request that @c is, which must have a session. */
struct nfs4_referring_call nfs4_referring_call_of(const struct compound *c);

/* Whether a callback could be sent now. */
bool nfs4_can_call_back(const struct nfs4_client *client);

/* Queues a callback. If there is no way to, it returns false and done() is not called. */
bool nfs4_call_back(struct nfs4_client *client, const struct nfs4_callback_args *args);

/* Every second: lets go of closed connections, and sends delayed callbacks again. */
void nfs4_callbacks_retry(struct nfs4_client *client);

/* Gives up the callbacks that wait for a slot. */
void nfs4_callbacks_abandon(struct nfs4_client *client);
