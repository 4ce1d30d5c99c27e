/* Sessions: RFC 8881, 2.10. All that changes in one is under its client's lock. */
#pragma once

#include "nfs/v4/state/client.h"
#include "rpc/proto/wire.h"

enum {
	NFS4_REMEMBERED_CONNECTIONS = 32,
	NFS4_PREPAID_REPLY = 1 * KiB, /* each slot is sure of room for a reply of this size */
};

struct nfs4_channel {
	uint32_t max_call, max_reply, max_cached, max_ops, slots;
};

/* While it is busy, the rest belongs to the request that has it. */
struct nfs4_slot {
	uint32_t sequence;
	bool used, busy;
	struct nfs4_principal caller;
	enum rpc_flavor flavor; /* a reply that was encrypted is never replayed in the clear */
	uint32_t op_count;
	uint32_t reply_len, reply_capacity; /* no length: the reply was not kept */
	uint8_t *reply;
};

/* How the client wants to be called. */
struct nfs4_callback_auth {
	bool usable;
	uint32_t program, flavor;
	size_t cred_len;
	uint8_t cred[RPC_MAX_AUTH_BODY];
};

/* One slot, so one call at a time; the others queue. */
struct nfs4_backchannel {
	bool wanted;
	struct xprt *xprt; /* a reference, or NULL while the path is down */
	struct nfs4_callback_auth auth;
	uint32_t sequence;
	bool busy;
	uint64_t sent_on; /* the serial of the connection, while it is busy */
	unsigned int queued;
	STAILQ_HEAD(, nfs4_callback) queue;
};

/* Its id is the client's id and then this number. */
struct nfs4_session {
	struct nfs4_client *client; /* a reference */
	struct peer_quota *sponsor; /* likewise; it pays for the slots */
	uint64_t number;
	struct nfs4_channel fore;
	atomic_uint refs;

	LIST_ENTRY(nfs4_session) link;
	bool dead;
	uint64_t connections[NFS4_REMEMBERED_CONNECTIONS]; /* serials of the latest to be bound */
	unsigned int connections_bound;
	struct nfs4_backchannel back;
	struct nfs4_slot slots[];
};

/* session.c */

struct nfs4_session_id {
	uint64_t client, number;
};

struct nfs4_session_id nfs4_get_session_id(struct xdr_in *in);
void nfs4_put_session_id(struct xdr_out *out, const struct nfs4_session *session);

/* Under the client's lock. */
struct nfs4_session *nfs4_session_find(struct nfs4_client *client, uint64_t number);
bool nfs4_session_is_bound(const struct nfs4_session *session, const struct xprt *xprt);
void nfs4_session_bind(struct nfs4_session *session, const struct xprt *xprt);

/* The largest reply that @slot may be asked to keep now. */
size_t nfs4_slot_room(const struct nfs4_session *session, const struct nfs4_slot *slot);

/* Replaces the slot's buffer by one of @size, or by none if that is 0 or memory is out. */
void nfs4_slot_resize(struct nfs4_session *session, struct nfs4_slot *slot, size_t size);

void nfs4_session_put(struct nfs4_session *session);
void nfs4_sessions_destroy(struct nfs4_client *client);

/* sequence.c. Keeps the reply if it was asked to, and frees the slot. */
void nfs4_sequence_end(struct compound *c);

/* backchannel.c */

/* Decodes a program number and its callback_sec_parms4<>. */
void nfs4_get_callback_auth(struct xdr_in *in, struct nfs4_callback_auth *auth);

/* Under the client's lock. */
void nfs4_backchannel_bind(struct nfs4_session *session, struct xprt *xprt);
bool nfs4_backchannel_is_up(const struct nfs4_session *session);

/* With the session's last reference. */
void nfs4_backchannel_fini(struct nfs4_backchannel *back);

/* Queues one encoded nfs_cb_argop4 for @client. Never blocks; drops it if there is no way to. */
void nfs4_call_back(struct nfs4_client *client, struct slice operation);

/* Every second: lets go of closed connections, and tries delayed callbacks again. */
void nfs4_sessions_tend(struct nfs4_client *client);
