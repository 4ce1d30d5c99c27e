/* The operations on a bare stateid: RFC 8881, 18.38 and 18.48. */
#include "nfs/v4/state/stateid.h"

#include "nfs/state/lock/lock.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/delegation.h"

nfs4_status_t nfs4_test_stateid(struct compound *c)
{
	size_t room = xdr_left(c->in) - MIN(xdr_left(c->in), XDR_UNIT);
	uint32_t count = xdr_get_bounded(c->in, room / NFS4_STATEID_SIZE);
	nfs4_status_t status =
		c->in->bad ? NFS4ERR_BADXDR : nfs4_reserve(c, (count + 1) * XDR_UNIT);

	if (status)
		return status;
	xdr_put_u32(c->out, count);
	mutex_lock(&c->client->mutex);
	while (count-- > 0) {
		struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
		struct nfs4_stid *stid = stateid.client == c->client->id
						 ? nfs4_stid_find(c->client, stateid.id)
						 : NULL;

		xdr_put_u32(c->out, nfs4_check_stid(c, NULL, stid, NFS4_STID_FOR_IO, &stateid));
	}
	mutex_unlock(&c->client->mutex);
	return NFS_OK;
}

/* It has no file handle, and so runs behind no export's I/O limiter. It must never block. */
nfs4_status_t nfs4_free_stateid(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_enter_stateid(c, &c->current, &stateid);
	struct nfs4_stid *stid;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, stateid.id);
	status = nfs4_check_stid(c, NULL, stid, NFS4_STID_FOR_IO, &stateid);
	if (!status && (stid->type != NFS4_STID_LOCK ||
			lock_holder_has_locks(nfs4_lock_state_of(stid)->holder)))
		status = NFS4ERR_LOCKS_HELD;
	if (!status)
		nfs4_lock_state_revoke(nfs4_lock_state_of(stid));
	if (status == NFS4ERR_DELEG_REVOKED) {
		nfs4_delegation_forget(nfs4_delegation_of(stid));
		status = NFS_OK;
	}
	mutex_unlock(&c->client->mutex);
	return status;
}
