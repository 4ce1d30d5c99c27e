/*
 * Reads that wait for a disk without holding a thread.
 *
 * An export that has such reads has one thread, which submits them to an io_uring in batches and
 * wakes their requests. The loops never touch a ring: they change threads, and a submission can
 * block. The thread ends when it has been idle for a moment.
 */
#pragma once

#include "nfs/fs/fs.h"
#include "rpc/util/mutex.h"

struct read_ring {
	struct mutex mutex; /* RANK_EXPORT */
	STAILQ_HEAD(ring_read_list, ring_read) pending;
	unsigned int reads; /* pending or submitted */
	int wake_fd;	    /* -1 unless the thread is running */
};

enum {
	READ_RING_MAX_DISCARDED = 64 * KiB,
};

void read_ring_init(struct read_ring *ring);

/*
 * Parks @waiter until the range has been read from @fd, a descriptor of @node, and returns
 * -EPARKED. @read then has the result. Any other error means that the caller must read by itself.
 *
 * With a NULL @buffer the data only comes into the page cache, and the wait has a time limit.
 */
int read_ring_submit(struct fs_node *node, int fd, uint64_t offset, void *buffer, size_t len,
		     struct waiter *waiter, struct fs_read *read);
