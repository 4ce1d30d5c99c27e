/*
 * Byte-range locks: RFC 7530, 16.10-12 and 16.37.
 *
 * Each operation checks its stateid under the client's mutex, works on the lock table without it,
 * through a reference of its own to the holder, and then finds the state again to advance it.
 */
#include "nfs/state/lock/lock.h"

#include "nfs/base/settings.h"
#include "nfs/fs/delegation.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/callback.h"
#include "nfs/v4/state/protection.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/registry.h"
#include "nfs/v4/state/stateid.h"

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
	bool opened;		/* the open is this user's, whose permission was checked then */
	bool on_record;		/* the client's list of files allows for the lock */
	struct holding holding; /* what that needs; its kind is 0 when unlocking */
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
	c->req->out_of_state = err == -ENOLCK;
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

/* Under the client's mutex. */
static nfs4_status_t check_new_owner(const struct compound *c, const struct locking *locking)
{
	const struct nfs4_owner *owner =
		nfs4_owner_find(c->client, NFS4_STID_LOCK, locking->owner.name);

	if (c->minor > 0)
		return NFS_OK;
	if (locking->owner.client != c->client->id)
		return nfs4_id_is_current(locking->owner.client) ? NFS4ERR_BAD_STATEID
								 : NFS4ERR_STALE_CLIENTID;
	return owner && locking->new_owner_seqid != owner->last.seqid + 1 ? NFS4ERR_BAD_SEQID
									  : NFS_OK;
}

/* Under the client's mutex. */
static bool is_awaited(const struct compound *c, const struct locking *locking)
{
	return locking->reclaim && nfs4_may_reclaim(c->client, c->current.object.node,
						    held_behind_lock(locking->range.exclusive));
}

/* Under the client's mutex. */
static void consult_record(const struct compound *c, struct locking *locking)
{
	const struct fs_node *node = c->current.object.node;

	locking->holding =
		holding_of(node, HELD_LOCKS, lock_digest(node, &locking->owner, &locking->range));
	locking->on_record = locking->reclaim ? is_awaited(c, locking)
					      : file_list_has(c->client->files, locking->holding);
}

/* Under the client's mutex: checks the stateid and the open's mode, and learns the lock owner. */
static nfs4_status_t check_state(struct compound *c, struct locking *locking, uint32_t access)
{
	struct nfs4_stid *stid;
	nfs4_status_t status =
		nfs4_take_stid(c, &locking->stateid, locking->seqid,
			       locking->new_owner ? NFS4_STID_OPEN : NFS4_STID_LOCK, &stid);

	if (status)
		return status;
	if (locking->new_owner) {
		status = check_new_owner(c, locking) ?: nfs4_check_state_limit(c, NFS4_STID_LOCK);
	} else {
		memcpy(locking->name, stid->owner->name.data, stid->owner->name.len);
		locking->owner = (struct lock_owner){
			.protocol = LOCK_NFS4,
			.name = slice_make(locking->name, stid->owner->name.len),
		};
	}
	locking->owner.client = c->client->id;
	locking->owner.host = c->client->quota;
	if (status || locking->range_status)
		return status ?: locking->range_status;
	if (access & ~nfs4_open_of(stid)->share.access)
		return NFS4ERR_OPENMODE;
	locking->opened = access && nfs4_was_opened_by(nfs4_open_of(stid), &c->current, access);
	return NFS_OK;
}

/* @access is what the open must allow, or 0 for unlocking. */
static nfs4_status_t begin(struct compound *c, struct locking *locking, uint32_t access)
{
	nfs4_status_t status = access ? nfs4_enter_stateid(c, &c->current, &locking->stateid)
				      : nfs4_enter_stateid_to_release(c, &locking->stateid);

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	status = check_state(c, locking, access);
	if (!status && access)
		consult_record(c, locking);
	mutex_unlock(&c->client->mutex);
	return status;
}

/* Under the client's mutex. */
static void take_new_owner_seqid(struct nfs4_owner *owner, const struct locking *locking)
{
	owner->last.seqid = locking->new_owner_seqid;
	owner->last.opcode = OP_ILLEGAL; /* this reply is kept by the open's owner */
}

