/* `rnfsctl trace` and `rnfsctl requests`: single calls, as they end and while they wait. */
#include "daemon/control/calls.h"

#include <inttypes.h>

#include "daemon/control/follow.h"
#include "daemon/service/statuses.h"
#include "daemon/service/trouble.h"
#include "rpc/stats/trace.h"

#define REQUEST_COLUMNS "%-16s %-15s %10s %-18s "

enum {
	MAX_REQUESTS_SHOWN = 1000
};

json_t *json_text_or_null(const char *text)
{
	return text && *text ? json_text(text) : json_null();
}

json_t *json_user(int64_t user)
{
	return user == RPC_NO_USER ? json_null() : json_integer(user);
}

json_t *describe_place(const struct call_place *place)
{
	return json_pack("{so so so}", "export", json_text_or_null(place->export), "file",
			 json_text_or_null(place->file), "inode",
			 place->inode ? json_u64(place->inode) : json_null());
}

static json_t *describe_call(const struct call_info *call, const struct call_place *place)
{
	json_t *object = json_pack(
		"{ss ss sI so ss? ss? sI sf sf sf ss? sf ss? sf}", "client",
		addr_host(&call->client).text, "transport", xprt_kind_name(call->transport), "xid",
		(json_int_t)call->xid, "user", json_user(call->user), "program", call->program,
		"operation", call->operation, "bytes_in", (json_int_t)call->bytes_in, "total_ms",
		ms_from_ns(call->total_ns), "queued_ms", ms_from_ns(call->queued_ns), "held_ms",
		ms_from_ns(call->held_ns), "held_by", call->held_by, "waited_ms",
		ms_from_ns(call->waited_ns), "waited_for", call->waited_for, "running_ms",
		ms_from_ns(call_running_ns(call)));

	json_object_update_new(object, describe_place(place));
	return object;
}

struct viewer {
	struct command *command;
	struct export_names names;
	union net_addr client; /* AF_UNSPEC for all */
};

static void show_trouble(const struct trouble *trouble, void *arg)
{
	struct viewer *viewer = arg;
	struct command *command = viewer->command;

	fputs("trouble    ", command->text);
	trouble_print(trouble, &viewer->names, command->text);
	fputc('\n', command->text);
	json_array_append_new(
		json_object_get(command->result, "trouble"),
		json_pack("{ss so sI}", "kind", trouble_kind_name(trouble->kind), "export",
			  json_text_or_null(export_name(&viewer->names, trouble->subject)),
			  "seconds", (json_int_t)(clock_ms() - trouble->since_ms) / 1000));
}

void describe_trouble(struct command *command)
{
	struct viewer viewer = { .command = command };

	json_object_set_new(command->result, "trouble", json_array());
	troubles_each(show_trouble, &viewer);
	export_names_free(&viewer.names);
}

static bool choose_client(struct viewer *viewer)
{
	struct command *command = viewer->command;

	return command->argc == 1 || addr_parse(command->argv[1], &viewer->client) ||
	       report(&command->to_caller, LOG_ERR,
		      "\"%s\" is not an address; give the client's, as in 192.0.2.1",
		      command->argv[1]);
}

static bool is_chosen(const struct viewer *viewer, const struct call_info *call)
{
	return viewer->client.sa.sa_family == AF_UNSPEC ||
	       slice_equal(addr_bytes(&viewer->client), addr_bytes(&call->client));
}

static const struct rpc_trace_record *record_of(struct slice bytes)
{
	return (const void *)bytes.data;
}

static bool wants_call(struct slice bytes, void *viewer)
{
	return is_chosen(viewer, &record_of(bytes)->call);
}

static void print_ended(const struct rpc_trace_record *record, const struct call_place *place,
			const char *status, FILE *out)
{
	const struct call_info *call = &record->call;
	struct tm time;

	localtime_r(&record->ended_at.tv_sec, &time);
	fprintf(out, "%02d:%02d:%02d.%03ld %s uid %s %s ", time.tm_hour, time.tm_min, time.tm_sec,
		record->ended_at.tv_nsec / NS_PER_MS, addr_host(&call->client).text,
		call_user_word(call->user).text,
		call_operation_word(call->program, call->operation).text);
	call_place_print(place, out);
	fprintf(out, ": %s, %zu bytes in, %zu out, ", status, call->bytes_in, call->bytes_out);
	call_times_print(call, out);
}

