/*
 * The descriptor cache: each volume's nodes, by file system and inode number.
 *
 * It saves opening a file by handle for each request, and nothing else. An open descriptor pins
 * its inode, so a cached number cannot come to mean another file. Since it also pins disk space
 * and blocks umount, a node goes after a few idle seconds, or when its file is removed.
 *
 * Keys are not unique: a handle has only part of the number, and Btrfs and overlayfs repeat whole
 * numbers within one mount.
 *
 * A node with unstable writes stays until they are synced. Only its descriptor is sure to hear
 * that they were lost, so a COMMIT must find that node and no newer one.
 */
#include <stdlib.h>
#include <sys/resource.h>

#include "nfs/fs/private.h"
#include "rpc/mem/peer_quota.h"

enum {
	MAX_NODES = 131072,
	DESCRIPTORS_PER_NODE = 4, /* up to three of its own, and one to spare */
	IDLE_SWEEPS = 3,
	EVICTION_TRIES = 8,
	SHARDS_PER_LOOP = 8,
	MAX_SHARDS = 128, /* a volume can pass the limit by a node in each */
	HELD_PASSED = 64, /* a hoard of open files must not hide the few that can go */
};

static size_t descriptors, shard_count = 1;
static atomic_size_t nodes;
static _Atomic uint64_t last_serial;

void cache_start(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	descriptors = limit.rlim_cur;
	while (shard_count < MIN(SHARDS_PER_LOOP * rpc_loop_count(), MAX_SHARDS))
		shard_count *= 2;
}

/* Under the volume's mounts_lock, before its first node. An export that is not used needs none. */
int cache_prepare(struct fs_export *exp)
{
	struct fs_shard *shards;

	if (exp->shards)
		return 0;
	shards = alloc_cacheline(shard_count * sizeof(*shards));
	if (!shards)
		return -ENOMEM;
	for (size_t i = 0; i < shard_count; i++)
		shards[i] = (struct fs_shard){ .lock = PTHREAD_MUTEX_INITIALIZER };
	exp->shards = shards;
	return 0;
}

/* The cache has the descriptors that connections, opens and locks leave. */
static size_t max_nodes(void)
{
	size_t left = descriptors - MIN(rpc_resource_used(RPC_DESCRIPTORS), descriptors);

	return MIN(left / DESCRIPTORS_PER_NODE, MAX_NODES);
}

size_t cache_count(void)
{
	return nodes;
}

uint64_t cache_last_serial(void)
{
	return last_serial;
}

static struct fs_shard *shard_of(struct fs_export *exp, uint64_t key)
{
	return &exp->shards[inode_key_shard(key, shard_count)];
}

static struct fs_node *find_locked(struct fs_shard *shard, uint64_t key, struct slice handle)
{
	INODE_KEY_FOREACH(entry, &shard->nodes, key) {
		struct fs_node *node = container_of(entry, struct fs_node, in_cache);

		if (slice_equal(fs_handle_bytes(&node->info.handle), handle))
			return node;
	}
	return NULL;
}

static struct fs_node *use_locked(struct fs_node *node)
{
	if (!node)
		return NULL;
	node->idle_sweeps = 0;
	return fs_node_get(node);
}

/* These two move the cache's reference to and from the caller. */
static bool link_locked(struct fs_shard *shard, struct fs_node *node)
{
	node->cached = inode_key_add(&shard->nodes, &node->in_cache, &node->key);
	nodes += node->cached;
	return node->cached;
}

static struct fs_node *unlink_locked(struct fs_shard *shard, struct fs_node *node)
{
	table_remove(&shard->nodes, &node->in_cache);
	node->cached = false;
	nodes--;
	return node;
}

struct fs_node *cache_find(struct fs_export *exp, struct slice handle)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	uint64_t key = inode_key(fields.fs_id, fields.ino);
	struct fs_shard *shard;
	struct fs_node *node;

	if (unlikely(!exp->shards))
		return NULL;
	shard = shard_of(exp, key);
	pthread_mutex_lock(&shard->lock);
	node = use_locked(find_locked(shard, key, handle));
	pthread_mutex_unlock(&shard->lock);
	return node;
}

struct fs_node *cache_find_inode(const struct fs_mount *mnt, struct fs_inode_id id)
{
	uint64_t key = inode_key(mnt->fs_id, id.ino);
	struct fs_shard *shard = shard_of(mnt->exp, key);
	struct fs_node *found = NULL;

