/* The procedures on attributes, of files and of file systems. */
#include "nfs/v3/nfs3.h"
#include "rpc/sched/xprt.h"

enum {
	FSF3_LINK = 0x01,
	FSF3_SYMLINK = 0x02,
	FSF3_HOMOGENEOUS = 0x08,
	FSF3_CANSETTIME = 0x10,

	ACCESS3_BITS = 0x3f,
	IO_MULTIPLE = 4 * KiB,
	PREFERRED_READDIR = 32 * KiB,
};

/* 3.3.1 */
enum rpc_verdict nfs3_getattr(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct nfs_object object;
	struct nfs3_post post;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve_with(req, handle, NFS_RULE_ROOT_PROBE, &object)
		      ?: fs_getattr(&object.caller, object.node, &post.attr);
	nfs3_put_status(req, err);
	if (!err) {
		nfs3_observed(&object, &post);
		nfs3_put_attr(&req->reply, &post);
	}
	return nfs3_finish(&object, err);
}

/* 3.3.2 */
enum rpc_verdict nfs3_setattr(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct timespec ctime = { 0 };
	struct nfs_object object;
	struct fs_before before;
	struct fs_sattr sattr;
	struct nfs3_post post;
	bool guarded;
	int err;

	nfs3_get_sattr(&req->args, &sattr);
	guarded = xdr_get_bool(&req->args);
	if (guarded)
		ctime = nfs3_get_time(&req->args);
	if (req->args.bad)
		return RPC_GARBAGE;

	err = nfs_resolve(req, handle, &object);
	nfs3_observe_before(&object, &before);
	if (!err && guarded) {
		err = fs_getattr(&object.caller, object.node, &post.attr);
		if (!err && !fs_attr_had_ctime(&post.attr, ctime)) {
			nfs3_observed(&object, &post);
			xdr_put_u32(&req->reply, NFSERR_NOT_SYNC);
			nfs3_put_wcc(&req->reply, 0, NULL, &post);
			return nfs3_finish(&object, 0);
		}
	}
	if (!err)
		err = fs_setattr(&object.caller, object.node, &sattr, false);
	return nfs3_finish(&object, nfs3_put_wcc_result(req, &object, &before, err));
}

/* 3.3.4 */
enum rpc_verdict nfs3_access(struct rpc_req *req)
{
	struct slice handle = nfs3_get_handle(&req->args);
	uint32_t asked = xdr_get_u32(&req->args) & ACCESS3_BITS;
	struct nfs_object object;
	int granted, err;

	if (req->args.bad)
		return RPC_GARBAGE;
	granted = nfs_resolve(req, handle, &object) ?: nfs_access_granted(&object, asked);
	err = nfs3_put_result(req, &object, MIN(granted, 0));
	if (!err)
		xdr_put_u32(&req->reply, (uint32_t)granted);
	return nfs3_finish(&object, err);
}

/* The three questions about a file system differ only in their results. */
static enum rpc_verdict describe_fs(struct rpc_req *req, enum nfs_rules rules,
				    void (*put)(struct rpc_req *req, const struct statvfs *stats,
						const struct fs_limits *limits))
{
	struct slice handle = nfs3_get_handle(&req->args);
	struct nfs_object object;
	struct fs_limits limits;
	struct statvfs stats = { 0 };
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = nfs_resolve_with(req, handle, rules, &object)
		      ?: fs_statvfs(&object.caller, object.node, &stats);
	err = nfs3_put_result(req, &object, err);
	if (!err) {
		fs_limits(object.node, &limits);
		put(req, &stats, &limits);
	}
	return nfs3_finish(&object, err);
}

static void put_fsstat(struct rpc_req *req, const struct statvfs *stats,
		       const struct fs_limits *limits)
{
	struct xdr_out *out = &req->reply;

	xdr_put_u64(out, (uint64_t)stats->f_blocks * stats->f_frsize);
	xdr_put_u64(out, (uint64_t)stats->f_bfree * stats->f_frsize);
	xdr_put_u64(out, (uint64_t)stats->f_bavail * stats->f_frsize);
	xdr_put_u64(out, stats->f_files);
	xdr_put_u64(out, stats->f_ffree);
	xdr_put_u64(out, stats->f_favail);
	xdr_put_u32(out, 0); /* invarsec */
}

static void put_fsinfo(struct rpc_req *req, const struct statvfs *stats,
		       const struct fs_limits *limits)
{
	uint32_t max_io = (uint32_t)req->xprt->ops->max_payload;
	struct xdr_out *out = &req->reply;

	/* The largest size, the preferred size and their unit: for reads, and for writes. */
	for (int direction = 0; direction < 2; direction++) {
		xdr_put_u32(out, max_io);
		xdr_put_u32(out, max_io);
		xdr_put_u32(out, IO_MULTIPLE);
	}
	xdr_put_u32(out, PREFERRED_READDIR);
	xdr_put_u64(out, limits->max_size);
	xdr_put_u32(out, 0); /* time_delta: one nanosecond */
	xdr_put_u32(out, 1);
	xdr_put_u32(out, FSF3_LINK | FSF3_SYMLINK | FSF3_HOMOGENEOUS | FSF3_CANSETTIME);
}

static void put_pathconf(struct rpc_req *req, const struct statvfs *stats,
			 const struct fs_limits *limits)
{
	struct xdr_out *out = &req->reply;

	xdr_put_u32(out, limits->max_links);
	xdr_put_u32(out, limits->max_name);
	xdr_put_bool(out, true);  /* no_trunc */
	xdr_put_bool(out, true);  /* chown_restricted */
	xdr_put_bool(out, false); /* case_insensitive */
	xdr_put_bool(out, true);  /* case_preserving */
}

/* 3.3.18 */
enum rpc_verdict nfs3_fsstat(struct rpc_req *req)
{
	return describe_fs(req, NFS_RULES_PLAIN, put_fsstat);
}

/* 3.3.19 */
enum rpc_verdict nfs3_fsinfo(struct rpc_req *req)
{
	return describe_fs(req, NFS_RULE_ROOT_PROBE, put_fsinfo);
}

/* 3.3.20 */
enum rpc_verdict nfs3_pathconf(struct rpc_req *req)
{
	return describe_fs(req, NFS_RULES_PLAIN, put_pathconf);
}
