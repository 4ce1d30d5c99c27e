/*
 * Waiters. A file that has any is watched: one thread sleeps until the earliest is due, and hands
 * it to a background thread for review, since a file system can hang.
 *
 * A file is due when a range is released, and when a waiter's time is up. The kernel does not say
 * when a local process unlocks, nor NFSv4 when a lease runs out, so a waiter behind one of those
 * is also looked at again at intervals.
 */
#include <stdlib.h>

#include "nfs/common/export_set.h"
#include "nfs/state/lock/private.h"
#include "rpc/rpc.h"
#include "rpc/sched/thread.h"

enum {
	LOCAL_POLL_MS = 20,
	LEASE_POLL_MS = 1000,
	MAX_REVIEWS = 16, /* at once */
};

#define NEVER INT64_MAX

struct lock_waiter {
	TAILQ_ENTRY(lock_waiter) link;
	struct lock_account *account;
	struct fs_node *node;
	struct lock_owner owner;
	struct lock_range range;
	int64_t deadline;
	lock_wake_fn *wake;
	bool timed_out;
	uint8_t name[];
};

TAILQ_HEAD(waiter_list, lock_waiter);

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	TAILQ_HEAD(, lock_file) files; /* each a reference */
	unsigned int reviews;
} watcher = {
	.mutex = PTHREAD_MUTEX_INITIALIZER,
	.changed = PTHREAD_COND_INITIALIZER,
	.files = TAILQ_HEAD_INITIALIZER(watcher.files),
};

static int64_t now_ms(void)
{
	return clock_ns() / 1000000;
}

void lock_nudge_waiters(struct lock_file *file)
{
	if (TAILQ_EMPTY(&file->waiters))
		return;
	pthread_mutex_lock(&watcher.mutex);
	if (!file->watched) {
		file->watched = true;
		lock_file_hold(file);
		TAILQ_INSERT_TAIL(&watcher.files, file, watch_link);
	}
	file->review_at = 0;
	pthread_cond_signal(&watcher.changed);
	pthread_mutex_unlock(&watcher.mutex);
}

static struct lock_waiter *find_waiter(struct lock_file *file, const struct lock_owner *owner,
				       const struct lock_range *range)
{
	struct lock_waiter *waiter;

	TAILQ_FOREACH(waiter, &file->waiters, link) {
		if (waiter->owner.protocol == owner->protocol &&
		    waiter->owner.client == owner->client && waiter->owner.pid == owner->pid &&
		    lock_range_equal(&waiter->range, range) &&
		    slice_equal(waiter->owner.name, owner->name))
			break;
	}
	return waiter;
}

static int add_waiter(struct lock_file *file, struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range, struct lock_waiter **result)
{
	struct lock_waiter *waiter = calloc(1, sizeof(*waiter) + owner->name.len);

	if (!waiter || !(waiter->account = lock_account_get(owner))) {
		free(waiter);
		return -ENOMEM;
	}
	if (!lock_charge(waiter->account, owner, LOCK_WAITER, 1)) {
		lock_account_put(waiter->account);
		free(waiter);
		return -ENOLCK;
	}
	if (owner->name.len)
		memcpy(waiter->name, owner->name.data, owner->name.len);
	waiter->node = fs_node_get(node);
	waiter->owner = *owner;
	waiter->owner.name.data = waiter->name;
	peer_quota_get(owner->host);
	waiter->range = *range;
	TAILQ_INSERT_TAIL(&file->waiters, waiter, link);
	*result = waiter;
	return 0;
}

static void free_waiter(struct lock_waiter *waiter)
{
	lock_charge(waiter->account, &waiter->owner, LOCK_WAITER, -1);
	peer_quota_put(waiter->owner.host);
	lock_account_put(waiter->account);
	fs_node_put(waiter->node);
	free(waiter);
}

int lock_wait(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      int64_t timeout_ms, lock_wake_fn *wake)
{
	struct lock_waiter *waiter;
	struct lock_file *file;
	int err = lock_file_for(node, owner, &file);

	if (err)
		return err;

	pthread_mutex_lock(&file->mutex);
	waiter = find_waiter(file, owner, range);
	if (!waiter)
		err = add_waiter(file, node, owner, range, &waiter);
	if (!err) {
		waiter->deadline = now_ms() + timeout_ms;
		waiter->wake = wake;
		/* The range may have come free since the caller was refused. */
		lock_nudge_waiters(file);
	}
	pthread_mutex_unlock(&file->mutex);
	lock_file_put(file);
	return err;
}

void lock_cancel_wait(struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range)
{
	struct lock_file *file = lock_file_find(fs_info(node)->id);
	struct lock_waiter *waiter;

	if (!file)
		return;
	pthread_mutex_lock(&file->mutex);
	waiter = find_waiter(file, owner, range);
	if (waiter) {
		/* If it is the last, the review ends the watch. */
		lock_nudge_waiters(file);
		TAILQ_REMOVE(&file->waiters, waiter, link);
	}
	pthread_mutex_unlock(&file->mutex);
	lock_file_put(file);
	if (waiter)
		free_waiter(waiter);
}

