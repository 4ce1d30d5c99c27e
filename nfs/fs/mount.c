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
static int hash_file_system(const struct fs_mount *mnt, const struct statfs *stats, bool with_uuid,
			    const struct identity *top, uint64_t *hash)
{
	struct slice uuid = slice_make(&stats->f_fsid, sizeof(stats->f_fsid));
	struct xfs_fsop_geom_v1 geometry;

	if (!with_uuid || mnt->is_overlay) {
		uuid.len = 0;
	} else if (stats->f_type == XFS_SUPER_MAGIC) {
		if (ioctl(mnt->fd, XFS_IOC_FSGEOMETRY_V1, &geometry))
			return -errno;
		uuid = slice_make(geometry.uuid, sizeof(geometry.uuid));
	}
	*hash = fs_stable_hash(uuid, slice_make(top->bytes, top->len));
	return 0;
}

static int identify(struct fs_mount *mnt)
{
	const struct fs_export *exp = mnt->exp;
	bool named_by_admin = exp->has_fsid && !mnt->is_submount;
	struct identity top;
	struct statfs stats;
	uint64_t hash = 0;
	int err;

	if (fstatfs(mnt->fd, &stats))
		return -errno;
	mnt->is_overlay = stats.f_type == OVERLAYFS_SUPER_MAGIC;
	mnt->is_local = is_local(&stats);
	err = identity_choose(mnt, &top)
		      ?: hash_file_system(mnt, &stats, !named_by_admin, &top, &hash);
	if (err)
		return err;
	mnt->fs_id = (uint32_t)hash;
	mnt->fsid = named_by_admin ? exp->fsid : hash ^ exp->id;
	mnt->locator = locate_by_handle_works(mnt) ? &locate_by_handle : &locate_by_name;
	mnt->lists_inodes = mnt->identity_source == IDENTITY_FROM_HANDLE && !mnt->is_overlay &&
			    stats.f_type != FUSE_SUPER_MAGIC;
	mnt->limits.max_name = (uint32_t)MIN(stats.f_namelen, NAME_MAX);
	mnt->limits.max_links = (uint32_t)MIN(fpathconf(mnt->fd, _PC_LINK_MAX), INT32_MAX);
	mnt->limits.max_size = INT64_MAX;
	return 0;
}

struct fs_mount *mount_get(struct fs_mount *mnt)
{
	mnt->refs++;
	return mnt;
}

static void mount_free(struct fs_mount *mnt)
{
	if (mnt->fd >= 0)
		close(mnt->fd);
	fs_export_put(mnt->exp);
	free(mnt);
}

void mount_put(struct fs_mount *mnt)
{
	if (--mnt->refs == 0)
		mount_free(mnt);
}

/* The known tree whose top is @top, or if that is NULL, whose id is @fs_id. */
static struct fs_mount *find_mount(struct fs_export *exp, const struct statx *top, uint32_t fs_id)
{
	struct fs_mount *mnt;

	pthread_mutex_lock(&exp->mounts_lock);
	LIST_FOREACH(mnt, &exp->mounts, link) {
		if (top ? mnt->mount_id == top->stx_mnt_id &&
				    same_inode(mnt->top, fs_inode_id_of(top))
			: mnt->fs_id == fs_id) {
			mount_get(mnt);
			break;
		}
	}
	pthread_mutex_unlock(&exp->mounts_lock);
	return mnt;
}

/* The tree whose top is the directory @fd. Two threads may each make one, which does no harm. */
static int attach(struct fs_export *exp, int fd, bool is_submount, struct fs_mount **result)
{
	struct fs_mount *mnt;
	struct statx stx;
	int err = stat_at(fd, "", &stx);

	if (err)
		return err;
	*result = find_mount(exp, &stx, 0);
	if (*result)
		return 0;
	mnt = malloc(sizeof(*mnt));
	if (!mnt)
		return -ENOMEM;
	*mnt = (struct fs_mount){
		.exp = fs_export_get(exp),
		.refs = 1,
		.fd = open_resolving(fd, ".", O_RDONLY | O_DIRECTORY, 0),
		.top = fs_inode_id_of(&stx),
		.mount_id = stx.stx_mnt_id,
		.is_submount = is_submount,
		.search = SEARCH_INITIALIZER,
	};
	err = mnt->fd < 0 ? mnt->fd : identify(mnt);
	pthread_mutex_lock(&exp->mounts_lock);
	err = err ?: cache_prepare(exp);
	if (!err) {
		LIST_INSERT_HEAD(&exp->mounts, mnt, link);
		*result = mount_get(mnt);
	}
	pthread_mutex_unlock(&exp->mounts_lock);
	if (err)
		mount_free(mnt);
	return err;
}

