/*
 * The descriptor cache: each volume's nodes, by file system and inode number.
 *
 * It saves opening a file by handle for each request, and nothing else. An open descriptor pins
 * its inode, so a cached number cannot come to mean another file. Since it also pins disk space
 * and blocks umount, a node goes after a few idle seconds, or when its file is removed.
 */
#include <sys/resource.h>

#include "nfs/fs/private.h"

enum {
	MAX_NODES = 131072,
	DESCRIPTORS_PER_NODE = 4, /* up to three of its own, and a share for sockets */
	IDLE_SWEEPS = 3,
	EVICTION_TRIES = 8,
};

static size_t max_nodes;
static atomic_size_t nodes;

void cache_start(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	max_nodes = MIN(limit.rlim_cur / DESCRIPTORS_PER_NODE, MAX_NODES);
}

size_t cache_count(void)
{
	return nodes;
}

static uint64_t key_for(uint32_t fs_id, uint64_t ino)
{
	return (uint64_t)fs_id << 32 | (uint32_t)ino;
}

/* Inode numbers are not a peer's to choose, so Fibonacci hashing is enough. */
static uint32_t hash_of(uint64_t key)
{
	return (uint32_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static struct fs_shard *shard_of(struct fs_volume *volume, uint64_t key)
{
	return &volume->shards[(hash_of(key) >> 24) % FS_SHARDS];
}

static struct fs_node *find_locked(struct fs_shard *shard, uint64_t key)
{
	return container_or_null(table_find_hashed(&shard->nodes, TABLE_KEY(key), hash_of(key)),
				 struct fs_node, in_cache);
}

/* These two move the cache's reference to and from the caller. */
static bool link_locked(struct fs_shard *shard, struct fs_node *node)
{
	node->cached = table_add_hashed(&shard->nodes, &node->in_cache, TABLE_KEY(node->key),
					hash_of(node->key));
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

/* Only the low bits of @ino count, so the caller must check that it is the node it meant. */
struct fs_node *cache_find(struct fs_volume *volume, uint32_t fs_id, uint64_t ino)
{
	uint64_t key = key_for(fs_id, ino);
	struct fs_shard *shard = shard_of(volume, key);
	struct fs_node *node;

	pthread_mutex_lock(&shard->lock);
	node = find_locked(shard, key);
	if (node) {
		node->idle_sweeps = 0;
		fs_node_get(node);
	}
	pthread_mutex_unlock(&shard->lock);
	return node;
}

struct fs_node *cache_find_inode(const struct fs_tree *tree, struct fs_inode_id id)
{
	struct fs_node *node = cache_find(tree->volume, tree->fs_id, id.ino);

	if (node && same_inode(node->info.id, id))
		return node;
	fs_node_put(node);
	return NULL;
}

/* The oldest node that no one holds. Held ones go to the back, so that they are not met again. */
static struct fs_node *evict_locked(struct fs_shard *shard)
{
	for (int tries = 0; tries < EVICTION_TRIES && shard->nodes.head; tries++) {
		struct fs_node *node = container_of(shard->nodes.head, struct fs_node, in_cache);
		bool unused = node->refs == 1 && (!node->dirty || tries == EVICTION_TRIES - 1);

		unlink_locked(shard, node);
		if (unused || !link_locked(shard, node))
			return node;
	}
	return NULL;
}

/* Takes a new node, and returns the one to use: it, or one that got there first. */
struct fs_node *cache_add(struct fs_node *node)
{
	struct fs_node *found, *surplus = NULL;
	struct fs_shard *shard;

	node->key = key_for(node->tree->fs_id, node->info.id.ino);
	shard = shard_of(node->info.volume, node->key);

	pthread_mutex_lock(&shard->lock);
	found = find_locked(shard, node->key);
	if (found && slice_equal(fs_handle_bytes(&found->info.handle),
				 fs_handle_bytes(&node->info.handle))) {
		surplus = node;
		node = fs_node_get(found);
	} else if (!node->info.volume->retired) {
		if (found)
			surplus = unlink_locked(shard, found);
		else if (nodes >= max_nodes)
			surplus = evict_locked(shard);
		if (link_locked(shard, node))
			fs_node_get(node);
	}
	pthread_mutex_unlock(&shard->lock);
	fs_node_put(surplus);
	return node;
}

/* The caller holds a reference. A pinned node stays, since no handle can reopen a removed file. */
void cache_forget(struct fs_node *node)
{
	struct fs_shard *shard = shard_of(node->info.volume, node->key);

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
		if (everything || (node->refs == 1 && ++node->idle_sweeps > IDLE_SWEEPS)) {
			unlink_locked(shard, node)->next_idle = idle;
			idle = node;
		}
	}
	pthread_mutex_unlock(&shard->lock);
	while ((node = idle)) {
		idle = node->next_idle;
		fs_node_put(node);
	}
}

void cache_sweep(struct fs_volume *volume)
{
	for (size_t i = 0; i < FS_SHARDS; i++)
		sweep_shard(&volume->shards[i], volume->retired);
}
