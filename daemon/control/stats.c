/* `rnfsctl stats`: every counter, as JSON. */
#include "daemon/control/control.h"
#include "daemon/service/counters.h"
#include "daemon/service/statuses.h"

static void set_count(json_t *object, const char *name, uint64_t count)
{
	json_object_set_new(object, name, json_integer((json_int_t)count));
}

/* Borrowed from @parent. If memory is out it is NULL, which jansson takes as a failed call. */
static json_t *add_object(json_t *parent, const char *name)
{
	json_object_set_new(parent, name, json_object());
	return json_object_get(parent, name);
}

static void add_procs(json_t *procs, const struct rpc_stats *stats)
{
	const struct rpc_program *program;

	for (unsigned int i = 0; (program = rpc_program_at(i)); i++) {
		json_t *counts = add_object(procs, program->name);

		for (uint32_t proc = 0; proc < program->nprocs; proc++)
			if (program->procs[proc].name)
				set_count(counts, program->procs[proc].name, stats->procs[i][proc]);
	}
}

static void add_operations(json_t *operations)
{
	struct nfs4_op_stats stats;

	for (unsigned int i = 0; nfs4_op_stats_read(i, &stats); i++)
		set_count(operations, stats.name, stats.runs);
}

static void add_upcalls(json_t *upcalls)
{
	struct upcall_stats stats;

	for (unsigned int i = 0; upcall_stats_read(i, &stats); i++) {
		json_t *cache = add_object(upcalls, stats.name);

		set_count(cache, "upcalls", stats.upcalls);
		set_count(cache, "timeouts", stats.timeouts);
		set_count(cache, "entries", stats.entries);
	}
}

static void add_waits(json_t *waits)
{
	struct wait_stats stats;

	for (unsigned int i = 0; wait_stats_read(i, &stats); i++) {
		json_t *reason = add_object(waits, stats.reason);

		set_count(reason, "waits", stats.waits);
		set_count(reason, "timeouts", stats.timeouts);
		set_count(reason, "waiting", stats.waiting);
	}
}

static void add_error(const char *status, uint64_t count, void *errors)
{
	if (count)
		set_count(errors, status, count);
}

bool command_stats(struct command *command)
{
	const struct counter *counter;
	struct counters counters;

	counters_read(&counters);
	counters_take_census(&counters);
	for (unsigned int i = 0; (counter = counter_at(i)); i++) {
		const uint64_t *values = counter_values(counter, &counters);
		json_t *by_transport;

		if (!(counter->flags & COUNTER_BY_TRANSPORT)) {
			set_count(command->result, counter->name, values[0]);
			continue;
		}
		by_transport = add_object(command->result, counter->name);
		for (enum xprt_kind kind = 0; kind < XPRT_KINDS; kind++)
			set_count(by_transport, xprt_kind_name(kind), values[kind]);
	}
	error_counts_each(add_error, add_object(command->result, "errors"));
	add_upcalls(add_object(command->result, "upcalls"));
	add_waits(add_object(command->result, "waits"));
	add_procs(add_object(command->result, "procs"), &counters.rpc);
	add_operations(add_object(command->result, "nfs4_operations"));
	return true;
}
