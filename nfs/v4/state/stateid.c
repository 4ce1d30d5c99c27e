#include "nfs/v4/state/stateid.h"

#include "nfs/common/audit.h"
#include "nfs/fs/inode.h"
#include "nfs/state/grace.h"
#include "nfs/v4/state/delegation.h"

enum {
	CURRENT_SEQID = 1
};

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

void nfs4_put_new_stateid(struct compound *c, struct nfs4_stid *stid)
{
	stid->seqid = stid->seqid + 1 ?: 1;
	c->current.stateid = nfs4_stateid_of(stid);
	c->current.has_stateid = true;
	nfs4_put_stateid(c->out, &c->current.stateid);
}

static bool other_is(const struct nfs4_stateid *stateid, uint64_t bits)
{
	return stateid->client == bits && stateid->id == (uint32_t)bits;
}

/* Two stateids stand for no state: all zeros, and all ones. */
static bool is_stateless(const struct nfs4_stateid *stateid)
{
	return (other_is(stateid, 0) && stateid->seqid == 0) ||
	       (other_is(stateid, UINT64_MAX) && stateid->seqid == UINT32_MAX);
}

nfs4_status_t nfs4_enter_stateid(struct compound *c, const struct nfs4_fh *file,
				 struct nfs4_stateid *stateid)
{
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (c->minor > 0 && other_is(stateid, 0) && stateid->seqid == CURRENT_SEQID &&
	    file->has_stateid)
		*stateid = file->stateid;
	if (other_is(stateid, 0) || other_is(stateid, UINT64_MAX))
		return NFS4ERR_BAD_STATEID;
	if (c->minor > 0)
		return stateid->client == c->client->id ? NFS_OK : NFS4ERR_BAD_STATEID;
	if (nfs4_enter_client(c, stateid->client))
		return NFS_OK;
	return nfs4_id_is_current(stateid->client) ? NFS4ERR_EXPIRED : NFS4ERR_STALE_STATEID;
}

static const struct fs_node *node_of(struct nfs4_stid *stid)
{
	return stid->type == NFS4_STID_DELEGATION ? nfs4_delegation_of(stid)->fs.node
						  : nfs4_open_of(stid)->node;
}

static const struct nfs4_principal *opener_of(struct nfs4_stid *stid)
{
	return stid->type == NFS4_STID_DELEGATION ? &nfs4_delegation_of(stid)->opener
						  : &nfs4_open_of(stid)->opener;
}

/* Whether @stid, which may be NULL, is of @types, and of @file if that is given. */
static bool stid_matches(struct nfs4_stid *stid, enum nfs4_stid_type types,
			 const struct nfs4_fh *file)
{
	if (!stid || !(stid->type & types))
		return false;
	return !file ||
	       (file->object.node && fs_inode_of(node_of(stid)) == fs_inode_of(file->object.node));
}

nfs4_status_t nfs4_check_stid(const struct compound *c, const struct nfs4_fh *file,
			      struct nfs4_stid *stid, enum nfs4_stid_type types,
			      const struct nfs4_stateid *stateid)
{
	if (stid && stid->type == NFS4_STID_REVOKED && types & NFS4_STID_DELEGATION)
		return NFS4ERR_DELEG_REVOKED;
	if (!stid_matches(stid, types, file))
		return NFS4ERR_BAD_STATEID;
	if (stid->owner && stid->owner->confirmed == (c->opcode == OP_OPEN_CONFIRM))
		return NFS4ERR_BAD_STATEID;
	if (stateid->seqid == stid->seqid || (stateid->seqid == 0 && c->minor > 0))
		return NFS_OK;
	return (int32_t)(stateid->seqid - stid->seqid) < 0 ? NFS4ERR_OLD_STATEID
							   : NFS4ERR_BAD_STATEID;
}

nfs4_status_t nfs4_take_stid(struct compound *c, const struct nfs4_stateid *stateid, uint32_t seqid,
			     enum nfs4_stid_type type, struct nfs4_stid **stid)
{
	*stid = nfs4_stid_find(c->client, stateid->id);
	if (!*stid || !(*stid)->owner || (*stid)->owner->type != type)
		return NFS4ERR_BAD_STATEID;
	return nfs4_seqid_begin(c, (*stid)->owner, seqid)
		       ?: nfs4_check_stid(c, &c->current, *stid, type, stateid);
}

