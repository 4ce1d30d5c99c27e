/*
 * The driver. Event callbacks only move bytes and queue requests; handlers run between turns of
 * libevent, so that the loop can change thread while one of them is blocked.
 *
 * The requests that run between two looks at the network are a batch. It is made of turns, which
 * the scheduler hands out. Replies leave together: when a turn is used up, or the batch ends.
 */
#include "rpc/sched/loop.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "rpc/sched/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/timer.h"

enum {
	/* Work is counted in small requests. Large ones count more, and so leave at once. */
	BYTES_PER_WORK = 8 * KiB,
	TURN_WORK = 32,
	BATCH_WORK = 128,

	/* A batch of slow requests ends early, since a light caller may be waiting to be read. */
	BATCH_NS = 400000,
	WORK_BETWEEN_CLOCKS = 8,

	/*
	 * A turn is charged its time, and this for each unit of work. That stands for the time in
	 * the transport, and keeps the processor's caches from deciding the shares of small calls.
	 */
	NS_PER_WORK = 2000,
	/* A turn that took longer than this was probably preempted. */
	MAX_TURN_NS = 4000000,

	SPIN_NS = 60000,
	MAX_IDLES_BETWEEN_SPINS = 255,
	STOP_WAIT_MS = 2000,
};

static struct rpc_loop *loops;
static unsigned int loop_count;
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

void rpc_loop_add_poller(struct rpc_loop *loop, struct rpc_poller *poller)
{
	LIST_INSERT_HEAD(&loop->pollers, poller, link);
}

