/*
 * From a Receive to xprt_submit(), on the connection's loop.
 *
 * A call that the core or the budget cannot take yet waits in the backlog, as a copy of its Send
 * alone: its Read chunks stay in the client's memory until there is room for them. Credits bound
 * the backlog, and a client that ignores them is disconnected.
 */
#include <stdlib.h>

#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"

enum {
	MAX_BACKLOG = 256, /* Solaris heeds no limit before its first reply, and has 256 Receives */
};

/* Enough to keep any link busy; fetching further ahead only delays replies and chills caches. */
#define MAX_READING (8 * MiB)

static struct rdma_message *message_new(const struct rpcrdma_header *header,
					enum rpcrdma_verdict verdict, struct rpc_account *account)
{
	size_t size = sizeof(struct rdma_message) + header->message.len;
	struct rdma_message *message = malloc(size);

	if (!message)
		return NULL;
	*message =
		(struct rdma_message){ .account = account, .header = *header, .verdict = verdict };
	message->header.message.data =
		memcpy(message->bytes, header->message.data, header->message.len);
	rpc_account_charge(account, size);
	return message;
}

static void message_free(struct rdma_message *message)
{
	if (!message)
		return;
	rpc_account_credit(message->account, sizeof(*message) + message->header.message.len);
	free(message);
}

static void leave_backlog(struct rdma_conn *conn, struct rdma_message *message)
{
	TAILQ_REMOVE(&conn->backlog, message, link);
	conn->backlog_len--;
	message_free(message);
}

void rdma_call_drop_backlog(struct rdma_conn *conn)
{
	struct rdma_message *message;

	TAILQ_FOREACH_SAFE(message, &conn->backlog, link)
		leave_backlog(conn, message);
}

/* Linux counts XIDs up in its own byte order, so either end of the word may be the busy one. */
static size_t bucket_of(uint32_t xid)
{
	return (xid ^ xid >> 24) % RDMA_XID_BUCKETS;
}

void rdma_call_forget(struct rdma_req *req)
{
	if (req->awaits_reply)
		LIST_REMOVE(req, by_xid);
	req->awaits_reply = false;
}

void rdma_call_release(struct xprt *xprt, struct rpc_req *base)
{
	struct rdma_req *req = rdma_req_of(base);

	/* Only a reply returns a credit, so RFC 8166 (section 4.5.4) has the connection closed. */
	if (req->awaits_reply && req->stage == RDMA_RUNNING) {
		rdma_conn_of(xprt)->dropped_call = true;
		xprt_want_flush(xprt);
	}
	rdma_call_forget(req);
	rpc_buf_put(req->sink);
	rpc_buf_put(req->bounce);
	message_free(req->message);
	message_free(req->resent);
	free(req->rws);
}

static struct rdma_req *req_new(struct rdma_conn *conn, const struct rpcrdma_header *header)
{
	struct rpc_req *base = rpc_req_new(&conn->xprt);
	struct rdma_req *req;

	if (!base)
		return NULL;
	req = rdma_req_of(base);
	req->header = *header;
	if (header->message.len <= sizeof(base->small_call)) {
		req->header.message.data =
			memcpy(base->small_call, header->message.data, header->message.len);
		return req;
	}
	req->message = message_new(header, RPCRDMA_OK, &conn->xprt.account);
	if (!req->message) {
		rpc_req_free(base);
		return NULL;
	}
	req->header = req->message->header;
	return req;
}

static void submit(struct rdma_conn *conn, struct rdma_req *req)
{
	const struct rpcrdma_header *header = &req->header;

	req->stage = RDMA_RUNNING;
	req->base.reply_limit = rpcrdma_reply_limit(header, &conn->params);
	req->base.ddp_count = header->nwrites;
	for (unsigned int i = 0; i < header->nwrites; i++)
		req->base.ddp[i] = (struct rpc_ddp_result){ .room = rpcrdma_chunk_room(
								    header, header->writes[i]) };
	xprt_submit(&req->base);
}

void rdma_call_reads_done(struct rdma_conn *conn, struct rdma_req *req)
{
	conn->reading -= req->base.call.len;
	if (req->sink)
		memcpy(req->base.call_buf->data, req->sink->data, req->base.call.len);
	rpc_buf_put(req->sink);
	free(req->rws);
	req->sink = NULL;
	req->rws = NULL;
	req->nrw = req->next_rw = 0;

	if (load_be32(req->base.call.data) == req->header.xid) {
		submit(conn, req);
	} else {
		req->error = RPCRDMA_ERR_CHUNK;
		rdma_sendq_add(conn, req, RDMA_REPLYING);
	}
}

static int start_reads(struct rdma_conn *conn, struct rdma_req *req,
		       const struct rpcrdma_read_plan *plan)
{
	const struct rpc_buf *target = req->sink ?: req->base.call_buf;

	req->local = target->data;
	req->local_key = rdma_buf_key(target);
	req->base.call = slice_make(req->base.call_buf->data, plan->size);
	req->rws = malloc(rpcrdma_max_reads(&req->header) * sizeof(*req->rws));
	if (!req->rws)
		return -ENOMEM;
	req->nrw = rpcrdma_build_reads(&req->header, plan, req->local, req->rws);
	conn->reading += plan->size;
	if (req->nrw > 0)
		rdma_sendq_add(conn, req, RDMA_READING);
	else
		rdma_call_reads_done(conn, req);
	return 0;
}

/*
 * On iWARP the data of a Read arrives as writes, so the peer learns a key to the sink, and can
 * change it at any time. The call is therefore copied out of the sink before any of it is believed.
 */
static int get_buffers(struct rdma_conn *conn, size_t size, struct rpc_buf **call,
		       struct rpc_buf **sink)
{
	int err;

