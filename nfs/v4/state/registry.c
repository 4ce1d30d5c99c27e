#include "nfs/v4/state/registry.h"

#include <stdio.h>

#include "nfs/state/records.h"
#include "nfs/v4/state/copy.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/protection.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/log.h"

static struct mutex mutex = MUTEX_INIT(RANK_CLIENT_TABLE);
static struct table by_name[2]; /* unconfirmed, confirmed */
static struct nfs4_client *dropped;

static struct slice make_key(uint8_t *key, const struct compound *c, struct slice name)
{
	key[0] = nfs4_name_space(c);
	memcpy(key + 1, name.data, name.len);
	return slice_make(key, name.len + 1);
}

static void destroy(struct nfs4_client *client)
{
	mutex_lock(&client->mutex);
	client->dead = true;
	nfs4_sessions_destroy(client);
	nfs4_callbacks_abandon(client);
	nfs4_copies_cancel(client, NULL);
	nfs4_opens_revoke(client, NULL);
	nfs4_delegations_forget(client);
	mutex_unlock(&client->mutex);
	nfs4_client_put(client);
}

void nfs4_registry_lock(void)
{
	mutex_lock(&mutex);
}

void nfs4_registry_unlock(void)
{
	struct nfs4_client *next = dropped, *client;

	dropped = NULL;
	mutex_unlock(&mutex);
	while ((client = next)) {
		next = client->next_dropped;
		destroy(client);
	}
}

struct nfs4_client *nfs4_registry_find(const struct compound *c, struct slice name, bool confirmed)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX];

	return container_or_null(table_find(&by_name[confirmed], make_key(key, c, name)),
				 struct nfs4_client, by_name);
}

struct nfs4_client *nfs4_registry_find_id(const struct compound *c, uint64_t id)
{
	struct nfs4_client *client = nfs4_client_peek(id);

	return client && nfs4_can_see(c, client) ? client : NULL;
}

/* Logs @reason if there is one, and the client had state. False if it stays after all. */
static bool unregister(struct nfs4_client *client, bool if_expired, const char *reason)
{
	if (!nfs4_client_unhash(client, if_expired))
		return false;
	if (reason && nfs4_client_has_state(client))
		log_limited(LOG_NOTICE, "took the opens and locks of NFSv4 client %s (%.*s): %s",
			    addr_host(&client->origin.addr).text, (int)client->name.len,
			    (const char *)client->name.data, reason);
	if (client->has_name)
		table_remove(&by_name[client->confirmed], &client->by_name);
	nfs4_record_forget(client);
	peer_quota_credit(client->id_quota, RPC_CLIENT_IDS, 1);
	client->next_dropped = dropped;
	dropped = client;
	return true;
}

void nfs4_registry_drop(struct nfs4_client *client)
{
	unregister(client, false, NULL);
}

/* The record goes first: no one may be given a lock that this client could still reclaim. */
static int expire(struct nfs4_client *client, const char *reason, struct waiter *waiter)
{
	int err = 0;

	if (!nfs4_lease_has_expired(client))
		return -EBUSY;
	if (nfs4_client_has_state(client))
		err = nfs4_record_withdraw(client, NFS4_RECORD_EXPIRING, waiter);
	if (!err && unregister(client, true, reason))
		return 0;
	/* A request that has just renewed the lease may not have seen that the record is going. */
	if (!nfs4_lease_has_expired(client))
		nfs4_record_restore(client, NFS4_RECORD_EXPIRING);
	return err ?: -EBUSY;
}

nfs4_status_t nfs4_registry_check_name(const struct compound *c, const struct nfs4_origin *origin,
				       struct slice name)
{
	return nfs4_check_takeover(c, origin, nfs4_registry_find(c, name, true))
		       ?: nfs4_check_takeover(c, origin, nfs4_registry_find(c, name, false));
}

/* A client that has restarted knows that it has no state, so nothing waits for its old record. */
nfs4_status_t nfs4_registry_displace(const struct compound *c, const struct nfs4_origin *origin,
				     struct slice name)
{
	struct nfs4_client *holder = nfs4_registry_find(c, name, true);
	nfs4_status_t status = nfs4_check_takeover(c, origin, holder);
	char reason[sizeof("a client at  has taken its name") + sizeof(struct addr_text)];
	int err;

	if (status || !holder)
		return status;
	snprintf(reason, sizeof(reason), "a client at %s has taken its name",
		 addr_host(&origin->addr).text);
	if (nfs4_is_same_client(c, origin, holder) || !nfs4_client_has_state(holder)) {
		unregister(holder, false,
			   nfs4_is_same_host(origin, holder) ? "it has restarted" : reason);
		return NFS_OK;
	}
	err = expire(holder, reason, &c->req->waiter);
	if (err && err != -EPARKED)
		return err == -EBUSY ? NFS4ERR_CLID_INUSE : NFSERR_DELAY;
	return nfs4_status(err);
}

