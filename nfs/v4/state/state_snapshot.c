/*
 * A client's owners, opens, lock states and copies in a snapshot.
 *
 * They are restored by the functions that make them for a request, and so are charged in the same
 * way. State on an export that is no longer served is dropped, as by a reload.
 */
#include "nfs/base/settings.h"
#include "nfs/programs.h"
#include "nfs/v4/state/copy.h"
#include "nfs/v4/state/snapshot.h"

static int errno_of(nfs4_status_t status)
{
	return status == NFS_OK ? 0 : status == NFSERR_DELAY ? -ENOMEM : -EDQUOT;
}

static void put_stid(struct xdr_out *out, const struct nfs4_stid *stid)
{
	xdr_put_u32(out, stid->id);
	xdr_put_u32(out, stid->seqid);
}

/* Has the client give the saved id to its next state, and returns that state's seqid. */
static uint32_t prepare_stid(struct xdr_in *in, struct nfs4_client *client)
{
	client->last_stid = xdr_get_u32(in) - 1;
	return xdr_get_u32(in);
}

static void put_open(struct snapshot_out *snapshot, const struct nfs4_open *open)
{
	struct xdr_out *out = &snapshot->xdr;

	snapshot_put_reference(snapshot, open->node);
	put_stid(out, &open->stid);
	xdr_put_u32(out, open->share.access);
	xdr_put_u32(out, open->share.deny);
	xdr_put_u32(out, open->accesses_seen);
	xdr_put_u32(out, open->denies_seen);
	xdr_put_u32(out, open->reader);
	xdr_put_u32(out, open->writer);
	nfs4_put_principal(out, &open->opener);
}

static int restore_open(struct snapshot_in *snapshot, const struct compound *c,
			const struct nfs4_owner *owner)
{
	struct xdr_in *in = &snapshot->xdr;
	struct fs_node *node = snapshot_get_reference(snapshot);
	uint32_t seqid = prepare_stid(in, c->client);
	uint32_t access = xdr_get_bounded(in, SHARE_BOTH), deny = xdr_get_bounded(in, SHARE_BOTH);
	struct nfs4_open dropped, *open = &dropped;
	struct share_blocker blocker;
	int err = node ? errno_of(nfs4_open_obtain(c, owner->name, node, &open)) : 0;

	if (err)
		return err;
	open->stid.seqid = seqid;
	open->accesses_seen = xdr_get_u32(in);
	open->denies_seen = xdr_get_u32(in);
	open->reader = xdr_get_u32(in);
	open->writer = xdr_get_u32(in);
	open->opener = nfs4_get_principal(in);
	return node ? nfs4_open_extend(open, access, deny, &blocker) : 0;
}

static void put_lock_state(struct snapshot_out *out, const struct nfs4_lock_state *state)
{
	xdr_put_u32(&out->xdr, state->key.open->stid.id);
	put_stid(&out->xdr, &state->stid);
	lock_holder_save(out, state->holder);
}

static int restore_lock_state(struct snapshot_in *in, const struct compound *c,
			      struct nfs4_owner *owner)
{
	struct nfs4_stid *stid = nfs4_stid_find(c->client, xdr_get_u32(&in->xdr));
	struct nfs4_open *open = stid && stid->type == NFS4_STID_OPEN ? nfs4_open_of(stid) : NULL;
	uint32_t seqid = prepare_stid(&in->xdr, c->client);
	struct lock_owner locker = { LOCK_NFS4, c->client->id, .name = owner->name,
				     .host = c->client->quota };
	struct nfs4_lock_state *state;
	struct lock_holder *holder;
	int err = lock_holder_restore(in, open ? open->node : NULL, &locker, &holder);

	if (err || !open)
		return err;
	err = errno_of(nfs4_lock_state_obtain(c, owner, open, &holder, &state));
	if (!err)
		state->stid.seqid = seqid;
	return err;
}

/* What only NFSv4.0 keeps for an owner. */
static void put_sequencing(struct xdr_out *out, const struct nfs4_owner *owner)
{
	xdr_put_bool(out, owner->confirmed);
	xdr_put_bool(out, owner->closed.type != 0);
	xdr_put_u32(out, owner->closed.id);
	xdr_put_u32(out, owner->last.seqid);
	xdr_put_u32(out, owner->last.opcode);
	xdr_put_u32(out, owner->last.status);
	xdr_put_opaque(out, fs_handle_bytes(&owner->last.handle));
	xdr_put_opaque(out, slice_make(owner->last.results, owner->last.len));
}

static int restore_sequencing(struct xdr_in *in, struct nfs4_client *client,
			      struct nfs4_owner *owner)
{
	struct nfs4_replay *last = &owner->last;
	uint32_t closed_id;
	bool has_closed;

	owner->confirmed = xdr_get_bool(in);
	has_closed = xdr_get_bool(in);
	closed_id = xdr_get_u32(in);
	if (has_closed)
		nfs4_owner_remember_close(client, owner, closed_id);
	last->seqid = xdr_get_u32(in);
	last->opcode = xdr_get_u32(in);
	last->status = xdr_get_u32(in);
	last->handle = fs_handle_from_bytes(xdr_get_opaque(in, FS_HANDLE_MAX));
	last->len = xdr_get_bounded(in, xdr_left(in));
	last->results = malloc(last->len + 1);
	if (!last->results)
		return -ENOMEM;
	xdr_get_copy(in, last->results, last->len);
	return 0;
}

