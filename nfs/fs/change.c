/*
 * NFSv4's change attribute: ctime in nanoseconds, plus a count of our own changes.
 *
 * Where timestamps are coarse, two changes in one tick have one ctime; the count tells them apart.
 * It must outlive the node, so it sits in a fixed table where a colliding inode displaces it. An
 * inode with no slot counts 0, and one takes its slot before it changes and never counts 0 there.
 * So losing the slot makes a client see one change too many, and never one too few.
 */
#include "nfs/fs/private.h"

enum {
	SLOT_BITS = 17,
	COUNT_BITS = 19, /* as nanoseconds, less than any tick */
};

#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)

/* A tag for the inode above, the count below. */
static _Atomic uint64_t slots[1 << SLOT_BITS];

uint64_t change_hash(struct fs_inode_id id)
{
	return (id.ino + id.dev * UINT64_C(0xc2b2ae3d27d4eb4f)) * HASH_GOLDEN;
}

static _Atomic uint64_t *slot_of(struct fs_inode_id id)
{
	return &slots[change_hash(id) >> (64 - SLOT_BITS)];
}

static uint64_t tag_of(struct fs_inode_id id)
{
	return change_hash(id) << COUNT_BITS;
}

uint32_t change_count(struct fs_inode_id id)
{
	uint64_t slot = *slot_of(id);

	return (slot & ~COUNT_MASK) == tag_of(id) ? slot & COUNT_MASK : 0;
}

static void count_change(struct fs_inode_id id)
{
	_Atomic uint64_t *slot = slot_of(id);
	uint64_t old = *slot;

	rpc_end_batch_epoch();
	while (!atomic_compare_exchange_weak(slot, &old,
					     tag_of(id) | ((old & COUNT_MASK) % COUNT_MASK + 1)))
		continue;
}

void change_begin(struct fs_inode_id id)
{
	alone_note_begun(id);
	if (change_count(id) == 0)
		count_change(id);
}

void change_end_if(struct fs_inode_id id, bool changed)
{
	if (changed)
		count_change(id);
	alone_note_ended(id);
}

/* Read @count before @stx: old attributes under a new value would be cached for good. */
uint64_t change_value(const struct statx *stx, uint32_t count)
{
	return (uint64_t)timestamp_ns(stx->stx_ctime) + count;
}
