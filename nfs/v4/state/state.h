/*
 * Opens, locked files and their owners: RFC 7530, section 9 and RFC 8881, sections 8 and 9.
 *
 * All of it is under its client's lock. States are not counted: an operation that unlocks for I/O
 * keeps the stateid, and finds the state again. A state that is taken away goes into a trash list,
 * to be emptied after unlocking, because closing files and dropping locks can block.
 */
#pragma once

#include "nfs/v4/state/client.h"

enum nfs4_state_kind {
	NFS4_OPEN_STATE = 1 << 0,
	NFS4_LOCK_STATE = 1 << 1,
	NFS4_CLOSED_STATE =
		1 << 2, /* 4.0: stays until its owner's next request, for a replayed CLOSE */
};

/* 4.0: an owner's latest request, and its reply. */
struct nfs4_replay {
	uint32_t seqid, opcode;
	nfs4_status_t status;
	struct fs_handle handle;
	size_t len;
	uint8_t *results;
};

struct nfs4_owner {
	struct table_node node;
	enum nfs4_state_kind kind;
	struct slice name; /* follows the kind in key[] */
	LIST_HEAD(, nfs4_state) states;

	/* 4.0 only. */
	bool confirmed;
	bool busy; /* with a request that has taken its seqid; it is not freed meanwhile */
	struct rpc_req_queue waiters;
	struct nfs4_replay last;
	struct nfs4_state *closed;
	int64_t idle_since; /* 0 unless it is on the idle list */
	TAILQ_ENTRY(nfs4_owner) idle_link;

	uint8_t key[];
};

/* An open is of an inode. A lock state is under an open, whose id stands in for the inode. */
struct nfs4_state_key {
	const struct nfs4_owner *owner;
	struct fs_inode_id of;
};

struct nfs4_state {
	struct table_node by_id, by_owner;
	struct nfs4_state_key key;
	enum nfs4_state_kind kind;
	uint32_t id, seqid;
	struct nfs4_client *client;
	struct nfs4_owner *owner;
	LIST_ENTRY(nfs4_state) of_owner; /* and, once removed, in the trash */

	/* An open. access and deny change under share.c's lock too. */
	struct fs_node *node; /* pinned */
	uint32_t access, deny;
	uint32_t accesses_seen, denies_seen; /* a bit for each value that an OPEN has had */
	uid_t reader, writer;		     /* who passed the permission check for each, or -1 */
	struct nfs4_principal opener;	     /* the latest, before any squashing */
	struct nfs4_inode *inode;
	LIST_ENTRY(nfs4_state) of_inode;
	LIST_HEAD(, nfs4_state) locks;
	struct nfs4_state *next_doomed;

	/* A lock state. */
	struct nfs4_state *open;
	LIST_ENTRY(nfs4_state) of_open;
	struct lock_holder *holder;
};

LIST_HEAD(nfs4_trash, nfs4_state);

/* state.c: all under the client's lock, but for the last four. */

struct nfs4_owner *nfs4_owner_find(struct nfs4_client *client, enum nfs4_state_kind kind,
				   struct slice name);
nfs4_status_t nfs4_owner_add(const struct compound *c, enum nfs4_state_kind kind, struct slice name,
			     struct nfs4_owner **owner);

/* After any change to its states: frees it if it has none, or in 4.0 starts its idle time. */
void nfs4_owner_settle(struct nfs4_client *client, struct nfs4_owner *owner);

/* Removes all its states, which may free it. */
void nfs4_owner_clear(struct nfs4_owner *owner, struct nfs4_trash *trash);
void nfs4_owner_forget_closed(struct nfs4_client *client, struct nfs4_owner *owner);

struct nfs4_state *nfs4_state_by_id(struct nfs4_client *client, uint32_t id);
struct nfs4_state *nfs4_state_by_owner(struct nfs4_client *client, const struct nfs4_owner *owner,
				       struct fs_inode_id of);
uint32_t nfs4_new_state_id(struct nfs4_client *client);

/* Whether the client may have one more state. Logs if not. */
nfs4_status_t nfs4_check_state_limit(const struct compound *c, enum nfs4_state_kind kind);

/* Of the owner's kind, with a seqid of 0. */
nfs4_status_t nfs4_state_add(const struct compound *c, struct nfs4_owner *owner,
			     struct fs_inode_id of, struct nfs4_state **state);

/* With the lock states under it. Its owner may be freed. */
void nfs4_state_remove(struct nfs4_state *state, struct nfs4_trash *trash);

/* 4.0: leaves a closed state under the id of an open that has just been removed. */
void nfs4_state_remember_closed(struct nfs4_client *client, struct nfs4_owner *owner, uint32_t id);

