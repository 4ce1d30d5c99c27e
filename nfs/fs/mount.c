/*
 * Trees: finding the file system that a handle is on.
 *
 * A tree's id hashes the file system's UUID with the identity of its top directory. It does
 * not change when the disk gets another device number. It does when something else appears at the
 * export's path, such as the empty directory under an unmounted disk: old handles are then stale,
 * and never decoded against the wrong file system.
 */
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <xfs/xfs.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"

enum {
	MAX_DEPTH = 65536,
	ZFS_SUPER_MAGIC = 0x2fc12fc1,
};

/* An overlay reads its layers as whoever mounted it. */
static bool is_local(const struct statfs *stats)
{
	switch ((uint32_t)stats->f_type) {
	case EXT4_SUPER_MAGIC:
	case XFS_SUPER_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case ZFS_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case TMPFS_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
		return true;
	default:
		return false;
	}
}

/*
 * f_fsid comes from the UUID on ext4, Btrfs, ZFS and tmpfs, but from the device number on XFS.
 * An overlay's is either, or changes with each mount; its top's identity has to be enough.
 */
static int hash_file_system(const struct fs_tree *tree, const struct statfs *stats, bool with_uuid,
			    const struct identity *top, uint64_t *hash)
{
	struct slice uuid = slice_make(&stats->f_fsid, sizeof(stats->f_fsid));
	struct xfs_fsop_geom_v1 geometry;

	if (!with_uuid || tree->is_overlay) {
		uuid.len = 0;
	} else if (stats->f_type == XFS_SUPER_MAGIC) {
		if (ioctl(tree->fd, XFS_IOC_FSGEOMETRY_V1, &geometry))
			return -errno;
		uuid = slice_make(geometry.uuid, sizeof(geometry.uuid));
	}
	*hash = fs_stable_hash(uuid, slice_make(top->bytes, top->len));
	return 0;
}

static int identify(struct fs_tree *tree)
{
	const struct fs_volume *volume = tree->volume;
	bool named_by_admin = volume->has_fsid && !tree->is_submount;
	struct identity top;
	struct statfs stats;
	uint64_t hash = 0;
	int err;

	if (fstatfs(tree->fd, &stats))
		return -errno;
	tree->is_overlay = stats.f_type == OVERLAYFS_SUPER_MAGIC;
	tree->is_local = is_local(&stats);
	err = identity_choose(tree, &top)
		      ?: hash_file_system(tree, &stats, !named_by_admin, &top, &hash);
	if (err)
		return err;
	tree->fs_id = (uint32_t)hash;
	tree->fsid = named_by_admin ? volume->fsid : hash ^ volume->id;
	tree->locator = locate_by_handle_works(tree) ? &locate_by_handle : &locate_by_name;
	tree->lists_inodes = tree->identity_source == IDENTITY_FROM_HANDLE && !tree->is_overlay &&
			     stats.f_type != FUSE_SUPER_MAGIC;
	tree->limits.max_name = (uint32_t)MIN(stats.f_namelen, NAME_MAX);
	tree->limits.max_links = (uint32_t)MIN(fpathconf(tree->fd, _PC_LINK_MAX), INT32_MAX);
	tree->limits.max_size = INT64_MAX;
	return 0;
}

struct fs_tree *tree_get(struct fs_tree *tree)
{
	tree->refs++;
	return tree;
}

static void tree_free(struct fs_tree *tree)
{
	if (tree->fd >= 0)
		close(tree->fd);
	fs_volume_put(tree->volume);
	free(tree);
}

void tree_put(struct fs_tree *tree)
{
	if (--tree->refs == 0)
		tree_free(tree);
}

/* The known tree whose top is @top, or if that is NULL, whose id is @fs_id. */
static struct fs_tree *find_tree(struct fs_volume *volume, const struct statx *top, uint32_t fs_id)
{
	struct fs_tree *tree;

	pthread_mutex_lock(&volume->trees_lock);
	LIST_FOREACH(tree, &volume->trees, link) {
		if (top ? tree->mount_id == top->stx_mnt_id &&
				    same_inode(tree->top, fs_inode_id_of(top))
			: tree->fs_id == fs_id) {
			tree_get(tree);
			break;
		}
	}
	pthread_mutex_unlock(&volume->trees_lock);
	return tree;
}

/* The tree whose top is the directory @fd. Two threads may each make one, which does no harm. */
static int attach(struct fs_volume *volume, int fd, bool is_submount, struct fs_tree **result)
{
	struct fs_tree *tree;
	struct statx stx;
	int err = stat_at(fd, "", &stx);

	if (err)
		return err;
	*result = find_tree(volume, &stx, 0);
	if (*result)
		return 0;
	tree = malloc(sizeof(*tree));
	if (!tree)
		return -ENOMEM;
	*tree = (struct fs_tree){
		.volume = fs_volume_get(volume),
		.refs = 1,
		.fd = open_resolving(fd, ".", O_RDONLY | O_DIRECTORY, 0),
		.top = fs_inode_id_of(&stx),
		.mount_id = stx.stx_mnt_id,
		.is_submount = is_submount,
		.search = SEARCH_INITIALIZER,
	};
	err = tree->fd < 0 ? tree->fd : identify(tree);
	pthread_mutex_lock(&volume->trees_lock);
	err = err ?: cache_prepare(volume);
	if (!err) {
		LIST_INSERT_HEAD(&volume->trees, tree, link);
		*result = tree_get(tree);
	}
	pthread_mutex_unlock(&volume->trees_lock);
	if (err)
		tree_free(tree);
	return err;
}

