/*
 * Byte-range locks: RFC 7530, 16.10-12 and 16.37.
 *
 * Each operation checks its stateid under the client's lock, works on the lock table without it,
 * through a reference of its own to the holder, and then finds the state again to advance it.
 */
#include "nfs/state/lock/lock.h"

#include "nfs/base/settings.h"
#include "nfs/state/grace.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/client/client.h"

enum lock_type {
	READ_LT = 1,
	WRITE_LT = 2,
	READW_LT = 3,
	WRITEW_LT = 4,
};

struct locking {
	enum lock_type type;
	bool reclaim;
	struct lock_range range;
	nfs4_status_t range_status;

	bool new_owner;
	bool opened;		     /* by this user, whose permission was checked then */
	struct nfs4_stateid stateid; /* of the open if the owner is new, else of the lock state */
	uint32_t seqid, new_owner_seqid;
	struct lock_owner owner;
	uint8_t name[NFS4_OPAQUE_MAX]; /* for an owner that is known only by its stateid */
};

static void get_type(struct xdr_in *in, struct locking *locking)
{
	locking->type = xdr_get_bounded(in, WRITEW_LT);
	if (locking->type < READ_LT)
		xdr_fail(in);
}

static void get_range(struct xdr_in *in, struct locking *locking)
{
	uint64_t offset = xdr_get_u64(in), length = xdr_get_u64(in);
	bool to_end = length == UINT64_MAX;

	locking->range = (struct lock_range){
		.first = offset,
		.last = to_end ? UINT64_MAX : offset + length - 1,
		.exclusive = locking->type == WRITE_LT || locking->type == WRITEW_LT,
	};
	locking->range_status =
		length == 0 || (!to_end && length > UINT64_MAX - offset) ? NFSERR_INVAL : NFS_OK;
}

static void get_owner(struct xdr_in *in, struct lock_owner *owner)
{
	*owner = (struct lock_owner){ .protocol = LOCK_NFS4, .client = xdr_get_u64(in) };
	owner->name = xdr_get_opaque(in, NFS4_OPAQUE_MAX);
}

static nfs4_status_t lock_status(const struct compound *c, int err)
{
	return err == -ENOLCK ? nfs4_since_4_1(c, NFSERR_NOSPC, NFS4ERR_RESOURCE)
			      : nfs4_status(err);
}

static nfs4_status_t put_outcome(struct compound *c, int err, const struct lock_conflict *conflict)
{
	const struct lock_range *range = &conflict->range;
	struct xdr_out *out = c->out;

	if (err != -EBUSY)
		return lock_status(c, err);
	xdr_put_u64(out, range->first);
	xdr_put_u64(out, range->last == UINT64_MAX ? UINT64_MAX : range->last - range->first + 1);
	xdr_put_u32(out, range->exclusive ? WRITE_LT : READ_LT);
	xdr_put_u64(out, conflict->owner.protocol == LOCK_NFS4 ? conflict->owner.client : 0);
	xdr_put_opaque(out, conflict->owner.name);
	return NFS4ERR_DENIED;
}

/* RFC 8881, 20.11: only a hint, since the client also polls. */
static void notify_waiter(struct fs_node *node, const struct lock_owner *owner,
			  const struct lock_range *range, bool timed_out)
{
	struct nfs4_client *client = timed_out ? NULL : nfs4_client_find(owner->client);
	uint8_t operation[RPC_CALL_MAX / 2];
	struct xdr_out out = xdr_out_make(operation, sizeof(operation));

	if (!client)
		return;
	xdr_put_u32(&out, OP_CB_NOTIFY_LOCK);
	xdr_put_opaque(&out, fs_handle_bytes(&fs_info(node)->handle));
	xdr_put_u64(&out, owner->client);
	xdr_put_opaque(&out, owner->name);
	nfs4_call_back(client, xdr_written(&out));
	nfs4_client_put(client);
}

/* Under the client's lock. */
static nfs4_status_t check_new_owner(const struct compound *c, const struct locking *locking)
{
	const struct nfs4_owner *owner =
		nfs4_owner_find(c->client, NFS4_LOCK_STATE, locking->owner.name);

	if (c->minor > 0)
		return NFS_OK;
	if (locking->owner.client != c->client->id)
		return nfs4_id_is_current(locking->owner.client) ? NFS4ERR_BAD_STATEID
								 : NFS4ERR_STALE_CLIENTID;
	return owner && locking->new_owner_seqid != owner->last.seqid + 1 ? NFS4ERR_BAD_SEQID
									  : NFS_OK;
}

