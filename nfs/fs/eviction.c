#include "nfs/fs/eviction.h"

#include <unistd.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"

static struct flock one_byte(short type, off_t offset)
{
	return (struct flock){
		.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1
	};
}

/* The byte is random, so that the lock of another server or mount is not taken for this one. */
int eviction_watch(struct fs_mount *mnt)
{
	struct flock lock;
	uint64_t random;

	if (!mnt->is_ceph)
		return 0;
	arc4random_buf(&random, sizeof(random));
	lock = one_byte(F_RDLCK, (off_t)(random >> 2) + 1);
	if (fcntl(mnt->fd, F_OFD_SETLK, &lock)) {
		log_limited(LOG_ERR, "cannot serve %s, since CephFS grants no lock there: %m",
			    mnt->exp->path);
		return -EAGAIN;
	}
	mnt->locked_byte = lock.l_start;
	return 0;
}

/* The lock belongs to the open file description, and so is in the way of the process. */
int eviction_check(const struct fs_mount *mnt)
{
	struct flock lock = one_byte(F_WRLCK, mnt->locked_byte);
	int err;

	if (!lock.l_start)
		return 0;
	err = errno_unless(fcntl(mnt->fd, F_GETLK, &lock));
	if (is_transient(err))
		return err;
	/* A pause may have closed the mount meanwhile. */
	if ((!err && lock.l_type != F_UNLCK) || !mnt->locked_byte)
		return 0;
	log_error("CephFS has evicted this machine, and dropped its locks and unwritten data on %s "
		  "(%s); exiting, so that clients send them again. Mount it afresh, unless it has "
		  "recover_session=clean",
		  mnt->exp->path, err ? strerror(-err) : "the server's lock is gone");
	_exit(EXIT_FAILURE);
}

/* Gives a reference to the watched mount that comes after @skip others, or NULL. */
static struct fs_mount *get_watched(struct fs_export *exp, size_t skip)
{
	struct fs_mount *mnt;

	mutex_lock(&exp->mounts_mutex);
	LIST_FOREACH(mnt, &exp->mounts, link) {
		if (mnt->locked_byte && skip-- == 0) {
			mount_get(mnt);
			break;
		}
	}
	mutex_unlock(&exp->mounts_mutex);
	return mnt;
}

void eviction_check_export(struct fs_export *exp)
{
	struct fs_mount *mnt;

	for (size_t done = 0; (mnt = get_watched(exp, done)); done++) {
		eviction_check(mnt);
		mount_put(mnt);
	}
}
