/* The commands that concern the daemon as a whole. */
#include <unistd.h>

#include "daemon/control/calls.h"
#include "daemon/control/clients.h"
#include "daemon/control/reload.h"
#include "daemon/service/counters.h"
#include "daemon/service/listeners.h"
#include "daemon/service/rpcbind.h"
#include "daemon/service/service.h"
#include "nfs/common/awaited.h"
#include "nfs/fs/fs.h"
#include "rpc/util/log.h"

static json_t *describe_listeners(FILE *text)
{
	const struct listener *listener;
	json_t *list = json_array();

	for (unsigned int i = 0; (listener = listener_at(i)); i++) {
		const char *kind = xprt_kind_name(listener->kind);

		fprintf(text, "listening  %s %s for %s\n", kind,
			addr_endpoint(&listener->addr).text, listener_role(listener));
		json_array_append_new(list, json_pack("{ss ss si sb sb}", "transport", kind,
						      "address", addr_host(&listener->addr).text,
						      "port", addr_port(&listener->addr), "nfs",
						      listener->nfs, "mount", listener->mount));
	}
	return list;
}

static void describe_one_awaited(void *context, const char *path, const char *mount_point)
{
	struct command *command = context;

	fputs("awaited    ", command->text);
	exports_print_word(path, command->text);
	fputs(mount_point ? ": nothing is mounted on " : ": the directory is missing",
	      command->text);
	exports_print_word(mount_point ?: "", command->text);
	fputc('\n', command->text);
	json_array_append_new(json_object_get(command->result, "awaited"),
			      json_pack("{so so}", "path", json_text(path), "mount_point",
					mount_point ? json_text(mount_point) : json_null()));
}

static void describe_load(struct command *command)
{
	json_int_t grace, busy, threads;
	struct counters now;

	counters_read(&now);
	grace = (json_int_t)now.nfs.grace_seconds;
	busy = (json_int_t)now.rpc.busy_threads;
	threads = (json_int_t)now.rpc.threads;
	if (grace)
		fprintf(command->text, "grace      at most %lld s left\n", grace);
	else
		fputs("grace      over\n", command->text);
	describe_awaited_clients(command);
	fprintf(command->text, "threads    %lld busy of %lld\n", busy, threads);
	json_object_update_new(command->result,
			       json_pack("{sI sI sI}", "grace_seconds", grace, "busy_threads", busy,
					 "threads", threads));
}

bool command_status(struct command *command)
{
	struct service_status status = service_status();
	struct exports_table *table = service_exports();
	json_int_t uptime = (clock_ms() - status.started_ms) / 1000;
	const char *level = log_level_name(log_level()), *rpcbind = rpcbind_state();

	fprintf(command->text,
		"rnfsd      " RNFSD_VERSION ", process %d, up %lld s\n"
		"status     %s\n"
		"log level  %s\n"
		"rpcbind    %s\n",
		getpid(), uptime, status.summary, level, rpcbind);
	json_object_set_new(command->result, "awaited", json_array());
	nfs_awaited_each(describe_one_awaited, command);
	fprintf(command->text, "disk reads %s\n",
		fs_uses_io_uring() ? "by io_uring" : "by threads");
	json_object_set_new(command->result, "io_uring", json_boolean(fs_uses_io_uring()));
	describe_pending_settings(command);
	describe_trouble(command);
	describe_pauses(command);
	describe_load(command);
	json_object_update_new(command->result,
			       json_pack("{ss si sI ss sI si sI sI sb ss ss so}", "version",
					 RNFSD_VERSION, "pid", getpid(), "uptime", uptime, "status",
					 status.summary, "exports", (json_int_t)table->count,
					 "refused_lines", table->refused, "reloads",
					 (json_int_t)status.reloads, "failed_reloads",
					 (json_int_t)status.failed_reloads, "last_reload_failed",
					 status.last_reload_failed, "log_level", level, "rpcbind",
					 rpcbind, "listeners", describe_listeners(command->text)));
	exports_free(table);
	return true;
}

bool command_log_level(struct command *command)
{
	int level = command->argc > 1 ? log_level_parse(command->argv[1]) : log_level();

	if (level < 0)
		return report(&command->to_caller, LOG_ERR,
			      "unknown level \"%s\"; use error, warning, info or debug",
			      command->argv[1]);
	log_set_level(level);
	json_object_set_new(command->result, "log_level", json_string(log_level_name(level)));
	fprintf(command->text, "%s\n", log_level_name(level));
	return true;
}
