/* One sample of `rnfsctl top`: the traffic of the next few seconds, by client and export. */
#include <stdlib.h>

#include "daemon/control/control.h"
#include "daemon/service/service.h"
#include "nfs/common/export_set.h"
#include "nfs/nfs.h"
#include "rpc/stats/traffic.h"

#define MIN_SECONDS 0.1
#define MAX_SECONDS 60.0

struct export_name {
	uint64_t id;
	const char *path;
};

struct sample {
	double seconds;
	struct export_name *names; /* sorted by id */
	size_t nnames;
};

static int by_id(const void *left, const void *right)
{
	const struct export_name *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static int busiest_first(const void *left, const void *right)
{
	const struct rpc_traffic *a = left, *b = right;

	return (a->calls < b->calls) - (a->calls > b->calls);
}

static bool name_exports(struct sample *sample, const struct exports_table *table)
{
	sample->names = calloc(table->count + 1, sizeof(*sample->names));
	if (!sample->names)
		return false;
	sample->nnames = table->count;
	for (size_t i = 0; i < table->count; i++)
		sample->names[i] = (struct export_name){ nfs_export_id(&table->exports[i]),
							 table->exports[i].path };
	qsort(sample->names, sample->nnames, sizeof(*sample->names), by_id);
	return true;
}

static json_t *show_row(FILE *text, const struct sample *sample, const struct rpc_traffic *row)
{
	const struct export_name key = { .id = row->subject };
	const struct export_name *name =
		bsearch(&key, sample->names, sample->nnames, sizeof(key), by_id);
	struct addr_text client = { "others" };

	if (row->client.sa.sa_family != AF_UNSPEC)
		client = addr_host(&row->client);
	fprintf(text, "%-24s %10.0f %10.2f %10.2f  ", client.text,
		(double)row->calls / sample->seconds, (double)row->bytes_in / MiB / sample->seconds,
		(double)row->bytes_out / MiB / sample->seconds);
	exports_print_word(name ? name->path : "-", text);
	fputc('\n', text);
	return json_pack("{ss so sI sI sI}", "client", client.text, "export",
			 name ? json_text(name->path) : json_null(), "calls",
			 (json_int_t)row->calls, "bytes_in", (json_int_t)row->bytes_in, "bytes_out",
			 (json_int_t)row->bytes_out);
}

static void show(struct command *command, const struct sample *sample, struct rpc_traffic *rows,
		 size_t count)
{
	json_t *list = json_array();

	qsort(rows, count, sizeof(*rows), busiest_first);
	fprintf(command->text, "%-24s %10s %10s %10s  %s\n", "CLIENT", "CALLS/S", "MIB/S IN",
		"MIB/S OUT", "EXPORT");
	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, show_row(command->text, sample, &rows[i]));
	json_object_update_new(command->result,
			       json_pack("{sf so}", "seconds", sample->seconds, "traffic", list));
}

bool command_top(struct command *command)
{
	const char *seconds = command->argc > 1 ? command->argv[1] : "1";
	struct exports_table *table;
	struct rpc_traffic *rows;
	ssize_t count;
	char *end;
	bool good;
	struct sample sample = { .seconds = strtod(seconds, &end) };

	if (*end || !(sample.seconds >= MIN_SECONDS && sample.seconds <= MAX_SECONDS))
		return report(&command->to_caller, LOG_ERR,
			      "bad interval \"%s\"; give seconds, from %g to %g", seconds,
			      MIN_SECONDS, MAX_SECONDS);
	count = rpc_traffic_watch((unsigned int)(sample.seconds * 1000), &rows);
	table = service_exports();
	good = count >= 0 && name_exports(&sample, table);
	if (good)
		show(command, &sample, rows, count);
	free(sample.names);
	free(rows);
	exports_free(table);
	return good || report(&command->to_caller, LOG_ERR, "out of memory");
}
