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
	req->arrived_ns = req->timeline.since_ns = timing->polled_ns;
	TAILQ_INSERT_TAIL(&timing->in_flight, req, timeline.in_flight);
}

/* Accepts a request that is not in flight. */
void latency_depart(struct rpc_req *req)
{
	if (!req->timeline.in_flight.tqe_prev)
		return;
	TAILQ_REMOVE(&req->xprt->loop->timing.in_flight, req, timeline.in_flight);
	req->timeline.in_flight.tqe_prev = NULL;
}

const struct rpc_req *loop_request_after(const struct rpc_loop *loop, const struct rpc_req *req)
{
	return req ? TAILQ_NEXT(req, timeline.in_flight) : TAILQ_FIRST(&loop->timing.in_flight);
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

unsigned int latency_bucket(uint64_t ns)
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

		counter_add(&loop->stats.latency[program][latency_bucket(ns)], 1);
		counter_add(&loop->stats.latency_ns[program], ns);
	}
	timing->count = 0;
}
