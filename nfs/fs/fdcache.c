/*
 * The cache saves opening a file by handle for each request, and nothing else. An open descriptor
 * pins its inode, so a cached number cannot come to mean another file. Since it also pins disk
 * space and blocks umount, a node goes after a few idle seconds, or when its file is removed.
 *
 * Keys are not unique: a handle has only part of the inode number, Btrfs and overlayfs repeat whole
 * numbers within one mount, and two exports may have one directory.
 *
 * All exports share the shards, so a new node displaces an old one of any export. A node with
 * unstable data is never displaced: see unstable.c.
 */
#include <sys/resource.h>

#include "nfs/fs/private.h"
#include "rpc/mem/peer_quota.h"

enum {
	MAX_NODES = 131072,
	DESCRIPTORS_PER_NODE = FS_NODE_DESCRIPTORS + 1, /* and one to spare */
	IDLE_SWEEPS = 3,
	MAX_REUSES = 3, /* Each use of a cached node spares it one eviction, up to this many. */
	SHARDS_PER_LOOP = 8,
	MAX_SHARDS = 128,    /* The cache can pass its limit by a node in each. */
	EVICTION_TRIES = 64, /* A hoard of open files must not hide the few that can go. */
	MAX_BACKLOG = 64,    /* Past this, evicting an export's nodes frees no descriptor. */
};

static struct cache_shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table nodes; /* oldest first */
} shards[MAX_SHARDS] = { [0 ... MAX_SHARDS - 1] = { .mutex = MUTEX_INIT(RANK_CACHE) } };

static size_t descriptors, shard_count = 1;
static atomic_size_t cached_nodes;
static _Atomic uint64_t last_serial;

void fdcache_start(unsigned int loops)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	descriptors = limit.rlim_cur;
	while (shard_count < MIN(SHARDS_PER_LOOP * loops, MAX_SHARDS))
		shard_count *= 2;
}

/* The cache has the descriptors that connections, opens and locks leave. */
size_t fdcache_limit(void)
{
	size_t left = descriptors - MIN(rpc_resource_used(RPC_DESCRIPTORS), descriptors);

	return MIN(left / DESCRIPTORS_PER_NODE, MAX_NODES);
}

uint64_t fdcache_last_serial(void)
{
	return last_serial;
}

static struct cache_shard *lock_shard(uint64_t key)
{
	struct cache_shard *shard = &shards[inode_key_shard(key, shard_count)];

	mutex_lock(&shard->mutex);
	return shard;
}

static struct fs_node *use_locked(struct fs_node *node)
{
	node->idle_sweeps = 0;
	node->reuses += node->reuses < MAX_REUSES;
	return fs_node_get(node);
}

static struct fs_node *find_locked(struct cache_shard *shard, uint64_t key,
				   const struct fs_export *exp, struct slice handle)
{
	INODE_KEY_FOREACH(entry, &shard->nodes, key) {
		struct fs_node *node = container_of(entry, struct fs_node, in_cache);

		if (node->info.exp == exp &&
		    slice_equal(fs_handle_bytes(&node->info.handle), handle))
			return use_locked(node);
	}
	return NULL;
}

/* Takes over a reference from the caller, unless memory is out. */
static bool link_locked(struct cache_shard *shard, struct fs_node *node)
{
	bool linked = inode_key_add(&shard->nodes, &node->in_cache, &node->key);

	node->cached = linked;
	cached_nodes += linked;
	return linked;
}

/* Gives the cache's reference to the caller. */
static struct fs_node *unlink_locked(struct cache_shard *shard, struct fs_node *node)
{
	table_remove(&shard->nodes, &node->in_cache);
	node->cached = false;
	cached_nodes--;
	return node;
}

struct fs_node *fdcache_find(struct fs_export *exp, struct slice handle)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	uint64_t key = inode_key(fields.fs_id, fields.ino);
	struct cache_shard *shard = lock_shard(key);
	struct fs_node *node = find_locked(shard, key, exp, handle);

	mutex_unlock(&shard->mutex);
	return node;
}

struct fs_node *fdcache_find_inode(const struct fs_mount *mnt, struct fs_inode_id id)
{
	uint64_t key = inode_key(mnt->fs_id, id.ino);
	struct cache_shard *shard = lock_shard(key);
	struct fs_node *found = NULL;

	INODE_KEY_FOREACH(entry, &shard->nodes, key) {
		struct fs_node *node = container_of(entry, struct fs_node, in_cache);

		if (node->info.exp == mnt->exp && same_inode(node->info.id, id)) {
			found = use_locked(node);
			break;
		}
	}
	mutex_unlock(&shard->mutex);
	return found;
}

