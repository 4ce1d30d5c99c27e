#include "nfs/fs/extent.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "nfs/fs/private.h"

static bool is_file_range(uint64_t offset, uint64_t len)
{
	return offset <= INT64_MAX && len <= INT64_MAX - offset;
}

/* Returns the node's descriptor for writing, and end_slow_write() must follow. */
static int begin_slow_write(const struct change *change, struct fs_node *node)
{
	int fd = node_hold_write_fd(node), err;

	if (fd < 0)
		return fd;
	err = change_begin(change);
	if (err) {
		node_release_write_fd(node);
		return err;
	}
	rpc_will_block();
	return fd;
}

static void end_slow_write(const struct change *change, struct fs_node *node, int result)
{
	change_end(change, true, result);
	if (change->caller->sync)
		unstable_admit(node);
	node_release_write_fd(node);
}

int fs_allocate(const struct fs_caller *caller, struct fs_node *node, uint64_t offset, uint64_t len,
		bool punch)
{
	const struct change change = change_of_node(CHANGE_WRITE, caller, node);
	int mode = punch ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0, err;
	int fd = is_file_range(offset, len) ? begin_slow_write(&change, node) : -EFBIG;

	if (fd < 0)
		return fd;
	err = CHANGE_CALL(&change, fallocate(fd, mode, (off_t)offset, (off_t)len));
	end_slow_write(&change, node, err);
	return err ?: commit_if_asked(caller, node);
}

/* This moves the shared descriptor's position, which nothing uses. */
int64_t fs_seek(struct fs_node *node, uint64_t offset, bool hole)
{
	off_t found;

	if (offset > INT64_MAX)
		return -ENXIO;
	found = lseek(node->read_fd, (off_t)offset, hole ? SEEK_HOLE : SEEK_DATA);
	return found < 0 ? -errno : found;
}

int fs_advise(struct fs_node *node, uint64_t offset, uint64_t len, int advice)
{
	if (offset > INT64_MAX)
		return -EINVAL;
	rpc_will_block();
	return -posix_fadvise(node->read_fd, (off_t)offset,
			      is_file_range(offset, len) ? (off_t)len : 0, advice);
}

int fs_clone(const struct fs_caller *caller, const struct fs_copy *range)
{
	struct file_clone_range clone = {
		.src_fd = range->from->read_fd,
		.src_offset = range->from_offset,
		.src_length = range->len,
		.dest_offset = range->to_offset,
	};
	const struct change change = change_of_node(CHANGE_WRITE, caller, range->to);
	int fd = begin_slow_write(&change, range->to), err;

	if (fd < 0)
		return fd;
	err = CHANGE_CALL(&change, ioctl(fd, FICLONERANGE, &clone));
	end_slow_write(&change, range->to, err);
	return err ?: commit_if_asked(caller, range->to);
}

ssize_t fs_copy(const struct fs_caller *caller, const struct fs_copy *range, uint64_t *verifier)
{
	const struct fs_caller blocking = fs_caller_without_waiter(caller);
	const struct change change = change_of_node(CHANGE_WRITE, &blocking, range->to);
	off_t from = (off_t)range->from_offset, to = (off_t)range->to_offset;
	size_t len = MIN(range->len, INT32_MAX);
	int copied, fd;

	if (!is_file_range(range->from_offset, len) || !is_file_range(range->to_offset, len))
		return -EFBIG;
	*verifier = commit_verifier();
	fd = begin_slow_write(&change, range->to);
	if (fd < 0)
		return fd;
	copied =
		CHANGE_CALL(&change, copy_file_range(range->from->read_fd, &from, fd, &to, len, 0));
	end_slow_write(&change, range->to, copied);
	return copied;
}
