/*
 * The delegations of a file or directory, and whatever conflicts with them.
 *
 * An inode has one write delegation, or any number of read delegations. While it has any, the
 * server holds a lease on it, which makes a local process wait, and a watch, which hears of what a
 * lease lets pass. A call from another client parks until they have been returned.
 *
 * The inode's mutex covers all of it. Each side of a race first makes itself known and then looks
 * for the other: a change counts itself in the inode, and an open takes its share reservation.
 */
#pragma once

#include "nfs/fs/inode.h"
#include "rpc/util/snapshot.h"

/* Embed it, and set the first three members. Its owner serializes the calls that take it. */
struct fs_delegation {
	uint64_t clientid; /* of the holder, as in struct fs_caller */
	bool writes;

	/* Asks for the return. It is called once at most, under the inode's mutex. */
	void (*recall)(struct fs_delegation *delegation);

	struct fs_node *node; /* valid until fs_delegation_end() */
	atomic_bool recalled;

	/* Private. */
	LIST_ENTRY(fs_delegation) in_file;
};

/* Main thread. */
int fs_delegations_start(void);

/* How long a local process waits for a recall, before the kernel lets it pass. */
int64_t fs_recall_ms(void);

/* These three block. */

/* -EBUSY if the file is in use or has lately been recalled; -EOPNOTSUPP if it never could be. */
int fs_delegation_begin(struct fs_delegation *delegation, struct fs_node *node);

/* Must follow fs_delegation_begin(). Fails if the attributes show that it has to end again. */
int fs_delegation_getattr(const struct fs_delegation *delegation, const struct fs_caller *caller,
			  struct fs_attr *attr);

/* Lets go of a file whose last delegation has ended. Accepts NULL. */
void fs_delegated_close(struct fs_delegated *file);

/* The rest never block, and may be called under a RANK_CLIENT mutex. */

/* Lets all who wait go on, if it was the last. The result, which may be NULL, must be closed. */
struct fs_delegated *fs_delegation_end(struct fs_delegation *delegation);

void fs_delegated_close_later(struct fs_delegated *file);

void fs_delegation_recall(struct fs_delegation *delegation);

/* Recalls them as a conflict would. Accepts NULL. */
void delegations_recall_all(struct fs_inode *inode);

/* Whether someone may be waiting for a delegation of @node to be returned. */
bool fs_is_being_recalled(const struct fs_node *node);

/* Gives no reference, and so is only for the owner of that client's delegations. */
struct fs_delegation *fs_delegation_find(const struct fs_node *node, uint64_t clientid);

/* The client that has a write delegation of @node, unless that is the caller. Otherwise 0. */
static inline uint64_t fs_other_write_holder(const struct fs_caller *caller,
					     const struct fs_node *node)
{
	uint64_t holder = fs_inode_of(node)->write_holder;

	return holder == caller->clientid ? 0 : holder;
}

/*
 * Recalls the delegations of other clients that conflict with @access, which is R_OK or W_OK.
 * Returns 0 if there are none; otherwise -EPARKED, or -EAGAIN once the caller has waited too long.
 * A caller with no waiter does block, until they have ended.
 */
int fs_recall_conflicts(const struct fs_caller *caller, const struct fs_node *node, int access);

/* For a snapshot section: what all delegations share comes first, and then each of them. */
void fs_delegations_save(struct snapshot_out *out);
int fs_delegations_restore(struct snapshot_in *in);
void fs_delegation_save(struct snapshot_out *out, const struct fs_delegation *delegation);
/* Under no mutex, in the place of fs_delegation_begin(). -ESTALE if the export is gone. */
int fs_delegation_restore(struct snapshot_in *in, struct fs_delegation *delegation);
void fs_delegation_resume(struct fs_delegation *delegation);

/* The rest is for nfs/fs. */

/* As fs_recall_conflicts(), for a change that has been counted as in progress. */
int delegations_admit_change(const struct fs_caller *caller, struct fs_inode *inode);

/*
 * These two enclose a holder's own change to anything but data, which would break the lease.
 * @unlinks says that the file loses a name, and gains none.
 */
void delegations_pause(struct fs_inode *inode, bool unlinks);
void delegations_resume(struct fs_inode *inode);

/* After each change to the data of a file that has a write delegation. */
void delegations_count_write(struct fs_inode *inode);

/* After a change of mode. It can block. */
void delegations_check_mode(struct fs_inode *inode);

/* Before the server opens the file with these @flags: gives up a lease that is in the way. */
void delegations_make_way(struct fs_inode *inode, int flags);

/* Duplicates the one description that a write delegation allows, or gives -ENOENT. */
int delegations_dup(struct fs_inode *inode);
