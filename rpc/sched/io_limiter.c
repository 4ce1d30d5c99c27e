/*
 * While a gate has a queue, newcomers join it, and each handler that leaves hands a pass to the
 * first in line. So the order is kept and the number inside stays at the limit.
 *
 * A pass can go unused for long, on a connection that is not reading its replies. So a gate that
 * is half empty holds no one back, and a pass is no right to go over the limit.
 */
#include "rpc/sched/io_limiter.h"

#include <sys/resource.h>

#include "rpc/sched/private.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

enum {
	STALLED_AFTER_MS = 2000,
	CHECK_EVERY_MS = 250,
	SLOW_CALLS = 8,
	SAMPLE_ONE_IN = 64,
	NOT_SAMPLED = -1,
};

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, io_limiter) queued_limiters;
static struct event *check_timer;

static _Thread_local unsigned int entries;
static _Thread_local long sleeps_at_entry;

void io_limiter_init(struct io_limiter *limiter)
{
	*limiter = (struct io_limiter){ .waiters = TAILQ_HEAD_INITIALIZER(limiter->waiters) };
}

static long thread_sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static bool stalled(const struct io_limiter *limiter)
{
	return limiter->blocked >= rpc_settings.max_blocked &&
	       clock_ms() - limiter->progress_at > STALLED_AFTER_MS;
}

static bool half_empty(const struct io_limiter *limiter)
{
	return 2 * limiter->blocked < rpc_settings.max_blocked;
}

static bool admits(const struct io_limiter *limiter, bool has_pass)
{
	return limiter->waiting && !has_pass ? half_empty(limiter)
					     : limiter->blocked < rpc_settings.max_blocked;
}

static void arm_check(void)
{
	struct timeval delay = timeval_from_ms(CHECK_EVERY_MS);

	event_add(check_timer, &delay);
}

/* Under queues_lock. Waking the last waiter may free @limiter. */
static void wake_waiters(struct io_limiter *limiter, unsigned int count, bool with_pass)
{
	for (count = MIN(count, limiter->waiting); count > 0; count--) {
		struct rpc_req *req = TAILQ_FIRST(&limiter->waiters);

		TAILQ_REMOVE(&limiter->waiters, req, link);
		if (--limiter->waiting == 0)
			LIST_REMOVE(limiter, link);
		req->limiter_slot = with_pass ? limiter : NULL;
		rpc_req_wake(req);
	}
}

/* Turns away the queue of a stalled gate, and makes up for passes that were never used. */
static void check_queues(evutil_socket_t fd, short events, void *arg)
{
	struct io_limiter *limiter;

	pthread_mutex_lock(&queues_lock);
	LIST_FOREACH_SAFE(limiter, &queued_limiters, link) {
		unsigned int blocked = limiter->blocked;

		if (stalled(limiter) || half_empty(limiter))
			wake_waiters(limiter, limiter->waiting, false);
		else if (blocked < rpc_settings.max_blocked)
			wake_waiters(limiter, rpc_settings.max_blocked - blocked, true);
	}
	if (!LIST_EMPTY(&queued_limiters))
		arm_check();
	pthread_mutex_unlock(&queues_lock);
}

int io_limiters_start(void)
{
	check_timer = evtimer_new(rpc_service_base(), check_queues, NULL);
	return check_timer ? 0 : -ENOMEM;
}

static int join_queue(struct io_limiter *limiter, struct rpc_req *req, bool at_head)
{
	if (stalled(limiter))
		return -EAGAIN;

	rpc_req_park(req);
	pthread_mutex_lock(&queues_lock);
	if (LIST_EMPTY(&queued_limiters))
		arm_check();
	if (limiter->waiting++ == 0)
		LIST_INSERT_HEAD(&queued_limiters, limiter, link);
	if (at_head)
		TAILQ_INSERT_HEAD(&limiter->waiters, req, link);
	else
		TAILQ_INSERT_TAIL(&limiter->waiters, req, link);

	/* The last thread may have left since we looked, and found no one to pass to. */
	if (limiter->blocked == 0)
		wake_waiters(limiter, 1, true);
	pthread_mutex_unlock(&queues_lock);
	return -EPARKED;
}

void io_limiter_count_blocked(struct io_limiter *limiter, bool unforeseen)
{
	if (limiter->blocked++ == 0)
		limiter->progress_at = clock_ms();
	if (unforeseen)
		limiter->slow = SLOW_CALLS;
}

int io_limiter_enter(struct io_limiter *limiter, struct rpc_req *req)
{
	struct worker *worker = handoff_worker();
	bool has_pass = req->limiter_slot == limiter, slow;

	if (worker->limiter == limiter)
		return 0;
	io_limiter_leave();
	if (has_pass)
		req->limiter_slot = NULL;
	if (unlikely(!admits(limiter, has_pass)))
		return join_queue(limiter, req, has_pass);

	worker->limiter = limiter;
	if (atomic_fetch_add(&worker->whereabouts, (uintptr_t)limiter) == WORKER_LOST_LOOP)
		io_limiter_count_blocked(limiter, false);

	slow = limiter->slow > 0;
	if (slow)
		handoff_now(worker);
	sleeps_at_entry = slow || ++entries % SAMPLE_ONE_IN == 0 ? thread_sleeps() : NOT_SAMPLED;
	return 0;
}

/* A wait too short for the watchdog still makes requests run one at a time, so sample for it. */
static void learn_speed(struct io_limiter *limiter, const struct worker *worker)
{
	unsigned int slow = limiter->slow;

	if (!worker->gave_away && thread_sleeps() != sleeps_at_entry)
		limiter->slow = SLOW_CALLS;
	else if (slow > 0)
		atomic_compare_exchange_strong(&limiter->slow, &slow, slow - 1);
}

void io_limiter_leave(void)
{
	struct worker *worker = handoff_worker();
	struct io_limiter *limiter = worker->limiter;

	if (!limiter)
		return;
	if (sleeps_at_entry != NOT_SAMPLED)
		learn_speed(limiter, worker);

	worker->limiter = NULL;
	if (atomic_fetch_sub(&worker->whereabouts, (uintptr_t)limiter) & WORKER_LOST_LOOP) {
		handoff_await_taker(worker);
		limiter->progress_at = clock_ms();
		limiter->blocked--;
	}
	if (unlikely(limiter->waiting)) {
		pthread_mutex_lock(&queues_lock);
		wake_waiters(limiter, 1, true);
		pthread_mutex_unlock(&queues_lock);
	}
}
