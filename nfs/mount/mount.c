/* The MOUNT protocol, version 3: RFC 1813, appendix I. */
#include "nfs/base/settings.h"
#include "nfs/common/access.h"
#include "nfs/common/status.h"
#include "nfs/mount/mount_list.h"
#include "nfs/programs.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/util/log.h"

enum {
	MOUNT_PATH_MAX = 1024,
	MOUNT_NAME_MAX = 255,
};

/* The directory that a client means, as exports_locate() gives it. */
struct mount_path {
	char text[2 * PATH_MAX];
};

static bool locate(struct rpc_req *req, struct slice bytes, struct mount_path *path)
{
	char asked[MOUNT_PATH_MAX + 1];

	if (bytes.len > MOUNT_PATH_MAX || memchr(bytes.data, 0, bytes.len))
		return false;
	*(char *)mempcpy(asked, bytes.data, bytes.len) = '\0';
	exports_locate(nfs_export_set_of(req)->table, asked, path->text);
	return true;
}

static bool get_path(struct rpc_req *req, struct mount_path *path)
{
	return locate(req, xdr_get_opaque(&req->args, MOUNT_PATH_MAX), path) && !req->args.bad;
}

static const struct nfs_export *deepest_export(const struct nfs_export_set *exports,
					       const char *path)
{
	const struct nfs_pseudo_node *pseudo;
	size_t len = strlen(path);

	while (!(pseudo = nfs_pseudo_by_path(exports, slice_make(path, len))))
		len = (size_t)((const char *)memrchr(path, '/', len) - path);
	return pseudo->exp ?: nfs_export_above(pseudo);
}

/* The deepest export around @path that admits this client; failing that, the deepest of all. */
static int choose_export(struct rpc_req *req, const char *path, enum nfs_rules rules,
			 const struct nfs_export **result)
{
	const struct nfs_export *exp = deepest_export(nfs_export_set_of(req), path);

	if (!exp) {
		nfs_log_refusal(req, rules, path, NULL, "not exported");
		return -EACCES;
	}
	for (*result = exp; exp; exp = nfs_export_above(exp->pseudo)) {
		const struct export_entry *entry;
		int err = exports_match(exp->config, req, &entry);

		if (nfs_export_is_closed(exp))
			err = 0; /* to be refused there */
		if (err != -EACCES) {
			*result = exp;
			return err;
		}
	}
	return 0;
}

static int open_path(struct rpc_req *req, const char *path, enum nfs_rules rules,
		     struct nfs_object *object)
{
	const struct nfs_export *exp;
	struct fs_node *root;
	const char *rest;
	int err;

	err = choose_export(req, path, rules, &exp) ?: nfs_resolve_root(req, exp, rules, object);
	if (err)
		return err;
	rest = path + exp->pseudo->path.len;
	if (!rest[0] || !rest[1])
		return 0;

	root = object->node;
	object->node = NULL;
	err = fs_lookup_path(root, rest + 1, object->entry->crossmnt, &object->node);
	fs_node_put(root);
	if (err)
		nfs_log_refusal(req, rules, path, object->entry,
				err == -EXDEV
					? "it leads out of the export's file system or directory"
					: strerror(-err));
	return err;
}

int mount_resolve(struct rpc_req *req, struct slice bytes, enum nfs_rules rules,
		  struct nfs_object *object)
{
	struct mount_path path;

	object->node = NULL;
	return locate(req, bytes, &path) ? open_path(req, path.text, rules, object) : -EINVAL;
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

static enum rpc_verdict mount_mnt(struct rpc_req *req)
{
	struct nfs_object object = { 0 };
	struct mount_path path;
	int err;

	if (!get_path(req, &path))
		return RPC_GARBAGE;
	err = open_path(req, path.text, NFS_RULE_MOUNTING, &object);
	if (err == -EPARKED)
		return RPC_DEFER;
	xdr_put_u32(&req->reply, mount_status(err));
	if (err)
		return RPC_REPLY;

	xdr_put_opaque(&req->reply, fs_handle_bytes(&fs_info(object.node)->handle));
	xdr_put_u32(&req->reply, object.entry->nflavors);
	for (unsigned int i = 0; i < object.entry->nflavors; i++)
		xdr_put_u32(&req->reply, object.entry->flavors[i].flavor);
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

/* Most lists are short, so the largest buffer is reserved only after the smallest has overflowed.
 */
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

void mount_start(void)
{
	static const struct rpc_proc procs[] = {
		{ "null", rpc_null, 0 },	 { "mnt", mount_mnt, 0 },
		{ "dump", mount_dump, 0 },	 { "umnt", mount_umnt, 0 },
		{ "umntall", mount_umntall, 0 }, { "export", mount_export, 0 },
	};
	static const struct rpc_program program = {
		.name = "mount3",
		.number = MOUNT_PROGRAM,
		.version = 3,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
	};

	rpc_program_add(&program);
}
