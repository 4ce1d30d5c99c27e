/*
 * The MOUNT protocol: version 3 is RFC 1813, appendix I, and version 1 is RFC 1094, appendix A.
 * Version 2 adds PATHCONF.
 *
 * The older versions have room for exactly 32 bytes of handle. Boot loaders use them, and then
 * present that handle to NFSv3.
 */
#include "nfs/base/settings.h"
#include "nfs/common/status.h"
#include "nfs/mount/mount_list.h"
#include "nfs/mount/path.h"
#include "nfs/programs.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/util/log.h"

enum {
	MOUNT_NAME_MAX = 255,

	/* How many procedures each version has. */
	MOUNT1_PROCS = 7,
	MOUNT2_PROCS = 8,
	MOUNT3_PROCS = 6,
};

static bool get_path(struct rpc_req *req, struct mount_path *path)
{
	return mount_path_make(req, xdr_get_opaque(&req->args, MOUNT_PATH_MAX), path) &&
	       !req->args.bad;
}

static uint32_t mount_status(int err)
{
	enum nfs_status status = nfs_status_from_errno(err);

	switch (status) {
	case NFSERR_PERM:
	case NFSERR_XDEV:
	case NFSERR_STALE:
		return NFSERR_ACCES;
	case NFS_OK:
	case NFSERR_NOENT:
	case NFSERR_ACCES:
	case NFSERR_NOTDIR:
	case NFSERR_INVAL:
	case NFSERR_NAMETOOLONG:
	case NFSERR_NOTSUPP:
		return status;
	case NFSERR_DELAY:
		return NFSERR_SERVERFAULT;
	default:
		return NFSERR_IO;
	}
}

static void put_mountres3(struct xdr_out *out, const struct nfs_object *object)
{
	xdr_put_opaque(out, fs_handle_bytes(&fs_info(object->node)->handle));
	xdr_put_u32(out, object->entry->nflavors);
	for (unsigned int i = 0; i < object->entry->nflavors; i++)
		xdr_put_u32(out, object->entry->flavors[i].flavor);
}

static enum rpc_verdict mount_mnt(struct rpc_req *req)
{
	struct nfs_object object = { 0 };
	struct mount_path path;
	int err;

	if (!get_path(req, &path))
		return RPC_GARBAGE;
	err = mount_path_open(req, &path, NFS_RULE_MOUNTING,
			      req->version == 3 ? FS_FORM_USUAL : FS_FORM_SHORT, &object);
	if (err == -EPARKED)
		return RPC_DEFER;
	xdr_put_u32(&req->reply, mount_status(err));
	if (err)
		return RPC_REPLY;

	if (req->version == 3)
		put_mountres3(&req->reply, &object);
	else
		xdr_put_fixed(&req->reply, fs_info(object.node)->handle.bytes,
			      FS_SHORT_HANDLE_SIZE);
	nfs_object_put(&object);

	if (strlen(path.text) <= MOUNT_PATH_MAX)
		mount_list_add(addr_host(&req->peer->addr).text, path.text);
	log_limited(LOG_INFO, "authenticated mount request from %s for %s",
		    addr_endpoint(&req->peer->addr).text, path.text);
	return RPC_REPLY;
}

static enum rpc_verdict mount_umnt(struct rpc_req *req)
{
	struct mount_path path;

	if (!get_path(req, &path))
		return RPC_GARBAGE;
	mount_list_remove(addr_host(&req->peer->addr).text, path.text);
	return RPC_REPLY;
}

static enum rpc_verdict mount_umntall(struct rpc_req *req)
{
	mount_list_remove(addr_host(&req->peer->addr).text, NULL);
	return RPC_REPLY;
}

static void put_exports(struct rpc_req *req)
{
	const struct exports_table *table = nfs_export_set_of(req)->table;
	struct xdr_out *out = &req->reply;

	for (const struct export_config *config = table->exports;
	     config < table->exports + table->count; config++) {
		if (strlen(config->path) > MOUNT_PATH_MAX)
			continue;
		xdr_put_bool(out, true);
		xdr_put_string(out, config->path);
		for (unsigned int i = 0; i < config->nentries; i++) {
			const char *client = config->entries[i].client;

			xdr_put_bool(out, true);
			xdr_put_opaque(out, slice_make(client, strnlen(client, MOUNT_NAME_MAX)));
		}
		xdr_put_bool(out, false);
	}
	xdr_put_bool(out, false);
}

static void put_mounts(struct rpc_req *req)
{
	mount_list_encode(&req->reply);
}

/* Most lists are short, so a large buffer is reserved only after the small one has overflowed. */
static enum rpc_verdict reply_with_list(struct rpc_req *req, void (*put_list)(struct rpc_req *req))
{
	size_t start = req->reply.len;
	int err;

	put_list(req);
	if (!req->reply.overflow)
		return RPC_REPLY;
	rpc_reply_truncate(req, start);
	err = rpc_reply_reserve(req, rpc_reply_room(req));
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	put_list(req);
	return RPC_REPLY;
}

static enum rpc_verdict mount_dump(struct rpc_req *req)
{
	return reply_with_list(req, put_mounts);
}

static enum rpc_verdict mount_export(struct rpc_req *req)
{
	return reply_with_list(req, put_exports);
}

/* Version 2 only. The reply has no status, so a refusal is a reply with every limit 0. */
static enum rpc_verdict mount_pathconf(struct rpc_req *req)
{
	struct nfs_object object = { 0 };
	struct fs_limits limits = { 0 };
	struct xdr_out *out = &req->reply;
	struct mount_path path;
	int err;

	if (!get_path(req, &path))
		return RPC_GARBAGE;
	err = mount_path_open(req, &path, NFS_RULE_MOUNTING, FS_FORM_USUAL, &object);
	if (err == -EPARKED)
		return RPC_DEFER;
	if (!err)
		fs_limits(object.node, &limits);
	nfs_object_put(&object);

	xdr_put_u32(out, limits.max_links);
	xdr_put_u32(out, err ? 0 : MAX_CANON);
	xdr_put_u32(out, err ? 0 : MAX_INPUT);
	xdr_put_u32(out, limits.max_name);
	xdr_put_u32(out, err ? 0 : PATH_MAX);
	xdr_put_u32(out, err ? 0 : PIPE_BUF);
	xdr_put_u64(out, 0); /* pc_vdisable, and padding */
	xdr_put_u64(out, 0); /* pc_mask */
	return RPC_REPLY;
}

void mount_start(void)
{
	static const struct rpc_proc procs[] = {
		{ "null", rpc_null, 0 },	  { "mnt", mount_mnt, 0 },
		{ "dump", mount_dump, 0 },	  { "umnt", mount_umnt, 0 },
		{ "umntall", mount_umntall, 0 },  { "export", mount_export, 0 },
		{ "exportall", mount_export, 0 }, { "pathconf", mount_pathconf, 0 },
	};
	static const struct rpc_program programs[] = {
		{ .name = "mount3",
		  .number = MOUNT_PROGRAM,
		  .version = 3,
		  .procs = procs,
		  .nprocs = MOUNT3_PROCS },
		{ .name = "mount2",
		  .number = MOUNT_PROGRAM,
		  .version = 2,
		  .procs = procs,
		  .nprocs = MOUNT2_PROCS },
		{ .name = "mount1",
		  .number = MOUNT_PROGRAM,
		  .version = 1,
		  .procs = procs,
		  .nprocs = MOUNT1_PROCS },
	};

	mount_paths_start();
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		rpc_program_add(&programs[i]);
}