void rpc_loop_remove_poller(struct rpc_poller *poller)
{
	LIST_REMOVE(poller, link);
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

static void read_clock(struct loop_batch *batch)
{
	batch->now_ns = clock_ns();
	batch->work_since_clock = 0;
}

static void count_work(struct loop_batch *batch, size_t bytes)
{
	size_t work = 1 + bytes / BYTES_PER_WORK;

	batch->turn_work += work;
	batch->work += work;
	batch->work_since_clock += work;
	if (batch->work_since_clock >= WORK_BETWEEN_CLOCKS)
		read_clock(batch);
}

static bool has_work(const struct rpc_loop *loop)
{
	return loop->inbox || !TAILQ_EMPTY(&loop->lists[LOOP_TO_FLUSH]) ||
	       !TAILQ_EMPTY(&loop->lists[LOOP_TO_RESUME]) ||
	       (!scheduler_is_empty(&loop->scheduler) && !stopping);
}

/* Returns false if this thread has lost the loop. */
static bool run_request(struct rpc_loop *loop, struct rpc_req *req)
{
	struct worker worker;

	req->xprt->started += req->runs == 0;
	loop->started += req->runs == 0;
	latency_enter(req, RPC_RUNNING, loop->batch.now_ns);
	waiter_begin(&req->waiter, rpc_req_resume);
	handoff_offer(&worker, loop, req, !has_work(loop));
	if (unlikely(req->io_flow))
		io_limiter_resume(&worker);
	req->deferred = !loop->dispatcher->run(req);
	if (!handoff_withdraw(&worker)) {
		rpc_loop_post(loop, &req->task, settle_posted);
		return false;
	}
	count_work(&loop->batch,
		   req->deferred ? 0 : req->call.len + req->reply.len + req->spliced.len);
	req_settle(req);
	return true;
}

static void begin_batch(struct rpc_loop *loop)
{
	struct loop_batch *batch = &loop->batch;

	if (stopping || scheduler_is_empty(&loop->scheduler)) {
		batch->ends_ns = 0;
		return;
	}
	read_clock(batch);
	batch->work = 0;
	batch->ends_ns = batch->now_ns + BATCH_NS;
}

static bool batch_is_over(const struct loop_batch *batch)
{
	return batch->work >= BATCH_WORK || batch->now_ns >= batch->ends_ns;
}

static bool begin_turn(struct rpc_loop *loop)
{
	struct loop_batch *batch = &loop->batch;

	batch->turn_began_ns = batch->now_ns;
	batch->turn_work = 0;
	return !batch_is_over(batch) && scheduler_begin_turn(&loop->scheduler);
}

static bool turn_is_used_up(const struct loop_batch *batch)
{
	return batch->turn_work >= TURN_WORK || batch_is_over(batch);
}

static void end_turn(struct rpc_loop *loop)
{
	struct loop_batch *batch = &loop->batch;
	uint64_t ns;

	if (turn_is_used_up(batch))
		flush_replies(loop);
	read_clock(batch);
	ns = MIN(batch->now_ns - batch->turn_began_ns, MAX_TURN_NS);
	scheduler_end_turn(&loop->scheduler, ns + batch->turn_work * NS_PER_WORK);
}

/* Returns false if this thread has lost the loop; the next driver carries on with the turn. */
static bool run_batch(struct rpc_loop *loop)
{
	while (loop->scheduler.turn || begin_turn(loop)) {
		struct rpc_req *req;

		while (!turn_is_used_up(&loop->batch) && (req = xprt_next_request(loop))) {
			if (!run_request(loop, req))
				return false;
		}
		end_turn(loop);
	}
	return true;
}

static void run_pollers(struct rpc_loop *loop)
{
	struct rpc_poller *poller;

	LIST_FOREACH(poller, &loop->pollers, link)
		poller->poll(poller);
}

static bool arm_pollers(struct rpc_loop *loop)
{
	struct rpc_poller *poller;
	bool armed = true;

	LIST_FOREACH(poller, &loop->pollers, link)
		armed &= poller->arm(poller);
	return armed;
}

/*
 * Falling asleep and being woken costs more than a cached request, so a loop that has just been
 * busy keeps looking briefly. Each time that finds nothing, it tries half as often.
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
		run_pollers(loop);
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
	bool may_sleep;

	loop->timing.polled_ns = 0;
	run_pollers(loop);
	if (!has_work(loop) && found_by_spinning(loop))
		return;
	may_sleep = !has_work(loop) && arm_pollers(loop);

	/* Either we see a poster's task, or the poster sees the flag. */
	loop->asleep = true;
	event_base_loop(loop->base,
			may_sleep && !has_work(loop) ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
	atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
}

void loop_drive(void *arg)
{
	struct rpc_loop *loop = arg;

	rpc_end_batch_epoch();
	/* The request on which the last driver lost the loop is still to be counted. */
	count_work(&loop->batch, 0);
	read_clock(&loop->batch);
	for (drivers++; run_batch(loop);) {
		run_tasks(loop);
		flush_replies(loop);
		resume_transports(loop);
		poll_network(loop);
		run_tasks(loop);
		begin_batch(loop);
	}
	drivers--;
}

/* A driver beyond one for each loop has lost its loop, and is still in the handler. */
unsigned int rpc_busy_threads(void)
{
	unsigned int threads = drivers, busy = threads - MIN(threads, loop_count);

	for (unsigned int i = 0; i < loop_count; i++)
		busy += loops[i].ticket & 1;
	return busy;
}

bool rpc_has_idle_loop(void)
{
	unsigned int awake = drivers;

	for (unsigned int i = 0; i < loop_count && awake >= loop_count; i++)
		awake -= loops[i].asleep;
	return awake < loop_count;
}

static void on_wake(evutil_socket_t fd, short events, void *arg)
{
	eventfd_t count;

	eventfd_read(fd, &count);
}

static void on_room_timer(evutil_socket_t fd, short events, void *loop)
{
	xprt_offer_room(loop);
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

static int loop_init(struct rpc_loop *loop, unsigned int index,
		     const struct rpc_dispatcher *dispatcher)
{
	struct event *wake;

	*loop = (struct rpc_loop){ .index = index, .dispatcher = dispatcher };
	mutex_init(&loop->handoff_mutex, RANK_HANDOFF);
	TAILQ_INIT(&loop->timing.in_flight);
	for (size_t i = 0; i < LOOP_LISTS; i++)
		TAILQ_INIT(&loop->lists[i]);
	loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->wake_fd < 0)
		return -errno;
	loop->base = unlocked_base_new();
	loop->pool = rpc_bufpool_new(NULL, NULL);
	if (!loop->base || !loop->pool || scheduler_init(&loop->scheduler))
		return -ENOMEM;
	loop->room_timer = evtimer_new(loop->base, on_room_timer, loop);
	wake = event_new(loop->base, loop->wake_fd, EV_READ | EV_PERSIST, on_wake, NULL);
	if (!loop->room_timer || !wake || event_add(wake, NULL))
		return -ENOMEM;
	return rpc_run_in_background(loop_drive, loop);
}

int rpc_loops_start(unsigned int count, const struct rpc_dispatcher *dispatcher)
{
	int err;

	loops = alloc_cacheline(count * sizeof(*loops));
	if (!loops)
		return -ENOMEM;
	loop_count = count;
	err = io_limiters_start();
	for (unsigned int i = 0; i < count && !err; i++)
		err = loop_init(&loops[i], i, dispatcher);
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
