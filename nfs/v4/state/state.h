/*
 * Opens, lock states and their owners: RFC 7530, section 9 and RFC 8881, sections 8 and 9.
 *
 * Each thing that a stateid can name embeds a struct nfs4_stid. All are under their client's
 * mutex, and none is counted: an operation that unlocks for I/O keeps the stateid, and finds the
 * state again. Every function here needs that mutex and never blocks, unless it says otherwise.
 */
#pragma once

#include "nfs/fs/background.h"
#include "nfs/state/lock/lock.h"
#include "nfs/state/shares.h"
#include "nfs/v4/state/client.h"

/* They are bits, so that an operation can accept several. */
enum nfs4_stid_type {
	NFS4_STID_OPEN = 1 << 0,
	NFS4_STID_LOCK = 1 << 1,
	NFS4_STID_COPY = 1 << 2,
	NFS4_STID_CLOSED = 1 << 3, /* 4.0: it lets a repeated CLOSE find its owner's last reply */
	NFS4_STID_DELEGATION = 1 << 4,
	NFS4_STID_REVOKED = 1 << 5, /* a delegation that was taken from its client */
};

struct nfs4_stid {
	struct table_node in_client;
	enum nfs4_stid_type type; /* 0 while it is in no table */
	uint32_t id, seqid;
	struct nfs4_client *client;
	struct nfs4_owner *owner; /* NULL for a copy or a delegation */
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
	struct table_node in_client;
	enum nfs4_stid_type type; /* of its states: NFS4_STID_OPEN or NFS4_STID_LOCK */
	struct slice name;	  /* in key[], after the type */
	LIST_HEAD(, nfs4_open) opens;
	LIST_HEAD(, nfs4_lock_state) lock_states;

	/* The rest is for 4.0. */
	bool confirmed;
	bool busy;	      /* a request has taken its seqid, and it is not freed meanwhile */
	struct waitq waiters; /* the requests that found it busy */
	struct nfs4_replay last;
	struct nfs4_stid closed; /* of its last CLOSE, until its next request */
	int64_t idle_since;	 /* 0 unless it is on the idle list */
	TAILQ_ENTRY(nfs4_owner) idle_link;

	uint8_t key[];
};

/* One open owner's opens of one inode. Its share reservation hangs off that inode's object. */
struct nfs4_open {
	struct nfs4_stid stid;
	struct table_node in_client;
	struct nfs4_open_key {
		const struct nfs4_owner *owner;
		const struct fs_inode *inode;
	} key;
	LIST_ENTRY(nfs4_open) of_owner;
	LIST_HEAD(, nfs4_lock_state) lock_states;

	struct fs_node *node; /* pinned */
	struct share share;
	bool counts_as_writer;		     /* for fs_writer_add() */
	uint32_t accesses_seen, denies_seen; /* a bit for each value that an OPEN has had */
	uid_t reader, writer;		     /* who passed the permission check for each, or -1 */
	struct nfs4_principal opener;	     /* the latest, before any squashing */
	struct fs_work disposal;
};

/* One lock owner's locks under one open. */
struct nfs4_lock_state {
	struct nfs4_stid stid;
	struct table_node in_client;
	struct nfs4_lock_state_key {
		const struct nfs4_owner *owner;
		struct nfs4_open *open;
	} key;
	LIST_ENTRY(nfs4_lock_state) of_owner, of_open;
	struct lock_holder *holder;
};

static inline struct nfs4_lock_state *nfs4_lock_state_of(struct nfs4_stid *stid)
{
	assert(stid->type == NFS4_STID_LOCK);
	return container_of(stid, struct nfs4_lock_state, stid);
}

/* The open that @stid is, or that it is a lock state under. */
static inline struct nfs4_open *nfs4_open_of(struct nfs4_stid *stid)
{
	if (stid->type == NFS4_STID_OPEN)
		return container_of(stid, struct nfs4_open, stid);
	return nfs4_lock_state_of(stid)->key.open;
}

/* owner.c */

/* Whether the client may add to @count things of a kind, and take @amount of @resource. Logs. */
nfs4_status_t nfs4_check_room(const struct compound *c, size_t count, enum rpc_resource resource,
			      size_t amount);

