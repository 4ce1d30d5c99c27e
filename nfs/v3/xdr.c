/* The structures that many procedures share: RFC 1813, 2.6. */
#include "nfs/v3/nfs3.h"
#include "rpc/sched/reply.h"

enum {
	WCC_ATTR_SIZE = 24,
};

enum time_how {
	DONT_CHANGE = 0,
	SET_TO_SERVER_TIME = 1,
	SET_TO_CLIENT_TIME = 2,
};

struct timespec nfs3_get_time(struct xdr_in *in)
{
	struct timespec time;

	time.tv_sec = xdr_get_u32(in);
	time.tv_nsec = xdr_get_u32(in);
	return time;
}

static bool get_set_time(struct xdr_in *in, struct timespec *time)
{
	enum time_how how = xdr_get_bounded(in, SET_TO_CLIENT_TIME);

	if (how == SET_TO_SERVER_TIME) {
		time->tv_nsec = UTIME_NOW;
	} else if (how == SET_TO_CLIENT_TIME) {
		*time = nfs3_get_time(in);
		/* Out of range, it could pass for UTIME_NOW. This keeps it invalid. */
		time->tv_nsec = MIN(time->tv_nsec, 1000000000);
	}
	return how != DONT_CHANGE;
}

void nfs3_get_sattr(struct xdr_in *in, struct fs_sattr *sattr)
{
	*sattr = (struct fs_sattr){ 0 };
	if (xdr_get_bool(in)) {
		sattr->valid |= FS_SET_MODE;
		sattr->mode = xdr_get_u32(in);
	}
	if (xdr_get_bool(in)) {
		sattr->valid |= FS_SET_UID;
		sattr->uid = xdr_get_u32(in);
	}
	if (xdr_get_bool(in)) {
		sattr->valid |= FS_SET_GID;
		sattr->gid = xdr_get_u32(in);
	}
	if (xdr_get_bool(in)) {
		sattr->valid |= FS_SET_SIZE;
		sattr->size = xdr_get_u64(in);
	}
	if (get_set_time(in, &sattr->atime))
		sattr->valid |= FS_SET_ATIME;
	if (get_set_time(in, &sattr->mtime))
		sattr->valid |= FS_SET_MTIME;
}

void nfs3_get_dirop(struct xdr_in *in, struct nfs3_dirop *op)
{
	op->handle = nfs3_get_handle(in);
	op->name_err = fs_name_make(&op->name, xdr_get_opaque(in, RPC_MAX_MESSAGE));
}

int nfs3_resolve_dirop(struct rpc_req *req, const struct nfs3_dirop *op, struct nfs_object *dir)
{
	/* Section 3.2: a name that the server cannot take is an access error. */
	int name_err = op->name_err == -EINVAL ? -EACCES : op->name_err;

	return nfs_resolve(req, op->handle, dir) ?: name_err;
}

void nfs3_observe_before(const struct nfs_object *object, struct fs_before *before)
{
	before->proof = FS_PROOF_NONE;
	if (object->node)
		fs_prepare_wcc(&object->caller, object->node, before);
}

void nfs3_observed(const struct nfs_object *object, struct nfs3_post *post)
{
	const struct fs_node_info *info = fs_info(object->node);

	post->known = true;
	post->fsid = info->fsid;
	/* NFSv3 has no mounted_on_fileid by which to tell a subvolume from the root above it. */
	if (unlikely(info->is_subvolume))
		post->attr.stx.stx_ino = info->mounted_on;
}

int nfs3_observe(const struct nfs_object *object, int err, struct nfs3_post *post)
{
	int attr_err;

	post->known = false;
	if (!object->node || err == -EPARKED)
		return err;
	attr_err = fs_getattr(&object->caller, object->node, &post->attr);
	if (!attr_err)
		nfs3_observed(object, post);
	return err && attr_err == -ESTALE ? attr_err : err;
}

void nfs3_put_status(struct rpc_req *req, int err)
{
	enum nfs_status status = err == -EPARKED ? NFSERR_DELAY : nfs_status_from_errno(err);

	req->changed_nothing = status == NFSERR_DELAY;
	xdr_put_u32(&req->reply, status);
}

static uint8_t *store_time(uint8_t *at, struct statx_timestamp time)
{
	return store_be32(store_be32(at, (uint32_t)time.tv_sec), time.tv_nsec);
}

void nfs3_put_attr(struct xdr_out *out, const struct nfs3_post *post)
{
	const struct statx *stx = &post->attr.stx;
	uint8_t *at = xdr_claim(out, NFS3_ATTR_SIZE);

	if (!at)
		return;
	at = store_be32(at, nfs_type_from_mode(stx->stx_mode));
	at = store_be32(at, stx->stx_mode & ALLPERMS);
	at = store_be32(at, stx->stx_nlink);
	at = store_be32(at, stx->stx_uid);
	at = store_be32(at, stx->stx_gid);
	at = store_be64(at, stx->stx_size);
	at = store_be64(at, stx->stx_blocks * S_BLKSIZE);
	at = store_be32(at, stx->stx_rdev_major);
	at = store_be32(at, stx->stx_rdev_minor);
	at = store_be64(at, post->fsid);
	at = store_be64(at, stx->stx_ino);
	at = store_time(at, stx->stx_atime);
	at = store_time(at, stx->stx_mtime);
	store_time(at, fs_attr_ctime(&post->attr));
}

void nfs3_put_post_op(struct xdr_out *out, const struct nfs3_post *post)
{
	xdr_put_bool(out, post->known);
	if (post->known)
		nfs3_put_attr(out, post);
}

static void put_pre_op(struct xdr_out *out, const struct fs_attr *attr)
{
	uint8_t *at = xdr_claim(out, WCC_ATTR_SIZE);

	if (at)
		store_time(store_time(store_be64(at, attr->stx.stx_size), attr->stx.stx_mtime),
			   fs_attr_ctime(attr));
}

void nfs3_put_wcc(struct xdr_out *out, int err, const struct fs_before *before,
		  const struct nfs3_post *post)
{
	bool atomic = !err && before && post->known && fs_changed_alone(before);

	xdr_put_bool(out, atomic);
	if (atomic)
		put_pre_op(out, &before->attr);
	nfs3_put_post_op(out, post);
}

int nfs3_put_result(struct rpc_req *req, const struct nfs_object *object, int err)
{
	struct nfs3_post post;

	if (err)
		err = nfs3_observe(object, err, &post);
	else if ((err = fs_getattr(&object->caller, object->node, &post.attr)))
		post.known = false;
	else
		nfs3_observed(object, &post);
	nfs3_put_status(req, err);
	nfs3_put_post_op(&req->reply, &post);
	return err;
}

int nfs3_put_wcc_result(struct rpc_req *req, const struct nfs_object *object,
			const struct fs_before *before, int err)
{
	struct nfs3_post post;

	err = nfs3_observe(object, err, &post);
	nfs3_put_status(req, err);
	nfs3_put_wcc(&req->reply, err, before, &post);
	return err;
}

enum rpc_verdict nfs3_fail(struct rpc_req *req, size_t start, struct nfs_object *object, int err)
{
	rpc_reply_truncate(req, start);
	return nfs3_finish(object, nfs3_put_result(req, object, err));
}
