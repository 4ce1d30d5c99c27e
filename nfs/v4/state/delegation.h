/*
 * A client's delegations: RFC 8881, 10.2 to 10.4 and 10.9. nfs/fs/delegation.h has the file's side.
 *
 * One is granted, then perhaps recalled, and ends when it is returned. If that takes too long it is
 * revoked, and its stateid stays only to tell the client so. All of it is under the client's mutex.
 * Every function here needs that mutex and never blocks, unless it says otherwise.
 */
#pragma once

#include "nfs/fs/delegation.h"
#include "nfs/v4/state/callback.h"
#include "nfs/v4/state/state.h"

/* What the holder of a write delegation last said of its file. */
struct nfs4_holder_attrs {
	uint64_t change, size;
	uint64_t first_change; /* the file's at the grant */
	int64_t as_of_ns;      /* when the question was put that these answer */
	int64_t asked_ns;      /* when the latest was put */
	bool in_flight;
	struct waitq waiters;
};

struct nfs4_delegation {
	struct nfs4_stid stid; /* NFS4_STID_DELEGATION, or NFS4_STID_REVOKED */
	struct fs_delegation fs;
	LIST_ENTRY(nfs4_delegation) of_client;

	struct nfs4_principal opener; /* before any squashing */
	uid_t user;		      /* who passed the permission check for checked_access */
	uint32_t checked_access;
	uint64_t rules; /* of its export, at the grant */
	struct nfs4_referring_call granted_by;

	/* These are on clock_ms(), or 0 until it has happened. */
	int64_t granted_at, recalled_at, overdue_at, revoked_at, told_at;
	bool recall_is_sent;	 /* and has not failed */
	unsigned int disownings; /* how often the client has answered that it knows of none */

	/* Under recall.c's mutex. */
	bool is_due;
	TAILQ_ENTRY(nfs4_delegation) in_due;

	struct nfs4_holder_attrs attrs;
};

static inline struct nfs4_delegation *nfs4_delegation_of(struct nfs4_stid *stid)
{
	assert(stid->type & (NFS4_STID_DELEGATION | NFS4_STID_REVOKED));
	return container_of(stid, struct nfs4_delegation, stid);
}

/* delegation.c */

/* What an operation would like to grant. */
struct nfs4_offer {
	const struct nfs_object *file;
	bool writes;
	uint32_t checked_access; /* for which the caller's permission has been checked */
	bool reclaim;

	/* If the client reached the file by a name, which must still lead to it. */
	const struct nfs_object *dir;
	const char *name;
};

/* Under no mutex: the first checks of nfs4_delegate(), which touch no file. */
int nfs4_check_offer(const struct compound *c, const struct nfs4_offer *offer);

/*
 * Under no mutex, and it blocks. Gives 0 and the new @stateid; -EBUSY if the file is contended;
 * -EOPNOTSUPP if it is of a kind that is not delegated; or another error if resources are short.
 */
int nfs4_delegate(struct compound *c, const struct nfs4_offer *offer, struct nfs4_stateid *stateid);

/* These two are the first and the last step of a grant. The first needs no mutex. */
struct nfs4_delegation *nfs4_delegation_new(struct nfs4_client *client);
bool nfs4_delegation_enter(struct nfs4_delegation *delegation, uint32_t id,
			   enum nfs4_stid_type type);

/* The delegation with the id @id, unless there is none or it has been revoked. */
struct nfs4_delegation *nfs4_delegation_find(struct nfs4_client *client, uint32_t id);

/* Frees the delegation. Pass the result to fs_delegated_close(), after unlocking. */
struct fs_delegated *nfs4_delegation_remove(struct nfs4_delegation *delegation);

/* Frees the delegation, which may have been revoked, and closes its file in the background. */
void nfs4_delegation_forget(struct nfs4_delegation *delegation);

/* Takes the file from the client, which hears of that from SEQUENCE. */
void nfs4_delegation_revoke(struct nfs4_delegation *delegation);

/* Visits those that have not been revoked. */
void nfs4_delegations_each(const struct nfs4_client *client,
			   void (*visit)(const struct nfs4_delegation *delegation, void *arg),
			   void *arg);

/* For a client that is gone. */
void nfs4_delegations_forget(struct nfs4_client *client);

struct nfs4_delegation_stats {
	_Atomic uint64_t held, grants, recalls, revocations;
};

extern struct nfs4_delegation_stats nfs4_delegation_stats;

/* recall.c */

/* Main thread. */
int nfs4_recalls_start(void);

/* The recall() of every delegation. It is called under the inode's mutex, and not the client's. */
void nfs4_recall_soon(struct fs_delegation *fs);

/* Withdraws nfs4_recall_soon(), for a delegation whose file can no longer call that. */
void nfs4_recall_cancel(struct nfs4_delegation *delegation);

/* Starts the time within which the delegation must be returned. */
void nfs4_recall_begin(struct nfs4_delegation *delegation);

/* Every second, under no mutex: recalls what is old, repeats recalls, revokes what is overdue. */
void nfs4_recalls_review(struct nfs4_client *client);

/* Recalls the delegations whose exports have other rules in @exports. */
void nfs4_recall_for_reload(struct nfs4_client *client, const struct nfs_export_set *exports);

/* holder_attrs.c */

/*
 * Under no mutex. If another client has a write delegation of the current file, this asks it for
 * changes that it has not yet sent, and puts them in @attr. It may defer.
 */
nfs4_status_t nfs4_ask_holder(struct compound *c, struct fs_attr *attr);
