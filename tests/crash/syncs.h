/*
 * Meddling with the daemon's syncs, through the library built from preload/syncs.c. Besides what is
 * here, a sync waits at GATE_SYNC and heeds FAIL_NEXT_SYNC, on any file system.
 */
#pragma once

#include "tests/harness/gate.h"

/* While this file exists, syncs succeed and do nothing. */
#define SKIP_SYNCS "/run/skip-syncs"

/* While this file exists, each sync takes 8 ms longer. */
#define SLOW_SYNCS "/run/slow-syncs"

/* While this file exists, each sync adds a byte to it. */
#define COUNT_SYNCS "/run/count-syncs"

/* The sync that FAIL_NEXT_SYNC has struck waits here, and no other does. */
#define GATE_FAILED_SYNC "/run/gate-failed-sync"

/* For the programs that this one starts from now on. */
void syncs_preload(void);

/* Counts the syncs that begin from now on. */
void syncs_start_counting(void);
size_t syncs_counted(void);
