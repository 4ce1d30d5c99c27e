/*
 * A FUSE file system whose reads and syncs end only when the test says, one at a time.
 *
 * A thread of the test program serves it. Every number names a file. While GATE_FUSE is shut, reads
 * and syncs are held, and everything else is answered at once. Opening the gate ends them all.
 */
#pragma once

#include "rpc/util/base.h"

#define HELD_FS_DIR "/run/held"

/* Mounts it, unless an earlier test has. */
void held_fs_mount(void);

/* Waits until at least @count operations are held. */
void held_fs_await(size_t count);

/* Ends the operation that has been held longest, waiting for one if need be. Returns its offset. */
uint64_t held_fs_release_oldest(void);
