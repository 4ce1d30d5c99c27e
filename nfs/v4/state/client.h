/*
 * NFSv4 clients and their leases.
 *
 * A client's requests may arrive on any loop, so its state belongs to none. Lock order:
 *
 *   the registry's lock -> a client's lock -> a shard of share.c
 *
 * None is held across I/O. A client whose lease has run out is only "silent": it keeps its state
 * until someone else needs it, or for a day.
 */
#pragma once

#include <pthread.h>

#include "nfs/v4/compound.h"
#include "rpc/mem/peer_quota.h"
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

/* A set of opcodes below 64. */
#define NFS4_OP_BIT(opcode) (UINT64_C(1) << (opcode))

struct nfs4_client {
	/* Fixed. */
	uint64_t id;
	uint64_t verifier;
	struct nfs4_principal principal;
	bool machine_cred;    /* SP4_MACH_CRED: RFC 8881, 2.10.8.3 */
	uint64_t guarded_ops; /* which that keeps for the principal */
	uint32_t minor;
	union net_addr addr;
	struct peer_quota *host;    /* at that address; it pays for the client's state */
	struct peer_quota *sponsor; /* which pays for its id */
	struct slice
		name; /* follows one byte in key[] that keeps 4.0 apart from the later versions */

	atomic_uint refs;
	atomic_uint users; /* requests in progress, during which its lease cannot run out */
	_Atomic int64_t renewed_at;
	_Atomic uint8_t transport; /* the enum xprt_kind of its latest request */
	atomic_bool confirmed;
	atomic_bool recorded; /* in the state directory */
	atomic_bool reclaim_complete;
	atomic_bool sends_names;

	/* Under the registry's lock. */
	struct table_node by_id, by_name;
	bool has_name;
	uint64_t confirm_verifier, pending_verifier; /* 4.0 */
	uint32_t create_sequence;		     /* 4.1: CREATE_SESSION's one slot */
	size_t create_reply_len;
	uint8_t create_reply[NFS4_CREATE_SESSION_SIZE];
	struct nfs4_client *next_doomed;

	/* Under this lock. */
	pthread_mutex_t lock;
	bool dead;
	LIST_HEAD(, nfs4_session) sessions;
	LIST_HEAD(, nfs4_copy) copies;
	struct table owners, states_by_id, states_by_owner;
	TAILQ_HEAD(, nfs4_owner) idle_owners; /* 4.0: those with no state, oldest first */
	uint32_t last_state_id;

	uint8_t key[];
};

static inline struct slice nfs4_client_key(const struct nfs4_client *client)
{
	return slice_make(client->key, client->name.len + 1);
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

static inline bool nfs4_has_integrity(const struct compound *c)
{
	return c->req->cred.flavor >= RPC_AUTH_KRB5I;
}

/* Whether the caller may apply the present operation to @client. */
static inline nfs4_status_t nfs4_check_guard(const struct compound *c,
					     const struct nfs4_client *client)
{
	if (!(client->guarded_ops & NFS4_OP_BIT(c->opcode)))
		return NFS_OK;
	return nfs4_has_integrity(c) && nfs4_same_principal(c, client) ? NFS_OK
								       : NFS4ERR_WRONG_CRED;
}

/* client.c */

int nfs4_clients_start(void);

/* A reference, or NULL. */
struct nfs4_client *nfs4_client_find(uint64_t id);
struct nfs4_client *nfs4_client_get(struct nfs4_client *client);
void nfs4_client_put(struct nfs4_client *client);

/* Calls @visit for each client, under no lock. */
void nfs4_clients_each(void (*visit)(struct nfs4_client *client, void *context), void *context);
size_t nfs4_client_count(void);

/* Whether @id was given out since this start. */
bool nfs4_id_is_current(uint64_t id);

bool nfs4_client_is_silent(const struct nfs4_client *client);
bool nfs4_client_has_state(struct nfs4_client *client);

/* Makes the confirmed client @id that of the compound, and renews its lease. False if none is. */
bool nfs4_enter_client(struct compound *c, uint64_t id);
void nfs4_leave_client(struct compound *c);

/* For an operation with a clientid4 argument, which only 4.0 heeds. */
nfs4_status_t nfs4_use_clientid(struct compound *c, uint64_t id);

/*
 * Destroys the client, with a log line if there is a @reason. Unless @forced, only if it is silent;
 * and never while its record cannot be removed.
 */
bool nfs4_client_evict(uint64_t id, bool forced, const char *reason);

/* Evicts the client if it is silent, because its state is in the way of another. */
bool nfs4_client_make_way(uint64_t id);

/*
 * Who pays for a client id or a session of this caller, with a reference: its host if an export
 * lists that, and else peer_quota_unlisted(). Those get an id only to learn that they may mount
 * nothing.
 */
nfs4_status_t nfs4_find_sponsor(struct compound *c, struct peer_quota **sponsor);

/* The registry, for the operations that establish clients. */

void nfs4_registry_lock(void);

/* Also destroys the clients that were dropped meanwhile, and so may block. */
void nfs4_registry_unlock(void);

/* These give no reference. */
struct nfs4_client *nfs4_registry_find(uint32_t minor, struct slice name, bool confirmed);
struct nfs4_client *nfs4_registry_find_id(uint32_t minor, uint64_t id);

/* A new unconfirmed client, in place of any other of that name. NULL if there are too many. */
struct nfs4_client *nfs4_registry_add(const struct compound *c, struct peer_quota *sponsor,
				      struct slice name, uint64_t verifier);

/* Drops the confirmed client of the same name, if there is one. False if memory is out. */
bool nfs4_registry_confirm(struct nfs4_client *client);
void nfs4_registry_drop(struct nfs4_client *client);

/* reaper.c */
int nfs4_reaper_start(void);

/* record.c: which clients may have state to reclaim after a restart. These block. */

/* Joins the grace period if any client is on record. */
int nfs4_records_load(void);

/* Before the client's first state. */
int nfs4_record_keep(struct nfs4_client *client);

/* That for the compound's client, unless grace has ended since its @reclaim was let in. */
nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim);

/* Before its state is taken from it. Returns 1 if it was on record, 0, or a negative errno. */
int nfs4_record_withdraw(struct nfs4_client *client);

/* Once it is dead. */
void nfs4_record_forget(struct nfs4_client *client);

/* The client will reclaim nothing more. With @if_rebooted, only if its verifier has changed. */
void nfs4_record_reclaimed(struct nfs4_client *client, bool if_rebooted);

/* Whether the compound's client may now take new state, or with @reclaim, reclaim old. */
nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim);
