/* Starting and stopping the RPC core. Called by the main thread. */
#pragma once

#include "rpc/sched/thread.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

/*
 * Starts the loops. @service is the main thread's event base, made after evthread_use_pthreads();
 * any thread may add timers to it, so its callbacks must never block.
 */
int rpc_start(const struct rpc_settings *settings, struct event_base *service);

/* Starts no more requests, and waits briefly for those under way. The caller then exits. */
void rpc_stop(void);
