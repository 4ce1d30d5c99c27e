/* What delegation.c, delegation_conflict.c and delegation_snapshot.c share. */
#pragma once

#include "nfs/fs/delegation.h"
#include "nfs/fs/lease.h"
#include "nfs/fs/private.h"
#include "nfs/fs/watch.h"

/* What hangs off an inode that has delegations. */
struct fs_delegated {
	struct fs_node *node; /* pinned; all the delegations are of this one */
	atomic_uint refs;     /* the delegations together, and a notice that is queued */
	struct watch watch;
	atomic_bool has_notice;
	struct fs_work notice, closing;
	atomic_bool is_writer; /* It holds the node's descriptor for writing. */

	/* Under the inode's mutex. */
	LIST_HEAD(, fs_delegation) delegations;
	struct waitq waiters;
	bool is_contended;
	struct lease lease;
	bool lease_is_paused;
	unsigned int own_changes;
	enum lease_kind inherited_lease; /* between a snapshot's restore and its resume */
};

/* It has neither its watch nor its lease yet. NULL if memory is out. */
struct fs_delegated *delegated_new(struct fs_node *node, bool writes);

/* The rest need the inode's mutex. */

/* Adds @delegation, and makes @file the inode's. */
void delegated_add_locked(struct fs_delegated *file, struct fs_delegation *delegation);

void delegation_recall_locked(struct fs_delegation *delegation);

/* Recalls all but the delegation of @clientid, and returns whether there are any. */
bool delegated_recall_locked(struct fs_delegated *file, uint64_t clientid);

/* Drops the lease. Nothing then holds a local process back, so it recalls every delegation. */
void delegated_give_up_locked(struct fs_delegated *file);
