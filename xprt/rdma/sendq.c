/*
 * A connection's send queue, on its loop.
 *
 * Pulls and replies wait in one line. Each flush turns as many as the queue has room for into one
 * chain, and posts it with one call; a request with more RW segments than that is posted in parts.
 * A completion is asked for only where something waits on it, and often enough to keep the queue
 * from filling with finished work. It vouches for earlier Sends and Writes, but never for a Read:
 * Soft-iWARP reports a Send while an earlier Read is still waiting for its data.
 */
#include <event2/event.h>

#include "rpc/rpc.h"
#include "xprt/rdma/conn.h"

enum {
	/* Longer than TCP's, since progress shows only when a whole transfer has finished. */
	PATIENCE_IN_THE_WAY_S = 5
};

struct chain {
	struct rdma_conn *conn;
	unsigned int len;
	bool owes_signal;	     /* something waits on a work request after the last signal */
	struct rpc_req_queue copied; /* replies that the post itself copies whole */
	struct ibv_send_wr wrs[RDMA_SEND_DEPTH];
	struct ibv_sge sges[RDMA_SEND_DEPTH];
};

static bool has_room(const struct rdma_conn *conn)
{
	return conn->sendq.head - conn->sendq.tail < conn->poller->send_depth;
}

static void signal_last(struct chain *chain)
{
	chain->wrs[chain->len - 1].send_flags |= IBV_SEND_SIGNALED;
	chain->conn->sendq.signalled = chain->conn->sendq.head;
	chain->owes_signal = false;
}

static struct ibv_send_wr *append(struct chain *chain, enum ibv_wr_opcode opcode,
				  struct ibv_sge sge)
{
	struct rdma_sendq *sendq = &chain->conn->sendq;
	struct ibv_send_wr *wr = &chain->wrs[chain->len];

	chain->sges[chain->len] = sge;
	*wr = (struct ibv_send_wr){
		.wr_id = (uint64_t)++sendq->head << RDMA_WORK_BITS | RDMA_WORK_SEND,
		.sg_list = &chain->sges[chain->len],
		.num_sge = sge.length > 0,
		.opcode = opcode,
	};
	if (chain->len++ > 0)
		wr[-1].next = wr;
	if (sendq->head - sendq->signalled > chain->conn->poller->send_depth / 2)
		signal_last(chain);
	return wr;
}

static void append_rw(struct chain *chain, struct rdma_req *req)
{
	struct rpcrdma_rw_segment *rw = &req->rws[req->next_rw];
	uint32_t len = MIN(rw->remote.length, chain->conn->poller->device->max_message);
	struct ibv_send_wr *wr = append(
		chain, req->stage == RDMA_READING ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		(struct ibv_sge){ (uintptr_t)(req->local + rw->local), len, req->local_key });

	wr->wr.rdma.remote_addr = rw->remote.offset;
	wr->wr.rdma.rkey = rw->remote.handle;
	rw->local += len;
	rw->remote.offset += len;
	rw->remote.length -= len;
	req->next_rw += rw->remote.length == 0;
	req->begun = true;
}

static void append_send(struct chain *chain, struct rdma_req *req)
{
	struct ibv_send_wr *wr = append(chain, IBV_WR_SEND, req->send);
	uint32_t handle;

	if (!req->bounce)
		wr->send_flags |= IBV_SEND_INLINE;
	if (chain->conn->params.invalidate && !req->error &&
	    rpcrdma_handle_to_invalidate(&req->header, &handle)) {
		wr->opcode = IBV_WR_SEND_WITH_INV;
		wr->invalidate_rkey = handle;
		wr->wr.rdma.rkey = handle; /* where Soft-iWARP looks for it */
	}
}

/* For the first waiting request, if there is room. -EAGAIN if some of it still has to wait. */
static int append_request(struct chain *chain, struct rdma_req *req)
{
	struct rdma_conn *conn = chain->conn;
	struct rdma_sendq *sendq = &conn->sendq;
	bool replying = req->stage == RDMA_REPLYING;
	int err = has_room(conn) ? 0 : -EAGAIN;

	if (!err && replying && req->send.length == 0)
		err = rdma_reply_plan(conn, req);
	if (err)
		return err;
	while (req->next_rw < req->nrw && has_room(conn))
		append_rw(chain, req);
	if (req->next_rw < req->nrw || (replying && !has_room(conn)))
		return -EAGAIN;

	if (replying) {
		append_send(chain, req);
		sendq->replies_waiting--;
	} else {
		assert(chain->len > 0);
		signal_last(chain); /* so that the call can start while later ones are fetched */
	}
	TAILQ_REMOVE(&sendq->waiting, &req->base, link);
	req->done_at = sendq->head;
	if (req->bounce || req->nrw > 0) {
		TAILQ_INSERT_TAIL(&sendq->posted, &req->base, link);
		chain->owes_signal = sendq->signalled != sendq->head;
	} else {
		TAILQ_INSERT_TAIL(&chain->copied, &req->base, link);
	}
	return 0;
}

static void chain_init(struct chain *chain, struct rdma_conn *conn)
{
	chain->conn = conn;
	chain->len = 0;
	chain->owes_signal = false;
	TAILQ_INIT(&chain->copied);
}

static void free_all(struct rpc_req_queue *queue)
{
	struct rpc_req *req;

	TAILQ_FOREACH_SAFE(req, queue, link)
		rpc_req_free(req);
	TAILQ_INIT(queue);
}

