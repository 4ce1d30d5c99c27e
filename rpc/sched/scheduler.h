/*
 * A loop's scheduler: which of the requests that are ready runs next.
 *
 * The requests of one user on one connection are a stream, and run in order. Streams take turns,
 * in the order that a fair queue gives. A host is charged for its turns on every loop, so one that
 * has connections on many loops gives way to one that has only this loop.
 *
 * Only the loop's driver may call these.
 */
#pragma once

#include "rpc/sched/fair_queue.h"
#include "rpc/sched/req.h"

/* However much a host gets from other loops, it keeps this fraction of an equal share here. */
enum {
	SCHEDULER_LEAST_SHARE = 16
};

struct scheduler {
	struct fair_queue queue;
	struct fair_flow *turn;	    /* a reference to the stream whose turn it is, or NULL */
	struct fair_flow *fallback; /* takes the requests for whose stream there is no memory */
};

int scheduler_init(struct scheduler *scheduler);

/*
 * Finds the stream of a new request, and keeps it until scheduler_forget(). *@latest is the
 * connection's reference to the stream that it used last, or NULL at first.
 */
void scheduler_classify(struct scheduler *scheduler, struct rpc_req *req,
			const struct fair_key *key, struct fair_flow **latest);
void scheduler_forget(struct scheduler *scheduler, struct rpc_req *req);

/* Drops a connection's reference to its latest stream. Accepts NULL. */
void scheduler_put_stream(struct scheduler *scheduler, struct fair_flow *stream);

/* How many requests @req's host has on this loop, from scheduler_classify() on. */
unsigned int scheduler_host_requests(const struct rpc_req *req);

/* These make @req ready to run: after the others of its stream, or before them. */
void scheduler_append(struct scheduler *scheduler, struct rpc_req *req);
void scheduler_prepend(struct scheduler *scheduler, struct rpc_req *req);

static inline bool scheduler_is_empty(const struct scheduler *scheduler)
{
	return fair_queue_is_empty(&scheduler->queue);
}

/* Gives the turn to the stream that is due. False if no request is ready. */
bool scheduler_begin_turn(struct scheduler *scheduler);

/* Takes the next request of the stream whose turn it is. NULL if it has no more. */
struct rpc_req *scheduler_take(struct scheduler *scheduler);

/* Ends the turn, which has cost the loop @ns. */
void scheduler_end_turn(struct scheduler *scheduler, uint64_t ns);
