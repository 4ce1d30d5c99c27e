/*
 * The kernel's byte-range locks, through which clients and local processes exclude each other.
 * They are OFD locks, so each belongs to a description and not to this process. Nothing here
 * waits for a lock or checks a permission, but any call may block on the file system.
 * What lies beyond 2^63 is left out, as no local process can lock it.
 */
#pragma once

#include "nfs/fs/fs.h"

struct lock_range {
	uint64_t first, last; /* inclusive; UINT64_MAX reaches to any end of file */
	bool exclusive;
};

static inline bool lock_range_equal(const struct lock_range *a, const struct lock_range *b)
{
	return a->first == b->first && a->last == b->last && a->exclusive == b->exclusive;
}

/* One owner's description of one file. */
struct fs_locker {
	int fd; /* or -1 */
	bool writable;
	bool is_shared; /* A write delegation allows one description, so other owners may have it.
			 */
};

#define FS_NO_LOCKER ((struct fs_locker){ .fd = -1 })

/*
 * Only a @writable locker takes exclusive locks, and while it is open the file cannot be run.
 * @clientid is the owner's NFSv4 client, or 0.
 */
int fs_locker_open(struct fs_locker *locker, struct fs_node *node, uint64_t clientid,
		   bool writable);

/* Releases all of @locker's locks, unless it is shared. It need not be open. */
void fs_locker_close(struct fs_locker *locker);

/* -EBUSY if another description's lock is in the way. */
int fs_lock(const struct fs_locker *locker, const struct lock_range *range);
int fs_unlock(const struct fs_locker *locker, const struct lock_range *range);

/* -EBUSY, with the lock in the way and its process or else 0. @locker may be NULL or closed. */
int fs_lock_test(struct fs_node *node, const struct fs_locker *locker,
		 const struct lock_range *range, struct lock_range *found, uint32_t *pid);
