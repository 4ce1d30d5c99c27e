/* Makes every file system say that it is CephFS. */
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatfs(int fildes, struct statfs *buf)
{
	int result = (int)syscall(SYS_fstatfs, fildes, buf);

	if (result == 0)
		buf->f_type = CEPH_SUPER_MAGIC;
	return result;
}
