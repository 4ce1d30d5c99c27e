/* What tells one file from every other that its file system has had, or will have. */
#pragma once

#include "nfs/fs/fs.h"

struct fs_mount;

/* Where the files of a mount get their identities. */
enum identity_source {
	IDENTITY_FROM_HANDLE,
	IDENTITY_FROM_FILE_ID, /* a handle that the kernel can make but not open */
	IDENTITY_FROM_BIRTH,
};

struct identity {
	uint16_t type;
	uint8_t len;
	bool may_be_copy; /* It may have been copied up from an overlay's lower layer. */
	uint8_t bytes[FS_KERNEL_HANDLE_MAX];
};

/* Sets identity_source and upper_birth in a new @mnt, and gives its top's identity. */
int identity_choose(struct fs_mount *mnt, struct identity *top);

/* The identity of @name in the directory @fd, or with "" of @fd itself. */
int identity_of(const struct fs_mount *mnt, int fd, const char *name, struct identity *identity);

/* Makes the handle of a file of this @type that is reached through a handle of the form @via. */
void identity_sign(const struct fs_mount *mnt, enum fs_handle_form via, uint64_t ino, mode_t type,
		   struct identity identity, struct fs_handle *handle);

/* The bytes in @handle that tell its Btrfs subvolume from others; empty if it has none. */
struct slice identity_subvolume(struct slice handle);

bool identity_matches(const struct fs_mount *mnt, const struct identity *identity,
		      struct slice handle);

/* Whether @stx looks like a file of an overlay that has not been copied up. */
bool identity_is_lower(const struct fs_mount *mnt, const struct statx *stx);
