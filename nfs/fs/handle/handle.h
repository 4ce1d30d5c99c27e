/*
 * File handles. Clients keep them across restarts and upgrades, so this layout is a promise, and
 * so are the hashes that go into it:
 *
 *    0  form
 *    1  kind
 *    2  the identity's type, 16 bits: below 256 the kernel's own, or an fs_identity_type
 *    4  export id, 64 bits
 *   12  file system id, 32 bits
 *   16  low 32 bits of the inode number, which index the descriptor cache and the hints
 *   20  the identity: up to 36 bytes, in whole words
 *  end  SipHash-2-4 of all that, 64 bits, under the key in the state directory
 *
 * Our numbers are big-endian. Nothing in a handle depends on the server's privileges or on where
 * the file is.
 *
 * Linux compares handles and fsids, so a mount must always get the same ones for a file. Hence a
 * handle takes the form of the directory's handle through which it is reached, and only MNT and
 * PUTROOTFH choose a form. They never choose FS_FORM_KERNEL.
 */
#pragma once

#include "nfs/base/errors.h"

enum {
	FS_HANDLE_MAX = 64,
	FS_HANDLE_KEY_SIZE = 16,
	FS_KERNEL_HANDLE_MAX = 36,
	FS_SHORT_HANDLE_SIZE = 32,
};

enum fs_handle_form {
	/* For mounts that were made under release 0.1. */
	FS_FORM_FIRST = 1,

	/*
	 * A Btrfs subvolume has its own fsid, and no id depends on a device number. On a file
	 * system where that changes nothing, only directories take this form, and other files keep
	 * the first: a client that has mounts of both forms must not take one file for two.
	 */
	FS_FORM_USUAL = 2,

	/* For versions 1 and 2 of MOUNT. The identity is FS_IDENTITY_SHORT. */
	FS_FORM_SHORT = 3,

	/* For mounts that were made under Linux's own server: see kernel_form.h. */
	FS_FORM_KERNEL = 4,
};

enum fs_handle_kind {
	FS_HANDLE_FILE = 1,
	FS_HANDLE_PSEUDO = 2, /* a directory of NFSv4's pseudo file system: only the id counts */
};

/* The identities of files that have no kernel handle that can be opened and that fits. */
enum fs_identity_type {
	FS_IDENTITY_DIGEST = 0xff01, /* fs_stable_hash() of "file" and the kernel's bytes */
	FS_IDENTITY_BIRTH =
		0xff02, /* inode number, birth time in ns, and any subvolume: 64 bits each */
	FS_IDENTITY_SHORT =
		0xff03, /* 32 bits of fs_stable_hash() of "short" and the full identity */
};

struct fs_handle {
	uint8_t len;
	uint8_t bytes[FS_HANDLE_MAX];
};

/* NFSv4's fsid attribute. */
struct fs_fsid4 {
	uint64_t major, minor;
};

struct fs_handle_fields {
	enum fs_handle_form form;
	enum fs_handle_kind kind;
	uint64_t export_id;
	uint32_t fs_id, ino;
	uint16_t identity_type;
	struct slice identity;
};

static inline struct slice fs_handle_bytes(const struct fs_handle *handle)
{
	return slice_make(handle->bytes, handle->len);
}

/* Whether @bytes begins as the handles of Linux's own server do, and as none of ours does. */
static inline bool fs_handle_is_kernels(struct slice bytes)
{
	return bytes.len > 1 && bytes.data[1] == 0 && bytes.data[0] == 1;
}

/* @bytes has passed fs_handle_check(). */
static inline enum fs_handle_form fs_handle_form(struct slice bytes)
{
	return bytes.data[0];
}

/* @bytes is no longer than FS_HANDLE_MAX. */
static inline struct fs_handle fs_handle_from_bytes(struct slice bytes)
{
	struct fs_handle handle = { .len = (uint8_t)bytes.len };

	memcpy(handle.bytes, bytes.data, bytes.len);
	return handle;
}

void fs_handle_set_key(const uint8_t key[FS_HANDLE_KEY_SIZE]);

/* A hash of the two parts that is the same on every start with this state directory. */
uint64_t fs_stable_hash(struct slice first, struct slice second);

void fs_handle_make(struct fs_handle *handle, const struct fs_handle_fields *fields);

/* -EBADHANDLE if @bytes is not shaped like a handle of ours, -ESTALE if we did not sign it. */
int fs_handle_check(struct slice bytes);

/* @bytes has passed fs_handle_check(). */
struct fs_handle_fields fs_handle_parse(struct slice bytes);
