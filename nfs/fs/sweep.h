/*
 * Each export's sweeper, which closes its nodes and mounts in the background.
 *
 * A close can hang, on FUSE or NFS. So whoever is not working for an export leaves the closing to
 * that export's own sweeper, and a hang stops no one else. No call here blocks.
 */
#pragma once

#include "nfs/fs/background.h"
#include "nfs/fs/fs.h"
#include "rpc/util/mutex.h"

struct sweeper {
	struct mutex mutex;
	STAILQ_HEAD(, fs_node) nodes;
	atomic_size_t backlog; /* the length of that list */
	atomic_bool running;
	bool drops_mounts;
	struct fs_work work;
};

void sweeper_init(struct sweeper *sweeper);

/* Has a node that has lost its last reference closed. */
void sweeper_free_node(struct fs_node *node);

/* Has a node that is no longer being written synced, or else its writable descriptor closed. */
void sweeper_end_writing(struct fs_node *node);

/* Has the mounts closed that are unused once the nodes queued so far have been. */
void sweeper_drop_mounts(struct fs_export *exp);