/* Checks the stateid and the open's mode, and learns the lock owner. Unlocking has no @access. */
static nfs4_status_t begin(struct compound *c, struct locking *locking, uint32_t access)
{
	nfs4_status_t status = access ? nfs4_lock_for_stateid(c, &c->current, &locking->stateid)
				      : nfs4_lock_for_release(c, &locking->stateid);
	struct nfs4_state *state;

	if (status)
		return status;
	status = nfs4_take_state(c, &locking->stateid, locking->seqid,
				 locking->new_owner ? NFS4_OPEN_STATE : NFS4_LOCK_STATE, &state);
	if (!status && locking->new_owner) {
		status = check_new_owner(c, locking) ?: nfs4_check_state_limit(c, NFS4_LOCK_STATE);
	} else if (!status) {
		memcpy(locking->name, state->owner->name.data, state->owner->name.len);
		locking->owner = (struct lock_owner){
			.protocol = LOCK_NFS4,
			.name = slice_make(locking->name, state->owner->name.len),
		};
		state = state->open;
	}
	locking->owner.client = c->client->id;
	locking->owner.host = c->client->host;
	status = status ?: locking->range_status ?: access & ~state->access ? NFS4ERR_OPENMODE : NFS_OK;
	locking->opened = !status && access && nfs4_was_opened_by(state, &c->current, access);
	pthread_mutex_unlock(&c->client->lock);
	return status;
}

/* Under the client's lock. */
static void take_new_owner_seqid(struct nfs4_owner *owner, const struct locking *locking)
{
	owner->last.seqid = locking->new_owner_seqid;
	owner->last.opcode = OP_ILLEGAL; /* this reply is kept by the open's owner */
}

/* Under the client's lock. A new state takes *@holder. */
static nfs4_status_t state_under(struct compound *c, const struct locking *locking,
				 struct nfs4_state *open, struct lock_holder **holder,
				 struct nfs4_state **result)
{
	struct nfs4_owner *owner = nfs4_owner_find(c->client, NFS4_LOCK_STATE, locking->owner.name);
	nfs4_status_t status =
		owner ? NFS_OK : nfs4_owner_add(c, NFS4_LOCK_STATE, locking->owner.name, &owner);
	struct fs_inode_id of = { .ino = open->id };

	if (status)
		return status;
	take_new_owner_seqid(owner, locking);
	*result = nfs4_state_by_owner(c->client, owner, of);
	if (*result)
		return NFS_OK;
	status = nfs4_state_add(c, owner, of, result);
	if (status) {
		nfs4_owner_settle(c->client, owner);
		return status;
	}
	(*result)->open = open;
	(*result)->holder = *holder;
	*holder = NULL;
	LIST_INSERT_HEAD(&open->locks, *result, of_open);
	return NFS_OK;
}

/* Encodes the lock stateid after a change. If the state has gone meanwhile, so has the lock. */
static nfs4_status_t conclude(struct compound *c, const struct locking *locking,
			      struct lock_holder **holder)
{
	nfs4_status_t status = NFS4ERR_BAD_STATEID;
	struct nfs4_state *state;

	pthread_mutex_lock(&c->client->lock);
	state = nfs4_state_by_id(c->client, locking->stateid.id);
	if (state && state->kind != NFS4_CLOSED_STATE)
		status = locking->new_owner ? state_under(c, locking, state, holder, &state)
					    : NFS_OK;
	if (!status)
		nfs4_put_new_stateid(c, state);
	pthread_mutex_unlock(&c->client->lock);
	return status;
}

static nfs4_status_t acquire(struct compound *c, const struct locking *locking,
			     struct lock_holder *holder)
{
	struct lock_conflict conflict;
	int err;

	/* Getting the holder may have taken a while. */
	if (locking->reclaim && !grace_allows_reclaim())
		return NFS4ERR_NO_GRACE;
	err = lock_acquire(holder, &locking->range, &conflict);
	if (err == -EBUSY && locking->reclaim)
		return NFS4ERR_RECLAIM_CONFLICT;
	if (err == -EBUSY && c->minor > 0 && locking->type >= READW_LT)
		lock_wait(c->current.object.node, &locking->owner, &locking->range,
			  nfs_settings.lease_s * INT64_C(1000), notify_waiter);
	return put_outcome(c, err, &conflict);
}

static nfs4_status_t release(struct compound *c, const struct locking *locking,
			     struct lock_holder *holder)
{
	return lock_status(c, lock_release(holder, &locking->range));
}

static nfs4_status_t change_locks(struct compound *c, const struct locking *locking,
				  nfs4_status_t (*change)(struct compound *c,
							  const struct locking *locking,
							  struct lock_holder *holder))
{
	struct lock_holder *holder;
	nfs4_status_t status =
		lock_status(c, lock_holder_get(c->current.object.node, &locking->owner, &holder));

