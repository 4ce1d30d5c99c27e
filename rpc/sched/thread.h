/* Threads. */
#pragma once

/*
 * Starts a detached thread that takes no signals. Like any new thread, it has the credentials of
 * the one that made it.
 */
int thread_spawn(void *(*fn)(void *arg), void *arg);
