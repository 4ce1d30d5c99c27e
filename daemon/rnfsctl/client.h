/* rnfsctl's side of the control socket. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum {
	EXIT_USAGE = 2
};

/*
 * Sends the words of @argv to the daemon at @path, and writes its messages to standard error.
 * Returns its reply, or NULL having said why.
 */
json_t *client_call(const char *path, int argc, char **argv);

/* Runs any command, and prints its answer as that comes. Returns the exit status. */
int client_run(const char *path, int argc, char **argv, bool json);

/* Runs the command line of the stock exportfs. Returns the exit status. */
int exportfs_main(const char *path, int argc, char **argv, bool json);

/* Runs `rnfsctl top`. Returns the exit status. */
int top_main(const char *path, int argc, char **argv, bool json);

/* Prints and frees @reply, which may be NULL. Returns the exit status. */
int client_finish(json_t *reply, bool json);
