#include "nfs/fs/lock.h"

#include "nfs/fs/delegation.h"
#include "nfs/fs/private.h"
#include "rpc/util/mutex.h"

int fs_locker_open(struct fs_locker *locker, struct fs_node *node, uint64_t clientid, bool writable)
{
	struct fs_inode *inode = node->info.inode;
	int fd = clientid && inode->write_holder == clientid ? delegations_dup(inode) : -ENOENT;
	bool shared = fd != -ENOENT;

	might_block();
	if (!shared)
		fd = node_reopen(node, writable ? O_RDWR : O_RDONLY);
	if (fd < 0)
		return fd;
	*locker =
		(struct fs_locker){ .fd = fd, .writable = writable || shared, .is_shared = shared };
	return 0;
}

/* Closing is not enough around an upgrade, when another process briefly has the description too. */
void fs_locker_close(struct fs_locker *locker)
{
	might_block();
	if (locker->fd >= 0 && !locker->is_shared)
		fcntl(locker->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	if (locker->fd >= 0)
		close(locker->fd);
	*locker = FS_NO_LOCKER;
}

static struct flock flock_for(const struct lock_range *range)
{
	return (struct flock){
		.l_type = range->exclusive ? F_WRLCK : F_RDLCK,
		.l_whence = SEEK_SET,
		.l_start = (off_t)range->first,
		.l_len = range->last >= INT64_MAX ? 0 : (off_t)(range->last - range->first + 1),
	};
}

static int set_lock(const struct fs_locker *locker, const struct lock_range *range, bool held)
{
	struct flock lock = flock_for(range);

	might_block();
	if (range->first > INT64_MAX)
		return 0;
	if (!held)
		lock.l_type = F_UNLCK;
	if (fcntl(locker->fd, F_OFD_SETLK, &lock) == 0)
		return 0;
	return errno == EAGAIN || errno == EACCES ? -EBUSY : -errno;
}

int fs_lock(const struct fs_locker *locker, const struct lock_range *range)
{
	return set_lock(locker, range, true);
}

int fs_unlock(const struct fs_locker *locker, const struct lock_range *range)
{
	return set_lock(locker, range, false);
}

int fs_lock_test(struct fs_node *node, const struct fs_locker *locker,
		 const struct lock_range *range, struct lock_range *found, uint32_t *pid)
{
	struct flock lock = flock_for(range);
	int fd;

	might_block();
	if (range->first > INT64_MAX)
		return 0;
	fd = locker && locker->fd >= 0 ? locker->fd : node_read_fd(node);
	if (fd < 0)
		return fd;
	if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
		return -errno;
	if (lock.l_type == F_UNLCK)
		return 0;

	*found = (struct lock_range){
		.first = (uint64_t)lock.l_start,
		.last = lock.l_len ? (uint64_t)lock.l_start + (uint64_t)lock.l_len - 1 : UINT64_MAX,
		.exclusive = lock.l_type == F_WRLCK,
	};
	*pid = (uint32_t)MAX(lock.l_pid, 0);
	return -EBUSY;
}
