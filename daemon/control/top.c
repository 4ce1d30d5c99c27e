/* One sample of `rnfsctl top`: the traffic of the next few seconds. Its words are SECONDS KEYS. */
#include <inttypes.h>

#include "daemon/control/calls.h"
#include "rpc/stats/traffic.h"

#define MIN_SECONDS    0.1
#define MAX_SECONDS    60.0
#define BYTES_PER_CALL (8 * KiB) /* Moving this much takes about as long as a small call. */

/* In the order of enum rpc_traffic_keys. */
static const char *const key_names[] = { "client", "user", "operation", "export", "file" };

struct sample {
	double seconds;
	enum rpc_traffic_keys keys;
	struct export_names names;
	FILE *text;
};

static uint64_t load_of(const struct rpc_traffic *row)
{
	return row->calls + row->waiting + (row->bytes_in + row->bytes_out) / BYTES_PER_CALL;
}

static int busiest_first(const void *left, const void *right)
{
	return (load_of(left) < load_of(right)) - (load_of(left) > load_of(right));
}

static void print_keys(const struct sample *sample, const char *client, const char *user,
		       const char *operation)
{
	if (sample->keys & TRAFFIC_BY_CLIENT)
		fprintf(sample->text, "%-24s ", client);
	if (sample->keys & TRAFFIC_BY_USER)
		fprintf(sample->text, "%-10s ", user);
	if (sample->keys & TRAFFIC_BY_OPERATION)
		fprintf(sample->text, "%-18s ", operation);
}

static void print_heading(const struct sample *sample)
{
	print_keys(sample, "CLIENT", "USER", "OPERATION");
	fprintf(sample->text, "%8s %9s %9s %8s %8s %7s %-16s", "CALLS/S", "MIB/S IN", "MIB/S OUT",
		"MEAN MS", "MAX MS", "WAITING", "HELD BY");
	if (sample->keys & (TRAFFIC_BY_EXPORT | TRAFFIC_BY_FILE))
		fputs(sample->keys & TRAFFIC_BY_FILE ? " FILE" : " EXPORT", sample->text);
	fputc('\n', sample->text);
}

static double mean_ms(const struct rpc_traffic *row, int64_t sum_ns)
{
	return row->calls ? ms_from_ns(sum_ns) / (double)row->calls : 0;
}

static struct addr_text client_of(const struct rpc_traffic_key *key)
{
	return key->client.sa.sa_family == AF_UNSPEC ? (struct addr_text){ "others" }
						     : addr_host(&key->client);
}

static void print_row(const struct sample *sample, const struct rpc_traffic *row,
		      const struct call_place *place)
{
	const struct rpc_traffic_key *key = &row->key;

	print_keys(sample, client_of(key).text,
		   key->is_others ? "others" : call_user_word(key->user).text,
		   call_operation_word(key->program, key->operation).text);
	fprintf(sample->text, "%8.0f %9.2f %9.2f %8.2f %8.2f %7" PRIu64 " %-16s",
		(double)row->calls / sample->seconds, (double)row->bytes_in / MiB / sample->seconds,
		(double)row->bytes_out / MiB / sample->seconds, mean_ms(row, row->total_ns),
		ms_from_ns(row->longest_ns), row->waiting, row->held_by ?: "-");
	if (sample->keys & (TRAFFIC_BY_EXPORT | TRAFFIC_BY_FILE)) {
		fputc(' ', sample->text);
		if (key->is_others)
			fputs("others", sample->text);
		else
			call_place_print(place, sample->text);
	}
	fputc('\n', sample->text);
}

static json_t *describe_keys(enum rpc_traffic_keys keys, const struct rpc_traffic_key *key,
			     const struct call_place *place)
{
	json_t *object = keys & TRAFFIC_BY_FILE ? describe_place(place) : json_object();

	if (keys & TRAFFIC_BY_CLIENT)
		json_object_set_new(object, "client", json_string(client_of(key).text));
	if (keys & TRAFFIC_BY_USER)
		json_object_set_new(object, "user",
				    json_user(key->is_others ? RPC_NO_USER : key->user));
	if (keys & TRAFFIC_BY_OPERATION)
		json_object_update_new(object, json_pack("{ss? ss?}", "program", key->program,
							 "operation", key->operation));
	if (keys & TRAFFIC_BY_EXPORT)
		json_object_set_new(object, "export", json_text_or_null(place->export));
	return object;
}

static json_t *show_row(struct sample *sample, const struct rpc_traffic *row)
{
	struct call_place place;
	json_t *object;

	call_place_find(&place, &sample->names, row->key.subject, row->key.device, row->key.inode);
	print_row(sample, row, &place);
	object = describe_keys(sample->keys, &row->key, &place);
	json_object_update_new(
		object,
		json_pack("{sI sI sI sf sf sf ss? sI}", "calls", (json_int_t)row->calls, "bytes_in",
			  (json_int_t)row->bytes_in, "bytes_out", (json_int_t)row->bytes_out,
			  "mean_ms", mean_ms(row, row->total_ns), "max_ms",
			  ms_from_ns(row->longest_ns), "mean_held_ms", mean_ms(row, row->held_ns),
			  "held_by", row->held_by, "waiting", (json_int_t)row->waiting));
	return object;
}

static void show(struct command *command, struct sample *sample, struct rpc_traffic *rows,
		 size_t count)
{
	json_t *list = json_array();

	qsort(rows, count, sizeof(*rows), busiest_first);
	describe_trouble(command);
	print_heading(sample);
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, show_row(sample, &rows[i]));
	json_object_update_new(command->result,
			       json_pack("{sf so}", "seconds", sample->seconds, "traffic", list));
}

static bool parse_keys(struct command *command, char *list, enum rpc_traffic_keys *keys)
{
	*keys = 0;
	for (const char *name; (name = strsep(&list, ","));) {
		size_t i = 0;

		while (i < ARRAY_SIZE(key_names) && strcmp(key_names[i], name) != 0)
			i++;
		if (i == ARRAY_SIZE(key_names))
			return report(&command->to_caller, LOG_ERR,
				      "cannot count by \"%s\"; use client, user, export, file or "
				      "operation, with commas between them",
				      name);
		*keys |= 1U << i;
	}
	return true;
}

bool command_top(struct command *command)
{
	const char *seconds = command->argc > 1 ? command->argv[1] : "1";
	struct rpc_traffic *rows;
	ssize_t count;
	char *end;
	struct sample sample = {
		.seconds = strtod(seconds, &end),
		.keys = TRAFFIC_BY_CLIENT | TRAFFIC_BY_EXPORT,
		.text = command->text,
	};

	if (*end || !(sample.seconds >= MIN_SECONDS && sample.seconds <= MAX_SECONDS))
		return report(&command->to_caller, LOG_ERR,
			      "bad interval \"%s\"; give seconds, from %g to %g", seconds,
			      MIN_SECONDS, MAX_SECONDS);
	if (command->argc > 2 && !parse_keys(command, command->argv[2], &sample.keys))
		return false;
	count = rpc_traffic_watch((unsigned int)(sample.seconds * 1000), sample.keys, &rows);
	if (count < 0)
		return report(&command->to_caller, LOG_ERR, "out of memory");
	show(command, &sample, rows, count);
	export_names_free(&sample.names);
	free(rows);
	return true;
}
