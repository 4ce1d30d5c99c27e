/*
 * NFS version 3: RFC 1813.
 *
 * A procedure decodes everything, resolves its handles, and only then changes anything; so one
 * that is parked can be replayed from the top. Only WRITE may be parked afterwards, for its sync.
 *
 * Pre-operation attributes promise that nothing else changed the file in between, so they are
 * given only where nfs/fs/wcc.c can prove it.
 */
#pragma once

#include "nfs/common/audit.h"
#include "nfs/common/status.h"
#include "rpc/proto/dispatch.h"

enum {
	NFS3_ATTR_SIZE = 84,
};

struct nfs3_dirop {
	struct slice handle;
	struct fs_name name;
	int name_err;
};

static inline struct slice nfs3_get_handle(struct xdr_in *in)
{
	return xdr_get_opaque(in, FS_HANDLE_MAX);
}

struct timespec nfs3_get_time(struct xdr_in *in);
void nfs3_get_sattr(struct xdr_in *in, struct fs_sattr *sattr);
void nfs3_get_dirop(struct xdr_in *in, struct nfs3_dirop *op);

/* nfs_resolve() for the directory of @op, and then any fault in its name. */
int nfs3_resolve_dirop(struct rpc_req *req, const struct nfs3_dirop *op, struct nfs_object *dir);

/* fs_prepare_wcc(), if @object has a node. */
void nfs3_observe_before(const struct nfs_object *object, struct fs_before *before);

/* An object's attributes after an operation, if they can be had. */
struct nfs3_post {
	bool known;
	uint64_t fsid;
	struct fs_attr attr;
};

/*
 * Reads @object's attributes, unless it has no node or @err says that the request is parked.
 * Returns @err, or -ESTALE if that is an error and the object has been removed.
 */
int nfs3_observe(const struct nfs_object *object, int err, struct nfs3_post *post);

/* For attributes that an operation has already read into @post->attr. */
void nfs3_observed(const struct nfs_object *object, struct nfs3_post *post);

void nfs3_put_status(struct rpc_req *req, int err);
void nfs3_put_attr(struct xdr_out *out, const struct nfs3_post *post);
void nfs3_put_post_op(struct xdr_out *out, const struct nfs3_post *post);

/*
 * Here and below, @before may be NULL. It is left out after an error, as the call may have changed
 * something that the client knows nothing of.
 */
void nfs3_put_wcc(struct xdr_out *out, int err, const struct fs_before *before,
		  const struct nfs3_post *post);

/*
 * Encode a status with the object's post_op_attr, or its wcc_data, and return the error. The
 * first is for procedures that change nothing, and fails them if there are no attributes.
 */
int nfs3_put_result(struct rpc_req *req, const struct nfs_object *object, int err);
int nfs3_put_wcc_result(struct rpc_req *req, const struct nfs_object *object,
			const struct fs_before *before, int err);

/* The end of every procedure: lets go of @object, and turns @err into a verdict. */
static inline enum rpc_verdict nfs3_finish(struct nfs_object *object, int err)
{
	audit_outcome(object, err);
	nfs_object_put(object);
	return err == -EPARKED ? RPC_DEFER : RPC_REPLY;
}

/* As nfs3_finish(), but first replaces a reply that was begun at @start in the hope of success. */
enum rpc_verdict nfs3_fail(struct rpc_req *req, size_t start, struct nfs_object *object, int err);

/* attrs.c */
enum rpc_verdict nfs3_getattr(struct rpc_req *req);
enum rpc_verdict nfs3_setattr(struct rpc_req *req);
enum rpc_verdict nfs3_access(struct rpc_req *req);
enum rpc_verdict nfs3_fsstat(struct rpc_req *req);
enum rpc_verdict nfs3_fsinfo(struct rpc_req *req);
enum rpc_verdict nfs3_pathconf(struct rpc_req *req);

/* data.c */
enum rpc_verdict nfs3_readlink(struct rpc_req *req);
enum rpc_verdict nfs3_read(struct rpc_req *req);
enum rpc_verdict nfs3_write(struct rpc_req *req);
enum rpc_verdict nfs3_commit(struct rpc_req *req);

/* dirops.c */
enum rpc_verdict nfs3_lookup(struct rpc_req *req);
enum rpc_verdict nfs3_create(struct rpc_req *req);
enum rpc_verdict nfs3_mkdir(struct rpc_req *req);
enum rpc_verdict nfs3_symlink(struct rpc_req *req);
enum rpc_verdict nfs3_mknod(struct rpc_req *req);
enum rpc_verdict nfs3_remove(struct rpc_req *req);
enum rpc_verdict nfs3_rmdir(struct rpc_req *req);
enum rpc_verdict nfs3_rename(struct rpc_req *req);
enum rpc_verdict nfs3_link(struct rpc_req *req);

/* readdir.c */
enum rpc_verdict nfs3_readdir(struct rpc_req *req);
enum rpc_verdict nfs3_readdirplus(struct rpc_req *req);
