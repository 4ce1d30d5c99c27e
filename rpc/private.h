/* Shared by the files of rpc/, and by nothing else. */
#pragma once

#include <pthread.h>

#include "rpc/proto/dispatch.h"
#include "rpc/sched/xprt.h"
#include "rpc/stats/stats.h"

/* A counter that one thread at a time adds to, and any thread reads. */
typedef _Atomic uint64_t counter_t;

static inline void counter_add(counter_t *counter, int64_t delta)
{
	uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);

	atomic_store_explicit(counter, value + (uint64_t)delta, memory_order_relaxed);
}

struct loop_stats {
	counter_t calls[XPRT_KINDS], deferred[XPRT_KINDS];
	counter_t bytes_in[XPRT_KINDS], bytes_out[XPRT_KINDS];
	counter_t requests, bad_calls, hand_offs;
	counter_t procs[RPC_MAX_PROGRAMS][RPC_MAX_PROCS];
	counter_t latency[RPC_MAX_PROGRAMS][RPC_LATENCY_BUCKETS], latency_ns[RPC_MAX_PROGRAMS];
};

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
	LIST_HEAD(, traffic_table) traffic;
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
int loops_start(unsigned int count);
void loops_stop(void);
void loop_drive(void *loop);
unsigned int loops_busy_threads(void);

/* latency.c */
void latency_arrive(struct rpc_req *req);
void latency_reply(const struct rpc_req *req);
void latency_flush(struct rpc_loop *loop);

/* traffic.c */
void traffic_count(const struct rpc_req *req, size_t bytes_out);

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
unsigned int thread_count(void);

/* xprt.c */
bool xprt_list_add(struct xprt *xprt, enum loop_list list);
void xprt_list_remove(struct xprt *xprt, enum loop_list list);
struct xprt *xprt_list_pop(struct rpc_loop *loop, enum loop_list list);
void xprt_enqueue(struct rpc_req *req);
struct rpc_req *xprt_dequeue(struct xprt *xprt);
void xprt_starve(struct xprt *xprt);
void xprt_room_made(struct xprt *xprt);
uint64_t xprt_connections(enum xprt_kind kind);

/* req.c: what the driver does with a request after its handler. */
void req_settle(struct rpc_req *req);
void rpc_req_resume(struct waiter *waiter);

/* dispatch.c. Sets req->answered unless the request is deferred or dropped. */
enum rpc_verdict dispatch(struct rpc_req *req);

/* auth.c. Decodes credential and verifier; returns AUTH_OK or another auth_stat. */
uint32_t auth_decode(struct rpc_req *req);

/* callback.c. Returns whether @req, whose arguments follow the message type, was awaited. */
bool callback_take_reply(struct rpc_req *req);

/* drc.c */
int drc_start(void);
void drc_end(struct rpc_req *req, bool keep);
void drc_stats(struct rpc_stats *stats);

/* budget.c */
int memory_start(void);

/* upcall.c */
void upcall_unpin(struct rpc_req *req);

/* memo.c */
struct upcall_scope {
	unsigned int cache, epoch;
};

/* As upcall_get(), or -ENOKEY if the thread has no copy. @value lasts until the next call. */
int upcall_memo_get(struct upcall_scope scope, struct slice key, struct slice *value);

/* @outcome and @value are as from resolve(). */
void upcall_memo_put(struct upcall_scope scope, struct slice key, const void *value,
		     ssize_t outcome, int64_t until);
