/*
 * A connection's send queue, on its loop.
 *
 * Each flush turns as many waiting calls and replies as the queue has room for into one chain, and
 * posts it with one call; a request with more RW segments than that is posted in parts. Reads may
 * fill only half of the queue, so that replies never wait for room behind them.
 *
 * A completion is asked for only where something waits on it, and often enough to show progress.
 * It vouches for earlier Sends and Writes, but only a Read's vouches for earlier Reads: Soft-iWARP
 * reports a Send while an earlier Read is still waiting for its data.
 */
#include <event2/event.h>

#include "rpc/util/settings.h"
#include "rpc/util/timer.h"
#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"

/* No work request is longer, and a completion is asked for after each such amount. */
#define PROGRESS_BYTES (128 * KiB)

enum {
	/* How long a peer may finish nothing while it holds memory that others are short of. */
	HOG_TIMEOUT_S = 5,

	/* Short replies ask for no completion, which would wake the loop, until there are this
	 * many. */
	SHORT_REPLY = 12 * KiB,
	MAX_UNREAPED = 8,
	REAP_AFTER_MS = 100,
};

struct chain {
	struct rdma_conn *conn;
	unsigned int len;
	bool owes_signal;	     /* something waits on a work request after the last signal */
	struct rpc_req_queue copied; /* replies that are no longer needed once they are posted */
	struct ibv_send_wr wrs[RDMA_SEND_DEPTH];
	struct ibv_sge sges[RDMA_SEND_DEPTH];
};

static bool is_after(uint32_t position, uint32_t other)
{
	return (int32_t)(position - other) > 0;
}

static uint64_t slot_bit(uint32_t position)
{
	return UINT64_C(1) << position % RDMA_SEND_SLOTS;
}

static bool has_room(const struct rdma_conn *conn)
{
	return conn->sendq.head - conn->sendq.tail < conn->poller->send_depth;
}

static bool has_room_for_read(const struct rdma_conn *conn)
{
	unsigned int reads = (unsigned int)__builtin_popcountll(conn->sendq.unfinished_reads);

	return has_room(conn) && reads < conn->poller->send_depth / 2;
}

static void signal_last(struct chain *chain)
{
	struct rdma_sendq *sendq = &chain->conn->sendq;

	chain->wrs[chain->len - 1].send_flags |= IBV_SEND_SIGNALED;
	chain->owes_signal = false;
	sendq->signalled = sendq->head;
	sendq->unsignalled_bytes = 0;
	sendq->unreaped = 0;
}

/*
 * Soft-iWARP lends the pages of a large, unsignalled work request to TCP, which may still be using
 * them after every later completion. It copies those of a signalled one.
 */
static bool needs_signal(const struct rdma_conn *conn, uint32_t length)
{
	const struct rdma_sendq *sendq = &conn->sendq;

	return sendq->head - sendq->signalled > conn->poller->send_depth / 2 ||
	       sendq->unsignalled_bytes >= PROGRESS_BYTES ||
	       (length > RDMA_SMALL_SEND && conn->poller->device->iwarp);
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
	if (opcode == IBV_WR_RDMA_READ)
		sendq->unfinished_reads |= slot_bit(sendq->head);
	sendq->unsignalled_bytes += sge.length;
	if (needs_signal(chain->conn, sge.length))
		signal_last(chain);
	return wr;
}

static void append_rw(struct chain *chain, struct rdma_req *req, enum ibv_wr_opcode opcode)
{
	struct rpcrdma_rw_segment *rw = &req->rws[req->next_rw];
	uint32_t most = MIN(chain->conn->poller->device->max_message, PROGRESS_BYTES);
	struct ibv_sge sge = { .addr = (uintptr_t)(req->local + rw->local),
			       .length = MIN(rw->remote.length, most),
			       .lkey = req->local_key };
	struct ibv_send_wr *wr = append(chain, opcode, sge);

	wr->wr.rdma.remote_addr = rw->remote.offset;
	wr->wr.rdma.rkey = rw->remote.handle;
	rw->local += sge.length;
	rw->remote.offset += sge.length;
	rw->remote.length -= sge.length;
	req->next_rw += rw->remote.length == 0;
	req->begun = true;
}

/* Copies a small Send to the slot of the next position, which is its own until that is finished. */
static struct ibv_sge copy_to_slot(const struct rdma_sendq *sendq, const struct rdma_req *req)
{
	size_t slot = (sendq->head + 1) % RDMA_SEND_SLOTS;
	uint8_t *data = sendq->slots->data + slot * RDMA_SMALL_SEND;

