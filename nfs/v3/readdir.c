/*
 * READDIR and READDIRPLUS: 3.3.16 and 3.3.17.
 *
 * A cookie stays valid as the directory changes, so the verifier is zero and is never checked.
 */
#include "nfs/v3/nfs3.h"
#include "rpc/sched/reply.h"

enum {
	MAX_RESULT = 256 * KiB,
	LIST_END_SIZE = 2 * XDR_UNIT,
};

struct listing {
	bool plus;
	uint64_t cookie;
	size_t max_size; /* of the results, after the status */
};

static int describe_dots(const struct nfs_object *dir, const char *name, struct nfs3_post *post,
			 struct fs_handle *handle)
{
	struct fs_node *node;
	int err = fs_lookup(&dir->caller, dir->node, name, &node, &post->attr);

	if (err)
		return err;
	*handle = fs_client_handle(node);
	nfs3_observed(&(struct nfs_object){ .node = node }, post);
	fs_node_put(node);
	return 0;
}

/* Without attributes or a handle, the client looks the name up itself if it needs them. */
static void put_details(struct xdr_out *out, const struct nfs_object *object, struct fs_dir *dir,
			const struct fs_dirent *entry)
{
	struct fs_handle handle;
	struct nfs3_post post;

	post.fsid = fs_info(object->node)->fsid;
	if (fs_name_is_dots(entry->name))
		post.known = describe_dots(object, entry->name, &post, &handle) == 0;
	else
		post.known = fs_dir_describe(dir, entry, &post.attr, &handle) == 0;
	nfs3_put_post_op(out, &post);
	xdr_put_bool(out, post.known);
	if (post.known)
		xdr_put_opaque(out, fs_handle_bytes(&handle));
}

/* Encodes a dirlist3 that ends at or before the offset @limit. */
static int put_entries(struct xdr_out *out, const struct nfs_object *object, struct fs_dir *dir,
		       bool plus, size_t limit)
{
	size_t first = out->len;
	struct fs_dirent entry;
	int more;

	while ((more = fs_dir_next(dir, &entry)) > 0) {
		size_t start = out->len;

		xdr_put_bool(out, true);
		xdr_put_u64(out, entry.ino);
		xdr_put_string(out, entry.name);
		xdr_put_u64(out, entry.cookie);
		if (plus)
			put_details(out, object, dir, &entry);
		if (out->overflow || out->len + LIST_END_SIZE > limit) {
			xdr_truncate(out, start);
			break;
		}
	}
	if (out->len == first && (more != 0 || first + LIST_END_SIZE > limit))
		return more < 0 ? more : -ETOOSMALL;
	xdr_put_bool(out, false);
	xdr_put_bool(out, more == 0);
	return 0;
}

static int list(struct rpc_req *req, const struct nfs_object *object, const struct listing *listing)
{
	size_t size = MIN(XDR_UNIT + MIN(listing->max_size, MAX_RESULT), rpc_reply_room(req));
	size_t limit = req->reply.len + size;
	struct fs_dir dir;
	int err;

	if (listing->plus && object->entry->nordirplus)
		return -EOPNOTSUPP;
	/* The attributes come first, so that they are never newer than the names. */
	err = rpc_reply_reserve(req, size) ?: nfs3_put_result(req, object, 0);
	if (!err)
		err = fs_dir_open(&dir, &object->caller, object->node, listing->cookie);
	if (err)
		return err;
	xdr_put_u64(&req->reply, 0);
	err = put_entries(&req->reply, object, &dir, listing->plus, limit);
	fs_dir_close(&dir);
	return err;
}

static enum rpc_verdict readdir_either(struct rpc_req *req, bool plus)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct listing listing = { .plus = plus, .cookie = xdr_get_u64(&req->args) };
	size_t start = req->reply.len;
	struct nfs_object object;
	int err;

	xdr_get_u64(&req->args); /* the verifier */
	if (plus)
		xdr_get_u32(&req->args); /* dircount, a hint */
	listing.max_size = xdr_get_u32(&req->args);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve(req, handle, &object) ?: list(req, &object, &listing);
	return err ? nfs3_fail(req, start, &object, err) : nfs3_finish(&object, 0);
}

enum rpc_verdict nfs3_readdir(struct rpc_req *req)
{
	return readdir_either(req, false);
}

enum rpc_verdict nfs3_readdirplus(struct rpc_req *req)
{
	return readdir_either(req, true);
}
