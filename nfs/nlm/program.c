/*
 * The procedures. Each decodes, resolves its file, checks the caller, and only then changes
 * anything. A _MSG procedure is its plain one, with the results sent as a call of their own.
 */
#include "nfs/base/settings.h"
#include "nfs/nlm/dial.h"
#include "nfs/nlm/private.h"
#include "nfs/state/grace.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"

enum {
	SHARE_READ = 1,
	SHARE_WRITE = 2,
	RESULTS_FIXED_SIZE = 12 * XDR_UNIT,
};

/* One request, from its arguments to its results. */
struct nlm_call {
	struct rpc_req *req;
	enum nlm_procedure procedure; /* never a _MSG */
	struct nlm_args args;
	struct nfs_object file;
	struct nlm_host *host;	       /* open, or NULL */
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
		args->share_deny = xdr_get_bounded(in, SHARE_READ | SHARE_WRITE);
		args->share_access = xdr_get_bounded(in, SHARE_READ | SHARE_WRITE);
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
	return err;
}

static void open_host(struct nlm_call *call, bool create)
{
	call->host = nlm_host_open(call->req, call->args.caller_name, create);
	/* Any number will do for a host that has nothing. */
	call->args.owner.client = call->host ? call->host->number : 0;
	call->args.owner.host = call->host ? call->host->machine : NULL;
}

static enum nlm_status test(struct nlm_call *call)
{
	const struct nlm_args *args = &call->args;
	int err = authorise(call, args->range.exclusive);

	if (err)
		return nlm_status_from_errno(err);
	if (grace_active())
		return NLM4_DENIED_GRACE_PERIOD;
	open_host(call, false);
	return nlm_status_from_errno(
		lock_test(call->file.node, &args->owner, &args->range, &call->conflict));
}

/* What comes before a lock or a share. NLM4_GRANTED leaves the host open. */
static enum nlm_status admit(struct nlm_call *call, bool exclusive)
{
	bool reclaim = call->args.reclaim;
	int err = authorise(call, exclusive);

	if (!err && exclusive && call->file.caller.read_only)
		err = -EROFS;
	if (err)
		return nlm_status_from_errno(err);
	if (!reclaim && grace_active())
		return NLM4_DENIED_GRACE_PERIOD;

	open_host(call, true);
	if (!call->host)
		return NLM4_DENIED_NOLOCKS;
	if (reclaim && !(grace_allows_reclaim() && call->host->may_reclaim))
		return NLM4_DENIED;
	/* An unexport that came since the handle was resolved has already been past this host. */
	return fs_export_retired(call->file.exp->fs) ? NLM4_STALE_FH : NLM4_GRANTED;
}

static enum nlm_status lock(struct nlm_call *call)
{
	struct nlm_args *args = &call->args;
	enum nlm_status status = admit(call, args->range.exclusive);

	if (status != NLM4_GRANTED)
		return status;
	if (call->procedure == NLM_LOCK) {
		nlm_host_note_state(call->host, args->state);
		if (nlm_host_record(call->host))
			return NLM4_DENIED_NOLOCKS;
	}
	/* A host that is not monitored takes no calls either. */
	args->block = args->block && call->procedure == NLM_LOCK && !args->reclaim;
	return nlm_lock(call->host, call->file.node, args);
}

/* Letting go needs no permission on the file, which may have changed since. */
static enum nlm_status run(struct nlm_call *call)
{
	const struct nlm_args *args = &call->args;
	struct fs_node *node = call->file.node;

	switch (call->procedure) {
	case NLM_TEST:
		return test(call);
	case NLM_LOCK:
	case NLM_NM_LOCK:
		return lock(call);
	case NLM_SHARE:
		return admit(call, args->share_access & SHARE_WRITE)
			       ?: nlm_share(call->host, node, args);
	case NLM_CANCEL:
		open_host(call, false);
		return call->host ? nlm_cancel(call->host, node, args) : NLM4_DENIED;
	case NLM_UNLOCK:
		open_host(call, false);
		return call->host ? nlm_unlock(call->host, node, args) : NLM4_GRANTED;
	default:
		open_host(call, false);
		return call->host ? nlm_unshare(call->host, node, args) : NLM4_GRANTED;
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

/* Only to someone who has had a handle from us: a datagram's source is easily forged. */
static void send_results(const struct nlm_call *call, enum nlm_status status)
{
	static const struct callout_ops ops;
	const struct rpc_req *req = call->req;
	struct callout_target target = { req->peer->addr,
					 req->peer->called,
					 NLM_PROGRAM,
					 NLM_VERSION,
					 req->xprt->ops->flags & XPRT_DATAGRAM,
					 true };
	struct callout *callout;

	if (fs_handle_check(call->args.handle))
		return;
	callout = callout_new(&ops, &target, call->procedure - NLM_TEST + NLM_TEST_RES,
			      results_size(call));
	if (callout) {
		put_results(&callout->args, call, status);
		callout_send(callout);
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
	if (err == -EPARKED)
		return RPC_DEFER;
	if (!err && call.args.range_overflows)
		err = -EFBIG;

	/* With the host still open, so that a grant cannot overtake a message that says "blocked".
	 */
	verdict = respond(&call, err ? nlm_status_from_errno(err) : run(&call));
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
	nlm_grant_answered(cookie, status);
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
	};

	dial_start();
	rpc_program_add(&program);
	return nlm_hosts_start();
}
