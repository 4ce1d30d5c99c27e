/* Stateids: RFC 7530, 9.1.4 and RFC 8881, 8.2. */
#include "nfs/state/grace.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/state.h"

enum {
	STATEID_SIZE = 16,
	CURRENT_SEQID = 1,
};

#define ANY_KIND (NFS4_OPEN_STATE | NFS4_LOCK_STATE)

struct nfs4_stateid nfs4_get_stateid(struct xdr_in *in)
{
	struct nfs4_stateid stateid;

	stateid.seqid = xdr_get_u32(in);
	stateid.client = xdr_get_u64(in);
	stateid.id = xdr_get_u32(in);
	return stateid;
}

void nfs4_put_stateid(struct xdr_out *out, const struct nfs4_stateid *stateid)
{
	xdr_put_u32(out, stateid->seqid);
	xdr_put_u64(out, stateid->client);
	xdr_put_u32(out, stateid->id);
}

void nfs4_put_new_stateid(struct compound *c, struct nfs4_state *state)
{
	state->seqid = state->seqid + 1 ?: 1;
	c->current.stateid = (struct nfs4_stateid){ state->seqid, state->client->id, state->id };
	c->current.has_stateid = true;
	nfs4_put_stateid(c->out, &c->current.stateid);
}

static bool other_is(const struct nfs4_stateid *stateid, uint64_t bits)
{
	return stateid->client == bits && stateid->id == (uint32_t)bits;
}

/* The two that stand for no state: all zeros, and all ones. */
static bool is_stateless(const struct nfs4_stateid *stateid)
{
	return (other_is(stateid, 0) && stateid->seqid == 0) ||
	       (other_is(stateid, UINT64_MAX) && stateid->seqid == UINT32_MAX);
}

nfs4_status_t nfs4_lock_for_stateid(struct compound *c, const struct nfs4_fh *file,
				    struct nfs4_stateid *stateid)
{
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (c->minor > 0 && other_is(stateid, 0) && stateid->seqid == CURRENT_SEQID &&
	    file->has_stateid)
		*stateid = file->stateid;
	if (other_is(stateid, 0) || other_is(stateid, UINT64_MAX))
		return NFS4ERR_BAD_STATEID;
	if (c->minor > 0 && stateid->client != c->client->id)
		return NFS4ERR_BAD_STATEID;
	if (c->minor == 0 && !nfs4_enter_client(c, stateid->client))
		return nfs4_id_is_current(stateid->client) ? NFS4ERR_EXPIRED
							   : NFS4ERR_STALE_STATEID;
	pthread_mutex_lock(&c->client->lock);
	return NFS_OK;
}

static const struct nfs4_state *open_of(const struct nfs4_state *state)
{
	return state->kind == NFS4_LOCK_STATE ? state->open : state;
}

static bool is_of(const struct nfs4_state *state, const struct nfs4_fh *file)
{
	struct fs_inode_id id = open_of(state)->key.of;

	return file->object.node && fs_info(file->object.node)->id.ino == id.ino &&
	       fs_info(file->object.node)->id.dev == id.dev;
}

/* With no @file, any file's. */
nfs4_status_t nfs4_check_state(const struct compound *c, const struct nfs4_fh *file,
			       const struct nfs4_state *state, enum nfs4_state_kind kinds,
			       const struct nfs4_stateid *stateid)
{
	if (!state || !(state->kind & kinds) || (file && !is_of(state, file)))
		return NFS4ERR_BAD_STATEID;
	if (state->owner->confirmed == (c->opcode == OP_OPEN_CONFIRM))
		return NFS4ERR_BAD_STATEID;
	if (stateid->seqid == state->seqid || (stateid->seqid == 0 && c->minor > 0))
		return NFS_OK;
	return (int32_t)(stateid->seqid - state->seqid) < 0 ? NFS4ERR_OLD_STATEID
							    : NFS4ERR_BAD_STATEID;
}

nfs4_status_t nfs4_take_state(struct compound *c, const struct nfs4_stateid *stateid,
			      uint32_t seqid, enum nfs4_state_kind kinds, struct nfs4_state **state)
{
	*state = nfs4_state_by_id(c->client, stateid->id);
	if (!*state || !((*state)->owner->kind & kinds))
		return NFS4ERR_BAD_STATEID;
	return nfs4_seqid_begin(c, (*state)->owner, seqid)
		       ?: nfs4_check_state(c, &c->current, *state, kinds, stateid);
}

bool nfs4_was_opened_by(const struct nfs4_state *open, const struct nfs4_fh *file,
			enum nfs4_share access)
{
	return fs_info(open->node)->exp == fs_info(file->object.node)->exp &&
	       file->object.caller.cred.uid ==
		       (access == NFS4_SHARE_READ ? open->reader : open->writer);
}

int nfs4_check_some_access(const struct compound *c)
{
	const struct nfs_object *file = &c->current.object;
	struct fs_attr attr;
	int err = fs_authorise_io(&file->caller, file->node, R_OK, false, &attr);

	if (err == -EACCES && fs_authorise_io(&file->caller, file->node, W_OK, false, &attr) == 0)
		return 0;
	return err;
}

