/* Adds up the counters of the loops, the reply cache and the wait queues. */
#include "rpc/stats/stats.h"

#include "rpc/gss/gss.h"
#include "rpc/proto/drc.h"
#include "rpc/sched/thread.h"

static void add_loop(struct rpc_stats *sum, const struct loop_stats *loop)
{
	for (size_t kind = 0; kind < XPRT_KINDS; kind++) {
		sum->calls[kind] += loop->calls[kind];
		sum->deferred[kind] += loop->deferred[kind];
		sum->bytes_in[kind] += loop->bytes_in[kind];
		sum->bytes_out[kind] += loop->bytes_out[kind];
	}
	sum->requests += loop->requests;
	sum->bad_calls += loop->bad_calls;
	sum->hand_offs += loop->hand_offs;
	for (size_t program = 0; program < RPC_MAX_PROGRAMS; program++) {
		for (size_t proc = 0; proc < RPC_MAX_PROCS; proc++)
			sum->procs[program][proc] += loop->procs[program][proc];
		for (size_t bucket = 0; bucket < RPC_LATENCY_BUCKETS; bucket++)
			sum->latency[program][bucket] += loop->latency[program][bucket];
		sum->latency_ns[program] += loop->latency_ns[program];
	}
}

void rpc_stats_read(struct rpc_stats *stats)
{
	struct drc_stats drc = drc_stats_read();

	*stats = (struct rpc_stats){ .threads = thread_count(), .memory_used = rpc_budget_used() };
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		add_loop(stats, rpc_loop_stats(rpc_loop_at(i)));
	for (enum xprt_kind kind = 0; kind < XPRT_KINDS; kind++)
		stats->connections[kind] = xprt_connections(kind);
	stats->busy_threads = rpc_busy_threads();
	stats->reply_cache_hits = drc.hits;
	stats->reply_cache_entries = drc.entries;
	stats->gss_contexts = rpcsec_context_count();
}

/* Reasons are listed newest first. Counting from the far end keeps an index fixed as more come. */
bool wait_stats_read(unsigned int index, struct wait_stats *stats)
{
	const struct wait_reason *reason = wait_reason_after(NULL), *ahead = reason;

	for (unsigned int i = 0; ahead && i < index; i++)
		ahead = wait_reason_after(ahead);
	if (!ahead)
		return false;
	while ((ahead = wait_reason_after(ahead)))
		reason = wait_reason_after(reason);
	*stats = (struct wait_stats){ reason->name, reason->waits, reason->timeouts,
				      reason->waiting };
	return true;
}
