/*
 * The procedures. Each decodes, resolves its file, checks the caller, and only then changes
 * anything, so one that is parked runs again from the top. A _MSG procedure is its plain one, with
 * the results sent as a call of their own.
 */
#include "nfs/base/settings.h"
#include "nfs/base/statedir.h"
#include "nfs/fs/delegation.h"
#include "nfs/nlm/private.h"
#include "nfs/state/shares.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"

enum {
	RESULTS_FIXED_SIZE = 12 * XDR_UNIT,
};

/* One request, from its arguments to its results. */
struct nlm_call {
	struct rpc_req *req;
	enum nlm_procedure procedure; /* never a _MSG */
	struct nlm_args args;
	struct nfs_object file;
	bool reclaims_imported; /* what it had from the kernel's server, which is not on its record
				 */
	struct nlm_host *host;	/* open, or NULL */
	struct lock_conflict conflict; /* of a TEST */
};

static void get_names(struct xdr_in *in, struct nlm_args *args)
{
	args->caller_name = xdr_get_opaque(in, NLM_MAX_NAME);
	args->handle = xdr_get_opaque(in, NLM_MAX_NETOBJ);
	args->owner.protocol = LOCK_NLM;
	args->owner.name = xdr_get_opaque(in, NLM_MAX_NETOBJ);
}

static void get_lock(struct xdr_in *in, struct nlm_args *args)
{
	uint64_t len;

	get_names(in, args);
	args->owner.pid = xdr_get_u32(in);
	args->range.first = xdr_get_u64(in);
	len = xdr_get_u64(in);
	args->range.last = UINT64_MAX;
	args->range_overflows =
		len && __builtin_add_overflow(args->range.first, len - 1, &args->range.last);
}

static void get_args(struct xdr_in *in, enum nlm_procedure procedure, struct nlm_args *args)
{
	bool locking = procedure == NLM_LOCK || procedure == NLM_NM_LOCK;

	args->cookie = xdr_get_opaque(in, NLM_MAX_NETOBJ);
	if (procedure == NLM_SHARE || procedure == NLM_UNSHARE) {
		get_names(in, args);
		args->share_deny = xdr_get_bounded(in, SHARE_BOTH);
		args->share_access = xdr_get_bounded(in, SHARE_BOTH);
		args->reclaim = xdr_get_bool(in);
		return;
	}
	if (locking || procedure == NLM_CANCEL)
		args->block = xdr_get_bool(in);
	if (procedure != NLM_UNLOCK)
		args->range.exclusive = xdr_get_bool(in);
	get_lock(in, args);
	if (locking) {
		args->reclaim = xdr_get_bool(in);
		args->state = xdr_get_u32(in);
	}
}

/*
 * As in the kernel's server, whoever may read a file may lock it either way: clients send flock()
 * as a byte-range lock, and that needs no descriptor open for writing.
 */
static int authorise(const struct nlm_call *call, bool exclusive)
{
	const struct nfs_object *file = &call->file;
	struct fs_attr attr;
	int err = fs_authorise_io(&file->caller, file->node, R_OK, file->entry->insecure_locks,
				  &attr);

	if (err == -EACCES && exclusive)
		err = fs_authorise_io(&file->caller, file->node, W_OK, false, &attr) ? err : 0;
	/* A holder of a read delegation takes shared locks without telling the server. */
	if (!err && (exclusive || call->args.share_deny & SHARE_READ))
		err = fs_recall_conflicts(&file->caller, file->node, W_OK);
	return err;
}

static bool is_datagram(const struct rpc_req *req)
{
	return req->xprt->ops->flags & XPRT_DATAGRAM;
}

static bool open_host(struct nlm_call *call, enum nlm_if_absent if_absent)
{
	struct nlm_host *host = nlm_host_open(call->req->peer, call->args.caller_name, if_absent);

	if (!host)
		return false;
	host->datagram = is_datagram(call->req);
	host->used_at = clock_ms();
	call->host = host;
	call->args.owner.client = host->number;
	call->args.owner.host = host->quota;
	return true;
}

static int test(struct nlm_call *call)
{
	struct nlm_args *args = &call->args;
	int err = authorise(call, args->range.exclusive);

	if (err)
		return err;
	if (grace_holds_back(call->file.node, held_against_lock(args->range.exclusive)))
		return -EAGAIN;
	args->owner.client = nlm_host_number(call->req->peer, args->caller_name);
	return lock_probe(call->file.node, &args->owner, &args->range, &call->req->waiter,
			  &call->conflict);
}

/* The checks that come before a lock or a share. Success leaves the host open. */
static int admit(struct nlm_call *call, bool exclusive, bool held_back)
{
	int err = authorise(call, exclusive);

	if (err)
		return err;
	if (exclusive && call->file.caller.read_only)
		return -EROFS;
	if (held_back && !call->args.reclaim)
		return -EAGAIN;
	call->reclaims_imported = call->args.reclaim &&
				  nlm_address_may_reclaim(&call->req->peer->addr, call->file.node);
	return open_host(call, NLM_CREATE) ? 0 : -ENOLCK;
}

