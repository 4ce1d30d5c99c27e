/* The mounts of an export, and the calls that make and follow handles on them. */
#pragma once

#include "nfs/fs/fs.h"
#include "nfs/fs/handle/kernel_id.h"
#include "nfs/fs/handle/locate.h"
#include "nfs/fs/handle/reconnect.h"
#include "nfs/fs/handle/submounts.h"

enum mount_journal {
	JOURNAL_UNKNOWN,
	JOURNAL_ABSENT,
	JOURNAL_PRESENT,
};

/* One mounted file system's part of an export: from the export's root, or a mount below it. */
struct fs_mount {
	struct fs_export *exp;
	atomic_uint refs;
	int fd; /* The top directory. */
	struct fs_inode_id top;
	uint64_t mount_id;
	bool is_submount;
	char *paused_path; /* where a submount was, when a pause closed it */
	atomic_bool lacks_nowait;
	_Atomic enum mount_journal journal; /* journal.c's */
	LIST_ENTRY(fs_mount) link;
	struct reconnect reconnect;
	_Atomic off_t locked_byte; /* of @fd, for eviction.h; or 0 */

	/* mount_identify() sets the rest. */
	uint32_t fs_id, volume;
	uint64_t fsid;
	struct fs_limits limits;
	const struct fs_locator *locator;
	enum identity_source identity_source;
	int64_t upper_birth; /* The birth time of an overlay's upper layer, in nanoseconds. */

	/* If fs_id depends on the form of handle, the first form has its own struct fs_mount. */
	bool id_depends_on_form, is_first_form;

	/* FS_FORM_KERNEL always has its own, and only that has this filled in. */
	bool is_kernel_form;
	struct kernel_id kernel;

	bool lists_inodes;	   /* A listing gives the inode numbers that statx() does. */
	bool offsets_shift;	   /* Removing an entry changes the offsets of the others. */
	bool is_local;		   /* It does not ask who is using a descriptor that is open. */
	bool goes_by_mode;	   /* A user's rights depend on the mode and POSIX ACL alone. */
	bool has_subvolumes;	   /* They are Btrfs's, and repeat each other's inode numbers. */
	bool shuns_kernel_handles; /* The kernel's handles do not last. */
	bool may_be_multigrain;	   /* It has multigrain timestamps if the kernel has them. */
	bool is_overlay, is_fuse, is_ceph;
};

union kernel_handle {
	struct file_handle header;
	uint8_t space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

/* The form of the handle of a file of this @type that is reached through one of the form @via. */
static inline enum fs_handle_form mount_form_for(const struct fs_mount *mnt,
						 enum fs_handle_form via, mode_t type)
{
	bool matters = S_ISDIR(type) || mnt->has_subvolumes || mnt->id_depends_on_form;

	return via == FS_FORM_USUAL && !matters ? FS_FORM_FIRST : via;
}

/* mount.c. Each call that finds a mount gives a reference. */
int mount_of_root(struct fs_export *exp, enum fs_handle_form form, struct fs_mount **mnt);
int mount_of_submount(struct fs_export *exp, const char *path, enum fs_handle_form form,
		      struct fs_mount **mnt);
/* The mount whose top is the directory @fd. */
int mount_attach(struct fs_export *exp, int fd, bool is_submount, enum fs_handle_form form,
		 struct fs_mount **mnt);
/* -ESTALE if the directory @fd is not inside @exp. */
int mount_of_directory(struct fs_export *exp, int fd, enum fs_handle_form form,
		       struct fs_mount **mnt);
/* The mount that has @fs_id, or -ESTALE. It may park @waiter. */
int mount_of_id(struct fs_export *exp, uint32_t fs_id, enum fs_handle_form form, bool submounts,
		struct waiter *waiter, struct fs_mount **mnt);
/* Opens the file of a @handle that is not in the descriptor cache. It may park @waiter. */
int mount_locate(struct fs_export *exp, struct slice handle, bool submounts, struct waiter *waiter,
		 struct fs_node **node);
/* Gives the fs_id of the mount at @path, and keeps nothing open. */
int mount_probe(struct fs_export *exp, const char *path, enum fs_handle_form form, uint32_t *fs_id,
		bool *depends_on_form);
bool mount_plainly_holds(const struct fs_mount *mnt, int fd);
struct fs_mount *mount_get(struct fs_mount *mnt);
void mount_put(struct fs_mount *mnt);
void mounts_drop_unused(struct fs_export *exp);

/* handle/fs_id.c. -EACCES, with the reason in the log, if no handle of this @form would last. */
int mount_identify(struct fs_mount *mnt, enum fs_handle_form form);
/* Sets the fsid of a new node, and what goes with it, from its handle and inode number. */
void mount_set_fsid(const struct fs_mount *mnt, struct fs_node_info *info);

/* A UUID in whichever encoding its source has. */
struct uuid {
	size_t len;
	uint8_t bytes[64];
};

/* Leaves @uuid as it is if the file system has none, or the server may not read the device. */
int read_uuid_from_device(dev_t device, struct uuid *uuid);

/* handle/by_handle.c. Opens with O_PATH, given the capability. */
int open_by_identity(const struct fs_mount *mnt, uint16_t type, struct slice identity);
/* Opens @node anew, more quickly than through /proc, if the thread and the mount allow that. */
int reopen_by_handle(const struct fs_node *node, int flags);

/* handle/kernel_form.c. Turns the signed @handle of the inode @id into nfsd's. */
void kernel_form_translate(const struct fs_mount *mnt, struct fs_inode_id id,
			   struct fs_handle *handle);

/* subtree.c. True if @node has one name, and that is outside its mount's top. */
bool subtree_plainly_lacks(const struct fs_node *node);

/* handle/identity.c. @stx is that of @name in the directory @fd, or with "" of @fd itself. */
int mount_make_handle(const struct fs_mount *mnt, enum fs_handle_form via, int fd, const char *name,
		      const struct statx *stx, struct fs_handle *handle);

/* handle/by_name.c. Opens, with O_PATH, whatever is now where @id was last seen. */
int locate_by_hints(struct fs_mount *mnt, struct fs_inode_id id);

/* lookup.c. A cached node of the inode @id whose handle suits the form @via, or NULL. */
struct fs_node *lookup_cached(const struct fs_mount *mnt, enum fs_handle_form via,
			      struct fs_inode_id id);

/* lookup.c. Both act as the thread's user, and give -EXDEV for a mount point. */
int lookup_stat_child(const struct fs_node *dir, const char *name, struct statx *stx);
int lookup_open_child(struct fs_node *dir, const char *name, struct fs_node **node,
		      struct statx *stx);
