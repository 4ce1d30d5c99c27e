/* System calls on descriptors, as the files of nfs/fs make them. */
#pragma once

#include <linux/openat2.h>
#include <unistd.h>

#include "nfs/fs/fs.h"
#include "rpc/util/mutex.h"

#define FS_STATX_MASK (STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID)

/* Wraps a system call on a file, any of which can block, and turns -1 into a negative errno. */
static inline int errno_unless(long result)
{
	might_block();
	return result < 0 ? -errno : (int)result;
}

/* Whether @err says nothing about the file, so that a later attempt may succeed. */
static inline bool is_transient(int err)
{
	return err == -ENOMEM || err == -EMFILE || err == -ENFILE || err == -EAGAIN;
}

static inline int64_t timestamp_ns(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

static inline int stat_at(int fd, const char *name, struct statx *stx)
{
	int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;

	return errno_unless(statx(fd, name, flags, FS_STATX_MASK, stx));
}

static inline bool same_inode(struct fs_inode_id a, struct fs_inode_id b)
{
	return a.ino == b.ino && a.dev == b.dev;
}

/* A path that leads to exactly one open object, for the calls that take no O_PATH descriptor. */
struct fd_path {
	char text[sizeof("/proc/self/fd/2147483647")];
};

struct fd_path fd_path(int fd);

/* These are open() and readlink() of fd_path(), but faster. */
int fd_reopen(int fd, int flags);
ssize_t fd_read_link(int fd, char *text, size_t size);

int fds_start(void);

/* openat2() with O_CLOEXEC. Returns the descriptor, or a negative errno. */
int open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve);

/* Opens with O_PATH, and through no symbolic link or mount. */
static inline int open_beneath(int dir_fd, const char *path)
{
	return open_resolving(dir_fd, path, O_PATH | O_NOFOLLOW,
			      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}
