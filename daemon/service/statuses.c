#include "daemon/service/statuses.h"

#include "nfs/common/status.h"
#include "nfs/v4/proto.h"
#include "rpc/stats/call_info.h"

/* The codes lie in two runs: those that follow errno, and those from 10001 on. */
#define SLOT(status) ((uint32_t)(status) < SECOND_RUN ? (status) : RUN_LENGTH + (status)-SECOND_RUN)
#define COMMON(name) [SLOT(NFSERR_##name)] = #name
#define V4(name)     [SLOT(NFS4ERR_##name)] = #name

enum {
	RUN_LENGTH = 128,
	SECOND_RUN = 10000,
	SLOTS = 2 * RUN_LENGTH,
};

/* clang-format off */
static const char *const names[SLOTS] = {
	[NFS_OK] = "OK", COMMON(PERM), COMMON(NOENT), COMMON(IO), COMMON(NXIO), COMMON(ACCES),
	COMMON(EXIST), COMMON(XDEV), COMMON(NOTDIR), COMMON(ISDIR), COMMON(INVAL), COMMON(FBIG),
	COMMON(NOSPC), COMMON(ROFS), COMMON(MLINK), COMMON(NAMETOOLONG), COMMON(NOTEMPTY),
	COMMON(DQUOT), COMMON(STALE), COMMON(BADHANDLE), COMMON(NOT_SYNC), COMMON(BAD_COOKIE),
	COMMON(NOTSUPP), COMMON(TOOSMALL), COMMON(SERVERFAULT), COMMON(BADTYPE), COMMON(DELAY),
	V4(SAME), V4(DENIED), V4(EXPIRED), V4(LOCKED), V4(GRACE), V4(FHEXPIRED), V4(SHARE_DENIED),
	V4(WRONGSEC), V4(CLID_INUSE), V4(RESOURCE), V4(MOVED), V4(NOFILEHANDLE),
	V4(MINOR_VERS_MISMATCH), V4(STALE_CLIENTID), V4(STALE_STATEID), V4(OLD_STATEID),
	V4(BAD_STATEID), V4(BAD_SEQID), V4(NOT_SAME), V4(LOCK_RANGE), V4(SYMLINK), V4(RESTOREFH),
	V4(LEASE_MOVED), V4(ATTRNOTSUPP), V4(NO_GRACE), V4(RECLAIM_BAD), V4(RECLAIM_CONFLICT),
	V4(BADXDR), V4(LOCKS_HELD), V4(OPENMODE), V4(BADOWNER), V4(BADCHAR), V4(BADNAME),
	V4(BAD_RANGE), V4(LOCK_NOTSUPP), V4(OP_ILLEGAL), V4(DEADLOCK), V4(FILE_OPEN),
	V4(ADMIN_REVOKED), V4(CB_PATH_DOWN), V4(BADIOMODE), V4(BADLAYOUT), V4(BAD_SESSION_DIGEST),
	V4(BADSESSION), V4(BADSLOT), V4(COMPLETE_ALREADY), V4(CONN_NOT_BOUND_TO_SESSION),
	V4(DELEG_ALREADY_WANTED), V4(BACK_CHAN_BUSY), V4(LAYOUTTRYLATER), V4(LAYOUTUNAVAILABLE),
	V4(NOMATCHING_LAYOUT), V4(RECALLCONFLICT), V4(UNKNOWN_LAYOUTTYPE), V4(SEQ_MISORDERED),
	V4(SEQUENCE_POS), V4(REQ_TOO_BIG), V4(REP_TOO_BIG), V4(REP_TOO_BIG_TO_CACHE),
	V4(RETRY_UNCACHED_REP), V4(UNSAFE_COMPOUND), V4(TOO_MANY_OPS), V4(OP_NOT_IN_SESSION),
	V4(HASH_ALG_UNSUPP), V4(CLIENTID_BUSY), V4(PNFS_IO_HOLE), V4(SEQ_FALSE_RETRY),
	V4(BAD_HIGH_SLOT), V4(DEADSESSION), V4(ENCR_ALG_UNSUPP), V4(PNFS_NO_LAYOUT),
	V4(NOT_ONLY_OP), V4(WRONG_CRED), V4(WRONG_TYPE), V4(DIRDELEG_UNAVAIL), V4(REJECT_DELEG),
	V4(RETURNCONFLICT), V4(DELEG_REVOKED), V4(PARTNER_NOTSUPP), V4(PARTNER_NO_AUTH),
	V4(UNION_NOTSUPP), V4(OFFLOAD_DENIED), V4(WRONG_LFS), V4(BADLABEL), V4(OFFLOAD_NO_REQS),
	V4(NOXATTR), V4(XATTR2BIG),
};
/* clang-format on */

static struct loop_errors {
	counter_t counts[SLOTS];
} * errors;

static bool has_name(uint32_t status)
{
	return SLOT(status) < SLOTS && names[SLOT(status)];
}

const char *status_name(uint32_t status)
{
	return has_name(status) ? names[SLOT(status)] : "UNKNOWN";
}

static void count_error(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	if (unlikely(req->status) && has_name(req->status))
		counter_add(&errors[rpc_req_loop_index(req)].counts[SLOT(req->status)], 1);
}

int error_counts_start(void)
{
	errors = alloc_cacheline(rpc_loop_count() * sizeof(*errors));
	return errors ? rpc_observe_calls(count_error) : -ENOMEM;
}

void error_counts_each(void (*visit)(const char *status, uint64_t count, void *arg), void *arg)
{
	for (size_t slot = 1; slot < SLOTS; slot++) {
		uint64_t count = 0;

		for (unsigned int i = 0; errors && i < rpc_loop_count(); i++)
			count += errors[i].counts[slot];
		if (names[slot])
			visit(names[slot], count, arg);
	}
}
