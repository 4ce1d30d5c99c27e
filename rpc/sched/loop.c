/*
 * The driver. Event callbacks only move bytes and queue requests; handlers run between turns of
 * libevent, so that the loop can change thread while one of them is blocked.
 *
 * Connections take turns. Replies leave together: when a turn is used up, or the batch ends.
 */
#include "rpc/sched/loop.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rpc/sched/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/timer.h"

enum {
	BATCH_REQUESTS = 128,
	TURN_REQUESTS = 32,
	/* A reply counts as one more request for each of these, so that large ones leave at once.
	 */
	TURN_BYTES_PER_REQUEST = 8 * KiB,
	SPIN_NS = 60000,
	MAX_IDLES_BETWEEN_SPINS = 255,
	STOP_WAIT_MS = 2000,
};

static struct rpc_loop *loops;
static unsigned int loop_count;
static rpc_dispatch_fn *dispatch;
static atomic_bool stopping;
static atomic_uint drivers; /* threads inside loop_drive() */

unsigned int rpc_loop_count(void)
{
	return loop_count;
}

struct rpc_loop *rpc_loop_at(unsigned int index)
{
	return &loops[index];
}

unsigned int rpc_loop_index(const struct rpc_loop *loop)
{
	return loop->index;
}

struct rpc_loop *rpc_loop_pick(void)
{
	static atomic_uint next;

	return &loops[next++ % loop_count];
}

struct event_base *rpc_loop_base(struct rpc_loop *loop)
{
	return loop->base;
}

struct rpc_bufpool *rpc_loop_pool(struct rpc_loop *loop)
{
	return loop->pool;
}

const struct loop_stats *rpc_loop_stats(const struct rpc_loop *loop)
{
	return &loop->stats;
}

void loop_observer_add(struct rpc_loop *loop, struct loop_observer *observer)
{
	LIST_INSERT_HEAD(&loop->observers, observer, link);
}

void loop_observer_remove(struct loop_observer *observer)
{
	LIST_REMOVE(observer, link);
}

void rpc_loop_post(struct rpc_loop *loop, struct rpc_task *task, void (*run)(struct rpc_task *))
{
	task->run = run;
	task->next = loop->inbox;
	while (!atomic_compare_exchange_weak(&loop->inbox, &task->next, task))
		continue;
	if (loop->asleep && atomic_exchange(&loop->asleep, false))
		eventfd_write(loop->wake_fd, 1);
}

static void run_tasks(struct rpc_loop *loop)
{
	struct rpc_task *newest, *oldest = NULL, *task;

	if (!loop->inbox)
		return;
	for (newest = atomic_exchange(&loop->inbox, NULL); (task = newest);) {
		newest = task->next;
		task->next = oldest;
		oldest = task;
	}
	while ((task = oldest)) {
		oldest = task->next;
		task->run(task);
	}
}

static void flush_replies(struct rpc_loop *loop)
{
	struct xprt *xprt;

	latency_flush(loop);
	while ((xprt = xprt_list_pop(loop, LOOP_TO_FLUSH)))
		xprt->ops->flush(xprt);
}

static void resume_transports(struct rpc_loop *loop)
{
	struct xprt *xprt;

	while ((xprt = xprt_list_pop(loop, LOOP_TO_RESUME)))
		xprt->ops->resume(xprt);
}

static void settle_posted(struct rpc_task *task)
{
	req_settle(container_of(task, struct rpc_req, task));
}

/* Returns false if this thread has lost the loop. */
static bool run_request(struct rpc_loop *loop, struct rpc_req *req)
{
	struct worker worker;
	size_t weight;

	handoff_offer(&worker, loop);
	waiter_begin(&req->waiter, rpc_req_resume);
	req->deferred = !dispatch(req);
	if (!handoff_withdraw(&worker)) {
		rpc_loop_post(loop, &req->task, settle_posted);
		return false;
	}
	weight = (req->reply.len + req->spliced.len) / TURN_BYTES_PER_REQUEST;
	loop->turn_left -= MIN(weight, loop->turn_left);
	loop->batch_left -= MIN(weight, loop->batch_left);
	req_settle(req);
	return true;
}

static void next_turn(struct rpc_loop *loop)
{
	struct xprt *first = TAILQ_FIRST(&loop->lists[LOOP_RUNNABLE]);

	if (first == loop->turn) {
		xprt_list_remove(first, LOOP_RUNNABLE);
		xprt_list_add(first, LOOP_RUNNABLE);
	}
	if (loop->turn_left == 0)
		flush_replies(loop);
	loop->turn = TAILQ_FIRST(&loop->lists[LOOP_RUNNABLE]);
	loop->turn_left = TURN_REQUESTS;
}

/* Returns false if this thread has lost the loop; the next driver carries on with the batch. */
static bool run_batch(struct rpc_loop *loop)
{
	struct xprt *xprt;

	while (loop->batch_left > 0 && (xprt = TAILQ_FIRST(&loop->lists[LOOP_RUNNABLE]))) {
		struct rpc_req *req;

		if (loop->turn_left == 0 || xprt != loop->turn) {
			next_turn(loop);
			continue;
		}
		req = xprt_dequeue(xprt);
		loop->batch_left--;
		loop->turn_left--;
		if (!run_request(loop, req))
			return false;
	}
	return true;
}