/* On failure the client is dropped. */
static bool take_name(struct nfs4_client *client)
{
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

static struct nfs4_client *client_alloc(const struct nfs4_origin *origin, struct slice key)
{
	struct nfs4_client *client = calloc(1, sizeof(*client) + key.len);

	if (!client)
		return NULL;
	client->origin = *origin;
	client->quota = peer_quota_at(&origin->addr);
	client->id_quota = nfs4_origin_quota(origin);
	memcpy(client->key, key.data, key.len);
	client->name = slice_make(client->key + 1, key.len - 1);
	client->refs = 1;
	client->renewed_at = clock_ms();
	mutex_init(&client->mutex, RANK_CLIENT);
	STAILQ_INIT(&client->callbacks);
	TAILQ_INIT(&client->idle_owners);
	return client;
}

static struct nfs4_client *client_new(const struct compound *c, const struct nfs4_origin *origin,
				      struct slice name, uint64_t verifier)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX];
	struct nfs4_client *client = client_alloc(origin, make_key(key, c, name));

	if (!client)
		return NULL;
	client->verifier = verifier;
	client->principal = nfs4_caller(c);
	client->minor = c->minor;
	client->transport = c->req->xprt->ops->kind;
	return client;
}

/* It never drops another host's client, which a flood could then keep from ever confirming. */
static void drop_oldest_unconfirmed(const struct peer_quota *quota)
{
	struct nfs4_client *oldest =
		container_or_null(table_oldest(&by_name[false]), struct nfs4_client, by_name);

	if (oldest && oldest->id_quota == quota)
		nfs4_registry_drop(oldest);
}

struct nfs4_client *nfs4_registry_add(const struct compound *c, const struct nfs4_origin *origin,
				      struct slice name, uint64_t verifier)
{
	struct nfs4_client *client = client_new(c, origin, name, verifier), *holder;

	if (!client)
		return NULL;
	if (!peer_quota_allows(client->id_quota, RPC_CLIENT_IDS, 1))
		drop_oldest_unconfirmed(client->id_quota);
	if (!peer_quota_asks(client->id_quota, RPC_CLIENT_IDS, 1) || !nfs4_client_hash(client)) {
		nfs4_client_put(client);
		return NULL;
	}
	peer_quota_charge(client->id_quota, RPC_CLIENT_IDS, 1);
	holder = nfs4_registry_find(c, name, false);
	if (holder)
		nfs4_registry_drop(holder);
	return take_name(client) ? client : NULL;
}

struct nfs4_client *nfs4_registry_restore(uint64_t id, const struct nfs4_origin *origin,
					  struct slice key, bool confirmed)
{
	struct nfs4_client *client = client_alloc(origin, key);

	if (!client)
		return NULL;
	client->id = id;
	client->confirmed = confirmed;
	if (!nfs4_client_hash(client)) {
		nfs4_client_put(client);
		return NULL;
	}
	peer_quota_charge(client->id_quota, RPC_CLIENT_IDS, 1);
	return take_name(client) ? client : NULL;
}

int nfs4_client_expire(uint64_t id, const char *reason, struct waiter *waiter)
{
	struct nfs4_client *client;
	int err;

	nfs4_registry_lock();
	client = nfs4_client_peek(id);
	err = client ? expire(client, reason, waiter) : 0;
	nfs4_registry_unlock();
	return err;
}

int nfs4_client_expire_on_conflict(uint64_t id, struct waiter *waiter)
{
	int err = nfs4_client_expire(id, "its lease ran out, and another needs them", waiter);

	return err == 0 || err == -EPARKED || err == -EAGAIN ? err : -EBUSY;
}

static bool try_to_evict(struct nfs4_client *client)
{
	bool gone;

	nfs4_registry_lock();
	gone = !client->registered ||
	       (nfs4_record_withdraw(client, NFS4_RECORD_EVICTING, NULL) == 0 &&
		unregister(client, false, "it was evicted"));
	nfs4_registry_unlock();
	return gone;
}

bool nfs4_client_evict(uint64_t id)
{
	struct nfs4_client *client = nfs4_client_find(id);
	bool gone = client && try_to_evict(client);

	if (!client)
		return false;
	if (!gone) {
		records_flush();
		gone = try_to_evict(client);
	}
	if (!gone) {
		nfs4_registry_lock();
		nfs4_record_restore(client, NFS4_RECORD_EVICTING);
		nfs4_registry_unlock();
	}
	nfs4_client_put(client);
	return gone;
}
