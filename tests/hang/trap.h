/*
 * Hangs the daemon's system calls on one file system, from a chosen one onwards.
 *
 * A seccomp filter passes every system call that names a file to a supervisor process, which looks
 * at its descriptors and paths and simply does not answer. So the test needs no list of the places
 * in which the daemon can block, and works on any build of it.
 */
#pragma once

#include "tests/client/expect.h"

/* Before any thread or daemon is started: the filter is inherited. */
void trap_install(void);

/*
 * Counts the calls of process @pid on the file system of @path, and hangs the @nth, from 1. With a
 * @name, which must be a string literal, only that system call counts.
 */
void trap_arm(pid_t pid, const char *path, const char *name, unsigned int nth);

/* The name of the system call that hangs, or NULL if the count has not been reached. */
const char *trap_caught(void);

/* Hangs every later call on that file system too. */
void trap_widen(void);

/* Whether no call has been counted for @ms. */
bool trap_is_quiet(int64_t ms);

/*
 * Whether the supervisor has let the calls go by itself, because the test has not called this or
 * trap_arm() for a long time. It means that whatever the test did last was stalled by the hang.
 */
bool trap_overdue(void);

/* Lets all calls go, now and until the next trap_arm(). */
void trap_release(void);
