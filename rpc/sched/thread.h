/* Threads, and what a handler may say about the one that it runs on. */
#pragma once

#include "rpc/util/base.h"

/*
 * Starts a detached thread that takes no signals. Like any new thread, it has the credentials of
 * the one that made it.
 */
int thread_spawn(void *(*fn)(void *arg), void *arg);

/* Runs @fn soon on a pooled thread, where it may block. That thread's credentials are unknown. */
int rpc_run_in_background(void (*fn)(void *arg), void *arg);

/* The pool's threads: drivers of loops, blocked handlers, background work and spares. */
unsigned int thread_count(void);

/*
 * How many threads one export may use for a purpose that has the limit @usual. It is two at most
 * while three quarters of the pool are in use, so that hung exports leave threads for the others.
 */
unsigned int thread_allowance(unsigned int usual);

/* Called by a handler that is about to wait: another thread takes over its loop at once. */
void rpc_will_block(void);

/* The same for a wait that is often short. It keeps the loop, if nobody seems to need that. */
void rpc_will_block_briefly(void);

/* Whether the running handler has its loop to itself, and such waits have lately been short. */
bool rpc_may_keep_loop(void);

/*
 * Called by a handler that is about to copy @bytes. If that is long, other calls are waiting and a
 * processor is idle, another thread takes over the loop, so that one connection can use several.
 */
void rpc_will_copy(size_t bytes);

/* A run of calls on one thread, all of which had arrived when it began. */
struct rpc_batch_epoch {
	int64_t began_ns; /* on clock_ns() */
	uint64_t serial;  /* tells it from an epoch that began within the clock's resolution */
};

/* The calling thread's batch epoch. It is all zero outside a handler. */
struct rpc_batch_epoch rpc_batch_epoch(void);

/* Starts a new batch epoch, for a handler that has done something which later calls must see. */
void rpc_end_batch_epoch(void);
