/* The three snapshots of a hand-over, in the order in which they are sent. */
#pragma once

#include "daemon/upgrade/transfer.h"

/* What the successor needs before it can start. */
extern const struct snapshot_section *const startup_sections[];

/*
 * What is copied ahead, while neither process is frozen. A restart forgets what exportfs has
 * changed, and so has a shorter list.
 */
extern const struct snapshot_section *const advance_sections[];
extern const struct snapshot_section *const restart_advance_sections[];

/* The rest, for which clients wait. */
extern const struct snapshot_section *const state_sections[];
