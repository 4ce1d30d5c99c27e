/*
 * Room in a reply, for handlers.
 *
 * A reply starts with RPC_SMALL_REPLY bytes. A handler that may need more reserves it before it
 * changes anything. Bulk results (file data, a link's text) are payloads: the handler marks them,
 * and the transport decides how they travel.
 */
#pragma once

#include "rpc/sched/req.h"

/* How many more bytes the transport can carry, apart from payloads that it places directly. */
size_t rpc_reply_room(const struct rpc_req *req);

/* The most bytes that the next payload can have, if @other bytes go with it. */
size_t rpc_payload_room(const struct rpc_req *req, size_t other);

int rpc_reply_grow(struct rpc_req *req, size_t more);

/*
 * Makes the buffer hold @more bytes, or as many as any reply can. It may move. Returns 0,
 * -EPARKED if @req is parked until the budget has room, or -EAGAIN if that takes too long.
 */
static inline int rpc_reply_reserve(struct rpc_req *req, size_t more)
{
	return more <= req->reply.capacity - req->reply.len ? 0 : rpc_reply_grow(req, more);
}

/*
 * As rpc_reply_reserve(), for @gap bytes and then @more that start at an address which is a
 * multiple of @alignment, at most a page. -ENOSPC if no buffer is large enough. A repeat moves
 * nothing.
 */
int rpc_reply_align(struct rpc_req *req, size_t gap, size_t more, size_t alignment);

static inline bool rpc_reply_can_grow(const struct rpc_req *req)
{
	return req->reply.capacity + req->reply_tail < RPC_MAX_MESSAGE;
}

/* Claims the next @len bytes of the reply, already filled in or not, as a payload. */
uint8_t *rpc_payload_claim(struct rpc_req *req, size_t len);

/* A pipe to fill with the next payload, or NULL if it must be encoded. */
struct rpc_pipe *rpc_payload_pipe(struct rpc_req *req);

/* Makes the contents of that pipe the next payload. */
void rpc_payload_splice(struct rpc_req *req, struct rpc_pipe *pipe);

/* Takes back the reply from offset @len on, with its payloads. */
void rpc_reply_truncate(struct rpc_req *req, size_t len);

/* The size of the reply as XDR, with any wrapping, however it travels. */
static inline size_t rpc_reply_size(const struct rpc_req *req)
{
	return req->reply.len + xdr_padded(req->spliced.len) + req->reply_tail;
}

/* Whether everything encoded so far was stored, and can be sent. */
bool rpc_reply_fits(const struct rpc_req *req);
