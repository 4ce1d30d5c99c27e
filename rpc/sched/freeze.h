/*
 * Bringing the server to rest, so that its state can be saved or restored.
 *
 * First it drains: the calls that have started run to their end, and the others are held back on
 * their connections. Then the main thread's timers, the loops and the pool of threads stop, and the
 * thread that froze them may use whatever they own.
 */
#pragma once

#include "rpc/util/base.h"

/*
 * Returns NULL once all is at rest. If that takes longer than @timeout_ms, the server goes on, and
 * the result says in words what was still busy. One thread at a time, and not the main thread.
 */
const char *rpc_freeze(int64_t timeout_ms);

/* As rpc_freeze(), for the main thread before it has begun to run its event base. */
const char *rpc_freeze_at_start(int64_t timeout_ms);

void rpc_thaw(void);

/* Whether work that can be cut short should be. Any thread. */
bool rpc_is_draining(void);
