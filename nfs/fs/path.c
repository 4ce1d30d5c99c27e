#include "nfs/fs/path.h"

#include <stdio.h>
#include <stdlib.h>

#include "nfs/fs/private.h"

bool fs_node_path(const struct fs_node *node, char path[PATH_MAX])
{
	ssize_t len = fd_read_link(node->fd, path, PATH_MAX - 1);

	path[MAX(len, 0)] = '\0';
	if (len > 1 && path[0] == '/' && strcmp(path, "/ (deleted)") != 0)
		return true;
	snprintf(path, PATH_MAX, "%s", node->info.exp->path);
	return false;
}

bool fs_inode_path(struct fs_inode_id id, char path[PATH_MAX])
{
	struct fs_inode *inode = fs_inode_obtain(id);
	struct fs_node *node;
	bool known;

	if (!inode)
		return false;
	mutex_lock(&inode->mutex);
	node = LIST_FIRST(&inode->nodes);
	while (node && !node_try_get(node))
		node = LIST_NEXT(node, in_inode);
	mutex_unlock(&inode->mutex);
	known = node && fs_node_path(node, path);
	fs_node_put(node);
	fs_inode_put(inode);
	return known;
}

/* The kernel marks a lost name with a suffix, which a real name can have too. */
bool fs_node_live_path(const struct fs_node *node, char path[PATH_MAX])
{
	const char *last_word = fs_node_path(node, path) ? strrchr(path, ' ') ?: path : NULL;
	struct statx stx;

	if (!last_word || strcmp(last_word, " (deleted)") != 0)
		return last_word != NULL;
	return stat_at(AT_FDCWD, path, &stx) == 0 &&
	       same_inode(fs_inode_id_of(&stx), node->info.id);
}

const char *fs_export_path(const struct fs_export *exp)
{
	return exp->path;
}

int fs_identify(const char *path, struct statx *stx, char real_path[PATH_MAX])
{
	return realpath(path, real_path) ? stat_at(AT_FDCWD, real_path, stx) : -errno;
}
