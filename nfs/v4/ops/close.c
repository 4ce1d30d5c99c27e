/* The operations on an open that exists: RFC 7530, 16.2, 16.18 and 16.19. */
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

nfs4_status_t nfs4_open_confirm(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint32_t seqid = xdr_get_u32(c->in);
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_need_regular(c, &c->current);
	struct nfs4_stid *stid;

	status = status ?: nfs4_enter_stateid(c, &c->current, &stateid);
	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	status = nfs4_take_stid(c, &stateid, seqid, NFS4_STID_OPEN, &stid);
	if (!status) {
		stid->owner->confirmed = true;
		nfs4_put_new_stateid(c, stid);
	}
	mutex_unlock(&c->client->mutex);
	return status;
}

/* Keeps those of the values in @seen that lie within @wanted. False unless they add up to it. */
static bool narrow(uint32_t *seen, uint32_t wanted)
{
	uint32_t sum = 0;

	for (uint32_t value = 0; value <= NFS4_SHARE_BOTH; value++) {
		if (value & ~wanted)
			*seen &= ~(1U << value);
		else if (*seen & 1U << value)
			sum |= value;
	}
	return sum == wanted;
}

/* Forgets the OPENs that the downgrade undoes. False if it matches none that were made. */
static bool narrow_open(struct nfs4_open *open, uint32_t access, uint32_t deny)
{
	uint32_t accesses = open->accesses_seen, denies = open->denies_seen;

	if (!access || !narrow(&accesses, access) || !narrow(&denies, deny))
		return false;
	open->accesses_seen = accesses;
	open->denies_seen = denies;
	return true;
}

nfs4_status_t nfs4_open_downgrade(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint32_t seqid = xdr_get_u32(c->in);
	uint32_t access = xdr_get_u32(c->in) & ~(c->minor > 0 ? NFS4_WANT_BITS : 0);
	uint32_t deny = xdr_get_u32(c->in);
	nfs4_status_t status = nfs4_enter_stateid_to_release(c, &stateid);
	bool stops_writing = false;
	struct nfs4_stid *stid;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	status = nfs4_take_stid(c, &stateid, seqid, NFS4_STID_OPEN, &stid);
	if (!status && !narrow_open(nfs4_open_of(stid), access, deny))
		status = NFSERR_INVAL;
	if (!status) {
		stops_writing = nfs4_open_reduce(nfs4_open_of(stid), access, deny);
		nfs4_put_new_stateid(c, stid);
	}
	mutex_unlock(&c->client->mutex);
	if (stops_writing)
		fs_writer_remove(c->current.object.node);
	return status;
}

/* Locks that are still held under the open go with it. */
static void close_open(struct compound *c, struct nfs4_open *open)
{
	if (c->minor == 0)
		nfs4_put_new_stateid(c, &open->stid);
	else
		nfs4_put_stateid(c->out, &(struct nfs4_stateid){ .seqid = UINT32_MAX });
	c->current.has_stateid = false;
	nfs4_open_remove(open);
	if (c->minor == 0)
		nfs4_owner_remember_close(c->client, c->sequenced, open->stid.id);
}

/* The file is closed before the reply, so that a local process finds it unlocked and can run it. */
nfs4_status_t nfs4_close(struct compound *c)
{
	uint32_t seqid = xdr_get_u32(c->in);
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_enter_stateid_to_release(c, &stateid);
	struct nfs4_open *open = NULL;
	struct nfs4_stid *stid;

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	status = nfs4_take_stid(c, &stateid, seqid, NFS4_STID_OPEN, &stid);
	if (!status) {
		open = nfs4_open_of(stid);
		close_open(c, open);
	}
	mutex_unlock(&c->client->mutex);
	if (open)
		nfs4_open_free(open);
	return status;
}
