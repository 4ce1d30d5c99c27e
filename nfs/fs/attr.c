/* Reading and setting a node's attributes. */
#include "nfs/fs/private.h"

int fs_getattr(const struct fs_caller *caller, struct fs_node *node, struct fs_attr *attr)
{
	uint32_t count = change_count(node->info.id);
	const struct statx *seen = sighting_of(node, count);
	int err = caller_assume_for_reading(caller, node);

	if (seen)
		attr->stx = *seen;
	else if (!err)
		err = stat_at(node->fd, "", &attr->stx);
	if (unlikely(err == -ENOENT || err == -ESTALE)) {
		cache_forget(node);
		return -ESTALE;
	}
	if (unlikely(!err && attr->stx.stx_nlink == 0 && node->pins == 0)) {
		node_removed(node);
		return -ESTALE;
	}
	if (err)
		return err;
	if (!seen)
		sighting_note(node, &attr->stx, count);
	attr->change = change_value(&attr->stx, count);
	return 0;
}

int fs_read_before(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before)
{
	int err;

	before->was_quiet = false;
	if (caller->exclusive) {
		alone_watch(node->info.id, before);
		rpc_end_batch_epoch(); /* a sighting would be older than the watch */
	}
	err = fs_getattr(caller, node, &before->attr);
	before->was_quiet &= !err;
	return err;
}

ssize_t fs_readlink(const struct fs_caller *caller, struct fs_node *node, char text[PATH_MAX])
{
	if (node->info.type != S_IFLNK)
		return -EINVAL;
	return caller_assume(caller, node, 0)
		       ?: errno_unless(readlinkat(node->fd, "", text, PATH_MAX));
}

int fs_statvfs(const struct fs_caller *caller, struct fs_node *node, struct statvfs *stats)
{
	return caller_assume(caller, node, 0) ?: errno_unless(fstatvfs(node->fd, stats));
}

void fs_limits(const struct fs_node *node, struct fs_limits *limits)
{
	*limits = node->mnt->limits;
}

int begin_modifying(const struct fs_caller *caller)
{
	return caller->read_only ? -EROFS : cred_assume(&caller->cred);
}

static int set_size(const struct fs_caller *caller, struct fs_node *node, uint64_t size,
		    bool opened)
{
	struct fs_attr attr;
	int err = fs_authorise_io(caller, node, W_OK, opened, &attr);

	if (err)
		return err;
	return size > INT64_MAX ? -EFBIG : errno_unless(ftruncate(node->write_fd, (off_t)size));
}

static int set_owner(const struct fs_node *node, const struct fs_sattr *sattr)
{
	uid_t uid = sattr->valid & FS_SET_UID ? sattr->uid : (uid_t)-1;
	gid_t gid = sattr->valid & FS_SET_GID ? sattr->gid : (gid_t)-1;

	return errno_unless(fchownat(node->fd, "", uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

static int set_times(const struct fs_node *node, const struct fs_sattr *sattr)
{
	const struct timespec omit = { .tv_nsec = UTIME_OMIT };
	const struct timespec times[] = {
		sattr->valid & FS_SET_ATIME ? sattr->atime : omit,
		sattr->valid & FS_SET_MTIME ? sattr->mtime : omit,
	};
	bool only_touches = times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_NOW;
	int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, err;

	if (only_touches && sattr->valid & FS_SET_SIZE)
		return 0;
	err = errno_unless(utimensat(node->fd, "", times, flags));

	/* Write permission allows "now", but the kernel takes that only for both times at once. */
	if (err == -EPERM && only_touches)
		err = errno_unless(utimensat(node->fd, "", NULL, flags));
	return err;
}

/* The order matters: a new size or owner clears set-id bits, and a new size sets mtime. */
int apply_sattr(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
		bool opened)
{
	int err = cred_assume(&caller->cred);

	change_begin(node->info.id);
	if (!err && sattr->valid & FS_SET_SIZE)
		err = set_size(caller, node, sattr->size, opened);
	if (!err && sattr->valid & (FS_SET_UID | FS_SET_GID))
		err = set_owner(node, sattr);
	if (!err && sattr->valid & FS_SET_MODE && node->info.type != S_IFLNK)
		err = node_chmod(node, sattr->mode);
	if (!err && sattr->valid & (FS_SET_ATIME | FS_SET_MTIME))
		err = set_times(node, sattr);
	change_end(node->info.id);
	return err;
}

int fs_setattr(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
	       bool opened)
{
	struct fs_attr attr;
	int err = begin_modifying(caller) ?: fs_getattr(caller, node, &attr);

	if (err || !sattr->valid)
		return err;
	return apply_sattr(caller, node, sattr, opened) ?: sync_if_asked(caller, node);
}
