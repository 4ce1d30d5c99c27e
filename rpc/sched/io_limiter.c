/*
 * While a gate has a queue, newcomers join it, and each handler that leaves hands a pass to the
 * first in line. So the order is kept and the number inside stays at the limit.
 *
 * A pass can go unused for long, on a connection that is not reading its replies. So a gate that
 * is half empty holds no one back, and a pass is no right to go over the limit.
 */
#include "rpc/sched/io_limiter.h"

#include <sys/resource.h>

#include "rpc/private.h"
#include "rpc/rpc.h"
#include "rpc/util/timer.h"

enum {
	STALLED_AFTER_MS = 2000,
	CHECK_EVERY_MS = 250,
	SLOW_CALLS = 8,
	SAMPLE_ONE_IN = 64,
	NOT_SAMPLED = -1,
};

static pthread_mutex_t queues_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, rpc_gate) queued_gates;
static struct event *check_timer;

static _Thread_local unsigned int entries;
static _Thread_local long sleeps_at_entry;

void rpc_gate_init(struct rpc_gate *gate)
{
	*gate = (struct rpc_gate){ .waiters = TAILQ_HEAD_INITIALIZER(gate->waiters) };
}

static long thread_sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static bool stalled(const struct rpc_gate *gate)
{
	return gate->blocked >= rpc_settings.max_blocked &&
	       clock_ms() - gate->progress_at > STALLED_AFTER_MS;
}

static bool half_empty(const struct rpc_gate *gate)
{
	return 2 * gate->blocked < rpc_settings.max_blocked;
}

static bool admits(const struct rpc_gate *gate, bool has_pass)
{
	return gate->waiting && !has_pass ? half_empty(gate)
					  : gate->blocked < rpc_settings.max_blocked;
}

static void arm_check(void)
{
	struct timeval delay = timeval_from_ms(CHECK_EVERY_MS);

	event_add(check_timer, &delay);
}

/* Under queues_lock. Waking the last waiter may free @gate. */
static void wake_waiters(struct rpc_gate *gate, unsigned int count, bool with_pass)
{
	for (count = MIN(count, gate->waiting); count > 0; count--) {
		struct rpc_req *req = TAILQ_FIRST(&gate->waiters);

		TAILQ_REMOVE(&gate->waiters, req, link);
		if (--gate->waiting == 0)
			LIST_REMOVE(gate, link);
		req->gate_pass = with_pass ? gate : NULL;
		rpc_req_wake(req);
	}
}

/* Turns away the queue of a stalled gate, and makes up for passes that were never used. */
static void check_queues(evutil_socket_t fd, short events, void *arg)
{
	struct rpc_gate *gate;

	pthread_mutex_lock(&queues_lock);
	LIST_FOREACH_SAFE(gate, &queued_gates, link) {
		unsigned int blocked = gate->blocked;

		if (stalled(gate) || half_empty(gate))
			wake_waiters(gate, gate->waiting, false);
		else if (blocked < rpc_settings.max_blocked)
			wake_waiters(gate, rpc_settings.max_blocked - blocked, true);
	}
	if (!LIST_EMPTY(&queued_gates))
		arm_check();
	pthread_mutex_unlock(&queues_lock);
}

int gates_start(void)
{
	check_timer = evtimer_new(rpc_service_base(), check_queues, NULL);
	return check_timer ? 0 : -ENOMEM;
}

static int join_queue(struct rpc_gate *gate, struct rpc_req *req, bool at_head)
{
	if (stalled(gate))
		return -EAGAIN;

	rpc_req_park(req);
	pthread_mutex_lock(&queues_lock);
	if (LIST_EMPTY(&queued_gates))
		arm_check();
	if (gate->waiting++ == 0)
		LIST_INSERT_HEAD(&queued_gates, gate, link);
	if (at_head)
		TAILQ_INSERT_HEAD(&gate->waiters, req, link);
	else
		TAILQ_INSERT_TAIL(&gate->waiters, req, link);

	/* The last thread may have left since we looked, and found no one to pass to. */
	if (gate->blocked == 0)
		wake_waiters(gate, 1, true);
	pthread_mutex_unlock(&queues_lock);
	return -EINPROGRESS;
}

void gate_count_blocked(struct rpc_gate *gate, bool unforeseen)
{
	if (gate->blocked++ == 0)
		gate->progress_at = clock_ms();
	if (unforeseen)
		gate->slow = SLOW_CALLS;
}

int rpc_gate_enter(struct rpc_gate *gate, struct rpc_req *req)
{
	struct runner *runner = lease_runner();
	bool has_pass = req->gate_pass == gate, slow;

	if (runner->gate == gate)
		return 0;
	rpc_gate_leave();
	if (has_pass)
		req->gate_pass = NULL;
	if (unlikely(!admits(gate, has_pass)))
		return join_queue(gate, req, has_pass);

	runner->gate = gate;
	if (atomic_fetch_add(&runner->whereabouts, (uintptr_t)gate) == RUNNER_LOST_LOOP)
		gate_count_blocked(gate, false);

	slow = gate->slow > 0;
	if (slow)
		lease_give_away(runner);
	sleeps_at_entry = slow || ++entries % SAMPLE_ONE_IN == 0 ? thread_sleeps() : NOT_SAMPLED;
	return 0;
}

/* A wait too short for the watchdog still makes requests run one at a time, so sample for it. */
static void learn_speed(struct rpc_gate *gate, const struct runner *runner)
{
	unsigned int slow = gate->slow;

	if (!runner->gave_away && thread_sleeps() != sleeps_at_entry)
		gate->slow = SLOW_CALLS;
	else if (slow > 0)
		atomic_compare_exchange_strong(&gate->slow, &slow, slow - 1);
}

void rpc_gate_leave(void)
{
	struct runner *runner = lease_runner();
	struct rpc_gate *gate = runner->gate;

	if (!gate)
		return;
	if (sleeps_at_entry != NOT_SAMPLED)
		learn_speed(gate, runner);

	runner->gate = NULL;
	if (atomic_fetch_sub(&runner->whereabouts, (uintptr_t)gate) & RUNNER_LOST_LOOP) {
		lease_await_taker(runner);
		gate->progress_at = clock_ms();
		gate->blocked--;
	}
	if (unlikely(gate->waiting)) {
		pthread_mutex_lock(&queues_lock);
		wake_waiters(gate, 1, true);
		pthread_mutex_unlock(&queues_lock);
	}
}
