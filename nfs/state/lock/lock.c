/*
 * Holders, and the taking and releasing of ranges. Finding a conflict costs a binary search for
 * each owner on the file; the kernel's walk of its own list of the ranges costs more.
 */
#include <stdlib.h>

#include "nfs/state/lock/private.h"

enum {
	KEY_HEAD_SIZE = offsetof(struct lock_owner_key, name),
	FEW_RANGES = 64,
};

static bool (*_Atomic evictor)(uint64_t client);

int lock_start(void)
{
	lock_registry_start();
	return lock_watcher_start();
}

int lock_file_for(const struct fs_node *node, const struct lock_owner *owner,
		  struct lock_file **file)
{
	if (fs_info(node)->type == S_IFDIR)
		return -EISDIR;
	if (fs_info(node)->type != S_IFREG || owner->name.len > LOCK_MAX_NAME)
		return -EINVAL;
	*file = lock_file_get(fs_info(node)->id);
	return *file ? 0 : -ENOMEM;
}

static struct slice make_key(struct lock_owner_key *key, const struct lock_owner *owner)
{
	key->client = owner->client;
	key->protocol = owner->protocol;
	key->pid = owner->pid;
	if (owner->name.len)
		memcpy(key->name, owner->name.data, owner->name.len);
	return slice_make(key, KEY_HEAD_SIZE + owner->name.len);
}

static struct lock_holder *find_holder(struct lock_file *file, const struct lock_owner *owner)
{
	struct lock_owner_key key;

	return container_or_null(table_find(&file->holders, make_key(&key, owner)),
				 struct lock_holder, in_file);
}

static int add_holder(struct lock_file *file, struct lock_account *account, struct fs_node *node,
		      const struct lock_owner *owner, struct lock_holder **result)
{
	struct lock_owner_key buffer;
	struct slice key = make_key(&buffer, owner);
	struct lock_holder *holder;

	if (!lock_charge(account, owner, LOCK_HOLDER, 1))
		return -ENOLCK;
	holder = calloc(1, sizeof(*holder) + key.len);
	if (holder)
		key.data = memcpy(holder->key, key.data, key.len);
	if (!holder || !table_add(&file->holders, &holder->in_file, key)) {
		lock_charge(account, owner, LOCK_HOLDER, -1);
		free(holder);
		return -ENOMEM;
	}
	holder->file = file;
	holder->account = account;
	holder->node = fs_node_pin(node);
	holder->owner = *owner;
	holder->owner.name.data = holder->key + KEY_HEAD_SIZE;
	peer_quota_get(owner->host);
	holder->locker = FS_NO_LOCKER;
	*result = holder;
	return 0;
}

/* Each reference to a holder is also one to its file and its account. */
int lock_holder_get(struct fs_node *node, const struct lock_owner *owner,
		    struct lock_holder **holder)
{
	struct lock_account *account;
	struct lock_file *file;
	int err = lock_file_for(node, owner, &file);

	if (err)
		return err;
	account = lock_account_get(owner);
	if (!account) {
		lock_file_put(file);
		return -ENOMEM;
	}

	pthread_mutex_lock(&file->mutex);
	*holder = find_holder(file, owner);
	if (!*holder)
		err = add_holder(file, account, node, owner, holder);
	if (!err)
		(*holder)->refs++;
	pthread_mutex_unlock(&file->mutex);

	if (err) {
		lock_file_put(file);
		lock_account_put(account);
	}
	return err;
}

static void drop_ranges(struct lock_holder *holder)
{
	lock_charge(holder->account, &holder->owner, LOCK_RANGE, -(long)holder->ranges.count);
	ranges_clear(&holder->ranges);
	fs_locker_close(&holder->locker);
}

void lock_holder_put(struct lock_holder *holder)
{
	struct lock_account *account = holder->account;
	struct lock_file *file = holder->file;
	bool last;

	pthread_mutex_lock(&file->mutex);
	last = --holder->refs == 0;
	if (last) {
		table_remove(&file->holders, &holder->in_file);
		if (holder->ranges.count)
			lock_nudge_waiters(file);
		drop_ranges(holder);
	}
	pthread_mutex_unlock(&file->mutex);

	if (last) {
		lock_charge(account, &holder->owner, LOCK_HOLDER, -1);
		peer_quota_put(holder->owner.host);
		fs_node_unpin(holder->node);
		free(holder);
	}
	lock_file_put(file);
	lock_account_put(account);
}

bool lock_holder_has_locks(struct lock_holder *holder)
{
	bool any;

	pthread_mutex_lock(&holder->file->mutex);
	any = holder->ranges.count > 0;
	pthread_mutex_unlock(&holder->file->mutex);
	return any;
}

int lock_holder_copy(struct lock_holder *holder, const struct lock_range *within,
		     struct lock_range **ranges, size_t *count)
{
	int err;

	pthread_mutex_lock(&holder->file->mutex);
	err = ranges_copy(&holder->ranges, within, ranges, count);
	pthread_mutex_unlock(&holder->file->mutex);
	return err;
}

