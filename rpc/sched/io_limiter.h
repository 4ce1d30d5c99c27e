/*
 * An I/O limiter stands before something that can be slow or hang: an exported file system.
 *
 * It has max_blocked slots, and a handler that loses its loop while inside takes one. When all are
 * taken, requests queue, and hosts and their users share the slots fairly. Once the queue has not
 * moved for two seconds, its requests are turned away.
 *
 * A call that changes nothing seldom blocks. So if its host has few calls here, it passes the
 * queue, and should it block after all, it takes one of a few reserve slots.
 *
 * A limiter also learns whether calls inside it tend to sleep, and if so has each give its loop
 * away first.
 */
#pragma once

#include "rpc/sched/fair_queue.h"

struct rpc_req;

struct io_limiter {
	atomic_uint slots_taken;
	atomic_uint slow; /* calls that must finish without sleeping before it counts as quick */

	/* Under io_limiter.c's mutex. */
	struct fair_queue queue;
	int64_t moved_at;	     /* when a slot within the limit was last taken */
	LIST_ENTRY(io_limiter) link; /* while it has a queue */
};

/* A limiter that no request is using holds no memory, and so needs no undoing. */
void io_limiter_init(struct io_limiter *limiter);

/*
 * Puts the running handler inside @limiter, until it returns or enters another. The request must
 * keep @limiter alive until its cleanup. Returns 0, -EPARKED if @req is parked, or -EAGAIN.
 * A handler that sets req->changes while it is inside must enter again.
 */
int io_limiter_enter(struct io_limiter *limiter, struct rpc_req *req);

/* The dispatcher calls this after every run of a request, and before its cleanup. */
void io_limiter_leave(void);
