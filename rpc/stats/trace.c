/* Logs one line for each call that ends, while the log level is debug. */
#include "rpc/stats/trace.h"

#include <stdio.h>

#include "rpc/proto/dispatch.h"
#include "rpc/sched/loop_stats.h"
#include "rpc/util/log.h"

struct tracer {
	struct loop_observer observer;
	struct rpc_loop *loop;
	struct rpc_task task;
};

struct caller_text {
	char text[sizeof("uid 4294967295")];
};

/* A principal is not named, since its context may have gone once the reply is sealed. */
static struct caller_text describe_caller(const struct rpc_cred *cred)
{
	struct caller_text caller = { "anonymous" };

	if (rpc_is_kerberos(cred->flavor))
		snprintf(caller.text, sizeof(caller.text), "Kerberos");
	else if (cred->flavor == RPC_AUTH_SYS)
		snprintf(caller.text, sizeof(caller.text), "uid %u", cred->uid);
	return caller;
}

static const char *outcome_of(const struct rpc_req *req)
{
	if (!req->answered || req->xprt->closed)
		return "not answered";
	return req->rejected ? "rejected" : "answered";
}

static void trace_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	const char *transport;

	if (log_level() < LOG_DEBUG)
		return;
	transport = xprt_kind_name(req->xprt->ops->kind);
	if (!req->program) {
		log_debug("%s %s: xid %#010x reached no procedure: %s", transport,
			  addr_endpoint(&req->peer->addr).text, req->xid, outcome_of(req));
		return;
	}
	log_debug("%s %s: xid %#010x %s %s %s: %s in %jd us, %u waits, %zu bytes in, %zu out",
		  transport, addr_endpoint(&req->peer->addr).text, req->xid, req->program->name,
		  req->program->procs[req->procedure].name, describe_caller(&req->cred).text,
		  outcome_of(req), (intmax_t)(clock_ns() - req->arrived_ns) / 1000, req->runs - 1,
		  req->call.len, bytes_out);
}

static void attach(struct rpc_task *task)
{
	struct tracer *tracer = container_of(task, struct tracer, task);

	loop_observer_add(tracer->loop, &tracer->observer);
}

int rpc_trace_start(void)
{
	static struct tracer *tracers;

	tracers = calloc(rpc_loop_count(), sizeof(*tracers));
	if (!tracers)
		return -ENOMEM;
	for (unsigned int i = 0; i < rpc_loop_count(); i++) {
		tracers[i] = (struct tracer){ .observer.call_ended = trace_call,
					      .loop = rpc_loop_at(i) };
		rpc_loop_post(tracers[i].loop, &tracers[i].task, attach);
	}
	return 0;
}
