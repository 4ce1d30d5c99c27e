#include "nfs/nlm/callback.h"

#include "rpc/sched/req.h"
#include "rpc/util/timer.h"

struct nlm_callback *nlm_callback_new(const struct nlm_callback *head, size_t size,
				      struct peer_quota *payer)
{
	struct nlm_callback *callback =
		peer_quota_asks(payer, RPC_CALLOUTS, 1) ? malloc(sizeof(*callback) + size) : NULL;

	if (!callback)
		return NULL;
	peer_quota_charge(payer, RPC_CALLOUTS, 1);
	*callback = *head;
	callback->payer = peer_quota_get(payer);
	callback->args = xdr_out_make(callback->bytes, size);
	addr_set_port(&callback->remote.addr, 0);
	return callback;
}

void nlm_callback_free(struct nlm_callback *callback)
{
	peer_quota_credit(callback->payer, RPC_CALLOUTS, 1);
	peer_quota_put(callback->payer);
	free(callback);
}

static bool is_wanted(void *context)
{
	struct nlm_callback *callback = context;

	return !callback->ops->wanted || callback->ops->wanted(callback);
}

static void on_retry_timer(evutil_socket_t fd, short events, void *callback)
{
	nlm_callback_send(callback);
}

static void end_try(void *context, enum rpc_outcome outcome, struct xdr_in *results)
{
	struct nlm_callback *callback = context;
	int64_t delay_ms = NLM_CALLBACK_FINISHED;

	callback->tries++;
	if (callback->ops->done)
		delay_ms = callback->ops->done(callback, outcome, results);
	if (delay_ms == NLM_CALLBACK_FINISHED ||
	    !rpc_timer_once(delay_ms, on_retry_timer, callback))
		nlm_callback_free(callback);
}

static void report_unsent(evutil_socket_t fd, short events, void *callback)
{
	end_try(callback, RPC_UNSENT, NULL);
}

void nlm_callback_send(struct nlm_callback *callback)
{
	struct rpc_call call = {
		.program = callback->program,
		.version = callback->version,
		.procedure = callback->procedure,
		.flavor = RPC_AUTH_SYS,
		.cred = rpc_root_cred(),
		.args = xdr_written(&callback->args),
		.one_way = callback->one_way,
		.wanted = is_wanted,
		.done = end_try,
		.context = callback,
	};

	assert(!callback->args.overflow);
	/* The caller may hold a mutex that done() takes, so a failure is reported by a timer. */
	if (rpc_call_out(&callback->remote, &call) && !rpc_timer_once(0, report_unsent, callback))
		nlm_callback_free(callback);
}
