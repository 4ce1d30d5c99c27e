#include "nfs/fs/path.h"

#include <stdio.h>
#include <stdlib.h>

#include "nfs/fs/private.h"

bool fs_node_path(const struct fs_node *node, char path[PATH_MAX])
{
	ssize_t len = readlink(fd_path(node->fd).text, path, PATH_MAX - 1);

	path[MAX(len, 0)] = '\0';
	if (len > 1 && strcmp(path, "/ (deleted)") != 0)
		return true;
	snprintf(path, PATH_MAX, "%s", node->info.exp->path);
	return false;
}

int fs_identify(const char *path, struct statx *stx, char real_path[PATH_MAX])
{
	return realpath(path, real_path) ? stat_at(AT_FDCWD, real_path, stx) : -errno;
}