/* Among the file's holders other than @self, which may be NULL. */
static int client_conflict(struct lock_file *file, const struct lock_holder *self,
			   const struct lock_range *range, struct lock_conflict *conflict)
{
	TABLE_FOREACH(node, &file->holders) {
		const struct lock_holder *other = container_of(node, struct lock_holder, in_file);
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

static int local_conflict(struct fs_node *node, const struct lock_holder *self,
			  const struct lock_range *range, struct lock_conflict *conflict)
{
	conflict->owner = (struct lock_owner){ LOCK_LOCAL, .name = { conflict->name_bytes, 0 } };
	return fs_lock_test(node, self ? &self->locker : NULL, range, &conflict->range,
			    &conflict->owner.pid);
}

int lock_find_conflict(struct lock_file *file, struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range, struct lock_conflict *conflict)
{
	const struct lock_holder *self = find_holder(file, owner);

	return client_conflict(file, self, range, conflict)
		       ?: local_conflict(node, self, range, conflict);
}

/*
 * A holder of shared locks has the file open only for reading, which works on a read-only file
 * system and lets the file be run. For its first exclusive lock they move to a new description,
 * which takes them all before the old one lets go.
 */
static int prepare_locker(struct lock_holder *holder, bool writable)
{
	struct fs_locker fresh = FS_NO_LOCKER;
	int err;

	if (holder->locker.fd >= 0 && (holder->locker.writable || !writable))
		return 0;
	err = fs_locker_open(&fresh, holder->node, writable);
	/* From the end, since the kernel searches its list from the start. */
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

static int mirror(struct lock_holder *holder, const struct lock_range *range, bool held)
{
	if (!held)
		return fs_unlock(&holder->locker, range);
	/* A move takes the kernel quadratic time, so it is made early, if the file allows it. */
	if (holder->ranges.count == FEW_RANGES)
		prepare_locker(holder, true);
	return prepare_locker(holder, range->exclusive) ?: fs_lock(&holder->locker, range);
}

/* Makes @range @held or free, in both the kernel and the table or in neither. */
static int change(struct lock_holder *holder, const struct lock_range *range, bool held)
{
	struct ranges_edit edit;
	int err = ranges_plan(&holder->ranges, range, held, &edit);
	long growth = (long)edit.added - (long)edit.removed;

	assert(range->first <= range->last);
	if (err || (!held && !edit.removed))
		return err;
	if (!lock_charge(holder->account, &holder->owner, LOCK_RANGE, MAX(growth, 0)))
		err = -ENOLCK;
	else if ((err = mirror(holder, range, held)))
		lock_charge(holder->account, &holder->owner, LOCK_RANGE, -MAX(growth, 0));
	else
		ranges_apply(&holder->ranges, &edit);
	if (!err && growth < 0)
		lock_charge(holder->account, &holder->owner, LOCK_RANGE, growth);

	if (!holder->ranges.count)
		drop_ranges(holder);
	if (!err && edit.removed && !(held && range->exclusive))
		lock_nudge_waiters(holder->file);
	return err;
}

static int try_acquire(struct lock_holder *holder, const struct lock_range *range,
		       struct lock_conflict *conflict)
{
	int err = client_conflict(holder->file, holder, range, conflict);

	/* A local lock that was in the way may be gone by the time we ask whose it is. */
	while (!err && (err = change(holder, range, true)) == -EBUSY)
		err = local_conflict(holder->node, holder, range, conflict);
	return err;
}

void lock_set_evictor(bool (*evict)(uint64_t client))
{
	evictor = evict;
}

bool lock_try_evict(const struct lock_owner *owner)
{
	return owner->protocol == LOCK_NFS4 && evictor && evictor(owner->client);
}

int lock_acquire(struct lock_holder *holder, const struct lock_range *range,
		 struct lock_conflict *conflict)
{
	int err;

	do {
		pthread_mutex_lock(&holder->file->mutex);
		err = try_acquire(holder, range, conflict);
		pthread_mutex_unlock(&holder->file->mutex);
	} while (err == -EBUSY && lock_try_evict(&conflict->owner));
	return err;
}

int lock_release(struct lock_holder *holder, const struct lock_range *range)
{
	int err;

	pthread_mutex_lock(&holder->file->mutex);
	err = change(holder, range, false);
	pthread_mutex_unlock(&holder->file->mutex);
	return err;
}

int lock_test(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      struct lock_conflict *conflict)
{
	struct lock_file *file;
	int err = lock_file_for(node, owner, &file);

	if (err)
		return err;
	do {
		pthread_mutex_lock(&file->mutex);
		err = lock_find_conflict(file, node, owner, range, conflict);
		pthread_mutex_unlock(&file->mutex);
	} while (err == -EBUSY && lock_try_evict(&conflict->owner));
	lock_file_put(file);
	return err;
}

static void evict_from_range(struct fs_inode_id id, const struct lock_range *range)
{
	struct lock_file *file = lock_file_find(id);
	struct lock_conflict conflict;
	int err;

	if (!file)
		return;
	do {
		pthread_mutex_lock(&file->mutex);
		err = client_conflict(file, NULL, range, &conflict);
		pthread_mutex_unlock(&file->mutex);
	} while (err && lock_try_evict(&conflict.owner));
	lock_file_put(file);
}

void lock_evict_for_local_waiters(void)
{
	fs_each_blocked_lock(evict_from_range);
}

struct visitor {
	lock_visit_fn *visit;
	void *arg;
};

static void visit_file(struct lock_file *file, void *arg)
{
	const struct visitor *visitor = arg;

	pthread_mutex_lock(&file->mutex);
	TABLE_FOREACH(node, &file->holders) {
		const struct lock_holder *holder = container_of(node, struct lock_holder, in_file);

		for (size_t i = 0; i < holder->ranges.count; i++)
			visitor->visit(holder->node, &holder->owner, &holder->ranges.items[i], true,
				       visitor->arg);
	}
	lock_each_waiter(file, visitor->visit, visitor->arg);
	pthread_mutex_unlock(&file->mutex);
}

void lock_each(lock_visit_fn *visit, void *arg)
{
	lock_each_file(visit_file, &(struct visitor){ visit, arg });
}
