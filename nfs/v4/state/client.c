/*
 * The registry of clients. Its lock covers names and membership. The table by id is sharded,
 * under locks of its own, since every request with a session or a stateid looks there.
 */
#include "nfs/v4/state/client.h"

#include <stdlib.h>

#include "nfs/base/settings.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/ops/copy.h"
#include "nfs/v4/pseudo.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/log.h"

enum {
	SHARDS = 64
};

static struct shard {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct table clients;
} shards[SHARDS];

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table by_name[2]; /* unconfirmed, confirmed */
static struct nfs4_client *doomed;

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
	peer_quota_put(client->host);
	peer_quota_put(client->sponsor);
	pthread_mutex_destroy(&client->lock);
	free(client);
}

static struct nfs4_client *find_locked(uint64_t id)
{
	return container_or_null(
		table_find_hashed(&shard_of(id)->clients, TABLE_KEY(id), hash_of(id)),
		struct nfs4_client, by_id);
}

struct nfs4_client *nfs4_client_find(uint64_t id)
{
	struct nfs4_client *client;

	pthread_mutex_lock(&shard_of(id)->lock);
	client = find_locked(id);
	if (client)
		nfs4_client_get(client);
	pthread_mutex_unlock(&shard_of(id)->lock);
	return client;
}

void nfs4_clients_each(void (*visit)(struct nfs4_client *client, void *context), void *context)
{
	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		struct nfs4_client **clients;
		size_t count = 0;

		pthread_mutex_lock(&shard->lock);
		clients = calloc(table_count(&shard->clients) + 1, sizeof(*clients));
		TABLE_FOREACH(node, &shard->clients) {
			if (clients)
				clients[count++] = nfs4_client_get(
					container_of(node, struct nfs4_client, by_id));
		}
		pthread_mutex_unlock(&shard->lock);

		for (size_t i = 0; i < count; i++) {
			visit(clients[i], context);
			nfs4_client_put(clients[i]);
		}
		free(clients);
	}
}

bool nfs4_client_is_silent(const struct nfs4_client *client)
{
	return client->users == 0 &&
	       clock_ms() - client->renewed_at > nfs_settings.lease_s * INT64_C(1000);
}

bool nfs4_client_has_state(struct nfs4_client *client)
{
	bool has_state;

	pthread_mutex_lock(&client->lock);
	has_state = table_count(&client->states_by_owner) > 0;
	pthread_mutex_unlock(&client->lock);
	return has_state;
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

/* A user is counted under the shard's lock, which is where an eviction looks for one. */
bool nfs4_enter_client(struct compound *c, uint64_t id)
{
	struct nfs4_client *client;

	if (c->client && c->client->id == id)
		return true;
	nfs4_leave_client(c);
	pthread_mutex_lock(&shard_of(id)->lock);
	client = find_locked(id);
	if (client && client->confirmed && (client->minor == 0) == (c->minor == 0)) {
		client->users++;
		atomic_store_explicit(&client->transport, c->req->xprt->ops->kind,
				      memory_order_relaxed);
		c->client = nfs4_client_get(client);
	}
	pthread_mutex_unlock(&shard_of(id)->lock);
	return c->client != NULL;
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

nfs4_status_t nfs4_find_sponsor(struct compound *c, struct peer_quota **sponsor)
{
	int listed = nfs4_pseudo_admits_anywhere(c);

	if (listed == -EPARKED)
		return NFS4_DEFER;
	*sponsor = listed > 0 ? peer_quota_at(&c->req->peer->addr) : peer_quota_unlisted();
	return NFS_OK;
}

static struct slice make_key(uint8_t *key, uint32_t minor, struct slice name)
{
	key[0] = minor > 0;
	memcpy(key + 1, name.data, name.len);
	return slice_make(key, name.len + 1);
}

/* The record goes first: no one may be given a lock that this client could still reclaim. */
static void destroy(struct nfs4_client *client)
{
	pthread_mutex_lock(&client->lock);
	client->dead = true;
	pthread_mutex_unlock(&client->lock);

	nfs4_record_forget(client);
	nfs4_sessions_destroy(client);
	nfs4_copies_cancel(client, NULL);
	nfs4_states_revoke(client, NULL);
	nfs4_client_put(client);
}

void nfs4_registry_lock(void)
{
	pthread_mutex_lock(&registry_lock);
}

void nfs4_registry_unlock(void)
{
	struct nfs4_client *next = doomed, *client;

	doomed = NULL;
	pthread_mutex_unlock(&registry_lock);
	while ((client = next)) {
		next = client->next_doomed;
		destroy(client);
	}
}

struct nfs4_client *nfs4_registry_find(uint32_t minor, struct slice name, bool confirmed)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX];

	return container_or_null(table_find(&by_name[confirmed], make_key(key, minor, name)),
				 struct nfs4_client, by_name);
}

/* The shards change only under the registry's lock too, so this may read them. */
struct nfs4_client *nfs4_registry_find_id(uint32_t minor, uint64_t id)
{
	struct nfs4_client *client = find_locked(id);

	return client && (client->minor == 0) == (minor == 0) ? client : NULL;
}

