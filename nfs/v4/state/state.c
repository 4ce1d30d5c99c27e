/* A client's tables of owners and states. */
#include "nfs/v4/state/state.h"

#include <stdlib.h>

#include "nfs/base/settings.h"
#include "nfs/state/lock/lock.h"
#include "rpc/util/log.h"

enum {
	REPLAY_COST = 512, /* 4.0: an owner's last reply, and its closed state */
};

static struct slice owner_key(uint8_t *key, enum nfs4_state_kind kind, struct slice name)
{
	key[0] = (uint8_t)kind;
	memcpy(key + 1, name.data, name.len);
	return slice_make(key, name.len + 1);
}

struct nfs4_owner *nfs4_owner_find(struct nfs4_client *client, enum nfs4_state_kind kind,
				   struct slice name)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX];

	return container_or_null(table_find(&client->owners, owner_key(key, kind, name)),
				 struct nfs4_owner, node);
}

/* Whether @table may grow, and the client's host have @amount more of @resource. */
static nfs4_status_t check_room(const struct compound *c, const struct table *table,
				enum rpc_resource resource, size_t amount)
{
	if (c->client->dead)
		return nfs4_since_4_1(c, NFS4ERR_BADSESSION, NFS4ERR_EXPIRED);
	if (table_count(table) >= nfs_settings.max_client_state)
		log_limited(LOG_WARNING,
			    "refused an open or a lock to %s, which has %u; raise max_client_state",
			    addr_host(&c->client->addr).text, nfs_settings.max_client_state);
	else if (peer_quota_asks(c->client->host, resource, amount))
		return NFS_OK;
	return nfs4_since_4_1(c, NFSERR_NOSPC, NFS4ERR_RESOURCE);
}

/* The lock table charges for a lock state's descriptor. */
static size_t descriptors_of(enum nfs4_state_kind kind)
{
	return kind == NFS4_OPEN_STATE ? FS_NODE_DESCRIPTORS : 0;
}

nfs4_status_t nfs4_check_state_limit(const struct compound *c, enum nfs4_state_kind kind)
{
	return check_room(c, &c->client->states_by_owner, RPC_DESCRIPTORS, descriptors_of(kind));
}

static size_t owner_cost(const struct nfs4_client *client, struct slice name)
{
	return sizeof(struct nfs4_owner) + name.len + (client->minor == 0 ? REPLAY_COST : 0);
}

static void stop_idling(struct nfs4_client *client, struct nfs4_owner *owner)
{
	if (owner->idle_since)
		TAILQ_REMOVE(&client->idle_owners, owner, idle_link);
	owner->idle_since = 0;
}

void nfs4_owner_forget_closed(struct nfs4_client *client, struct nfs4_owner *owner)
{
	if (owner->closed)
		table_remove(&client->states_by_id, &owner->closed->by_id);
	free(owner->closed);
	owner->closed = NULL;
}

static void owner_free(struct nfs4_client *client, struct nfs4_owner *owner)
{
	stop_idling(client, owner);
	nfs4_owner_forget_closed(client, owner);
	table_remove(&client->owners, &owner->node);
	peer_quota_credit(client->host, RPC_STATE, owner_cost(client, owner->name));
	free(owner->last.results);
	free(owner);
}

/* Frees those that have been idle since before @time, or one that is idle at all if @crowded. */
static void free_idle_owners(struct nfs4_client *client, int64_t time, bool crowded)
{
	struct nfs4_owner *owner;

	TAILQ_FOREACH_SAFE(owner, &client->idle_owners, idle_link) {
		if (owner->idle_since >= time && !crowded)
			break;
		owner_free(client, owner);
		crowded = false;
	}
}

nfs4_status_t nfs4_owner_add(const struct compound *c, enum nfs4_state_kind kind, struct slice name,
			     struct nfs4_owner **result)
{
	struct nfs4_client *client = c->client;
	size_t cost = owner_cost(client, name);
	struct nfs4_owner *owner;
	nfs4_status_t status;

	free_idle_owners(client, 0,
			 table_count(&client->owners) >= nfs_settings.max_client_state ||
				 !peer_quota_allows(client->host, RPC_STATE, cost));
	status = check_room(c, &client->owners, RPC_STATE, cost);
	if (status)
		return status;
	owner = calloc(1, sizeof(*owner) + 1 + name.len);
	if (!owner ||
	    !table_add(&client->owners, &owner->node, owner_key(owner->key, kind, name))) {
		free(owner);
		return NFSERR_DELAY;
	}
	peer_quota_charge(client->host, RPC_STATE, cost);
	TAILQ_INIT(&owner->waiters);
	owner->kind = kind;
	owner->name = slice_make(owner->key + 1, name.len);
	owner->confirmed = c->minor > 0 || kind == NFS4_LOCK_STATE;
	*result = owner;
	return NFS_OK;
}

void nfs4_owner_settle(struct nfs4_client *client, struct nfs4_owner *owner)
{
	stop_idling(client, owner);
	if (!LIST_EMPTY(&owner->states) || owner->busy)
		return;
	if (client->minor > 0 || !owner->confirmed || owner->kind == NFS4_LOCK_STATE) {
		owner_free(client, owner);
		return;
	}
	owner->idle_since = clock_ms();
	TAILQ_INSERT_TAIL(&client->idle_owners, owner, idle_link);
}

