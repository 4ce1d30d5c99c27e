/* From names to nodes. */
#include <sys/mount.h>

#include "nfs/fs/private.h"

int fs_name_make(struct fs_name *name, struct slice bytes)
{
	if (bytes.len > NAME_MAX)
		return -ENAMETOOLONG;
	if (bytes.len == 0 || memchr(bytes.data, '/', bytes.len) ||
	    memchr(bytes.data, 0, bytes.len))
		return -EINVAL;
	memcpy(name->text, bytes.data, bytes.len);
	name->text[bytes.len] = '\0';
	return 0;
}

/* Takes @fd, a directory found by a walk that may have left the volume, or a negative errno. */
static int node_if_inside(struct fs_export *exp, int fd, struct fs_node **node)
{
	struct fs_mount *mnt;
	struct statx stx;
	int err = fd < 0 ? fd : mount_of_directory(exp, fd, &mnt);

	if (err) {
		if (fd >= 0)
			close(fd);
		return err;
	}
	err = node_from_fd(mnt, fd, false, node, &stx);
	mount_put(mnt);
	return err;
}

/* If something has been mounted on the parent, ".." leads into that, which may not be exported. */
static int open_parent(const struct fs_node *dir, struct fs_node **node)
{
	bool is_top = same_inode(dir->info.id, dir->mnt->top);
	int fd = open_resolving(dir->fd, "..", O_PATH, is_top ? 0 : RESOLVE_NO_XDEV);
	struct statx stx;

	if (fd >= 0 && !is_top && mount_plainly_holds(dir->mnt, fd))
		return node_from_fd(dir->mnt, fd, false, node, &stx);
	return node_if_inside(dir->info.exp, fd == -EXDEV ? -EACCES : fd, node);
}

static int lookup_dots(const struct fs_caller *caller, struct fs_node *dir, const char *name,
		       struct fs_node **node, struct fs_attr *attr)
{
	int err = may_access(caller, dir, X_OK);

	if (err)
		return err;
	if (name[1] == '\0' || dir->info.is_root)
		*node = fs_node_get(dir);
	else
		err = open_parent(dir, node);
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	err = fs_getattr(caller, *node, attr);
	if (err) {
		fs_node_put(*node);
		*node = NULL;
	}
	return err;
}

int stat_child(const struct fs_node *dir, const char *name, struct statx *stx)
{
	return stat_at(dir->fd, name, stx)
		       ?: stx->stx_attributes & STATX_ATTR_MOUNT_ROOT ? -EXDEV
								      : 0;
}

int open_child(struct fs_node *dir, const char *name, struct fs_node **node, struct statx *stx)
{
	int fd = open_beneath(dir->fd, name);
	int err = fd < 0 ? fd : node_from_fd(dir->mnt, fd, false, node, stx);

	if (!err)
		note_name(dir, name, stx, &(*node)->info.handle);
	return err;
}

int fs_lookup(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      struct fs_node **node, struct fs_attr *attr)
{
	int err = dir->info.type == S_IFDIR ? cred_assume(&caller->cred) : -ENOTDIR;
	uint64_t nodes_before = cache_last_serial();

	if (err)
		return err;
	if (unlikely(name[0] == '.' && fs_name_is_dots(name)))
		return lookup_dots(caller, dir, name, node, attr);
	err = stat_child(dir, name, &attr->stx);
	if (err)
		return err;
	*node = cache_find_inode(dir->mnt, fs_inode_id_of(&attr->stx));
	if (*node && (*node)->serial <= nodes_before) {
		note_name(dir, name, &attr->stx, &(*node)->info.handle);
	} else {
		/* One opened meanwhile may be another file's, which has inherited the number. */
		fs_node_put(*node);
		*node = NULL;
		err = open_child(dir, name, node, &attr->stx);
	}
	/* The count could not be read first. So this serves only while it is 0, as it was then. */
	if (!err)
		sighting_note(*node, &attr->stx, 0);
	return err;
}

int fs_lookup_mounted(struct fs_node *dir, const char *name, struct fs_node **node)
{
	cred_raise();
	return node_if_inside(dir->info.exp,
			      open_resolving(dir->fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0),
			      node);
}

/* A copy of the directory's mount has no mounts on it, so the name leads under the mount point. */
int fs_lookup_covered(struct fs_node *dir, const char *name, struct fs_node **node)
{
	struct fs_handle handle = { 0 };
	struct statx stx;
	int copy, err;

	/* No name would ever lead back to it. */
	if (dir->mnt->locator != &locate_by_handle)
		return -EACCES;
	cred_raise();
	copy = open_tree(dir->fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (copy < 0)
		return -EACCES;
	err = stat_at(copy, name, &stx)
		      ?: mount_make_handle(dir->mnt, copy, name, stx.stx_ino, &handle);
	close(copy);
	return err ?: fs_resolve(dir->info.exp, fs_handle_bytes(&handle), true, node);
}

/* Saves a search for the directory later. It stops at the first link or mount. */
static void note_path(struct fs_node *top, const char *path)
{
	struct fs_node *dir = fs_node_get(top);

	while (dir && *path) {
		size_t len = strcspn(path, "/");
		struct fs_node *child = NULL;
		struct fs_name name;
		struct statx stx;

		if (!fs_name_make(&name, slice_make(path, len)) && !fs_name_is_dots(name.text))
			open_child(dir, name.text, &child, &stx);
		fs_node_put(dir);
		dir = child;
		path += len + (path[len] == '/');
	}
	fs_node_put(dir);
}

int fs_lookup_path(struct fs_node *dir, const char *path, bool submounts, struct fs_node **node)
{
	uint64_t resolve =
		RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS | (submounts ? 0 : RESOLVE_NO_XDEV);

	cred_raise();
	if (dir->mnt->locator->named)
		note_path(dir, path);
	return node_if_inside(dir->info.exp,
			      open_resolving(dir->fd, path, O_PATH | O_DIRECTORY, resolve), node);
}
