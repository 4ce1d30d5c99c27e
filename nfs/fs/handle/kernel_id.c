#include "nfs/fs/handle/kernel_id.h"

#include <ctype.h>
#include <linux/magic.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "nfs/fs/private.h"
#include "rpc/util/xdr.h"

enum {
	VERSION = 1,
	FSID_TYPE_AT = 2,
	HEADER_SIZE = 4,
	UUID_SIZE = 16,
	OLD_DEVICE_LIMIT = 256, /* for both the major and the minor number */
};

/* Only NFSv2 is given the types with a shortened UUID, and nothing the one in between. */
enum fsid_type {
	FSID_OLD_DEVICE = 0,
	FSID_NUMBER = 1,
	FSID_DEVICE = 3,
	FSID_UUID = 6,
	FSID_INODE_AND_UUID = 7,
};

static const uint8_t fsid_sizes[] = { 8, 4, 12, 8, 8, 8, 16, 24 };

static_assert(KERNEL_ROOT_HANDLE_MAX + FS_KERNEL_HANDLE_MAX <= FS_HANDLE_MAX, "any file id fits");

bool kernel_root_of(struct slice handle, struct fs_handle *root)
{
	size_t len;

	if (handle.len < HEADER_SIZE || handle.len > FS_HANDLE_MAX ||
	    handle.data[FSID_TYPE_AT] >= ARRAY_SIZE(fsid_sizes))
		return false;
	len = HEADER_SIZE + fsid_sizes[handle.data[FSID_TYPE_AT]];
	if (handle.len < len)
		return false;
	*root = fs_handle_from_bytes(slice_make(handle.data, len));
	root->bytes[KERNEL_FILE_TYPE_AT] = 0;
	return true;
}

static void begin(struct kernel_id *id, enum fsid_type type)
{
	id->root = (struct fs_handle){ HEADER_SIZE, { VERSION, [FSID_TYPE_AT] = type } };
}

/* Numbers are in this machine's byte order. */
static void append(struct kernel_id *id, struct slice bytes)
{
	memcpy(id->root.bytes + id->root.len, bytes.data, bytes.len);
	id->root.len += bytes.len;
}

static void name_by_number(struct kernel_id *id, uint32_t number)
{
	begin(id, FSID_NUMBER);
	append(id, TABLE_KEY(number));
	id->fsid3 = id->fsid4.major = number;
}

static void name_by_uuid(struct kernel_id *id, const uint8_t uuid[UUID_SIZE])
{
	uint64_t halves[2];

	begin(id, id->is_whole ? FSID_UUID : FSID_INODE_AND_UUID);
	if (!id->is_whole)
		append(id, TABLE_KEY(id->ino));
	append(id, slice_make(uuid, UUID_SIZE));
	memcpy(halves, uuid, UUID_SIZE);
	id->fsid3 = halves[0] ^ halves[1];
	id->fsid4 = (struct fs_fsid4){ load_be64(uuid), load_be64(uuid + sizeof(uint64_t)) };
}

static void name_by_device(struct kernel_id *id, uint32_t major, uint32_t minor)
{
	bool is_old = major < OLD_DEVICE_LIMIT && minor < OLD_DEVICE_LIMIT;
	uint32_t encoded = (uint32_t)makedev(major, minor);
	uint32_t words[] = { is_old ? htobe32(major << 16 | minor) : encoded, (uint32_t)id->ino };

	begin(id, is_old ? FSID_OLD_DEVICE : FSID_DEVICE);
	append(id, TABLE_KEY(words));
	id->fsid3 = encoded;
	id->fsid4 = (struct fs_fsid4){ major, minor };
}

/* The hexadecimal digits of @text, of which there may be fewer or more than a UUID has. */
static void fold_digits(struct slice text, uint8_t uuid[UUID_SIZE])
{
	size_t digits = 0;

	for (size_t i = 0; i < text.len; i++) {
		int c = tolower(text.data[i]), value = isdigit(c) ? c - '0' : c - 'a' + 10;

		if (!isxdigit(c))
			continue;
		uuid[digits / 2 % UUID_SIZE] ^= digits % 2 ? value : value << 4;
		digits++;
	}
}

