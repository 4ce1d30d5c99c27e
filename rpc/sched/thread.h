/* Threads. */
#pragma once

/*
 * Starts a detached thread that takes no signals. Like any new thread, it has the credentials of
 * the one that made it.
 */
int thread_spawn(void *(*fn)(void *arg), void *arg);

/* Runs @fn soon on a pooled thread, where it may block. That thread's credentials are unknown. */
int rpc_run_in_background(void (*fn)(void *arg), void *arg);

/* The pool's threads: drivers of loops, blocked handlers, background work and spares. */
unsigned int thread_count(void);
