/* Authorising the use of a file's data, and writing it. */
#include "nfs/fs/delegation.h"
#include "nfs/fs/private.h"

static int check_io_permission(const struct fs_caller *caller, struct fs_node *node, int access,
			       const struct statx *stx)
{
	int err;

	/* An unprivileged server passes over a mode by changing it, which "ro" forbids. */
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
	err = err ?: fs_recall_conflicts(caller, node, access);
	if (err)
		return err;

	if ((access == W_OK ? node->write_fd : node->read_fd) < 0)
		caller_prepare_to_open(caller, node);
	fd = access == W_OK ? node_hold_write_fd(node) : node_read_fd(node);
	if (access == W_OK && fd >= 0)
		node_release_write_fd(node);
	return MIN(fd, 0);
}

/* Returns the count. The caller holds the node's descriptor for writing, which is @fd. */
static int write_data(const struct fs_caller *caller, struct fs_node *node, int fd, uint64_t offset,
		      struct slice data)
{
	const struct change change = change_of_node(CHANGE_WRITE, caller, node);
	int result = change_begin(&change);

	if (result < 0)
		return result;
	/* The caller must be the writer, or quotas would not bind nor set-id bits be cleared. */
	result = CHANGE_CALL(&change, pwrite(fd, data.data, data.len, (off_t)offset));
	change_end(&change, true, result);
	if (result == -EIO)
		commit_note_failure(node, -EIO);
	return result;
}

int fs_write(const struct fs_caller *caller, struct fs_node *node, uint64_t offset,
	     struct slice data, bool stable, struct fs_write *write)
{
	bool needs_sync;
	int fd;

	/* These come first: a failure that takes this data must change what COMMIT reports. */
	write->failures = node->syncs.failures;
	write->verifier = commit_verifier();
	write->result = 0;
	if (offset > (uint64_t)INT64_MAX - data.len)
		return -EFBIG;
	if (data.len == 0)
		return 0;

	fd = node_hold_write_fd(node);
	if (fd < 0)
		return fd;
	write->result = write_data(caller, node, fd, offset, data);
	needs_sync = write->result >= 0 && caller->sync;
	if (needs_sync && stable)
		unstable_mark(node);
	else if (needs_sync)
		unstable_admit(node);
	if (needs_sync && !stable)
		write_behind_note(node, offset, data.len);
	node_release_write_fd(node);
	return needs_sync && stable ? stable_write_commit(caller, node, write)
				    : MIN(write->result, 0);
}

int fs_commit(const struct fs_caller *caller, struct fs_node *node, uint64_t *verifier)
{
	struct fs_attr attr;
	int err = getattr_of_file(caller, node, &attr);

	if (!err)
		err = commit_if_asked(caller, node);
	*verifier = commit_verifier();
	return err;
}