struct nfs4_owner *nfs4_owner_find(struct nfs4_client *client, enum nfs4_stid_type type,
				   struct slice name);

/* Finds or adds the owner. Unless it then gets a state, call nfs4_owner_update(). */
nfs4_status_t nfs4_owner_obtain(const struct compound *c, enum nfs4_stid_type type,
				struct slice name, struct nfs4_owner **owner);

/* After any change to an owner: frees it if it has no state, or in 4.0 starts its idle time. */
void nfs4_owner_update(struct nfs4_client *client, struct nfs4_owner *owner);

/* 4.0: leaves a closed stateid under the @id of an open that has just been removed. */
void nfs4_owner_remember_close(struct nfs4_client *client, struct nfs4_owner *owner, uint32_t id);

/* Frees the owners that have been idle for a lease. */
void nfs4_owners_expire(struct nfs4_client *client);

/* With the client's last reference, and so without its mutex. */
void nfs4_owners_free(struct nfs4_client *client);

/* state.c */

struct nfs4_stid *nfs4_stid_find(struct nfs4_client *client, uint32_t id);

/* An id that none of the client's stateids has. */
uint32_t nfs4_stid_new_id(struct nfs4_client *client);

/* Enters @stid, which has its type, id and client, in that client's table. False without memory. */
bool nfs4_stid_add(struct nfs4_stid *stid);

/* Does nothing if @stid is in no table. */
void nfs4_stid_remove(struct nfs4_stid *stid);

/* Whether the client may have one more state of @type. Logs if not. */
nfs4_status_t nfs4_check_state_limit(const struct compound *c, enum nfs4_stid_type type);

/* Finds the open of @node by the open owner @name, or adds one with no access and a seqid of 0. */
nfs4_status_t nfs4_open_obtain(const struct compound *c, struct slice name, struct fs_node *node,
			       struct nfs4_open **open);

/* Adds to the open's share reservation, and returns as share_extend() does. */
int nfs4_open_extend(struct nfs4_open *open, uint32_t access, uint32_t deny,
		     struct share_blocker *blocker);

/* Returns true if the open has lost write access: call fs_writer_remove() after unlocking. */
bool nfs4_open_reduce(struct nfs4_open *open, uint32_t access, uint32_t deny);

/* Takes the open and its lock states from the client, which may free their owners. */
void nfs4_open_remove(struct nfs4_open *open);

/* Releases the locks and the file of a removed open. It blocks, and needs no mutex. */
void nfs4_open_free(struct nfs4_open *open);

/* Removes the open, and leaves the blocking part of freeing it to a background thread. */
void nfs4_open_revoke(struct nfs4_open *open);

/* Revokes the opens of the files that @pick chooses, or if that is NULL, every open. */
void nfs4_opens_revoke(struct nfs4_client *client, bool (*pick)(const struct fs_node *node));

/* Finds the lock state of @owner under @open, or adds one that takes *@holder and clears that. */
nfs4_status_t nfs4_lock_state_obtain(const struct compound *c, struct nfs4_owner *owner,
				     struct nfs4_open *open, struct lock_holder **holder,
				     struct nfs4_lock_state **state);

/* Removes and frees the lock state, with any locks that it has. That may free its owner. */
void nfs4_lock_state_revoke(struct nfs4_lock_state *state);

/* lock_waiter.c. Has the client told when @range may have come free. It needs no mutex. */
int nfs4_wait_for_lock(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range);

/* seqid.c: 4.0's ordering of each owner's requests. */

/*
 * Takes the owner for this operation, which keeps it even while it is parked. Returns NFS4_DEFER if
 * another has it, and NFS4_REPLAYED, with the results encoded, for a retransmission.
 */
nfs4_status_t nfs4_seqid_begin(struct compound *c, struct nfs4_owner *owner, uint32_t seqid);

/* As nfs4_seqid_begin(), for an owner that is not busy and whose first request this is. */
nfs4_status_t nfs4_seqid_begin_anew(struct compound *c, struct nfs4_owner *owner, uint32_t seqid);

/* Whether a request that ends with @status has used up its seqid. */
bool nfs4_takes_seqid(nfs4_status_t status);

/* Keeps the reply and gives the owner up. It takes the client's mutex itself. */
void nfs4_seqid_end(struct compound *c, nfs4_status_t status, struct slice results);
