/* Descriptors: opening with openat2(), and reaching an open one through /proc. */
#include <stdio.h>
#include <sys/syscall.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"

#define FD_DIRECTORY "/proc/self/fd/"

static int fd_directory;

int fds_start(void)
{
	fd_directory = open_resolving(AT_FDCWD, FD_DIRECTORY, O_PATH | O_DIRECTORY, 0);
	if (fd_directory < 0)
		log_error("cannot open " FD_DIRECTORY " with openat2(); mount /proc, and let a "
			  "container make that call");
	return MIN(fd_directory, 0);
}

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof(path.text), FD_DIRECTORY "%d", fd);
	return path;
}

int fd_reopen(int fd, int flags)
{
	return open_resolving(fd_directory, fd_path(fd).text + strlen(FD_DIRECTORY), flags, 0);
}

ssize_t fd_read_link(int fd, char *text, size_t size)
{
	return readlinkat(fd_directory, fd_path(fd).text + strlen(FD_DIRECTORY), text, size);
}

int open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = (uint64_t)flags | O_CLOEXEC, .resolve = resolve };

	return errno_unless(syscall(SYS_openat2, dir_fd, path, &how, sizeof(how)));
}
