/*
 * What kind of file system a mount is, and its ids: fs_id for handles, and fsid for attributes.
 *
 * Both hash the file system's UUID with the identity of the mount's top directory. They do not
 * change when the disk gets another device number. They do when something else appears at the
 * export's path, such as the empty directory under an unmounted disk: old handles are then stale,
 * and never decoded against the wrong file system.
 */
#include <blkid.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <xfs/xfs.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"

enum {
	ZFS_SUPER_MAGIC = 0x2fc12fc1,
	BTRFS_SUBVOLUME_INO = 256,
	FILEID_FAT_WITHOUT_PARENT = 0x71, /* vfat gives these under nfs=nostale_ro. */
};

/* An overlay counts, because it reads its layers as whoever mounted it. */
static bool is_local(uint32_t type)
{
	switch (type) {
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

static bool is_fat(uint32_t type)
{
	return type == MSDOS_SUPER_MAGIC || type == EXFAT_SUPER_MAGIC;
}

/* These number the entries of a directory afresh each time that it is opened. */
static bool offsets_shift(uint32_t type)
{
	struct utsname kernel;

	switch (type) {
	case OVERLAYFS_SUPER_MAGIC:
	case FUSE_SUPER_MAGIC:
	case RAMFS_MAGIC:
	case CIFS_SUPER_MAGIC:
	case SMB2_SUPER_MAGIC:
		return true;
	case TMPFS_MAGIC:
		return uname(&kernel) || strverscmp(kernel.release, "6.6") < 0;
	default:
		return false;
	}
}

static dev_t device_of(const struct fs_mount *mnt)
{
	return makedev(mnt->top.dev >> 32, (uint32_t)mnt->top.dev);
}

/* XFS's f_fsid is a device number too, but an ioctl gives its UUID. */
static bool fsid_is_device(const struct fs_mount *mnt, const struct statfs *stats)
{
	dev_t device = device_of(mnt);

	return major(device) != 0 && stats->f_type != XFS_SUPER_MAGIC &&
	       (uint32_t)stats->f_fsid.__val[0] == device && stats->f_fsid.__val[1] == 0;
}

static void uuid_set(struct uuid *uuid, const void *bytes, size_t len)
{
	uuid->len = MIN(len, sizeof(uuid->bytes));
	memcpy(uuid->bytes, bytes, uuid->len);
}

int read_uuid_from_device(dev_t device, struct uuid *uuid)
{
	blkid_probe probe;
	const char *text;
	char *path;
	int err;

	errno = 0;
	path = blkid_devno_to_devname(device);
	if (!path)
		return is_transient(-errno) ? -errno : 0;
	probe = blkid_new_probe_from_filename(path);
	err = probe ? 0 : -errno;
	free(path);
	if (!probe)
		return is_transient(err) ? err : 0;
	if (blkid_do_probe(probe) < 0)
		err = -EIO;
	else if (blkid_probe_lookup_value(probe, "UUID", &text, NULL) == 0)
		uuid_set(uuid, text, strlen(text));
	blkid_free_probe(probe);
	return err;
}

/* f_fsid comes from the UUID on ext4, Btrfs, ZFS and tmpfs. */
static int read_uuid(const struct fs_mount *mnt, const struct statfs *stats, struct uuid *uuid)
{
	struct xfs_fsop_geom_v1 geometry;

	uuid_set(uuid, &stats->f_fsid, sizeof(stats->f_fsid));
	if (stats->f_type == XFS_SUPER_MAGIC) {
		if (ioctl(mnt->fd, XFS_IOC_FSGEOMETRY_V1, &geometry))
			return -errno;
		uuid_set(uuid, geometry.uuid, sizeof(geometry.uuid));
	} else if (!mnt->is_first_form && fsid_is_device(mnt, stats)) {
		return read_uuid_from_device(device_of(mnt), uuid);
	}
	return 0;
}

/*
 * FAT has no inodes. Linux numbers its files afresh whenever they enter the cache, so nothing
 * about a file outlasts both that and a rename, unless vfat is mounted with nfs=nostale_ro. Then
 * the inode number lasts, though the kernel's handle still does not.
 *
 * Handles of the first form are still served on vfat, where they go stale and lead to no other
 * file.
 */
static int check_fat(struct fs_mount *mnt, uint32_t type)
{
	struct identity top = { 0 };
	char path[PATH_MAX];
	ssize_t len;

	if (type == MSDOS_SUPER_MAGIC && mnt->is_first_form)
		return 0;
	mnt->identity_source = IDENTITY_FROM_HANDLE;
	mnt->shuns_kernel_handles = true;
	if (identity_of(mnt, mnt->fd, "", &top) == 0 && top.type == FILEID_FAT_WITHOUT_PARENT)
		return 0;
	len = fd_read_link(mnt->fd, path, sizeof(path));
	log_limited(LOG_ERR,
		    "refusing to serve %.*s: %s gives files new inode numbers whenever they leave "
		    "the cache, so file handles would not last; %s",
		    (int)MAX(len, 0), path, type == MSDOS_SUPER_MAGIC ? "vfat" : "exFAT",
		    type == MSDOS_SUPER_MAGIC ? "mount it with ro,nfs=nostale_ro"
					      : "copy the files to another file system");
	return -EACCES;
}

static void classify(struct fs_mount *mnt, const struct statfs *stats)
{
	uint32_t type = (uint32_t)stats->f_type;

	mnt->is_overlay = type == OVERLAYFS_SUPER_MAGIC;
	mnt->is_ceph = type == CEPH_SUPER_MAGIC;
	mnt->is_fuse = type == FUSE_SUPER_MAGIC;
	mnt->has_subvolumes = type == BTRFS_SUPER_MAGIC;
	mnt->is_local = is_local(type);
	mnt->goes_by_mode = mnt->is_local && type != ZFS_SUPER_MAGIC && !mnt->is_overlay;
	mnt->may_be_multigrain = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC ||
				 type == BTRFS_SUPER_MAGIC || type == TMPFS_MAGIC;
	mnt->offsets_shift = offsets_shift(type);
	mnt->id_depends_on_form = is_fat(type) || fsid_is_device(mnt, stats);
	mnt->limits.max_name = (uint32_t)MIN(stats->f_namelen, NAME_MAX);
	mnt->limits.max_links = (uint32_t)MIN(fpathconf(mnt->fd, _PC_LINK_MAX), INT32_MAX);
	mnt->limits.max_size = INT64_MAX;
}

static int identify_as_kernel(struct fs_mount *mnt)
{
	const struct fs_export *exp = mnt->exp;
	struct slice fsid = slice_make(exp->fsid_bytes, mnt->is_submount ? 0 : exp->fsid_len);
	int err = kernel_id_of(mnt->fd, fsid, &mnt->kernel);

	mnt->is_kernel_form = true;
	mnt->fsid = mnt->kernel.fsid3;
	return err;
}

int mount_identify(struct fs_mount *mnt, enum fs_handle_form form)
{
	const struct fs_export *exp = mnt->exp;
	bool named_by_admin = exp->fsid_len > 0 && !mnt->is_submount;
	struct uuid uuid = { 0 };
	struct identity top;
	struct statfs stats;
	uint64_t hash;
	int err;

	might_block();
	if (fstatfs(mnt->fd, &stats))
		return -errno;
	classify(mnt, &stats);
	mnt->is_first_form = form == FS_FORM_FIRST;
	err = is_fat((uint32_t)stats.f_type) ? check_fat(mnt, (uint32_t)stats.f_type) : 0;
	err = err ?: identity_choose(mnt, &top);
	if (err)
		return err;
	mnt->locator = locate_by_handle_works(mnt, &top) ? &locate_by_handle : &locate_by_name;
	mnt->lists_inodes =
		mnt->identity_source == IDENTITY_FROM_HANDLE && !mnt->is_overlay && !mnt->is_fuse;

	/* An overlay's f_fsid may change with each mount, so only its top's identity counts. */
	err = named_by_admin || mnt->is_overlay ? 0 : read_uuid(mnt, &stats, &uuid);
	if (err)
		return err;
	hash = fs_stable_hash(slice_make(uuid.bytes, uuid.len), slice_make(top.bytes, top.len));
	mnt->fs_id = (uint32_t)hash;
	if (uuid.len && mnt->is_local && !mnt->has_subvolumes && !mnt->id_depends_on_form)
		mnt->volume = (uint32_t)fs_stable_hash(slice_from_string("volume"),
						       slice_make(uuid.bytes, uuid.len));
	mnt->fsid = named_by_admin ? exp->fsid : hash ^ exp->id;
	return form == FS_FORM_KERNEL ? identify_as_kernel(mnt) : 0;
}

/*
 * Until a client crosses into another fsid, it shows that directory as part of the outer file
 * system. Roots all have the same inode number, which find(1) would take for a loop.
 */
void mount_set_fsid(const struct fs_mount *mnt, struct fs_node_info *info)
{
	struct slice handle = fs_handle_bytes(&info->handle);

	info->fsid = mnt->fsid;
	info->volume = mnt->volume;
	if (fs_handle_form(handle) != FS_FORM_USUAL)
		return;
	if (mnt->has_subvolumes && info->id.dev != mnt->top.dev) {
		info->fsid ^=
			fs_stable_hash(slice_from_string("subvolume"), identity_subvolume(handle));
		info->is_subvolume = info->id.ino == BTRFS_SUBVOLUME_INO;
	}
	if (info->is_subvolume || (mnt->is_submount && same_inode(info->id, mnt->top)))
		info->mounted_on = info->fsid | UINT64_C(1) << 63;
}
