/* The procedures on names in a directory. */
#include <sys/sysmacros.h>

#include "nfs/v3/nfs3.h"

enum create_mode {
	UNCHECKED = 0,
	GUARDED = 1,
	EXCLUSIVE = 2,
};

static void put_handle(struct xdr_out *out, const struct nfs_object *object)
{
	struct fs_handle handle = fs_client_handle(object->node);

	xdr_put_opaque(out, fs_handle_bytes(&handle));
}

/* 3.3.3 */
enum rpc_verdict nfs3_lookup(struct rpc_req *req)
{
	struct nfs3_post post, dir_post;
	struct nfs_object dir, child;
	struct nfs3_dirop op;
	int err;

	nfs3_get_dirop(&req->args, &op);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs3_resolve_dirop(req, &op, &dir)
		      ?: nfs_lookup(req, &dir, op.name.text, NFS_CROSS_UNHIDDEN, &child,
				    &post.attr);
	if (err)
		return nfs3_finish(&dir, nfs3_put_result(req, &dir, err));

	nfs3_observed(&child, &post);
	nfs3_observe(&dir, 0, &dir_post);
	nfs3_put_status(req, 0);
	put_handle(&req->reply, &child);
	nfs3_put_post_op(&req->reply, &post);
	nfs3_put_post_op(&req->reply, &dir_post);
	nfs_object_put(&child);
	return nfs3_finish(&dir, 0);
}

/*
 * An unchecked CREATE of a file that exists sets its size, and nothing else. The client is opening
 * the file and does not ask for ACCESS, so even the owner needs write permission to truncate it.
 */
static int reuse_file(const struct nfs_object *file, const struct fs_create *how)
{
	struct fs_sattr sattr = { .valid = FS_SET_SIZE, .size = how->sattr.size };
	mode_t type = fs_info(file->node)->type;
	int granted;

	if (type != S_IFREG && !fs_type_is_special(type))
		return -EEXIST;
	if (!(how->sattr.valid & FS_SET_SIZE))
		return 0;
	if (type == S_IFREG && file->caller.read_only)
		return -EROFS;
	granted = fs_access(&file->caller, file->node, W_OK);
	if (granted <= 0)
		return granted < 0 ? granted : -EACCES;
	return type == S_IFREG ? fs_setattr(&file->caller, file->node, &sattr, true) : 0;
}

/* The rest of every procedure that makes an object, once its arguments are decoded. */
static enum rpc_verdict make(struct rpc_req *req, const struct nfs3_dirop *op,
			     const struct fs_create *how)
{
	struct nfs_object dir, child = { 0 };
	struct nfs3_post post, dir_post;
	struct fs_before before;
	bool created;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs3_resolve_dirop(req, op, &dir);
	nfs3_observe_before(&dir, &before);
	if (!err) {
		child.caller = dir.caller;
		err = fs_create(&dir.caller, dir.node, op->name.text, how, &child.node, &created);
		if (!err && !created)
			err = reuse_file(&child, how);
	}

	err = nfs3_observe(&dir, err, &dir_post);
	nfs3_put_status(req, err);
	if (!err) {
		xdr_put_bool(&req->reply, true);
		put_handle(&req->reply, &child);
		nfs3_observe(&child, 0, &post);
		nfs3_put_post_op(&req->reply, &post);
	}
	nfs3_put_wcc(&req->reply, err, &before, &dir_post);
	nfs_object_put(&child);
	return nfs3_finish(&dir, err);
}

/* 3.3.8 */
enum rpc_verdict nfs3_create(struct rpc_req *req)
{
	struct fs_create how = { .type = S_IFREG };
	struct nfs3_dirop op;
	enum create_mode mode;

	nfs3_get_dirop(&req->args, &op);
	mode = xdr_get_bounded(&req->args, EXCLUSIVE);
	if (mode == EXCLUSIVE) {
		how.mode = FS_CREATE_EXCLUSIVE;
		how.verifier = xdr_get_u64(&req->args);
	} else {
		how.mode = mode == GUARDED ? FS_CREATE_GUARDED : FS_CREATE_UNCHECKED;
		nfs3_get_sattr(&req->args, &how.sattr);
	}
	return make(req, &op, &how);
}

/* 3.3.9 */
enum rpc_verdict nfs3_mkdir(struct rpc_req *req)
{
	struct fs_create how = { .type = S_IFDIR };
	struct nfs3_dirop op;

	nfs3_get_dirop(&req->args, &op);
	nfs3_get_sattr(&req->args, &how.sattr);
	return make(req, &op, &how);
}

