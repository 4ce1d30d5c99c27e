/*
 * One cache serves all loops and transports. The key leaves out the port and the connection, so
 * an entry outlives a reconnect, and has a checksum of the whole credential and of every byte of
 * the arguments, so a different call with the same xid is no match.
 *
 * An entry without a reply belongs to a running request and is never evicted.
 */
#include "rpc/proto/drc.h"

#include <xxhash.h>
#if defined(__x86_64__)
#include <xxh_x86dispatch.h> /* It picks the widest vector instructions at run time. */
#endif

#include "rpc/proto/drc_private.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	SHARD_BITS = 6,
	SHARDS = 1 << SHARD_BITS,
	SHARD_BYTES = 512 * KiB,     /* in all, about 130,000 replies */
	BULK_SHARD_BYTES = 64 * KiB, /* and 16,000 */
	MAX_RESULTS = 64 * KiB,
	KEEP_MS = 120 * 1000,
	EXPIRE_EVERY_MS = 30 * 1000,
};

#define XID_RUN_MASK UINT32_C(0xf0fffff0)

struct shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table entries;
	size_t bytes, max_bytes;
	uint64_t hits;
};

static struct shard shards[2 * SHARDS]; /* the second half is for RPC_PROC_BULK */
static struct wait_reason first_copy = { .name = "first_copy" };
uint64_t drc_checksum_seed;

static void entry_free(struct drc_entry *entry)
{
	table_remove(&entry->shard->entries, &entry->node);
	entry->shard->bytes -= sizeof(*entry) + entry->results_len;
	free(entry->results);
	free(entry);
}

static void evict(struct shard *shard, int64_t now)
{
	TABLE_FOREACH(node, &shard->entries) {
		struct drc_entry *entry = container_of(node, struct drc_entry, node);

		if (!entry->answered_at)
			continue;
		if (shard->bytes <= shard->max_bytes && now - entry->answered_at < KEEP_MS)
			break;
		entry_free(entry);
	}
}

static uint64_t checksum_of(const struct rpc_req *req)
{
	const struct rpc_cred *cred = &req->cred;
	uint64_t sum = drc_checksum_seed ^ ((uint64_t)cred->uid << 32 | cred->gid);

	if (cred->principal)
		sum = XXH64(&cred->principal->id, sizeof(cred->principal->id), sum);
	sum = XXH64(cred->groups, cred->ngroups * sizeof(*cred->groups), sum);
	sum = XXH64(cred->machine.data, cred->machine.len, sum);
	return sum ^ XXH3_64bits(req->all_args.data, req->all_args.len);
}

static struct drc_key key_for(const struct rpc_req *req)
{
	struct slice host = addr_bytes(&req->peer->addr);
	struct drc_key key = {
		.checksum = checksum_of(req),
		.xid = req->xid,
		.flavor = req->cred.flavor,
		.args_len = (uint32_t)req->all_args.len,
		.program = (uint8_t)req->program_index,
		.procedure = (uint8_t)req->procedure,
		.family = (uint8_t)req->peer->addr.sa.sa_family,
		.reserved_port = req->peer->reserved_port,
		.xprtsec = req->peer->xprtsec,
	};

	memcpy(key.host, host.data, host.len);
	return key;
}

/*
 * A client's consecutive calls share a shard, which then stays in one processor's cache. Clients
 * count xids up in either byte order.
 */
static struct shard *shard_for(const struct drc_key *key, bool bulk)
{
	uint64_t host = load_be64(key->host) ^ load_be64(key->host + sizeof(host));
	uint64_t run = (host * HASH_GOLDEN + (key->xid & XID_RUN_MASK)) * HASH_GOLDEN;

	return &shards[(run >> (64 - SHARD_BITS)) + (bulk ? SHARDS : 0)];
}

static enum rpc_verdict answer_duplicate(struct rpc_req *req, struct drc_entry *entry)
{
	if (entry->answered_at) {
		rpc_reply_truncate(req, req->results_offset);
		xdr_put_fixed(&req->reply, entry->results, entry->results_len);
		entry->shard->hits++;
		return RPC_REPLY;
	}
	/* A datagram's sender will hear the first reply; a new connection would not. */
	if (req->xprt->ops->flags & XPRT_DATAGRAM)
		return RPC_DROP;
	waitq_park(&entry->duplicates, &req->waiter, WAIT_FOREVER);
	return RPC_DEFER;
}

static struct drc_entry *entry_new(struct shard *shard, const struct drc_key *key, uint32_t hash)
{
	struct drc_entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = (struct drc_entry){
		.key = *key,
		.shard = shard,
		.duplicates = WAITQ_INIT(entry->duplicates, &first_copy),
	};
	if (!table_add_hashed(&shard->entries, &entry->node, TABLE_KEY(entry->key), hash)) {
		free(entry);
		return NULL;
	}
	shard->bytes += sizeof(*entry);
	return entry;
}

