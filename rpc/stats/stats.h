/* Counters of the RPC core, since start unless they say "now". */
#pragma once

#include "rpc/proto/dispatch.h"
#include "rpc/sched/loop_stats.h"
#include "rpc/upcall/upcall.h"

struct rpc_stats {
	uint64_t calls[XPRT_KINDS];
	uint64_t deferred[XPRT_KINDS]; /* times that a request was parked */
	uint64_t bytes_in[XPRT_KINDS], bytes_out[XPRT_KINDS];
	uint64_t connections[XPRT_KINDS]; /* now; 0 for UDP */
	uint64_t requests;		  /* now: received and not yet freed */
	uint64_t bad_calls;		  /* answered with an RPC error, or not RPC at all */
	uint64_t procs[RPC_MAX_PROGRAMS][RPC_MAX_PROCS]; /* by rpc_program_at() and procedure */
	uint64_t hand_offs;				 /* times that a loop changed thread */
	uint64_t threads;				 /* now: drivers, blocked and spare */
	uint64_t memory_used;				 /* now: bytes drawn from the budget */
	uint64_t reply_cache_hits, reply_cache_entries;
	uint64_t busy_threads; /* now: running a handler, or blocked in one */
	uint64_t gss_contexts; /* now */

	/* From arrival to reply, by program. */
	uint64_t latency[RPC_MAX_PROGRAMS][RPC_LATENCY_BUCKETS];
	uint64_t latency_ns[RPC_MAX_PROGRAMS]; /* their sum */
};

/* Any thread. */
void rpc_stats_read(struct rpc_stats *stats);

struct wait_stats {
	const char *reason;
	uint64_t waits, timeouts;
	uint64_t waiting; /* now */
};

/* Fills @stats for one of the reasons that anything has waited for so far; false past the last. */
bool wait_stats_read(unsigned int index, struct wait_stats *stats);
