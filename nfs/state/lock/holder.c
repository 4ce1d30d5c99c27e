/*
 * Holders. One ends in two steps: it leaves the table, which takes no system call, and then it is
 * disposed of, which closes its descriptor and so releases its locks in the kernel.
 */
#include "nfs/state/lock/private.h"

/* An owner as one run of bytes. */
struct owner_key {
	uint64_t client;
	uint32_t protocol, pid;
	uint8_t name[LOCK_MAX_NAME];
};

enum {
	KEY_HEAD_SIZE = offsetof(struct owner_key, name)
};

static struct slice make_key(struct owner_key *key, const struct lock_owner *owner)
{
	key->client = owner->client;
	key->protocol = owner->protocol;
	key->pid = owner->pid;
	if (owner->name.len)
		memcpy(key->name, owner->name.data, owner->name.len);
	return slice_make(key, KEY_HEAD_SIZE + owner->name.len);
}

struct lock_holder *lock_holder_find(struct lock_file *locks, const struct lock_owner *owner)
{
	struct owner_key key;

	return container_or_null(table_find(&locks->holders, make_key(&key, owner)),
				 struct lock_holder, in_holders);
}

static int add_holder(struct lock_file *locks, struct fs_node *node, const struct lock_owner *owner,
		      struct lock_holder **result)
{
	struct owner_key buffer;
	struct slice key = make_key(&buffer, owner);
	struct lock_holder *holder = calloc(1, sizeof(*holder) + key.len);
	int err = holder ? lock_account_open(owner, LOCK_HOLDER, &holder->account) : -ENOMEM;

	if (!err) {
		key.data = memcpy(holder->key, key.data, key.len);
		if (!table_add(&locks->holders, &holder->in_holders, key)) {
			lock_account_close(holder->account, owner, LOCK_HOLDER);
			err = -ENOMEM;
		}
	}
	if (err) {
		free(holder);
		return err;
	}
	locks->refs++;
	holder->locks = locks;
	holder->node = fs_node_pin(node);
	holder->owner = *owner;
	holder->owner.name.data = holder->key + KEY_HEAD_SIZE;
	holder->locker = FS_NO_LOCKER;
	*result = holder;
	return 0;
}

int lock_holder_get(struct fs_node *node, const struct lock_owner *owner,
		    struct lock_holder **holder)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct lock_file *locks;
	int err;

	mutex_lock(&inode->mutex);
	err = lock_file_get(node, owner, &locks);
	if (!err) {
		*holder = lock_holder_find(locks, owner);
		if (!*holder)
			err = add_holder(locks, node, owner, holder);
		if (!err)
			(*holder)->refs++;
		lock_file_put(locks);
	}
	mutex_unlock(&inode->mutex);
	return err;
}

struct lock_holder *lock_holder_hold(struct lock_holder *holder)
{
	mutex_lock(lock_holder_mutex(holder));
	holder->refs++;
	mutex_unlock(lock_holder_mutex(holder));
	return holder;
}

static void end_holder(struct lock_holder *holder)
{
	struct lock_file *locks = holder->locks;

	holder->ended = true;
	table_remove(&locks->holders, &holder->in_holders);
	holder->keeps_busy = holder->ranges.count > 0 || holder->in_transaction;
	if (holder->keeps_busy) {
		lock_file_mark_busy(locks);
		lock_review_waiters(locks);
	}
}

/* Returns whether that was the last reference. */
static bool drop_reference(struct lock_holder *holder, bool revoke)
{
	struct mutex *mutex = lock_holder_mutex(holder);
	bool last;

	mutex_lock(mutex);
	last = --holder->refs == 0;
	if ((last || revoke) && !holder->ended)
		end_holder(holder);
	mutex_unlock(mutex);
	return last;
}

static void dispose(struct fs_work *work)
{
	struct lock_holder *holder = container_of(work, struct lock_holder, disposal);
	struct mutex *mutex = lock_holder_mutex(holder);

	if (holder->locker.is_shared)
		lock_release_in_kernel(holder, &(struct lock_range){ .last = UINT64_MAX });
	fs_locker_close(&holder->locker);
	lock_charge(holder->account, &holder->owner, LOCK_RANGE, -(long)holder->ranges.count);
	lock_account_close(holder->account, &holder->owner, LOCK_HOLDER);

	mutex_lock(mutex);
	if (holder->keeps_busy)
		lock_file_leave(holder->locks);
	lock_file_put(holder->locks);
	mutex_unlock(mutex);

	fs_node_unpin(holder->node);
	ranges_clear(&holder->ranges);
	free(holder);
}

static void dispose_in_background(struct lock_holder *holder)
{
	fs_run_in_background(fs_info(holder->node)->exp, &holder->disposal, dispose);
}

void lock_holder_put(struct lock_holder *holder)
{
	if (drop_reference(holder, false))
		dispose(&holder->disposal);
}

void lock_holder_put_async(struct lock_holder *holder)
{
	if (drop_reference(holder, false))
		dispose_in_background(holder);
}

void lock_holder_revoke(struct lock_holder *holder)
{
	if (drop_reference(holder, true))
		dispose_in_background(holder);
}

bool lock_holder_is_revoked(const struct lock_holder *holder)
{
	return holder->ended;
}

bool lock_holder_has_locks(struct lock_holder *holder)
{
	bool any;

	mutex_lock(lock_holder_mutex(holder));
	any = holder->ranges.count > 0 && !holder->ended;
	mutex_unlock(lock_holder_mutex(holder));
	return any;
}

int lock_holder_copy(const struct lock_holder *holder, const struct lock_range *within,
		     struct lock_range **ranges, size_t *count)
{
	return ranges_copy(&holder->ranges, within, ranges, count);
}