bool nfs4_was_opened_by(const struct nfs4_open *open, const struct nfs4_fh *file,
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
nfs4_status_t nfs4_enter_stateid_to_release(struct compound *c, struct nfs4_stateid *stateid)
{
	nfs4_status_t status = nfs4_enter_stateid(c, &c->current, stateid);
	struct nfs4_stid *stid;
	bool anothers;
	int err;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, stateid->id);
	anothers = stid_matches(stid, NFS4_STID_FOR_IO, &c->current) &&
		   !nfs4_caller_answers_for(c, opener_of(stid));
	mutex_unlock(&c->client->mutex);

	err = anothers ? nfs4_check_some_access(c) : 0;
	if (err == -EAGAIN && c->minor > 0)
		return NFSERR_DELAY;
	if (err && err != -EPARKED)
		return nfs4_since_4_1(c, NFS4ERR_WRONG_CRED, NFS4ERR_BAD_STATEID);
	return nfs4_status(err);
}

/* The access for which @file's caller passed the permission check at the grant. */
static uint32_t checked_access(const struct nfs4_delegation *delegation, const struct nfs4_fh *file)
{
	bool same = fs_info(delegation->fs.node)->exp == fs_info(file->object.node)->exp &&
		    file->object.caller.cred.uid == delegation->user;

	return same ? delegation->checked_access : 0;
}

nfs4_status_t nfs4_check_delegation(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *given, uint32_t *checked)
{
	struct nfs4_stateid stateid = *given;
	nfs4_status_t status = nfs4_enter_stateid(c, file, &stateid);
	struct nfs4_stid *stid;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, stateid.id);
	status = nfs4_check_stid(c, file, stid, NFS4_STID_DELEGATION, &stateid);
	if (!status)
		*checked = checked_access(nfs4_delegation_of(stid), file);
	mutex_unlock(&c->client->mutex);
	return status;
}

static nfs4_status_t check_stateless_io(const struct compound *c, const struct nfs4_fh *file,
					enum nfs4_share access)
{
	int err;

	/* A share reservation that denies this I/O may be about to be reclaimed. */
	if (file->object.node && grace_holds_back_open(file->object.node, access, 0))
		return NFS4ERR_GRACE;
	err = file->object.node ? share_check_io(file->object.node, access, &c->req->waiter) : 0;
	return err == -EBUSY ? NFS4ERR_LOCKED : nfs4_status(err);
}

/*
 * Linux truncates under a delegation for open(O_RDONLY | O_TRUNC) too, and leaves the check to the
 * server. If the mode forbids writing, only the stateid of a real open can show whether it may.
 */
static nfs4_status_t check_delegated_truncation(const struct nfs_object *file)
{
	int granted = fs_access(&file->caller, file->node, W_OK);

	if (granted != 0)
		return nfs4_status(MIN(granted, 0));
	delegations_recall_all(fs_inode_of(file->node));
	return NFSERR_DELAY;
}

nfs4_status_t nfs4_check_io_stateid(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *given, enum nfs4_share access,
				    bool *opened)
{
	struct nfs4_stateid stateid = *given;
	struct nfs4_stid *stid;
	nfs4_status_t status;
	bool covered = false, delegated = false;

	*opened = false;
	if (is_stateless(&stateid))
		return check_stateless_io(c, file, access);
	status = nfs4_enter_stateid(c, file, &stateid);
	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, stateid.id);
	status = nfs4_check_stid(c, file, stid, NFS4_STID_FOR_IO, &stateid);
	if (!status && stid->type == NFS4_STID_DELEGATION) {
		const struct nfs4_delegation *delegation = nfs4_delegation_of(stid);

		delegated = true;
		covered = access == NFS4_SHARE_READ || delegation->fs.writes;
		*opened = checked_access(delegation, file) & access;
	} else if (!status) {
		const struct nfs4_open *open = nfs4_open_of(stid);

		covered = open->share.access & access;
		*opened = covered && nfs4_was_opened_by(open, file, access);
	}
	mutex_unlock(&c->client->mutex);
	if (covered && delegated && c->opcode == OP_SETATTR)
		return check_delegated_truncation(&file->object);
	if (status || covered)
		return status;

	/* A client that only writes may still have to read, to fill a page. */
	return access == NFS4_SHARE_READ ? check_stateless_io(c, file, access) : NFS4ERR_OPENMODE;
}

nfs4_status_t nfs4_begin_io(struct compound *c, const struct nfs4_fh *file,
			    const struct nfs4_stateid *stateid, enum nfs4_share access,
			    struct fs_attr *attr)
{
	const struct nfs_object *object = &file->object;
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_need_regular(c, file);
	int mode = access == NFS4_SHARE_READ ? R_OK : W_OK;
	bool opened;

	if (!status)
		status = nfs4_check_io_stateid(c, file, stateid, access, &opened);
	status = status
			 ?: nfs4_status(fs_authorise_io(&object->caller, object->node, mode, opened,
							attr));
	if (!status)
		audit_io(object, mode);
	return status;
}
