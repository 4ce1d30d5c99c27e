/* A client's table of open owners and lock owners. */
#include "nfs/base/settings.h"
#include "nfs/v4/state/state.h"
#include "rpc/util/log.h"

enum {
	REPLAY_COST = 512, /* 4.0: an owner's last reply */
};

static struct wait_reason seqid_wait = { .name = "state_owner" };

nfs4_status_t nfs4_check_room(const struct compound *c, size_t count, enum rpc_resource resource,
			      size_t amount)
{
	if (c->client->dead)
		return nfs4_since_4_1(c, NFS4ERR_BADSESSION, NFS4ERR_EXPIRED);
	/* State from a snapshot has no request, and stays even if a limit is now lower. */
	if (!c->req)
		return NFS_OK;
	if (count >= nfs_settings.max_client_state)
		log_limited(LOG_WARNING,
			    "refused an open or a lock to %s, which has %u; raise max_client_state",
			    addr_host(&c->client->origin.addr).text, nfs_settings.max_client_state);
	else if (peer_quota_asks(c->client->quota, resource, amount))
		return NFS_OK;
	c->req->out_of_state = true;
	return nfs4_since_4_1(c, NFSERR_NOSPC, NFS4ERR_RESOURCE);
}

static struct slice owner_key(uint8_t *key, enum nfs4_stid_type type, struct slice name)
{
	key[0] = (uint8_t)type;
	memcpy(key + 1, name.data, name.len);
	return slice_make(key, name.len + 1);
}

struct nfs4_owner *nfs4_owner_find(struct nfs4_client *client, enum nfs4_stid_type type,
				   struct slice name)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX];

	return container_or_null(table_find(&client->owners, owner_key(key, type, name)),
				 struct nfs4_owner, in_client);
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

static void owner_free(struct nfs4_client *client, struct nfs4_owner *owner)
{
	stop_idling(client, owner);
	nfs4_stid_remove(&owner->closed);
	table_remove(&client->owners, &owner->in_client);
	peer_quota_credit(client->quota, RPC_STATE, owner_cost(client, owner->name));
	free(owner->last.results);
	free(owner);
}

static nfs4_status_t add_owner(const struct compound *c, enum nfs4_stid_type type,
			       struct slice name, struct nfs4_owner **result)
{
	struct nfs4_client *client = c->client;
	size_t cost = owner_cost(client, name);
	bool crowded = table_count(&client->owners) >= nfs_settings.max_client_state ||
		       !peer_quota_allows(client->quota, RPC_STATE, cost);
	struct nfs4_owner *owner;
	nfs4_status_t status;

	if (crowded && !TAILQ_EMPTY(&client->idle_owners))
		owner_free(client, TAILQ_FIRST(&client->idle_owners));
	status = nfs4_check_room(c, table_count(&client->owners), RPC_STATE, cost);
	if (status)
		return status;
	owner = calloc(1, sizeof(*owner) + 1 + name.len);
	if (!owner ||
	    !table_add(&client->owners, &owner->in_client, owner_key(owner->key, type, name))) {
		free(owner);
		return NFSERR_DELAY;
	}
	peer_quota_charge(client->quota, RPC_STATE, cost);
	waitq_init(&owner->waiters, &seqid_wait);
	owner->type = type;
	owner->name = slice_make(owner->key + 1, name.len);
	owner->confirmed = c->minor > 0 || type == NFS4_STID_LOCK;
	*result = owner;
	return NFS_OK;
}

nfs4_status_t nfs4_owner_obtain(const struct compound *c, enum nfs4_stid_type type,
				struct slice name, struct nfs4_owner **owner)
{
	*owner = nfs4_owner_find(c->client, type, name);
	return *owner ? NFS_OK : add_owner(c, type, name, owner);
}

void nfs4_owner_update(struct nfs4_client *client, struct nfs4_owner *owner)
{
	stop_idling(client, owner);
	if (!LIST_EMPTY(&owner->opens) || !LIST_EMPTY(&owner->lock_states) || owner->busy)
		return;
	if (client->minor > 0 || !owner->confirmed || owner->type == NFS4_STID_LOCK) {
		owner_free(client, owner);
		return;
	}
	owner->idle_since = clock_ms();
	TAILQ_INSERT_TAIL(&client->idle_owners, owner, idle_link);
}

/* If memory is out, a repeated CLOSE is refused, which does its client no harm. */
void nfs4_owner_remember_close(struct nfs4_client *client, struct nfs4_owner *owner, uint32_t id)
{
	nfs4_stid_remove(&owner->closed);
	owner->closed = (struct nfs4_stid){
		.type = NFS4_STID_CLOSED,
		.id = id,
		.client = client,
		.owner = owner,
	};
	nfs4_stid_add(&owner->closed);
}

void nfs4_owners_expire(struct nfs4_client *client)
{
	int64_t oldest = clock_ms() - nfs_settings.lease_s * INT64_C(1000);
	struct nfs4_owner *owner;

	TAILQ_FOREACH_SAFE(owner, &client->idle_owners, idle_link) {
		if (owner->idle_since >= oldest)
			break;
		owner_free(client, owner);
	}
}

void nfs4_owners_free(struct nfs4_client *client)
{
	TABLE_FOREACH(node, &client->owners)
		owner_free(client, container_of(node, struct nfs4_owner, in_client));
}
