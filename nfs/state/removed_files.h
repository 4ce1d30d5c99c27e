/*
 * Files that are removed during the grace period.
 *
 * A client that had one open would have kept the use of it, but for the restart. Opens are not on
 * record, so each such file stays open until no client can reclaim one, and the removal need not
 * wait. No call blocks.
 */
#pragma once

#include "rpc/util/snapshot.h"

/* Main thread, when the grace period begins. */
void removed_files_start(void);

/* Closes them, once grace_awaits_opens() has turned false. */
void removed_files_release(void);

/* It refers to nodes, and comes after the grace period's. */
extern const struct snapshot_section removed_files_section;
