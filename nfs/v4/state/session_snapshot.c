/*
 * Sessions in a snapshot, with their kept replies and their backchannels.
 *
 * A callback that is under way is not saved. If the client has seen it, the next one on that slot
 * is taken for a repetition, and is then sent again under the following number.
 */
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/snapshot.h"

enum {
	MAX_SLOTS = UINT16_MAX
};

static void put_slot(struct xdr_out *out, const struct nfs4_slot *slot)
{
	xdr_put_bool(out, slot->used);
	if (!slot->used)
		return;
	xdr_put_u32(out, slot->sequence);
	nfs4_put_principal(out, &slot->caller);
	xdr_put_u32(out, slot->flavor);
	xdr_put_u32(out, slot->op_count);
	xdr_put_opaque(out, slice_make(slot->reply, slot->reply_len));
}

static int restore_slot(struct xdr_in *in, struct nfs4_session *session, struct nfs4_slot *slot)
{
	slot->used = xdr_get_bool(in);
	if (!slot->used)
		return 0;
	slot->sequence = xdr_get_u32(in);
	slot->caller = nfs4_get_principal(in);
	slot->flavor = xdr_get_u32(in);
	slot->op_count = xdr_get_u32(in);
	slot->reply_len = xdr_get_bounded(in, xdr_left(in));
	if (slot->reply_len == 0)
		return 0;
	nfs4_slot_resize(session, slot, slot->reply_len);
	if (!slot->reply)
		return -ENOMEM;
	xdr_get_copy(in, slot->reply, slot->reply_len);
	return 0;
}

static void put_backchannel(struct snapshot_out *snapshot, const struct nfs4_backchannel *back)
{
	struct xdr_out *out = &snapshot->xdr;

	xdr_put_bool(out, back->auth.usable);
	xdr_put_u32(out, back->auth.program);
	xdr_put_u32(out, back->auth.flavor);
	xdr_put_opaque(out, slice_make(back->auth.cred, back->auth.cred_len));
	xdr_put_u32(out, back->slot_count);
	for (uint32_t i = 0; i < back->slot_count; i++)
		xdr_put_u32(out, back->slots[i].sequence);
	xdr_put_bool(out, back->wanted);
	snapshot_put_reference(snapshot, back->xprt);
}

static void restore_backchannel(struct snapshot_in *snapshot, struct nfs4_session *session)
{
	struct xdr_in *in = &snapshot->xdr;
	struct nfs4_callback_auth auth = { .usable = xdr_get_bool(in) };
	struct xprt *xprt;

	auth.program = xdr_get_u32(in);
	auth.flavor = xdr_get_u32(in);
	auth.cred_len = xdr_get_bounded(in, sizeof(auth.cred));
	xdr_get_copy(in, auth.cred, auth.cred_len);
	nfs4_backchannel_init(session, &auth, xdr_get_bounded(in, NFS4_MAX_CALLBACK_SLOTS));
	for (uint32_t i = 0; i < session->back.slot_count; i++)
		session->back.slots[i].sequence = xdr_get_u32(in);
	session->back.wanted = xdr_get_bool(in);
	xprt = snapshot_get_reference(snapshot);
	if (xprt)
		nfs4_backchannel_bind(session, xprt);
}

static void put_session(struct snapshot_out *snapshot, const struct nfs4_session *session)
{
	unsigned int connections = MIN(session->connections_bound, NFS4_REMEMBERED_CONNECTIONS);
	struct xdr_out *out = &snapshot->xdr;

	xdr_put_u32(out, session->fore.max_call);
	xdr_put_u32(out, session->fore.max_reply);
	xdr_put_u32(out, session->fore.max_cached);
	xdr_put_u32(out, session->fore.max_ops);
	xdr_put_u32(out, session->fore.slots);
	xdr_put_u64(out, session->number);
	xdr_put_u32(out, session->connections_bound);
	for (unsigned int i = 0; i < connections; i++)
		xdr_put_u64(out, session->connections[i]);
	put_backchannel(snapshot, &session->back);
	for (uint32_t i = 0; i < session->fore.slots; i++)
		put_slot(out, &session->slots[i]);
}

static int restore_session(struct snapshot_in *snapshot, struct nfs4_client *client)
{
	struct xdr_in *in = &snapshot->xdr;
	struct nfs4_channel fore = { .max_call = xdr_get_u32(in) };
	struct nfs4_session *session;
	int err = 0;

	fore.max_reply = xdr_get_u32(in);
	fore.max_cached = xdr_get_u32(in);
	fore.max_ops = xdr_get_u32(in);
	fore.slots = xdr_get_bounded(in, MAX_SLOTS);
	if (nfs4_session_add(client, &fore, client->id_quota, &session) != NFS_OK)
		return -ENOMEM;
	session->number = xdr_get_u64(in);
	session->connections_bound = xdr_get_u32(in);
	for (size_t i = 0; i < MIN(session->connections_bound, NFS4_REMEMBERED_CONNECTIONS); i++)
		session->connections[i] = xdr_get_u64(in);
	restore_backchannel(snapshot, session);
	for (uint32_t i = 0; i < fore.slots && !err; i++)
		err = restore_slot(in, session, &session->slots[i]);
	return err;
}

void nfs4_sessions_save(struct snapshot_out *out, const struct nfs4_client *client)
{
	const struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		xdr_put_bool(&out->xdr, true);
		put_session(out, session);
	}
	xdr_put_bool(&out->xdr, false);
}

int nfs4_sessions_restore(struct snapshot_in *in, struct nfs4_client *client)
{
	int err = 0;

	while (!err && xdr_get_bool(&in->xdr))
		err = restore_session(in, client);
	return err;
}
