/*
 * The CM thread: one thread that makes every librdmacm call and every slow verbs call.
 *
 * librdmacm talks to the kernel by write(), which the kernel accepts only from a thread that still
 * has the very credentials with which the descriptor was opened. Loop drivers take on each
 * caller's identity, so they cannot; the CM thread inherits the main thread's and never changes
 * them. It may also wait for an adapter's firmware without delaying anyone's calls.
 */
#pragma once

#include <event2/event.h>

#include "rpc/sched/loop.h"

/* Main thread. Does nothing if it is running. */
int rdma_cm_thread_start(void);

struct event_base *rdma_cm_thread_base(void);

/* As rpc_loop_post(). */
void rdma_cm_thread_post(struct rpc_task *task, void (*run)(struct rpc_task *));

/* Has the CM thread call @fn, and waits for that. Does nothing if it was never started. */
void rdma_cm_thread_call(void (*fn)(void *arg), void *arg);

/* Makes @fd non-blocking, and calls @ready whenever it is readable. NULL and errno on failure. */
struct event *rdma_watch(struct event_base *base, int fd, event_callback_fn ready, void *arg);
