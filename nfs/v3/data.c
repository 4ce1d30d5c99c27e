/* The procedures on a file's contents. */
#include "nfs/common/payload.h"
#include "nfs/v3/nfs3.h"

/* 3.3.5 */
enum rpc_verdict nfs3_readlink(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	size_t start = req->reply.len;
	struct nfs_object link;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs3_put_result(req, &link, nfs_resolve(req, handle, &link))
		      ?: nfs_put_link_text(req, &link);
	return err ? nfs3_fail(req, start, &link, err) : nfs3_finish(&link, 0);
}

/* 3.3.6. The attributes are from just before the read, which errs on the safe side. */
enum rpc_verdict nfs3_read(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct nfs_read read = { .may_splice = true };
	size_t start = req->reply.len, count_at, eof_at;
	struct xdr_out *out = &req->reply;
	struct nfs_object file;
	struct nfs3_post post;
	int err;

	read.offset = xdr_get_u64(&req->args);
	read.count = xdr_get_u32(&req->args);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve(req, handle, &file)
		      ?: fs_authorise_io(&file.caller, file.node, R_OK, false, &post.attr);
	if (err)
		return nfs3_fail(req, start, &file, err);

	audit_io(&file, R_OK);
	nfs3_observed(&file, &post);
	nfs3_put_status(req, 0);
	nfs3_put_post_op(out, &post);
	count_at = xdr_put_placeholder(out);
	eof_at = xdr_put_placeholder(out);
	read.attr = &post.attr;
	err = nfs_put_file_data(req, &file, &read);
	if (err)
		return nfs3_fail(req, start, &file, err);
	xdr_patch_u32(out, count_at, read.count);
	xdr_patch_u32(out, eof_at, read.eof);
	return nfs3_finish(&file, 0);
}

/* 3.3.7 */
enum rpc_verdict nfs3_write(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	uint64_t offset = xdr_get_u64(&req->args);
	uint32_t count = xdr_get_u32(&req->args);
	bool stable = xdr_get_bounded(&req->args, NFS_FILE_SYNC) != NFS_UNSTABLE;
	struct slice data = xdr_get_opaque(&req->args, RPC_MAX_MESSAGE);
	struct fs_write *write = &nfs_req_state(req)->write;
	struct nfs_object file;
	struct fs_attr attr;
	int err;

	if (req->args.bad || count != data.len)
		return RPC_GARBAGE;
	err = nfs_resolve(req, handle, &file);
	if (!err && fs_write_resumes(file.node, write))
		err = MIN(write->result, 0);
	else if (!err)
		err = fs_authorise_io(&file.caller, file.node, W_OK, false, &attr)
			      ?: nfs_write(req, &file, offset, data, stable);
	if (!err)
		audit_io(&file, W_OK);
	err = nfs3_put_wcc_result(req, &file, NULL, err);
	if (!err) {
		xdr_put_u32(&req->reply, (uint32_t)write->result);
		xdr_put_u32(&req->reply, stable ? NFS_FILE_SYNC : NFS_UNSTABLE);
		xdr_put_u64(&req->reply, write->verifier);
	}
	return nfs3_finish(&file, err);
}

/* 3.3.21. The whole file is synced, whatever the range. */
enum rpc_verdict nfs3_commit(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct nfs_object file;
	uint64_t verifier = 0;
	int err;

	xdr_get_u64(&req->args);
	xdr_get_u32(&req->args);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve(req, handle, &file) ?: fs_commit(&file.caller, file.node, &verifier);
	err = nfs3_put_wcc_result(req, &file, NULL, err);
	if (!err)
		xdr_put_u64(&req->reply, verifier);
	return nfs3_finish(&file, err);
}
