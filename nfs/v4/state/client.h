/*
 * NFSv4 clients and their leases.
 *
 * A client's requests may arrive on any loop, so its state belongs to none. The registry's mutex
 * comes before a client's, and that before an inode's. A client whose lease has expired loses its
 * state at once if it holds byte-range locks. Otherwise it is a courtesy client, which keeps its
 * opens until they conflict with another's, or for a day.
 */
#pragma once

#include "nfs/v4/compound.h"
#include "rpc/mem/peer_quota.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

enum {
	NFS4_MAX_OPS = 200, /* in a COMPOUND */
	NFS4_CREATE_SESSION_SIZE = 96,
};

/* A Kerberos principal is the same one under any of its three flavors. */
struct nfs4_principal {
	uint32_t flavor;
	uid_t uid;
	struct rpc_principal_id kerberos;
};

/* Where a call came from. Without Kerberos, this is all that vouches for its principal. */
struct nfs4_origin {
	union net_addr addr;
	bool reserved_port;
	bool listed;	/* some export admits the host */
	bool undecided; /* a name service failed to say whether one does */
};

/* SP4_MACH_CRED: RFC 8881, 2.10.8.3. The sets of operations are made with NFS4_OP_BIT(). */
struct nfs4_protection {
	bool machine_cred;
	uint64_t must_enforce; /* only the client's principal may send these */
	uint64_t must_allow;   /* the client's principal may send these in a user's place */
};

/* For opcodes below 64. */
#define NFS4_OP_BIT(opcode) (UINT64_C(1) << (opcode))

enum nfs4_record_state {
	NFS4_RECORD_NONE,     /* The client has never asked for an open. */
	NFS4_RECORD_PENDING,  /* The record is ordered, and not known to be stable. */
	NFS4_RECORD_STABLE,   /* The client may be given state. */
	NFS4_RECORD_LATE,     /* It is removed until the client finishes reclaiming. */
	NFS4_RECORD_EXPIRING, /* It is being removed, unless the client renews its lease first. */
	NFS4_RECORD_EVICTING, /* It is being removed, whatever the client does. */
};

/* See delegation.h. */
struct nfs4_delegations {
	LIST_HEAD(, nfs4_delegation) granted, recalled, revoked;
	unsigned int count;	 /* without those that are revoked */
	int64_t oldest_write_at; /* No write delegation that is not recalled is older. 0 for none.
				  */
};

struct nfs4_client {
	/* These never change. */
	uint64_t id;
	uint64_t verifier;
	struct nfs4_principal principal;
	struct nfs4_origin origin;
	struct nfs4_protection protection;
	uint32_t minor;
	struct peer_quota *quota;    /* of its address, which is charged for its state */
	struct peer_quota *id_quota; /* charged for its id: see nfs4_origin_quota() */
	struct slice name;	     /* in key[], after the byte of nfs4_name_space() */

	atomic_uint refs;
	atomic_uint users; /* requests in progress, during which its lease cannot expire */
	_Atomic int64_t renewed_at;
	_Atomic uint8_t transport; /* the enum xprt_kind of its latest request */
	atomic_bool confirmed;
	atomic_bool reclaim_complete;
	atomic_uint delegation_kinds; /* those whose record an OPEN has waited for */
	atomic_bool uses_names;	      /* it has sent an owner by name, and so gets names */

	/* These change under the registry's mutex. */
	_Atomic enum nfs4_record_state record;
	struct table_node by_id, by_name;
	bool registered, has_name;
	uint64_t confirm_verifier, pending_verifier; /* 4.0 */
	uint32_t create_sequence;		     /* 4.1: CREATE_SESSION's one slot */
	size_t create_reply_len;
	uint8_t create_reply[NFS4_CREATE_SESSION_SIZE];
	struct nfs4_client *next_dropped;

