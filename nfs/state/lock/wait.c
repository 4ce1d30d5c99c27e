/*
 * Waiters for ranges. A file that has any has a watcher, which reviews them on a background thread
 * of the export, and parks on a wait queue between reviews.
 *
 * A review is due when a range is released, and when a waiter's time is up. The kernel does not say
 * when a local process unlocks, so a waiter behind one is looked at again at intervals. Only the
 * watcher unlinks and frees a waiter, so it can let go of the mutex in the middle of the list.
 */
#include "nfs/common/export_set.h"
#include "nfs/state/lock/private.h"

enum {
	LOCAL_POLL_MS = WAIT_TICK_MS / 2, /* which ends at the next tick */
};

struct lock_waiter {
	TAILQ_ENTRY(lock_waiter) link;
	struct lock_account *account;
	struct fs_node *node;
	struct lock_owner owner;
	struct lock_range range;
	int64_t deadline;
	lock_wake_fn *wake;
	bool ended; /* It has been woken or cancelled. */
	uint8_t name[];
};

struct lock_watcher {
	struct lock_file *locks; /* a reference, with one to the inode */
	struct fs_export *exp;	 /* only to select the background queue */
	struct fs_work work;
	struct waiter waiter;
	struct waitq changed;
	bool due; /* Something has changed since the latest review began. */
};

static struct wait_reason range_is_locked = { .name = "locked_range" };

void lock_review_waiters(struct lock_file *locks)
{
	if (!locks->watcher)
		return;
	locks->watcher->due = true;
	waitq_wake_all(&locks->watcher->changed, 0);
}

/* Lets go of the mutex meanwhile, and so does free_waiter(). */
static void wake_waiter(struct lock_file *locks, struct lock_waiter *waiter, bool timed_out)
{
	lock_wake_fn *wake = waiter->wake;

	waiter->ended = true;
	mutex_unlock(&locks->inode->mutex);
	wake(waiter->node, &waiter->owner, &waiter->range, timed_out);
	mutex_lock(&locks->inode->mutex);
}

static void free_waiter(struct lock_file *locks, struct lock_waiter *waiter)
{
	TAILQ_REMOVE(&locks->waiters, waiter, link);
	mutex_unlock(&locks->inode->mutex);
	lock_account_close(waiter->account, &waiter->owner, LOCK_WAITER);
	fs_node_unpin(waiter->node);
	free(waiter);
	mutex_lock(&locks->inode->mutex);
}

/* One pass over a file's waiters. */
struct review {
	struct lock_file *locks;
	int64_t next_at;
	bool held_back; /* An older waiter must have its turn first. */
};

static void review_waiter(struct review *review, struct lock_waiter *waiter)
{
	struct lock_file *locks = review->locks;
	struct lock_conflict conflict;
	int err;

	if (clock_ms() >= waiter->deadline || fs_node_is_withdrawn(waiter->node)) {
		wake_waiter(locks, waiter, true);
		return;
	}
	review->next_at = MIN(review->next_at, waiter->deadline);
	if (locks->busy)
		review->held_back = locks->review_when_idle = true;
	if (review->held_back || fs_export_pause(fs_info(waiter->node)->exp))
		return;

	err = lock_find_conflict(locks, waiter->node, &waiter->owner, &waiter->range, NULL,
				 &conflict);
	if (err == -EBUSY && conflict.owner.protocol == LOCK_LOCAL)
		review->next_at = MIN(review->next_at, clock_ms() + LOCAL_POLL_MS);
	if (err != -EBUSY && !waiter->ended) {
		wake_waiter(locks, waiter, false);
		review->held_back = !waiter->ended;
	}
}

/* Returns when the next review is due, if nothing changes. */
static int64_t review_waiters(struct lock_file *locks)
{
	struct review review = { .locks = locks, .next_at = INT64_MAX };

	for (struct lock_waiter *waiter = TAILQ_FIRST(&locks->waiters), *next; waiter;
	     waiter = next) {
		/* A pause waits for this reference, as it does not for the pin. */
		struct fs_node *node = fs_node_get(waiter->node);

		if (!waiter->ended)
			review_waiter(&review, waiter);
		fs_node_put(node);
		next = TAILQ_NEXT(waiter, link);
		if (waiter->ended)
			free_waiter(locks, waiter);
	}
	return review.next_at;
}

static void watch(struct fs_work *work);

static void resume_watcher(struct waiter *waiter)
{
	struct lock_watcher *watcher = container_of(waiter, struct lock_watcher, waiter);

	fs_run_in_background(watcher->exp, &watcher->work, watch);
}

