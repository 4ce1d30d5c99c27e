/* The operations on a file's contents that every minor version has. */
#include "nfs/common/payload.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/stateid.h"

nfs4_status_t nfs4_read(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	struct nfs_read read = { .offset = xdr_get_u64(c->in) };
	struct fs_attr attr;
	nfs4_status_t status;
	size_t eof_at;

	read.count = xdr_get_u32(c->in);
	status = nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_READ, &attr);
	if (status)
		return status;
	eof_at = xdr_put_placeholder(c->out);
	read.attr = &attr;
	status = nfs4_put_data(c, &read);
	xdr_patch_u32(c->out, eof_at, read.eof);
	return status;
}

nfs4_status_t nfs4_put_data(struct compound *c, struct nfs_read *read)
{
	size_t used = rpc_reply_size(c->req) + XDR_UNIT + nfs4_room_for_rest(c);
	int err;

	/* With no room at all, the READ is left to fail as a reply that is too big. */
	if (c->max_reply >= used + XDR_UNIT)
		read->count = (uint32_t)MIN(read->count, (c->max_reply - used) & ~(XDR_UNIT - 1));
	read->after = nfs4_room_for_rest(c);
	read->may_splice = nfs4_is_last_op(c) && !c->cache_reply;
	err = nfs_put_file_data(c->req, &c->current.object, read);
	return err == -ETOOSMALL ? nfs4_since_4_1(c, NFS4ERR_REP_TOO_BIG, NFS4ERR_RESOURCE)
				 : nfs4_status(err);
}

nfs4_status_t nfs4_write(struct compound *c)
{
	struct nfs4_stateid stateid = nfs4_get_stateid(c->in);
	uint64_t offset = xdr_get_u64(c->in);
	bool stable = xdr_get_bounded(c->in, NFS_FILE_SYNC) != NFS_UNSTABLE;
	struct slice data = xdr_get_opaque(c->in, RPC_MAX_MESSAGE);
	const struct nfs_object *file = &c->current.object;
	struct fs_write *write = &nfs_req_state(c->req)->write;
	nfs4_status_t status;
	struct fs_attr attr;

	if (file->node && fs_write_resumes(file->node, write))
		status = nfs4_status(MIN(write->result, 0));
	else
		status = nfs4_begin_io(c, &c->current, &stateid, NFS4_SHARE_WRITE, &attr)
				 ?: nfs4_status(nfs_write(c->req, file, offset, data, stable));
	if (status)
		return status;
	xdr_put_u32(c->out, (uint32_t)write->result);
	xdr_put_u32(c->out, stable ? NFS_FILE_SYNC : NFS_UNSTABLE);
	xdr_put_u64(c->out, write->verifier);
	return NFS_OK;
}

/* The whole file is synced, whatever the range. */
nfs4_status_t nfs4_commit(struct compound *c)
{
	const struct nfs_object *file = &c->current.object;
	uint64_t offset = xdr_get_u64(c->in), verifier = 0;
	uint32_t count = xdr_get_u32(c->in);
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_need_regular(c, &c->current);

	if (!status && count > UINT64_MAX - offset)
		status = NFSERR_INVAL;
	if (!status)
		status = nfs4_status(fs_commit(&file->caller, file->node, &verifier));
	xdr_put_u64(c->out, verifier);
	return status;
}

nfs4_status_t nfs4_readlink(struct compound *c)
{
	if (nfs4_type_of(&c->current) != S_IFLNK)
		return nfs4_since_4_1(c, NFS4ERR_WRONG_TYPE, NFSERR_INVAL);
	return nfs4_status(nfs_put_link_text(c->req, &c->current.object));
}
