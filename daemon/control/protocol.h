/*
 * What rnfsctl and the daemon say over the control socket.
 *
 * The client sends a command and its arguments, each ending in a NUL (paths need not be UTF-8),
 * and shuts down its side. The daemon answers with one JSON object and closes:
 *
 *   ok        whether the command succeeded
 *   messages  [{ level, text }], for standard error
 *   result    what --json prints
 *   text      what is printed otherwise; if absent, the result is printed as names and values
 *
 * A command that follows the server first sends any number of objects in which "more" is true. Each
 * holds messages, or one item's result and its line of text. The client ends it by closing.
 */
#pragma once

#include "daemon/config/control_path.h"

/* To add a command, add a row, and define its handler in daemon/control/. */
/* clang-format off */
#define CONTROL_COMMANDS(ROW) \
	/*  name, handler, fewest and most arguments, their names, summary */ \
	ROW("status", command_status, 0, 0, "", "listeners, exports, grace and busy threads") \
	ROW("stats", command_stats, 0, 0, "", "counters since the start") \
	ROW("top", command_top, 0, 4, "[--by KEYS] [SECS [COUNT]]", "load by client, user, export, file, operation") \
	ROW("trace", command_trace, 0, 1, "[ADDRESS]", "each call as it ends, and where its time went") \
	ROW("requests", command_requests, 0, 1, "[ADDRESS]", "unanswered calls, and what they wait for") \
	ROW("limit", command_limit, 0, 5, "[KIND NAME RATE...|off]", "slow a client, user or export for a while") \
	ROW("rdma", command_rdma, 0, 0, "", "RDMA connections: device, fabric and limits") \
	ROW("clients", command_clients, 0, 0, "", "NFSv4 clients, and NFSv3 clients that lock") \
	ROW("locks", command_locks, 0, 1, "[PATH]", "who holds or waits for a lock") \
	ROW("opens", command_opens, 0, 1, "[PATH]", "who has a file open") \
	ROW("audit", command_audit, 0, 1, "[PATH]", "follow the audit log") \
	ROW("delegations", command_delegations, 0, 1, "[PATH]", "who has a delegation") \
	ROW("evict", command_evict, 1, 1, "ID|HOST", "take a dead client's opens and locks") \
	ROW("reload", command_reload, 0, 1, "[--dry-run]", "read the files again; all or nothing") \
	ROW("upgrade", command_upgrade, 0, 0, "", "hand over to the installed rnfsd, with no outage") \
	ROW("pause", command_pause, 1, 1, "PATH", "have clients wait, so that a disk can be unmounted") \
	ROW("resume", command_resume, 1, 2, "[--force] PATH", "serve a paused disk again") \
	ROW("exportfs", command_exportfs, 2, CONTROL_MAX_WORDS, "[-afiorsuv] [HOST:/PATH]...", "list or change exports") \
	ROW("explain", command_explain, 2, 3, "HOST PATH [FLAVOR]", "whether a client may mount, why, and how") \
	ROW("log-level", command_log_level, 0, 1, "[LEVEL]", "show it, or set error, warning, info or debug")
/* clang-format on */

/* Whether `rnfsd --offline` answers @command. */
static inline bool control_works_offline(const char *command)
{
	return strcmp(command, "explain") == 0 || strcmp(command, "exportfs") == 0;
}

enum {
	CONTROL_MAX_REQUEST = 1024 * 1024,
	CONTROL_MAX_WORDS = 16384,
};