/* Returns 0, having set *@verdict or req->drc, or else the room that a kept reply needs. */
static size_t look_up(struct rpc_req *req, const struct drc_key *key, bool bulk,
		      enum rpc_verdict *verdict)
{
	uint32_t hash = (uint32_t)table_hash(TABLE_KEY(*key));
	struct shard *shard = shard_for(key, bulk);
	struct drc_entry *entry;
	size_t needed = 0;

	mutex_lock(&shard->mutex);
	entry = container_or_null(table_find_hashed(&shard->entries, TABLE_KEY(*key), hash),
				  struct drc_entry, node);
	if (!entry)
		req->drc = entry_new(shard, key, hash);
	else if (entry->results_len > req->reply.capacity - req->results_offset)
		needed = entry->results_len;
	else
		*verdict = answer_duplicate(req, entry);
	mutex_unlock(&shard->mutex);
	return needed;
}

bool drc_begin(struct rpc_req *req, bool bulk, enum rpc_verdict *verdict)
{
	struct drc_key key;
	size_t needed;

	if (req->drc)
		return true;
	key = key_for(req);
	*verdict = RPC_SYSTEM_ERR;

	/* Growing a reply can mean registering memory, so it is done under no mutex. */
	while ((needed = look_up(req, &key, bulk, verdict))) {
		int err = rpc_reply_reserve(req, needed);

		if (err == -EPARKED)
			*verdict = RPC_DEFER;
		if (err)
			break;
	}
	return req->drc != NULL;
}

void drc_end(struct rpc_req *req, bool keep)
{
	struct drc_entry *entry = req->drc;
	struct shard *shard = entry->shard;
	size_t len = req->reply.len - req->results_offset;
	uint8_t *results =
		keep && !req->changed_nothing && len <= MAX_RESULTS ? malloc(len + 1) : NULL;

	if (results)
		memcpy(results, req->reply.base + req->results_offset, len);
	req->drc = NULL;

	mutex_lock(&shard->mutex);
	waitq_wake_all(&entry->duplicates, 0);
	if (results) {
		entry->results = results;
		entry->results_len = len;
		entry->answered_at = clock_ms();
		shard->bytes += len;
		evict(shard, entry->answered_at);
	} else {
		entry_free(entry);
	}
	mutex_unlock(&shard->mutex);
}

void drc_each(int64_t since, void (*visit)(const struct drc_entry *entry, bool bulk, void *arg),
	      void *arg)
{
	for (struct shard *shard = shards; shard < shards + ARRAY_SIZE(shards); shard++) {
		mutex_lock(&shard->mutex);
		TABLE_FOREACH(node, &shard->entries) {
			const struct drc_entry *entry = container_of(node, struct drc_entry, node);

			if (entry->answered_at && entry->answered_at >= since)
				visit(entry, shard >= shards + SHARDS, arg);
		}
		mutex_unlock(&shard->mutex);
	}
}

int drc_insert(const struct drc_key *key, bool bulk, int64_t answered_at, struct slice results)
{
	uint32_t hash = (uint32_t)table_hash(TABLE_KEY(*key));
	struct shard *shard = shard_for(key, bulk);
	uint8_t *copy = malloc(results.len + 1);
	struct drc_entry *entry = NULL;
	bool known;

	if (!copy)
		return -ENOMEM;
	mutex_lock(&shard->mutex);
	known = table_find_hashed(&shard->entries, TABLE_KEY(*key), hash);
	if (!known && (entry = entry_new(shard, key, hash))) {
		entry->results = memcpy(copy, results.data, results.len);
		entry->results_len = results.len;
		entry->answered_at = answered_at;
		shard->bytes += results.len;
	} else {
		free(copy);
	}
	mutex_unlock(&shard->mutex);
	return known || entry ? 0 : -ENOMEM;
}

static void expire(evutil_socket_t fd, short events, void *arg)
{
	for (struct shard *shard = shards; shard < shards + ARRAY_SIZE(shards); shard++) {
		mutex_lock(&shard->mutex);
		evict(shard, clock_ms());
		mutex_unlock(&shard->mutex);
	}
}

int drc_start(void)
{
	arc4random_buf(&drc_checksum_seed, sizeof(drc_checksum_seed));
	for (size_t i = 0; i < ARRAY_SIZE(shards); i++) {
		mutex_init(&shards[i].mutex, RANK_CACHE);
		shards[i].max_bytes = i < SHARDS ? SHARD_BYTES : BULK_SHARD_BYTES;
	}
	return rpc_timer_every(EXPIRE_EVERY_MS, expire, NULL);
}

struct drc_stats drc_stats_read(void)
{
	struct drc_stats stats = { 0 };

	for (struct shard *shard = shards; shard < shards + ARRAY_SIZE(shards); shard++) {
		mutex_lock(&shard->mutex);
		stats.hits += shard->hits;
		stats.entries += table_count(&shard->entries);
		mutex_unlock(&shard->mutex);
	}
	return stats;
}