static void put_owner(struct snapshot_out *out, const struct nfs4_client *client,
		      const struct nfs4_owner *owner)
{
	const struct nfs4_lock_state *state;
	const struct nfs4_open *open;

	xdr_put_opaque(&out->xdr, owner->name);
	if (client->minor == 0)
		put_sequencing(&out->xdr, owner);
	LIST_FOREACH(open, &owner->opens, of_owner) {
		xdr_put_bool(&out->xdr, true);
		put_open(out, open);
	}
	LIST_FOREACH(state, &owner->lock_states, of_owner) {
		xdr_put_bool(&out->xdr, true);
		put_lock_state(out, state);
	}
	xdr_put_bool(&out->xdr, false);
}

static int restore_owner(struct snapshot_in *in, const struct compound *c, enum nfs4_stid_type type)
{
	struct slice name = xdr_get_opaque(&in->xdr, NFS4_OPAQUE_MAX);
	struct nfs4_owner *owner;
	int err = errno_of(nfs4_owner_obtain(c, type, name, &owner));

	if (!err && c->minor == 0)
		err = restore_sequencing(&in->xdr, c->client, owner);
	while (!err && xdr_get_bool(&in->xdr))
		err = type == NFS4_STID_OPEN ? restore_open(in, c, owner)
					     : restore_lock_state(in, c, owner);
	if (!err)
		nfs4_owner_update(c->client, owner);
	return err;
}

static void put_owners(struct snapshot_out *out, const struct nfs4_client *client,
		       enum nfs4_stid_type type)
{
	TABLE_FOREACH(node, &client->owners) {
		const struct nfs4_owner *owner = container_of(node, struct nfs4_owner, in_client);

		if (owner->type != type)
			continue;
		xdr_put_bool(&out->xdr, true);
		put_owner(out, client, owner);
	}
	xdr_put_bool(&out->xdr, false);
}

static int restore_owners(struct snapshot_in *in, const struct compound *c,
			  enum nfs4_stid_type type)
{
	int err = 0;

	while (!err && xdr_get_bool(&in->xdr))
		err = restore_owner(in, c, type);
	return err;
}

/* A copy that has ended, and whose client has not acknowledged that. */
static void put_copy(struct snapshot_out *snapshot, const struct nfs4_copy *copy)
{
	struct xdr_out *out = &snapshot->xdr;

	put_stid(out, &copy->stid);
	nfs4_put_principal(out, &copy->starter);
	xdr_put_u64(out, copy->started_by.session);
	xdr_put_u32(out, copy->started_by.sequence);
	xdr_put_u32(out, copy->started_by.slot);
	xdr_put_opaque(out, fs_handle_bytes(&copy->target));
	xdr_put_u64(out, copy->verifier);
	xdr_put_u64(out, copy->copied);
	xdr_put_bool(out, copy->disowned);
	xdr_put_u32(out, copy->status);
	snapshot_put_time(snapshot, copy->ended_at);
}

static int restore_copy(struct snapshot_in *snapshot, struct nfs4_client *client)
{
	struct nfs4_copy *copy = calloc(1, sizeof(*copy));
	struct xdr_in *in = &snapshot->xdr;

	if (!copy)
		return -ENOMEM;
	copy->stid = (struct nfs4_stid){ .type = NFS4_STID_COPY, .client = client };
	copy->stid.id = xdr_get_u32(in);
	copy->stid.seqid = xdr_get_u32(in);
	copy->starter = nfs4_get_principal(in);
	copy->started_by.session = xdr_get_u64(in);
	copy->started_by.sequence = xdr_get_u32(in);
	copy->started_by.slot = xdr_get_u32(in);
	copy->target = fs_handle_from_bytes(xdr_get_opaque(in, FS_HANDLE_MAX));
	copy->verifier = xdr_get_u64(in);
	copy->copied = xdr_get_u64(in);
	copy->disowned = xdr_get_bool(in);
	copy->status = xdr_get_u32(in);
	copy->ended_at = snapshot_get_time(snapshot);
	LIST_INSERT_HEAD(&client->copies, copy, link);
	if (!nfs4_stid_add(&copy->stid))
		return -ENOMEM;
	if (!copy->disowned)
		nfs4_copy_notify(copy);
	return 0;
}

int nfs4_states_save(struct snapshot_out *out, const struct nfs4_client *client)
{
	const struct nfs4_copy *copy;

	put_owners(out, client, NFS4_STID_OPEN);
	put_owners(out, client, NFS4_STID_LOCK);
	LIST_FOREACH(copy, &client->copies, link) {
		if (!copy->ended_at) {
			out->obstacle = "a copy is running";
			return -EBUSY;
		}
		xdr_put_bool(&out->xdr, true);
		put_copy(out, copy);
	}
	xdr_put_bool(&out->xdr, false);
	xdr_put_u32(&out->xdr, client->last_stid);
	return 0;
}

int nfs4_states_restore(struct snapshot_in *in, struct nfs4_client *client)
{
	const struct compound c = { .client = client, .minor = client->minor };
	int err = restore_owners(in, &c, NFS4_STID_OPEN) ?: restore_owners(in, &c, NFS4_STID_LOCK);

	while (!err && xdr_get_bool(&in->xdr))
		err = restore_copy(in, client);
	client->last_stid = xdr_get_u32(&in->xdr);
	return err;
}

int nfs4_restore_waiter(struct fs_node *node, const struct lock_owner *owner,
			const struct lock_range *range)
{
	struct nfs4_client *client = nfs_settings.v4 ? nfs4_client_find(owner->client) : NULL;
	struct lock_owner waiter = *owner;
	int err;

	if (!client)
		return 0;
	waiter.host = client->quota;
	err = nfs4_wait_for_lock(node, &waiter, range);
	nfs4_client_put(client);
	return err;
}