/* Under the client's mutex: replaces the open *@stid by the new owner's lock state under it. */
static nfs4_status_t enter_new_owner(struct compound *c, const struct locking *locking,
				     struct lock_holder **holder, struct nfs4_stid **stid)
{
	struct nfs4_lock_state *state;
	struct nfs4_owner *owner;
	nfs4_status_t status = nfs4_owner_obtain(c, NFS4_STID_LOCK, locking->owner.name, &owner);

	if (status)
		return status;
	take_new_owner_seqid(owner, locking);
	status = nfs4_lock_state_obtain(c, owner, nfs4_open_of(*stid), holder, &state);
	nfs4_owner_update(c->client, owner);
	if (!status)
		*stid = &state->stid;
	return status;
}

/* Under the client's mutex. */
static int record_lock(const struct compound *c, const struct locking *locking)
{
	if (!locking->holding.kind || is_awaited(c, locking))
		return 0;
	return nfs4_record_holding(c->client, locking->holding, &c->req->waiter);
}

/*
 * Encodes the lock stateid after a change. If the state has gone meanwhile, so has the lock. A
 * change that was very slow may have been swept from the record, which is then made again.
 */
static nfs4_status_t conclude(struct compound *c, const struct locking *locking,
			      struct lock_holder **holder)
{
	nfs4_status_t status = NFS4ERR_BAD_STATEID;
	struct nfs4_stid *stid;

	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, locking->stateid.id);
	if (stid && stid->type & NFS4_STID_OPEN_OR_LOCK)
		status = nfs4_status(record_lock(c, locking));
	if (!status && locking->new_owner)
		status = enter_new_owner(c, locking, holder, &stid);
	if (!status)
		nfs4_put_new_stateid(c, stid);
	if (!status && locking->reclaim)
		file_list_note_reclaim(c->client->files);
	mutex_unlock(&c->client->mutex);
	return status;
}

/*
 * Follows a call to the lock table that gave *@err. If a client whose lease has expired was in the
 * way, it is not left to the reaper. Returns true if that client is gone, and the call is due
 * again.
 */
static bool expire_blocker(struct compound *c, const struct lock_conflict *conflict, int *err)
{
	struct nfs4_client *blocker;

	if (*err != -EBUSY || conflict->owner.protocol != LOCK_NFS4)
		return false;
	blocker = nfs4_client_find(conflict->owner.client);
	if (!blocker)
		return false;
	if (nfs4_lease_has_expired(blocker))
		*err = nfs4_client_expire_on_conflict(blocker->id, &c->req->waiter);
	nfs4_client_put(blocker);
	return *err == 0;
}

/* A lock that would be denied is not put on record. */
static int try_lock(const struct compound *c, const struct locking *locking,
		    struct lock_holder *holder, struct lock_conflict *conflict)
{
	struct waiter *waiter = &c->req->waiter;
	int err = 0;

	if (!locking->on_record)
		err = lock_probe(c->current.object.node, &locking->owner, &locking->range, waiter,
				 conflict);
	if (!locking->on_record && !err) {
		mutex_lock(&c->client->mutex);
		err = record_lock(c, locking);
		mutex_unlock(&c->client->mutex);
	}
	return err ?: lock_set(holder, &locking->range, waiter, conflict);
}

static nfs4_status_t acquire(struct compound *c, const struct locking *locking,
			     struct lock_holder *holder)
{
	struct lock_conflict conflict;
	int err;

	/* Authorising the lock may have taken a while. */
	if (locking->reclaim && !grace_allows_reclaim())
		return NFS4ERR_NO_GRACE;
	if (locking->reclaim && !locking->on_record && !lock_holder_covers(holder, &locking->range))
		return NFS4ERR_RECLAIM_BAD;
	do
		err = try_lock(c, locking, holder, &conflict);
	while (expire_blocker(c, &conflict, &err));
	if (err == -EBUSY && locking->reclaim)
		return NFS4ERR_RECLAIM_CONFLICT;
	if (err == -EBUSY && c->minor > 0 && locking->type >= READW_LT)
		nfs4_wait_for_lock(c->current.object.node, &locking->owner, &locking->range);
	return put_outcome(c, err, &conflict);
}

