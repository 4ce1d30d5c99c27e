/* Shared by the files of rpc/sched/, and by nothing else. */
#pragma once

#include "rpc/sched/loop_stats.h"
#include "rpc/sched/scheduler.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/mutex.h"

enum {
	LOOP_MAX_UNFLUSHED = 64
};

struct loop_timing {
	int64_t polled_ns; /* when the calls now being read arrived; 0 until the first of them */
	struct rpc_req_queue in_flight; /* from arrival until the handler has finished */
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
	LOOP_TO_FLUSH,
	LOOP_SHORT_OF_ROOM,
	LOOP_TO_RESUME,
	LOOP_HOLDING_BACK,
	LOOP_LISTS,
};

/* The requests that a loop runs between two looks at the network, and the turn now under way. */
struct loop_batch {
	int64_t now_ns; /* the last reading of the clock */
	int64_t ends_ns, turn_began_ns;

	/* In units of one small request. */
	size_t work, turn_work, work_since_clock;
};

/* freeze.c's. */
struct loop_freeze {
	bool draining; /* The driver's: no call may start. */
	bool posted, drained, stopped;
	struct rpc_task task;
};

struct rpc_loop {
	/* The driver's. */
	struct event_base *base;
	struct event *room_timer;
	TAILQ_HEAD(, xprt) lists[LOOP_LISTS];
	struct scheduler scheduler;
	struct loop_batch batch;
	unsigned int started; /* the requests that are running, blocked or parked */
	struct loop_freeze freeze;
	unsigned int idles, idles_between_spins;
	struct loop_stats stats;
	struct loop_timing timing;
	LIST_HEAD(, loop_observer) observers;
	LIST_HEAD(, rpc_poller) pollers;
	struct spare_requests spare[XPRT_KINDS];

	/* handoff.c's. */
	_Atomic uint64_t ticket; /* odd while a handler runs */
	struct mutex handoff_mutex;
	struct worker *worker;
	atomic_uint lone_waits; /* brief waits in a row during which no other request came */

	/* Fixed. */
	unsigned int index;
	const struct rpc_dispatcher *dispatcher;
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
void latency_depart(struct rpc_req *req);

static inline void latency_enter(struct rpc_req *req, enum rpc_phase phase, int64_t now_ns)
{
	timeline_advance(&req->timeline, req->waiter.reason, now_ns);
	req->timeline.phase = phase;
}

/* One of an I/O limiter's slots. */
struct io_slot {
	struct io_flow *flow; /* whom it is charged to */
	int64_t taken_ns;     /* 0 if no slot is held */
};

/* A thread while it runs one request. */
struct worker {
	struct rpc_loop *loop;
	struct rpc_req *req;
	uint64_t ticket;       /* loop->ticket, for as long as this thread has the loop */
	bool gave_away;	       /* the handler has called rpc_will_block() */
	bool is_alone;	       /* the loop had no other work when the handler began */
	int64_t brief_wait_ns; /* when it first called rpc_will_block_briefly(), or 0 */

	/* io_limiter.c's. */
	struct io_limiter *_Atomic limiter; /* the one that the handler is inside */
	struct io_slot slot;
	bool has_queued;   /* this run began with a slot for which the request had waited */
	bool passed_queue; /* it entered a full limiter, on the strength of the reserve */
	long sleeps_at_entry;
};

/* handoff.c */
int watchdog_start(void);
void handoff_offer(struct worker *worker, struct rpc_loop *loop, struct rpc_req *req,
		   bool is_alone);
bool handoff_withdraw(struct worker *worker);
struct worker *handoff_worker(void);
void handoff_now(struct worker *worker);

static inline bool handoff_has_lost_loop(const struct worker *worker)
{
	return worker->loop->ticket != worker->ticket;
}

/* io_limiter.c */
int io_limiters_start(void);

/* Gives a worker that has lost its loop a slot in the limiter that it is inside, if any. */
void io_limiter_note_blocked(struct worker *worker, bool unforeseen);

/* For a request that has req->io_flow set: it is about to run, or else cannot run for now. */
void io_limiter_resume(struct worker *worker);
void io_limiter_give_up_slot(struct rpc_req *req);

/* thread.c */
struct pool_thread *thread_reserve(void);
void thread_unreserve(struct pool_thread *thread);
void thread_launch(struct pool_thread *thread, void (*fn)(void *arg), void *arg);

/* If only @drivers threads are in use, returns true, and no other starts its work until opened. */
bool thread_pool_close(unsigned int drivers);
void thread_pool_open(void);

/* xprt.c */
bool xprt_list_add(struct xprt *xprt, enum loop_list list);
void xprt_list_remove(struct xprt *xprt, enum loop_list list);
struct xprt *xprt_list_pop(struct rpc_loop *loop, enum loop_list list);
void xprt_enqueue(struct rpc_req *req);
struct rpc_req *xprt_next_request(struct rpc_loop *loop);
void xprt_await_room(struct xprt *xprt);
void xprt_offer_room(struct rpc_loop *loop);
void xprt_room_made(struct xprt *xprt);
void xprt_reconsider_held_back(struct rpc_loop *loop);

/* req.c: what the driver does with a request after its handler. */
void req_settle(struct rpc_req *req);
void rpc_req_resume(struct waiter *waiter);
