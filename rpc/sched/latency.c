/*
 * How long calls take, from their arrival to the flush that sends their reply.
 *
 * The clock is read once for all the calls that a look at the network brings, and once for all the
 * replies of a flush. Only a loop's driver may call these.
 */
#include "rpc/sched/private.h"

void latency_arrive(struct rpc_req *req)
{
	struct loop_timing *timing = &req->xprt->loop->timing;

	if (!timing->polled_ns)
		timing->polled_ns = clock_ns();
	req->arrived_ns = timing->polled_ns;
}

void latency_reply(const struct rpc_req *req)
{
	struct rpc_loop *loop = req->xprt->loop;
	struct loop_timing *timing = &loop->timing;

	timing->unflushed[timing->count].arrived_ns = req->arrived_ns;
	timing->unflushed[timing->count].program = req->program_index;
	if (++timing->count == ARRAY_SIZE(timing->unflushed))
		latency_flush(loop);
}

static unsigned int bucket_of(uint64_t ns)
{
	uint64_t steps = (ns - 1) / RPC_LATENCY_FIRST_NS;

	return steps ? MIN(64 - __builtin_clzll(steps), RPC_LATENCY_BUCKETS - 1) : 0;
}

void latency_flush(struct rpc_loop *loop)
{
	struct loop_timing *timing = &loop->timing;
	int64_t now = timing->count ? clock_ns() : 0;

	for (unsigned int i = 0; i < timing->count; i++) {
		unsigned int program = timing->unflushed[i].program;
		int64_t ns = MAX(now - timing->unflushed[i].arrived_ns, 1);

		counter_add(&loop->stats.latency[program][bucket_of(ns)], 1);
		counter_add(&loop->stats.latency_ns[program], ns);
	}
	timing->count = 0;
}
