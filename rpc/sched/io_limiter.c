/*
 * A slot that becomes free goes straight to the request that is next in the fair queue, which holds
 * it from then on. So a limiter has a queue only while it is full, and a handler that finds room
 * enters without taking the mutex.
 *
 * A handler that enters with no slot gets one when its loop is taken. The handler sets
 * worker->limiter and then checks that it has the loop; the taker takes the loop and then reads
 * worker->limiter. At least one of them sees what the other did.
 */
#include "rpc/sched/io_limiter.h"

#include <sys/resource.h>

#include "rpc/sched/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

enum {
	RESERVE_PART = 4, /* the reserve is this fraction of the limit, rounded up */
	FEW_CALLS = 4,	  /* a host with this many queued or blocked may not use it */
	STALLED_AFTER_MS = 2000,
	CHECK_EVERY_MS = 250,

	SLOW_CALLS = 8,
	SAMPLE_ONE_IN = 64,
	NOT_SAMPLED = -1,
};

struct io_flow {
	struct fair_flow fair;
	struct io_limiter *limiter;
	struct waitq waiters; /* of a stream; a wait that ends with 0 has been given a slot */
	unsigned int calls;   /* of a host: those that are queued or hold a slot */
};

static struct wait_reason export_busy = { .name = "export_busy" };

/* Covers the queues of all limiters, and the slot of a worker that has lost its loop. */
static struct mutex mutex = MUTEX_INIT(RANK_IO_LIMITER);
static LIST_HEAD(, io_limiter) queued_limiters;
static struct event *check_timer;

static _Thread_local unsigned int entries;

static struct io_flow *io_flow_of(struct fair_flow *flow)
{
	return container_or_null(flow, struct io_flow, fair);
}

static bool flow_init(struct fair_queue *queue, struct fair_flow *flow)
{
	io_flow_of(flow)->limiter = container_of(queue, struct io_limiter, queue);
	waitq_init(&io_flow_of(flow)->waiters, &export_busy);
	return true;
}

void io_limiter_init(struct io_limiter *limiter)
{
	static const struct fair_queue_ops ops = {
		.flow_size = sizeof(struct io_flow),
		.init = flow_init,
	};

	*limiter = (struct io_limiter){ 0 };
	fair_queue_init(&limiter->queue, &ops);
}

/* Counts a call against the flow for @key, until flow_put(). NULL if memory is out. */
static struct io_flow *flow_get(struct io_limiter *limiter, struct fair_key key)
{
	struct fair_flow *flow = fair_queue_get(&limiter->queue, &key);

	if (flow)
		io_flow_of(fair_flow_host(flow))->calls++;
	return io_flow_of(flow);
}

static void flow_put(struct io_flow *flow)
{
	io_flow_of(fair_flow_host(&flow->fair))->calls--;
	fair_queue_put(&flow->limiter->queue, &flow->fair);
}

static unsigned int limit(void)
{
	return thread_allowance(rpc_settings.max_blocked);
}

static bool has_room(const struct io_limiter *limiter)
{
	return limiter->slots_taken < limit();
}

static bool is_stalled(const struct io_limiter *limiter)
{
	return !has_room(limiter) && clock_ms() - limiter->moved_at > STALLED_AFTER_MS;
}

/* Ends the wait of the request that is next. The queue must not be empty. */
static void wake_next(struct io_limiter *limiter, int result)
{
	struct io_flow *stream = io_flow_of(fair_queue_pick(&limiter->queue));

	if (result == 0)
		fair_queue_begin_call(&limiter->queue, &stream->fair);
	waitq_wake_one(&stream->waiters, result);
	if (waitq_is_empty(&stream->waiters))
		fair_queue_set_backlogged(&limiter->queue, &stream->fair, false);
	if (fair_queue_is_empty(&limiter->queue))
		LIST_REMOVE(limiter, link);
}

/* Hands out the slots that are free, and @freed more that are still counted as taken. */
static void grant_slots(struct io_limiter *limiter, unsigned int freed)
{
	while (!fair_queue_is_empty(&limiter->queue) && limiter->slots_taken - freed < limit()) {
		limiter->slots_taken++;
		limiter->moved_at = clock_ms();
		wake_next(limiter, 0);
	}
	limiter->slots_taken -= freed;
}

/* @flow is NULL for a slot that was taken when memory was out. */
static void free_slot(struct io_limiter *limiter, struct io_flow *flow, int64_t held_ns)
{
	if (flow) {
		fair_queue_end_call(&limiter->queue, &flow->fair, (uint64_t)held_ns);
		flow_put(flow);
	}
	grant_slots(limiter, 1);
}

static void set_check_timer(void)
{
	struct timeval delay = timeval_from_ms(CHECK_EVERY_MS);

	event_add(check_timer, &delay);
}

/* Turns away the queues that have stalled, and serves those whose limit has risen. */
static void check_queues(evutil_socket_t fd, short events, void *arg)
{
	struct io_limiter *limiter;

	mutex_lock(&mutex);
	LIST_FOREACH_SAFE(limiter, &queued_limiters, link) {
		grant_slots(limiter, 0);
		while (!fair_queue_is_empty(&limiter->queue) && is_stalled(limiter))
			wake_next(limiter, -EAGAIN);
	}
	if (!LIST_EMPTY(&queued_limiters))
		set_check_timer();
	mutex_unlock(&mutex);
}

int io_limiters_start(void)
{
	check_timer = evtimer_new(rpc_service_base(), check_queues, NULL);
	return check_timer ? 0 : -ENOMEM;
}

