/* What each loop counts. Its driver writes, and any thread may read. */
#pragma once

#include "rpc/sched/xprt.h"
#include "rpc/util/counter.h"

/* Bucket N counts the calls that took up to RPC_LATENCY_FIRST_NS << N; the last, all the rest. */
enum {
	RPC_LATENCY_FIRST_NS = 8000,
	RPC_LATENCY_BUCKETS = 22,
};

/* @ns is at least 1. */
unsigned int latency_bucket(uint64_t ns);

struct loop_stats {
	counter_t calls[XPRT_KINDS], deferred[XPRT_KINDS];
	counter_t bytes_in[XPRT_KINDS], bytes_out[XPRT_KINDS];
	counter_t requests, bad_calls, hand_offs;
	counter_t procs[RPC_MAX_PROGRAMS][RPC_MAX_PROCS];
	counter_t latency[RPC_MAX_PROGRAMS][RPC_LATENCY_BUCKETS], latency_ns[RPC_MAX_PROGRAMS];
};

const struct loop_stats *rpc_loop_stats(const struct rpc_loop *loop);

/* The threads that are running a handler, or are blocked in one. */
unsigned int rpc_busy_threads(void);

/*
 * The calls whose handlers have yet to finish, oldest first. Pass NULL for the first. Only the
 * driver may call this, and so a handler that it finds running is blocked on another thread.
 */
const struct rpc_req *loop_request_after(const struct rpc_loop *loop, const struct rpc_req *req);

/* Hears of every call that ends on one loop. Only that loop's driver may add or remove it. */
struct loop_observer {
	void (*call_ended)(struct loop_observer *observer, const struct rpc_req *req,
			   size_t bytes_out);
	LIST_ENTRY(loop_observer) link;
};

void loop_observer_add(struct rpc_loop *loop, struct loop_observer *observer);
void loop_observer_remove(struct loop_observer *observer);
