/* Starting the write-back of a stream of unstable writes, so that its COMMIT has little to do. */
#pragma once

#include "nfs/fs/background.h"
#include "nfs/fs/fs.h"

/* These are only hints, so an update may be lost. */
struct write_behind {
	_Atomic uint64_t furthest;  /* the end of any write */
	_Atomic uint64_t unstarted; /* bytes that have moved that since write-back last began */
	atomic_bool is_starting;
	struct fs_work work;
};

/* Call it after each unstable write that a COMMIT will have to sync. It never blocks. */
void write_behind_note(struct fs_node *node, uint64_t offset, size_t len);
