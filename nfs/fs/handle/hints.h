/*
 * What the server remembers of files that it must find by name: where each was last seen, and
 * which handles lead nowhere. Both are bounded and live in memory only. A place may be wrong, so
 * whatever it leads to must be verified. Any thread may call.
 */
#pragma once

#include "nfs/fs/fs.h"

#define HINTS_MAX_BYTES (64 * MiB)

enum {
	GONE_MAX_HANDLES = 65536
};

struct hint {
	struct fs_inode_id id, parent;
	bool is_directory;
	const char *name;
	uint64_t handle_tag; /* of the handle that a client has for it; noting 0 keeps the last */
};

/* An inode that a handle may be for. */
struct hint_candidate {
	struct fs_inode_id id;
	uint64_t handle_tag;
	uint64_t epoch; /* in which it was last noted */
};

enum hint_need {
	HINT_NEEDED,	 /* a client has the handle: make room */
	HINT_SPECULATIVE /* only if there is room to spare */
};

void hint_note(uint32_t fs_id, const struct hint *hint, enum hint_need need);
void hint_set_tag(uint32_t fs_id, struct fs_inode_id id, uint64_t handle_tag);
void hint_drop(uint32_t fs_id, struct fs_inode_id id);

/* The name is copied to @name, and @hint points there. */
bool hint_of_inode(uint32_t fs_id, struct fs_inode_id id, struct hint *hint, struct fs_name *name);

/* The @nth, from 0, of the inodes whose number ends in @ino. */
bool hint_candidate(uint32_t fs_id, uint32_t ino, unsigned int nth,
		    struct hint_candidate *candidate);

/* Begins an epoch, and returns its number. Each scan does. */
uint64_t hints_new_epoch(void);

/* Until @until on clock_ms(), or until newer ones push it out. */
void gone_note(const struct fs_handle *handle, int64_t until);
bool gone_has(struct slice handle);
