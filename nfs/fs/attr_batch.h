/*
 * One statx() for the calls of a batch: see struct rpc_batch_epoch.
 *
 * Calls that arrive together often ask about one file: a run of READs, look-ups in a directory, a
 * LOOKUP and its GETATTR. This is no cache, and there is nothing to invalidate. A reading serves
 * only the calls of the batch for which it was taken, and only if the server has not changed the
 * file since. Every change is seen, as it must pass the change hook to be made at all.
 */
#pragma once

#include "nfs/fs/fs.h"

struct attr_reading {
	uint64_t node_serial;
	struct rpc_batch_epoch batch;
	struct fs_instant at; /* before the statx() */
	struct statx stx;
};

/* A reading of @node that is as good as a new one for a call of @batch, or NULL. */
const struct attr_reading *attr_batch_find(struct rpc_batch_epoch batch,
					   const struct fs_node *node);

void attr_batch_add(struct rpc_batch_epoch batch, const struct fs_node *node, struct fs_instant at,
		    const struct statx *stx);
