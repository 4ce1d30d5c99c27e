/* The table of inodes. A count of references falls to zero only under its shard's mutex. */
#include <semaphore.h>

#include "nfs/fs/private.h"

enum {
	SHARD_BITS = 8,
	SHARDS = 1 << SHARD_BITS,
	MAX_RETAINED = 32768,
};

static struct inode_shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table inodes;
} shards[SHARDS] = { [0 ... SHARDS - 1] = { .mutex = MUTEX_INIT(RANK_INODE_TABLE) } };

/* How many inodes of each shard the server has changed. It is read with no mutex. */
static atomic_uint changed_inodes[SHARDS];

/* References, each of which is dropped when its place comes round again. */
static struct fs_inode *_Atomic retained[MAX_RETAINED];
static atomic_size_t retentions;

static struct wait_reason for_mode = { .name = "mode_change" };

/* Inode numbers are not a peer's to choose, so Fibonacci hashing is enough. */
static uint32_t hash_of(struct fs_inode_id id)
{
	return (uint32_t)((id.ino + id.dev * HASH_GOLDEN) * HASH_GOLDEN >> 32);
}

/* An inode stays in its shard when a pause changes its device number. */
static struct inode_shard *shard_of(uint64_t ino)
{
	return &shards[ino * HASH_GOLDEN >> (64 - SHARD_BITS)];
}

static struct fs_inode *find_locked(const struct inode_shard *shard, struct fs_inode_id id)
{
	struct table_node *entry = table_find_hashed(&shard->inodes, TABLE_KEY(id), hash_of(id));

	return entry ? fs_inode_get(container_of(entry, struct fs_inode, in_table)) : NULL;
}

static bool link_locked(struct inode_shard *shard, struct fs_inode *inode)
{
	inode->is_in_table = table_add_hashed(&shard->inodes, &inode->in_table,
					      TABLE_KEY(inode->id), hash_of(inode->id));
	return inode->is_in_table;
}

static void unlink_locked(struct inode_shard *shard, struct fs_inode *inode)
{
	if (inode->is_in_table)
		table_remove(&shard->inodes, &inode->in_table);
}

static struct fs_inode *add_locked(struct inode_shard *shard, struct fs_inode_id id)
{
	struct fs_inode *inode = malloc(sizeof(*inode));

	if (!inode)
		return NULL;
	*inode = (struct fs_inode){ .id = id, .mutex = MUTEX_INIT(RANK_INODE), .refs = 1 };
	waitq_init(&inode->mode_waiters, &for_mode);
	if (link_locked(shard, inode))
		return inode;
	free(inode);
	return NULL;
}

void inode_note_changed(struct fs_inode *inode)
{
	atomic_uint *count = &changed_inodes[shard_of(inode->id.ino) - shards];

	if (inode->was_changed)
		return;
	/* Counting comes first, so that whoever finds the flag set knows that it has been done. */
	(*count)++;
	if (atomic_exchange(&inode->was_changed, true))
		(*count)--;
}

struct fs_inode *inode_find_changed(struct fs_inode_id id)
{
	struct inode_shard *shard = shard_of(id.ino);
	struct fs_inode *inode;

	if (changed_inodes[shard - shards] == 0)
		return NULL;
	mutex_lock(&shard->mutex);
	inode = find_locked(shard, id);
	mutex_unlock(&shard->mutex);
	return inode;
}

struct fs_inode *fs_inode_obtain(struct fs_inode_id id)
{
	struct inode_shard *shard = shard_of(id.ino);
	struct fs_inode *inode;

	mutex_lock(&shard->mutex);
	inode = find_locked(shard, id) ?: add_locked(shard, id);
	mutex_unlock(&shard->mutex);
	return inode;
}

void fs_inode_put(struct fs_inode *inode)
{
	struct inode_shard *shard;

	if (!inode)
		return;
	shard = shard_of(inode->id.ino);
	mutex_lock(&shard->mutex);
	if (--inode->refs == 0) {
		assert(!inode->shares && !inode->locks && !inode->delegated);
		if (inode->was_changed)
			changed_inodes[shard - shards]--;
		unlink_locked(shard, inode);
		free(inode);
	}
	mutex_unlock(&shard->mutex);
}

static bool renumber_locked(struct inode_shard *shard, struct fs_inode *inode, uint64_t dev)
{
	unlink_locked(shard, inode);
	inode->id.dev = dev;
	return link_locked(shard, inode);
}

/* No device has a major number as high as these. */
static uint64_t unused_device(void)
{
	static _Atomic uint64_t next = UINT64_MAX;

	return next--;
}

void inode_detach(struct fs_inode *inode)
{
	struct inode_shard *shard = shard_of(inode->id.ino);

	mutex_lock(&shard->mutex);
	renumber_locked(shard, inode, unused_device());
	mutex_unlock(&shard->mutex);
}

int inode_attach(struct fs_inode *inode, struct fs_inode_id id)
{
	struct inode_shard *shard = shard_of(id.ino);
	struct fs_inode *other;
	bool linked;

	if (id.ino != inode->id.ino)
		return -ESTALE;
	mutex_lock(&shard->mutex);
	other = find_locked(shard, id);
	if (other)
		renumber_locked(shard, other, unused_device());
	linked = renumber_locked(shard, inode, id.dev);
	mutex_unlock(&shard->mutex);
	fs_inode_put(other);
	return linked ? 0 : -ENOMEM;
}

void inode_retain(struct fs_inode *inode)
{
	struct fs_inode *oldest;

	if (inode->retained || atomic_exchange(&inode->retained, true))
		return;
	oldest = atomic_exchange(&retained[retentions++ % MAX_RETAINED], fs_inode_get(inode));
	if (oldest)
		oldest->retained = false;
	fs_inode_put(oldest);
}

/* A waiter that stands for a blocked thread. */
struct sleeper {
	struct waiter waiter;
	sem_t woken;
};

static void wake_sleeper(struct waiter *waiter)
{
	sem_post(&container_of(waiter, struct sleeper, waiter)->woken);
}

void inode_sleep(struct fs_inode *inode, struct waitq *queue)
{
	struct sleeper sleeper = { 0 };

	sem_init(&sleeper.woken, 0, 0);
	waiter_begin(&sleeper.waiter, wake_sleeper);
	waitq_park(queue, &sleeper.waiter, WAIT_FOREVER);
	mutex_unlock(&inode->mutex);
	rpc_will_block();
	if (!waiter_release(&sleeper.waiter)) {
		while (sem_wait(&sleeper.woken))
			continue;
	}
	/* The waker holds the mutex, so it has finished with the sleeper once this is taken. */
	mutex_lock(&inode->mutex);
	sem_destroy(&sleeper.woken);
}

static int visit_shard(struct inode_shard *shard, void (*visit)(struct fs_inode *, void *),
		       void *arg)
{
	struct fs_inode **held;
	size_t count = 0;

	mutex_lock(&shard->mutex);
	held = calloc(table_count(&shard->inodes) + 1, sizeof(struct fs_inode *));
	if (held) {
		TABLE_FOREACH(entry, &shard->inodes)
			held[count++] =
				fs_inode_get(container_of(entry, struct fs_inode, in_table));
	}
	mutex_unlock(&shard->mutex);
	if (!held)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		visit(held[i], arg);
		fs_inode_put(held[i]);
	}
	free(held);
	return 0;
}

int fs_inode_for_each(void (*visit)(struct fs_inode *inode, void *arg), void *arg)
{
	int err = 0;

	for (size_t i = 0; i < SHARDS && !err; i++)
		err = visit_shard(&shards[i], visit, arg);
	return err;
}
