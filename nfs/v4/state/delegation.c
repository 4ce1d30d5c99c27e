/* Granting delegations, and ending them. */
#include "nfs/v4/state/delegation.h"

#include "nfs/base/settings.h"
#include "nfs/fs/name_use.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/stateid.h"

enum {
	MAX_OF_CLIENT = 16384, /* Linux starts to return them at 5,000. */
};

struct nfs4_delegation_stats nfs4_delegation_stats;

static struct wait_reason for_holder = { .name = "delegation_getattr" };

/* Delegations take a quarter of the descriptors at most, and none that anything else might need. */
static bool descriptors_are_ample(void)
{
	return !rpc_resource_is_above(RPC_DESCRIPTORS, WATERMARK_BUSY) &&
	       nfs4_delegation_stats.held * FS_NODE_DESCRIPTORS <
		       rpc_watermark(RPC_DESCRIPTORS, WATERMARK_BUSY) / 2;
}

/* One that is reclaimed is recalled in the reply, and so needs no backchannel. */
static bool client_may_hold(const struct nfs4_client *client, bool reclaim)
{
	const struct nfs4_delegations *own = &client->delegations;

	return !client->dead && own->count < MAX_OF_CLIENT && LIST_EMPTY(&own->revoked) &&
	       (reclaim || nfs4_can_call_back(client));
}

static bool is_contended(const struct compound *c, const struct nfs4_offer *offer)
{
	const struct fs_node *node = offer->file->node;

	return fs_inode_of(node)->locks ||
	       share_is_held_by_other(node, c->client->id, offer->writes ? SHARE_BOTH : SHARE_WRITE,
				      offer->writes ? SHARE_BOTH : SHARE_READ);
}

int nfs4_check_offer(const struct compound *c, const struct nfs4_offer *offer)
{
	bool may_hold;

	/* Linux forgets the locks that it held under a delegation which it cannot reclaim. */
	if (!offer->reclaim &&
	    (!nfs_settings.delegations || (offer->writes && !nfs_settings.write_delegations)))
		return -EOPNOTSUPP;
	/* The holder's own opens and reads would never reach the audit log. */
	if (offer->file->entry->audit == EXPORT_AUDIT_ALL && !offer->reclaim)
		return -EOPNOTSUPP;
	mutex_lock(&c->client->mutex);
	may_hold = client_may_hold(c->client, offer->reclaim);
	mutex_unlock(&c->client->mutex);
	if (!may_hold || !descriptors_are_ample())
		return -ENOSPC;
	return (grace_active() && !offer->reclaim) || is_contended(c, offer) ? -EBUSY : 0;
}

/* Whatever came before the file was delegated has recalled nothing, so it is looked for now. */
static int check_again(const struct compound *c, const struct nfs4_offer *offer,
		       struct nfs4_delegation *delegation)
{
	const struct nfs_object *file = offer->file;
	struct fs_attr attr;
	int err = fs_delegation_getattr(&delegation->fs, &file->caller, &attr);

	if (err)
		return err;
	delegation->attrs.first_change = attr.change;
	if (offer->dir &&
	    !fs_name_leads_to(&offer->dir->caller, offer->dir->node, offer->name, file->node))
		return -EBUSY;
	return is_contended(c, offer) ? -EBUSY : 0;
}

struct nfs4_delegation *nfs4_delegation_new(struct nfs4_client *client)
{
	struct nfs4_delegation *delegation = malloc(sizeof(*delegation));

	if (!delegation)
		return NULL;
	*delegation = (struct nfs4_delegation){
		.stid = { .client = client, .seqid = 1 },
		.fs = { .clientid = client->id, .recall = nfs4_recall_soon },
	};
	waitq_init(&delegation->attrs.waiters, &for_holder);
	return delegation;
}

static void list_as_revoked(struct nfs4_delegation *delegation)
{
	delegation->stid.type = NFS4_STID_REVOKED;
	delegation->revoked_at = clock_ms();
	LIST_INSERT_HEAD(&delegation->stid.client->delegations.revoked, delegation, of_client);
}

bool nfs4_delegation_enter(struct nfs4_delegation *delegation, uint32_t id,
			   enum nfs4_stid_type type)
{
	struct nfs4_client *client = delegation->stid.client;

	delegation->stid.type = type;
	delegation->stid.id = id;
	if (!nfs4_stid_add(&delegation->stid))
		return false;
	if (type == NFS4_STID_REVOKED) {
		list_as_revoked(delegation);
		return true;
	}
	LIST_INSERT_HEAD(&client->delegations.granted, delegation, of_client);
	client->delegations.count++;
	delegation->granted_at = clock_ms();
	if (delegation->fs.writes && !client->delegations.oldest_write_at)
		client->delegations.oldest_write_at = delegation->granted_at;
	peer_quota_charge(client->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	nfs4_delegation_stats.held++;
	return true;
}

/* A directory's delegation is never reclaimed, and so needs no record. */
static bool is_on_record(struct nfs4_client *client, const struct nfs4_offer *offer)
{
	const struct fs_node *node = offer->file->node;

	/*
	 * A record that names no files, such as one from the kernel's server, holds back every open
	 * and lock. Linux forgets the locks that it had under a delegation that it cannot reclaim.
	 */
	if (offer->reclaim)
		return nfs4_may_reclaim(client, node,
					HELD_WRITE_DELEGATION | held_delegation(offer->writes)) ||
		       (nfs4_may_reclaim(client, NULL, HELD_LOCKS) &&
			nfs4_may_reclaim(client, NULL, HELD_SHARES));
	return fs_info(node)->type != S_IFREG ||
	       nfs4_record_delegation(client, node, offer->writes);
}

static int add(const struct compound *c, const struct nfs4_offer *offer,
	       struct nfs4_delegation *delegation)
{
	struct nfs4_client *client = c->client;