void nfs4_owners_expire(struct nfs4_client *client)
{
	pthread_mutex_lock(&client->lock);
	free_idle_owners(client, clock_ms() - nfs_settings.lease_s * INT64_C(1000), false);
	pthread_mutex_unlock(&client->lock);
}

void nfs4_owners_free(struct nfs4_client *client)
{
	TABLE_FOREACH(node, &client->owners)
		owner_free(client, container_of(node, struct nfs4_owner, node));
}

struct nfs4_state *nfs4_state_by_id(struct nfs4_client *client, uint32_t id)
{
	return container_or_null(table_find_hashed(&client->states_by_id, TABLE_KEY(id), id),
				 struct nfs4_state, by_id);
}

struct nfs4_state *nfs4_state_by_owner(struct nfs4_client *client, const struct nfs4_owner *owner,
				       struct fs_inode_id of)
{
	struct nfs4_state_key key = { owner, of };

	return container_or_null(table_find(&client->states_by_owner, TABLE_KEY(key)),
				 struct nfs4_state, by_owner);
}

uint32_t nfs4_new_state_id(struct nfs4_client *client)
{
	while (nfs4_state_by_id(client, ++client->last_state_id))
		continue;
	return client->last_state_id;
}

static struct nfs4_state *state_new(struct nfs4_client *client, struct nfs4_owner *owner,
				    enum nfs4_state_kind kind, uint32_t id)
{
	struct nfs4_state *state = malloc(sizeof(*state));

	if (!state)
		return NULL;
	*state = (struct nfs4_state){
		.kind = kind,
		.id = id,
		.client = client,
		.owner = owner,
		.reader = (uid_t)-1,
		.writer = (uid_t)-1,
	};
	if (table_add_hashed(&client->states_by_id, &state->by_id, TABLE_KEY(state->id), id))
		return state;
	free(state);
	return NULL;
}

nfs4_status_t nfs4_state_add(const struct compound *c, struct nfs4_owner *owner,
			     struct fs_inode_id of, struct nfs4_state **result)
{
	struct nfs4_client *client = c->client;
	nfs4_status_t status = nfs4_check_state_limit(c, owner->kind);
	struct nfs4_state *state;

	if (status)
		return status;
	state = state_new(client, owner, owner->kind, nfs4_new_state_id(client));
	if (!state)
		return NFSERR_DELAY;
	state->key = (struct nfs4_state_key){ owner, of };
	if (!table_add(&client->states_by_owner, &state->by_owner, TABLE_KEY(state->key))) {
		table_remove(&client->states_by_id, &state->by_id);
		free(state);
		return NFSERR_DELAY;
	}
	peer_quota_charge(client->host, RPC_DESCRIPTORS, descriptors_of(state->kind));
	LIST_INSERT_HEAD(&owner->states, state, of_owner);
	stop_idling(client, owner);
	*result = state;
	return NFS_OK;
}

void nfs4_state_remember_closed(struct nfs4_client *client, struct nfs4_owner *owner, uint32_t id)
{
	nfs4_owner_forget_closed(client, owner);
	owner->closed = state_new(client, owner, NFS4_CLOSED_STATE, id);
}

void nfs4_state_remove(struct nfs4_state *state, struct nfs4_trash *trash)
{
	struct nfs4_client *client = state->client;
	struct nfs4_state *lock;

	LIST_FOREACH_SAFE(lock, &state->locks, of_open)
		nfs4_state_remove(lock, trash);
	if (state->kind == NFS4_LOCK_STATE)
		LIST_REMOVE(state, of_open);
	else
		nfs4_reservation_reduce(state, 0, 0);
	table_remove(&client->states_by_id, &state->by_id);
	table_remove(&client->states_by_owner, &state->by_owner);
	peer_quota_credit(client->host, RPC_DESCRIPTORS, descriptors_of(state->kind));
	LIST_REMOVE(state, of_owner);
	LIST_INSERT_HEAD(trash, state, of_owner);
	nfs4_owner_settle(client, state->owner);
}

void nfs4_owner_clear(struct nfs4_owner *owner, struct nfs4_trash *trash)
{
	struct nfs4_state *state;

	LIST_FOREACH_SAFE(state, &owner->states, of_owner)
		nfs4_state_remove(state, trash);
}

void nfs4_trash_empty(struct nfs4_trash *trash)
{
	struct nfs4_state *state;

	LIST_FOREACH_SAFE(state, trash, of_owner) {
		if (state->holder)
			lock_holder_put(state->holder);
		if (state->node)
			fs_node_unpin(state->node);
		free(state);
	}
	LIST_INIT(trash);
}

void nfs4_states_revoke(struct nfs4_client *client, bool (*doomed)(const struct fs_node *node))
{
	struct nfs4_trash trash = LIST_HEAD_INITIALIZER(trash);
	struct nfs4_state *opens = NULL, *open;

	pthread_mutex_lock(&client->lock);
	/* Removing an open removes other states too, so the table is not walked meanwhile. */
	TABLE_FOREACH(node, &client->states_by_owner) {
		open = container_of(node, struct nfs4_state, by_owner);
		if (open->kind == NFS4_OPEN_STATE && (!doomed || doomed(open->node))) {
			open->next_doomed = opens;
			opens = open;
		}
	}
	for (open = opens; open; open = open->next_doomed)
		nfs4_state_remove(open, &trash);
	pthread_mutex_unlock(&client->lock);
	nfs4_trash_empty(&trash);
}
