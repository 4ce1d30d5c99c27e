/* The operations on an open that exists: RFC 7530, 16.2, 16.18 and 16.19. */
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/state.h"

enum {
	WANT_BITS = 0x3ff00
};

nfs4_status_t nfs4_open_confirm(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint32_t seqid = xdr_get_u32(c->in);
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_need_regular(c, &c->current);
	struct nfs4_state *open;

	status = status ?: nfs4_lock_for_stateid(c, &c->current, &stateid);
	if (status)
		return status;
	status = nfs4_take_state(c, &stateid, seqid, NFS4_OPEN_STATE, &open);
	if (!status) {
		open->owner->confirmed = true;
		nfs4_put_new_stateid(c, open);
	}
	pthread_mutex_unlock(&c->client->lock);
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

static nfs4_status_t downgrade(struct compound *c, struct nfs4_state *open, uint32_t access,
			       uint32_t deny)
{
	uint32_t accesses = open->accesses_seen, denies = open->denies_seen;

	if (!access || !narrow(&accesses, access) || !narrow(&denies, deny))
		return NFSERR_INVAL;
	open->accesses_seen = accesses;
	open->denies_seen = denies;
	nfs4_reservation_reduce(open, access, deny);
	nfs4_put_new_stateid(c, open);
	return NFS_OK;
}

nfs4_status_t nfs4_open_downgrade(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint32_t seqid = xdr_get_u32(c->in);
	uint32_t access = xdr_get_u32(c->in) & ~(c->minor > 0 ? WANT_BITS : 0);
	uint32_t deny = xdr_get_u32(c->in);
	nfs4_status_t status = nfs4_lock_for_release(c, &stateid);
	struct nfs4_state *open;

	if (status)
		return status;
	status = nfs4_take_state(c, &stateid, seqid, NFS4_OPEN_STATE, &open)
			 ?: downgrade(c, open, access, deny);
	pthread_mutex_unlock(&c->client->lock);
	return status;
}

/* Locks that are still held under the open go with it. */
static void close_open(struct compound *c, struct nfs4_state *open, struct nfs4_trash *trash)
{
	if (c->minor == 0)
		nfs4_put_new_stateid(c, open);
	else
		nfs4_put_stateid(c->out, &(struct nfs4_stateid){ .seqid = UINT32_MAX });
	c->current.has_stateid = false;
	nfs4_state_remove(open, trash);
	if (c->minor == 0)
		nfs4_state_remember_closed(c->client, c->sequenced, open->id);
}

nfs4_status_t nfs4_close(struct compound *c)
{
	struct nfs4_trash trash = LIST_HEAD_INITIALIZER(trash);
	uint32_t seqid = xdr_get_u32(c->in);
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	nfs4_status_t status = nfs4_lock_for_release(c, &stateid);
	struct nfs4_state *open;

	if (status)
		return status;
	status = nfs4_take_state(c, &stateid, seqid, NFS4_OPEN_STATE, &open);
	if (!status)
		close_open(c, open, &trash);
	pthread_mutex_unlock(&c->client->lock);
	nfs4_trash_empty(&trash);
	return status;
}
