/*
 * A file's identity, which is the part of its handle that names it.
 *
 * It is the kernel's handle wherever there is one; making those takes no privilege. An overlay
 * usually has none, but since Linux 6.6 it gives a file id, which copy-up does not change. The last
 * resort is the inode number with the birth time, which tells apart the files that reuse a number.
 *
 * Copy-up gives a file a new birth time. But the numbers of a lower layer are never reused, so a
 * file that is older than the upper layer is known by its number alone, with birth time 0.
 */
#include "nfs/fs/handle/identity.h"

#include <sys/statfs.h>

#include "nfs/fs/private.h"
#include "rpc/util/xdr.h"

#ifndef AT_HANDLE_FID
#define AT_HANDLE_FID 0x200
#endif

enum {
	BIRTH_AT = sizeof(uint64_t),
	BIRTH_SIZE = 2 * sizeof(uint64_t),
	SUBVOLUME_SIZE = sizeof(uint64_t),
	LOWER_SLOT_BITS = 17,

	/* From the kernel's linux/exportfs.h, and its struct btrfs_fid. */
	FILEID_BTRFS_WITHOUT_PARENT = 0x4d,
	BTRFS_FID_ROOT_AT = sizeof(uint64_t),
};

/*
 * Inodes that have a handle with birth time 0, so that they keep it once they are copied up. One
 * that is displaced from here gets a second handle, and both are good.
 */
static _Atomic uint64_t lower_slots[1 << LOWER_SLOT_BITS];

static uint64_t lower_tag(const struct fs_mount *mnt, const struct identity *identity)
{
	return (load_be64(identity->bytes) ^ (uint64_t)mnt->fs_id << 32) * HASH_GOLDEN;
}

static _Atomic uint64_t *lower_slot(uint64_t tag)
{
	return &lower_slots[tag >> (64 - LOWER_SLOT_BITS)];
}

static void remember_lower(const struct fs_mount *mnt, const struct identity *identity)
{
	uint64_t tag = lower_tag(mnt, identity);

	*lower_slot(tag) = tag;
}

static int64_t birth_of(const struct statx *stx)
{
	return stx->stx_mask & STATX_BTIME ? timestamp_ns(stx->stx_btime) : 0;
}

bool identity_is_lower(const struct fs_mount *mnt, const struct statx *stx)
{
	return mnt->is_overlay && birth_of(stx) < mnt->upper_birth;
}

/* A snapshot repeats both inode numbers and birth times. Its f_fsid is its own. */
static int append_subvolume(int dir_fd, const char *name, struct identity *identity)
{
	int fd = name[0] ? open_beneath(dir_fd, name) : dir_fd;
	struct statfs stats;
	int err = fd < 0 ? fd : errno_unless(fstatfs(fd, &stats));

	if (fd >= 0 && fd != dir_fd)
		close(fd);
	if (err)
		return err;
	memcpy(identity->bytes + identity->len, &stats.f_fsid, SUBVOLUME_SIZE);
	identity->len += SUBVOLUME_SIZE;
	return 0;
}

static int from_birth(const struct fs_mount *mnt, int fd, const char *name,
		      struct identity *identity)
{
	struct statx stx;
	int err = stat_at(fd, name, &stx);
	bool lower;

	if (err)
		return err;
	/* Layers whose files have device numbers of their own also repeat each other's inodes. */
	*identity = (struct identity){
		.type = FS_IDENTITY_BIRTH,
		.len = BIRTH_SIZE,
		.may_be_copy = mnt->is_overlay && fs_inode_id_of(&stx).dev == mnt->top.dev,
	};
	lower = identity->may_be_copy && identity_is_lower(mnt, &stx);
	store_be64(store_be64(identity->bytes, stx.stx_ino), lower ? 0 : (uint64_t)birth_of(&stx));
	if (mnt->has_subvolumes && fs_inode_id_of(&stx).dev != mnt->top.dev)
		return append_subvolume(fd, name, identity);
	return 0;
}

static int from_kernel(const struct fs_mount *mnt, int fd, const char *name,
		       struct identity *identity)
{
	bool openable = mnt->identity_source == IDENTITY_FROM_HANDLE;
	union kernel_handle kernel;
	int mount_id;

	kernel.header.handle_bytes = MAX_HANDLE_SZ;
	if (name_to_handle_at(fd, name, &kernel.header, &mount_id,
			      AT_EMPTY_PATH | (openable ? 0 : AT_HANDLE_FID)))
		return -errno;
	identity->may_be_copy = false;
	if (openable && kernel.header.handle_bytes <= FS_KERNEL_HANDLE_MAX) {
		identity->type = (uint16_t)kernel.header.handle_type;
		identity->len = (uint8_t)kernel.header.handle_bytes;
		memcpy(identity->bytes, kernel.header.f_handle, identity->len);
		return 0;
	}
	identity->type = FS_IDENTITY_DIGEST;
	identity->len = sizeof(uint64_t);
	store_be64(identity->bytes,
		   fs_stable_hash(slice_from_string("file"),
				  slice_make(kernel.header.f_handle, kernel.header.handle_bytes)));
	return 0;
}

int identity_of(const struct fs_mount *mnt, int fd, const char *name, struct identity *identity)
{
	if (unlikely(mnt->identity_source == IDENTITY_FROM_BIRTH))
		return from_birth(mnt, fd, name, identity);
	return from_kernel(mnt, fd, name, identity);
}

