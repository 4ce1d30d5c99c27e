/* Reading and setting a node's attributes. */
#include "nfs/fs/private.h"

/* The exact time is dear, and a file that nobody writes seldom needs it. */
static int stat_and_date(const struct fs_caller *caller, const struct fs_node *node,
			 struct statx *stx, struct fs_instant *read_at)
{
	const struct fs_inode *inode = node->info.inode;

	/* The system call hides this cache miss. */
	__builtin_prefetch(&inode->changes);
	if (node->info.type == S_IFREG && node->write_fd < 0) {
		int err;

		*read_at = change_attr_batch_time(caller->batch);
		err = stat_at(node->fd, "", stx);
		if (err || !inode_changed_since(inode, read_at->monotonic_ns))
			return err;
	}
	*read_at = change_attr_now();
	return stat_at(node->fd, "", stx);
}

static int read_attr(const struct fs_caller *caller, struct fs_node *node, struct statx *stx,
		     struct fs_instant *read_at)
{
	const struct attr_reading *reading = attr_batch_find(caller->batch, node);
	int err;

	if (reading) {
		*stx = reading->stx;
		*read_at = reading->at;
		return 0;
	}
	err = stat_and_date(caller, node, stx, read_at);
	if (!err)
		attr_batch_add(caller->batch, node, *read_at, stx);
	return err;
}

int fs_getattr(const struct fs_caller *caller, struct fs_node *node, struct fs_attr *attr)
{
	struct fs_instant read_at;
	int err = caller_assume_for_reading(caller, node);

	if (err)
		return err;
	err = read_attr(caller, node, &attr->stx, &read_at);
	if (unlikely(err == -ENOENT || err == -ESTALE)) {
		fdcache_forget(node);
		return -ESTALE;
	}
	if (err)
		return err;
	if (unlikely(attr->stx.stx_nlink == 0 && node->pins == 0)) {
		node_removed(node);
		return -ESTALE;
	}
	if (node->info.type == S_IFDIR)
		change_attr_settle(node, attr->stx.stx_ctime, read_at);
	change_attr_set(attr, caller, node->mnt, node->info.inode, read_at);
	return 0;
}

ssize_t fs_readlink(const struct fs_caller *caller, struct fs_node *node, char text[PATH_MAX])
{
	if (node->info.type != S_IFLNK)
		return -EINVAL;
	return caller_assume_for_reading(caller, node)
		       ?: errno_unless(readlinkat(node->fd, "", text, PATH_MAX));
}

int fs_statvfs(const struct fs_caller *caller, struct fs_node *node, struct statvfs *stats)
{
	return caller_assume_for_reading(caller, node) ?: errno_unless(fstatvfs(node->fd, stats));
}

void fs_limits(const struct fs_node *node, struct fs_limits *limits)
{
	*limits = node->mnt->limits;
}

static int set_owner(const struct change *change, const struct fs_node *node)
{
	const struct fs_sattr *sattr = change->sattr;
	uid_t uid = sattr->valid & FS_SET_UID ? sattr->uid : (uid_t)-1;
	gid_t gid = sattr->valid & FS_SET_GID ? sattr->gid : (gid_t)-1;

	return CHANGE_CALL(change,
			   fchownat(node->fd, "", uid, gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW));
}

static int set_times(const struct change *change, const struct fs_node *node)
{
	const struct fs_sattr *sattr = change->sattr;
	const struct timespec omit = { .tv_nsec = UTIME_OMIT };
	const struct timespec times[] = {
		sattr->valid & FS_SET_ATIME ? sattr->atime : omit,
		sattr->valid & FS_SET_MTIME ? sattr->mtime : omit,
	};
	bool only_touches = times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_NOW;
	int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, err;

	if (only_touches && sattr->valid & FS_SET_SIZE)
		return 0;
	err = CHANGE_CALL(change, utimensat(node->fd, "", times, flags));

	/* Write permission allows "now", but the kernel takes that only for both times at once. */
	if (err == -EPERM && only_touches)
		err = CHANGE_CALL(change, utimensat(node->fd, "", NULL, flags));
	return err;
}

/* The order matters: a new size or owner clears set-id bits, and a new size sets mtime. */
static int set_all(const struct fs_caller *caller, const struct fs_node *node,
		   const struct fs_sattr *sattr, int write_fd)
{
	struct change change = change_of_node(CHANGE_SETATTR, caller, node);
	int err;

	change.sattr = sattr;
	err = change_begin(&change);
	if (err)
		return err;
	if (sattr->valid & FS_SET_SIZE)
		err = CHANGE_CALL(&change, ftruncate(write_fd, (off_t)sattr->size));
	if (!err && sattr->valid & (FS_SET_UID | FS_SET_GID))
		err = set_owner(&change, node);
	if (!err && sattr->valid & FS_SET_MODE && node->info.type != S_IFLNK)
		err = CHANGE_CALL(&change, chmod(fd_path(node->fd).text, sattr->mode & ALLPERMS));
	if (!err && sattr->valid & (FS_SET_ATIME | FS_SET_MTIME))
		err = set_times(&change, node);
	change_end(&change, true, err);
	return err;
}

int attr_apply(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
	       bool opened)
{
	struct fs_attr attr;
	int fd, err;

	if (!(sattr->valid & FS_SET_SIZE))
		return set_all(caller, node, sattr, -1);
	err = fs_authorise_io(caller, node, W_OK, opened, &attr);
	if (err)
		return err;
	fd = sattr->size > INT64_MAX ? -EFBIG : node_hold_write_fd(node);
	if (fd < 0)
		return fd;
	err = set_all(caller, node, sattr, fd);
	node_release_write_fd(node);
	return err;
}

int fs_setattr(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
	       bool opened)
{
	struct fs_attr attr;
	int err = caller->read_only ? -EROFS : fs_getattr(caller, node, &attr);

	if (err || !sattr->valid)
		return err;
	return attr_apply(caller, node, sattr, opened) ?: commit_if_asked(caller, node);
}
