/*
 * The fuzz targets. Each feeds its inputs to the real daemon, which runs on threads of this process
 * so that libFuzzer sees its coverage. They run only inside tests/fuzz/jail.
 *
 * A finding is a sanitizer's report, a failed assertion, or a failed expect() in these files.
 */
#pragma once

#include "tests/client/local.h"

struct fuzz_target {
	const char *name;
	void (*start)(void);
	void (*run)(struct slice input);
	bool is_script; /* see script.h */
};

/* Fails outside the jail. */
const struct fuzz_target *fuzz_target_named(const char *name);

/* Set while the seeds run: each must then get the answers that it says it will. */
extern bool fuzz_strict;

/*
 * corpus.c. A file of inputs has one on each line, with \n, \\ and \xNN for what is not printable.
 * A line that starts with a tab continues the one before, and one that starts with # is a comment.
 */
void corpus_each(const char *path, void (*visit)(struct slice input, void *arg), void *arg);
void corpus_print(struct slice input);

/* mutate.c. Each changes the text in @data, which has room for @max bytes, and returns its length.
 */
size_t mutate_words(uint8_t *data, size_t len, size_t max, struct slice donor, uint64_t *seed);
size_t mutate_graft(uint8_t *data, size_t len, size_t max, struct slice donor, uint64_t *seed);

/* scarce.c. The daemon's @n-th allocation from now fails; 0 is none. Returns whether the last such
 * has. */
bool scarce_fail_nth(long n);

/* stage.c */

#define STAGE_CONTROL "/run/control"
#define STAGE_STATE   "/run/state"

/* Makes the exported directories, and the daemon's configuration. */
void stage_make(void);

/* Returns once the daemon is ready; false if it has refused to start. */
bool stage_start_daemon(void);

/* Both of those. */
void stage_start(void);

/* Drops all clients' state and restores the writable exports. Fails if anything else has changed.
 */
void stage_reset(void);

/* The targets that are more than a script. */
void config_run(struct slice input);
void sealed_start(void);
void sealed_run(struct slice input);
void restart_start(void);
void restart_run(struct slice input);
