/*
 * The table of clients by id. It is sharded, since every request with a session or a stateid looks
 * there. It changes only under the registry's mutex too, so either mutex allows reading it.
 */
#include "nfs/v4/state/client.h"

#include "nfs/base/settings.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/registry.h"
#include "nfs/v4/state/state.h"
#include "rpc/sched/xprt.h"

enum {
	SHARDS = 64
};

static struct shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table clients;
} shards[SHARDS];

/* An id is this start's random number, and then a counter. */
static uint32_t boot, last_id;

static struct shard *shard_of(uint64_t id)
{
	return &shards[id % SHARDS];
}

static uint32_t hash_of(uint64_t id)
{
	return (uint32_t)(id / SHARDS);
}

bool nfs4_id_is_current(uint64_t id)
{
	return id >> 32 == boot;
}

uint64_t nfs4_last_id(void)
{
	return (uint64_t)boot << 32 | last_id;
}

void nfs4_set_last_id(uint64_t id)
{
	boot = id >> 32;
	last_id = (uint32_t)id;
}

size_t nfs4_client_count(void)
{
	return rpc_resource_used(RPC_CLIENT_IDS);
}

struct nfs4_client *nfs4_client_get(struct nfs4_client *client)
{
	client->refs++;
	return client;
}

void nfs4_client_put(struct nfs4_client *client)
{
	if (--client->refs > 0)
		return;
	nfs4_owners_free(client);
	peer_quota_put(client->quota);
	peer_quota_put(client->id_quota);
	free(client);
}

struct nfs4_client *nfs4_client_peek(uint64_t id)
{
	return container_or_null(
		table_find_hashed(&shard_of(id)->clients, TABLE_KEY(id), hash_of(id)),
		struct nfs4_client, by_id);
}

struct nfs4_client *nfs4_client_find(uint64_t id)
{
	struct nfs4_client *client;

	mutex_lock(&shard_of(id)->mutex);
	client = nfs4_client_peek(id);
	if (client)
		nfs4_client_get(client);
	mutex_unlock(&shard_of(id)->mutex);
	return client;
}

void nfs4_clients_each(void (*visit)(struct nfs4_client *client, void *context), void *context)
{
	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		struct nfs4_client **clients;
		size_t count = 0;

		mutex_lock(&shard->mutex);
		clients = calloc(table_count(&shard->clients) + 1, sizeof(*clients));
		TABLE_FOREACH(node, &shard->clients) {
			if (clients)
				clients[count++] = nfs4_client_get(
					container_of(node, struct nfs4_client, by_id));
		}
		mutex_unlock(&shard->mutex);

		for (size_t i = 0; i < count; i++) {
			visit(clients[i], context);
			nfs4_client_put(clients[i]);
		}
		free(clients);
	}
}

bool nfs4_lease_has_expired(const struct nfs4_client *client)
{
	return client->users == 0 &&
	       clock_ms() - client->renewed_at > nfs_settings.lease_s * INT64_C(1000);
}

bool nfs4_client_has_state(struct nfs4_client *client)
{
	bool has_state;

	mutex_lock(&client->mutex);
	has_state = table_count(&client->opens) > 0 || client->delegations.count > 0;
	mutex_unlock(&client->mutex);
	return has_state;
}

bool nfs4_client_is_busy(struct nfs4_client *client)
{
	bool busy;

	mutex_lock(&client->mutex);
	busy = table_count(&client->opens) > 0 || client->delegations.count > 0 ||
	       !LIST_EMPTY(&client->sessions);
	mutex_unlock(&client->mutex);
	return busy;
}

void nfs4_leave_client(struct compound *c)
{
	if (!c->client)
		return;
	atomic_store_explicit(&c->client->renewed_at, clock_ms(), memory_order_relaxed);
	c->client->users--;
	nfs4_client_put(c->client);
	c->client = NULL;
}

/* A user is counted under the shard's mutex, which is where nfs4_client_unhash() looks for one. */
bool nfs4_enter_client(struct compound *c, uint64_t id)
{
	struct nfs4_client *client;

	if (c->client && c->client->id == id)
		return true;
	nfs4_leave_client(c);
	mutex_lock(&shard_of(id)->mutex);
	client = nfs4_client_peek(id);
	if (client && client->confirmed && nfs4_can_see(c, client)) {
		client->users++;
		atomic_store_explicit(&client->transport, c->req->xprt->ops->kind,
				      memory_order_relaxed);
		c->client = nfs4_client_get(client);
	}
	mutex_unlock(&shard_of(id)->mutex);
	if (!c->client)
		return false;
	if (unlikely(client->record == NFS4_RECORD_EXPIRING)) {
		nfs4_registry_lock();
		nfs4_record_restore(client, NFS4_RECORD_EXPIRING);
		nfs4_registry_unlock();
	}
	return true;
}

nfs4_status_t nfs4_use_clientid(struct compound *c, uint64_t id)
{
	struct nfs4_client *unconfirmed;

	if (c->minor > 0 || nfs4_enter_client(c, id))
		return NFS_OK;
	unconfirmed = nfs4_client_find(id);
	if (unconfirmed)
		nfs4_client_put(unconfirmed);
	return unconfirmed || !nfs4_id_is_current(id) ? NFS4ERR_STALE_CLIENTID : NFS4ERR_EXPIRED;
}

bool nfs4_client_hash(struct nfs4_client *client)
{
	struct shard *shard;

	while (!client->id || nfs4_client_peek(client->id))
		client->id = (uint64_t)boot << 32 | ++last_id;
	shard = shard_of(client->id);
	mutex_lock(&shard->mutex);
	client->registered = table_add_hashed(&shard->clients, &client->by_id,
					      TABLE_KEY(client->id), hash_of(client->id));
	mutex_unlock(&shard->mutex);
	return client->registered;
}

bool nfs4_client_unhash(struct nfs4_client *client, bool if_expired)
{
	struct shard *shard = shard_of(client->id);

	mutex_lock(&shard->mutex);
	client->registered = if_expired && !nfs4_lease_has_expired(client);
	if (!client->registered)
		table_remove(&shard->clients, &client->by_id);
	mutex_unlock(&shard->mutex);
	return !client->registered;
}

void nfs4_clients_start(void)
{
	boot = arc4random_uniform(UINT32_MAX - 1) + 1;
	last_id = arc4random();
	for (size_t i = 0; i < SHARDS; i++)
		mutex_init(&shards[i].mutex, RANK_LEAF);
}
