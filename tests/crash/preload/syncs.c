/* Takes the place of the C library's syncs: see syncs.h. */
#include "tests/crash/syncs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum {
	SLOW_SYNC_US = 8000
};

static void count_sync(void)
{
	int fd = open(COUNT_SYNCS, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return;
	if (write(fd, "", 1) != 1)
		abort();
	close(fd);
}

static int meddle(long call, int fd)
{
	count_sync();
	if (access(SLOW_SYNCS, F_OK) == 0)
		usleep(SLOW_SYNC_US);
	if (access(SKIP_SYNCS, F_OK) == 0)
		return 0;
	if (unlink(FAIL_NEXT_SYNC) == 0) {
		gate_pass(GATE_FAILED_SYNC);
		errno = EIO;
		return -1;
	}
	gate_pass(GATE_SYNC);
	return (int)syscall(call, fd);
}

int fsync(int fd)
{
	return meddle(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
	return meddle(SYS_fdatasync, fildes);
}

int syncfs(int fd)
{
	return meddle(SYS_syncfs, fd);
}
