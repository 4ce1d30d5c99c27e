/*
 * Byte-range locks, for NFSv4 and NLM alike, with POSIX semantics: an owner's ranges split,
 * merge and change type in place.
 *
 * Each lock is mirrored to an OFD lock, so local processes and clients exclude each other. One
 * caller at a time makes those system calls on a file, with no mutex held. Another that needs to
 * gets -EPARKED with its waiter parked, having changed nothing; or -EAGAIN, if it has no waiter or
 * the file has been stuck for LOCK_STALLED_MS.
 *
 * Any thread may call. A call blocks only where that is said, and then only on its own file; the
 * others may be made under a RANK_CLIENT mutex. Permissions and grace are the caller's job.
 */
#pragma once

#include "nfs/fs/lock.h"
#include "nfs/fs/pause.h"
#include "rpc/mem/peer_quota.h"
#include "rpc/sched/waitq.h"

enum {
	LOCK_MAX_NAME = 1024,
	LOCK_STALLED_MS = 2000,

	/* For each client. */
	LOCK_MAX_RANGES = 131072,
	LOCK_MAX_HOLDERS = 32768, /* each may cost a descriptor */
	LOCK_MAX_WAITERS = 4096,
};

enum lock_protocol {
	LOCK_LOCAL, /* only in a conflict: a process on this machine */
	LOCK_NFS4,
	LOCK_NLM,
};

/* Two owners are the same if every field but the host is. */
struct lock_owner {
	enum lock_protocol protocol;
	uint64_t client; /* an NFSv4 client id, or an NLM host's number */
	uint32_t pid;	 /* NLM's svid */
	struct slice name;
	struct peer_quota *host; /* pays for what the owner takes; NULL if that is free */
};

struct lock_conflict {
	struct lock_range range;
	struct lock_owner owner; /* its name points into name_bytes */
	uint8_t name_bytes[LOCK_MAX_NAME];
};

/* Main thread. */
int lock_start(void);

/* Holders. */

/* One owner's locks on one file. It pins the node. Holders of the same owner and inode are one. */
struct lock_holder;

/* -EISDIR or -EINVAL unless @node is a regular file; -ENOLCK if the client has too many. */
int lock_holder_get(struct fs_node *node, const struct lock_owner *owner,
		    struct lock_holder **holder);

/* Gives another reference. */
struct lock_holder *lock_holder_hold(struct lock_holder *holder);

/* The last put releases all the holder's locks, and blocks while it closes the file. */
void lock_holder_put(struct lock_holder *holder);

/* As lock_holder_put(), but a background thread closes the file. */
void lock_holder_put_async(struct lock_holder *holder);

/*
 * As lock_holder_put_async(), but the locks end even if there are other references. Changes through
 * those give -ESTALE, and the owner's next lock_holder_get() makes a new holder.
 */
void lock_holder_revoke(struct lock_holder *holder);
bool lock_holder_is_revoked(const struct lock_holder *holder);

bool lock_holder_has_locks(struct lock_holder *holder);

/* Whether @holder has all of @range, and as that type. */
bool lock_holder_covers(struct lock_holder *holder, const struct lock_range *range);

/* The held_digest() of one lock; and the sum of those of a holder, which is 0 if it has none. */
uint64_t lock_digest(const struct fs_node *node, const struct lock_owner *owner,
		     const struct lock_range *range);
uint64_t lock_holder_digest(struct lock_holder *holder);

/* Whether any owner of that client holds a range. */
bool lock_client_has_locks(enum lock_protocol protocol, uint64_t client);

/* Taking and releasing ranges. These three block. */

/* -EBUSY with @conflict filled in, or -ENOLCK if the client has all the ranges that it may. */
int lock_set(struct lock_holder *holder, const struct lock_range *range, struct waiter *waiter,
	     struct lock_conflict *conflict);
int lock_clear(struct lock_holder *holder, const struct lock_range *range, struct waiter *waiter);

/* As lock_set(), taking nothing. */
int lock_probe(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	       struct waiter *waiter, struct lock_conflict *conflict);

/*
 * Transactions, for several steps between which no client's locks on the file may change.
 * lock_begin() is what can park; after it has returned 0, lock_end() must follow. In between,
 * lock_add() and lock_remove() block, and do as lock_set() and lock_clear().
 */
int lock_begin(struct lock_holder *holder, struct waiter *waiter);
int lock_add(struct lock_holder *holder, const struct lock_range *range,
	     struct lock_conflict *conflict);
int lock_remove(struct lock_holder *holder, const struct lock_range *range);
void lock_end(struct lock_holder *holder);

/* In a transaction: what @holder has of @within, in order, in an array for the caller to free. */
int lock_holder_copy(const struct lock_holder *holder, const struct lock_range *within,
		     struct lock_range **ranges, size_t *count);

/* Waiting for a range. */

/*
 * Asks for one call of @wake, when @range may have come free, or else after @timeout_ms or an
 * unexport. It runs on a background thread, under no mutex, with arguments that last only for the
 * call, and may block; the file's other waiters are woken after it, oldest first. Asking again for
 * the same owner, file and range, even from @wake, keeps the place in line and restarts the time.
 */
typedef void lock_wake_fn(struct fs_node *node, const struct lock_owner *owner,
			  const struct lock_range *range, bool timed_out);
int lock_wait(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      int64_t timeout_ms, lock_wake_fn *wake);

/* Withdraws a lock_wait(). A call of @wake that is already on its way still comes. */
void lock_cancel_wait(struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range);

/* Has all waiters looked at again. Those on a paused export are passed over until then. */
void lock_review_all(void);

/*
 * Give up the kernel's locks on the files of @pause, and take them again; both block. Where one
 * cannot be taken, *@failed is a reference to its file, and -EBUSY means a local process's lock.
 */
int lock_pause(const struct fs_pause *pause);
int lock_resume(const struct fs_pause *pause, struct fs_node **failed);

/* Calls @visit for every range that is @held or waited for, under its inode's mutex. */
typedef void lock_visit_fn(struct fs_node *node, const struct lock_owner *owner,
			   const struct lock_range *range, bool held, void *arg);
int lock_each(lock_visit_fn *visit, void *arg);
