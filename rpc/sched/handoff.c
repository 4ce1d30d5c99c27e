/*
 * Lending a loop while a handler runs, so that a blocked system call cannot stall it.
 *
 * The driver makes loop->lease odd before a handler. Whoever then turns it even again owns the
 * loop: the driver itself when the handler returns, which is the usual case and costs one atomic;
 * or, on behalf of a spare thread, the handler that knows it will wait or the watchdog that has
 * seen the same odd number twice.
 *
 * The loop is taken only under handoff_lock, and a runner that has lost it passes through that lock
 * before it goes out of scope. So the taker may use loop->runner.
 */
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/sched/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"

enum {
	/* Each tick costs the loop on its processor a context switch, so they are rare until
	 * needed. */
	CALM_TICK_US = 4000,
	ALERT_TICK_US = 1000,
	ALERT_TICKS = 1000, /* after a handler has got stuck */
	WATCHDOG_IDLE_TICKS = 20,
};

static _Thread_local struct worker *current;
static _Thread_local uint64_t moment = 1;

static atomic_bool watchdog_asleep;
static sem_t watchdog_alarm;
static unsigned int alert_ticks_left; /* the watchdog's own */

struct worker *handoff_worker(void)
{
	return current;
}

uint64_t rpc_batch_epoch(void)
{
	return current ? moment : 0;
}

void rpc_end_batch_epoch(void)
{
	moment++;
}

void handoff_offer(struct worker *worker, struct rpc_loop *loop)
{
	*worker = (struct worker){ .loop = loop };
	worker->ticket = atomic_load_explicit(&loop->lease, memory_order_relaxed) + 1;
	loop->worker = worker;
	current = worker;
	atomic_store(&loop->lease, worker->ticket);

	if (unlikely(watchdog_asleep) && atomic_exchange(&watchdog_asleep, false))
		sem_post(&watchdog_alarm);
	if (unlikely(rpc_settings.always_hand_off))
		handoff_now(worker);
}

static bool end_lease(struct rpc_loop *loop, uint64_t ticket)
{
	return atomic_compare_exchange_strong(&loop->lease, &ticket, ticket + 1);
}

/* Returns once the thread that took the loop has finished with @worker and its gate. */
void handoff_await_taker(const struct worker *worker)
{
	pthread_mutex_lock(&worker->loop->handoff_lock);
	pthread_mutex_unlock(&worker->loop->handoff_lock);
}

/* Returns whether this thread still drives the loop. */
bool handoff_withdraw(struct worker *worker)
{
	current = NULL;
	if (end_lease(worker->loop, worker->ticket))
		return true;
	handoff_await_taker(worker);
	return false;
}

static void pass_to_spare(struct rpc_loop *loop, uint64_t ticket, bool unforeseen)
{
	struct pool_thread *spare = thread_reserve();
	bool taken;

	if (!spare)
		return;
	pthread_mutex_lock(&loop->handoff_lock);
	taken = end_lease(loop, ticket);
	if (taken) {
		uintptr_t limiter = atomic_fetch_add(&loop->worker->whereabouts, WORKER_LOST_LOOP);

		if (limiter)
			io_limiter_count_blocked((struct io_limiter *)limiter, unforeseen);
		counter_add(&loop->stats.hand_offs, 1);
	}
	pthread_mutex_unlock(&loop->handoff_lock);

	if (taken)
		thread_launch(spare, loop_drive, loop);
	else
		thread_unreserve(spare);
}

void handoff_now(struct worker *worker)
{
	if (worker->loop->lease == worker->ticket)
		pass_to_spare(worker->loop, worker->ticket, false);
}

void rpc_will_block(void)
{
	might_block();
	if (current) {
		current->gave_away = true;
		rpc_end_batch_epoch();
		handoff_now(current);
	}
}

/* One look at every loop. Returns whether any has run a handler since the last look. */
static bool inspect(uint64_t *seen)
{
	bool active = false;

	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		struct rpc_loop *loop = rpc_loop_at(i);
		uint64_t lease = loop->lease;
		bool lent = lease & 1;

		if (lent && lease == seen[i]) {
			pass_to_spare(loop, lease, true);
			alert_ticks_left = ALERT_TICKS;
		}
		active |= lent || lease != seen[i];
		seen[i] = lease;
	}
	return active;
}

static void *watchdog_main(void *seen)
{
	for (;;) {
		for (unsigned int idle = 0; idle < WATCHDOG_IDLE_TICKS;) {
			usleep(alert_ticks_left ? ALERT_TICK_US : CALM_TICK_US);
			alert_ticks_left -= alert_ticks_left > 0;
			idle = inspect(seen) ? 0 : idle + 1;
		}

		/* Either this last look sees a new lease, or its lender sees the flag. */
		watchdog_asleep = true;
		if (inspect(seen) && atomic_exchange(&watchdog_asleep, false))
			continue;
		while (sem_wait(&watchdog_alarm))
			continue;
	}
	return NULL;
}

int watchdog_start(void)
{
	static uint64_t *seen;

	seen = calloc(rpc_loop_count(), sizeof(*seen));
	if (!seen)
		return -ENOMEM;
	sem_init(&watchdog_alarm, 0, 0);
	return thread_spawn(watchdog_main, seen);
}
