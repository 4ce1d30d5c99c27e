/*
 * The names that the server is in the middle of changing.
 *
 * A removal or a rename first finds the file that has the name, so that its delegations can be
 * recalled, and only then acts on the name. A delegated file that takes the name in between would
 * be changed with no recall. So whoever gives a name to such a file asks here whether that may have
 * happened. Names share counters, and the answer errs towards yes. No call blocks.
 */
#pragma once

#include "nfs/fs/fs.h"

struct name_use {
	_Atomic uint64_t *counter;
	uint64_t before;
};

/* Comes before the name is looked at. */
struct name_use name_use_begin(const struct fs_node *dir, const char *name);

/* Returns whether any other use of the name has overlapped this one. */
bool name_use_end(struct name_use use);

/* Whether @name leads to @node, and the server is not about to change that. It blocks. */
bool fs_name_leads_to(const struct fs_caller *caller, const struct fs_node *dir, const char *name,
		      const struct fs_node *node);