/* New state goes on record, and what is reclaimed must be there. */
static int record(struct nlm_call *call, struct holding holding)
{
	struct nlm_host *host = call->host;
	int err = 0;

	if (!call->args.reclaim || call->reclaims_imported)
		err = nlm_host_record(host, holding, &call->req->waiter);
	else if (!file_list_allows_reclaim(host->files, call->file.node, holding.kind))
		return -EBUSY;
	if (!err)
		host->reclaim_pending = false;
	return !err || err == -EPARKED || err == -EAGAIN ? err : -ENOLCK;
}

/* A client that hears of the restart late reclaims the locks that it has taken since, too. */
static bool is_held_already(const struct nlm_call *call)
{
	struct nlm_lockowner *lockowner =
		nlm_lockowner_find(call->host, call->file.node, &call->args.owner);

	return lockowner && lock_holder_covers(lockowner->holder, &call->args.range);
}

static int lock(struct nlm_call *call)
{
	struct nlm_args *args = &call->args;
	struct fs_node *node = call->file.node;
	bool monitored = call->procedure == NLM_LOCK, exclusive = args->range.exclusive;
	int err = admit(call, exclusive, grace_holds_back(node, held_against_lock(exclusive)));

	if (err || (args->reclaim && is_held_already(call)))
		return err;
	if (monitored || args->reclaim)
		err = record(call, holding_of(node, HELD_LOCKS,
					      lock_digest(node, &args->owner, &args->range)));
	/* A host that is not monitored has no state number, and takes no calls. */
	args->state = monitored ? args->state : 0;
	args->block = args->block && monitored && !args->reclaim;
	return err ?: nlm_lock(call->host, node, args, &call->req->waiter);
}

static int share(struct nlm_call *call)
{
	const struct nlm_args *args = &call->args;
	struct fs_node *node = call->file.node;
	int err = admit(call, args->share_access & SHARE_WRITE,
			grace_holds_back_open(node, args->share_access, args->share_deny));

	err = err ?: record(call, holding_of(node, HELD_SHARES, 0));
	return err ?: nlm_share(call->host, node, args, &call->req->waiter);
}

/* Letting go needs no permission on the file, which may have changed since. */
static int run(struct nlm_call *call)
{
	const struct nlm_args *args = &call->args;
	struct waiter *waiter = &call->req->waiter;
	struct fs_node *node = call->file.node;

	if (args->range_overflows)
		return -EFBIG;
	switch (call->procedure) {
	case NLM_TEST:
		return test(call);
	case NLM_LOCK:
	case NLM_NM_LOCK:
		return lock(call);
	case NLM_SHARE:
		return share(call);
	case NLM_CANCEL:
		if (!open_host(call, NLM_FAIL))
			return -EBUSY;
		return nlm_host_await_record(call->host, node, waiter)
			       ?: nlm_cancel(call->host, node, args, waiter);
	case NLM_UNLOCK:
		if (!open_host(call, NLM_FAIL))
			return 0;
		return nlm_host_await_record(call->host, node, waiter)
			       ?: nlm_unlock(call->host, node, args, waiter);
	default:
		if (open_host(call, NLM_FAIL))
			nlm_unshare(call->host, node, args);
		return 0;
	}
}

static enum nlm_status status_from_errno(int err)
{
	switch (err) {
	case 0:
		return NLM4_GRANTED;
	case -EBUSY:
		return NLM4_DENIED;
	case -ELOCKBLOCKED:
		return NLM4_BLOCKED;
	case -ENOLCK:
	case -ENOMEM:
		return NLM4_DENIED_NOLOCKS;
	case -EMFILE:
	case -ENFILE:
	case -EAGAIN: /* No other status makes a client try again. */
		return NLM4_DENIED_GRACE_PERIOD;
	case -EROFS:
		return NLM4_ROFS;
	case -ESTALE:
	case -EBADHANDLE:
		return NLM4_STALE_FH;
	case -EFBIG:
		return NLM4_FBIG;
	default:
		return NLM4_FAILED;
	}
}

static size_t results_size(const struct nlm_call *call)
{
	return RESULTS_FIXED_SIZE + call->args.cookie.len +
	       (call->procedure == NLM_TEST ? LOCK_MAX_NAME : 0);
}

static void put_results(struct xdr_out *out, const struct nlm_call *call, enum nlm_status status)
{
	const struct lock_conflict *conflict = &call->conflict;

	xdr_put_opaque(out, call->args.cookie);
	xdr_put_u32(out, status);
	if (call->procedure == NLM_SHARE || call->procedure == NLM_UNSHARE)
		xdr_put_u32(out, 0); /* sequence */
	if (call->procedure == NLM_TEST && status == NLM4_DENIED) {
		xdr_put_bool(out, conflict->range.exclusive);
		xdr_put_u32(out, conflict->owner.pid);
		xdr_put_opaque(out, conflict->owner.name);
		nlm_put_range(out, &conflict->range);
	}
}

/*
 * A datagram's source is easily forged, so results go only to someone who has had a handle from us.
 * All the callers that no export admits share one small quota.
 */
