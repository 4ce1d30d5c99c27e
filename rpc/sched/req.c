/* A request's life: its making, its parking and its end. */
#include "rpc/sched/req.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "rpc/mem/pipe.h"
#include "rpc/sched/private.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

static struct wait_reason forced = { .name = "forced" };
static struct waitq forced_waits = WAITQ_INIT(forced_waits, &forced);

static struct rpc_req *allocate(const struct xprt *xprt)
{
	struct spare_requests *spare = &xprt->loop->spare[xprt->ops->kind];

	if (spare->count == 0)
		return malloc(xprt->ops->req_size);
	ASAN_UNPOISON_MEMORY_REGION(spare->reqs[spare->count - 1], xprt->ops->req_size);
	return spare->reqs[--spare->count];
}

static void deallocate(const struct xprt *xprt, struct rpc_req *req)
{
	struct spare_requests *spare = &xprt->loop->spare[xprt->ops->kind];

	if (spare->count == ARRAY_SIZE(spare->reqs)) {
		free(req);
		return;
	}
	ASAN_POISON_MEMORY_REGION(req, xprt->ops->req_size);
	spare->reqs[spare->count++] = req;
}

struct rpc_req *rpc_req_new(struct xprt *xprt)
{
	size_t size = xprt->ops->req_size;
	struct rpc_req *req = allocate(xprt);

	if (!req)
		return NULL;
	memset(req, 0, offsetof(struct rpc_req, cred));
	memset(req + 1, 0, size - sizeof(*req));
	req->xprt = xprt;
	req->peer = &xprt->peer;
	req->reply = xdr_out_make(req->small_reply, sizeof(req->small_reply));
	req->reply_limit = RPC_MAX_MESSAGE;

	/* One reference stands for all of a connection's requests. */
	if (xprt->requests++ == 0)
		xprt_get(xprt);
	rpc_account_charge(&xprt->account, size);
	counter_add(&xprt->loop->stats.requests, 1);
	return req;
}

void rpc_req_free(struct rpc_req *req)
{
	struct xprt *xprt = req->xprt;

	latency_depart(req);
	if (xprt->ops->release)
		xprt->ops->release(xprt, req);
	if (req->spliced.pipe)
		rpc_pipe_put(req->spliced.pipe);
	rpc_buf_put(req->call_buf);
	rpc_buf_put(req->reply_buf);
	deallocate(xprt, req);

	counter_add(&xprt->loop->stats.requests, -1);
	rpc_account_credit(&xprt->account, xprt->ops->req_size);
	if (unlikely(xprt->wants_resume || !waitq_is_empty(&xprt->memory_waits)))
		xprt_room_made(xprt);
	if (--xprt->requests == 0)
		xprt_put(xprt);
}

unsigned int rpc_req_loop_index(const struct rpc_req *req)
{
	return req->xprt->loop->index;
}

static void requeue(struct rpc_task *task)
{
	struct rpc_req *req = container_of(task, struct rpc_req, task);

	latency_enter(req, RPC_QUEUED, clock_ns());
	xprt_enqueue(req);
}

void rpc_req_resume(struct waiter *waiter)
{
	struct rpc_req *req = container_of(waiter, struct rpc_req, waiter);

	rpc_loop_post(req->xprt->loop, &req->task, requeue);
}

/* Each forced wait has a timer, since a wait queue's own time-outs are too coarse. */
static void end_forced_park(evutil_socket_t fd, short events, void *arg)
{
	waitq_wake_one(&forced_waits, 0);
}

bool rpc_req_force_park(struct rpc_req *req)
{
	if (req->forced_parks >= rpc_settings.force_defer_times)
		return false;
	req->forced_parks++;
	waitq_park(&forced_waits, &req->waiter, WAIT_FOREVER);
	if (!rpc_timer_once(rpc_settings.force_defer_ms, end_forced_park, NULL))
		waitq_wake_one(&forced_waits, 0);
	return true;
}

static void settle_deferred(struct rpc_req *req)
{
	struct xprt *xprt = req->xprt;

	counter_add(&xprt->loop->stats.deferred[xprt->ops->kind], 1);
	latency_enter(req, RPC_PARKED, clock_ns());
	if (waiter_release(&req->waiter))
		requeue(&req->task);
}

void req_settle(struct rpc_req *req)
{
	struct xprt *xprt = req->xprt;
	struct loop_stats *stats = &xprt->loop->stats;
	size_t bytes_out = req->answered ? req->reply.len + req->spliced.len : 0;
	struct loop_observer *observer;

	if (unlikely(!waitq_is_empty(&xprt->memory_waits)))
		xprt_await_room(xprt);
	if (req->deferred) {
		settle_deferred(req);
		return;
	}
	assert(req->waiter.holds == 1); /* a handler that has been parked must defer */
	xprt->started--;
	xprt->loop->started--;
	latency_depart(req);
	scheduler_forget(&xprt->loop->scheduler, req);
	if (req->rejected)
		counter_add(&stats->bad_calls, 1);
	else if (req->program)
		counter_add(&stats->procs[req->program_index][req->procedure], 1);
	LIST_FOREACH(observer, &xprt->loop->observers, link)
		observer->call_ended(observer, req, bytes_out);

	if (!req->answered || xprt->closed) {
		if (req->hang_up && xprt->ops->hang_up && !xprt->closed)
			xprt->ops->hang_up(xprt, "a call on it had to be dropped");
		rpc_req_free(req);
		return;
	}
	counter_add(&stats->bytes_out[xprt->ops->kind], (int64_t)bytes_out);
	if (req->program && !req->rejected)
		latency_reply(req);
	xprt_want_flush(xprt);
	xprt->ops->send(xprt, req);
}
