/*
 * Shared by the files of nfs/state/lock/.
 *
 * A file's mutex covers its holders and waiters. It is held across the system calls that mirror a
 * change, so under it the table and the kernel agree, and whatever else the kernel reports is a
 * local process's. The registry's mutexes and the watcher's are taken under it or alone.
 */
#pragma once

#include <pthread.h>

#include "nfs/state/lock/lock.h"
#include "nfs/state/lock/ranges.h"
#include "rpc/util/table.h"

/* Something that exists, once for its key, while anyone refers to it. */
struct lock_entry {
	uint64_t key[2];
	struct table_node in_shard;
	struct lock_shard *shard;
	unsigned int refs; /* under the shard's mutex */
};

enum lock_item {
	LOCK_RANGE,
	LOCK_HOLDER,
	LOCK_WAITER,
	LOCK_ITEMS,
};

/* What a client has, for its limits. */
struct lock_account {
	struct lock_entry entry;
	atomic_long counts[LOCK_ITEMS];
};

struct lock_file {
	struct lock_entry entry;
	pthread_mutex_t mutex;
	struct table holders; /* by owner */
	TAILQ_HEAD(, lock_waiter) waiters;

	/* Under the watcher's mutex. */
	TAILQ_ENTRY(lock_file) watch_link;
	bool watched, in_review;
	int64_t review_at;
};

/* An owner as one run of bytes. */
struct lock_owner_key {
	uint64_t client;
	uint32_t protocol, pid;
	uint8_t name[LOCK_MAX_NAME];
};

struct lock_holder {
	struct lock_file *file;
	struct lock_account *account;
	struct fs_node *node;
	struct lock_owner owner; /* its name points into key */

	/* Under the file's mutex. */
	struct table_node in_file;
	unsigned int refs;
	struct ranges ranges;
	struct fs_locker locker; /* open while there are ranges */

	uint8_t key[]; /* the used part of a lock_owner_key */
};

/* registry.c. Each gives a reference, or NULL. */
void lock_registry_start(void);
struct lock_file *lock_file_get(struct fs_inode_id id);
struct lock_file *lock_file_find(struct fs_inode_id id);
struct lock_account *lock_account_get(const struct lock_owner *owner);
void lock_file_hold(struct lock_file *file);
void lock_file_put(struct lock_file *file);
void lock_account_put(struct lock_account *account);
void lock_each_file(void (*visit)(struct lock_file *file, void *arg), void *arg);

/*
 * Charges @amount items to the account and to @owner's host, or gives them back if it is negative.
 * False, with a log line, if either would have too many.
 */
bool lock_charge(struct lock_account *account, const struct lock_owner *owner, enum lock_item item,
		 long amount);

/* lock.c */
/* Checks that @owner could lock @node, and gives a reference to its file. */
int lock_file_for(const struct fs_node *node, const struct lock_owner *owner,
		  struct lock_file **file);
/* As lock_test(), under the file's mutex, and evicting no one. */
int lock_find_conflict(struct lock_file *file, struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range, struct lock_conflict *conflict);
/* Under no mutex. Whether @owner's locks are gone. */
bool lock_try_evict(const struct lock_owner *owner);

/* wait.c */
int lock_watcher_start(void);
/* Under the file's mutex, when some of it may have come free. */
void lock_nudge_waiters(struct lock_file *file);
/* Under the file's mutex. */
void lock_each_waiter(struct lock_file *file, lock_visit_fn *visit, void *arg);