static void show_ended(struct slice bytes, void *arg)
{
	const struct rpc_trace_record *record = record_of(bytes);
	const struct call_info *call = &record->call;
	const char *status = call->outcome ?: status_name(call->status);
	struct viewer *viewer = arg;
	struct call_place place;
	char *line = NULL;
	size_t len;
	FILE *out = open_memstream(&line, &len);
	json_t *object;

	if (!out)
		return;
	call_place_find(&place, &viewer->names, call->subject, call->device, call->inode);
	print_ended(record, &place, status, out);
	fclose(out);
	object = describe_call(call, &place);
	json_object_update_new(
		object, json_pack("{sf ss sI}", "time",
				  (double)record->ended_at.tv_sec +
					  (double)record->ended_at.tv_nsec / NS_PER_S,
				  "status", status, "bytes_out", (json_int_t)call->bytes_out));
	command_emit(viewer->command, object, line ?: "");
	free(line);
}

bool command_trace(struct command *command)
{
	struct viewer viewer = { .command = command };
	struct feed_follower follower = { .wants = wants_call,
					  .take = show_ended,
					  .context = &viewer };
	bool good = choose_client(&viewer) &&
		    command_follow(command, &rpc_trace_feed, &follower,
				   command->argc > 1 ? command->argv[1] : "every client");

	export_names_free(&viewer.names);
	return good;
}

struct backlog {
	struct viewer viewer;
	uint64_t total;
	size_t count;
	int64_t least_ns; /* A younger call would not be shown. */
	struct call_info calls[2 * MAX_REQUESTS_SHOWN];
};

static int oldest_first(const void *left, const void *right)
{
	const struct call_info *a = left, *b = right;

	return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

static void keep_oldest(struct backlog *backlog)
{
	qsort(backlog->calls, backlog->count, sizeof(*backlog->calls), oldest_first);
	if (backlog->count > MAX_REQUESTS_SHOWN) {
		backlog->count = MAX_REQUESTS_SHOWN;
		backlog->least_ns = backlog->calls[MAX_REQUESTS_SHOWN].total_ns;
	}
}

static void collect(const struct call_info *call, void *arg)
{
	struct backlog *backlog = arg;

	if (!is_chosen(&backlog->viewer, call))
		return;
	backlog->total++;
	if (call->total_ns >= backlog->least_ns)
		backlog->calls[backlog->count++] = *call;
	if (backlog->count == ARRAY_SIZE(backlog->calls))
		keep_oldest(backlog);
}

static json_t *show_waiting(struct viewer *viewer, const struct call_info *call)
{
	FILE *text = viewer->command->text;
	struct call_place place;
	json_t *object;

	call_place_find(&place, &viewer->names, call->subject, call->device, call->inode);
	fprintf(text, "%9.3f " REQUEST_COLUMNS, ms_from_ns(call->total_ns) / 1000,
		call->waiting_for, addr_host(&call->client).text, call_user_word(call->user).text,
		call_operation_word(call->program, call->operation).text);
	call_place_print(&place, text);
	fputc('\n', text);
	object = describe_call(call, &place);
	json_object_set_new(object, "waiting_for", json_string(call->waiting_for));
	return object;
}

static void show_backlog(struct command *command, struct backlog *backlog)
{
	json_t *list = json_array();

	rpc_calls_each(0, collect, backlog);
	keep_oldest(backlog);
	describe_trouble(command);
	fprintf(command->text, "%9s " REQUEST_COLUMNS "FILE\n", "SECONDS", "WAITING FOR", "CLIENT",
		"USER", "OPERATION");
	for (size_t i = 0; i < backlog->count; i++)
		json_array_append_new(list, show_waiting(&backlog->viewer, &backlog->calls[i]));
	if (backlog->total > backlog->count)
		fprintf(command->text, "and %" PRIu64 " younger calls\n",
			backlog->total - backlog->count);
	json_object_update_new(
		command->result,
		json_pack("{sI so}", "total", (json_int_t)backlog->total, "requests", list));
}

bool command_requests(struct command *command)
{
	struct backlog *backlog = calloc(1, sizeof(*backlog));
	bool good;

	if (!backlog)
		return report(&command->to_caller, LOG_ERR, "out of memory");
	backlog->viewer.command = command;
	good = choose_client(&backlog->viewer);
	if (good)
		show_backlog(command, backlog);
	export_names_free(&backlog->viewer.names);
	free(backlog);
	return good;
}
