/* Local files and programs, and data to fill files with. Any error fails the test. */
#pragma once

#include <sys/stat.h>

#include "tests/client/expect.h"

/* A new directory under $TMPDIR or /var/tmp, which anyone may search. Free the name. */
char *local_scratch(void);
void local_remove_tree(const char *path);

/* These set @mode exactly, whatever the umask. */
void local_mkdir(const char *path, mode_t mode);
void local_write(const char *path, struct slice content, mode_t mode);

/* The content, followed by a NUL that is not counted. Free its data. */
struct buffer local_read(const char *path);

/* Follows no symbolic link. */
struct stat local_stat(const char *path);
bool local_exists(const char *path);
bool local_holds(const char *path, struct slice content);
bool local_mentions(const char *path, const char *phrase);

/* Starts a program from $PATH; local_run() also waits for it to succeed. */
pid_t local_start(const char *const argv[]);
void local_run(const char *const argv[]);

/* A small generator (SplitMix64), so that a seed means the same everywhere. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t limit);
void random_fill(uint64_t *state, void *data, size_t len);

/* $SEED if set, else a constant. Prints it. */
uint64_t random_seed(void);
