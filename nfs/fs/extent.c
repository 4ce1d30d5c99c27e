#include "nfs/fs/extent.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "nfs/fs/private.h"

static bool is_file_range(uint64_t offset, uint64_t len)
{
	return offset <= INT64_MAX && len <= INT64_MAX - offset;
}

static int begin_slow_change(const struct fs_caller *caller, const struct fs_node *node)
{
	int err = begin_modifying(caller);

	if (!err) {
		rpc_will_block();
		change_begin(node->info.id);
	}
	return err;
}

int fs_allocate(const struct fs_caller *caller, struct fs_node *node, uint64_t offset, uint64_t len,
		bool punch)
{
	int mode = punch ? FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE : 0, err;

	err = is_file_range(offset, len) ? begin_slow_change(caller, node) : -EFBIG;
	if (err)
		return err;
	err = errno_unless(fallocate(node->write_fd, mode, (off_t)offset, (off_t)len));
	change_end(node->info.id);
	return err ?: sync_if_asked(caller, node);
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
	int err = begin_slow_change(caller, range->to);

	if (err)
		return err;
	err = errno_unless(ioctl(range->to->write_fd, FICLONERANGE, &clone));
	change_end(range->to->info.id);
	return err ?: sync_if_asked(caller, range->to);
}

ssize_t fs_copy(const struct fs_caller *caller, const struct fs_copy *range, uint64_t *verifier)
{
	off_t from = (off_t)range->from_offset, to = (off_t)range->to_offset;
	size_t len = MIN(range->len, INT32_MAX);
	int copied, err;

	if (!is_file_range(range->from_offset, len) || !is_file_range(range->to_offset, len))
		return -EFBIG;
	*verifier = sync_verifier();
	err = begin_slow_change(caller, range->to);
	if (err)
		return err;
	copied = errno_unless(
		copy_file_range(range->from->read_fd, &from, range->to->write_fd, &to, len, 0));
	change_end(range->to->info.id);
	if (copied > 0 && caller->sync)
		range->to->dirty = true;
	return copied;
}
