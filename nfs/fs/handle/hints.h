/*
 * What the server remembers of files that it must find by name: where each was last seen, and
 * which handles lead nowhere. Both are bounded and live in memory only. A hint may be wrong, so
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
	uint64_t handle_tag; /* The MAC of the file's handle. Noting 0 keeps the last one. */
};

/* An inode that a handle may be for. */
struct hint_candidate {
	struct fs_inode_id id;
	uint64_t handle_tag;
	uint64_t epoch; /* The epoch in which the hint was last noted. */
};

enum hint_need {
	HINT_NEEDED,	 /* a client has the handle: make room */
	HINT_SPECULATIVE /* only if there is room to spare */
};

void hint_note(uint32_t fs_id, const struct hint *hint, enum hint_need need);
void hint_set_tag(uint32_t fs_id, struct fs_inode_id id, uint64_t handle_tag);
void hint_drop(uint32_t fs_id, struct fs_inode_id id);

/* Gives the hint for @id. Its name is copied to @name, and @hint points there. */
bool hint_of_inode(uint32_t fs_id, struct fs_inode_id id, struct hint *hint, struct fs_name *name);

/* Gives the @nth, from 0, of the inodes whose number ends in @ino. */
bool hint_candidate(uint32_t fs_id, uint32_t ino, unsigned int nth,
		    struct hint_candidate *candidate);

/* Calls @visit, under a mutex, for each hint that was last noted in the epoch @since or later. */
void hints_each(uint64_t since, void (*visit)(uint32_t fs_id, const struct hint *hint, void *arg),
		void *arg);

/* Begins an epoch, as each scan does, and returns its number. */
uint64_t hints_new_epoch(void);

/* Records that @handle is stale, until @until on clock_ms() or until newer records push it out. */
void hints_note_gone(const struct fs_handle *handle, int64_t until);
bool hints_is_gone(struct slice handle);