static void send_results(const struct nlm_call *call, enum nlm_status status)
{
	static const struct nlm_callback_ops ops;
	const struct rpc_peer *peer = call->req->peer;
	struct nlm_callback head = {
		.ops = &ops,
		.remote = { peer->addr, peer->called, is_datagram(call->req) },
		.program = NLM_PROGRAM,
		.version = NLM_VERSION,
		.procedure = call->procedure - NLM_TEST + NLM_TEST_RES,
		.one_way = true,
	};
	struct nlm_callback *callback;
	struct peer_quota *payer;

	if (!call->file.node && fs_handle_check(call->args.handle))
		return;
	payer = call->file.entry ? peer_quota_at(&peer->addr) : peer_quota_unlisted();
	callback = nlm_callback_new(&head, results_size(call), payer);
	peer_quota_put(payer);
	if (callback) {
		put_results(&callback->args, call, status);
		nlm_callback_send(callback);
	}
}

static enum rpc_verdict respond(struct nlm_call *call, enum nlm_status status)
{
	call->req->changed_nothing = status == NLM4_DENIED_GRACE_PERIOD;
	/* Told to try again, a reclaiming client gives its lock up. Unanswered, it does try. */
	if (call->req->changed_nothing && call->args.reclaim)
		return RPC_DROP;
	if (call->args.by_message) {
		send_results(call, status);
		return RPC_DROP;
	}
	put_results(&call->req->reply, call, status);
	return RPC_REPLY;
}

static enum rpc_verdict nlm_call(struct rpc_req *req)
{
	bool by_message = req->procedure >= NLM_TEST_MSG && req->procedure <= NLM_UNLOCK_MSG;
	struct nlm_call call = {
		.req = req,
		.procedure = by_message ? req->procedure - NLM_TEST_MSG + NLM_TEST : req->procedure,
		.args.by_message = by_message,
	};
	enum rpc_verdict verdict;
	int err;

	get_args(&req->args, call.procedure, &call.args);
	if (req->args.bad)
		return RPC_GARBAGE;
	err = rpc_reply_reserve(req, results_size(&call));
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_DROP;
	err = nfs_resolve_with(req, call.args.handle, NFS_RULE_LOCKING, &call.file);
	err = err ?: run(&call);
	if (!err && call.args.reclaim && call.host)
		file_list_note_reclaim(call.host->files);

	/* The host is still open, so a grant cannot overtake a message that says "blocked". */
	verdict = err == -EPARKED ? RPC_DEFER : respond(&call, status_from_errno(err));
	if (call.host)
		nlm_host_close(call.host);
	nfs_object_put(&call.file);
	return verdict;
}

static enum rpc_verdict nlm_granted_res(struct rpc_req *req)
{
	struct slice cookie = xdr_get_opaque(&req->args, NLM_MAX_NETOBJ);
	uint32_t status = xdr_get_u32(&req->args);

	if (req->args.bad)
		return RPC_GARBAGE;
	nlm_grant_answered(req->peer, cookie, status);
	return RPC_DROP;
}

static enum rpc_verdict nlm_free_all(struct rpc_req *req)
{
	struct slice name = xdr_get_opaque(&req->args, NLM_MAX_NAME + 1);

	xdr_get_u32(&req->args); /* a state, which such hosts do not keep */
	if (req->args.bad)
		return RPC_GARBAGE;
	nlm_host_restarted(req->peer, name, 0);
	return RPC_REPLY;
}

int nlm_start(void)
{
	/* The procedures that are left out are those that only a client receives. */
	static const struct rpc_proc procs[] = {
		[0] = { "null", rpc_null, 0 },
		[NLM_TEST] = { "test", nlm_call, 0 },
		[NLM_LOCK] = { "lock", nlm_call, RPC_PROC_CACHED },
		[NLM_CANCEL] = { "cancel", nlm_call, RPC_PROC_CACHED },
		[NLM_UNLOCK] = { "unlock", nlm_call, RPC_PROC_CACHED },
		[NLM_TEST_MSG] = { "test_msg", nlm_call, 0 },
		[NLM_LOCK_MSG] = { "lock_msg", nlm_call, 0 },
		[NLM_CANCEL_MSG] = { "cancel_msg", nlm_call, 0 },
		[NLM_UNLOCK_MSG] = { "unlock_msg", nlm_call, 0 },
		[NLM_GRANTED_RES] = { "granted_res", nlm_granted_res, 0 },
		[NLM_SHARE] = { "share", nlm_call, RPC_PROC_CACHED },
		[NLM_UNSHARE] = { "unshare", nlm_call, RPC_PROC_CACHED },
		[NLM_NM_LOCK] = { "nm_lock", nlm_call, RPC_PROC_CACHED },
		[NLM_FREE_ALL] = { "free_all", nlm_free_all, RPC_PROC_CACHED },
	};
	static const struct rpc_program program = {
		.name = "nlm4",
		.number = NLM_PROGRAM,
		.version = NLM_VERSION,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
		.not_under_tls = true,
	};

	rpc_program_add(&program);
	nlm_hosts_start();
	return statedir_is_inherited() ? 0 : nlm_records_start();
}