	memcpy(data, req->small_send, req->send.length);
	return (struct ibv_sge){ (uintptr_t)data, req->send.length, rdma_buf_key(sendq->slots) };
}

static void append_send(struct chain *chain, struct rdma_req *req)
{
	struct rdma_conn *conn = chain->conn;
	struct ibv_send_wr *wr;
	uint32_t handle;

	if (req->bounce) {
		wr = append(chain, IBV_WR_SEND, req->send);
	} else if (req->send.length > conn->sendq.max_inline) {
		wr = append(chain, IBV_WR_SEND, copy_to_slot(&conn->sendq, req));
	} else {
		wr = append(chain, IBV_WR_SEND, req->send);
		wr->send_flags |= IBV_SEND_INLINE;
	}
	if (rdma_conn_invalidates(conn) && !req->error &&
	    rpcrdma_handle_to_invalidate(&req->header, &handle)) {
		wr->opcode = IBV_WR_SEND_WITH_INV;
		wr->invalidate_rkey = handle;
		wr->wr.rdma.rkey = handle; /* where Soft-iWARP looks for it */
	}
}

/* Each run of Reads ends with a signal, so that its call can start while later ones are fetched. */
static void append_reads(struct chain *chain)
{
	struct rdma_conn *conn = chain->conn;
	struct rdma_sendq *sendq = &conn->sendq;

	while (!TAILQ_EMPTY(&sendq->calls) && has_room_for_read(conn)) {
		struct rdma_req *req = rdma_req_of(TAILQ_FIRST(&sendq->calls));

		do {
			append_rw(chain, req, IBV_WR_RDMA_READ);
		} while (req->next_rw < req->nrw && has_room_for_read(conn));
		signal_last(chain);
		if (req->next_rw < req->nrw)
			return;
		req->done_at = sendq->head;
		TAILQ_REMOVE(&sendq->calls, &req->base, link);
		TAILQ_INSERT_TAIL(&sendq->posted, &req->base, link);
	}
}

/* Returns whether @req can keep its memory until a later completion, or one asked for by timer. */
static bool reap_later(struct rdma_conn *conn, const struct rdma_req *req)
{
	struct timeval delay = timeval_from_ms(REAP_AFTER_MS);
	struct rdma_sendq *sendq = &conn->sendq;

	if (req->base.reply.len > SHORT_REPLY || ++sendq->unreaped >= MAX_UNREAPED ||
	    conn->poller->device->iwarp || rpc_resource_is_above(RPC_BUFFERS, WATERMARK_BUSY))
		return false;
	return evtimer_pending(sendq->reaper, NULL) || evtimer_add(sendq->reaper, &delay) == 0;
}