static int watch(struct rdma_sendq *sendq, bool closely)
{
	struct timeval delay = { .tv_sec = closely ? 1 : rpc_settings.stall_timeout_s };

	sendq->watched_closely = closely;
	sendq->tail_when_watched = sendq->tail;
	return evtimer_add(sendq->watchdog, &delay);
}

static void post(struct chain *chain)
{
	struct rdma_conn *conn = chain->conn;
	int err;

	if (chain->len == 0)
		return;
	if (chain->owes_signal)
		signal_last(chain);
	if (!conn->sendq.watched_closely && conn->sendq.signalled != conn->sendq.tail)
		watch(&conn->sendq, true);
	err = rdma_post_chain(conn->qp, chain->wrs);
	rdma_count(&conn->poller->traffic->posts, 1);
	rdma_count(&conn->poller->traffic->work_requests, chain->len);
	free_all(&chain->copied);
	if (err && !conn->closing)
		rdma_verb_failed(conn->poller->device->verbs, "ibv_post_send", -err);
	if (err)
		rdma_conn_fail(conn, NULL);
}

void rdma_sendq_flush(struct xprt *xprt)
{
	struct rdma_conn *conn = rdma_conn_of(xprt);
	struct rdma_sendq *sendq = &conn->sendq;
	struct chain chain;
	int err = 0;

	if (xprt->closed)
		return;
	chain_init(&chain, conn);
	while (!err && !TAILQ_EMPTY(&sendq->waiting))
		err = append_request(&chain, rdma_req_of(TAILQ_FIRST(&sendq->waiting)));
	chain.owes_signal |= err == -EAGAIN;
	post(&chain);
	if (err && err != -EAGAIN)
		rdma_conn_fail(conn, strerror(-err));
	if (!xprt->closed)
		xprt_set_congested(xprt, sendq->replies_waiting > 0);
}

void rdma_sendq_add(struct rdma_conn *conn, struct rdma_req *req, enum rdma_stage stage)
{
	req->stage = stage;
	conn->sendq.replies_waiting += stage == RDMA_REPLYING;
	TAILQ_INSERT_TAIL(&conn->sendq.waiting, &req->base, link);
	xprt_want_flush(&conn->xprt);
}

void rdma_sendq_completed(struct rdma_conn *conn, uint32_t position)
{
	struct rdma_sendq *sendq = &conn->sendq;
	struct rpc_req *base;

	if ((int32_t)(position - sendq->tail) > 0)
		sendq->tail = position;
	TAILQ_FOREACH_SAFE(base, &sendq->posted, link) {
		struct rdma_req *req = rdma_req_of(base);

		if ((int32_t)(position - req->done_at) < 0)
			break;
		if (req->stage == RDMA_READING && position != req->done_at)
			continue;
		TAILQ_REMOVE(&sendq->posted, base, link);
		if (req->stage == RDMA_READING)
			rdma_call_reads_done(conn, req);
		else
			rpc_req_free(base);
	}
	if (!TAILQ_EMPTY(&sendq->waiting))
		xprt_want_flush(&conn->xprt);
	if (!TAILQ_EMPTY(&conn->backlog))
		rdma_call_resume(&conn->xprt);
}

/* An empty Write touches nothing, and fails if the machine has gone. */
static void probe(struct rdma_conn *conn)
{
	struct chain chain;

	chain_init(&chain, conn);
	append(&chain, IBV_WR_RDMA_WRITE, (struct ibv_sge){ 0 });
	signal_last(&chain);
	post(&chain);
}

/*
 * A peer that finishes nothing of what it owes is holding our memory. One that has owed nothing
 * for stall_timeout is probed, since RDMA has no keep-alive of its own.
 */
static void on_watchdog(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_conn *conn = arg;
	struct rdma_sendq *sendq = &conn->sendq;
	bool owed = sendq->signalled != sendq->tail || !TAILQ_EMPTY(&sendq->posted);
	bool quiet = !sendq->watched_closely;

	if (conn->xprt.closed)
		return;
	sendq->stalled_s =
		owed && sendq->tail == sendq->tail_when_watched ? sendq->stalled_s + 1 : 0;
	watch(sendq, owed);
	if (sendq->stalled_s >= rpc_settings.stall_timeout_s)
		rdma_conn_fail(conn, "it has stalled for longer than stall_timeout");
	else if (sendq->stalled_s >= PATIENCE_IN_THE_WAY_S && xprt_hogs_budget(&conn->xprt))
		rdma_conn_fail(conn, "it has stalled with memory that others need");
	else if (quiet && has_room(conn))
		probe(conn);
}

int rdma_sendq_init(struct rdma_conn *conn)
{
	struct rdma_sendq *sendq = &conn->sendq;

	TAILQ_INIT(&sendq->waiting);
	TAILQ_INIT(&sendq->posted);
	sendq->watchdog = evtimer_new(rpc_loop_base(conn->poller->loop), on_watchdog, conn);
	return sendq->watchdog && watch(sendq, false) == 0 ? 0 : -ENOMEM;
}

void rdma_sendq_fini(struct rdma_conn *conn)
{
	free_all(&conn->sendq.waiting);
	free_all(&conn->sendq.posted);
	if (conn->sendq.watchdog)
		event_free(conn->sendq.watchdog);
}
