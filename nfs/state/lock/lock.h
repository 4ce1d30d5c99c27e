/*
 * Byte-range locks, for NFSv4 and NLM alike, with POSIX semantics: an owner's ranges split,
 * merge and change type in place.
 *
 * Each lock is mirrored to an OFD lock, so local processes and clients exclude each other. Any
 * thread may call. No call waits for a lock, but any may block on the file system, and any may
 * leave the thread with the server's capabilities. Permissions and grace are the caller's job.
 */
#pragma once

#include "nfs/fs/lock.h"
#include "rpc/mem/peer_quota.h"

enum {
	LOCK_MAX_NAME = 1024,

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

/* Two owners are the same if all of this is, but for the host. */
struct lock_owner {
	enum lock_protocol protocol;
	uint64_t client; /* an NFSv4 client id, or an NLM host's number */
	uint32_t pid;	 /* NLM's svid */
	struct slice name;
	struct peer_quota *host; /* which pays for what the owner takes; NULL if that is free */
};

struct lock_conflict {
	struct lock_range range;
	struct lock_owner owner; /* its name points into name_bytes */
	uint8_t name_bytes[LOCK_MAX_NAME];
};

/* Main thread. */
int lock_start(void);

/* One owner's locks on one file. It pins the node. Holders of the same owner and inode are one. */
struct lock_holder;

/* -EISDIR or -EINVAL unless @node is a regular file; -ENOLCK if the client has too many. */
int lock_holder_get(struct fs_node *node, const struct lock_owner *owner,
		    struct lock_holder **holder);

/* The last put releases all its locks. */
void lock_holder_put(struct lock_holder *holder);

bool lock_holder_has_locks(struct lock_holder *holder);

/* What it holds of @within, in order, in an array for the caller to free. */
int lock_holder_copy(struct lock_holder *holder, const struct lock_range *within,
		     struct lock_range **ranges, size_t *count);

/* -EBUSY with @conflict filled in, or -ENOLCK if the client has all the ranges that it may. */
int lock_acquire(struct lock_holder *holder, const struct lock_range *range,
		 struct lock_conflict *conflict);
int lock_release(struct lock_holder *holder, const struct lock_range *range);

/* As lock_acquire(), taking nothing. */
int lock_test(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      struct lock_conflict *conflict);

/*
 * Asks for one call of @wake, when @range may have come free or else after @timeout_ms. It runs
 * on a background thread, under no lock, with arguments that last only for the call; the file's
 * other waiters are woken after it, oldest first. Asking again for the same owner, file and range
 * only restarts the time.
 */
typedef void lock_wake_fn(struct fs_node *node, const struct lock_owner *owner,
			  const struct lock_range *range, bool timed_out);
int lock_wait(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      int64_t timeout_ms, lock_wake_fn *wake);

/* Withdraws that request. A call of @wake that is already on its way still comes. */
void lock_cancel_wait(struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range);

/*
 * An NFSv4 client that has fallen silent keeps its locks until someone needs them. When one is
 * in the way of a lock, a test or a waiter, @evict is called with its id, under no lock of this
 * module's; if that returns true, the client's holders have been put and the attempt is repeated.
 */
void lock_set_evictor(bool (*evict)(uint64_t client));

/* Offers the evictor each NFSv4 client whose lock a local process is blocked on. */
void lock_evict_for_local_waiters(void);

/* Calls @visit for every range that is @held or waited for, under a lock of this module's. */
typedef void lock_visit_fn(struct fs_node *node, const struct lock_owner *owner,
			   const struct lock_range *range, bool held, void *arg);
void lock_each(lock_visit_fn *visit, void *arg);