void lock_each_waiter(struct lock_file *file, lock_visit_fn *visit, void *arg)
{
	struct lock_waiter *waiter;

	TAILQ_FOREACH(waiter, &file->waiters, link)
		visit(waiter->node, &waiter->owner, &waiter->range, false, arg);
}

struct review {
	int64_t now, next_at;
	struct waiter_list done;
	struct lock_owner in_the_way; /* one of the NFSv4 clients that are, without its name */
	unsigned int behind_leases;
};

static void review_waiter(struct lock_file *file, struct lock_waiter *waiter, struct review *review)
{
	struct lock_conflict conflict;

	waiter->timed_out =
		review->now >= waiter->deadline || fs_export_retired(fs_info(waiter->node)->exp);
	if (waiter->timed_out || lock_find_conflict(file, waiter->node, &waiter->owner,
						    &waiter->range, &conflict) != -EBUSY) {
		TAILQ_REMOVE(&file->waiters, waiter, link);
		TAILQ_INSERT_TAIL(&review->done, waiter, link);
		return;
	}

	review->next_at = MIN(review->next_at, waiter->deadline);
	if (conflict.owner.protocol == LOCK_LOCAL) {
		review->next_at = MIN(review->next_at, review->now + LOCAL_POLL_MS);
	} else if (conflict.owner.protocol == LOCK_NFS4) {
		review->next_at = MIN(review->next_at, review->now + LEASE_POLL_MS);
		/* Picked at random, so that a live client cannot hide a dead one for long. */
		if (arc4random_uniform(++review->behind_leases) == 0)
			review->in_the_way =
				(struct lock_owner){ LOCK_NFS4, .client = conflict.owner.client };
	}
}

static void end_review(struct lock_file *file, int64_t next_at)
{
	bool watched;

	pthread_mutex_lock(&watcher.mutex);
	watcher.reviews--;
	file->in_review = false;
	file->review_at = MIN(file->review_at, next_at);
	watched = file->watched = file->review_at != NEVER;
	/* To the back, so that every file gets its turn. */
	TAILQ_REMOVE(&watcher.files, file, watch_link);
	if (watched)
		TAILQ_INSERT_TAIL(&watcher.files, file, watch_link);
	pthread_cond_signal(&watcher.changed);
	pthread_mutex_unlock(&watcher.mutex);
	if (!watched)
		lock_file_put(file);
}

static void review_file(void *arg)
{
	struct review review = { .now = now_ms(), .next_at = NEVER };
	struct lock_file *file = arg;
	struct lock_waiter *waiter;

	TAILQ_INIT(&review.done);
	pthread_mutex_lock(&file->mutex);
	TAILQ_FOREACH_SAFE(waiter, &file->waiters, link)
		review_waiter(file, waiter, &review);
	pthread_mutex_unlock(&file->mutex);

	TAILQ_FOREACH_SAFE(waiter, &review.done, link) {
		waiter->wake(waiter->node, &waiter->owner, &waiter->range, waiter->timed_out);
		free_waiter(waiter);
	}
	/* If that releases anything, the file is due again. */
	lock_try_evict(&review.in_the_way);
	end_review(file, review.next_at);
}

/* Starts the reviews that are due, and returns when the next one is. */
static int64_t start_reviews(void)
{
	int64_t now = now_ms(), next_at = NEVER;
	struct lock_file *file;

	TAILQ_FOREACH(file, &watcher.files, watch_link) {
		if (watcher.reviews == MAX_REVIEWS)
			break;
		if (file->in_review)
			continue;
		if (file->review_at > now) {
			next_at = MIN(next_at, file->review_at);
			continue;
		}
		if (rpc_run_in_background(review_file, file))
			return now + LOCAL_POLL_MS;
		watcher.reviews++;
		file->in_review = true;
		file->review_at = NEVER;
	}
	return next_at;
}

static void *watch(void *arg)
{
	pthread_mutex_lock(&watcher.mutex);
	for (;;) {
		int64_t at = start_reviews();
		struct timespec until = { at / 1000, at % 1000 * 1000000 };

		pthread_cond_clockwait(&watcher.changed, &watcher.mutex, CLOCK_MONOTONIC, &until);
	}
	return NULL;
}

/* A review times out the waiters on retired volumes. */
static void review_all(void)
{
	struct lock_file *file;

	pthread_mutex_lock(&watcher.mutex);
	TAILQ_FOREACH(file, &watcher.files, watch_link)
		file->review_at = 0;
	pthread_cond_signal(&watcher.changed);
	pthread_mutex_unlock(&watcher.mutex);
}

int lock_watcher_start(void)
{
	static struct nfs_export_watcher on_unexport = { .on_unexport = review_all };

	nfs_exports_watch(&on_unexport);
	return thread_spawn(watch, NULL);
}
