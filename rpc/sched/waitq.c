/*
 * A queue has no mutex of its own. Its address picks a bucket, whose mutex covers it and which
 * lists the waits that have a deadline. So the timer can end a wait without a reference to the
 * object that holds the queue.
 */
#include "rpc/sched/waitq.h"

#include "rpc/util/mutex.h"
#include "rpc/util/timer.h"

enum {
	BUCKET_BITS = 6
};

struct bucket {
	_Alignas(CACHE_LINE) struct mutex mutex;
	TAILQ_HEAD(, wait) timed;
};

static struct bucket buckets[1 << BUCKET_BITS];
static struct wait_reason *_Atomic reasons;
static struct event *timer;
static atomic_bool timer_is_set;

static struct bucket *bucket_of(const struct waitq *queue)
{
	return &buckets[(uintptr_t)queue * HASH_GOLDEN >> (64 - BUCKET_BITS)];
}

static void set_timer(void)
{
	struct timeval delay = timeval_from_ms(WAIT_TICK_MS);

	if (!timer_is_set && !atomic_exchange(&timer_is_set, true))
		event_add(timer, &delay);
}

static void count_wait(struct wait_reason *reason)
{
	reason->waits++;
	reason->waiting++;
	if (reason->listed || atomic_exchange(&reason->listed, true))
		return;
	reason->next = reasons;
	while (!atomic_compare_exchange_weak(&reasons, &reason->next, reason))
		continue;
}

const struct wait_reason *wait_reason_after(const struct wait_reason *reason)
{
	return reason ? reason->next : reasons;
}

void waitq_add(struct waitq *queue, struct waiter *waiter, struct wait *wait, int64_t timeout_ms)
{
	struct bucket *bucket = bucket_of(queue);

	*wait = (struct wait){
		.waiter = waiter,
		.queue = queue,
		.deadline = timeout_ms == WAIT_FOREVER ? 0 : clock_ms() + timeout_ms,
	};
	waiter->holds++;
	atomic_store_explicit(&waiter->reason, queue->reason, memory_order_relaxed);
	count_wait(queue->reason);

	mutex_lock(&bucket->mutex);
	TAILQ_INSERT_TAIL(&queue->waits, wait, in_queue);
	queue->length++;
	if (wait->deadline)
		TAILQ_INSERT_TAIL(&bucket->timed, wait, in_bucket);
	mutex_unlock(&bucket->mutex);
	if (timeout_ms != WAIT_FOREVER)
		set_timer();
}

/* The waiter may run at once, and free both @wait and its queue. */
static void end_wait(struct bucket *bucket, struct wait *wait, int result)
{
	struct waiter *waiter = wait->waiter;
	struct waitq *queue = wait->queue;

	TAILQ_REMOVE(&queue->waits, wait, in_queue);
	if (wait->deadline)
		TAILQ_REMOVE(&bucket->timed, wait, in_bucket);
	queue->reason->waiting--;
	queue->length--;
	wait->result = result;
	if (waiter_release(waiter))
		waiter->resume(waiter);
}

unsigned int waitq_wake(struct waitq *queue, unsigned int most, int result)
{
	struct bucket *bucket = bucket_of(queue);
	unsigned int count;

	if (waitq_is_empty(queue))
		return 0;
	mutex_lock(&bucket->mutex);
	count = MIN(most, queue->length);
	for (unsigned int i = 0; i < count; i++)
		end_wait(bucket, TAILQ_FIRST(&queue->waits), result);
	mutex_unlock(&bucket->mutex);
	return count;
}

/* Returns whether any wait in @bucket still has a deadline ahead. */
static bool expire_bucket(struct bucket *bucket, int64_t now)
{
	struct wait *wait;
	bool any_left;

	mutex_lock(&bucket->mutex);
	TAILQ_FOREACH_SAFE(wait, &bucket->timed, in_bucket) {
		if (wait->deadline <= now) {
			wait->queue->reason->timeouts++;
			end_wait(bucket, wait, -ETIMEDOUT);
		}
	}
	any_left = !TAILQ_EMPTY(&bucket->timed);
	mutex_unlock(&bucket->mutex);
	return any_left;
}

static void expire_waits(evutil_socket_t fd, short events, void *arg)
{
	int64_t now = clock_ms();

	timer_is_set = false;
	for (size_t i = 0; i < ARRAY_SIZE(buckets); i++) {
		if (expire_bucket(&buckets[i], now))
			set_timer();
	}
}

int waitq_start(struct event_base *base)
{
	for (size_t i = 0; i < ARRAY_SIZE(buckets); i++) {
		mutex_init(&buckets[i].mutex, RANK_WAITQ);
		TAILQ_INIT(&buckets[i].timed);
	}
	timer = evtimer_new(base, expire_waits, NULL);
	return timer ? 0 : -ENOMEM;
}