	pthread_mutex_lock(&shard->lock);
	INODE_KEY_FOREACH(entry, &shard->nodes, key) {
		struct fs_node *node = container_of(entry, struct fs_node, in_cache);

		if (same_inode(node->info.id, id)) {
			found = use_locked(node);
			break;
		}
	}
	pthread_mutex_unlock(&shard->lock);
	return found;
}

/* Gives a reference, for dismiss(). */
static struct fs_node *give_notice_locked(struct fs_shard *shard, struct fs_node *node)
{
	return node->dirty ? fs_node_get(node) : unlink_locked(shard, node);
}

/* Unless the node has unstable writes, or a user besides the caller. Returns whether it did. */
bool cache_forget_unused(struct fs_node *node)
{
	struct fs_shard *shard = shard_of(node->info.exp, node->key);
	bool unused;

	pthread_mutex_lock(&shard->lock);
	unused = node->cached && node->refs == 2 && !node->dirty;
	if (unused)
		unlink_locked(shard, node)->refs--;
	pthread_mutex_unlock(&shard->lock);
	return unused;
}

/* Takes the reference. A node that has found a user meanwhile stays. */
static void dismiss(struct fs_node *node)
{
	sync_unstable(node);
	cache_forget_unused(node);
	fs_node_put(node);
}

/* The oldest node that no one holds. Held ones go to the back, so that they are not met again. */
static struct fs_node *evict_locked(struct fs_shard *shard)
{
	size_t most = MIN(table_count(&shard->nodes) * EVICTION_TRIES, HELD_PASSED);

	for (size_t passed = 0, dirty = 0; passed < most; passed++) {
		struct fs_node *node = container_of(shard->nodes.head, struct fs_node, in_cache);

		if (node->refs == 1 && (!node->dirty || ++dirty == EVICTION_TRIES))
			return give_notice_locked(shard, node);
		if (!link_locked(shard, unlink_locked(shard, node)))
			return node;
	}
	return NULL;
}

/* Takes a new node, and returns the one to use: it, or one that got there first. */
struct fs_node *cache_add(struct fs_node *node)
{
	struct fs_node *found, *surplus = NULL;
	struct fs_shard *shard;

	node->key = inode_key(node->mnt->fs_id, node->info.id.ino);
	node->serial = ++last_serial;
	shard = shard_of(node->info.exp, node->key);

	pthread_mutex_lock(&shard->lock);
	found = find_locked(shard, node->key, fs_handle_bytes(&node->info.handle));
	if (found) {
		surplus = node;
		node = use_locked(found);
	} else if (!node->info.exp->retired) {
		if (nodes >= max_nodes())
			surplus = evict_locked(shard);
		if (link_locked(shard, node))
			fs_node_get(node);
	}
	pthread_mutex_unlock(&shard->lock);
	if (surplus)
		dismiss(surplus);
	return node;
}

/* The caller holds a reference. A pinned node stays, since no handle can reopen a removed file. */
void cache_forget(struct fs_node *node)
{
	struct fs_shard *shard = shard_of(node->info.exp, node->key);

	pthread_mutex_lock(&shard->lock);
	if (node->cached && node->pins == 0)
		unlink_locked(shard, node)->refs--;
	pthread_mutex_unlock(&shard->lock);
}

static void sweep_shard(struct fs_shard *shard, bool everything)
{
	struct fs_node *idle = NULL, *node;

	pthread_mutex_lock(&shard->lock);
	TABLE_FOREACH(entry, &shard->nodes) {
		node = container_of(entry, struct fs_node, in_cache);
		if (everything || (node->refs == 1 &&
				   (++node->idle_sweeps > IDLE_SWEEPS || nodes > max_nodes()))) {
			node->next_idle = idle;
			idle = everything ? unlink_locked(shard, node)
					  : give_notice_locked(shard, node);
		}
	}
	pthread_mutex_unlock(&shard->lock);
	while ((node = idle)) {
		idle = node->next_idle;
		dismiss(node);
	}
}

void cache_sweep(struct fs_export *exp)
{
	for (size_t i = 0; i < shard_count; i++)
		sweep_shard(&exp->shards[i], exp->retired);
}
