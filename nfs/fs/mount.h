/* The mounts of an export, and the calls that make and follow handles on them. */
#pragma once

#include "nfs/fs/fs.h"
#include "nfs/fs/handle/locate.h"
#include "nfs/fs/handle/reconnect.h"

/* One mounted file system's part of a volume: from the export's root, or a mount below it. */
struct fs_mount {
	struct fs_export *exp;
	atomic_uint refs;
	int fd; /* its top directory */
	struct fs_inode_id top;
	uint64_t mount_id;
	uint32_t fs_id;
	uint64_t fsid;
	bool is_submount;
	struct fs_limits limits;
	atomic_bool lacks_nowait;
	LIST_ENTRY(fs_mount) link;

	const struct fs_locator *locator;
	enum identity_source identity_source;
	bool lists_inodes; /* a listing gives the inode numbers that statx() does */
	bool is_overlay;
	bool is_local;	     /* it asks no one who is using a descriptor that is already open */
	int64_t upper_birth; /* of an overlay's upper layer, in nanoseconds */
	struct search search;
};

union kernel_handle {
	struct file_handle header;
	uint8_t space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

/* mount.c. Those that find a tree give a reference. */
int mount_of_root(struct fs_export *exp, struct fs_mount **mnt);
int mount_by_fs_id(struct fs_export *exp, uint32_t fs_id, bool submounts, struct fs_mount **mnt);
int mount_of_directory(struct fs_export *exp, int fd, struct fs_mount **mnt);
bool mount_plainly_holds(const struct fs_mount *mnt, int fd);
struct fs_mount *mount_get(struct fs_mount *mnt);
void mount_put(struct fs_mount *mnt);
void mounts_drop_unused(struct fs_export *exp);

/* identity.c */
int mount_make_handle(const struct fs_mount *mnt, int fd, const char *name, uint64_t ino,
		      struct fs_handle *handle);
void mount_sign_handle(const struct fs_mount *mnt, uint64_t ino, uint16_t identity_type,
		       struct slice identity, struct fs_handle *handle);

/* readdir_fh_cache.c. A recalled @handle is the file's only if that still has this @ctime. */
bool known_recall(const struct fs_mount *mnt, struct fs_inode_id id, struct fs_handle *handle,
		  int64_t *ctime);
/* @handle was taken before @stx, by the same name. */
void known_remember(const struct fs_mount *mnt, const struct statx *stx,
		    const struct fs_handle *handle);

/* by_name.c. With O_PATH, whatever is now where @id was last seen. */
int open_by_hints(struct fs_mount *mnt, struct fs_inode_id id);

/* by_handle.c */
int mount_open_handle(const struct fs_mount *mnt, struct slice handle, int flags);

/* lookup.c. Both act as the thread's user, and give -EXDEV for a mount point. */
int stat_child(const struct fs_node *dir, const char *name, struct statx *stx);
int open_child(struct fs_node *dir, const char *name, struct fs_node **node, struct statx *stx);
