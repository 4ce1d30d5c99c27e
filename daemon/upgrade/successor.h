/*
 * Starting from a predecessor's snapshots, in the steps below. All are for the main thread, and do
 * nothing if there is no predecessor. One that fails does not return.
 */
#pragma once

#include "rpc/util/base.h"

/* Before anything is opened. Returns whether a running server is waiting for this one. */
bool successor_begin(void);

/* Once the exports are published, and before the listeners open. It freezes the server. */
void successor_prepare(void);

/* Once the listeners are open. On return, this process is the server. */
void successor_take_over(void);

/* Calls @fn once the predecessor has gone, which may be at once. Call it last. */
void successor_finish(void (*fn)(void));

/* After a failure to start: exits, or if the snapshots came from systemd, starts without them. */
void successor_give_up(void);
