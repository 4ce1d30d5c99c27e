/* Each client's counts of ranges, holders and waiters, and what they cost its host. */
#include "nfs/state/lock/private.h"
#include "rpc/util/log.h"

enum {
	SHARDS = 16,
	RANGE_COST = 256, /* bytes, most of them the kernel's */
};

struct account_key {
	uint64_t protocol, client;
};

struct lock_account {
	struct account_key key;
	struct table_node in_shard;
	unsigned int refs; /* under the shard's mutex */
	atomic_long counts[LOCK_ITEMS];
};

static struct account_shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table accounts;
} shards[SHARDS] = { [0 ... SHARDS - 1] = { .mutex = MUTEX_INIT(RANK_LEAF) } };

static struct account_shard *shard_of(struct account_key key)
{
	return &shards[(key.client * HASH_GOLDEN >> 32) % SHARDS];
}

static struct lock_account *find_account(struct account_shard *shard, struct account_key key)
{
	return container_or_null(table_find(&shard->accounts, TABLE_KEY(key)), struct lock_account,
				 in_shard);
}

static struct lock_account *add_account(struct account_shard *shard, struct account_key key)
{
	struct lock_account *account = calloc(1, sizeof(*account));

	if (!account)
		return NULL;
	account->key = key;
	if (table_add(&shard->accounts, &account->in_shard, TABLE_KEY(account->key)))
		return account;
	free(account);
	return NULL;
}

static struct lock_account *account_get(struct account_key key)
{
	struct account_shard *shard = shard_of(key);
	struct lock_account *account;

	mutex_lock(&shard->mutex);
	account = find_account(shard, key) ?: add_account(shard, key);
	if (account)
		account->refs++;
	mutex_unlock(&shard->mutex);
	return account;
}

static void account_put(struct lock_account *account)
{
	struct account_shard *shard = shard_of(account->key);

	mutex_lock(&shard->mutex);
	if (--account->refs == 0) {
		table_remove(&shard->accounts, &account->in_shard);
		free(account);
	}
	mutex_unlock(&shard->mutex);
}

bool lock_client_has_locks(enum lock_protocol protocol, uint64_t client)
{
	struct account_key key = { protocol, client };
	struct account_shard *shard = shard_of(key);
	const struct lock_account *account;
	bool any;

	mutex_lock(&shard->mutex);
	account = find_account(shard, key);
	any = account && account->counts[LOCK_RANGE] > 0;
	mutex_unlock(&shard->mutex);
	return any;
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

	if (amount == 0)
		return true;
	if (atomic_fetch_add(&account->counts[item], amount) + amount > limits[item].most &&
	    amount > 0)
		log_limited(LOG_WARNING, "refused a lock: a client may have at most %ld %s",
			    limits[item].most, limits[item].name);
	else if (!owner->host || charge_host(owner, item, amount))
		return true;
	account->counts[item] -= amount;
	return false;
}

int lock_account_open(const struct lock_owner *owner, enum lock_item item,
		      struct lock_account **account)
{
	*account = account_get((struct account_key){ owner->protocol, owner->client });
	if (!*account)
		return -ENOMEM;
	if (!lock_charge(*account, owner, item, 1)) {
		account_put(*account);
		return -ENOLCK;
	}
	peer_quota_get(owner->host);
	return 0;
}

void lock_account_close(struct lock_account *account, const struct lock_owner *owner,
			enum lock_item item)
{
	lock_charge(account, owner, item, -1);
	peer_quota_put(owner->host);
	account_put(account);
}
