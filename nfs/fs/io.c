/* File data. */
#include <sys/uio.h>

#include "nfs/fs/private.h"
#include "rpc/mem/pipe.h"

static int check_io_permission(const struct fs_caller *caller, struct fs_node *node, int access,
			       const struct statx *stx)
{
	int err;

	/* Without the power, passing over a mode means changing it: not on a read-only export. */
	if (stx->stx_uid == caller->cred.uid && (!caller->read_only || cred_overrides_modes()))
		return 0;
	err = caller_may(caller, node, access);
	return err == -EACCES && access == R_OK ? caller_may(caller, node, X_OK) : err;
}

static int getattr_of_file(const struct fs_caller *caller, struct fs_node *node,
			   struct fs_attr *attr)
{
	int err = fs_getattr(caller, node, attr);

	if (err || node->info.type == S_IFREG)
		return err;
	return node->info.type == S_IFDIR ? -EISDIR : -EINVAL;
}

int fs_authorise_io(const struct fs_caller *caller, struct fs_node *node, int access, bool opened,
		    struct fs_attr *attr)
{
	int err = getattr_of_file(caller, node, attr), fd;

	if (err)
		return err;
	if (access == W_OK && caller->read_only)
		return -EROFS;
	if (access == W_OK && attr->stx.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND))
		return -EPERM;
	err = opened ? 0 : check_io_permission(caller, node, access, &attr->stx);
	if (err)
		return err;

	fd = node_io_fd(node, access);
	return MIN(fd, 0);
}

/* Reads what the page cache has. If that is not all, the loop is given away before the rest. */
static size_t read_cached(struct fs_node *node, uint64_t offset, void *buffer, size_t len)
{
	struct iovec iov = { buffer, len };
	ssize_t got;

	if (node->mnt->lacks_nowait)
		return 0;
	got = preadv2(node->read_fd, &iov, 1, (off_t)offset, RWF_NOWAIT);
	if (got < 0 && errno == EOPNOTSUPP)
		node->mnt->lacks_nowait = true;
	else if (got != (ssize_t)len)
		rpc_will_block();
	return (size_t)MAX(got, 0);
}

ssize_t fs_read(struct fs_node *node, uint64_t offset, void *buffer, size_t len)
{
	size_t done = len ? read_cached(node, offset, buffer, len) : 0;

	while (done < len) {
		ssize_t got = pread(node->read_fd, (uint8_t *)buffer + done, len - done,
				    (off_t)(offset + done));

		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		done += (size_t)got;
	}
	return (ssize_t)done;
}

bool fs_fits_pipe(uint64_t offset, size_t len)
{
	return offset % (uint64_t)getpagesize() + len <= RPC_PIPE_SIZE;
}

ssize_t fs_read_to_pipe(struct fs_node *node, uint64_t offset, struct rpc_pipe *pipe, size_t len)
{
	off_t at = (off_t)offset;

	while (pipe->held < len) {
		ssize_t got = splice(node->read_fd, &at, pipe->write_fd, NULL, len - pipe->held,
				     SPLICE_F_NONBLOCK);

		if (got < 0)
			return -errno;
		if (got == 0)
			break;
		pipe->held += (size_t)got;
	}
	return (ssize_t)pipe->held;
}

int fs_write(const struct fs_caller *caller, struct fs_node *node, uint64_t offset,
	     struct slice data, struct rpc_req *stable_for, struct fs_write *write)
{
	int err = offset > (uint64_t)INT64_MAX - data.len ? -EFBIG : caller_assume(caller, node, 0);

	/* Sampled first: a failure that takes this data must change what COMMIT reports. */
	*write = (struct fs_write){ .failures = node->sync_failures, .verifier = sync_verifier() };
	if (err || data.len == 0)
		return err;

	change_begin(node->info.id);
	write->result = errno_unless(pwrite(node->write_fd, data.data, data.len, (off_t)offset));
	change_end(node->info.id);
	if (write->result == -EIO)
		sync_note_failure(node, -EIO);
	if (write->result < 0 || !caller->sync)
		return MIN(write->result, 0);

	if (!stable_for)
		node->dirty = true;
	else if (stable_park(node, stable_for, write))
		return -EPARKED;
	else
		write->result = write_outcome(node, write, sync_node(node));
	return MIN(write->result, 0);
}

int fs_commit(const struct fs_caller *caller, struct fs_node *node, uint64_t *verifier)
{
	struct fs_attr attr;
	int err = getattr_of_file(caller, node, &attr);

	if (!err)
		err = sync_if_asked(caller, node);
	*verifier = sync_verifier();
	return err;
}
