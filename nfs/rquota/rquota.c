/*
 * The remote quota protocol: Sun's version 1, and version 2, in which Linux added groups. Quotas
 * can be read and not set.
 *
 * quota(1) runs as its user and so calls from an unreserved port, which "insecure" or the setting
 * insecure_quota must allow. Root's right to ask about others always needs a reserved one.
 */
#include "nfs/base/settings.h"
#include "nfs/common/access.h"
#include "nfs/fs/quota.h"
#include "nfs/programs.h"
#include "rpc/proto/dispatch.h"

enum {
	MAX_PATH = 1024,
	GROUP_QUOTA = 1,
	SMALLEST_BLOCK = 1024,
	LARGEST_BLOCK = 1 << 30,
};

enum rquota_status {
	RQUOTA_OK = 1,
	RQUOTA_NONE = 2,
	RQUOTA_EPERM = 3,
};

static void put_count(struct xdr_out *out, uint64_t count, uint32_t unit)
{
	xdr_put_u32(out, (uint32_t)MIN(count / unit + (count % unit != 0), UINT32_MAX));
}

static void put_use(struct xdr_out *out, const struct fs_quota_use *use, uint32_t unit)
{
	put_count(out, use->hard_limit, unit);
	put_count(out, use->soft_limit, unit);
	put_count(out, use->used, unit);
}

/* Negative once it has run out. */
static void put_time_left(struct xdr_out *out, const struct fs_quota_use *use)
{
	xdr_put_u32(out, use->grace_ends ? (uint32_t)(use->grace_ends - time(NULL)) : 0);
}

static void put_quota(struct xdr_out *out, const struct fs_quota *quota)
{
	const struct fs_quota_use *bytes = &quota->bytes;
	uint64_t largest = MAX(bytes->used, MAX(bytes->soft_limit, bytes->hard_limit));
	uint32_t block = SMALLEST_BLOCK;

	/* Counts have 32 bits, so beyond 4 TiB the blocks must grow. */
	while (largest / block >= UINT32_MAX && block < LARGEST_BLOCK)
		block *= 2;
	xdr_put_u32(out, block);
	xdr_put_bool(out, true); /* active */
	put_use(out, bytes, block);
	put_use(out, &quota->files, 1);
	put_time_left(out, bytes);
	put_time_left(out, &quota->files);
}

static int get_quota(const struct rpc_req *req, const struct nfs_object *object, uint32_t type,
		     uint32_t id, struct fs_quota *quota)
{
	const struct fs_cred *cred = &object->caller.cred;

	if (type > GROUP_QUOTA)
		return -ESRCH;
	if (cred->uid == 0 && id != 0 && !req->peer->reserved_port)
		return -EPERM;
	return fs_quota_get(&object->caller, object->node, type == GROUP_QUOTA, id, quota);
}

/* The protocol cannot say "try again", and RQUOTA_NONE would tell the user that it has no quota. */
static bool is_server_fault(int err)
{
	return err == -EAGAIN || err == -EIO || err == -ENOMEM || err == -EMFILE || err == -ENFILE;
}

static enum rpc_verdict rquota_get(struct rpc_req *req)
{
	struct slice path = xdr_get_opaque(&req->args, MAX_PATH);
	uint32_t type = req->version == 1 ? 0 : xdr_get_u32(&req->args);
	uint32_t id = xdr_get_u32(&req->args);
	enum nfs_rules rules = nfs_settings.insecure_quota ? NFS_RULE_ANY_PORT : NFS_RULES_PLAIN;
	struct nfs_object object;
	struct fs_quota quota = { 0 };
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	err = mount_resolve(req, path, rules, &object) ?: get_quota(req, &object, type, id, &quota);
	nfs_object_put(&object);
	if (err == -EPARKED)
		return RPC_DEFER;
	if (is_server_fault(err))
		return RPC_SYSTEM_ERR;

	if (err == -EPERM || err == -EACCES || err == -EWRONGSEC) {
		xdr_put_u32(&req->reply, RQUOTA_EPERM);
	} else if (err) {
		xdr_put_u32(&req->reply, RQUOTA_NONE);
	} else {
		xdr_put_u32(&req->reply, RQUOTA_OK);
		put_quota(&req->reply, &quota);
	}
	return RPC_REPLY;
}

void rquota_start(void)
{
	static const struct rpc_proc procs[] = {
		{ "null", rpc_null, 0 },
		{ "getquota", rquota_get, 0 },
		{ "getactivequota", rquota_get, 0 },
	};
	static const struct rpc_program programs[] = {
		{ "rquota1", RQUOTA_PROGRAM, 1, procs, .nprocs = ARRAY_SIZE(procs) },
		{ "rquota2", RQUOTA_PROGRAM, 2, procs, .nprocs = ARRAY_SIZE(procs) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		rpc_program_add(&programs[i]);
}
