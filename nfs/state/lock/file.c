/*
 * The locks of one inode: their lifetime, and the turns that callers take at its system calls.
 * Whoever has a reference to them also has one to a node of the file, or to the inode.
 */
#include "nfs/state/lock/private.h"

static struct wait_reason file_is_busy = { .name = "lock_file" };

int lock_file_get(const struct fs_node *node, const struct lock_owner *owner,
		  struct lock_file **result)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct lock_file *locks = inode->locks;

	if (fs_info(node)->type == S_IFDIR)
		return -EISDIR;
	if (fs_info(node)->type != S_IFREG || owner->name.len > LOCK_MAX_NAME)
		return -EINVAL;
	if (!locks) {
		locks = calloc(1, sizeof(*locks));
		if (!locks)
			return -ENOMEM;
		locks->inode = inode;
		waitq_init(&locks->idle, &file_is_busy);
		TAILQ_INIT(&locks->waiters);
		inode->locks = locks;
	}
	locks->refs++;
	*result = locks;
	return 0;
}

void lock_file_put(struct lock_file *locks)
{
	if (--locks->refs > 0)
		return;
	locks->inode->locks = NULL;
	free(locks);
}

void lock_file_mark_busy(struct lock_file *locks)
{
	if (locks->busy++ == 0)
		locks->progress_at = clock_ms();
}

int lock_file_enter(struct lock_file *locks, struct waiter *waiter)
{
	int64_t patience_ms;

	if (!locks->busy) {
		lock_file_mark_busy(locks);
		return 0;
	}
	patience_ms = locks->progress_at + LOCK_STALLED_MS - clock_ms();
	return waiter && patience_ms > 0 ? waitq_park(&locks->idle, waiter, patience_ms) : -EAGAIN;
}

/* All are woken, because one that was woken alone might fail before it came back here. */
void lock_file_leave(struct lock_file *locks)
{
	if (--locks->busy > 0) {
		locks->progress_at = clock_ms();
		return;
	}
	waitq_wake_all(&locks->idle, 0);
	if (locks->review_when_idle)
		lock_review_waiters(locks);
	locks->review_when_idle = false;
}

struct visitor {
	lock_visit_fn *visit;
	void *arg;
};

static void visit_locks(struct lock_file *locks, const struct visitor *visitor)
{
	TABLE_FOREACH(entry, &locks->holders) {
		const struct lock_holder *holder =
			container_of(entry, struct lock_holder, in_holders);

		for (size_t i = 0; i < holder->ranges.count; i++)
			visitor->visit(holder->node, &holder->owner, &holder->ranges.items[i], true,
				       visitor->arg);
	}
	lock_each_waiter(locks, visitor->visit, visitor->arg);
}

static void visit_inode(struct fs_inode *inode, void *visitor)
{
	mutex_lock(&inode->mutex);
	if (inode->locks)
		visit_locks(inode->locks, visitor);
	mutex_unlock(&inode->mutex);
}

int lock_each(lock_visit_fn *visit, void *arg)
{
	return fs_inode_for_each(visit_inode, &(struct visitor){ visit, arg });
}
