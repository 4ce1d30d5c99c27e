/*
 * subtree_check: whether a file is still inside its export, and the caller could walk to it.
 *
 * A handle names no parent, so the proof is a path: one from the top of the mount that, followed
 * now with the caller's rights, ends at the same inode. The kernel usually knows one. It does not
 * for a file opened by handle after a reboot, or may know only a hard link outside; then the hints
 * and the search of a server without privilege find one.
 */
#include "nfs/fs/handle/hints.h"
#include "nfs/fs/private.h"

/* Reads the path of @fd, and returns where the part below @mnt's top starts, or -ENOENT. */
static int path_from_top(const struct fs_mount *mnt, int fd, char path[PATH_MAX])
{
	char top[PATH_MAX];
	int top_len = errno_unless(fd_read_link(mnt->fd, top, sizeof(top)));
	int len = errno_unless(fd_read_link(fd, path, PATH_MAX - 1));

	if (top_len < 0 || len < 0)
		return MIN(top_len, len);
	path[len] = '\0';
	if (top_len == 1)
		top_len = 0;
	if (len <= top_len + 1 || memcmp(path, top, top_len) != 0 || path[top_len] != '/')
		return -ENOENT;
	return top_len + 1;
}

bool subtree_plainly_lacks(const struct fs_node *node)
{
	char path[PATH_MAX] = "";
	struct statx stx;

	CRED_RAISED_SCOPE();
	return path_from_top(node->mnt, node->fd, path) == -ENOENT && path[0] == '/' &&
	       stat_at(AT_FDCWD, path, &stx) == 0 && stx.stx_nlink == 1 &&
	       same_inode(fs_inode_id_of(&stx), node->info.id);
}

/* -ENOENT if the path of @fd does not lead to @node. */
static int walk_to(const struct fs_caller *caller, const struct fs_node *node, int fd)
{
	char path[PATH_MAX];
	int start = path_from_top(node->mnt, fd, path);
	int err = start < 0 ? start : cred_assume(&caller->cred);
	struct statx stx;
	int found;

	if (err)
		return err;
	found = open_beneath(node->mnt->fd, path + start);
	if (found == -EXDEV)
		return 0; /* it is inside, under something that has been mounted there */
	if (found == -EACCES || is_transient(found))
		return found;
	if (found >= 0) {
		err = stat_at(found, "", &stx);
		close(found);
		if (!err && same_inode(fs_inode_id_of(&stx), node->info.id))
			return 0;
	}
	/* Its last name was inside. Whether someone holds it open is for others to judge. */
	return stat_at(fd, "", &stx) == 0 && stx.stx_nlink == 0 ? 0 : -ENOENT;
}

static int prove(const struct fs_caller *caller, const struct fs_node *node)
{
	struct statx stx;
	int fd, err;

	err = walk_to(caller, node, node->fd);
	if (err != -ENOENT)
		return err;
	CRED_RAISED_SCOPE();
	fd = locate_by_hints(node->mnt, node->info.id);
	if (fd < 0)
		return is_transient(fd) ? fd : -ENOENT;
	if (stat_at(fd, "", &stx) == 0 && same_inode(fs_inode_id_of(&stx), node->info.id))
		err = walk_to(caller, node, fd);
	close(fd);
	return err;
}

int fs_check_subtree(const struct fs_caller *caller, const struct fs_node *node,
		     struct waiter *waiter)
{
	struct slice handle = fs_handle_bytes(&node->info.handle);
	int err = same_inode(node->info.id, node->mnt->top) ? 0 : prove(caller, node);

	if (err != -ENOENT)
		return err;
	return hints_is_gone(handle) ? -ESTALE : reconnect_await(node->mnt, handle, waiter);
}
