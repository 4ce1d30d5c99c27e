/*
 * The handles of files that have been listed, so that listing them again takes one system call for
 * each instead of two. That saves a quarter of the CPU time of READDIRPLUS.
 *
 * A handle is remembered with the file's inode number and birth time, and recalled only for both. A
 * file that inherits the number is born later, provided that the first one's birth was well in the
 * past. The ctime stands in where the file system keeps no birth time.
 */
#include "nfs/fs/readdir_fh_cache.h"

#include "nfs/fs/private.h"

enum {
	SLOT_BITS = 16,
	SETTLED_S = 3, /* more than any file system's timestamps are rounded by */
	MAX_IDENTITY = 32,
};

static struct slot {
	_Alignas(CACHE_LINE) struct fs_inode_id id;
	int64_t stamp;
	uint32_t fs_id;
	uint16_t type;
	uint8_t len;	  /* 0 if the slot is empty */
	atomic_flag busy; /* A thread that finds this set does without the cache. */
	uint8_t identity[MAX_IDENTITY];
} slots[1 << SLOT_BITS];

static_assert(sizeof(struct slot) == CACHE_LINE, "a slot is one cache line");

static struct slot *slot_of(const struct fs_mount *mnt, uint64_t ino)
{
	return &slots[inode_key_hash(inode_key(mnt->fs_id, ino)) >> (32 - SLOT_BITS)];
}

void fh_cache_prefetch(const struct fs_mount *mnt, uint64_t ino)
{
	__builtin_prefetch(slot_of(mnt, ino), 1);
}

/* A file system may give 0 for a birth unknown. */
int64_t fh_cache_stamp(const struct statx *stx)
{
	bool has_birth = stx->stx_mask & STATX_BTIME && stx->stx_btime.tv_sec > 0;

	return timestamp_ns(has_birth ? stx->stx_btime : stx->stx_ctime);
}

static struct slot *claim(const struct fs_mount *mnt, uint64_t ino)
{
	struct slot *slot = slot_of(mnt, ino);

	if (!mnt->lists_inodes || !mnt->is_local ||
	    atomic_flag_test_and_set_explicit(&slot->busy, memory_order_acquire))
		return NULL;
	return slot;
}

static void release(struct slot *slot)
{
	atomic_flag_clear_explicit(&slot->busy, memory_order_release);
}

bool fh_cache_recall(const struct fs_mount *mnt, struct fs_inode_id id, struct identity *identity,
		     int64_t *stamp)
{
	struct slot *slot = claim(mnt, id.ino);
	bool found;

	if (!slot)
		return false;
	found = slot->len > 0 && slot->fs_id == mnt->fs_id && same_inode(slot->id, id);
	if (found) {
		*identity = (struct identity){ .type = slot->type, .len = slot->len };
		memcpy(identity->bytes, slot->identity, sizeof(slot->identity));
		*stamp = slot->stamp;
	}
	release(slot);
	return found;
}

void fh_cache_remember(const struct fs_mount *mnt, const struct statx *stx,
		       const struct identity *identity)
{
	bool settled = fh_cache_stamp(stx) / 1000000000 <= time(NULL) - SETTLED_S;
	struct slot *slot = claim(mnt, stx->stx_ino);

	if (!slot)
		return;
	slot->id = fs_inode_id_of(stx);
	slot->stamp = fh_cache_stamp(stx);
	slot->fs_id = mnt->fs_id;
	slot->type = identity->type;
	slot->len = settled && identity->len <= MAX_IDENTITY ? identity->len : 0;
	memcpy(slot->identity, identity->bytes, slot->len);
	release(slot);
}