/* For the first waiting reply. -EAGAIN if some of it still has to wait. */
static int append_reply(struct chain *chain, struct rdma_req *req)
{
	struct rdma_conn *conn = chain->conn;
	struct rdma_sendq *sendq = &conn->sendq;
	int err = has_room(conn) ? 0 : -EAGAIN;

	if (!err && req->send.length == 0)
		err = rdma_reply_plan(conn, req);
	if (err)
		return err;
	while (req->next_rw < req->nrw && has_room(conn))
		append_rw(chain, req, IBV_WR_RDMA_WRITE);
	if (!has_room(conn))
		return -EAGAIN;

	append_send(chain, req);
	req->done_at = sendq->head;
	TAILQ_REMOVE(&sendq->replies, &req->base, link);
	if (req->bounce || req->nrw > 0) {
		TAILQ_INSERT_TAIL(&sendq->posted, &req->base, link);
		if (sendq->signalled != sendq->head && !reap_later(conn, req))
			chain->owes_signal = true;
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
	sendq->progressed = false;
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
	err = rdma_post_chain(conn->poller->device, conn->qp, chain->wrs);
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

	if (conn->dropped_call)
		rdma_conn_fail(conn, "a call on it had to be dropped");
	if (xprt->closed)
		return;
	chain_init(&chain, conn);
	append_reads(&chain);
	while (!err && !TAILQ_EMPTY(&sendq->replies))
		err = append_reply(&chain, rdma_req_of(TAILQ_FIRST(&sendq->replies)));
	chain.owes_signal |= err == -EAGAIN;
	post(&chain);
	if (err && err != -EAGAIN)
		rdma_conn_fail(conn, strerror(-err));
	if (!xprt->closed)
		xprt_set_congested(xprt, !TAILQ_EMPTY(&sendq->replies));
}

void rdma_sendq_add(struct rdma_conn *conn, struct rdma_req *req, enum rdma_stage stage)
{
	struct rpc_req_queue *queue =
		stage == RDMA_READING ? &conn->sendq.calls : &conn->sendq.replies;

	req->stage = stage;
	TAILQ_INSERT_TAIL(queue, &req->base, link);
	xprt_want_flush(&conn->xprt);
}

/* The tail follows the completions, but stops before a Read that is unfinished. */
static void advance_tail(struct rdma_sendq *sendq, uint32_t position)
{
	if (!is_after(position, sendq->tail))
		return;
	if (sendq->unfinished_reads & slot_bit(position)) {
		for (uint32_t read = position; read != sendq->tail; read--)
			sendq->unfinished_reads &= ~slot_bit(read);
	}
	if (is_after(position, sendq->reported))
		sendq->reported = position;
	while (sendq->tail != sendq->reported &&
	       !(sendq->unfinished_reads & slot_bit(sendq->tail + 1)))
		sendq->tail++;
}

void rdma_sendq_completed(struct rdma_conn *conn, uint32_t position)
{
	struct rdma_sendq *sendq = &conn->sendq;
	struct rpc_req *base;

	sendq->progressed = true;
	advance_tail(sendq, position);
	TAILQ_FOREACH_SAFE(base, &sendq->posted, link) {
		struct rdma_req *req = rdma_req_of(base);

		if (is_after(req->done_at, sendq->tail))
			break;
		TAILQ_REMOVE(&sendq->posted, base, link);
		if (req->stage == RDMA_READING)
			rdma_call_reads_done(conn, req);
		else
			rpc_req_free(base);
	}
	if (!TAILQ_EMPTY(&sendq->calls) || !TAILQ_EMPTY(&sendq->replies))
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

/* A full queue has a completion to come, and the replies after that are reaped at the next try. */
static void on_reaper(evutil_socket_t fd, short what, void *arg)
{
	struct timeval delay = timeval_from_ms(REAP_AFTER_MS);
	struct rdma_conn *conn = arg;

	if (conn->xprt.closed || conn->sendq.unreaped == 0)
		return;
	if (has_room(conn))
		probe(conn);
	else
		evtimer_add(conn->sendq.reaper, &delay);
}

/*
 * A peer that finishes nothing of what it owes is holding our memory. One that has owed nothing
 * for stall_timeout is probed, since RDMA has no keep-alive of its own.
 */
static void on_watchdog(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_conn *conn = arg;
	struct rdma_sendq *sendq = &conn->sendq;
	bool owed = sendq->signalled != sendq->tail;
	bool quiet = !sendq->watched_closely;

	if (conn->xprt.closed)
		return;
	sendq->stalled_s = owed && !sendq->progressed ? sendq->stalled_s + 1 : 0;
	watch(sendq, owed);
	if (sendq->stalled_s >= rpc_settings.stall_timeout_s)
		rdma_conn_fail(conn, "it has stalled for longer than stall_timeout");
	else if (sendq->stalled_s >= HOG_TIMEOUT_S && xprt_hogs_budget(&conn->xprt))
		rdma_conn_fail(conn, "it has stalled with memory that others need");
	else if (quiet && has_room(conn))
		probe(conn);
}

int rdma_sendq_init(struct rdma_conn *conn)
{
	struct rdma_sendq *sendq = &conn->sendq;

	TAILQ_INIT(&sendq->calls);
	TAILQ_INIT(&sendq->replies);
	TAILQ_INIT(&sendq->posted);
	sendq->watchdog = evtimer_new(rpc_loop_base(conn->poller->loop), on_watchdog, conn);
	sendq->reaper = evtimer_new(rpc_loop_base(conn->poller->loop), on_reaper, conn);
	return sendq->watchdog && sendq->reaper && watch(sendq, false) == 0 ? 0 : -ENOMEM;
}

void rdma_sendq_fini(struct rdma_conn *conn)
{
	free_all(&conn->sendq.calls);
	free_all(&conn->sendq.replies);
	free_all(&conn->sendq.posted);
	if (conn->sendq.watchdog)
		event_free(conn->sendq.watchdog);
	if (conn->sendq.reaper)
		event_free(conn->sendq.reaper);
}
