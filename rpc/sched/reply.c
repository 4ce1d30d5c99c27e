/* Growing a reply's buffer, waiting for the budget to allow it, and marking payloads. */
#include "rpc/sched/reply.h"

#include "rpc/mem/pipe.h"
#include "rpc/sched/xprt.h"

enum {
	MEMORY_WAIT_MS = 10000
};

/* The bytes that count against reply_limit. */
static size_t inline_size(const struct rpc_req *req)
{
	size_t size = rpc_reply_size(req);

	for (unsigned int i = 0; i < req->ddp_used; i++)
		size -= xdr_padded(req->ddp[i].len);
	return size;
}

static size_t less(size_t from, size_t amount)
{
	return from > amount ? from - amount : 0;
}

size_t rpc_reply_room(const struct rpc_req *req)
{
	return MIN(less(req->reply_limit, inline_size(req)),
		   less(RPC_MAX_MESSAGE, rpc_reply_size(req)));
}

bool rpc_reply_fits(const struct rpc_req *req)
{
	return !req->reply.overflow && inline_size(req) <= req->reply_limit;
}

size_t rpc_payload_room(const struct rpc_req *req, size_t other)
{
	size_t placed = req->ddp_used < req->ddp_count ? req->ddp[req->ddp_used].room : 0;
	size_t room = placed ? less(RPC_MAX_MESSAGE, rpc_reply_size(req)) : rpc_reply_room(req);

	room = less(room, other) & ~(XDR_UNIT - 1);
	return MIN(MIN(room, placed ?: room), req->xprt->ops->max_payload);
}

/* Only requests that hold buffers could wait on each other for ever, so only they give up. */
static int await_memory(struct rpc_req *req)
{
	struct waitq *queue = &req->xprt->memory_waits;
	int64_t now = clock_ms();

	/* A callback has no handler to run again. */
	if (req->xprt->closed || req->is_callback)
		return -EAGAIN;
	if (!req->memory_deadline)
		req->memory_deadline = now + MEMORY_WAIT_MS;
	if (!req->call_buf && !req->reply_buf)
		return waitq_park(queue, &req->waiter, WAIT_FOREVER);
	if (now >= req->memory_deadline)
		return -EAGAIN;
	return waitq_park(queue, &req->waiter, req->memory_deadline - now);
}

/* A connection's requests get buffers in turn. One that has had to wait wakes the next. */
static int get_buffer(struct rpc_req *req, size_t size, struct rpc_buf **buf)
{
	struct xprt *xprt = req->xprt;

	if (!waitq_is_empty(&xprt->memory_waits) && !req->memory_deadline && !req->is_callback)
		return await_memory(req);
	if (rpc_buf_get(xprt->pool, &xprt->account, size, buf))
		return await_memory(req);
	waitq_wake_one(&xprt->memory_waits, 0);
	return 0;
}

static int move_reply(struct rpc_req *req, size_t size)
{
	struct rpc_buf *buf = NULL;
	int err = get_buffer(req, size, &buf);

	if (err)
		return err;
	memcpy(buf->data, req->reply.base, req->reply.len);
	rpc_buf_put(req->reply_buf);
	req->reply_buf = buf;
	req->reply.base = buf->data;
	req->reply.capacity = buf->size - req->reply_tail;
	return 0;
}

int rpc_reply_grow(struct rpc_req *req, size_t more)
{
	size_t size = MIN(req->reply.len + more + req->reply_tail, RPC_MAX_MESSAGE);

	return size <= req->reply.capacity + req->reply_tail ? 0 : move_reply(req, size);
}

int rpc_reply_align(struct rpc_req *req, size_t gap, size_t more, size_t alignment)
{
	struct xdr_out *reply = &req->reply;
	size_t start = roundup(reply->len + gap, alignment), shift = start - gap - reply->len;
	int err = 0;

	if (start + more + req->reply_tail > RPC_MAX_MESSAGE)
		return -ENOSPC;
	if (!req->reply_buf || start + more + req->reply_tail > req->reply_buf->size)
		err = move_reply(req, start + more + req->reply_tail);
	if (err)
		return err;
	reply->base = memmove(req->reply_buf->data + shift, reply->base, reply->len);
	reply->capacity = req->reply_buf->size - shift - req->reply_tail;
	return 0;
}

uint8_t *rpc_payload_claim(struct rpc_req *req, size_t len)
{
	size_t offset = req->reply.len;
	uint8_t *at = xdr_claim(&req->reply, len);

	if (at && req->ddp_used < req->ddp_count) {
		struct rpc_ddp_result *result = &req->ddp[req->ddp_used++];

		assert(!result->room || len <= result->room);
		result->offset = (uint32_t)offset;
		result->len = result->room ? (uint32_t)len : 0;
	}
	return at;
}

struct rpc_pipe *rpc_payload_pipe(struct rpc_req *req)
{
	/* The reply cache and wrapping need the bytes, so neither can have a pipe in a reply. */
	if (!req->xprt->can_splice || req->spliced.pipe || req->drc || req->reply_tail)
		return NULL;
	return rpc_pipe_get();
}

void rpc_payload_splice(struct rpc_req *req, struct rpc_pipe *pipe)
{
	req->spliced = (struct rpc_spliced){
		.pipe = pipe,
		.offset = (uint32_t)req->reply.len,
		.len = (uint32_t)pipe->held,
	};
}

void rpc_reply_truncate(struct rpc_req *req, size_t len)
{
	xdr_truncate(&req->reply, len);
	while (req->ddp_used > 0 && req->ddp[req->ddp_used - 1].offset > len)
		req->ddp_used--;
	if (req->spliced.pipe && req->spliced.offset > len) {
		rpc_pipe_put(req->spliced.pipe);
		req->spliced = (struct rpc_spliced){ 0 };
	}
}
