/*
 * Delegations in a snapshot.
 *
 * Each lease comes with its node's descriptors, and the watches come as one descriptor for their
 * queue, so a local process is held back or heard of throughout. A recall is sent afresh.
 */
#include "nfs/base/settings.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/snapshot.h"

static void put_delegation(const struct nfs4_delegation *delegation, void *arg)
{
	struct snapshot_out *snapshot = arg;
	bool revoked = delegation->stid.type == NFS4_STID_REVOKED;
	struct xdr_out *out = &snapshot->xdr;

	xdr_put_u64(out, delegation->stid.client->id);
	xdr_put_u32(out, delegation->stid.id);
	xdr_put_bool(out, revoked);
	if (revoked)
		return;
	nfs4_put_principal(out, &delegation->opener);
	xdr_put_u32(out, delegation->user);
	xdr_put_u32(out, delegation->checked_access);
	xdr_put_u64(out, delegation->rules);
	xdr_put_u64(out, delegation->granted_by.session);
	xdr_put_u32(out, delegation->granted_by.sequence);
	xdr_put_u32(out, delegation->granted_by.slot);
	xdr_put_u64(out, delegation->attrs.first_change);
	snapshot_put_time(snapshot, delegation->recalled_at);
	fs_delegation_save(snapshot, &delegation->fs);
}

static void save_client(struct nfs4_client *client, void *out)
{
	const struct nfs4_delegation *delegation;

	mutex_lock(&client->mutex);
	nfs4_delegations_each(client, put_delegation, out);
	LIST_FOREACH(delegation, &client->delegations.revoked, of_client)
		put_delegation(delegation, out);
	mutex_unlock(&client->mutex);
}

static void find_any(struct nfs4_client *client, void *any)
{
	mutex_lock(&client->mutex);
	if (client->delegations.count > 0 || !LIST_EMPTY(&client->delegations.revoked))
		*(bool *)any = true;
	mutex_unlock(&client->mutex);
}

static int save(struct snapshot_out *out)
{
	bool any = false;

	if (nfs_settings.v4)
		nfs4_clients_each(find_any, &any);
	if (!any)
		return 0;
	fs_delegations_save(out);
	nfs4_clients_each(save_client, out);
	return 0;
}

/* -ESTALE if its file is no longer exported. */
static int get_details(struct snapshot_in *snapshot, struct nfs4_delegation *delegation,
		       int64_t *recalled_at)
{
	struct xdr_in *in = &snapshot->xdr;

	delegation->opener = nfs4_get_principal(in);
	delegation->user = xdr_get_u32(in);
	delegation->checked_access = xdr_get_u32(in);
	delegation->rules = xdr_get_u64(in);
	delegation->granted_by.session = xdr_get_u64(in);
	delegation->granted_by.sequence = xdr_get_u32(in);
	delegation->granted_by.slot = xdr_get_u32(in);
	delegation->attrs.first_change = xdr_get_u64(in);
	*recalled_at = snapshot_get_time(snapshot);
	return fs_delegation_restore(snapshot, &delegation->fs);
}

/* One whose export is gone comes back as revoked, so that its client hears of the loss. */
static int restore_delegation(struct snapshot_in *in, struct nfs4_client *client)
{
	struct nfs4_delegation *delegation = nfs4_delegation_new(client);
	uint32_t id = xdr_get_u32(&in->xdr);
	int64_t recalled_at = 0;
	bool entered;
	int err;

	if (!delegation)
		return -ENOMEM;
	err = xdr_get_bool(&in->xdr) ? -ESTALE : get_details(in, delegation, &recalled_at);
	if (err && err != -ESTALE) {
		free(delegation);
		return err;
	}
	mutex_lock(&client->mutex);
	entered = nfs4_delegation_enter(delegation, id,
					err ? NFS4_STID_REVOKED : NFS4_STID_DELEGATION);
	if (entered && !err && recalled_at) {
		nfs4_recall_begin(delegation);
		delegation->recalled_at = recalled_at;
	}
	mutex_unlock(&client->mutex);
	return entered ? 0 : -ENOMEM;
}

static int restore(struct snapshot_in *in)
{
	int err;

	if (!nfs_settings.v4)
		return snapshot_skip(in);
	err = fs_delegations_restore(in);
	while (!err && xdr_left(&in->xdr) > 0) {
		struct nfs4_client *client = nfs4_client_find(xdr_get_u64(&in->xdr));

		if (!client)
			return -EBADMSG;
		err = restore_delegation(in, client);
		nfs4_client_put(client);
	}
	return err;
}

static void resume_client(struct nfs4_client *client, void *unused)
{
	struct nfs4_delegation *delegation;

	mutex_lock(&client->mutex);
	LIST_FOREACH(delegation, &client->delegations.granted, of_client)
		fs_delegation_resume(&delegation->fs);
	LIST_FOREACH(delegation, &client->delegations.recalled, of_client) {
		fs_delegation_resume(&delegation->fs);
		fs_delegation_recall(&delegation->fs);
	}
	nfs4_recall_for_reload(client, nfs_exports_in_service());
	mutex_unlock(&client->mutex);
}

static void resume(void)
{
	if (nfs_settings.v4)
		nfs4_clients_each(resume_client, NULL);
}

const struct snapshot_section nfs4_delegations_section = {
	"delegations", 1, .save = save, .restore = restore, .resume = resume,
};
