/* Which file systems make a change to several inodes stable with the sync of any one of them. */
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "nfs/fs/private.h"

/* ext4 can be made without a journal, and only sysfs says whether it was. */
static bool ext4_has_journal(uint64_t device)
{
	char path[PATH_MAX], target[PATH_MAX], task = '\0';
	ssize_t len;
	int fd;

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", (uint32_t)(device >> 32),
		 (uint32_t)device);
	len = readlink(path, target, sizeof(target) - 1);
	if (len < 0)
		return false;
	target[len] = '\0';
	snprintf(path, sizeof(path), "/sys/fs/ext4/%.*s/journal_task", NAME_MAX, basename(target));
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	len = read(fd, &task, 1);
	close(fd);
	return len == 1 && task != '<'; /* "<none>", or else a process id */
}

static bool find_journal(const struct fs_mount *mnt)
{
	struct statfs stats;

	if (errno_unless(fstatfs(mnt->fd, &stats)))
		return false;
	return stats.f_type == XFS_SUPER_MAGIC ||
	       (stats.f_type == EXT4_SUPER_MAGIC && ext4_has_journal(mnt->top.dev));
}

bool journal_commits_whole_changes(struct fs_mount *mnt)
{
	if (mnt->journal == JOURNAL_UNKNOWN)
		mnt->journal = find_journal(mnt) ? JOURNAL_PRESENT : JOURNAL_ABSENT;
	return mnt->journal == JOURNAL_PRESENT;
}