	if (status)
		return status;
	status = change(c, locking, holder) ?: conclude(c, locking, &holder);
	if (holder)
		lock_holder_put(holder);
	return status;
}

/* 4.0: an owner that is new only to this file has used up a seqid, even if it got no lock. */
static void count_refusal(struct compound *c, const struct locking *locking)
{
	struct nfs4_owner *owner;

	pthread_mutex_lock(&c->client->lock);
	owner = nfs4_owner_find(c->client, NFS4_LOCK_STATE, locking->owner.name);
	if (owner && locking->new_owner_seqid == owner->last.seqid + 1)
		take_new_owner_seqid(owner, locking);
	pthread_mutex_unlock(&c->client->lock);
}

/* A lock needs what the I/O that it guards would need. */
static nfs4_status_t authorise(const struct compound *c, const struct locking *locking)
{
	const struct nfs_object *file = &c->current.object;
	struct fs_attr attr;

	if (locking->opened)
		return locking->range.exclusive && file->caller.read_only ? NFSERR_ROFS : NFS_OK;
	return nfs4_status(fs_authorise_io(&file->caller, file->node,
					   locking->range.exclusive ? W_OK : R_OK, false, &attr));
}

nfs4_status_t nfs4_lock(struct compound *c)
{
	struct locking locking;
	nfs4_status_t status;

	get_type(c->in, &locking);
	locking.reclaim = xdr_get_bool(c->in);
	get_range(c->in, &locking);
	locking.new_owner = xdr_get_bool(c->in);
	if (locking.new_owner) {
		locking.seqid = xdr_get_u32(c->in);
		locking.stateid = nfs4_get_stateid(c->in);
		locking.new_owner_seqid = xdr_get_u32(c->in);
		get_owner(c->in, &locking.owner);
	} else {
		locking.stateid = nfs4_get_stateid(c->in);
		locking.seqid = xdr_get_u32(c->in);
	}
	status = begin(c, &locking, locking.range.exclusive ? NFS4_SHARE_WRITE : NFS4_SHARE_READ);
	status = status ?: authorise(c, &locking) ?: nfs4_check_grace(c, locking.reclaim);
	status = status ?: change_locks(c, &locking, acquire);
	if (status && locking.new_owner && c->sequenced && nfs4_takes_seqid(status))
		count_refusal(c, &locking);
	return status;
}

nfs4_status_t nfs4_locku(struct compound *c)
{
	struct locking locking;

	locking.new_owner = false;
	get_type(c->in, &locking);
	locking.seqid = xdr_get_u32(c->in);
	locking.stateid = nfs4_get_stateid(c->in);
	get_range(c->in, &locking);
	return begin(c, &locking, 0) ?: change_locks(c, &locking, release);
}

nfs4_status_t nfs4_lockt(struct compound *c)
{
	const struct nfs_object *file = &c->current.object;
	struct lock_conflict conflict;
	struct locking locking;
	nfs4_status_t status;
	int err;

	get_type(c->in, &locking);
	get_range(c->in, &locking);
	get_owner(c->in, &locking.owner);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	status = nfs4_need_regular(c, &c->current) ?: locking.range_status;
	status = status ?: nfs4_use_clientid(c, locking.owner.client);
	if (status || grace_active())
		return status ?: NFS4ERR_GRACE;

	/* Who holds what is for those who could read or write the file. */
	err = nfs4_check_some_access(c);
	if (err)
		return nfs4_status(err);
	locking.owner.client = c->client->id;
	err = lock_test(file->node, &locking.owner, &locking.range, &conflict);
	return put_outcome(c, err, &conflict);
}

static bool holds_locks(const struct nfs4_owner *owner)
{
	const struct nfs4_state *state;

	LIST_FOREACH(state, &owner->states, of_owner) {
		if (lock_holder_has_locks(state->holder))
			return true;
	}
	return owner->busy;
}

nfs4_status_t nfs4_release_lockowner(struct compound *c)
{
	struct nfs4_trash trash = LIST_HEAD_INITIALIZER(trash);
	struct nfs4_owner *owner;
	struct lock_owner named;
	nfs4_status_t status;

	get_owner(c->in, &named);
	status = c->in->bad ? NFS4ERR_BADXDR : nfs4_use_clientid(c, named.client);
	if (status)
		return status;
	pthread_mutex_lock(&c->client->lock);
	owner = nfs4_owner_find(c->client, NFS4_LOCK_STATE, named.name);
	if (owner && holds_locks(owner))
		status = NFS4ERR_LOCKS_HELD;
	else if (owner)
		nfs4_owner_clear(owner, &trash);
	pthread_mutex_unlock(&c->client->lock);
	nfs4_trash_empty(&trash);
	return status;
}
