/* A client's tables of stateids, opens and lock states. */
#include "nfs/v4/state/state.h"

#include "nfs/fs/inode.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/state/registry.h"

struct nfs4_stid *nfs4_stid_find(struct nfs4_client *client, uint32_t id)
{
	return container_or_null(table_find_hashed(&client->stids, TABLE_KEY(id), id),
				 struct nfs4_stid, in_client);
}

uint32_t nfs4_stid_new_id(struct nfs4_client *client)
{
	while (nfs4_stid_find(client, ++client->last_stid))
		continue;
	return client->last_stid;
}

bool nfs4_stid_add(struct nfs4_stid *stid)
{
	if (table_add_hashed(&stid->client->stids, &stid->in_client, TABLE_KEY(stid->id), stid->id))
		return true;
	stid->type = 0;
	return false;
}

void nfs4_stid_remove(struct nfs4_stid *stid)
{
	if (stid->type)
		table_remove(&stid->client->stids, &stid->in_client);
	stid->type = 0;
}

/* The lock table charges for a lock state's descriptor. */
nfs4_status_t nfs4_check_state_limit(const struct compound *c, enum nfs4_stid_type type)
{
	return nfs4_check_room(
		c, table_count(&c->client->opens) + table_count(&c->client->lock_states),
		RPC_DESCRIPTORS, type == NFS4_STID_OPEN ? FS_NODE_DESCRIPTORS : 0);
}

/* Gives a new state of @owner its stateid, and enters its @node in @table under @key. */
static bool add_state(struct nfs4_client *client, struct nfs4_owner *owner, struct nfs4_stid *stid,
		      struct table *table, struct table_node *node, struct slice key)
{
	*stid = (struct nfs4_stid){
		.type = owner->type,
		.id = nfs4_stid_new_id(client),
		.client = client,
		.owner = owner,
	};
	if (nfs4_stid_add(stid) && table_add(table, node, key))
		return true;
	nfs4_stid_remove(stid);
	return false;
}

static bool lease_has_expired(const struct share *share)
{
	return nfs4_lease_has_expired(container_of(share, struct nfs4_open, share)->stid.client);
}

static const struct share_ops share_ops = {
	.has_lapsed = lease_has_expired,
	.expire = nfs4_client_expire_on_conflict,
};

static nfs4_status_t add_open(const struct compound *c, struct nfs4_owner *owner,
			      struct fs_node *node, struct nfs4_open **result)
{
	nfs4_status_t status = nfs4_check_state_limit(c, NFS4_STID_OPEN);
	struct nfs4_client *client = c->client;
	struct nfs4_open *open;

	if (status)
		return status;
	/* An unexport may have come since the handle was resolved, and no CLOSE could follow it. */
	if (fs_export_retired(fs_info(node)->exp))
		return NFSERR_STALE;
	open = malloc(sizeof(*open));
	if (!open)
		return NFSERR_DELAY;
	*open = (struct nfs4_open){
		.key = { owner, fs_inode_of(node) },
		.reader = (uid_t)-1,
		.writer = (uid_t)-1,
	};
	if (!add_state(client, owner, &open->stid, &client->opens, &open->in_client,
		       TABLE_KEY(open->key))) {
		free(open);
		return NFSERR_DELAY;
	}
	open->node = fs_node_pin(node);
	share_init(&open->share, &share_ops, client->id);
	peer_quota_charge(client->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	LIST_INSERT_HEAD(&owner->opens, open, of_owner);
	*result = open;
	return NFS_OK;
}

nfs4_status_t nfs4_open_obtain(const struct compound *c, struct slice name, struct fs_node *node,
			       struct nfs4_open **open)
{
	struct nfs4_owner *owner;
	nfs4_status_t status = nfs4_owner_obtain(c, NFS4_STID_OPEN, name, &owner);
	struct nfs4_open_key key = { owner, fs_inode_of(node) };

	if (status)
		return status;
	*open = container_or_null(table_find(&c->client->opens, TABLE_KEY(key)), struct nfs4_open,
				  in_client);
	if (!*open)
		status = add_open(c, owner, node, open);
	nfs4_owner_update(c->client, owner);
	return status;
}

int nfs4_open_extend(struct nfs4_open *open, uint32_t access, uint32_t deny,
		     struct share_blocker *blocker)
{
	int err = share_extend(&open->share, open->node, access, deny, blocker);

