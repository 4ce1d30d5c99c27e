/*
 * A gate stands before something that can be slow or hang: an exported file system.
 *
 * It limits how many threads may be stuck behind it. Past the limit requests queue, and once
 * nothing has come out for two seconds they are turned away. It also learns whether calls behind
 * it tend to sleep, and if so has each give its loop away first.
 */
#pragma once

#include "rpc/sched/req.h"

struct rpc_gate {
	atomic_uint blocked; /* threads inside that have lost their loop */
	atomic_uint waiting;
	atomic_uint slow; /* calls that must finish without sleeping before it is trusted again */
	_Atomic int64_t progress_at;

	/* Under io_limiter.c's lock. */
	struct rpc_req_queue waiters;
	LIST_ENTRY(rpc_gate) link;
};

void rpc_gate_init(struct rpc_gate *gate);

/*
 * Puts the running handler behind @gate, until it returns or enters another. The request must
 * keep @gate alive until its cleanup. Returns 0, -EINPROGRESS if @req is parked, or -EAGAIN.
 */
int rpc_gate_enter(struct rpc_gate *gate, struct rpc_req *req);

/* The dispatcher calls this after every handler. */
void rpc_gate_leave(void);
