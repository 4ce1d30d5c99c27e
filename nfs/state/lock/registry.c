/* The files that have locks or waiters and the clients that own them, each found by its key. */
#include <stdlib.h>

#include "nfs/state/lock/private.h"
#include "rpc/util/log.h"

enum {
	SHARDS = 64,
	RANGE_COST = 256, /* bytes, most of them the kernel's */
};

struct lock_shard {
	_Alignas(CACHE_LINE) pthread_mutex_t mutex;
	struct table entries;
};

struct registry {
	struct lock_shard shards[SHARDS];
	struct lock_entry *(*make)(void);
};

static struct lock_entry *file_new(void)
{
	struct lock_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	pthread_mutex_init(&file->mutex, NULL);
	TAILQ_INIT(&file->waiters);
	return &file->entry;
}

static struct lock_entry *account_new(void)
{
	struct lock_account *account = calloc(1, sizeof(*account));

	return account ? &account->entry : NULL;
}

static struct registry files = { .make = file_new }, accounts = { .make = account_new };

/* So that freeing the entry frees its owner. */
static_assert(offsetof(struct lock_file, entry) == 0, "the entry comes first");
static_assert(offsetof(struct lock_account, entry) == 0, "the entry comes first");

void lock_registry_start(void)
{
	for (size_t i = 0; i < SHARDS; i++) {
		pthread_mutex_init(&files.shards[i].mutex, NULL);
		pthread_mutex_init(&accounts.shards[i].mutex, NULL);
	}
}

static struct lock_entry *entry_get(struct registry *registry, uint64_t high, uint64_t low,
				    bool create)
{
	uint64_t key[2] = { high, low }, hash = table_hash(TABLE_KEY(key));
	struct lock_shard *shard = &registry->shards[(hash >> 32) % SHARDS];
	struct lock_entry *entry;

	pthread_mutex_lock(&shard->mutex);
	entry = container_or_null(table_find_hashed(&shard->entries, TABLE_KEY(key), hash),
				  struct lock_entry, in_shard);
	if (entry) {
		entry->refs++;
	} else if (create && (entry = registry->make())) {
		*entry = (struct lock_entry){ .key = { high, low }, .shard = shard, .refs = 1 };
		if (!table_add_hashed(&shard->entries, &entry->in_shard, TABLE_KEY(entry->key),
				      hash)) {
			free(entry);
			entry = NULL;
		}
	}
	pthread_mutex_unlock(&shard->mutex);
	return entry;
}

static void entry_put(struct lock_entry *entry)
{
	struct lock_shard *shard = entry->shard;

	pthread_mutex_lock(&shard->mutex);
	if (--entry->refs == 0) {
		table_remove(&shard->entries, &entry->in_shard);
		free(entry);
	}
	pthread_mutex_unlock(&shard->mutex);
}

struct lock_file *lock_file_get(struct fs_inode_id id)
{
	return container_or_null(entry_get(&files, id.dev, id.ino, true), struct lock_file, entry);
}

struct lock_file *lock_file_find(struct fs_inode_id id)
{
	return container_or_null(entry_get(&files, id.dev, id.ino, false), struct lock_file, entry);
}

struct lock_account *lock_account_get(const struct lock_owner *owner)
{
	return container_or_null(entry_get(&accounts, owner->protocol, owner->client, true),
				 struct lock_account, entry);
}

void lock_file_hold(struct lock_file *file)
{
	pthread_mutex_lock(&file->entry.shard->mutex);
	file->entry.refs++;
	pthread_mutex_unlock(&file->entry.shard->mutex);
}

void lock_file_put(struct lock_file *file)
{
	entry_put(&file->entry);
}

void lock_account_put(struct lock_account *account)
{
	entry_put(&account->entry);
}

/* A reference to the entry after @entry, or to the first. */
static struct lock_entry *entry_after(struct lock_shard *shard, const struct lock_entry *entry)
{
	struct table_node *node;
	struct lock_entry *next;

	pthread_mutex_lock(&shard->mutex);
	node = entry ? entry->in_shard.hh.next : shard->entries.head;
	next = container_or_null(node, struct lock_entry, in_shard);
	if (next)
		next->refs++;
	pthread_mutex_unlock(&shard->mutex);
	return next;
}

void lock_each_file(void (*visit)(struct lock_file *file, void *arg), void *arg)
{
	for (struct lock_shard *shard = files.shards; shard < files.shards + SHARDS; shard++) {
		for (struct lock_entry *entry = entry_after(shard, NULL), *next; entry;
		     entry = next) {
			visit(container_of(entry, struct lock_file, entry), arg);
			next = entry_after(shard, entry);
			entry_put(entry);
		}
	}
}

/* An NFSv4 holder's node is paid for by its open. */
static bool charge_host(const struct lock_owner *owner, enum lock_item item, long amount)
{
	enum rpc_resource resource = item == LOCK_RANGE ? RPC_STATE : RPC_DESCRIPTORS;
	size_t each = item == LOCK_RANGE ? RANGE_COST : 1 + FS_NODE_DESCRIPTORS;

	if (item == LOCK_HOLDER && owner->protocol == LOCK_NFS4)
		each = 1;
	if (amount > 0)
		return peer_quota_take(owner->host, resource, each * (size_t)amount);
	peer_quota_credit(owner->host, resource, each * (size_t)-amount);
	return true;
}

bool lock_charge(struct lock_account *account, const struct lock_owner *owner, enum lock_item item,
		 long amount)
{
	static const struct {
		long most;
		const char *name;
	} limits[] = {
		[LOCK_RANGE] = { LOCK_MAX_RANGES, "locked ranges" },
		[LOCK_HOLDER] = { LOCK_MAX_HOLDERS, "pairs of lock owner and file" },
		[LOCK_WAITER] = { LOCK_MAX_WAITERS, "waiters" },
	};

	if (atomic_fetch_add(&account->counts[item], amount) + amount > limits[item].most &&
	    amount > 0)
		log_limited(LOG_WARNING, "refused a lock: a client may have at most %ld %s",
			    limits[item].most, limits[item].name);
	else if (!owner->host || charge_host(owner, item, amount))
		return true;
	account->counts[item] -= amount;
	return false;
}
