/*
 * Taking, releasing and probing ranges. Finding a conflict costs a binary search for each owner on
 * the file; the kernel's walk of its own list of the ranges costs more.
 */
#include "nfs/state/lock/private.h"

enum {
	FEW_RANGES = 64,
	MAX_KERNEL_TRIES = 16,
};

/* Under the inode's mutex. Looks among the holders other than @self, which may be NULL. */
static int client_conflict(struct lock_file *locks, const struct lock_holder *self,
			   const struct lock_range *range, struct lock_conflict *conflict)
{
	TABLE_FOREACH(entry, &locks->holders) {
		const struct lock_holder *other =
			container_of(entry, struct lock_holder, in_holders);
		const struct lock_range *found;

		if (other == self || !(found = ranges_conflict(&other->ranges, range)))
			continue;
		conflict->range = *found;
		conflict->owner = other->owner;
		conflict->owner.name.data =
			memcpy(conflict->name_bytes, other->owner.name.data, other->owner.name.len);
		return -EBUSY;
	}
	return 0;
}

/* In a transaction, after client_conflict() has found nothing. */
static int local_conflict(struct fs_node *node, const struct lock_holder *self,
			  const struct lock_range *range, struct lock_conflict *conflict)
{
	conflict->owner = (struct lock_owner){ LOCK_LOCAL, .name = { conflict->name_bytes, 0 } };
	return fs_lock_test(node, self ? &self->locker : NULL, range, &conflict->range,
			    &conflict->owner.pid);
}

/*
 * A holder of shared locks has the file open only for reading, which works on a read-only file
 * system and lets the file be run. For its first exclusive lock they move to a new description,
 * which takes them all before the old one lets go.
 */
int lock_prepare_locker(struct lock_holder *holder, bool writable)
{
	uint64_t clientid = holder->owner.protocol == LOCK_NFS4 ? holder->owner.client : 0;
	struct fs_locker fresh = FS_NO_LOCKER;
	int err;

	if (holder->locker.fd >= 0 && (holder->locker.writable || !writable))
		return 0;
	err = fs_locker_open(&fresh, holder->node, clientid, writable);
	/* The last range goes first, since the kernel searches its list from the start. */
	for (size_t i = holder->ranges.count; !err && i-- > 0;)
		err = fs_lock(&fresh, &holder->ranges.items[i]);
	if (err) {
		fs_locker_close(&fresh);
		return err;
	}
	fs_locker_close(&holder->locker);
	holder->locker = fresh;
	return 0;
}

/* Finds the first part of @within that another holder has through the shared description. */
static bool find_shared_range(struct lock_holder *self, const struct lock_range *within,
			      struct lock_range *first)
{
	bool any = false;

	mutex_lock(lock_holder_mutex(self));
	TABLE_FOREACH(entry, &self->locks->holders) {
		const struct lock_holder *other =
			container_of(entry, struct lock_holder, in_holders);
		const struct lock_range *found = ranges_conflict(&other->ranges, within);

		if (other != self && found && other->locker.is_shared &&
		    (!any || found->first < first->first)) {
			*first = *found;
			any = true;
		}
	}
	mutex_unlock(lock_holder_mutex(self));
	return any;
}

int lock_release_in_kernel(struct lock_holder *holder, const struct lock_range *range)
{
	struct lock_range rest = { range->first, range->last, .exclusive = true }, kept = { 0 };

	while (holder->locker.is_shared && find_shared_range(holder, &rest, &kept)) {
		struct lock_range gap = { .first = rest.first, .last = kept.first - 1 };
		int err = kept.first > rest.first ? fs_unlock(&holder->locker, &gap) : 0;

		if (err || kept.last >= rest.last)
			return err;
		rest.first = kept.last + 1;
	}
	return fs_unlock(&holder->locker, &rest);
}

static int change_in_kernel(struct lock_holder *holder, const struct lock_range *range, bool held)
{
	/* While its export is paused, the kernel has none of a holder's locks. */
	if (!held)
		return holder->locker.fd < 0 ? 0 : lock_release_in_kernel(holder, range);
	/* Moving to a writable description takes quadratic time, so it is tried early. */
	if (holder->ranges.count == FEW_RANGES)
		lock_prepare_locker(holder, true);
	return lock_prepare_locker(holder, range->exclusive) ?: fs_lock(&holder->locker, range);
}

static int plan_change(struct lock_holder *holder, const struct lock_range *range, bool held,
		       struct ranges_edit *edit, struct lock_conflict *conflict)
{
	int err = 0;

