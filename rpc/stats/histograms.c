/* Each loop has a table, to which only its driver adds. Nothing ever leaves one. */
#include "rpc/stats/histograms.h"

#include "rpc/stats/call_info.h"

enum {
	SLOT_BITS = 12,
	SLOTS = 1 << SLOT_BITS,
	MAX_PROBES = 16,
};

struct series {
	uint64_t subject;
	const char *program, *operation;
	counter_t buckets[RPC_LATENCY_BUCKETS], sum_ns;
};

static struct series_table {
	struct series *_Atomic slots[SLOTS];
	struct series others;
} * tables;

static struct series *series_for(struct series_table *table, const struct rpc_activity *activity)
{
	uint64_t subject = activity->subject;
	const char *program = activity->program, *operation = activity->operation;
	uint64_t first = (subject + (uintptr_t)operation) * HASH_GOLDEN >> (64 - SLOT_BITS);

	for (size_t probe = 0; probe < MAX_PROBES; probe++) {
		struct series *_Atomic *slot = &table->slots[(first + probe) % SLOTS];
		struct series *series = *slot;

		if (!series && (series = alloc_cacheline(sizeof(*series)))) {
			series->subject = subject;
			series->program = program;
			series->operation = operation;
			*slot = series;
		}
		if (series && series->subject == subject && series->program == program &&
		    series->operation == operation)
			return series;
	}
	return &table->others;
}

static void count_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	struct series *series;
	int64_t ns;

	if (!req->activity.subject)
		return;
	series = series_for(&tables[rpc_req_loop_index(req)], &req->activity);
	ns = clock_ns() - req->arrived_ns;
	ns = MAX(ns, 1);
	counter_add(&series->buckets[latency_bucket(ns)], 1);
	counter_add(&series->sum_ns, ns);
}

int rpc_histograms_start(void)
{
	tables = alloc_cacheline(rpc_loop_count() * sizeof(*tables));
	return tables ? rpc_observe_calls(count_call) : -ENOMEM;
}

static int by_key(const void *left, const void *right)
{
	const struct series *a = *(const struct series *const *)left;
	const struct series *b = *(const struct series *const *)right;

	if (a->subject != b->subject)
		return a->subject < b->subject ? -1 : 1;
	return strcmp(a->program ?: "", b->program ?: "")
		       ?: strcmp(a->operation ?: "", b->operation ?: "");
}

static size_t gather(const struct series **all)
{
	size_t count = 0;

	for (const struct series_table *table = tables; table < tables + rpc_loop_count();
	     table++) {
		for (size_t i = 0; i < SLOTS; i++) {
			all[count] = table->slots[i];
			count += all[count] != NULL;
		}
		if (table->others.sum_ns)
			all[count++] = &table->others;
	}
	qsort(all, count, sizeof(const struct series *), by_key);
	return count;
}

static void add_series(struct rpc_histogram *sum, const struct series *series)
{
	sum->subject = series->subject;
	sum->program = series->program;
	sum->operation = series->operation;
	for (size_t i = 0; i < RPC_LATENCY_BUCKETS; i++)
		sum->buckets[i] += series->buckets[i];
	sum->sum_ns += series->sum_ns;
}

ssize_t rpc_histograms_read(struct rpc_histogram **histograms)
{
	const struct series **all =
		calloc((size_t)rpc_loop_count() * (SLOTS + 1), sizeof(const struct series *));
	size_t found = all ? gather(all) : 0, count = 0;

	*histograms = all ? calloc(found + 1, sizeof(**histograms)) : NULL;
	for (size_t i = 0; *histograms && i < found; i++) {
		count += i == 0 || by_key(&all[i - 1], &all[i]) != 0;
		add_series(&(*histograms)[count - 1], all[i]);
	}
	free(all);
	return *histograms ? (ssize_t)count : -ENOMEM;
}
