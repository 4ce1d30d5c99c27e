#include "rpc/stats/trace.h"

#include <stdio.h>

#include "rpc/proto/dispatch.h"
#include "rpc/util/log.h"

struct feed rpc_trace_feed = FEED_INIT;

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

static void log_call(const struct rpc_req *req, const struct call_info *call)
{
	const char *transport = xprt_kind_name(call->transport);
	const char *outcome = call->outcome ?: "answered";

	if (!req->program) {
		log_debug("%s %s: xid %#010x reached no procedure: %s", transport,
			  addr_endpoint(&call->client).text, call->xid, outcome);
		return;
	}
	log_debug("%s %s: xid %#010x %s %s %s: %s in %jd us, %u waits, %zu bytes in, %zu out",
		  transport, addr_endpoint(&call->client).text, call->xid, req->program->name,
		  req->proc->name, describe_caller(&req->cred).text, outcome,
		  (intmax_t)call->total_ns / 1000, req->runs - 1, call->bytes_in, call->bytes_out);
}

static void trace_call(struct loop_observer *observer, const struct rpc_req *req, size_t bytes_out)
{
	struct rpc_trace_record record;

	if (log_level() < LOG_DEBUG && !feed_is_followed(&rpc_trace_feed))
		return;
	record.call = call_info_ended(req, bytes_out);
	clock_gettime(CLOCK_REALTIME, &record.ended_at);
	if (log_level() >= LOG_DEBUG)
		log_call(req, &record.call);
	if (feed_is_followed(&rpc_trace_feed))
		feed_publish(&rpc_trace_feed, slice_make(&record, sizeof(record)));
}

int rpc_trace_start(void)
{
	return rpc_observe_calls(trace_call);
}
