/*
 * The handles of files that have been listed, so that listing them again takes one system call for
 * each instead of two. That saves a quarter of the CPU time of READDIRPLUS.
 *
 * A handle is remembered with the file's inode number and ctime, and recalled only for both. A file
 * that inherits the number has a later ctime, provided that the first one's was well in the past.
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
	int64_t ctime;
	uint32_t fs_id;
	uint16_t type;
	uint8_t len;	  /* 0 if the slot is empty */
	atomic_flag busy; /* A thread that finds this set does without the cache. */
	uint8_t identity[MAX_IDENTITY];
} slots[1 << SLOT_BITS];

static_assert(sizeof(struct slot) == CACHE_LINE, "a slot is one cache line");

static struct slot *claim(const struct fs_mount *mnt, uint64_t ino)
{
	struct slot *slot = &slots[inode_key_hash(inode_key(mnt->fs_id, ino)) >> (32 - SLOT_BITS)];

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
		     int64_t *ctime)
{
	struct slot *slot = claim(mnt, id.ino);
	bool found;

	if (!slot)
		return false;
	found = slot->len > 0 && slot->fs_id == mnt->fs_id && same_inode(slot->id, id);
	if (found) {
		*identity = (struct identity){ .type = slot->type, .len = slot->len };
		memcpy(identity->bytes, slot->identity, sizeof(slot->identity));
		*ctime = slot->ctime;
	}
	release(slot);
	return found;
}

void fh_cache_remember(const struct fs_mount *mnt, const struct statx *stx,
		       const struct identity *identity)
{
	bool settled = stx->stx_ctime.tv_sec <= time(NULL) - SETTLED_S;
	struct slot *slot = claim(mnt, stx->stx_ino);

	if (!slot)
		return;
	slot->id = fs_inode_id_of(stx);
	slot->ctime = timestamp_ns(stx->stx_ctime);
	slot->fs_id = mnt->fs_id;
	slot->type = identity->type;
	slot->len = settled && identity->len <= MAX_IDENTITY ? identity->len : 0;
	memcpy(slot->identity, identity->bytes, slot->len);
	release(slot);
}