	/* The mutex covers the rest. */
	struct mutex mutex;
	bool dead;
	struct file_list *files; /* NULL unless it is on record; set under both mutexes */
	LIST_HEAD(, nfs4_session) sessions;
	STAILQ_HEAD(, nfs4_callback) callbacks; /* those that wait for a slot */
	unsigned int callback_count;
	LIST_HEAD(, nfs4_copy) copies;
	struct nfs4_delegations delegations;
	struct table owners, stids, opens, lock_states;
	TAILQ_HEAD(, nfs4_owner) idle_owners; /* 4.0: those with no state, oldest first */
	uint32_t last_stid;

	uint8_t key[];
};

static inline struct slice nfs4_client_key(const struct nfs4_client *client)
{
	return slice_make(client->key, client->name.len + 1);
}

/*
 * Clients of 4.0 are kept apart from those of later versions, and so are those of each xprtsec.
 * Thus no call in clear text can find a client that was made under TLS, its state or its record.
 */
static inline uint8_t nfs4_name_space_of(enum xprtsec xprtsec, bool has_sessions)
{
	return (uint8_t)(xprtsec << 1 | has_sessions);
}

static inline uint8_t nfs4_name_space(const struct compound *c)
{
	return nfs4_name_space_of(c->req->peer->xprtsec, c->minor > 0);
}

static inline bool nfs4_can_see(const struct compound *c, const struct nfs4_client *client)
{
	return client->key[0] == nfs4_name_space(c);
}

static inline struct nfs4_principal nfs4_caller(const struct compound *c)
{
	const struct rpc_cred *cred = &c->req->cred;

	if (cred->principal)
		return (struct nfs4_principal){ RPC_AUTH_GSS, cred->uid, cred->principal->id };
	return (struct nfs4_principal){ .flavor = cred->flavor, .uid = cred->uid };
}

static inline bool nfs4_caller_is(const struct compound *c, const struct nfs4_principal *principal)
{
	struct nfs4_principal caller = nfs4_caller(c);

	return memcmp(&caller, principal, sizeof(caller)) == 0;
}

static inline bool nfs4_same_principal(const struct compound *c, const struct nfs4_client *client)
{
	return nfs4_caller_is(c, &client->principal);
}

/* client.c: finding clients by id, and their leases. */

void nfs4_clients_start(void);

/* Returns a reference, or NULL. */
struct nfs4_client *nfs4_client_find(uint64_t id);
struct nfs4_client *nfs4_client_get(struct nfs4_client *client);
void nfs4_client_put(struct nfs4_client *client);

/* Calls @visit for each client, under no mutex. */
void nfs4_clients_each(void (*visit)(struct nfs4_client *client, void *context), void *context);
size_t nfs4_client_count(void);

/* Whether @id was given out since this start. */
bool nfs4_id_is_current(uint64_t id);

/* The latest id that was given out. A successor goes on from it. */
uint64_t nfs4_last_id(void);
void nfs4_set_last_id(uint64_t id);

bool nfs4_lease_has_expired(const struct nfs4_client *client);
bool nfs4_client_has_state(struct nfs4_client *client);

/* Whether the client has state or a session. */
bool nfs4_client_is_busy(struct nfs4_client *client);

/* Makes the confirmed client @id that of the compound, and renews its lease. False if none is. */
bool nfs4_enter_client(struct compound *c, uint64_t id);
void nfs4_leave_client(struct compound *c);

/* For an operation with a clientid4 argument, which only 4.0 heeds. */
nfs4_status_t nfs4_use_clientid(struct compound *c, uint64_t id);

/* These three are for registry.c, under its mutex. */

/* Gives the client an id, unless it has one, to be found by. False if memory is out. */
bool nfs4_client_hash(struct nfs4_client *client);

/* Fails, returning false, only if @if_expired is set and the client's lease has not expired. */
bool nfs4_client_unhash(struct nfs4_client *client, bool if_expired);

/* Gives no reference. */
struct nfs4_client *nfs4_client_peek(uint64_t id);

/* reaper.c */
int nfs4_reaper_start(void);
