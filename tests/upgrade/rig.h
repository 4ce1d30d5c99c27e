/* What the tests of upgrades share. */
#pragma once

#include "tests/harness/harness.h"

/* Fails unless the server is out of grace, and has never said that it was in it. */
void assert_no_grace(void);

/* Whether this process could have an exclusive lock on all of the file. It keeps none. */
bool is_unlocked(const char *path);

/* A new client's open of a new file, all of which it has locked. */
struct v4_file *locked_file(uint32_t minor, const char *name);

/* The process that is serving. */
pid_t serving_pid(void);
bool has_ended(pid_t pid);
void await_end(pid_t pid);

/* Restarts the daemon from a copy of the build, which is "bin" in the scratch directory. */
void run_from_copy(void);

/* Runs `rnfsctl upgrade`, and returns whether it succeeded. Its output is in "answer". */
bool try_upgrade(void);
