/*
 * The freezer says which stage it wants, and keeps posting each loop a task that brings the loop to
 * that stage if it can. A task that comes late does what is wanted by then.
 */
#include "rpc/sched/freeze.h"

#include <unistd.h>

#include "rpc/sched/private.h"
#include "rpc/sched/rate_limiter.h"
#include "rpc/util/timer.h"

enum {
	POLL_US = 100
};

/* Each includes those before it. */
enum stage {
	SERVING,
	DRAINING,
	TIMERS_STOPPED,
	LOOPS_STOPPED,
};

/* The mutex covers these, and each loop's freeze.posted, .drained and .stopped. */
static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static pthread_cond_t thawed = PTHREAD_COND_INITIALIZER;
static _Atomic enum stage wanted;
static uint64_t thaws;
static bool timers_stopped;

bool rpc_is_draining(void)
{
	return wanted != SERVING;
}

static void await_thaw(void)
{
	for (uint64_t before = thaws; thaws == before;)
		mutex_wait(&mutex, &thawed);
}

static bool is_drained(const struct rpc_loop *loop)
{
	return loop->freeze.draining && loop->started == 0 &&
	       scheduler_is_empty(&loop->scheduler) && TAILQ_EMPTY(&loop->lists[LOOP_TO_FLUSH]);
}

static void follow_freezer(struct rpc_task *task)
{
	struct rpc_loop *loop = container_of(task, struct rpc_loop, freeze.task);
	bool draining;

	mutex_lock(&mutex);
	draining = rpc_is_draining();
	loop->freeze.posted = false;
	loop->freeze.drained = draining && is_drained(loop);
	loop->freeze.stopped = loop->freeze.drained && wanted == LOOPS_STOPPED;
	if (loop->freeze.stopped)
		await_thaw();
	mutex_unlock(&mutex);

	if (loop->freeze.draining != draining) {
		loop->freeze.draining = draining;
		xprt_reconsider_held_back(loop);
	}
}

static void prompt(struct rpc_loop *loop)
{
	if (!loop->freeze.posted)
		rpc_loop_post(loop, &loop->freeze.task, follow_freezer);
	loop->freeze.posted = true;
}

static bool loops_have_followed(void)
{
	bool all = true;

	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		struct rpc_loop *loop = rpc_loop_at(i);

		if (wanted == LOOPS_STOPPED ? loop->freeze.stopped : loop->freeze.drained)
			continue;
		prompt(loop);
		all = false;
	}
	return all;
}

static void stop_timers(evutil_socket_t fd, short events, void *unused)
{
	mutex_lock(&mutex);
	if (wanted >= TIMERS_STOPPED) {
		timers_stopped = true;
		await_thaw();
	}
	mutex_unlock(&mutex);
}

static bool timers_have_stopped(void)
{
	return timers_stopped;
}

static bool reach(enum stage stage, bool (*reached)(void), int64_t deadline)
{
	for (wanted = stage;; usleep(POLL_US)) {
		bool done;

		mutex_lock(&mutex);
		done = reached();
		mutex_unlock(&mutex);
		if (done || clock_ms() >= deadline)
			return done;
	}
}

static bool stop_main_thread(int64_t deadline)
{
	wanted = TIMERS_STOPPED;
	return rpc_timer_once(0, stop_timers, NULL) &&
	       reach(TIMERS_STOPPED, timers_have_stopped, deadline);
}

static bool stop_pool(int64_t deadline)
{
	while (!thread_pool_close(rpc_loop_count())) {
		if (clock_ms() >= deadline)
			return false;
		usleep(POLL_US);
	}
	return true;
}

/* Timers stop before the loops, so that every connection that was accepted has joined one. */
static const char *freeze(int64_t timeout_ms, bool on_main_thread)
{
	int64_t deadline = clock_ms() + timeout_ms;
	const char *obstacle = NULL;

	rate_limits_suspend(true);
	if (!reach(DRAINING, loops_have_followed, deadline))
		obstacle = "a call has not finished";
	else if (!on_main_thread && !stop_main_thread(deadline))
		obstacle = "the main thread is busy";
	else if (!reach(LOOPS_STOPPED, loops_have_followed, deadline))
		obstacle = "a loop is busy";
	else if (!stop_pool(deadline))
		obstacle = "a sync, a close or a copy has not finished";
	if (obstacle)
		rpc_thaw();
	return obstacle;
}

const char *rpc_freeze(int64_t timeout_ms)
{
	return freeze(timeout_ms, false);
}

const char *rpc_freeze_at_start(int64_t timeout_ms)
{
	return freeze(timeout_ms, true);
}

void rpc_thaw(void)
{
	rate_limits_suspend(false);
	thread_pool_open();
	mutex_lock(&mutex);
	wanted = SERVING;
	timers_stopped = false;
	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		struct rpc_loop *loop = rpc_loop_at(i);

		loop->freeze.drained = loop->freeze.stopped = false;
		prompt(loop);
	}
	thaws++;
	pthread_cond_broadcast(&thawed);
	mutex_unlock(&mutex);
}
