/* Clients keep their ids, and so every stateid and session id stays good. */
#include "nfs/v4/state/snapshot.h"

#include "nfs/base/settings.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/registry.h"
#include "rpc/sched/xprt.h"

struct saving {
	struct snapshot_out *out;
	size_t clients;
	int err;
};

void nfs4_put_principal(struct xdr_out *out, const struct nfs4_principal *principal)
{
	xdr_put_u32(out, principal->flavor);
	xdr_put_u32(out, principal->uid);
	xdr_put_fixed(out, &principal->kerberos, sizeof(principal->kerberos));
}

struct nfs4_principal nfs4_get_principal(struct xdr_in *in)
{
	struct nfs4_principal principal = { .flavor = xdr_get_u32(in) };

	principal.uid = xdr_get_u32(in);
	xdr_get_copy(in, &principal.kerberos, sizeof(principal.kerberos));
	return principal;
}

/* What the registry needs in order to enter a client. */
static void put_identity(struct snapshot_out *out, const struct nfs4_client *client)
{
	xdr_put_u64(&out->xdr, client->id);
	xdr_put_opaque(&out->xdr, nfs4_client_key(client));
	xdr_put_bool(&out->xdr, client->confirmed);
	snapshot_put_addr(out, &client->origin.addr);
	xdr_put_bool(&out->xdr, client->origin.reserved_port);
	xdr_put_bool(&out->xdr, client->origin.listed);
	xdr_put_bool(&out->xdr, client->origin.undecided);
}

static struct nfs4_client *restore_identity(struct snapshot_in *in)
{
	uint64_t id = xdr_get_u64(&in->xdr);
	struct slice key = xdr_get_opaque(&in->xdr, 1 + NFS4_OPAQUE_MAX);
	bool confirmed = xdr_get_bool(&in->xdr);
	struct nfs4_origin origin = { .addr = snapshot_get_addr(in) };

	origin.reserved_port = xdr_get_bool(&in->xdr);
	origin.listed = xdr_get_bool(&in->xdr);
	origin.undecided = xdr_get_bool(&in->xdr);
	return key.len > 0 ? nfs4_registry_restore(id, &origin, key, confirmed) : NULL;
}

static void put_details(struct snapshot_out *snapshot, const struct nfs4_client *client)
{
	struct xdr_out *out = &snapshot->xdr;

	xdr_put_u32(out, client->minor);
	xdr_put_u64(out, client->verifier);
	nfs4_put_principal(out, &client->principal);
	xdr_put_bool(out, client->protection.machine_cred);
	xdr_put_u64(out, client->protection.must_enforce);
	xdr_put_u64(out, client->protection.must_allow);
	snapshot_put_time(snapshot, client->renewed_at);
	xdr_put_u32(out, client->transport);
	xdr_put_bool(out, client->reclaim_complete);
	xdr_put_bool(out, client->uses_names);
	xdr_put_u32(out, client->record);
	xdr_put_u64(out, client->confirm_verifier);
	xdr_put_u64(out, client->pending_verifier);
	xdr_put_u32(out, client->create_sequence);
	xdr_put_opaque(out, slice_make(client->create_reply, client->create_reply_len));
}

static void get_details(struct snapshot_in *snapshot, struct nfs4_client *client)
{
	struct xdr_in *in = &snapshot->xdr;

	client->minor = xdr_get_u32(in);
	client->verifier = xdr_get_u64(in);
	client->principal = nfs4_get_principal(in);
	client->protection.machine_cred = xdr_get_bool(in);
	client->protection.must_enforce = xdr_get_u64(in);
	client->protection.must_allow = xdr_get_u64(in);
	client->renewed_at = snapshot_get_time(snapshot);
	client->transport = (uint8_t)xdr_get_bounded(in, XPRT_KINDS - 1);
	client->reclaim_complete = xdr_get_bool(in);
	client->uses_names = xdr_get_bool(in);
	client->record = xdr_get_u32(in);
	client->confirm_verifier = xdr_get_u64(in);
	client->pending_verifier = xdr_get_u64(in);
	client->create_sequence = xdr_get_u32(in);
	client->create_reply_len = xdr_get_bounded(in, sizeof(client->create_reply));
	xdr_get_copy(in, client->create_reply, client->create_reply_len);
}

static void save_client(struct nfs4_client *client, void *arg)
{
	struct saving *saving = arg;

	put_identity(saving->out, client);
	put_details(saving->out, client);
	mutex_lock(&client->mutex);
	file_list_save(saving->out, client->files);
	nfs4_sessions_save(saving->out, client);
	saving->err = saving->err ?: nfs4_states_save(saving->out, client);
	mutex_unlock(&client->mutex);
	saving->clients++;
}

static int restore_client(struct snapshot_in *in)
{
	struct nfs4_client *client;
	int err;

	nfs4_registry_lock();
	client = restore_identity(in);
	if (client)
		get_details(in, client);
	nfs4_registry_unlock();
	if (!client)
		return -ENOMEM;
	mutex_lock(&client->mutex);
	err = nfs4_record_restore_files(in, client) ?: nfs4_sessions_restore(in, client) ?: nfs4_states_restore(in, client);
	mutex_unlock(&client->mutex);
	return err;
}

static int save(struct snapshot_out *out)
{
	struct saving saving = { .out = out };

	if (!nfs_settings.v4)
		return 0;
	xdr_put_u64(&out->xdr, nfs4_last_id());
	nfs4_reclaimers_save(out);
	nfs4_clients_each(save_client, &saving);
	/* The walk passes over clients if memory is out. */
	return saving.err ?: saving.clients == nfs4_client_count() ? 0 : -ENOMEM;
}

static int restore(struct snapshot_in *in)
{
	int err;

	if (!nfs_settings.v4)
		return snapshot_skip(in);
	nfs4_set_last_id(xdr_get_u64(&in->xdr));
	err = nfs4_reclaimers_restore(in);
	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_client(in);
	return err;
}

const struct snapshot_section nfs4_section = { "nfs4", 1, .save = save, .restore = restore };