/* A user's changes and other calls queue apart, so that a listing passes a run of CREATEs. */
static int join_queue(struct io_limiter *limiter, struct rpc_req *req)
{
	struct fair_key key = req->stream->key;

	assert(!req->io_flow);
	key.stream = req->changes;
	if (is_stalled(limiter))
		return -EAGAIN;
	req->io_flow = flow_get(limiter, key);
	if (!req->io_flow)
		return -EAGAIN;
	if (LIST_EMPTY(&queued_limiters))
		set_check_timer();
	if (fair_queue_is_empty(&limiter->queue))
		LIST_INSERT_HEAD(&queued_limiters, limiter, link);
	fair_queue_set_backlogged(&limiter->queue, &req->io_flow->fair, true);
	return waitq_park(&req->io_flow->waiters, &req->waiter, WAIT_FOREVER);
}

static bool may_use_reserve(const struct io_limiter *limiter, const struct worker *worker)
{
	struct fair_key key = fair_key_at(worker->req->stream->key, FAIR_HOST);
	const struct io_flow *host = io_flow_of(fair_queue_find(&limiter->queue, &key));
	unsigned int slots = limit();

	if (limiter->slots_taken >= slots + howmany(slots, RESERVE_PART))
		return false;
	/* A call that names two full exports would otherwise queue at each in turn for ever. */
	if (worker->has_queued)
		return true;
	return !worker->req->changes && (!host || host->calls < MIN(slots, FEW_CALLS));
}

/* As io_limiter_enter() returns, for a limiter that has just been seen full. */
static int admit_or_queue(struct io_limiter *limiter, struct worker *worker)
{
	int err = 0;

	mutex_lock(&mutex);
	if (!has_room(limiter)) {
		worker->passed_queue = may_use_reserve(limiter, worker);
		if (!worker->passed_queue)
			err = join_queue(limiter, worker->req);
	}
	mutex_unlock(&mutex);
	return err;
}

void io_limiter_note_blocked(struct worker *worker, bool unforeseen)
{
	struct io_limiter *limiter;

	mutex_lock(&mutex);
	limiter = worker->limiter;
	if (limiter && unforeseen)
		limiter->slow = SLOW_CALLS;
	if (limiter && !worker->slot.taken_ns) {
		struct io_flow *user =
			flow_get(limiter, fair_key_at(worker->req->stream->key, FAIR_USER));

		if (user)
			fair_queue_begin_call(&limiter->queue, &user->fair);
		if (has_room(limiter))
			limiter->moved_at = clock_ms();
		limiter->slots_taken++;
		worker->slot = (struct io_slot){ user, clock_ns() };
	}
	mutex_unlock(&mutex);
}

static long thread_sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static void go_inside(struct io_limiter *limiter, struct worker *worker)
{
	bool slow = limiter->slow > 0;

	worker->limiter = limiter;
	if (unlikely(handoff_has_lost_loop(worker)))
		io_limiter_note_blocked(worker, false);
	else if (slow)
		handoff_now(worker);
	worker->sleeps_at_entry =
		slow || ++entries % SAMPLE_ONE_IN == 0 ? thread_sleeps() : NOT_SAMPLED;
}

int io_limiter_enter(struct io_limiter *limiter, struct rpc_req *req)
{
	struct worker *worker = handoff_worker();
	int err;

	if (worker->limiter == limiter && !(worker->passed_queue && req->changes))
		return 0;
	io_limiter_leave();
	err = unlikely(!has_room(limiter)) ? admit_or_queue(limiter, worker) : 0;
	if (!err)
		go_inside(limiter, worker);
	return err;
}

/* A wait too short for the watchdog still makes requests run one at a time, so sample for it. */
static void learn_speed(struct io_limiter *limiter, const struct worker *worker)
{
	unsigned int slow = limiter->slow;

	if (!worker->gave_away && thread_sleeps() != worker->sleeps_at_entry)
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
	if (worker->sleeps_at_entry != NOT_SAMPLED)
		learn_speed(limiter, worker);
	worker->passed_queue = false;
	worker->limiter = NULL;
	if (!handoff_has_lost_loop(worker) && !worker->slot.taken_ns)
		return;

	mutex_lock(&mutex);
	if (worker->slot.taken_ns)
		free_slot(limiter, worker->slot.flow, clock_ns() - worker->slot.taken_ns);
	worker->slot = (struct io_slot){ 0 };
	mutex_unlock(&mutex);
}

/* Takes from @req the flow on which its wait has ended. NULL if it was turned away. */
static struct io_flow *take_granted(struct rpc_req *req)
{
	struct io_flow *flow = req->io_flow;

	req->io_flow = NULL;
	if (waitq_take_result(&flow->waiters, &req->waiter) == 0)
		return flow;
	flow_put(flow);
	return NULL;
}

void io_limiter_resume(struct worker *worker)
{
	struct io_flow *flow;

	mutex_lock(&mutex);
	flow = take_granted(worker->req);
	if (flow)
		worker->slot = (struct io_slot){ flow, clock_ns() };
	mutex_unlock(&mutex);
	if (flow) {
		worker->has_queued = true;
		go_inside(flow->limiter, worker);
	}
}

void io_limiter_give_up_slot(struct rpc_req *req)
{
	struct io_flow *flow;

	mutex_lock(&mutex);
	flow = take_granted(req);
	if (flow)
		free_slot(flow->limiter, flow, 0);
	mutex_unlock(&mutex);
}