static void watch(struct fs_work *work)
{
	struct lock_watcher *watcher = container_of(work, struct lock_watcher, work);
	struct lock_file *locks = watcher->locks;
	struct fs_inode *inode = locks->inode;
	int64_t next_at;

	mutex_lock(&inode->mutex);
	watcher->due = false;
	next_at = review_waiters(locks);
	if (TAILQ_EMPTY(&locks->waiters)) {
		locks->watcher = NULL;
		lock_file_put(locks);
		mutex_unlock(&inode->mutex);
		fs_inode_put(inode);
		free(watcher);
		return;
	}

	waiter_begin(&watcher->waiter, resume_watcher);
	if (!watcher->due)
		waitq_park(&watcher->changed, &watcher->waiter, MAX(next_at - clock_ms(), 1));
	mutex_unlock(&inode->mutex);
	if (waiter_release(&watcher->waiter))
		resume_watcher(&watcher->waiter);
}

static int start_watcher(struct lock_file *locks, struct fs_export *exp)
{
	struct lock_watcher *watcher = malloc(sizeof(*watcher));

	if (!watcher)
		return -ENOMEM;
	*watcher = (struct lock_watcher){ .locks = locks, .exp = exp };
	waitq_init(&watcher->changed, &range_is_locked);
	fs_inode_get(locks->inode);
	locks->refs++;
	locks->watcher = watcher;
	resume_watcher(&watcher->waiter);
	return 0;
}

static struct lock_waiter *find_waiter(struct lock_file *locks, const struct lock_owner *owner,
				       const struct lock_range *range)
{
	struct lock_waiter *waiter;

	TAILQ_FOREACH(waiter, &locks->waiters, link) {
		if (waiter->owner.protocol == owner->protocol &&
		    waiter->owner.client == owner->client && waiter->owner.pid == owner->pid &&
		    lock_range_equal(&waiter->range, range) &&
		    slice_equal(waiter->owner.name, owner->name))
			break;
	}
	return waiter;
}

static int add_waiter(struct lock_file *locks, struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range, struct lock_waiter **result)
{
	struct lock_waiter *waiter = calloc(1, sizeof(*waiter) + owner->name.len);
	int err = waiter ? 0 : -ENOMEM;

	if (!err && !locks->watcher)
		err = start_watcher(locks, fs_info(node)->exp);
	err = err ?: lock_account_open(owner, LOCK_WAITER, &waiter->account);
	if (err) {
		free(waiter);
		return err;
	}
	if (owner->name.len)
		memcpy(waiter->name, owner->name.data, owner->name.len);
	waiter->node = fs_node_pin(node);
	waiter->owner = *owner;
	waiter->owner.name.data = waiter->name;
	waiter->range = *range;
	TAILQ_INSERT_TAIL(&locks->waiters, waiter, link);
	*result = waiter;
	return 0;
}

static int start_waiting(struct lock_file *locks, struct fs_node *node,
			 const struct lock_owner *owner, const struct lock_range *range,
			 int64_t timeout_ms, lock_wake_fn *wake)
{
	struct lock_waiter *waiter = find_waiter(locks, owner, range);
	int err = waiter ? 0 : add_waiter(locks, node, owner, range, &waiter);

	if (err)
		return err;
	waiter->deadline = clock_ms() + timeout_ms;
	waiter->wake = wake;
	waiter->ended = false;
	/* The range may have come free since the caller was refused. */
	lock_review_waiters(locks);
	return 0;
}

int lock_wait(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      int64_t timeout_ms, lock_wake_fn *wake)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct lock_file *locks;
	int err;

	mutex_lock(&inode->mutex);
	err = lock_file_get(node, owner, &locks);
	if (!err) {
		err = start_waiting(locks, node, owner, range, timeout_ms, wake);
		lock_file_put(locks);
	}
	mutex_unlock(&inode->mutex);
	return err;
}

void lock_cancel_wait(struct fs_node *node, const struct lock_owner *owner,
		      const struct lock_range *range)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct lock_waiter *waiter;

	mutex_lock(&inode->mutex);
	waiter = inode->locks ? find_waiter(inode->locks, owner, range) : NULL;
	if (waiter) {
		waiter->ended = true;
		lock_review_waiters(inode->locks);
	}
	mutex_unlock(&inode->mutex);
}

void lock_each_waiter(struct lock_file *locks, lock_visit_fn *visit, void *arg)
{
	struct lock_waiter *waiter;

	TAILQ_FOREACH(waiter, &locks->waiters, link) {
		if (!waiter->ended)
			visit(waiter->node, &waiter->owner, &waiter->range, false, arg);
	}
}

static void review_inode(struct fs_inode *inode, void *unused)
{
	mutex_lock(&inode->mutex);
	if (inode->locks)
		lock_review_waiters(inode->locks);
	mutex_unlock(&inode->mutex);
}

void lock_review_all(void)
{
	fs_inode_for_each(review_inode, NULL);
}

int lock_start(void)
{
	/* A review times out the waiters on exports that have been withdrawn. */
	static struct nfs_export_watcher watcher = { .on_unexport = lock_review_all };

	nfs_exports_watch(&watcher);
	return 0;
}
