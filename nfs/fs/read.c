/* Reading a file's data: from the page cache, through it, or past it. */
#include <sys/uio.h>

#include "nfs/fs/private.h"
#include "rpc/mem/pipe.h"

enum {
	/* Once a node has had this many more misses than hits, most reads expect to miss. */
	COLD_SCORE = 4,
	MAX_SCORE = 8,
	PROBE_ONE_IN = 16,
};

static ssize_t read_blocking(int fd, uint64_t offset, uint8_t *buffer, size_t done, size_t len)
{
	while (done < len) {
		ssize_t got = pread(fd, buffer + done, len - done, (off_t)(offset + done));

		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		done += (size_t)got;
	}
	return (ssize_t)done;
}

/* Reads what the page cache has. The kernel starts to fetch the rest. */
static size_t read_cached(struct fs_node *node, int fd, uint64_t offset, void *buffer, size_t len)
{
	struct iovec iov = { buffer, len };
	ssize_t got = preadv2(fd, &iov, 1, (off_t)offset, RWF_NOWAIT);

	if (got < 0 && errno == EOPNOTSUPP)
		node->mnt->lacks_nowait = true;
	return (size_t)MAX(got, 0);
}

/* The score is only a hint, so an update may be lost. */
static void note_outcome(struct fs_node *node, bool missed)
{
	unsigned int score = node->miss_score;

	if (missed ? score < MAX_SCORE : score > 0)
		atomic_store_explicit(&node->miss_score, missed ? score + 1 : score - 1,
				      memory_order_relaxed);
}

/* A try that misses tells the disk at once. The ring tells it of many reads together. */
static bool expects_miss(const struct fs_node *node, size_t len)
{
	static _Thread_local unsigned int reads;

	return node->miss_score >= COLD_SCORE && len <= READ_RING_MAX_DISCARDED &&
	       ++reads % PROBE_ONE_IN != 0;
}

/* Of a long range, which the kernel has begun to fetch, only the end is awaited. */
static int await_range(const struct fs_caller *caller, struct fs_node *node, int fd,
		       uint64_t offset, size_t len, struct fs_read *read)
{
	size_t skipped = len > READ_RING_MAX_DISCARDED ? len - 1 : 0;

	if (!node->mnt->is_local)
		return -EOPNOTSUPP;
	return read_ring_submit(node, fd, offset + skipped, NULL, len - skipped, caller->waiter,
				read);
}

ssize_t fs_read(const struct fs_caller *caller, struct fs_node *node, uint64_t offset, void *buffer,
		size_t len, struct fs_read *read)
{
	int fd = read_fd_for_range(node, offset, len);
	bool may_park = !read->has_waited;
	size_t done;

	read->buffer = NULL; /* This may overwrite what a direct read has fetched. */
	rpc_will_copy(len);
	if (len == 0 || node->mnt->lacks_nowait)
		return read_blocking(fd, offset, buffer, 0, len);
	if (may_park && expects_miss(node, len) &&
	    await_range(caller, node, fd, offset, len, read) == -EPARKED)
		return -EPARKED;

	done = read_cached(node, fd, offset, buffer, len);
	if (may_park)
		note_outcome(node, done < len);
	if (done < len && !node->mnt->lacks_nowait) {
		if (may_park &&
		    await_range(caller, node, fd, offset + done, len - done, read) == -EPARKED)
			return -EPARKED;
		rpc_will_block();
	}
	return read_blocking(fd, offset, buffer, done, len);
}

/*
 * The reply's attributes must not be newer than its data, or the client would keep stale data. A
 * replay can also come to another offset: unwritten space counts as data while it is cached.
 */
static uint64_t source_of(const struct fs_node *node, const struct fs_attr *attr, uint64_t offset)
{
	const uint64_t facts[] = { node->serial, attr->change, offset };

	return table_hash(TABLE_KEY(facts));
}

static bool still_holds(const struct fs_read *read, const void *buffer, uint64_t source)
{
	return read->buffer == buffer && read->source == source && read->result >= 0;
}

ssize_t fs_read_direct(const struct fs_caller *caller, struct fs_node *node,
		       const struct fs_attr *attr, uint64_t offset, void *buffer, size_t len,
		       struct fs_read *read)
{
	size_t whole = roundup(len, FS_DIRECT_ALIGNMENT);
	uint64_t source = source_of(node, attr, offset);
	bool resumes = read->has_waited;
	int fd = read_fd_for_direct_io(node);
	ssize_t got;

	if (resumes && still_holds(read, buffer, source)) {
		got = read->result;
	} else if (fd < 0) {
		got = fd;
	} else {
		read->buffer = buffer;
		read->source = source;
		if (!resumes && read_ring_submit(node, fd, offset, buffer, whole, caller->waiter,
						 read) == -EPARKED)
			return -EPARKED;
		rpc_will_block();
		got = pread(fd, buffer, whole, (off_t)offset);
	}
	read->buffer = NULL;
	/* The page cache serves whatever direct I/O did not, and reports a real error. */
	return read_blocking(node->read_fd, offset, buffer, MIN((size_t)MAX(got, 0), len), len);
}

bool fs_fits_pipe(uint64_t offset, size_t len)
{
	return offset % (uint64_t)getpagesize() + len <= RPC_PIPE_SIZE;
}

ssize_t fs_read_to_pipe(struct fs_node *node, uint64_t offset, struct rpc_pipe *pipe, size_t len)
{
	int fd = read_fd_for_range(node, offset, len);
	off_t at = (off_t)offset;

	while (pipe->held < len) {
		ssize_t got =
			splice(fd, &at, pipe->write_fd, NULL, len - pipe->held, SPLICE_F_NONBLOCK);

		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		pipe->held += (size_t)got;
	}
	return (ssize_t)pipe->held;
}
