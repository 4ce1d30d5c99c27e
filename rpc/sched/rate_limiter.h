/*
 * Rate limits. A call that is over one is held: parked until its turn, in which hosts and their
 * users share the rate fairly.
 *
 * A limit has no state but a token bucket, which is found by its key, made when it is needed and
 * forgotten when it is idle. So it holds across connections, loops and reloads. A call may overdraw
 * a bucket that is not in debt, so that a large one passes a low limit.
 *
 * A client takes a long silence for a dead server. So a call that a limit has held for ten seconds,
 * or for one if it is a datagram, is turned away uncharged, for the client to send again.
 */
#pragma once

#include "rpc/sched/waitq.h"

struct rpc_req;

/* Calls with equal keys share a bucket. */
struct rate_key {
	uint64_t rate;	/* units in a second; not 0 */
	uint64_t stage; /* below 32; each of the limits that one call must pass has another */
	uint64_t scope;
	uint8_t party[16];
};

/* A request's way through its limits. A handler zeroes it to have more of its work charged. */
struct rate_progress {
	uint32_t passed; /* a bit for each stage */
	bool patient; /* It is never turned away, as it has made a change that it cannot repeat. */
	bool overdue;
};

#define RATE_EXEMPT ((struct rate_progress){ .passed = UINT32_MAX })

/*
 * Charges @amount units, unless the running handler's request has passed this stage already.
 * Returns 0, -EPARKED or -EAGAIN.
 */
int rate_limit_pass(struct rpc_req *req, const struct rate_key *key, struct wait_reason *reason,
		    uint32_t amount);

/* Lets go the calls that are held by the limits which @is_lifted picks. That runs under a mutex. */
void rate_limits_lift(bool (*is_lifted)(const struct rate_key *key, const void *context),
		      const void *context);

/* Lets go, past all their limits, the held calls whose activity is on that file. */
void rate_limits_exempt_file(uint64_t device, uint64_t inode);

/* While the limits are suspended no call is held, so that those in flight can finish. */
void rate_limits_suspend(bool suspend);
