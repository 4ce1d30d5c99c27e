/*
 * One statx() for the calls of a batch: see struct fs_batch.
 *
 * Calls that arrive together often ask about one file: a run of READs, look-ups in a directory, a
 * LOOKUP and its GETATTR. This is no cache, and there is nothing to invalidate. Each reading bears
 * its time, and serves only a call that had arrived by then, if the server has not changed the file
 * since. Every change is seen, as it must pass the change hook to be made at all.
 */
#pragma once

#include "nfs/fs/fs.h"

struct attr_reading {
	uint64_t node_serial;
	struct fs_instant at; /* just before the statx() */
	struct statx stx;
};

/* A reading of @node that is as good as a new one for a call of @batch, or NULL. */
const struct attr_reading *attr_batch_find(struct fs_batch batch, const struct fs_node *node);

void attr_batch_add(const struct fs_node *node, struct fs_instant at, const struct statx *stx);