static nfs4_status_t release(struct compound *c, const struct locking *locking,
			     struct lock_holder *holder)
{
	return lock_status(c, lock_clear(holder, &locking->range, &c->req->waiter));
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

	mutex_lock(&c->client->mutex);
	owner = nfs4_owner_find(c->client, NFS4_STID_LOCK, locking->owner.name);
	if (owner && locking->new_owner_seqid == owner->last.seqid + 1)
		take_new_owner_seqid(owner, locking);
	mutex_unlock(&c->client->mutex);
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

static nfs4_status_t check_file_grace(const struct compound *c, const struct locking *locking)
{
	return grace_holds_back(c->current.object.node, held_against_lock(locking->range.exclusive))
		       ? NFS4ERR_GRACE
		       : NFS_OK;
}

/* Whether the client's delegation of the file shows that no other can have a conflicting lock. */
static bool is_under_delegation(const struct compound *c, const struct locking *locking)
{
	const struct fs_delegation *delegation;
	bool covered;

	if (c->minor == 0 || !fs_inode_of(c->current.object.node)->delegated)
		return false;
	mutex_lock(&c->client->mutex);
	delegation = fs_delegation_find(c->current.object.node, c->client->id);
	covered = delegation && (delegation->writes || !locking->range.exclusive);
	mutex_unlock(&c->client->mutex);
	return covered;
}

/* A client that returns a reclaimed delegation sends its locks as new ones, and cannot wait. */
static nfs4_status_t check_lock_grace(const struct compound *c, const struct locking *locking)
{
	nfs4_status_t status = nfs4_check_grace(c, locking->reclaim);

	if (locking->reclaim)
		return status;
	status = status ?: check_file_grace(c, locking);
	return status == NFS4ERR_GRACE && is_under_delegation(c, locking) ? NFS_OK : status;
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
	status = status ?: authorise(c, &locking) ?: check_lock_grace(c, &locking);
	status = status ?: change_locks(c, &locking, acquire);
	if (status && locking.new_owner && c->sequenced && nfs4_takes_seqid(status))
		count_refusal(c, &locking);
	return status;
}

nfs4_status_t nfs4_locku(struct compound *c)
{
	struct locking locking;

	locking.new_owner = locking.reclaim = false;
	locking.holding.kind = 0;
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
	status = status ?: check_file_grace(c, &locking);
	if (status)
		return status;

	/* Who holds what is for those who could read or write the file. */
	err = nfs4_check_some_access(c)
		      ?: fs_recall_conflicts(&file->caller, file->node,
					     locking.range.exclusive ? W_OK : R_OK);
	if (err)
		return nfs4_status(err);
	locking.owner.client = c->client->id;
	do
		err = lock_probe(file->node, &locking.owner, &locking.range, &c->req->waiter,
				 &conflict);
	while (expire_blocker(c, &conflict, &err));
	return put_outcome(c, err, &conflict);
}

static bool holds_locks(const struct nfs4_owner *owner)
{
	const struct nfs4_lock_state *state;

	LIST_FOREACH(state, &owner->lock_states, of_owner) {
		if (lock_holder_has_locks(state->holder))
			return true;
	}
	return owner->busy;
}

nfs4_status_t nfs4_release_lockowner(struct compound *c)
{
	struct nfs4_lock_state *state;
	struct nfs4_owner *owner;
	struct lock_owner named;
	nfs4_status_t status;

	get_owner(c->in, &named);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	status = nfs4_check_caller(c, named.client, NFS4_HOST_AND_PORT, NFSERR_ACCES)
			 ?: nfs4_use_clientid(c, named.client);
	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	owner = nfs4_owner_find(c->client, NFS4_STID_LOCK, named.name);
	if (owner && holds_locks(owner)) {
		status = NFS4ERR_LOCKS_HELD;
	} else if (owner) {
		LIST_FOREACH_SAFE(state, &owner->lock_states, of_owner)
			nfs4_lock_state_revoke(state);
	}
	mutex_unlock(&c->client->mutex);
	return status;
}
