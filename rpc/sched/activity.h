/* What a request is about and where its time has gone, for the administrator's eyes. */
#pragma once

#include "rpc/sched/waitq.h"

/*
 * The handler writes these with ACTIVITY_NOTE(), and the loop's driver may read them meanwhile.
 * Each is zero until it is known. The names are static strings.
 */
struct rpc_activity {
	const char *_Atomic program, *_Atomic operation;
	_Atomic uint64_t subject;	/* the export */
	_Atomic uint64_t device, inode; /* the file */
	_Atomic uint64_t user;		/* one more than the uid that the caller acts as */
};

#define ACTIVITY_NOTE(req, field, value) \
	atomic_store_explicit(&(req)->activity.field, value, memory_order_relaxed)

enum rpc_phase {
	RPC_QUEUED, /* for its turn on the loop */
	RPC_RUNNING,
	RPC_PARKED,
};

/* Only the loop's driver may touch this. The sums leave out the present phase. */
struct rpc_timeline {
	enum rpc_phase phase;
	int64_t since_ns;
	int64_t queued_ns, held_ns, waited_ns;

	/* The latest limit that has held it, and the reason of its longest other wait. */
	const struct wait_reason *held_by, *waited_for;

	TAILQ_ENTRY(rpc_req) in_flight;
};

/* Adds the present phase, up to @now_ns, to the sums. @reason is that of a parked request. */
static inline void timeline_advance(struct rpc_timeline *timeline, const struct wait_reason *reason,
				    int64_t now_ns)
{
	int64_t spent = MAX(now_ns - timeline->since_ns, 0);

	timeline->since_ns += spent;
	if (timeline->phase == RPC_QUEUED) {
		timeline->queued_ns += spent;
	} else if (timeline->phase == RPC_PARKED && reason->is_limit) {
		timeline->held_ns += spent;
		timeline->held_by = reason;
	} else if (timeline->phase == RPC_PARKED) {
		if (spent >= timeline->waited_ns)
			timeline->waited_for = reason;
		timeline->waited_ns += spent;
	}
}
