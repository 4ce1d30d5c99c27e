/* Shared by the files of rpc/sched/, and by nothing else. */
#pragma once

#include <pthread.h>

#include "rpc/sched/loop_stats.h"
#include "rpc/sched/xprt.h"

enum {
	LOOP_MAX_UNFLUSHED = 64
};

struct loop_timing {
	int64_t polled_ns; /* when the calls now being read arrived; 0 until the first of them */
	unsigned int count;
	struct {
		int64_t arrived_ns;
		unsigned int program;
	} unflushed[LOOP_MAX_UNFLUSHED];
};

enum {
	LOOP_SPARE_REQUESTS = 128
};

/* Requests are too large for malloc()'s quick path. */
struct spare_requests {
	unsigned int count;
	struct rpc_req *reqs[LOOP_SPARE_REQUESTS];
};

/* The lists that a connection can be on: indexes of xprt->links and loop->lists. */
enum loop_list {
	LOOP_RUNNABLE,
	LOOP_TO_FLUSH,
	LOOP_SHORT_OF_ROOM,
	LOOP_TO_RESUME,
	LOOP_LISTS,
};

struct rpc_loop {
	/* The driver's. */
	struct event_base *base;
	struct event *room_timer;
	TAILQ_HEAD(, xprt) lists[LOOP_LISTS];
	unsigned int batch_left; /* handlers to run before the next look at the network */
	const struct xprt *turn; /* whose turn it is; only ever compared */
	unsigned int turn_left;
	unsigned int idles, idles_between_spins;
	struct loop_stats stats;
	struct loop_timing timing;
	LIST_HEAD(, loop_observer) observers;
	struct spare_requests spare[XPRT_KINDS];

	/* handoff.c's. */
	_Atomic uint64_t lease; /* odd while lent */
	pthread_mutex_t handoff_lock;
	struct worker *worker;

	/* Fixed. */
	unsigned int index;
	struct rpc_bufpool *pool;
	int wake_fd;

	/* Any thread's. */
	_Alignas(CACHE_LINE) struct rpc_task *_Atomic inbox;
	atomic_bool asleep;
};

/* loop.c */
void loop_drive(void *loop);

/* latency.c */
void latency_arrive(struct rpc_req *req);
void latency_reply(const struct rpc_req *req);
void latency_flush(struct rpc_loop *loop);

/* handoff.c: a thread's loan of its loop while it runs a handler. */
struct worker {
	struct rpc_loop *loop;
	uint64_t ticket;
	bool gave_away; /* this thread chose to lose the loop */
	struct io_limiter *limiter;

	/*
	 * The runner sets and clears @limiter's bits, and whoever takes the loop sets
	 * WORKER_LOST_LOOP. The one that finds the other's already there counts the runner as
	 * blocked.
	 */
	atomic_uintptr_t whereabouts;
};

#define WORKER_LOST_LOOP ((uintptr_t)1)

int watchdog_start(void);
void handoff_offer(struct worker *worker, struct rpc_loop *loop);
bool handoff_withdraw(struct worker *worker);
struct worker *handoff_worker(void);
void handoff_now(struct worker *worker);
void handoff_await_taker(const struct worker *worker);

/* io_limiter.c */
int io_limiters_start(void);
void io_limiter_count_blocked(struct io_limiter *limiter, bool unforeseen);

/* thread.c */
struct pool_thread *thread_reserve(void);
void thread_unreserve(struct pool_thread *thread);
void thread_launch(struct pool_thread *thread, void (*fn)(void *arg), void *arg);

/* xprt.c */
bool xprt_list_add(struct xprt *xprt, enum loop_list list);
void xprt_list_remove(struct xprt *xprt, enum loop_list list);
struct xprt *xprt_list_pop(struct rpc_loop *loop, enum loop_list list);
void xprt_enqueue(struct rpc_req *req);
struct rpc_req *xprt_dequeue(struct xprt *xprt);
void xprt_starve(struct xprt *xprt);
void xprt_room_made(struct xprt *xprt);

/* req.c: what the driver does with a request after its handler. */
void req_settle(struct rpc_req *req);
void rpc_req_resume(struct waiter *waiter);
