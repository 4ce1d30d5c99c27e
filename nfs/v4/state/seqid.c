/* RFC 7530, 9.1.7: an owner's requests are numbered, and the latest reply is kept. */
#include "nfs/v4/state/state.h"

nfs4_status_t nfs4_seqid_begin_anew(struct compound *c, struct nfs4_owner *owner, uint32_t seqid)
{
	owner->busy = true;
	nfs4_owner_update(c->client, owner);
	c->sequenced = owner;
	c->seqid = seqid;
	return c->must_delay ? NFSERR_DELAY : NFS_OK;
}

nfs4_status_t nfs4_seqid_begin(struct compound *c, struct nfs4_owner *owner, uint32_t seqid)
{
	const struct nfs4_replay *last = &owner->last;

	if (c->minor > 0)
		return NFS_OK;
	if (c->sequenced == owner)
		return c->must_delay ? NFSERR_DELAY : NFS_OK;
	if (owner->busy)
		return nfs4_status(waitq_park(&owner->waiters, &c->req->waiter, WAIT_FOREVER));
	if (seqid == last->seqid + 1)
		return nfs4_seqid_begin_anew(c, owner, seqid);
	if (seqid != last->seqid || c->opcode != last->opcode)
		return NFS4ERR_BAD_SEQID;
	xdr_put_fixed(c->out, last->results, last->len);
	c->replay_status = last->status;
	c->replay_handle = last->handle;
	return NFS4_REPLAYED;
}

bool nfs4_takes_seqid(nfs4_status_t status)
{
	switch (status) {
	case NFS4ERR_STALE_CLIENTID:
	case NFS4ERR_STALE_STATEID:
	case NFS4ERR_BAD_STATEID:
	case NFS4ERR_BAD_SEQID:
	case NFS4ERR_BADXDR:
	case NFS4ERR_RESOURCE:
	case NFS4ERR_NOFILEHANDLE:
	case NFS4ERR_MOVED:
	case NFS4_DEFER:
		return false;
	default:
		return true;
	}
}

static void keep_reply(const struct compound *c, struct nfs4_replay *last, nfs4_status_t status,
		       struct slice results)
{
	uint8_t *copy = realloc(last->results, results.len + 1);

	last->seqid = c->seqid;
	last->opcode = copy ? c->opcode : OP_ILLEGAL;
	if (!copy)
		return;
	last->status = status;
	last->results = memcpy(copy, results.data, results.len);
	last->len = results.len;
	nfs4_handle_of(&c->current, &last->handle);
}

void nfs4_seqid_end(struct compound *c, nfs4_status_t status, struct slice results)
{
	struct nfs4_owner *owner = c->sequenced;

	mutex_lock(&c->client->mutex);
	if (nfs4_takes_seqid(status)) {
		keep_reply(c, &owner->last, status, results);
		if (c->opcode != OP_CLOSE)
			nfs4_stid_remove(&owner->closed);
	}
	owner->busy = false;
	waitq_wake_all(&owner->waiters, 0);
	nfs4_owner_update(c->client, owner);
	mutex_unlock(&c->client->mutex);
	c->sequenced = NULL;
}
