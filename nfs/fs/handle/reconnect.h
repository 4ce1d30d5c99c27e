/* Scanning a whole mount for the files that hints do not lead to. */
#pragma once

#include "nfs/fs/handle/identity.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

/* One mount's scans. It is private to reconnect.c, and all of it is under the mutex. */
struct reconnect {
	struct mutex mutex; /* RANK_EXPORT */
	struct table wants; /* The handles that are being looked for. */
	bool running;
	uint64_t epoch;		/* The epoch of hints in which the latest scan began. */
	uint64_t absent_before; /* A file last noted before this epoch has left the mount. */
	int64_t absent_until;	/* When absent_before stops being trusted, on clock_ns(). */
	int64_t paid_at;	/* When the scans so far will have used only half of the time. */
};

/*
 * Has the mount scanned for @handle, and returns -EPARKED. When the request runs again, the file's
 * node is cached and its hints are noted, or else hints_is_gone() is true of it. Returns -EAGAIN
 * instead if the scan is taking long, if the request has waited already, or if @waiter is NULL.
 */
int reconnect_await(struct fs_mount *mnt, struct slice handle, struct waiter *waiter);

/* Whether recent scans have shown that an inode last noted in @epoch has left the mount. */
bool reconnect_saw_nothing_of(struct fs_mount *mnt, uint64_t epoch);

/* The count of scans covers those of the mount table too. */
void reconnect_count_scan(void);
uint64_t reconnect_scan_count(void);

/* Tells walk.c whether any wanted handle has this inode number. */
bool reconnect_wants(struct fs_mount *mnt, uint64_t ino);

/* Gives the file @fd, which stays open, to the requests that want it. */
int reconnect_offer(struct fs_mount *mnt, int fd, uint64_t ino);

/* Reports that a file with a wanted number moved on between being listed and being opened. */
void reconnect_missed(struct fs_mount *mnt, uint64_t ino);

/* Walks the mount once, noting hints. If no directory was @disturbed, no file has escaped it. */
int walk_mount(struct fs_mount *mnt, bool *disturbed);