/*
 * RFC 8881, 18.2.3 and 18.12.3 let a server demand the very user who made the state. Clients that
 * send another's work with the kernel's server, which checks nothing, so any user of the file will
 * do. A refusal comes before 4.0's seqid is taken, and so cannot put the owner out of step.
 */
nfs4_status_t nfs4_lock_for_release(struct compound *c, struct nfs4_stateid *stateid)
{
	nfs4_status_t status = nfs4_lock_for_stateid(c, &c->current, stateid);
	const struct nfs4_state *state = status ? NULL : nfs4_state_by_id(c->client, stateid->id);

	if (!state || !(state->kind & ANY_KIND) || !is_of(state, &c->current) ||
	    nfs4_caller_answers_for(c, &open_of(state)->opener))
		return status;
	pthread_mutex_unlock(&c->client->lock);
	if (nfs4_check_some_access(c))
		return nfs4_since_4_1(c, NFS4ERR_WRONG_CRED, NFS4ERR_BAD_STATEID);
	pthread_mutex_lock(&c->client->lock);
	return NFS_OK;
}

static nfs4_status_t check_stateless_io(const struct nfs4_fh *file, enum nfs4_share access)
{
	/* A reservation that denies this may be about to be reclaimed. */
	if (grace_active())
		return NFS4ERR_GRACE;
	if (file->object.node && nfs4_reservation_denies(fs_info(file->object.node)->id, access))
		return NFS4ERR_LOCKED;
	return NFS_OK;
}

nfs4_status_t nfs4_check_io_stateid(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *given, enum nfs4_share access,
				    bool *opened)
{
	struct nfs4_stateid stateid = *given;
	const struct nfs4_state *state;
	nfs4_status_t status;
	bool covered = false;

	*opened = false;
	if (is_stateless(&stateid))
		return check_stateless_io(file, access);
	status = nfs4_lock_for_stateid(c, file, &stateid);
	if (status)
		return status;
	state = nfs4_state_by_id(c->client, stateid.id);
	status = nfs4_check_state(c, file, state, ANY_KIND, &stateid);
	if (!status) {
		state = open_of(state);
		covered = state->access & access;
		*opened = covered && nfs4_was_opened_by(state, file, access);
	}
	pthread_mutex_unlock(&c->client->lock);
	if (status || covered)
		return status;

	/* A client that only writes may still have to read, to fill a page. */
	return access == NFS4_SHARE_READ ? check_stateless_io(file, access) : NFS4ERR_OPENMODE;
}

nfs4_status_t nfs4_begin_io(struct compound *c, const struct nfs4_fh *file,
			    const struct nfs4_stateid *stateid, enum nfs4_share access,
			    struct fs_attr *attr)
{
	const struct nfs_object *object = &file->object;
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_need_regular(c, file);
	bool opened;

	if (!status)
		status = nfs4_check_io_stateid(c, file, stateid, access, &opened);
	return status
		       ?: nfs4_status(fs_authorise_io(&object->caller, object->node,
						      access == NFS4_SHARE_READ ? R_OK : W_OK,
						      opened, attr));
}

nfs4_status_t nfs4_test_stateid(struct compound *c)
{
	uint32_t count = xdr_get_bounded(c->in, (xdr_left(c->in) - MIN(xdr_left(c->in), XDR_UNIT)) /
							STATEID_SIZE);
	nfs4_status_t status =
		c->in->bad ? NFS4ERR_BADXDR : nfs4_reserve(c, (count + 1) * XDR_UNIT);

	if (status)
		return status;
	xdr_put_u32(c->out, count);
	pthread_mutex_lock(&c->client->lock);
	while (count-- > 0) {
		struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
		const struct nfs4_state *state = stateid.client == c->client->id
							 ? nfs4_state_by_id(c->client, stateid.id)
							 : NULL;

		xdr_put_u32(c->out, nfs4_check_state(c, NULL, state, ANY_KIND, &stateid));
	}
	pthread_mutex_unlock(&c->client->lock);
	return NFS_OK;
}

nfs4_status_t nfs4_free_stateid(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	struct nfs4_trash trash = LIST_HEAD_INITIALIZER(trash);
	nfs4_status_t status = nfs4_lock_for_stateid(c, &c->current, &stateid);
	struct nfs4_state *state;

	if (status)
		return status;
	state = nfs4_state_by_id(c->client, stateid.id);
	status = nfs4_check_state(c, NULL, state, ANY_KIND, &stateid);
	if (!status && (state->kind == NFS4_OPEN_STATE || lock_holder_has_locks(state->holder)))
		status = NFS4ERR_LOCKS_HELD;
	if (!status)
		nfs4_state_remove(state, &trash);
	pthread_mutex_unlock(&c->client->lock);
	nfs4_trash_empty(&trash);
	return status;
}

/* None is ever granted. */
nfs4_status_t nfs4_delegreturn(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_lock_for_stateid(c, &c->current, &stateid);

	if (status)
		return status;
	pthread_mutex_unlock(&c->client->lock);
	return NFS4ERR_BAD_STATEID;
}
