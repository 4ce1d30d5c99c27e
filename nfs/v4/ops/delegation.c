/* Delegations on the wire: RFC 8881, 18.6, 18.16 and 18.39. */
#include "nfs/v4/ops/delegation.h"

#include "nfs/nfs.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

enum {
	DELEGATE_NONE = 0,
	DELEGATE_READ = 1,
	DELEGATE_WRITE = 2,
	DELEGATE_NONE_EXT = 3,

	WHY_NOT_WANTED = 0,
	WHY_CONTENTION = 1,
	WHY_RESOURCE = 2,
	WHY_NOT_FOR_THIS_TYPE = 3,
	WHY_CANCELLED = 7,

	LIMIT_SIZE = 1,
	ACE_ALLOWS = 0,

	DIRECTORY_GRANTED = 0,
	DIRECTORY_UNAVAILABLE = 1,
};

bool nfs4_is_delegation_type(uint32_t type)
{
	return type == DELEGATE_READ || type == DELEGATE_WRITE;
}

void nfs4_put_delegation(struct xdr_out *out, const struct nfs4_offer *offer,
			 const struct nfs4_stateid *stateid)
{
	xdr_put_u32(out, offer->writes ? DELEGATE_WRITE : DELEGATE_READ);
	nfs4_put_stateid(out, stateid);
	xdr_put_bool(out, offer->reclaim); /* It is recalled already: RFC 8881, 10.2.1. */
	if (offer->writes) {
		/* The client must send its data before a close, which then reports any error. */
		xdr_put_u32(out, LIMIT_SIZE);
		xdr_put_u64(out, 0);
	}
	/* The entry allows nothing, so the client asks with ACCESS for each of its users. */
	xdr_put_u32(out, ACE_ALLOWS);
	xdr_put_u32(out, 0);
	xdr_put_u32(out, 0);
	xdr_put_string(out, "");
}

void nfs4_put_no_delegation(struct xdr_out *out, uint32_t want, int err)
{
	xdr_put_u32(out, want ? DELEGATE_NONE_EXT : DELEGATE_NONE);
	if (want == NFS4_WANT_NO_DELEGATION) {
		xdr_put_u32(out, WHY_NOT_WANTED);
	} else if (want == NFS4_WANT_CANCEL) {
		xdr_put_u32(out, WHY_CANCELLED);
	} else if (want && err == -EOPNOTSUPP) {
		xdr_put_u32(out, WHY_NOT_FOR_THIS_TYPE);
	} else if (want) {
		xdr_put_u32(out, err == -EBUSY ? WHY_CONTENTION : WHY_RESOURCE);
		xdr_put_bool(out, false); /* The server will not say when one can be had. */
	}
}

/* The file is closed before the reply, as for CLOSE. */
nfs4_status_t nfs4_delegreturn(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_enter_stateid_to_release(c, &stateid);
	struct fs_delegated *file = NULL;
	struct nfs4_stid *stid;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, stateid.id);
	status = nfs4_check_stid(c, &c->current, stid, NFS4_STID_DELEGATION, &stateid);
	if (!status)
		file = nfs4_delegation_remove(nfs4_delegation_of(stid));
	mutex_unlock(&c->client->mutex);
	fs_delegated_close(file);
	return status;
}

static void skip_time(struct xdr_in *in)
{
	xdr_get_u64(in);
	xdr_get_u32(in);
}

/* No notification is ever sent: a change recalls the delegation instead. */
nfs4_status_t nfs4_get_dir_delegation(struct compound *c)
{
	const struct nfs_object *dir = &c->current.object;
	struct nfs4_stateid stateid;
	bool granted;

	xdr_get_bool(c->in);
	nfs4_get_bitmap(c->in);
	skip_time(c->in);
	skip_time(c->in);
	nfs4_get_bitmap(c->in);
	nfs4_get_bitmap(c->in);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (nfs4_type_of(&c->current) != S_IFDIR)
		return NFSERR_NOTDIR;

	granted = dir->node && fs_access(&dir->caller, dir->node, X_OK) > 0 &&
		  nfs4_delegate(c, &(struct nfs4_offer){ .file = dir }, &stateid) == 0;
	xdr_put_u32(c->out, granted ? DIRECTORY_GRANTED : DIRECTORY_UNAVAILABLE);
	if (!granted) {
		xdr_put_bool(c->out, false); /* The server will not say when one can be had. */
		return NFS_OK;
	}
	xdr_put_u64(c->out, 0); /* READDIR's verifier */
	nfs4_put_stateid(c->out, &stateid);
	nfs4_put_bitmap(c->out, 0); /* the notifications, and the two sets of attributes in them */
	nfs4_put_bitmap(c->out, 0);
	nfs4_put_bitmap(c->out, 0);
	return NFS_OK;
}

void nfs4_delegation_stats_read(struct nfs_stats *stats)
{
	stats->delegations = nfs4_delegation_stats.held;
	stats->delegation_grants = nfs4_delegation_stats.grants;
	stats->delegation_recalls = nfs4_delegation_stats.recalls;
	stats->delegation_revocations = nfs4_delegation_stats.revocations;
}
