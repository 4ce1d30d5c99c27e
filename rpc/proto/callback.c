/*
 * A callback has two holders, the task that sends it and its timer, and whichever of the reply
 * and the timer takes it out of the table reports the outcome.
 */
#include "rpc/proto/callback.h"

#include <pthread.h>
#include <stdlib.h>

#include "rpc/proto/wire.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	TIMEOUT_MS = 10000
};

struct callback_key {
	uint64_t connection, xid;
};

struct callback {
	struct table_node node;
	struct callback_key key;
	atomic_uint refs;
	void (*done)(void *context, struct xdr_in *results);
	void *context;

	struct rpc_task send_task;
	struct xprt *xprt; /* a reference, until it is sent */
	size_t len;
	uint8_t message[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table awaited;
static atomic_uint last_xid;

static void callback_put(struct callback *callback)
{
	if (--callback->refs == 0)
		free(callback);
}

static bool complete(struct callback_key key, struct xdr_in *results)
{
	void (*done)(void *context, struct xdr_in *results) = NULL;
	struct callback *callback;
	void *context = NULL;

	pthread_mutex_lock(&lock);
	callback = container_or_null(table_find(&awaited, TABLE_KEY(key)), struct callback, node);
	if (callback) {
		table_remove(&awaited, &callback->node);
		done = callback->done;
		context = callback->context;
	}
	pthread_mutex_unlock(&lock);
	if (done)
		done(context, results);
	return done != NULL;
}

bool callback_take_reply(struct rpc_req *req)
{
	struct xdr_in *in = &req->args;
	bool accepted = xdr_get_u32(in) == RPC_MSG_ACCEPTED;

	xdr_get_u32(in); /* the verifier */
	xdr_get_opaque(in, RPC_MAX_AUTH_BODY);
	accepted = accepted && xdr_get_u32(in) == RPC_ACCEPT_SUCCESS && !in->bad;
	return complete((struct callback_key){ req->xprt->serial, req->xid }, accepted ? in : NULL);
}

static void on_timeout(evutil_socket_t fd, short events, void *arg)
{
	struct callback *callback = arg;

	complete(callback->key, NULL);
	callback_put(callback);
}

static void send_callback(struct rpc_task *task)
{
	struct callback *callback = container_of(task, struct callback, send_task);
	struct xprt *xprt = callback->xprt;
	struct rpc_req *req = xprt->closed ? NULL : rpc_req_new(xprt);

	if (req && rpc_reply_reserve(req, callback->len) == 0) {
		req->is_callback = true;
		req->xid = (uint32_t)callback->key.xid;
		xdr_put_fixed(&req->reply, callback->message, callback->len);
		xprt_want_flush(xprt);
		xprt->ops->send(xprt, req);
	} else {
		if (req)
			rpc_req_free(req);
		complete(callback->key, NULL);
	}
	xprt_put(xprt);
	callback_put(callback);
}

static bool encode_call(struct callback *callback, const struct rpc_callback_target *target,
			struct slice args)
{
	struct xdr_out out = xdr_out_make(callback->message, RPC_CALLBACK_MAX);

	xdr_put_u32(&out, (uint32_t)callback->key.xid);
	xdr_put_u32(&out, RPC_MSG_CALL);
	xdr_put_u32(&out, RPC_PROTOCOL_VERSION);
	xdr_put_u32(&out, target->program);
	xdr_put_u32(&out, target->version);
	xdr_put_u32(&out, target->procedure);
	xdr_put_u32(&out, target->flavor);
	xdr_put_opaque(&out, target->cred);
	xdr_put_u32(&out, RPC_AUTH_NONE);
	xdr_put_u32(&out, 0);
	xdr_put_fixed(&out, args.data, args.len);
	callback->len = out.len;
	return !out.overflow;
}

static bool await_reply(struct callback *callback)
{
	bool added;

	pthread_mutex_lock(&lock);
	added = table_add(&awaited, &callback->node, TABLE_KEY(callback->key));
	if (added && !rpc_timer_once(TIMEOUT_MS, on_timeout, callback)) {
		table_remove(&awaited, &callback->node);
		added = false;
	}
	pthread_mutex_unlock(&lock);
	return added;
}

int rpc_call_back(struct xprt *xprt, const struct rpc_callback_target *target, struct slice args,
		  void (*done)(void *context, struct xdr_in *results), void *context)
{
	struct callback *callback = malloc(sizeof(*callback) + RPC_CALLBACK_MAX);
	int err;

	if (!callback)
		return -ENOMEM;
	*callback = (struct callback){
		.key = { xprt->serial, ++last_xid },
		.refs = 2,
		.done = done,
		.context = context,
		.xprt = xprt,
	};
	err = !encode_call(callback, target, args) ? -EMSGSIZE
	      : await_reply(callback)		   ? 0
						   : -ENOMEM;
	if (err) {
		free(callback);
		return err;
	}
	xprt_get(xprt);
	rpc_loop_post(xprt->loop, &callback->send_task, send_callback);
	return 0;
}