	if (!err && access & NFS4_SHARE_WRITE && !open->counts_as_writer) {
		open->counts_as_writer = true;
		fs_writer_add(open->node);
	}
	return err;
}

bool nfs4_open_reduce(struct nfs4_open *open, uint32_t access, uint32_t deny)
{
	bool stops_writing = open->counts_as_writer && !(access & NFS4_SHARE_WRITE);

	share_reduce(&open->share, access, deny);
	if (stops_writing)
		open->counts_as_writer = false;
	return stops_writing;
}

/* Leaves the lock state on its open's list, and with its holder. */
static void remove_lock_state(struct nfs4_lock_state *state)
{
	struct nfs4_client *client = state->stid.client;

	nfs4_stid_remove(&state->stid);
	table_remove(&client->lock_states, &state->in_client);
	LIST_REMOVE(state, of_owner);
	nfs4_owner_update(client, state->stid.owner);
}

void nfs4_open_remove(struct nfs4_open *open)
{
	struct nfs4_client *client = open->stid.client;
	struct nfs4_lock_state *state;

	LIST_FOREACH(state, &open->lock_states, of_open)
		remove_lock_state(state);
	share_reduce(&open->share, 0, 0);
	nfs4_stid_remove(&open->stid);
	table_remove(&client->opens, &open->in_client);
	peer_quota_credit(client->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	LIST_REMOVE(open, of_owner);
	nfs4_owner_update(client, open->stid.owner);
}

void nfs4_open_free(struct nfs4_open *open)
{
	struct nfs4_lock_state *state;

	LIST_FOREACH_SAFE(state, &open->lock_states, of_open) {
		lock_holder_put(state->holder);
		free(state);
	}
	if (open->counts_as_writer)
		fs_writer_remove(open->node);
	fs_node_unpin(open->node);
	free(open);
}

static void free_in_background(struct fs_work *work)
{
	nfs4_open_free(container_of(work, struct nfs4_open, disposal));
}

/* Frees a lock state that has been removed. Its locks end at once, and nothing blocks. */
static void release_lock_state(struct nfs4_lock_state *state)
{
	if (state->stid.client->dead)
		lock_holder_revoke(state->holder);
	else /* another open may have the same holder */
		lock_holder_put_async(state->holder);
	free(state);
}

void nfs4_open_revoke(struct nfs4_open *open)
{
	struct nfs4_lock_state *state;

	nfs4_open_remove(open);
	LIST_FOREACH_SAFE(state, &open->lock_states, of_open)
		release_lock_state(state);
	LIST_INIT(&open->lock_states);
	fs_run_in_background(fs_info(open->node)->exp, &open->disposal, free_in_background);
}

void nfs4_opens_revoke(struct nfs4_client *client, bool (*pick)(const struct fs_node *node))
{
	TABLE_FOREACH(node, &client->opens) {
		struct nfs4_open *open = container_of(node, struct nfs4_open, in_client);

		if (!pick || pick(open->node))
			nfs4_open_revoke(open);
	}
}

nfs4_status_t nfs4_lock_state_obtain(const struct compound *c, struct nfs4_owner *owner,
				     struct nfs4_open *open, struct lock_holder **holder,
				     struct nfs4_lock_state **result)
{
	struct nfs4_lock_state_key key = { owner, open };
	struct nfs4_client *client = c->client;
	struct nfs4_lock_state *state;
	nfs4_status_t status;

	*result = container_or_null(table_find(&client->lock_states, TABLE_KEY(key)),
				    struct nfs4_lock_state, in_client);
	if (*result)
		return NFS_OK;
	status = nfs4_check_state_limit(c, NFS4_STID_LOCK);
	if (status)
		return status;
	state = malloc(sizeof(*state));
	if (!state)
		return NFSERR_DELAY;
	*state = (struct nfs4_lock_state){ .key = key, .holder = *holder };
	if (!add_state(client, owner, &state->stid, &client->lock_states, &state->in_client,
		       TABLE_KEY(state->key))) {
		free(state);
		return NFSERR_DELAY;
	}
	LIST_INSERT_HEAD(&owner->lock_states, state, of_owner);
	LIST_INSERT_HEAD(&open->lock_states, state, of_open);
	*holder = NULL;
	*result = state;
	return NFS_OK;
}

void nfs4_lock_state_revoke(struct nfs4_lock_state *state)
{
	remove_lock_state(state);
	LIST_REMOVE(state, of_open);
	release_lock_state(state);
}