/* 3.3.10 */
enum rpc_verdict nfs3_symlink(struct rpc_req *req)
{
	struct fs_create how = { .type = S_IFLNK };
	struct nfs3_dirop op;

	nfs3_get_dirop(&req->args, &op);
	nfs3_get_sattr(&req->args, &how.sattr);
	how.link_text = xdr_get_opaque(&req->args, RPC_MAX_MESSAGE);
	return make(req, &op, &how);
}

/* 3.3.11 */
enum rpc_verdict nfs3_mknod(struct rpc_req *req)
{
	struct fs_create how = { 0 };
	struct nfs3_dirop op;

	nfs3_get_dirop(&req->args, &op);
	how.type = nfs_type_to_mode(xdr_get_u32(&req->args));
	if (req->args.bad)
		return RPC_GARBAGE;
	if (!how.type || how.type == S_IFREG || how.type == S_IFDIR || how.type == S_IFLNK) {
		xdr_put_u32(&req->reply, NFSERR_BADTYPE);
		nfs3_put_wcc(&req->reply, 0, NULL, &(struct nfs3_post){ .known = false });
		return RPC_REPLY;
	}
	nfs3_get_sattr(&req->args, &how.sattr);
	if (how.type == S_IFBLK || how.type == S_IFCHR) {
		uint32_t major = xdr_get_u32(&req->args);

		how.device = makedev(major, xdr_get_u32(&req->args));
	}
	return make(req, &op, &how);
}

static enum rpc_verdict remove_name(struct rpc_req *req, enum fs_remove_kind kind)
{
	struct fs_before before;
	struct nfs_object dir;
	struct nfs3_dirop op;
	int err;

	nfs3_get_dirop(&req->args, &op);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs3_resolve_dirop(req, &op, &dir);
	nfs3_observe_before(&dir, &before);
	if (!err)
		err = fs_remove(&dir.caller, dir.node, op.name.text, kind);
	return nfs3_finish(&dir, nfs3_put_wcc_result(req, &dir, &before, err));
}

/* 3.3.12 */
enum rpc_verdict nfs3_remove(struct rpc_req *req)
{
	return remove_name(req, FS_REMOVE_FILE);
}

/* 3.3.13 */
enum rpc_verdict nfs3_rmdir(struct rpc_req *req)
{
	return remove_name(req, FS_REMOVE_DIR);
}

/* Ends a procedure on two objects. Without @first_before, the first gets only a post_op_attr. */
static enum rpc_verdict finish_pair(struct rpc_req *req, struct nfs_object *first,
				    const struct fs_before *first_before, struct nfs_object *dir,
				    const struct fs_before *dir_before, int err)
{
	struct nfs3_post first_post, dir_post;

	err = nfs3_observe(dir, nfs3_observe(first, err, &first_post), &dir_post);
	nfs3_put_status(req, err);
	if (first_before)
		nfs3_put_wcc(&req->reply, err, first_before, &first_post);
	else
		nfs3_put_post_op(&req->reply, &first_post);
	nfs3_put_wcc(&req->reply, err, dir_before, &dir_post);
	nfs_object_put(first);
	return nfs3_finish(dir, err);
}

/* 3.3.14 */
enum rpc_verdict nfs3_rename(struct rpc_req *req)
{
	struct nfs_object from_dir, to_dir = { 0 };
	struct fs_before from_before, to_before;
	struct nfs3_dirop from, to;
	int err;

	nfs3_get_dirop(&req->args, &from);
	nfs3_get_dirop(&req->args, &to);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs3_resolve_dirop(req, &from, &from_dir) ?: nfs3_resolve_dirop(req, &to, &to_dir);
	nfs3_observe_before(&from_dir, &from_before);
	nfs3_observe_before(&to_dir, &to_before);
	if (!err)
		err = fs_rename(&to_dir.caller, from_dir.node, from.name.text, to_dir.node,
				to.name.text);
	return finish_pair(req, &from_dir, &from_before, &to_dir, &to_before, err);
}

/* 3.3.15 */
enum rpc_verdict nfs3_link(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct nfs_object file, dir = { 0 };
	struct fs_before before;
	struct nfs3_dirop op;
	int err;

	nfs3_get_dirop(&req->args, &op);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve(req, handle, &file) ?: nfs3_resolve_dirop(req, &op, &dir);
	nfs3_observe_before(&dir, &before);
	if (!err)
		err = fs_link(&dir.caller, file.node, dir.node, op.name.text);
	return finish_pair(req, &file, NULL, &dir, &before, err);
}