	/* A change of the exports that comes after this test finds the delegation. */
	if (delegation->fs.recalled || nfs_export_set_of(c->req)->is_superseded)
		return -EBUSY;
	if (!client_may_hold(client, offer->reclaim) || !is_on_record(client, offer) ||
	    !nfs4_delegation_enter(delegation, nfs4_stid_new_id(client), NFS4_STID_DELEGATION))
		return -ENOSPC;
	nfs4_delegation_stats.grants++;
	if (offer->reclaim) {
		nfs4_recall_begin(delegation);
		delegation->recall_is_sent = true;
	}
	return 0;
}

/* Returns what fs_delegation_end() does. */
static struct fs_delegated *leave_file(struct nfs4_delegation *delegation)
{
	struct nfs4_client *client = delegation->stid.client;
	struct fs_delegated *file = fs_delegation_end(&delegation->fs);

	nfs4_recall_cancel(delegation);
	if (!delegation->stid.type)
		return file;
	waitq_wake_all(&delegation->attrs.waiters, 0);
	LIST_REMOVE(delegation, of_client);
	client->delegations.count--;
	peer_quota_credit(client->quota, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	nfs4_delegation_stats.held--;
	return file;
}

static struct nfs4_delegation *delegation_for(const struct compound *c,
					      const struct nfs4_offer *offer)
{
	struct nfs4_delegation *delegation = nfs4_delegation_new(c->client);

	if (!delegation)
		return NULL;
	delegation->fs.writes = offer->writes;
	delegation->opener = nfs4_caller(c);
	delegation->user = offer->file->caller.cred.uid;
	delegation->checked_access = offer->checked_access;
	delegation->rules = nfs_export_rules_of(nfs_export_set_of(c->req), offer->file->node);
	delegation->granted_by = nfs4_referring_call_of(c);
	return delegation;
}

int nfs4_delegate(struct compound *c, const struct nfs4_offer *offer, struct nfs4_stateid *stateid)
{
	struct nfs4_delegation *delegation;
	struct fs_delegated *unwanted = NULL;
	int err = nfs4_check_offer(c, offer);

	if (err)
		return err;
	delegation = delegation_for(c, offer);
	err = delegation ? fs_delegation_begin(&delegation->fs, offer->file->node) : -ENOMEM;
	if (err) {
		free(delegation);
		return err;
	}
	err = check_again(c, offer, delegation);

	mutex_lock(&c->client->mutex);
	err = err ?: add(c, offer, delegation);
	if (err)
		unwanted = nfs4_delegation_remove(delegation);
	else
		*stateid = nfs4_stateid_of(&delegation->stid);
	mutex_unlock(&c->client->mutex);
	fs_delegated_close(unwanted);
	return err;
}

struct nfs4_delegation *nfs4_delegation_find(struct nfs4_client *client, uint32_t id)
{
	struct nfs4_stid *stid = nfs4_stid_find(client, id);

	return stid && stid->type == NFS4_STID_DELEGATION ? nfs4_delegation_of(stid) : NULL;
}

struct fs_delegated *nfs4_delegation_remove(struct nfs4_delegation *delegation)
{
	struct fs_delegated *file = NULL;

	if (delegation->stid.type == NFS4_STID_REVOKED)
		LIST_REMOVE(delegation, of_client);
	else
		file = leave_file(delegation);
	nfs4_stid_remove(&delegation->stid);
	free(delegation);
	return file;
}

void nfs4_delegation_forget(struct nfs4_delegation *delegation)
{
	fs_delegated_close_later(nfs4_delegation_remove(delegation));
}

void nfs4_delegation_revoke(struct nfs4_delegation *delegation)
{
	fs_delegated_close_later(leave_file(delegation));
	list_as_revoked(delegation);
	nfs4_delegation_stats.revocations++;
}

void nfs4_delegations_each(const struct nfs4_client *client,
			   void (*visit)(const struct nfs4_delegation *delegation, void *arg),
			   void *arg)
{
	const struct nfs4_delegation *delegation;

	LIST_FOREACH(delegation, &client->delegations.granted, of_client)
		visit(delegation, arg);
	LIST_FOREACH(delegation, &client->delegations.recalled, of_client)
		visit(delegation, arg);
}

void nfs4_delegations_forget(struct nfs4_client *client)
{
	struct nfs4_delegation *delegation;

	LIST_FOREACH_SAFE(delegation, &client->delegations.granted, of_client)
		nfs4_delegation_forget(delegation);
	LIST_FOREACH_SAFE(delegation, &client->delegations.recalled, of_client)
		nfs4_delegation_forget(delegation);
	LIST_FOREACH_SAFE(delegation, &client->delegations.revoked, of_client)
		nfs4_delegation_forget(delegation);
}
