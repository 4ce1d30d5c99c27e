/* What tells one file from every other that its file system has had, or will have. */
#pragma once

#include "nfs/fs/fs.h"

struct fs_mount;

/* Where the files of a tree get theirs. */
enum identity_source {
	IDENTITY_FROM_HANDLE,
	IDENTITY_FROM_FILE_ID, /* a handle that the kernel can make but not open */
	IDENTITY_FROM_BIRTH,
};

struct identity {
	uint16_t type;
	uint8_t len;
	bool may_be_copy; /* of a file in an overlay's lower layer, with the same number */
	uint8_t bytes[FS_KERNEL_HANDLE_MAX];
};

/* Sets the source and the overlay fields of a new @mnt, and gives its top's identity. */
int identity_choose(struct fs_mount *mnt, struct identity *top);

/* Of @name in the directory @fd, or with "" of @fd itself. */
int identity_of(const struct fs_mount *mnt, int fd, const char *name, struct identity *identity);

bool identity_matches(const struct fs_mount *mnt, const struct identity *identity,
		      struct slice handle);

/* Whether @stx looks like a file of an overlay that has not been copied up. */
bool identity_is_lower(const struct fs_mount *mnt, const struct statx *stx);