void nfs4_trash_empty(struct nfs4_trash *trash);

/* Removes the opens of the files that @doomed picks, or if it is NULL, every open. */
void nfs4_states_revoke(struct nfs4_client *client, bool (*doomed)(const struct fs_node *node));
void nfs4_owners_expire(struct nfs4_client *client);
void nfs4_owners_free(struct nfs4_client *client);

/* stateid.c */

struct nfs4_stateid nfs4_get_stateid(struct xdr_in *in);
void nfs4_put_stateid(struct xdr_out *out, const struct nfs4_stateid *stateid);

/* Advances the state's seqid, encodes its stateid, and makes that the current one. */
void nfs4_put_new_stateid(struct compound *c, struct nfs4_state *state);

/*
 * Checks the arguments so far, replaces the "current stateid" by its meaning, and enters the
 * stateid's client. On success that client's lock is held.
 */
nfs4_status_t nfs4_lock_for_stateid(struct compound *c, const struct nfs4_fh *file,
				    struct nfs4_stateid *stateid);

/* Under the lock: whether @state, which may be NULL, is of @kinds, current, and of @file. */
nfs4_status_t nfs4_check_state(const struct compound *c, const struct nfs4_fh *file,
			       const struct nfs4_state *state, enum nfs4_state_kind kinds,
			       const struct nfs4_stateid *stateid);

/* Under the lock: finds the state, takes its owner's @seqid in 4.0, and checks it. */
nfs4_status_t nfs4_take_state(struct compound *c, const struct nfs4_stateid *stateid,
			      uint32_t seqid, enum nfs4_state_kind kinds,
			      struct nfs4_state **state);

/* Whether @file's caller is the one whose permission for @access was checked at OPEN. */
bool nfs4_was_opened_by(const struct nfs4_state *open, const struct nfs4_fh *file,
			enum nfs4_share access);

/* Under no lock: 0 if the caller could read or write the current file, or a negative errno. */
int nfs4_check_some_access(const struct compound *c);

/* Whether the caller is @maker, or the one who speaks for the whole client. */
static inline bool nfs4_caller_answers_for(const struct compound *c,
					   const struct nfs4_principal *maker)
{
	return nfs4_caller_is(c, maker) || nfs4_same_principal(c, c->client);
}

/* As nfs4_lock_for_stateid() on the current file, for an operation that gives up state. */
nfs4_status_t nfs4_lock_for_release(struct compound *c, struct nfs4_stateid *stateid);

/* *@opened says that this user's permission was checked at OPEN. */
nfs4_status_t nfs4_check_io_stateid(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *stateid, enum nfs4_share access,
				    bool *opened);

/* Everything that must hold before I/O: the arguments so far, the type, stateid and permission. */
nfs4_status_t nfs4_begin_io(struct compound *c, const struct nfs4_fh *file,
			    const struct nfs4_stateid *stateid, enum nfs4_share access,
			    struct fs_attr *attr);

/* seqid.c: 4.0's ordering of each owner's requests. */

/* Under the lock. NFS4_REPLAYED, with the results encoded, for a retransmission. */
nfs4_status_t nfs4_seqid_begin(struct compound *c, struct nfs4_owner *owner, uint32_t seqid);

/* Parks the request until the owner is no longer busy. */
nfs4_status_t nfs4_seqid_wait(struct compound *c, struct nfs4_owner *owner);

/* As nfs4_seqid_begin(), for an owner whose first request this is. */
nfs4_status_t nfs4_seqid_begin_anew(struct compound *c, struct nfs4_owner *owner, uint32_t seqid);
/* Whether a request that ends with @status has used up its seqid. */
bool nfs4_takes_seqid(nfs4_status_t status);
void nfs4_seqid_end(struct compound *c, nfs4_status_t status, struct slice results);

/* share.c: share reservations, across clients. */

void nfs4_reservations_start(void);

/*
 * Under the client's lock: adds to what @open holds. With NFS4ERR_SHARE_DENIED, *@blocker is a
 * silent client whose eviction would help, or 0.
 */
nfs4_status_t nfs4_reservation_extend(struct nfs4_state *open, uint32_t access, uint32_t deny,
				      uint64_t *blocker);

/* Under the client's lock. With no access left, the open is no longer the inode's. */
void nfs4_reservation_reduce(struct nfs4_state *open, uint32_t access, uint32_t deny);

/* Under no lock: whether any open denies @access. Evicts silent clients that do. */
bool nfs4_reservation_denies(struct fs_inode_id id, uint32_t access);
