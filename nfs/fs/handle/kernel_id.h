/*
 * How Linux's own server, nfsd, names an exported directory. Its handles are:
 *
 *    0  version, 1
 *    1  zero, where a signed handle has its kind
 *    2  the fsid's type
 *    3  the file id's type: that of name_to_handle_at(), or 0 for the exported directory itself
 *    4  the fsid, whose length depends on its type
 *  end  the file id, as name_to_handle_at() gives it
 *
 * The facts are from Linux's fs/nfsd/nfsfh.c, and from support/export/cache.c of nfs-utils.
 */
#pragma once

#include "nfs/fs/handle/handle.h"

enum {
	KERNEL_FILE_TYPE_AT = 3,
	KERNEL_ROOT_HANDLE_MAX = 28,
};

struct kernel_id {
	struct fs_handle root; /* The directory's own handle, with which all others begin. */
	uint64_t fsid3;	       /* The attribute, in NFSv3. */
	struct fs_fsid4 fsid4;
	uint64_t ino;
	uint64_t mounted_on; /* The inode that it covers, or else its own. */
	bool is_whole;	     /* The directory is the root of its file system. */
};

/* @fsid is what the option fsid= gives: 4 big-endian bytes, 16, or none. It blocks. */
int kernel_id_of(int dir_fd, struct slice fsid, struct kernel_id *id);

/* As kernel_id_of(), as the server, for a directory that only lies on the way to an export. */
int kernel_id_of_pseudo(const char *path, struct kernel_id *id);

/* The handle of the exported directory that @handle is under. False if @handle is malformed. */
bool kernel_root_of(struct slice handle, struct fs_handle *root);
