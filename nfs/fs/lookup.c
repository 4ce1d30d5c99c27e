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

/* Takes @fd, a directory found by a walk that may have left the export, or a negative errno. */
static int node_if_inside(const struct fs_node *via, int fd, struct fs_node **node)
{
	struct fs_mount *mnt;
	struct statx stx;
	int err = fd < 0 ? fd : mount_of_directory(via->info.exp, fd, fs_form(via), &mnt);

	if (err) {
		if (fd >= 0)
			close(fd);
		return err;
	}
	err = node_from_fd(mnt, fs_form(via), fd, false, node, &stx);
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
		return node_from_fd(dir->mnt, fs_form(dir), fd, false, node, &stx);
	return node_if_inside(dir, fd == -EXDEV ? -EACCES : fd, node);
}

static int getattr_or_put(const struct fs_caller *caller, struct fs_node **node,
			  struct fs_attr *attr)
{
	int err = fs_getattr(caller, *node, attr);

	if (err) {
		fs_node_put(*node);
		*node = NULL;
	}
	return err;
}

static int lookup_dots(const struct fs_caller *caller, struct fs_node *dir, const char *name,
		       struct fs_node **node, struct fs_attr *attr)
{
	int err = caller_may(caller, dir, X_OK);

	if (err)
		return err;
	if (name[1] == '\0' || dir->info.is_root)
		*node = fs_node_get(dir);
	else
		err = open_parent(dir, node);
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	return getattr_or_put(caller, node, attr);
}

int lookup_stat_child(const struct fs_node *dir, const char *name, struct statx *stx)
{
	int err = stat_at(dir->fd, name, stx);

	return !err && stx->stx_attributes & STATX_ATTR_MOUNT_ROOT ? -EXDEV : err;
}

struct fs_node *lookup_cached(const struct fs_mount *mnt, enum fs_handle_form via,
			      struct fs_inode_id id)
{
	struct fs_node *node = fdcache_find_inode(mnt, id);

	if (!node || fs_form(node) == mount_form_for(mnt, via, node->info.type))
		return node;
	fs_node_put(node);
	return NULL;
}

int fs_root(struct fs_export *exp, enum fs_handle_form form, struct fs_node **node)
{
	struct fs_mount *mnt;
	struct statx stx;
	int err = mount_of_root(exp, form, &mnt);

	if (err)
		return err;
	*node = lookup_cached(mnt, form, mnt->top);
	if (!*node) {
		int fd = errno_unless(fcntl(mnt->fd, F_DUPFD_CLOEXEC, 0));

		err = fd < 0 ? fd : node_from_fd(mnt, form, fd, false, node, &stx);
	}
	mount_put(mnt);
	return err;
}

int lookup_open_child(struct fs_node *dir, const char *name, struct fs_node **node,
		      struct statx *stx)
{
	int fd = open_beneath(dir->fd, name);
	int err = fd < 0 ? fd : node_from_fd(dir->mnt, fs_form(dir), fd, false, node, stx);

	if (!err)
		note_name(dir, name, stx, &(*node)->info.handle);
	return err;
}

static int begin_search(const struct fs_caller *caller, struct fs_node *dir)
{
	if (dir->info.type != S_IFDIR)
		return -ENOTDIR;
	return caller_is_known_to_have(caller, dir, X_OK) ? 0 : caller_assume(caller, dir, X_OK);
}

int fs_lookup(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      struct fs_node **node, struct fs_attr *attr)
{
	int err = begin_search(caller, dir);
	uint64_t nodes_before = fdcache_last_serial();
	struct fs_instant read_at = change_attr_batch_time(caller->batch);

	if (err)
		return err;
	if (unlikely(name[0] == '.' && fs_name_is_dots(name)))
		return lookup_dots(caller, dir, name, node, attr);
	err = lookup_stat_child(dir, name, &attr->stx);
	if (err)
		return err;
	*node = lookup_cached(dir->mnt, fs_form(dir), fs_inode_id_of(&attr->stx));
	if (*node && (*node)->serial <= nodes_before) {
		note_name(dir, name, &attr->stx, &(*node)->info.handle);
	} else {
		/* A node opened meanwhile may be of another file that has inherited the number. */
		fs_node_put(*node);
		*node = NULL;
		err = lookup_open_child(dir, name, node, &attr->stx);
	}
	if (err)
		return err;
	/* A file that changed during this batch needs a reading with an exact time. */
	if (unlikely(inode_changed_since((*node)->info.inode, read_at.monotonic_ns)))
		return getattr_or_put(caller, node, attr);
	attr_batch_add(caller->batch, *node, read_at, &attr->stx);
	change_attr_set(attr, caller, dir->mnt, (*node)->info.inode, read_at);
	return 0;
}

int fs_lookup_mounted(struct fs_node *dir, const char *name, struct fs_node **node)
{
	CRED_RAISED_SCOPE();
	return node_if_inside(
		dir, open_resolving(dir->fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0), node);
}

/* A copy of the directory's mount has no mounts on it, so the name leads under the mount point. */
int fs_lookup_covered(struct fs_node *dir, const char *name, struct fs_node **node)
{
	struct fs_handle handle = { 0 };
	struct statx stx;
	int copy, err;

	/* No name would ever lead back to the covered directory. */
	if (is_found_by_name(dir))
		return -EACCES;
	CRED_RAISED_SCOPE();
	copy = open_tree(dir->fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (copy < 0)
		return -EACCES;
	err = stat_at(copy, name, &stx)
		      ?: mount_make_handle(dir->mnt, fs_form(dir), copy, name, &stx, &handle);
	close(copy);
	return err ?: fs_resolve(dir->info.exp, fs_handle_bytes(&handle), true, NULL, node);
}

/* Notes hints along @path, as far as the first mount, to save a scan for the directory later. */
static void note_path(struct fs_node *top, const char *path)
{
	struct fs_node *dir = fs_node_get(top);

	while (dir && *path) {
		size_t len = strcspn(path, "/");
		struct fs_node *child = NULL;
		struct fs_name name;
		struct statx stx;

		if (!fs_name_make(&name, slice_make(path, len)) && !fs_name_is_dots(name.text))
			lookup_open_child(dir, name.text, &child, &stx);
		fs_node_put(dir);
		dir = child;
		path += len + (path[len] == '/');
	}
	fs_node_put(dir);
}

int fs_lookup_path(struct fs_node *dir, const char *path, bool submounts, struct fs_node **node)
{
	uint64_t resolve =
		RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | (submounts ? 0 : RESOLVE_NO_XDEV);

	CRED_RAISED_SCOPE();
	if (is_found_by_name(dir))
		note_path(dir, path);
	return node_if_inside(dir, open_resolving(dir->fd, path, O_PATH | O_DIRECTORY, resolve),
			      node);
}

int fs_real_path(const char *path, char real[PATH_MAX])
{
	int fd, len;

	might_block();
	CRED_RAISED_SCOPE();
	fd = open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_NO_MAGICLINKS);
	if (fd < 0)
		return fd;
	len = errno_unless(fd_read_link(fd, real, PATH_MAX));
	close(fd);
	if (len < 0)
		return len;
	if (len == PATH_MAX)
		return -ENAMETOOLONG;
	real[len] = '\0';
	return real[0] == '/' ? 0 : -ENOENT;
}
