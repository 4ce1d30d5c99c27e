/*
 * From an encoded reply to its Writes and its Send, on the connection's loop.
 *
 * A reply is planned only when the send queue is about to take it, so that it goes to the newest
 * chunks and carries the newest grant. A large one is written from where it was encoded.
 */
#include <stdlib.h>

#include "rpc/util/log.h"
#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"

/* Finds a place for a Send of @len bytes, with @extra registered bytes after it. */
static int place_send(struct rdma_conn *conn, struct rdma_req *req, size_t len, size_t extra,
		      uint8_t **send)
{
	*send = req->small_send;
	if (len > RDMA_SMALL_SEND || extra > 0) {
		int err = rpc_buf_get(conn->pool, &conn->sendq.account, len + extra, &req->bounce);

		if (err)
			return err;
		*send = req->bounce->data;
		req->send.lkey = rdma_buf_key(req->bounce);
	}
	req->send.addr = (uintptr_t)*send;
	req->send.length = (uint32_t)len;
	return 0;
}

static int plan_error(struct rdma_conn *conn, struct rdma_req *req)
{
	uint8_t *send, *end;
	int err = place_send(conn, req, RPCRDMA_MIN_HEADER, 0, &send);

	if (err)
		return err;
	end = rpcrdma_store_error(send, &req->header, rdma_credits_grant(conn), req->error);
	req->send.length = (uint32_t)(end - send);
	rdma_count(&conn->poller->traffic->header_errors, 1);
	log_limited(LOG_WARNING, "rdma: %s: call %#x %s", addr_endpoint(&conn->peer).text,
		    req->header.xid,
		    req->error == RPCRDMA_ERR_VERS ? "is not of RPC-over-RDMA version 1"
		    : req->base.reply.len > 0	   ? "offers too little room for its reply"
						   : "has a malformed header or chunk list");
	return 0;
}

/* RFC 8167, section 5. Clients recognise a callback only if it has no chunks. */
static int plan_callback(struct rdma_conn *conn, struct rdma_req *req)
{
	struct slice call = xdr_written(&req->base.reply);
	uint8_t *send;
	int err = -EMSGSIZE;

	if (RPCRDMA_MIN_HEADER + call.len <= conn->params.send_limit)
		err = place_send(conn, req, RPCRDMA_MIN_HEADER + call.len, 0, &send);
	if (err)
		return err;
	memcpy(rpcrdma_store_chunkless(send, load_be32(call.data), RDMA_CALLBACK_CREDITS),
	       call.data, call.len);
	return 0;
}

static int plan_answer(struct rdma_conn *conn, struct rdma_req *req)
{
	struct rpc_req *base = &req->base;
	struct rpcrdma_write_plan plan = { .reply = xdr_written(&base->reply),
					   .ddp = base->ddp,
					   .ddp_count = base->ddp_used };
	bool registered = base->reply.base != base->small_reply;
	uint8_t *send;
	int err;

	if (!rpcrdma_plan_writes(&req->header, &conn->params, &plan)) {
		req->error = RPCRDMA_ERR_CHUNK;
		return plan_error(conn, req);
	}
	err = place_send(conn, req, plan.send_len,
			 plan.max_writes > 0 && !registered ? plan.reply.len : 0, &send);
	if (err)
		return err;

	if (plan.max_writes > 0) {
		req->rws = malloc(plan.max_writes * sizeof(*req->rws));
		if (!req->rws)
			return -ENOMEM;
		req->local =
			registered ? base->reply.base
				   : memcpy(send + plan.send_len, plan.reply.data, plan.reply.len);
		req->local_key = rdma_buf_key(registered ? base->reply_buf : req->bounce);
	}
	req->nrw = rpcrdma_build_writes(&req->header, &conn->params, &plan,
					rdma_credits_grant(conn), send, req->rws);
	return 0;
}

int rdma_reply_plan(struct rdma_conn *conn, struct rdma_req *req)
{
	int err;

	if (req->base.is_callback)
		err = plan_callback(conn, req);
	else if (req->error)
		err = plan_error(conn, req);
	else
		err = plan_answer(conn, req);
	if (!err)
		rdma_call_forget(req);
	return err;
}
