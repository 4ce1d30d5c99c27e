/*
 * Handing a loop to another thread while a handler runs, so that a blocked system call cannot stall
 * it.
 *
 * The driver makes loop->ticket odd before a handler. Whoever then turns it even again owns the
 * loop. Usually that is the driver itself when the handler returns, at the cost of one atomic.
 * Otherwise it is done for a spare thread, by a handler that knows it will wait, or by the watchdog
 * when it has seen the same odd number twice.
 *
 * A hand-off wakes two threads, which can take as long as a sync on a fast disk. So a loop that has
 * lately had one request at a time is kept through a brief wait. Only a hand-off shows whether
 * others are calling meanwhile, and therefore some waits still have one.
 *
 * The loop is taken only under handoff_mutex, and a worker that has lost it passes through that
 * mutex before it goes out of scope. So the taker may use loop->worker.
 */
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/sched/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"

enum {
	/* A tick costs some loop a context switch, so ticks are rare until they are needed. */
	CALM_TICK_US = 4000,
	ALERT_TICK_US = 1000,
	ALERT_TICKS = 1000, /* after a handler has got stuck */
	WATCHDOG_IDLE_TICKS = 20,
	LONG_COPY = 512 * KiB, /* takes several times as long as a hand-off */

	BRIEF_WAIT_NS = 1000000,
	LONE_WAITS_TO_KEEP = 4,
	HAND_OFF_ONE_IN = 16,
};

static _Thread_local struct worker *current;
static _Thread_local struct rpc_batch_epoch epoch; /* It begins when someone first asks. */

static atomic_bool watchdog_asleep;
static sem_t watchdog_alarm;
static unsigned int alert_ticks_left; /* the watchdog's own */

struct worker *handoff_worker(void)
{
	return current;
}

struct rpc_batch_epoch rpc_batch_epoch(void)
{
	if (!current)
		return (struct rpc_batch_epoch){ 0 };
	if (!epoch.began_ns)
		epoch = (struct rpc_batch_epoch){ clock_ns(), epoch.serial + 1 };
	return epoch;
}

void rpc_end_batch_epoch(void)
{
	epoch.began_ns = 0;
}

void handoff_offer(struct worker *worker, struct rpc_loop *loop, struct rpc_req *req, bool is_alone)
{
	*worker = (struct worker){ .loop = loop, .req = req, .is_alone = is_alone };
	worker->ticket = atomic_load_explicit(&loop->ticket, memory_order_relaxed) + 1;
	loop->worker = worker;
	current = worker;
	atomic_store(&loop->ticket, worker->ticket);

	if (unlikely(watchdog_asleep) && atomic_exchange(&watchdog_asleep, false))
		sem_post(&watchdog_alarm);
	if (unlikely(rpc_settings.always_hand_off))
		handoff_now(worker);
}

static bool redeem_ticket(struct rpc_loop *loop, uint64_t ticket)
{
	return atomic_compare_exchange_strong(&loop->ticket, &ticket, ticket + 1);
}

/* Each handler that another thread has run on the loop has moved the ticket on. */
static void note_brief_wait(const struct worker *worker)
{
	struct rpc_loop *loop = worker->loop;

	if (worker->is_alone && loop->ticket <= worker->ticket + 1 &&
	    clock_ns() - worker->brief_wait_ns < BRIEF_WAIT_NS)
		loop->lone_waits++;
	else
		loop->lone_waits = 0;
}

/* Returns whether this thread still drives the loop. */
bool handoff_withdraw(struct worker *worker)
{
	current = NULL;
	if (unlikely(worker->brief_wait_ns))
		note_brief_wait(worker);
	if (redeem_ticket(worker->loop, worker->ticket))
		return true;

	/* Whoever took the loop may still be looking at @worker. */
	mutex_lock(&worker->loop->handoff_mutex);
	mutex_unlock(&worker->loop->handoff_mutex);
	return false;
}

static void pass_to_spare(struct rpc_loop *loop, uint64_t ticket, bool unforeseen)
{
	struct pool_thread *spare = thread_reserve();
	bool taken;

	if (!spare)
		return;
	mutex_lock(&loop->handoff_mutex);
	taken = redeem_ticket(loop, ticket);
	if (taken) {
		io_limiter_note_blocked(loop->worker, unforeseen);
		counter_add(&loop->stats.hand_offs, 1);
	}
	mutex_unlock(&loop->handoff_mutex);

	if (taken)
		thread_launch(spare, loop_drive, loop);
	else
		thread_unreserve(spare);
}

void handoff_now(struct worker *worker)
{
	if (!handoff_has_lost_loop(worker))
		pass_to_spare(worker->loop, worker->ticket, false);
}

static void begin_wait(bool hands_off)
{
	might_block();
	if (!current)
		return;
	current->gave_away = true;
	rpc_end_batch_epoch();
	if (hands_off)
		handoff_now(current);
}

void rpc_will_block(void)
{
	begin_wait(true);
}

void rpc_will_copy(size_t bytes)
{
	if (bytes >= LONG_COPY && current && !current->is_alone && rpc_has_idle_loop())
		begin_wait(true);
}

bool rpc_may_keep_loop(void)
{
	return current && current->is_alone && current->loop->lone_waits >= LONE_WAITS_TO_KEEP;
}

void rpc_will_block_briefly(void)
{
	if (current && !current->brief_wait_ns)
		current->brief_wait_ns = clock_ns();
	begin_wait(!rpc_may_keep_loop() || current->loop->lone_waits % HAND_OFF_ONE_IN == 0);
}

/* One look at every loop. Returns whether any has run a handler since the last look. */
static bool inspect(uint64_t *seen)
{
	bool active = false;

	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		struct rpc_loop *loop = rpc_loop_at(i);
		uint64_t ticket = loop->ticket;
		bool in_handler = ticket & 1;

		if (in_handler && ticket == seen[i]) {
			pass_to_spare(loop, ticket, true);
			alert_ticks_left = ALERT_TICKS;
		}
		active |= in_handler || ticket != seen[i];
		seen[i] = ticket;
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

		/* Either this last look sees a new ticket, or its driver sees the flag. */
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