static void keep_lower_identity(const struct fs_mount *mnt, struct identity *identity)
{
	uint64_t tag = lower_tag(mnt, identity);

	if (load_be64(identity->bytes + BIRTH_AT) == 0)
		remember_lower(mnt, identity);
	else if (*lower_slot(tag) == tag)
		store_be64(identity->bytes + BIRTH_AT, 0);
}

/* Reduces @identity to what a handle of this @form holds. */
static void fit_to_form(const struct fs_mount *mnt, enum fs_handle_form form,
			struct identity *identity)
{
	if (unlikely(identity->may_be_copy))
		keep_lower_identity(mnt, identity);
	if (form == FS_FORM_FIRST && identity->type == FS_IDENTITY_BIRTH) {
		identity->len = BIRTH_SIZE;
	} else if (form == FS_FORM_SHORT) {
		uint64_t digest = fs_stable_hash(slice_from_string("short"),
						 slice_make(identity->bytes, identity->len));

		*identity = (struct identity){ .type = FS_IDENTITY_SHORT, .len = sizeof(uint32_t) };
		store_be32(identity->bytes, (uint32_t)digest);
	}
}

bool identity_matches(const struct fs_mount *mnt, const struct identity *identity,
		      struct slice handle)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	struct identity fitted = *identity;

	if (identity->may_be_copy && fields.identity_type == FS_IDENTITY_BIRTH) {
		if (load_be64(fields.identity.data) != load_be64(identity->bytes))
			return false;
		if (load_be64(fields.identity.data + BIRTH_AT) == 0) {
			remember_lower(mnt, identity);
			return true;
		}
	} else {
		fit_to_form(mnt, fields.form, &fitted);
	}
	return fields.identity_type == fitted.type &&
	       slice_equal(fields.identity, slice_make(fitted.bytes, fitted.len));
}

void identity_sign(const struct fs_mount *mnt, enum fs_handle_form via, uint64_t ino, mode_t type,
		   struct identity identity, struct fs_handle *handle)
{
	enum fs_handle_form form = mount_form_for(mnt, via, type);

	fit_to_form(mnt, form, &identity);
	fs_handle_make(handle, &(struct fs_handle_fields){
				       .form = form,
				       .kind = FS_HANDLE_FILE,
				       .export_id = mnt->exp->id,
				       .fs_id = mnt->fs_id,
				       .ino = (uint32_t)ino,
				       .identity_type = identity.type,
				       .identity = slice_make(identity.bytes, identity.len),
			       });
}

struct slice identity_subvolume(struct slice handle)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);

	if (fields.identity_type == FILEID_BTRFS_WITHOUT_PARENT)
		return slice_make(fields.identity.data + BTRFS_FID_ROOT_AT, SUBVOLUME_SIZE);
	if (fields.identity_type == FS_IDENTITY_BIRTH)
		return slice_make(fields.identity.data + BIRTH_SIZE,
				  fields.identity.len - BIRTH_SIZE);
	return slice_make("", 0);
}

int mount_make_handle(const struct fs_mount *mnt, enum fs_handle_form via, int fd, const char *name,
		      const struct statx *stx, struct fs_handle *handle)
{
	struct identity identity = { 0 };
	int err = identity_of(mnt, fd, name, &identity);

	if (!err)
		identity_sign(mnt, via, stx->stx_ino, stx->stx_mode, identity, handle);
	return err;
}

/* An overlay's root is its upper layer's, and everything else in that layer is younger. */
static int64_t birth_of_mount(int fd)
{
	struct statx stx = { 0 };
	uint64_t below = 0;
	int at = open_resolving(fd, ".", O_PATH, 0);

	/* The climb ends where the mount does, or at a chroot's root, which is its own parent. */
	while (at >= 0) {
		bool moved = stat_at(at, "", &stx) == 0 && stx.stx_ino != below;
		int parent = moved ? open_resolving(at, "..", O_PATH, RESOLVE_NO_XDEV) : -1;

		below = stx.stx_ino;
		close(at);
		at = parent;
	}
	return birth_of(&stx);
}

/* ENOSYS comes from a kernel built without the call, and EPERM from a container's filter. */
static bool is_unsupported(int err)
{
	return err == -EOPNOTSUPP || err == -EINVAL || err == -ENOSYS || err == -EPERM;
}

int identity_choose(struct fs_mount *mnt, struct identity *top)
{
	int err;

	if (mnt->is_overlay)
		mnt->upper_birth = birth_of_mount(mnt->fd);
	mnt->identity_source = IDENTITY_FROM_HANDLE;
	err = mnt->shuns_kernel_handles ? -EOPNOTSUPP : identity_of(mnt, mnt->fd, "", top);
	if (is_unsupported(err) && mnt->is_overlay) {
		mnt->identity_source = IDENTITY_FROM_FILE_ID;
		err = identity_of(mnt, mnt->fd, "", top);
	}
	if (!is_unsupported(err))
		return err;
	mnt->identity_source = IDENTITY_FROM_BIRTH;
	err = identity_of(mnt, mnt->fd, "", top);
	/* The top may yet be copied up. */
	if (mnt->is_overlay)
		top->len = BIRTH_AT;
	return err;
}
