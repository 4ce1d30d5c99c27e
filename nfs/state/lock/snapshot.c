#include "nfs/state/lock/snapshot.h"

#include <unistd.h>

#include "nfs/state/lock/private.h"

void lock_put_range(struct xdr_out *out, const struct lock_range *range)
{
	xdr_put_u64(out, range->first);
	xdr_put_u64(out, range->last);
	xdr_put_bool(out, range->exclusive);
}

struct lock_range lock_get_range(struct xdr_in *in)
{
	struct lock_range range = { .first = xdr_get_u64(in) };

	range.last = xdr_get_u64(in);
	range.exclusive = xdr_get_bool(in);
	return range;
}

void lock_holder_save(struct snapshot_out *out, struct lock_holder *holder)
{
	size_t count;

	mutex_lock(lock_holder_mutex(holder));
	count = holder->ended ? 0 : holder->ranges.count;
	snapshot_put_fd(out, count > 0 ? holder->locker.fd : -1);
	xdr_put_bool(&out->xdr, holder->locker.writable);
	xdr_put_bool(&out->xdr, holder->locker.is_shared);
	xdr_put_u32(&out->xdr, (uint32_t)count);
	for (size_t i = 0; i < count; i++)
		lock_put_range(&out->xdr, &holder->ranges.items[i]);
	mutex_unlock(lock_holder_mutex(holder));
}

static int get_ranges(struct xdr_in *in, struct ranges *ranges)
{
	size_t count = xdr_get_bounded(in, LOCK_MAX_RANGES);

	*ranges = (struct ranges){ calloc(count + 1, sizeof(*ranges->items)), count, count };
	if (!ranges->items)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		ranges->items[i] = lock_get_range(in);
	return 0;
}

/* Two opens can share a holder, which is then saved twice. */
int lock_holder_restore(struct snapshot_in *in, struct fs_node *node,
			const struct lock_owner *owner, struct lock_holder **holder)
{
	struct fs_locker locker = { .fd = snapshot_get_fd(in) };
	struct ranges ranges;
	int err;

	locker.writable = xdr_get_bool(&in->xdr);
	locker.is_shared = xdr_get_bool(&in->xdr);
	*holder = NULL;
	err = get_ranges(&in->xdr, &ranges) ?: node ? lock_holder_get(node, owner, holder) : 0;
	if (!*holder || (*holder)->ranges.count > 0 || ranges.count == 0) {
		/* Not fs_locker_close(), which would take the locks from the predecessor too. */
		if (locker.fd >= 0)
			close(locker.fd);
		ranges_clear(&ranges);
		return err;
	}
	mutex_lock(lock_holder_mutex(*holder));
	(*holder)->ranges = ranges;
	(*holder)->locker = locker;
	mutex_unlock(lock_holder_mutex(*holder));
	return lock_charge((*holder)->account, owner, LOCK_RANGE, (long)ranges.count) ? 0 : -ENOLCK;
}
