/* Searching a whole tree for the files that hints do not lead to. */
#pragma once

#include <pthread.h>

#include "nfs/fs/handle/identity.h"
#include "rpc/util/table.h"

/* A tree's. All of it is reconnect.c's, under the lock. */
struct search {
	pthread_mutex_t lock;
	pthread_cond_t answered;
	struct table wants;
	bool running;
	uint64_t epoch;		/* of the latest scan */
	uint64_t absent_before; /* what was last noted before this epoch is not in the tree */
	int64_t absent_until;	/* and for how long that is trusted */
	int64_t wanted_since;	/* when there last began to be wants, on clock_ns() */
	int64_t paid_at;	/* when the rests that scans have earned will be over */
};

#define SEARCH_INITIALIZER                                                              \
	{                                                                               \
		.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER \
	}

/*
 * Waits a moment for the answer. 0 means that the file's node is cached and its hints are noted;
 * -ESTALE, that it is not in the tree; -EAGAIN, that the search goes on.
 */
int search_for(struct fs_mount *mnt, struct slice handle);

/* Whether recent scans have shown that an inode last noted in @epoch has left the tree. */
bool search_saw_nothing_of(struct fs_mount *mnt, uint64_t epoch);

uint64_t search_scan_count(void);

/* For walk.c. Whether any wanted handle has this inode number. */
bool search_wants(struct fs_mount *mnt, uint64_t ino);

/* Gives the file @fd, which stays open, to those who want it. */
int search_offer(struct fs_mount *mnt, int fd, uint64_t ino);

/* A file with a wanted number moved on between being listed and being opened. */
void search_missed(struct fs_mount *mnt, uint64_t ino);

/*
 * walk.c. Walks the tree once, noting hints. Returns 1 if nothing can have escaped it, 0 if a
 * directory changed meanwhile, or a negative errno if it had to stop.
 */
int walk_mount(struct fs_mount *mnt);
