/*
 * A gate stands before something that can be slow or hang: an exported file system.
 *
 * It limits how many threads may be stuck behind it. Past the limit requests queue, and once
 * nothing has come out for two seconds they are turned away. It also learns whether calls behind
 * it tend to sleep, and if so has each give its loop away first.
 */
#pragma once

#include "rpc/util/base.h"

struct rpc_req;

struct io_limiter {
	atomic_uint blocked; /* threads inside that have lost their loop */
	atomic_uint waiting;
	atomic_uint slow; /* calls that must finish without sleeping before it is trusted again */
	_Atomic int64_t progress_at;

	/* Under io_limiter.c's lock. */
	TAILQ_HEAD(, rpc_req) waiters;
	LIST_ENTRY(io_limiter) link;
};

void io_limiter_init(struct io_limiter *limiter);

/*
 * Puts the running handler behind @limiter, until it returns or enters another. The request must
 * keep @limiter alive until its cleanup. Returns 0, -EPARKED if @req is parked, or -EAGAIN.
 */
int io_limiter_enter(struct io_limiter *limiter, struct rpc_req *req);

/* The dispatcher calls this after every handler. */
void io_limiter_leave(void);
