/*
 * Shared by the files of nfs/state/lock/.
 *
 * The inode's mutex covers all of a file's locks, holders and waiters. The file is busy while a
 * transaction is open on it, and while the descriptor of a holder that has ended is still open. A
 * transaction begins only when the file is not busy. So within one, the table and the kernel agree,
 * and any lock that only the kernel knows is a local process's.
 */
#pragma once

#include "nfs/fs/background.h"
#include "nfs/fs/inode.h"
#include "nfs/state/lock/lock.h"
#include "nfs/state/lock/ranges.h"

/* What hangs off an inode, for as long as anything refers to it. */
struct lock_file {
	struct fs_inode *inode;
	unsigned int refs;    /* each holder, each probe, and the watcher */
	struct table holders; /* by owner */

	unsigned int busy;   /* the open transaction, and each descriptor that is to be closed */
	int64_t progress_at; /* when it became busy, or the count last fell */
	struct waitq idle;

	TAILQ_HEAD(, lock_waiter) waiters;
	struct lock_watcher *watcher; /* while there are waiters */
	bool review_when_idle;	      /* The watcher has found the file busy. */
};

struct lock_holder {
	struct lock_file *locks;
	struct lock_account *account;
	struct fs_node *node;
	struct lock_owner owner; /* its name points into key */

	struct table_node in_holders;
	unsigned int refs;
	atomic_bool ended;   /* It has left the table. */
	bool in_transaction; /* Its own transaction is open. */
	bool keeps_busy;     /* It has ended, and the kernel may still have its locks. */
	struct fs_work disposal;

	/* Only the holder's transaction changes these two, and it reads them without the mutex. */
	struct ranges ranges;
	struct fs_locker locker; /* open while there are ranges */

	uint8_t key[];
};

static inline struct mutex *lock_holder_mutex(const struct lock_holder *holder)
{
	return &holder->locks->inode->mutex;
}

/* account.c: what each client has, for its limits. */

enum lock_item {
	LOCK_RANGE,
	LOCK_HOLDER,
	LOCK_WAITER,
	LOCK_ITEMS,
};

/* Charges one holder or waiter to @owner's client and host. The account lasts until its refund. */
int lock_account_open(const struct lock_owner *owner, enum lock_item item,
		      struct lock_account **account);
void lock_account_close(struct lock_account *account, const struct lock_owner *owner,
			enum lock_item item);

/* Refunds if @amount is negative. False, with a log line, if client or host would have too many. */
bool lock_charge(struct lock_account *account, const struct lock_owner *owner, enum lock_item item,
		 long amount);

/* file.c: all under the inode's mutex. */

/* Checks that @owner could lock @node, and gives a reference to the file's locks. */
int lock_file_get(const struct fs_node *node, const struct lock_owner *owner,
		  struct lock_file **locks);
void lock_file_put(struct lock_file *locks);

/* Makes the file busy if it is not. Otherwise returns -EPARKED or -EAGAIN. */
int lock_file_enter(struct lock_file *locks, struct waiter *waiter);

/* Makes the file busy, even if it already is. */
void lock_file_mark_busy(struct lock_file *locks);

/* Undoes one lock_file_enter() or lock_file_mark_busy(). */
void lock_file_leave(struct lock_file *locks);

/* holder.c: under the inode's mutex. Gives no reference. */
struct lock_holder *lock_holder_find(struct lock_file *locks, const struct lock_owner *owner);

/* lock.c */

/* In a transaction. Makes sure of a description that has all of @holder's ranges. */
int lock_prepare_locker(struct lock_holder *holder, bool writable);

/* Under no mutex. It leaves what other holders have locked through the same description. */
int lock_release_in_kernel(struct lock_holder *holder, const struct lock_range *range);

/* As lock_probe(), under the inode's mutex. It lets go of the mutex while it asks the kernel. */
int lock_find_conflict(struct lock_file *locks, struct fs_node *node,
		       const struct lock_owner *owner, const struct lock_range *range,
		       struct waiter *waiter, struct lock_conflict *conflict);

/* wait.c: under the inode's mutex. */

/* Has the file's waiters looked at, because some range may have come free. */
void lock_review_waiters(struct lock_file *locks);
void lock_each_waiter(struct lock_file *locks, lock_visit_fn *visit, void *arg);