/* The path has no links in it, unless a client of an enclosing export has since made one. */
static int attach_path(struct fs_volume *volume, const char *path, bool is_submount,
		       struct fs_tree **tree)
{
	int err = volume->retired ? -ESTALE : cred_assume_server();
	int fd = err ?: open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return fd;
	err = attach(volume, fd, is_submount, tree);
	close(fd);
	return err;
}

int tree_of_root(struct fs_volume *volume, struct fs_tree **tree)
{
	int err = attach_path(volume, volume->path, false, tree);

	if (err && !volume->retired)
		log_limited(LOG_ERR, "cannot serve %s: %s", volume->path, strerror(-err));
	return err;
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strcmp(top, "/") == 0 ? 0 : strlen(top);

	return strncmp(path, top, len) == 0 && path[len] == '/' && path[len + 1];
}

static int scan_submounts(struct fs_volume *volume, uint32_t fs_id, struct fs_tree **tree)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[4 * PATH_MAX];
	struct mntent mount;
	int err = -ESTALE;

	if (!mounts)
		return -errno;
	while (err && getmntent_r(mounts, &mount, line, sizeof(line))) {
		int attach_err;

		if (!is_below(mount.mnt_dir, volume->path) || strcmp(mount.mnt_type, "autofs") == 0)
			continue;
		attach_err = attach_path(volume, mount.mnt_dir, true, tree);
		/* It may be the one, so the handle is not known to be stale. */
		if (is_shortage(attach_err))
			err = attach_err;
		if (attach_err)
			continue;
		if ((*tree)->fs_id == fs_id)
			err = 0;
		else
			tree_put(*tree);
	}
	endmntent(mounts);
	return err;
}

int tree_by_fs_id(struct fs_volume *volume, uint32_t fs_id, bool submounts, struct fs_tree **tree)
{
	int err;

	*tree = find_tree(volume, NULL, fs_id);
	if (*tree)
		return 0;
	err = tree_of_root(volume, tree);
	if (err)
		return err == -ENOENT || err == -ENOTDIR || err == -ELOOP ? -ESTALE : err;
	if ((*tree)->fs_id == fs_id)
		return 0;
	tree_put(*tree);
	return submounts ? scan_submounts(volume, fs_id, tree) : -ESTALE;
}

/*
 * Climbs from the directory @fd to the root of @volume, and gives the first top on the way: of a
 * mount, or of the volume. -ESTALE if the climb never gets there.
 */
static int climb(const struct fs_tree *root, int fd, int *mount_top)
{
	struct statx stx, below = { 0 };
	int at = open_resolving(fd, ".", O_PATH, 0), err = -ESTALE;

	for (unsigned int depth = 0; at >= 0 && depth < MAX_DEPTH; depth++) {
		int parent;

		if (stat_at(at, "", &stx) ||
		    (stx.stx_mnt_id == below.stx_mnt_id && stx.stx_ino == below.stx_ino &&
		     stx.stx_dev_minor == below.stx_dev_minor))
			break;
		if (stx.stx_mnt_id == root->mount_id &&
		    same_inode(root->top, fs_inode_id_of(&stx))) {
			err = 0;
			break;
		}
		below = stx;
		parent = open_resolving(at, "..", O_PATH, 0);
		if (*mount_top < 0 && stx.stx_attributes & STATX_ATTR_MOUNT_ROOT)
			*mount_top = at;
		else
			close(at);
		at = parent;
	}
	if (at >= 0)
		close(at);
	return at < 0 && at != -ENOENT ? at : err;
}

static size_t depth_of(struct slice path)
{
	size_t depth = 0;

	for (size_t i = 0; i + 1 < path.len; i++)
		depth += path.data[i] == '/';
	return depth;
}

/*
 * The same climb in one step, for a directory on @tree's own mount. Its path only suggests how far
 * up the top is; the proof is getting there. False proves nothing.
 */
bool tree_plainly_holds(const struct fs_tree *tree, int fd)
{
	static const char step[] = "../";
	size_t top_depth = depth_of(slice_from_string(tree->volume->path)), depth;
	char path[PATH_MAX], *end = path;
	ssize_t len = fd_read_link(fd, path, sizeof(path));
	struct statx stx;

	depth = depth_of(slice_make(path, MAX(len, 0)));
	if (tree->is_submount || depth < top_depth || depth - top_depth >= PATH_MAX / strlen(step))
		return false;
	for (*end = '\0'; depth > top_depth; depth--)
		end = stpcpy(end, step);
	return stat_at(fd, path, &stx) == 0 && stx.stx_mnt_id == tree->mount_id &&
	       same_inode(tree->top, fs_inode_id_of(&stx));
}

/* The tree that the directory @fd is in. -ESTALE if it is not inside @volume. */
int tree_of_directory(struct fs_volume *volume, int fd, struct fs_tree **tree)
{
	struct fs_tree *root;
	int err = tree_of_root(volume, &root), mount_top = -1;

	if (err)
		return err;
	err = climb(root, fd, &mount_top);
	if (!err && mount_top >= 0)
		err = attach(volume, mount_top, true, tree);
	else if (!err)
		*tree = tree_get(root);
	if (mount_top >= 0)
		close(mount_top);
	tree_put(root);
	return err;
}

void trees_drop_unused(struct fs_volume *volume)
{
	LIST_HEAD(, fs_tree) unused = LIST_HEAD_INITIALIZER(unused);
	struct fs_tree *tree;

	pthread_mutex_lock(&volume->trees_lock);
	LIST_FOREACH_SAFE(tree, &volume->trees, link) {
		if (tree->refs == 1) {
			LIST_REMOVE(tree, link);
			LIST_INSERT_HEAD(&unused, tree, link);
		}
	}
	pthread_mutex_unlock(&volume->trees_lock);
	LIST_FOREACH_SAFE(tree, &unused, link)
		tree_put(tree);
}
