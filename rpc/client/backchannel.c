/*
 * Calls on a client's own connection. The connection's loop sends each, and only then does it enter
 * the table of those that await a reply. Whichever of the reply and the timer takes it out of the
 * table reports the outcome. The timer always fires, and frees it.
 */
#include "rpc/client/message.h"
#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/mutex.h"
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
	struct call_message message;
	struct rpc_task send_task;
	struct xprt *xprt; /* a reference, until it is sent */
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table sent;

static void callback_free(struct callback *callback)
{
	call_message_fini(&callback->message);
	free(callback);
}

/* Takes the call with @key out of the table, and copies what reporting its outcome needs. */
static bool take_sent(struct callback_key key, const struct callback *only,
		      struct call_message *message)
{
	struct callback *callback;
	bool found;

	mutex_lock(&mutex);
	callback = container_or_null(table_find(&sent, TABLE_KEY(key)), struct callback, node);
	found = callback && (!only || callback == only);
	if (found) {
		table_remove(&sent, &callback->node);
		*message = callback->message;
	}
	mutex_unlock(&mutex);
	return found;
}

static bool on_reply(struct rpc_req *req)
{
	struct call_message message;

	if (!take_sent((struct callback_key){ req->xprt->serial, req->xid }, NULL, &message))
		return false;
	call_take_reply(&message, &req->args);
	return true;
}

static void on_timeout(evutil_socket_t fd, short events, void *arg)
{
	struct callback *callback = arg;
	struct call_message message;

	if (take_sent(callback->key, callback, &message))
		call_fail(&message, RPC_UNANSWERED);
	callback_free(callback);
}

/* On success the timer owns @callback. Fails if its random xid is in use on the connection. */
static bool await_reply(struct callback *callback)
{
	bool added;

	mutex_lock(&mutex);
	added = !table_find(&sent, TABLE_KEY(callback->key)) &&
		table_add(&sent, &callback->node, TABLE_KEY(callback->key));
	if (added && !rpc_timer_once(TIMEOUT_MS, on_timeout, callback)) {
		table_remove(&sent, &callback->node);
		added = false;
	}
	mutex_unlock(&mutex);
	return added;
}

/* Returns a request whose reply buffer holds @message, or NULL. */
static struct rpc_req *request_for(struct xprt *xprt, const struct call_message *message)
{
	struct rpc_req *req = xprt->closed ? NULL : rpc_req_new(xprt);

	if (!req)
		return NULL;
	req->is_callback = true;
	req->xid = message->xid;
	if (rpc_reply_reserve(req, message->len) != 0) {
		rpc_req_free(req);
		return NULL;
	}
	xdr_put_fixed(&req->reply, message->bytes, message->len);
	return req;
}

static void send_callback(struct rpc_task *task)
{
	struct callback *callback = container_of(task, struct callback, send_task);
	struct xprt *xprt = callback->xprt;
	struct call_message *message = &callback->message;
	struct rpc_req *req = call_is_wanted(message) ? request_for(xprt, message) : NULL;

	if (req && await_reply(callback)) {
		xprt_want_flush(xprt);
		xprt->ops->send(xprt, req);
	} else {
		if (req)
			rpc_req_free(req);
		call_fail(message, RPC_UNSENT);
		callback_free(callback);
	}
	xprt_put(xprt);
}

int rpc_call_back(struct xprt *xprt, const struct rpc_call *call)
{
	struct callback *callback = malloc(sizeof(*callback));
	int err = callback ? call_message_init(&callback->message, call) : -ENOMEM;

	assert(!call->one_way);
	if (err) {
		free(callback);
		return err;
	}
	callback->key = (struct callback_key){ xprt->serial, callback->message.xid };
	callback->xprt = xprt;
	xprt_get(xprt);
	rpc_loop_post(xprt->loop, &callback->send_task, send_callback);
	return 0;
}

void rpc_client_start(void)
{
	rpc_set_reply_handler(on_reply);
}