/* The device's UUID counts first, except on Btrfs, whose f_fsid tells subvolumes apart. */
static int name_by_file_system(struct kernel_id *id, int fd, const struct statx *stx)
{
	uint8_t uuid[UUID_SIZE] = { 0 };
	struct uuid text = { 0 };
	struct statfs stats;
	int err = errno_unless(fstatfs(fd, &stats));

	if (!err && stx->stx_dev_major != 0 && stats.f_type != BTRFS_SUPER_MAGIC)
		err = read_uuid_from_device(makedev(stx->stx_dev_major, stx->stx_dev_minor), &text);
	if (err)
		return err;
	if (!text.len && (stats.f_fsid.__val[0] || stats.f_fsid.__val[1]))
		text.len = snprintf((char *)text.bytes, sizeof(text.bytes), "%08x%08x",
				    stats.f_fsid.__val[0], stats.f_fsid.__val[1]);
	fold_digits(slice_make(text.bytes, text.len), uuid);
	if (text.len)
		name_by_uuid(id, uuid);
	else
		name_by_device(id, stx->stx_dev_major, stx->stx_dev_minor);
	return 0;
}

/* A bind mount, or a mounted subvolume, shows only a part of its file system. */
static int mount_shows_all(uint64_t mount_id, bool *shows_all)
{
	FILE *table = fopen("/proc/self/mountinfo", "re");
	char *line = NULL, root[sizeof("/?")] = "";
	size_t size = 0;

	if (!table)
		return -errno;
	while (!root[0] && getline(&line, &size, table) > 0) {
		if (strtoull(line, NULL, 10) == mount_id)
			sscanf(line, "%*s %*s %*s %2s", root);
	}
	free(line);
	fclose(table);
	*shows_all = strcmp(root, "/") == 0;
	/* A line can be missed while the table changes. */
	return root[0] ? 0 : -EAGAIN;
}

/*
 * Linux knows a mount point by this number, and drops its mount there if the number changes. A copy
 * of the parent's mount has no mounts on it, so the name leads to the covered directory.
 */
static int find_mounted_on(int dir_fd, uint64_t *ino)
{
	char path[PATH_MAX] = "";
	int err = errno_unless(fd_read_link(dir_fd, path, sizeof(path) - 1));
	int copy = err < 0 ? err
			   : errno_unless(
				     open_tree(dir_fd, "..", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
	struct statx stx;

	if (copy < 0)
		return is_transient(copy) ? copy : 0;
	if (stat_at(copy, basename(path), &stx) == 0)
		*ino = stx.stx_ino;
	close(copy);
	return 0;
}

int kernel_id_of(int dir_fd, struct slice fsid, struct kernel_id *id)
{
	struct statx stx;
	int err = stat_at(dir_fd, "", &stx);

	if (err)
		return err;
	*id = (struct kernel_id){ .ino = stx.stx_ino, .mounted_on = stx.stx_ino };
	if (stx.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		err = mount_shows_all(stx.stx_mnt_id, &id->is_whole)
			      ?: find_mounted_on(dir_fd, &id->mounted_on);
	if (err)
		return err;
	if (fsid.len == 0)
		return name_by_file_system(id, dir_fd, &stx);
	if (fsid.len == UUID_SIZE)
		name_by_uuid(id, fsid.data);
	else
		name_by_number(id, load_be32(fsid.data));
	return 0;
}

/* The name-based UUID (RFC 9562, 5.5) of @path, in the name space that rpc.mountd uses. */
static void uuid_of_path(const char *path, uint8_t digest[SHA_DIGEST_LENGTH])
{
	uint8_t input[UUID_SIZE + PATH_MAX] = { 0 };
	size_t len = strnlen(path, PATH_MAX);

	fold_digits(slice_from_string("39c6b5c1-3f24-4f4e-977c-7fe6546b8a25"), input);
	memcpy(input + UUID_SIZE, path, len);
	SHA1(input, UUID_SIZE + len, digest);
	digest[6] = (digest[6] & 0x0f) | 0x50; /* the version */
	digest[8] = (digest[8] & 0x3f) | 0x80; /* the variant */
	/* rpc.mountd leaves the last four digits behind as it strips the dashes, and folds them in.
	 */
	digest[0] ^= digest[UUID_SIZE - 2];
	digest[1] ^= digest[UUID_SIZE - 1];
}

/* rpc.mountd exports each such directory on its own: "/" with fsid=0, and others with a UUID. */
int kernel_id_of_pseudo(const char *path, struct kernel_id *id)
{
	bool is_top = strcmp(path, "/") == 0;
	uint8_t fsid[SHA_DIGEST_LENGTH] = { 0 };
	int fd, err = cred_assume_server();

	CRED_RAISED_SCOPE();
	fd = err ?: open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
	if (fd < 0)
		return fd;
	if (!is_top)
		uuid_of_path(path, fsid);
	err = kernel_id_of(fd, slice_make(fsid, is_top ? XDR_UNIT : UUID_SIZE), id);
	close(fd);
	return err;
}
