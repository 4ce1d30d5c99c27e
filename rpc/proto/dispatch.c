/* From a call's bytes to its handler, and from the handler's verdict to a reply. RFC 5531. */
#include "rpc/proto/dispatch.h"

#include "rpc/proto/auth.h"
#include "rpc/proto/drc.h"
#include "rpc/sched/io_limiter.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "rpc/upcall/upcall.h"

static const struct rpc_program *programs[RPC_MAX_PROGRAMS];
static unsigned int program_count;
static bool (*reply_handler)(struct rpc_req *req);

void rpc_set_reply_handler(bool (*handler)(struct rpc_req *req))
{
	reply_handler = handler;
}

void rpc_program_add(const struct rpc_program *program)
{
	assert(program_count < RPC_MAX_PROGRAMS && program->nprocs <= RPC_MAX_PROCS);
	programs[program_count++] = program;
}

const struct rpc_program *rpc_program_at(unsigned int index)
{
	return index < program_count ? programs[index] : NULL;
}

enum rpc_verdict rpc_null(struct rpc_req *req)
{
	return RPC_REPLY;
}

static void start_reply(struct rpc_req *req, enum rpc_reply_stat stat)
{
	rpc_reply_truncate(req, 0);
	xdr_put_u32(&req->reply, req->xid);
	xdr_put_u32(&req->reply, RPC_MSG_REPLY);
	xdr_put_u32(&req->reply, stat);
	req->answered = true;
}

static void accept_call(struct rpc_req *req, enum rpc_accept_stat stat)
{
	start_reply(req, RPC_MSG_ACCEPTED);
	if (req->auth && req->auth->put_verifier)
		req->auth->put_verifier(req);
	else
		rpc_put_null_verifier(req);
	xdr_put_u32(&req->reply, stat);
	req->rejected = stat != RPC_ACCEPT_SUCCESS;
}

static void deny_call(struct rpc_req *req, enum rpc_reject_stat stat, uint32_t detail)
{
	start_reply(req, RPC_MSG_DENIED);
	xdr_put_u32(&req->reply, stat);
	xdr_put_u32(&req->reply, detail);
	req->rejected = true;
}

/* Sets req->program, or else encodes the refusal. */
static bool find_program(struct rpc_req *req, uint32_t number)
{
	bool datagram = req->xprt->ops->flags & XPRT_DATAGRAM;
	uint32_t lowest = UINT32_MAX, highest = 0;

	for (unsigned int i = 0; i < program_count; i++) {
		const struct rpc_program *program = programs[i];

		if (program->number != number || (datagram && program->needs_stream) ||
		    (program->not_under_tls && req->peer->xprtsec != XPRTSEC_NONE))
			continue;
		if (program->version != req->version) {
			lowest = MIN(lowest, program->version);
			highest = MAX(highest, program->version);
		} else if (req->procedure >= program->nprocs ||
			   !program->procs[req->procedure].handler) {
			accept_call(req, RPC_ACCEPT_PROC_UNAVAIL);
			return false;
		} else {
			req->program = program;
			req->program_index = i;
			req->proc = &program->procs[req->procedure];
			ACTIVITY_NOTE(req, program, program->name);
			ACTIVITY_NOTE(req, operation, req->proc->name);
			req->changes = req->proc->flags & RPC_PROC_CACHED;
			return true;
		}
	}
	if (lowest > highest) {
		accept_call(req, RPC_ACCEPT_PROG_UNAVAIL);
		return false;
	}
	accept_call(req, RPC_ACCEPT_PROG_MISMATCH);
	xdr_put_u32(&req->reply, lowest);
	xdr_put_u32(&req->reply, highest);
	return false;
}

/* Returns whether there is a handler to run. If not, any refusal has been encoded. */
static bool decode_call(struct rpc_req *req)
{
	struct xdr_in *in = &req->args;
	uint32_t type, rpc_version, number, auth_stat;

	*in = xdr_in_make(req->call);
	req->xid = xdr_get_u32(in);
	type = xdr_get_u32(in);
	if (in->bad || type != RPC_MSG_CALL) {
		req->rejected = in->bad || type != RPC_MSG_REPLY || !reply_handler(req);
		return false;
	}
	rpc_version = xdr_get_u32(in);
	if (!in->bad && rpc_version != RPC_PROTOCOL_VERSION) {
		deny_call(req, RPC_REJECT_MISMATCH, RPC_PROTOCOL_VERSION);
		xdr_put_u32(&req->reply, RPC_PROTOCOL_VERSION);
		return false;
	}
	number = xdr_get_u32(in);
	req->version = xdr_get_u32(in);
	req->procedure = xdr_get_u32(in);
	if (in->bad) {
		accept_call(req, RPC_ACCEPT_GARBAGE_ARGS);
		return false;
	}
	auth_stat = rpc_authenticate(req);
	if (auth_stat != RPC_AUTH_OK) {
		deny_call(req, RPC_REJECT_AUTH_ERROR, auth_stat);
		req->answered = auth_stat != RPC_AUTH_DISCARD;
		return false;
	}
	if (!find_program(req, number))
		return false;

	accept_call(req, RPC_ACCEPT_SUCCESS);
	if (req->auth->unwrap && !req->auth->unwrap(req)) {
		accept_call(req, RPC_ACCEPT_GARBAGE_ARGS);
		return false;
	}
	req->all_args = xdr_rest(in);
	req->results_offset = req->reply.len;
	return true;
}

static enum rpc_verdict run_handler(struct rpc_req *req)
{
	const struct rpc_proc *proc = req->proc;
	enum rpc_verdict verdict;

	if (!(proc->flags & RPC_PROC_RESUMES)) {
		if (unlikely(req->runs > 1)) {
			req->args = xdr_in_make(req->all_args);
			rpc_reply_truncate(req, req->results_offset);
		}
		if (proc->flags & RPC_PROC_CACHED &&
		    !drc_begin(req, proc->flags & RPC_PROC_BULK, &verdict))
			return verdict;
		if (rpc_req_force_park(req))
			return RPC_DEFER;
	}
	return proc->handler(req);
}

static void conclude(struct rpc_req *req, enum rpc_verdict verdict)
{
	if (verdict == RPC_REPLY && !rpc_reply_fits(req))
		verdict = RPC_SYSTEM_ERR;
	if (verdict == RPC_REPLY && req->program->has_status &&
	    req->reply.len > req->results_offset)
		req->status = load_be32(req->reply.base + req->results_offset);
	if (req->drc)
		drc_end(req, verdict == RPC_REPLY);
	if (req->cleanup)
		req->cleanup(req);
	if (req->pins || req->awaited_pins)
		upcall_unpin(req);

	if (verdict == RPC_GARBAGE)
		accept_call(req, RPC_ACCEPT_GARBAGE_ARGS);
	else if (verdict == RPC_SYSTEM_ERR)
		accept_call(req, RPC_ACCEPT_SYSTEM_ERR);
	else if (verdict == RPC_TOO_WEAK)
		deny_call(req, RPC_REJECT_AUTH_ERROR, RPC_AUTH_TOOWEAK);
	else if (verdict == RPC_DROP)
		req->answered = false;
}

bool rpc_dispatch(struct rpc_req *req)
{
	if (req->runs++ > 0 || decode_call(req)) {
		enum rpc_verdict verdict = run_handler(req);

		io_limiter_leave();
		if (verdict == RPC_DEFER)
			return false;
		conclude(req, verdict);
	}
	if (req->auth && req->auth->wrap)
		req->auth->wrap(req);
	return true;
}