static bool has_work(const struct rpc_loop *loop)
{
	return loop->inbox || !TAILQ_EMPTY(&loop->lists[LOOP_TO_FLUSH]) ||
	       !TAILQ_EMPTY(&loop->lists[LOOP_TO_RESUME]) ||
	       (!TAILQ_EMPTY(&loop->lists[LOOP_RUNNABLE]) && !stopping);
}

/*
 * Falling asleep and being woken costs more than a cached request, so a loop that has just been
 * busy keeps looking for a moment. Each time that finds nothing, it tries half as often.
 */
static bool found_by_spinning(struct rpc_loop *loop)
{
	int64_t until;

	/* A thread that has lost its loop may need this processor. */
	if (drivers > loop_count || loop->idles++ < loop->idles_between_spins)
		return false;
	loop->idles = 0;
	for (until = clock_ns() + SPIN_NS; clock_ns() < until;) {
		event_base_loop(loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
		if (has_work(loop)) {
			loop->idles_between_spins /= 2;
			return true;
		}
	}
	loop->idles_between_spins = MIN(2 * loop->idles_between_spins + 1, MAX_IDLES_BETWEEN_SPINS);
	return false;
}

static void poll_network(struct rpc_loop *loop)
{
	loop->timing.polled_ns = 0;
	if (!has_work(loop) && found_by_spinning(loop))
		return;

	/* Either we see a poster's task, or the poster sees the flag. */
	loop->asleep = true;
	event_base_loop(loop->base, has_work(loop) ? EVLOOP_ONCE | EVLOOP_NONBLOCK : EVLOOP_ONCE);
	atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
}

void loop_drive(void *arg)
{
	struct rpc_loop *loop = arg;

	rpc_end_batch_epoch();
	for (drivers++; run_batch(loop);) {
		run_tasks(loop);
		flush_replies(loop);
		resume_transports(loop);
		poll_network(loop);
		run_tasks(loop);
		loop->batch_left = stopping ? 0 : BATCH_REQUESTS;
	}
	drivers--;
}

/* A driver beyond one for each loop has lost its loop, and is still in the handler. */
unsigned int rpc_busy_threads(void)
{
	unsigned int threads = drivers, busy = threads - MIN(threads, loop_count);

	for (unsigned int i = 0; i < loop_count; i++)
		busy += loops[i].lease & 1;
	return busy;
}

static void on_wake(evutil_socket_t fd, short events, void *arg)
{
	eventfd_t count;

	eventfd_read(fd, &count);
}

static void on_room_timer(evutil_socket_t fd, short events, void *arg)
{
	struct xprt *xprt;

	while ((xprt = TAILQ_FIRST(&((struct rpc_loop *)arg)->lists[LOOP_SHORT_OF_ROOM])))
		xprt_room_made(xprt);
}

static struct event_base *unlocked_base_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base;

	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
	base = event_base_new_with_config(config);
	event_config_free(config);
	return base;
}

static int loop_init(struct rpc_loop *loop, unsigned int index)
{
	struct event *wake;

	*loop = (struct rpc_loop){ .index = index, .handoff_lock = PTHREAD_MUTEX_INITIALIZER };
	for (size_t i = 0; i < LOOP_LISTS; i++)
		TAILQ_INIT(&loop->lists[i]);
	loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->wake_fd < 0)
		return -errno;
	loop->base = unlocked_base_new();
	loop->pool = rpc_bufpool_new(NULL, NULL);
	if (!loop->base || !loop->pool)
		return -ENOMEM;
	loop->room_timer = evtimer_new(loop->base, on_room_timer, loop);
	wake = event_new(loop->base, loop->wake_fd, EV_READ | EV_PERSIST, on_wake, NULL);
	if (!loop->room_timer || !wake || event_add(wake, NULL))
		return -ENOMEM;
	return rpc_run_in_background(loop_drive, loop);
}

int rpc_loops_start(unsigned int count, rpc_dispatch_fn *dispatcher)
{
	int err;

	loops = alloc_cacheline(count * sizeof(*loops));
	if (!loops)
		return -ENOMEM;
	loop_count = count;
	dispatch = dispatcher;
	err = io_limiters_start();
	for (unsigned int i = 0; i < count && !err; i++)
		err = loop_init(&loops[i], i);
	return err ?: watchdog_start();
}

static bool all_quiet(void)
{
	for (unsigned int i = 0; i < loop_count; i++) {
		if (!loops[i].asleep || loops[i].inbox)
			return false;
	}
	return drivers <= loop_count;
}

void rpc_loops_stop(void)
{
	int64_t deadline = clock_ms() + STOP_WAIT_MS;

	stopping = true;
	while (!all_quiet() && clock_ms() < deadline)
		usleep(1000);
}
