/* The calls that lock_set(), lock_clear() and lock_probe() are replacing. */
#include <unistd.h>

#include "nfs/state/lock/private.h"

static bool (*_Atomic evictor)(uint64_t client);

void lock_set_evictor(bool (*evict)(uint64_t client))
{
	evictor = evict;
}

static bool try_again(int err, const struct lock_conflict *conflict, int64_t since)
{
	if (err == -EAGAIN)
		return clock_ms() - since < LOCK_STALLED_MS && usleep(100) == 0;
	return err == -EBUSY && conflict && conflict->owner.protocol == LOCK_NFS4 && evictor &&
	       evictor(conflict->owner.client);
}

int lock_acquire(struct lock_holder *holder, const struct lock_range *range,
		 struct lock_conflict *conflict)
{
	int64_t since = clock_ms();
	int err;

	while (try_again(err = lock_set(holder, range, NULL, conflict), conflict, since))
		continue;
	return err;
}

int lock_release(struct lock_holder *holder, const struct lock_range *range)
{
	int64_t since = clock_ms();
	int err;

	while (try_again(err = lock_clear(holder, range, NULL), NULL, since))
		continue;
	return err;
}

int lock_test(struct fs_node *node, const struct lock_owner *owner, const struct lock_range *range,
	      struct lock_conflict *conflict)
{
	int64_t since = clock_ms();
	int err;

	while (try_again(err = lock_probe(node, owner, range, NULL, conflict), conflict, since))
		continue;
	return err;
}

static void note_client(struct fs_node *node, const struct lock_owner *owner,
			const struct lock_range *range, bool held, void *client)
{
	if (held && owner->protocol == LOCK_NFS4)
		*(uint64_t *)client = owner->client;
}

void lock_evict_for_local_waiters(void)
{
	uint64_t client = 0;

	lock_each(note_client, &client);
	if (client && evictor)
		evictor(client);
}
