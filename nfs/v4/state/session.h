/* Sessions: RFC 8881, 2.10. All that changes in one is under its client's mutex. */
#pragma once

#include "nfs/v4/state/callback.h"

enum {
	NFS4_REMEMBERED_CONNECTIONS = 32,
	NFS4_PREPAID_REPLY = 1 * KiB, /* each slot is sure of room for a reply of this size */
};

struct nfs4_channel {
	uint32_t max_call, max_reply, max_cached, max_ops, slots;
};

/* While a slot is busy, its other fields belong to the request that has it. */
struct nfs4_slot {
	uint32_t sequence;
	bool used;
	atomic_bool busy; /* It is set under the mutex, and cleared under none. */
	struct nfs4_principal caller;
	enum rpc_flavor flavor; /* a reply that was encrypted is never replayed in the clear */
	uint32_t op_count;
	uint32_t reply_len, reply_capacity; /* no length: the reply was not kept */
	uint8_t *reply;
};

/* A session's id is the client's id and then this number. */
struct nfs4_session {
	struct nfs4_client *client; /* a reference */
	struct peer_quota *quota;   /* a reference; it is charged for the slots */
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

struct nfs4_session_id {
	uint64_t client, number;
};

struct nfs4_session_id nfs4_get_session_id(struct xdr_in *in);
void nfs4_put_session_id(struct xdr_out *out, const struct nfs4_session *session);

/* The memory that a session with so many slots is charged for. */
size_t nfs4_session_cost(uint32_t slots);

/* The next six need the client's mutex. */

/* Adds a session to @client, charged to @quota. Its backchannel is left to be initialised. */
nfs4_status_t nfs4_session_add(struct nfs4_client *client, const struct nfs4_channel *fore,
			       struct peer_quota *quota, struct nfs4_session **session);

/* The caller must have a reference to the session's client. */
void nfs4_session_destroy(struct nfs4_session *session);
void nfs4_sessions_destroy(struct nfs4_client *client);

struct nfs4_session *nfs4_session_find(struct nfs4_client *client, uint64_t number);
bool nfs4_session_is_bound(const struct nfs4_session *session, const struct xprt *xprt);
void nfs4_session_bind(struct nfs4_session *session, const struct xprt *xprt);

/* The largest reply that @slot may be asked to keep now. */
size_t nfs4_slot_room(const struct nfs4_session *session, const struct nfs4_slot *slot);

/* Replaces the slot's buffer by one of @size, or by none if that is 0 or memory is out. */
void nfs4_slot_resize(struct nfs4_session *session, struct nfs4_slot *slot, size_t size);

void nfs4_session_put(struct nfs4_session *session);
