/* Digests of locks, by which a restarted server knows that all of them have been reclaimed. */
#include "nfs/state/holdings.h"
#include "nfs/state/lock/private.h"

/* The client is left out, since its id changes with a restart. */
static uint64_t hash_owner(const struct lock_owner *owner)
{
	return held_hash(owner->name, owner->pid);
}

static uint64_t digest_range(const struct fs_node *node, uint64_t owner,
			     const struct lock_range *range)
{
	return held_digest(node, owner + range->exclusive, range->first, range->last);
}

uint64_t lock_digest(const struct fs_node *node, const struct lock_owner *owner,
		     const struct lock_range *range)
{
	return digest_range(node, hash_owner(owner), range);
}

uint64_t lock_holder_digest(struct lock_holder *holder)
{
	uint64_t owner = hash_owner(&holder->owner), digest = 0;

	mutex_lock(lock_holder_mutex(holder));
	for (size_t i = 0; !holder->ended && i < holder->ranges.count; i++)
		digest += digest_range(holder->node, owner, &holder->ranges.items[i]);
	mutex_unlock(lock_holder_mutex(holder));
	return digest;
}

bool lock_holder_covers(struct lock_holder *holder, const struct lock_range *range)
{
	const struct lock_range any = { range->first, range->last, .exclusive = true }, *held;
	bool covers;

	mutex_lock(lock_holder_mutex(holder));
	held = holder->ended ? NULL : ranges_conflict(&holder->ranges, &any);
	covers = held && held->first <= range->first && held->last >= range->last &&
		 held->exclusive == range->exclusive;
	mutex_unlock(lock_holder_mutex(holder));
	return covers;
}