	if (conn->reading + size > MAX_READING)
		return -EAGAIN;
	if (!conn->sink_pool)
		return rpc_buf_get(conn->pool, &conn->xprt.account, size, call);
	err = rpc_buf_get(rpc_loop_pool(conn->poller->loop), &conn->xprt.account, size, call);
	if (err)
		return err;
	/* The core offers turns only to the connection's own account, which has just had one. */
	rpc_account_offer_turn(&conn->sink_account, &(size_t){ 0 });
	err = rpc_buf_get(conn->sink_pool, &conn->sink_account, size, sink);
	if (err)
		rpc_buf_put(*call);
	return err;
}

/* Makes a request of a message, which it does not keep. -EAGAIN if there is no room yet. */
static int admit(struct rdma_conn *conn, const struct rpcrdma_header *header,
		 enum rpcrdma_verdict verdict)
{
	struct rpc_buf *buf = NULL, *sink = NULL;
	struct rpcrdma_read_plan plan;
	struct rdma_req *req;
	int err = 0;

	if (!xprt_may_admit(&conn->xprt))
		return -EAGAIN;
	if (verdict == RPCRDMA_OK && header->nreads > 0) {
		if (rpcrdma_plan_reads(header, &plan))
			err = get_buffers(conn, plan.size, &buf, &sink);
		else
			verdict = RPCRDMA_ERR_CHUNK;
		if (err)
			return err;
	}
	req = req_new(conn, header);
	if (!req) {
		rpc_buf_put(buf);
		rpc_buf_put(sink);
		return -ENOMEM;
	}
	req->base.call_buf = buf;
	req->sink = sink;
	req->error = verdict;
	if (req->error) {
		rdma_sendq_add(conn, req, RDMA_REPLYING);
		return 0;
	}

	req->awaits_reply = !rpcrdma_is_reply(header);
	if (req->awaits_reply)
		LIST_INSERT_HEAD(&conn->unanswered[bucket_of(header->xid)], req, by_xid);
	if (!buf) {
		req->base.call = rpcrdma_payload(&req->header);
		submit(conn, req);
		return 0;
	}
	err = start_reads(conn, req, &plan);
	if (err)
		rpc_req_free(&req->base);
	return err;
}

void rdma_call_resume(struct xprt *xprt)
{
	struct rdma_conn *conn = rdma_conn_of(xprt);
	struct rdma_message *message;

	TAILQ_FOREACH_SAFE(message, &conn->backlog, link) {
		int err = admit(conn, &message->header, message->verdict);

		if (err == -EAGAIN)
			xprt_wait_for_room(xprt);
		else if (err)
			rdma_conn_fail(conn, strerror(-err));
		if (err)
			return;
		leave_backlog(conn, message);
	}
}

static void hold_back(struct rdma_conn *conn, const struct rpcrdma_header *header,
		      enum rpcrdma_verdict verdict)
{
	struct rdma_message *message;

	if (conn->backlog_len >= MAX_BACKLOG ||
	    (conn->backlog_len >= conn->top_grant + RDMA_CALLBACK_CREDITS &&
	     !rpc_account_allows(&conn->receive_account, header->message.len))) {
		rdma_conn_fail(conn, "it sends more calls than it has credits for");
		return;
	}
	message = message_new(header, verdict, &conn->receive_account);
	if (!message) {
		rdma_conn_fail(conn, strerror(ENOMEM));
		return;
	}
	TAILQ_INSERT_TAIL(&conn->backlog, message, link);
	conn->backlog_len++;
	xprt_wait_for_room(&conn->xprt);
}

/*
 * Solaris gives up a call's chunks when it times out, and sends the call again on the same
 * connection with new ones. Returns true if the first attempt will now answer into those.
 */
static bool supersede(struct rdma_conn *conn, const struct rpcrdma_header *header)
{
	struct rdma_message *message;
	struct rdma_req *req;

	TAILQ_FOREACH(message, &conn->backlog, link) {
		if (message->header.xid == header->xid && message->verdict == RPCRDMA_OK &&
		    !rpcrdma_is_reply(&message->header)) {
			rdma_count(&conn->poller->traffic->resent_calls, 1);
			leave_backlog(conn, message);
			return false;
		}
	}
	LIST_FOREACH(req, &conn->unanswered[bucket_of(header->xid)], by_xid) {
		if (req->header.xid == header->xid)
			break;
	}
	if (!req)
		return false;

	rdma_count(&conn->poller->traffic->resent_calls, 1);
	if (req->stage == RDMA_READING && !req->begun) {
		TAILQ_REMOVE(&conn->sendq.calls, &req->base, link);
		conn->reading -= req->base.call.len;
		rpc_req_free(&req->base);
		return false;
	}
	message = message_new(header, RPCRDMA_OK, &conn->xprt.account);
	if (!message) {
		rdma_conn_fail(conn, strerror(ENOMEM));
		return true;
	}
	message_free(req->resent);
	req->resent = message;
	req->header = message->header;
	return true;
}

void rdma_call_arrived(struct rdma_conn *conn, struct slice bytes)
{
	struct rpcrdma_header header;
	enum rpcrdma_verdict verdict = rpcrdma_parse(bytes, &header);
	int err;

	if (verdict == RPCRDMA_IGNORE)
		return;
	if (verdict == RPCRDMA_OK && !rpcrdma_is_reply(&header) && supersede(conn, &header))
		return;
	err = TAILQ_EMPTY(&conn->backlog) ? admit(conn, &header, verdict) : -EAGAIN;
	if (err == -EAGAIN)
		hold_back(conn, &header, verdict);
	else if (err)
		rdma_conn_fail(conn, strerror(-err));
}