	mutex_lock(lock_holder_mutex(holder));
	if (holder->ended)
		err = -ESTALE;
	else if (held)
		err = client_conflict(holder->locks, holder, range, conflict);
	err = err ?: ranges_plan(&holder->ranges, range, held, edit);
	mutex_unlock(lock_holder_mutex(holder));
	return err;
}

/* Makes @range @held or free, in both the kernel and the table or in neither. */
static int apply_change(struct lock_holder *holder, const struct lock_range *range, bool held,
			const struct ranges_edit *edit)
{
	long growth = (long)edit->added - (long)edit->removed;
	int err;

	if (!lock_charge(holder->account, &holder->owner, LOCK_RANGE, MAX(growth, 0)))
		return -ENOLCK;
	err = change_in_kernel(holder, range, held);
	lock_charge(holder->account, &holder->owner, LOCK_RANGE,
		    err ? -MAX(growth, 0) : MIN(growth, 0));
	if (!err) {
		mutex_lock(lock_holder_mutex(holder));
		ranges_apply(&holder->ranges, edit);
		if (edit->removed && !(held && range->exclusive))
			lock_review_waiters(holder->locks);
		mutex_unlock(lock_holder_mutex(holder));
	}
	if (!holder->ranges.count)
		fs_locker_close(&holder->locker);
	return err;
}

int lock_add(struct lock_holder *holder, const struct lock_range *range,
	     struct lock_conflict *conflict)
{
	struct ranges_edit edit;
	int err = plan_change(holder, range, true, &edit, conflict);

	/* A local lock that was in the way may be gone by the time we ask whose it is. */
	for (int tries = 0; !err && tries < MAX_KERNEL_TRIES; tries++) {
		err = apply_change(holder, range, true, &edit);
		if (err != -EBUSY)
			return err;
		err = local_conflict(holder->node, holder, range, conflict);
	}
	return err ?: -EAGAIN;
}

int lock_remove(struct lock_holder *holder, const struct lock_range *range)
{
	struct ranges_edit edit;
	int err = plan_change(holder, range, false, &edit, NULL);

	return err || !edit.removed ? err : apply_change(holder, range, false, &edit);
}

int lock_begin(struct lock_holder *holder, struct waiter *waiter)
{
	int err;

	mutex_lock(lock_holder_mutex(holder));
	err = holder->ended ? -ESTALE : lock_file_enter(holder->locks, waiter);
	if (!err)
		holder->in_transaction = true;
	mutex_unlock(lock_holder_mutex(holder));
	return err;
}

void lock_end(struct lock_holder *holder)
{
	mutex_lock(lock_holder_mutex(holder));
	holder->in_transaction = false;
	lock_file_leave(holder->locks);
	mutex_unlock(lock_holder_mutex(holder));
}

int lock_set(struct lock_holder *holder, const struct lock_range *range, struct waiter *waiter,
	     struct lock_conflict *conflict)
{
	int err = lock_begin(holder, waiter);

	if (err)
		return err;
	err = lock_add(holder, range, conflict);
	lock_end(holder);
	return err;
}

int lock_clear(struct lock_holder *holder, const struct lock_range *range, struct waiter *waiter)
{
	int err = lock_begin(holder, waiter);

	if (err)
		return err;
	err = lock_remove(holder, range);
	lock_end(holder);
	return err;
}

int lock_find_conflict(struct lock_file *locks, struct fs_node *node,
		       const struct lock_owner *owner, const struct lock_range *range,
		       struct waiter *waiter, struct lock_conflict *conflict)
{
	struct lock_holder *self = lock_holder_find(locks, owner);
	int err = client_conflict(locks, self, range, conflict) ?: lock_file_enter(locks, waiter);

	if (err)
		return err;
	/* The owner's descriptor must stay open meanwhile. */
	if (self)
		self->refs++;
	mutex_unlock(&locks->inode->mutex);
	err = local_conflict(node, self, range, conflict);
	if (self)
		lock_holder_put(self);
	mutex_lock(&locks->inode->mutex);
	lock_file_leave(locks);
	return err;
}

int lock_probe(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	       struct waiter *waiter, struct lock_conflict *conflict)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct lock_file *locks;
	int err;

	mutex_lock(&inode->mutex);
	err = lock_file_get(node, owner, &locks);
	if (!err) {
		err = lock_find_conflict(locks, node, owner, range, waiter, conflict);
		lock_file_put(locks);
	}
	mutex_unlock(&inode->mutex);
	return err;
}