static bool unregister(struct nfs4_client *client, bool only_if_silent)
{
	struct shard *shard = shard_of(client->id);
	bool go;

	pthread_mutex_lock(&shard->lock);
	go = !only_if_silent || nfs4_client_is_silent(client);
	if (go)
		table_remove(&shard->clients, &client->by_id);
	pthread_mutex_unlock(&shard->lock);
	if (!go)
		return false;
	if (client->has_name)
		table_remove(&by_name[client->confirmed], &client->by_name);
	peer_quota_credit(client->sponsor, RPC_CLIENT_IDS, 1);
	client->next_doomed = doomed;
	doomed = client;
	return true;
}

void nfs4_registry_drop(struct nfs4_client *client)
{
	unregister(client, false);
}

/* On failure the client is dropped. */
static bool take_name(struct nfs4_client *client)
{
	struct nfs4_client *holder =
		nfs4_registry_find(client->minor, client->name, client->confirmed);

	if (holder)
		nfs4_registry_drop(holder);
	client->has_name =
		table_add(&by_name[client->confirmed], &client->by_name, nfs4_client_key(client));
	if (!client->has_name)
		nfs4_registry_drop(client);
	return client->has_name;
}

bool nfs4_registry_confirm(struct nfs4_client *client)
{
	table_remove(&by_name[false], &client->by_name);
	client->renewed_at = clock_ms();
	client->confirmed = true;
	return take_name(client);
}

static struct nfs4_client *client_new(const struct compound *c, struct peer_quota *sponsor,
				      struct slice name, uint64_t verifier)
{
	struct nfs4_client *client = calloc(1, sizeof(*client) + 1 + name.len);

	if (!client)
		return NULL;
	do
		client->id = (uint64_t)boot << 32 | ++last_id;
	while (find_locked(client->id));
	client->verifier = verifier;
	client->principal = nfs4_caller(c);
	client->minor = c->minor;
	client->addr = c->req->peer->addr;
	client->host = peer_quota_at(&client->addr);
	client->sponsor = peer_quota_get(sponsor);
	client->transport = c->req->xprt->ops->kind;
	make_key(client->key, c->minor, name);
	client->name = slice_make(client->key + 1, name.len);
	client->refs = 1;
	client->renewed_at = clock_ms();
	pthread_mutex_init(&client->lock, NULL);
	TAILQ_INIT(&client->idle_owners);
	return client;
}

/* Never another host's, which a flood could then keep from ever confirming. */
static void drop_oldest_unconfirmed(const struct peer_quota *sponsor)
{
	struct nfs4_client *oldest =
		container_or_null(by_name[false].head, struct nfs4_client, by_name);

	if (oldest && oldest->sponsor == sponsor)
		nfs4_registry_drop(oldest);
}

struct nfs4_client *nfs4_registry_add(const struct compound *c, struct peer_quota *sponsor,
				      struct slice name, uint64_t verifier)
{
	struct nfs4_client *client;
	struct shard *shard;
	bool added;

	if (!peer_quota_allows(sponsor, RPC_CLIENT_IDS, 1))
		drop_oldest_unconfirmed(sponsor);
	client = peer_quota_asks(sponsor, RPC_CLIENT_IDS, 1)
			 ? client_new(c, sponsor, name, verifier)
			 : NULL;
	if (!client)
		return NULL;

	shard = shard_of(client->id);
	pthread_mutex_lock(&shard->lock);
	added = table_add_hashed(&shard->clients, &client->by_id, TABLE_KEY(client->id),
				 hash_of(client->id));
	pthread_mutex_unlock(&shard->lock);
	if (!added) {
		nfs4_client_put(client);
		return NULL;
	}
	peer_quota_charge(sponsor, RPC_CLIENT_IDS, 1);
	return take_name(client) ? client : NULL;
}

static bool take_state(uint64_t id, bool forced, const char *reason)
{
	struct nfs4_client *client;
	bool evicted;

	nfs4_registry_lock();
	client = find_locked(id);
	evicted = client && unregister(client, !forced);
	if (evicted && reason)
		log_limited(LOG_NOTICE, "took the opens and locks of NFSv4 client %s (%.*s): %s",
			    addr_host(&client->addr).text, (int)client->name.len,
			    (const char *)client->name.data, reason);
	nfs4_registry_unlock();
	return evicted;
}

bool nfs4_client_evict(uint64_t id, bool forced, const char *reason)
{
	struct nfs4_client *client = nfs4_client_find(id);
	bool evicted = false;

	if (!client)
		return false;
	if (forced || nfs4_client_is_silent(client)) {
		int withdrawn = nfs4_record_withdraw(client);

		evicted = withdrawn >= 0 && take_state(id, forced, reason);
		/* It has spoken meanwhile. */
		if (withdrawn > 0 && !evicted)
			nfs4_record_keep(client);
	}
	nfs4_client_put(client);
	return evicted;
}

bool nfs4_client_make_way(uint64_t id)
{
	return nfs4_client_evict(id, false, "its lease ran out, and another needs them");
}

int nfs4_clients_start(void)
{
	boot = arc4random_uniform(UINT32_MAX - 1) + 1;
	last_id = arc4random();
	for (size_t i = 0; i < SHARDS; i++)
		pthread_mutex_init(&shards[i].lock, NULL);
	lock_set_evictor(nfs4_client_make_way);
	nfs4_reservations_start();
	return nfs4_reaper_start();
}
