/*
 * The control socket, and the commands behind it (see protocol.h).
 *
 * Only the daemon's own user, and root, can connect. Each command runs on a thread of its own, with
 * the daemon's credentials, and may block.
 */
#pragma once

#include <jansson.h>

#include "daemon/control/protocol.h"
#include "nfs/exports/exports.h"
#include "rpc/util/report.h"

struct command {
	int argc;
	char **argv;		   /* argv[0] is the command's name */
	struct reporter to_caller; /* for the caller's standard error */
	struct reporter to_both;   /* for the caller's standard error and the log */
	json_t *result;		   /* an empty object, to be filled */
	FILE *text;		   /* if written to, the result for people */
	int peer;		   /* the connection, for follow.h */
};

/* Returns whether it succeeded, having reported why not. */
typedef bool command_handler(struct command *command);

#define DECLARE_HANDLER(name, handler, ...) command_handler handler;
CONTROL_COMMANDS(DECLARE_HANDLER)

/* A JSON string of any bytes: if they are not UTF-8, those past ASCII become octal escapes. */
json_t *json_text(const char *text);

/* JSON's integers stop at 2^63 here, so a larger number becomes a string. */
json_t *json_u64(uint64_t value);

/* { path, client, options, file, line } */
json_t *describe_entry(const struct export_config *exp, const struct export_entry *entry);

/* For `rnfsd --offline`, which serves nothing: answers the one command on standard input. */
void control_answer_offline(void);

/* Adds what is paused to the status. */
void describe_pauses(struct command *command);

/* Main thread. Serving does not depend on the socket, so a failure is only logged. */
void control_start(const char *path);
void control_stop(void);

/* Leaves further commands to a successor, and waits for those that are running here. */
void control_hand_over(void);
void control_await_commands(int64_t timeout_ms);