/* The path has no links in it, unless a client of an enclosing export has since made one. */
static int attach_path(struct fs_export *exp, const char *path, bool is_submount,
		       struct fs_mount **mnt)
{
	int err = exp->retired ? -ESTALE : cred_assume_server();
	int fd = err ?: open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);

	if (fd < 0)
		return fd;
	err = attach(exp, fd, is_submount, mnt);
	close(fd);
	return err;
}

int mount_of_root(struct fs_export *exp, struct fs_mount **mnt)
{
	int err = attach_path(exp, exp->path, false, mnt);

	if (err && !exp->retired)
		log_limited(LOG_ERR, "cannot serve %s: %s", exp->path, strerror(-err));
	return err;
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strcmp(top, "/") == 0 ? 0 : strlen(top);

	return strncmp(path, top, len) == 0 && path[len] == '/' && path[len + 1];
}

static int scan_submounts(struct fs_export *exp, uint32_t fs_id, struct fs_mount **mnt)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[4 * PATH_MAX];
	struct mntent mount;
	int err = -ESTALE;

	if (!mounts)
		return -errno;
	while (err && getmntent_r(mounts, &mount, line, sizeof(line))) {
		int attach_err;

		if (!is_below(mount.mnt_dir, exp->path) || strcmp(mount.mnt_type, "autofs") == 0)
			continue;
		attach_err = attach_path(exp, mount.mnt_dir, true, mnt);
		/* It may be the one, so the handle is not known to be stale. */
		if (is_transient(attach_err))
			err = attach_err;
		if (attach_err)
			continue;
		if ((*mnt)->fs_id == fs_id)
			err = 0;
		else
			mount_put(*mnt);
	}
	endmntent(mounts);
	return err;
}

int mount_by_fs_id(struct fs_export *exp, uint32_t fs_id, bool submounts, struct fs_mount **mnt)
{
	int err;

	*mnt = find_mount(exp, NULL, fs_id);
	if (*mnt)
		return 0;
	err = mount_of_root(exp, mnt);
	if (err)
		return err == -ENOENT || err == -ENOTDIR || err == -ELOOP ? -ESTALE : err;
	if ((*mnt)->fs_id == fs_id)
		return 0;
	mount_put(*mnt);
	return submounts ? scan_submounts(exp, fs_id, mnt) : -ESTALE;
}

/*
 * Climbs from the directory @fd to the root of @exp, and gives the first top on the way: of a
 * mount, or of the volume. -ESTALE if the climb never gets there.
 */
static int climb(const struct fs_mount *root, int fd, int *mount_top)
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
 * The same climb in one step, for a directory on @mnt's own mount. Its path only suggests how far
 * up the top is; the proof is getting there. False proves nothing.
 */
bool mount_plainly_holds(const struct fs_mount *mnt, int fd)
{
	static const char step[] = "../";
	size_t top_depth = depth_of(slice_from_string(mnt->exp->path)), depth;
	char path[PATH_MAX], *end = path;
	ssize_t len = fd_read_link(fd, path, sizeof(path));
	struct statx stx;

	depth = depth_of(slice_make(path, MAX(len, 0)));
	if (mnt->is_submount || depth < top_depth || depth - top_depth >= PATH_MAX / strlen(step))
		return false;
	for (*end = '\0'; depth > top_depth; depth--)
		end = stpcpy(end, step);
	return stat_at(fd, path, &stx) == 0 && stx.stx_mnt_id == mnt->mount_id &&
	       same_inode(mnt->top, fs_inode_id_of(&stx));
}

/* The tree that the directory @fd is in. -ESTALE if it is not inside @exp. */
int mount_of_directory(struct fs_export *exp, int fd, struct fs_mount **mnt)
{
	struct fs_mount *root;
	int err = mount_of_root(exp, &root), mount_top = -1;

	if (err)
		return err;
	err = climb(root, fd, &mount_top);
	if (!err && mount_top >= 0)
		err = attach(exp, mount_top, true, mnt);
	else if (!err)
		*mnt = mount_get(root);
	if (mount_top >= 0)
		close(mount_top);
	mount_put(root);
	return err;
}

void mounts_drop_unused(struct fs_export *exp)
{
	LIST_HEAD(, fs_mount) unused = LIST_HEAD_INITIALIZER(unused);
	struct fs_mount *mnt;

	pthread_mutex_lock(&exp->mounts_lock);
	LIST_FOREACH_SAFE(mnt, &exp->mounts, link) {
		if (mnt->refs == 1) {
			LIST_REMOVE(mnt, link);
			LIST_INSERT_HEAD(&unused, mnt, link);
		}
	}
	pthread_mutex_unlock(&exp->mounts_lock);
	LIST_FOREACH_SAFE(mnt, &unused, link)
		mount_put(mnt);
}
