/* The locks of a paused export stay in the table, and leave the kernel until it resumes. */
#include "nfs/fs/pause.h"

#include <unistd.h>

#include "nfs/state/lock/private.h"

enum {
	POLL_US = 1000,
};

struct pass {
	const struct fs_pause *pause;
	int (*act)(struct lock_holder *holder);
	int err;
	struct fs_node *failed; /* a reference */
};

/* Gives a reference to each holder of @inode that is on the paused disk, in an array. */
static int hold_all(struct fs_inode *inode, const struct fs_pause *pause,
		    struct lock_holder ***holders, size_t *count)
{
	if (!inode->locks)
		return 0;
	*holders = calloc(table_count(&inode->locks->holders) + 1, sizeof(struct lock_holder *));
	if (!*holders)
		return -ENOMEM;
	TABLE_FOREACH(entry, &inode->locks->holders) {
		struct lock_holder *holder = container_of(entry, struct lock_holder, in_holders);

		if (fs_pause_has_open(pause, holder->node)) {
			holder->refs++;
			(*holders)[(*count)++] = holder;
		}
	}
	return 0;
}

static int act_in_transaction(const struct pass *pass, struct lock_holder *holder)
{
	int64_t deadline = clock_ms() + LOCK_STALLED_MS;
	int err;

	while ((err = lock_begin(holder, NULL)) == -EAGAIN && clock_ms() < deadline)
		usleep(POLL_US);
	if (err)
		return err == -ESTALE ? 0 : err;
	err = pass->act(holder);
	lock_end(holder);
	return err;
}

static void pass_inode(struct fs_inode *inode, void *arg)
{
	struct lock_holder **holders = NULL;
	struct pass *pass = arg;
	size_t count = 0;
	int err;

	mutex_lock(&inode->mutex);
	err = hold_all(inode, pass->pause, &holders, &count);
	mutex_unlock(&inode->mutex);
	pass->err = pass->err ?: err;
	for (size_t i = 0; i < count; i++) {
		err = act_in_transaction(pass, holders[i]);
		if (err && !pass->err) {
			pass->err = err;
			pass->failed = fs_node_get(holders[i]->node);
		}
		lock_holder_put(holders[i]);
	}
	free(holders);
}

static int close_locker(struct lock_holder *holder)
{
	fs_locker_close(&holder->locker);
	return 0;
}

static int reopen_locker(struct lock_holder *holder)
{
	bool exclusive = false;

	for (size_t i = 0; i < holder->ranges.count; i++)
		exclusive |= holder->ranges.items[i].exclusive;
	return holder->ranges.count ? lock_prepare_locker(holder, exclusive) : 0;
}

int lock_pause(const struct fs_pause *pause)
{
	struct pass pass = { .pause = pause, .act = close_locker };
	int err = fs_inode_for_each(pass_inode, &pass) ?: pass.err;

	fs_node_put(pass.failed);
	return err;
}

int lock_resume(const struct fs_pause *pause, struct fs_node **failed)
{
	struct pass pass = { .pause = pause, .act = reopen_locker };
	int err = fs_inode_for_each(pass_inode, &pass) ?: pass.err;

	*failed = pass.failed;
	return err;
}
