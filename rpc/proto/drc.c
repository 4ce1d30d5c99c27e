/*
 * One cache serves all loops and transports. The key leaves out the port and the connection, so
 * an entry outlives a reconnect, and has a checksum of the arguments, so a reused xid is no match.
 *
 * An entry without a reply belongs to a running request and is never evicted.
 */
#include "rpc/proto/drc.h"

#include <pthread.h>
#include <stdlib.h>

#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	SHARD_BITS = 6,
	SHARDS = 1 << SHARD_BITS,
	SHARD_BYTES = 512 * KiB,     /* in all, about 130,000 replies */
	BULK_SHARD_BYTES = 64 * KiB, /* and 16,000 */
	MAX_RESULTS = 64 * KiB,
	CHECKSUM_BYTES = 256,
	KEEP_MS = 120 * 1000,
	EXPIRE_EVERY_MS = 30 * 1000,
};

#define XID_RUN_MASK UINT32_C(0xf0fffff0)

struct drc_key {
	uint64_t checksum;
	uint64_t caller; /* a uid, or a keyed hash of the principal */
	uint8_t host[16];
	uint32_t xid, flavor, args_len;
	uint8_t program, procedure, family, reserved_port;
};

struct shard {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct table entries;
	size_t bytes, max_bytes;
	uint64_t hits;
};

struct drc_entry {
	struct table_node node;
	struct drc_key key;
	struct shard *shard;
	int64_t answered_at; /* 0 while the request runs */
	struct rpc_req_queue duplicates;
	uint8_t *results;
	size_t results_len;
};

static struct shard shards[2 * SHARDS]; /* the second half is for RPC_PROC_BULK */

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

static struct drc_key key_for(const struct rpc_req *req)
{
	struct slice host = addr_bytes(&req->peer->addr);
	const struct rpc_principal *principal = req->cred.principal;
	struct slice args = req->all_args;
	struct drc_key key = {
		.checksum = table_hash(slice_make(args.data, MIN(args.len, CHECKSUM_BYTES))),
		.caller = principal ? table_hash(TABLE_KEY(principal->id)) : req->cred.uid,
		.xid = req->xid,
		.flavor = req->cred.flavor,
		.args_len = (uint32_t)args.len,
		.program = (uint8_t)req->program_index,
		.procedure = (uint8_t)req->procedure,
		.family = (uint8_t)req->peer->addr.sa.sa_family,
		.reserved_port = req->peer->reserved_port,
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
	int err;

	if (!entry->answered_at) {
		/* A datagram's sender will hear the first reply; a new connection would not. */
		if (req->xprt->ops->flags & XPRT_DATAGRAM)
			return RPC_DROP;
		rpc_req_park(req);
		TAILQ_INSERT_TAIL(&entry->duplicates, req, link);
		return RPC_DEFER;
	}
	err = rpc_reply_reserve(req, entry->results_len);
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	rpc_reply_truncate(req, req->results_offset);
	xdr_put_fixed(&req->reply, entry->results, entry->results_len);
	entry->shard->hits++;
	return RPC_REPLY;
}

static struct drc_entry *entry_new(struct shard *shard, const struct drc_key *key, uint32_t hash)
{
	struct drc_entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return NULL;
	*entry = (struct drc_entry){
		.key = *key,
		.shard = shard,
		.duplicates = TAILQ_HEAD_INITIALIZER(entry->duplicates),
	};
	if (!table_add_hashed(&shard->entries, &entry->node, TABLE_KEY(entry->key), hash)) {
		free(entry);
		return NULL;
	}
	shard->bytes += sizeof(*entry);
	return entry;
}

bool drc_begin(struct rpc_req *req, bool bulk, enum rpc_verdict *verdict)
{
	struct drc_entry *entry;
	struct shard *shard;
	struct drc_key key;
	uint64_t hash;

	if (req->drc)
		return true;
	key = key_for(req);
	hash = table_hash(TABLE_KEY(key));
	shard = shard_for(&key, bulk);

	pthread_mutex_lock(&shard->lock);
	entry = container_or_null(
		table_find_hashed(&shard->entries, TABLE_KEY(key), (uint32_t)hash),
		struct drc_entry, node);
	if (entry) {
		*verdict = answer_duplicate(req, entry);
	} else {
		req->drc = entry_new(shard, &key, (uint32_t)hash);
		*verdict = RPC_SYSTEM_ERR;
	}
	pthread_mutex_unlock(&shard->lock);
	return req->drc != NULL;
}

void drc_end(struct rpc_req *req, bool keep)
{
	struct drc_entry *entry = req->drc;
	struct shard *shard = entry->shard;
	size_t len = req->reply.len - req->results_offset;
	uint8_t *results =
		keep && !req->changed_nothing && len <= MAX_RESULTS ? malloc(len + 1) : NULL;
	struct rpc_req *duplicate;

	if (results)
		memcpy(results, req->reply.base + req->results_offset, len);
	req->drc = NULL;

	pthread_mutex_lock(&shard->lock);
	TAILQ_FOREACH_SAFE(duplicate, &entry->duplicates, link)
		rpc_req_wake(duplicate);
	if (results) {
		entry->results = results;
		entry->results_len = len;
		entry->answered_at = clock_ms();
		shard->bytes += len;
		evict(shard, entry->answered_at);
	} else {
		entry_free(entry);
	}
	pthread_mutex_unlock(&shard->lock);
}

static void expire(evutil_socket_t fd, short events, void *arg)
{
	for (struct shard *shard = shards; shard < shards + ARRAY_SIZE(shards); shard++) {
		pthread_mutex_lock(&shard->lock);
		evict(shard, clock_ms());
		pthread_mutex_unlock(&shard->lock);
	}
}

int drc_start(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(shards); i++) {
		pthread_mutex_init(&shards[i].lock, NULL);
		shards[i].max_bytes = i < SHARDS ? SHARD_BYTES : BULK_SHARD_BYTES;
	}
	return rpc_timer_every(EXPIRE_EVERY_MS, expire, NULL);
}

struct drc_stats drc_stats_read(void)
{
	struct drc_stats stats = { 0 };

	for (struct shard *shard = shards; shard < shards + ARRAY_SIZE(shards); shard++) {
		pthread_mutex_lock(&shard->lock);
		stats.hits += shard->hits;
		stats.entries += table_count(&shard->entries);
		pthread_mutex_unlock(&shard->lock);
	}
	return stats;
}
