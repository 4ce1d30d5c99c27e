/*
 * The wait queue: the one way in which a request waits without holding a thread.
 *
 * Whatever can be busy embeds a queue. A handler that finds it busy parks its request's waiter
 * there, and returns -EPARKED to the dispatcher. The request runs again once the handler has
 * returned and each of its waits has ended, in whichever order, even if its connection has closed.
 *
 * To lose no wake-up, test the condition and park under the mutex that covers the condition. A
 * wake-up is no promise: the handler tests again. Any thread may call, under any mutex of an
 * earlier rank than RANK_WAITQ, and no call blocks. A queue must be empty when it is freed, and a
 * call that wakes its last waiter does not touch it afterwards.
 */
#pragma once

#include "rpc/util/base.h"

struct event_base;

/* What requests wait for. Each is a static object, which all queues of its kind share. */
struct wait_reason {
	const char *name;
	bool is_limit; /* The wait paces the client, and is no sign of trouble. */
	_Atomic uint64_t waits, timeouts; /* since start */
	atomic_uint waiting;		  /* now */

	/* Private. */
	atomic_bool listed;
	struct wait_reason *next;
};

struct waitq {
	struct wait_reason *reason;
	TAILQ_HEAD(, wait) waits;
	atomic_uint length;
};

/* A waiter's place in one queue. */
struct wait {
	int result; /* as its waker gave it, or -ETIMEDOUT */

	/* Private. */
	struct waiter *waiter;
	struct waitq *queue;
	int64_t deadline;
	TAILQ_ENTRY(wait) in_queue, in_bucket;
};

/* The part of a request that can be parked. Code that waits needs to know no more of it. */
struct waiter {
	struct wait wait;			  /* the one that waitq_park() uses */
	const struct wait_reason *_Atomic reason; /* of its latest wait */

	/* Private. The running handler has one hold, and each wait has another. */
	atomic_uint holds;
	void (*resume)(struct waiter *waiter);
};

enum {
	WAIT_FOREVER = 0,
	WAIT_TICK_MS = 50, /* A wait can outlast its time-out by this much. */
};

#define WAITQ_INIT(queue, its_reason)                                                  \
	{                                                                              \
		.reason = (its_reason), .waits = TAILQ_HEAD_INITIALIZER((queue).waits) \
	}

static inline void waitq_init(struct waitq *queue, struct wait_reason *reason)
{
	*queue = (struct waitq)WAITQ_INIT(*queue, reason);
}

/* Time-outs run on @base, which must accept events from any thread. */
int waitq_start(struct event_base *base);

/* Adds @waiter at the tail. With a @wait for each, it can be in several queues at once. */
void waitq_add(struct waitq *queue, struct waiter *waiter, struct wait *wait, int64_t timeout_ms);

/* Adds @waiter at the tail, and returns -EPARKED for the caller to pass on. */
static inline int waitq_park(struct waitq *queue, struct waiter *waiter, int64_t timeout_ms)
{
	waitq_add(queue, waiter, &waiter->wait, timeout_ms);
	return -EPARKED;
}

/* Ends the oldest @most waits with @result, and returns how many there were. */
unsigned int waitq_wake(struct waitq *queue, unsigned int most, int result);

static inline bool waitq_wake_one(struct waitq *queue, int result)
{
	return waitq_wake(queue, 1, result) > 0;
}

static inline unsigned int waitq_wake_all(struct waitq *queue, int result)
{
	return waitq_wake(queue, UINT_MAX, result);
}

static inline bool waitq_is_empty(const struct waitq *queue)
{
	return queue->length == 0;
}

/* Returns, once, the result of the latest waitq_park() on @queue; otherwise 0. */
static inline int waitq_take_result(const struct waitq *queue, struct waiter *waiter)
{
	if (waiter->wait.queue != queue)
		return 0;
	waiter->wait.queue = NULL;
	return waiter->wait.result;
}

/* The reasons for which anything has waited so far. Pass NULL for the first. */
const struct wait_reason *wait_reason_after(const struct wait_reason *reason);

/*
 * For the waiter's owner, before each run of the code that may park it. @resume is called by
 * whichever thread ends the last wait, under its mutexes, and must only pass the waiter on.
 */
static inline void waiter_begin(struct waiter *waiter, void (*resume)(struct waiter *))
{
	waiter->resume = resume;
	atomic_store_explicit(&waiter->holds, 1, memory_order_relaxed);
}

/* Ends that run. If this returns true, every wait has already ended and no resume() comes. */
static inline bool waiter_release(struct waiter *waiter)
{
	return --waiter->holds == 0;
}
