/* Copies of what is known about calls, and the ways to come by them. */
#pragma once

#include "rpc/sched/loop_stats.h"

#define RPC_NO_USER INT64_C(-1)

/* The strings are static. What is not known is zero. */
struct call_info {
	union net_addr client;
	enum xprt_kind transport;
	uint32_t xid;
	const char *program, *operation;
	uint64_t subject, device, inode;
	int64_t user;
	size_t bytes_in;

	/* The rest of the total was spent running. */
	int64_t total_ns, queued_ns, held_ns, waited_ns;
	const char *held_by, *waited_for;

	/* Of a call in flight: "turn", "file_system" or a wait's reason, and since how long. */
	const char *waiting_for;
	int64_t waiting_ns;
	bool is_blocked;

	/* Of a call that has ended. With no outcome, it was answered with that status. */
	const char *outcome;
	uint32_t status;
	size_t bytes_out;
};

/* For an observer. */
struct call_info call_info_ended(const struct rpc_req *req, size_t bytes_out);

/* Has @call_ended hear of every call from now on, on that call's loop. */
int rpc_observe_calls(void (*call_ended)(struct loop_observer *observer, const struct rpc_req *req,
					 size_t bytes_out));

/* The next two wait for one loop after another, whose driver runs the function. Not for a loop. */
void rpc_on_every_loop(void (*run)(struct rpc_loop *loop, void *arg), void *arg);

/* Visits the calls that have been in flight for @least_ns or more, on each loop oldest first. */
void rpc_calls_each(int64_t least_ns, void (*visit)(const struct call_info *call, void *arg),
		    void *arg);