/* Nodes that wait to be closed count too, but a hung export cannot shrink the cache to nothing. */
static bool is_full(void)
{
	size_t limit = fdcache_limit();

	return (node_descriptors() > limit * FS_NODE_DESCRIPTORS || node_count() > MAX_NODES) &&
	       cached_nodes >= limit / 8;
}

static bool can_evict(const struct fs_node *node, const struct fs_export *for_export)
{
	const struct fs_export *exp = node->info.exp;

	return node->refs == 1 && !node->syncs.unstable &&
	       (exp == for_export || exp->sweeper.backlog < MAX_BACKLOG);
}

/* Gives the oldest node that can go. The others move to the back, so as not to be met again. */
static struct fs_node *evict_locked(struct cache_shard *shard, const struct fs_export *for_export)
{
	for (size_t tries = MIN(table_count(&shard->nodes), EVICTION_TRIES); tries > 0; tries--) {
		struct fs_node *node =
			container_of(table_oldest(&shard->nodes), struct fs_node, in_cache);

		if (can_evict(node, for_export) && (node->reuses == 0 || tries == 1))
			return unlink_locked(shard, node);
		node->reuses -= node->reuses > 0;
		table_remove(&shard->nodes, &node->in_cache);
		cached_nodes--;
		if (!link_locked(shard, node))
			return node;
	}
	return NULL;
}

/* The thread is working for @exp, and must not wait for any other export. */
static void put_surplus(struct fs_node *surplus, const struct fs_export *exp)
{
	if (surplus && surplus->info.exp == exp)
		node_put_now(surplus);
	else
		fs_node_put(surplus);
}

struct fs_node *fdcache_add(struct fs_node *node)
{
	struct fs_export *exp = node->info.exp;
	struct fs_node *found, *surplus = NULL;
	struct cache_shard *shard;

	node->key = inode_key(node->mnt->fs_id, node->info.id.ino);
	shard = lock_shard(node->key);
	node->serial = ++last_serial;
	found = find_locked(shard, node->key, exp, fs_handle_bytes(&node->info.handle));
	if (found) {
		surplus = node;
		node = found;
	} else if (!export_is_letting_go(exp)) {
		if (is_full())
			surplus = evict_locked(shard, exp);
		if (link_locked(shard, node))
			fs_node_get(node);
	}
	mutex_unlock(&shard->mutex);

	put_surplus(surplus, exp);
	return node;
}

void fdcache_make_room(const struct fs_node *node)
{
	struct cache_shard *shard;
	struct fs_node *surplus;

	if (!is_full())
		return;
	shard = lock_shard(node->key);
	surplus = evict_locked(shard, node->info.exp);
	mutex_unlock(&shard->mutex);
	put_surplus(surplus, node->info.exp);
}

void fdcache_forget(struct fs_node *node)
{
	struct cache_shard *shard = lock_shard(node->key);

	if (node->cached && node->pins == 0)
		fs_node_put(unlink_locked(shard, node));
	mutex_unlock(&shard->mutex);
}

void fdcache_forget_unused(struct fs_node *node)
{
	struct cache_shard *shard = lock_shard(node->key);

	if (node->cached && node->refs == 2 && !node->syncs.unstable)
		fs_node_put(unlink_locked(shard, node));
	mutex_unlock(&shard->mutex);
}

static void each_node(void (*visit_locked)(struct cache_shard *shard, struct fs_node *node))
{
	for (struct cache_shard *shard = shards; shard < shards + shard_count; shard++) {
		mutex_lock(&shard->mutex);
		TABLE_FOREACH(entry, &shard->nodes)
			visit_locked(shard, container_of(entry, struct fs_node, in_cache));
		mutex_unlock(&shard->mutex);
	}
}

/* The limit falls as clients come, and the nodes that have been let go may not be closed yet. */
static bool is_overfull(void)
{
	size_t limit = fdcache_limit();

	return cached_nodes > limit &&
	       node_descriptors() * cached_nodes > limit * FS_NODE_DESCRIPTORS * node_count();
}

static void age_locked(struct cache_shard *shard, struct fs_node *node)
{
	bool unused = node->refs == 1;
	bool idle = unused && ++node->idle_sweeps > IDLE_SWEEPS;
	bool unwritten = node->write_fd >= 0 && ++node->sweeps_since_write > IDLE_SWEEPS &&
			 node->info.inode->writers == 0;

	if (node->info.exp->retired || (unused && !node->syncs.unstable && (idle || is_overfull())))
		fs_node_put(unlink_locked(shard, node));
	else if (idle || unwritten)
		sweeper_end_writing(node);
}

void fdcache_sweep(void)
{
	each_node(age_locked);
}

static void drop_if_retired_locked(struct cache_shard *shard, struct fs_node *node)
{
	if (export_is_letting_go(node->info.exp))
		fs_node_put(unlink_locked(shard, node));
}

void fdcache_drop_retired(void)
{
	each_node(drop_if_retired_locked);
}
