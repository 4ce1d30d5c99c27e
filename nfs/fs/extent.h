/* Ranges of a file as a whole. Each call comes after fs_authorise_io() for each of its nodes. */
#pragma once

#include "nfs/fs/fs.h"

/* With @punch, makes a hole instead. */
int fs_allocate(const struct fs_caller *caller, struct fs_node *node, uint64_t offset, uint64_t len,
		bool punch);

/* Returns the start of the next hole, or of the next data; -ENXIO if there is none. */
int64_t fs_seek(struct fs_node *node, uint64_t offset, bool hole);

/* @advice is posix_fadvise()'s. */
int fs_advise(struct fs_node *node, uint64_t offset, uint64_t len, int advice);

struct fs_copy {
	struct fs_node *from, *to;
	uint64_t from_offset, to_offset, len;
};

/* Shares the blocks. A length of 0 reaches to the end of the source. */
int fs_clone(const struct fs_caller *caller, const struct fs_copy *range);

/*
 * Returns how much it copied, or 0 at the end of the source. The data is unstable. It never parks,
 * since a copy takes many steps and may outlast its request.
 */
ssize_t fs_copy(const struct fs_caller *caller, const struct fs_copy *range, uint64_t *verifier);
