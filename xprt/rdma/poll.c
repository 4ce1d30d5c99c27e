/*
 * Delivering a poller's completions, on its loop. See poller.h.
 *
 * The queue is polled each time that the loop looks for work, which costs no system call and no
 * interrupt. It is armed only when the loop is about to sleep.
 */
#include <stdlib.h>

#include "rpc/util/log.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/conn.h"

enum {
	POLL_BATCH = 64,
	BATCHES_PER_TURN = 8,
};

static_assert((int)POLL_BATCH <= RDMA_RECVQ_BLOCK, "a batch of Receives is posted as one chain");

/* The adapter numbers its queue pairs in sequence, so the number is as good as any hash. */
static struct rdma_conn *find_conn(const struct rdma_poller *poller, uint32_t qp_num)
{
	return container_or_null(table_find_hashed(&poller->by_qp, TABLE_KEY(qp_num), qp_num),
				 struct rdma_conn, by_qp);
}

static void close_all(struct rdma_poller *poller)
{
	TABLE_FOREACH(node, &poller->by_qp)
		rdma_conn_fail(container_of(node, struct rdma_conn, by_qp), NULL);
}

static void fail_all(struct rdma_poller *poller, const char *verb, int err)
{
	rdma_verb_failed(poller->device->verbs, verb, err);
	close_all(poller);
}

static uint32_t slot_of(const struct ibv_wc *wc)
{
	return (uint32_t)(wc->wr_id >> RDMA_WORK_BITS);
}

static void deliver(struct rdma_conn *conn, const struct ibv_wc *wc)
{
	enum rdma_work kind = wc->wr_id & RDMA_WORK_MASK;
	struct rdma_recvq *recvq =
		kind == RDMA_WORK_OWN_RECEIVE ? &conn->own : &conn->poller->shared;
	uint32_t slot = slot_of(wc);

	if (wc->status == IBV_WC_WR_FLUSH_ERR)
		rdma_conn_fail(conn, NULL);
	else if (wc->status != IBV_WC_SUCCESS)
		rdma_conn_fail(conn, ibv_wc_status_str(wc->status));
	else if (kind == RDMA_WORK_SEND)
		rdma_sendq_completed(conn, slot);
	else
		rdma_call_arrived(conn, slice_make(rdma_recvq_slot(recvq, slot), wc->byte_len));

	if (kind == RDMA_WORK_OWN_RECEIVE && !conn->closing && rdma_recvq_post(recvq, &slot, 1))
		rdma_conn_fail(conn, NULL);
}

/* A shared Receive is posted again even if its connection has gone. */
static void deliver_batch(struct rdma_poller *poller, const struct ibv_wc *wcs, int count)
{
	uint32_t shared_slots[POLL_BATCH];
	unsigned int nshared = 0;

	for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
		struct rdma_conn *conn = find_conn(poller, wc->qp_num);

		if (conn && !conn->xprt.closed)
			deliver(conn, wc);
		if ((wc->wr_id & RDMA_WORK_MASK) == RDMA_WORK_SHARED_RECEIVE)
			shared_slots[nshared++] = slot_of(wc);
	}
	if (nshared > 0 && rdma_recvq_post(&poller->shared, shared_slots, nshared))
		close_all(poller);
}

/* Returns whether there was any. */
static bool poll_batches(struct rdma_poller *poller, int batches)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count, total = 0;

	do {
		count = ibv_poll_cq(poller->cq, POLL_BATCH, wcs);
		if (count < 0) {
			fail_all(poller, "ibv_poll_cq", EIO);
			break;
		}
		deliver_batch(poller, wcs, count);
		total += count;
	} while (count == POLL_BATCH && --batches > 0);

	if (total > 0)
		rdma_count(&poller->traffic->completions, total);
	return total > 0;
}

static void poll_unless_armed(struct rpc_poller *on_loop)
{
	struct rdma_poller *poller = container_of(on_loop, struct rdma_poller, on_loop);

	if (!poller->armed)
		poll_batches(poller, BATCHES_PER_TURN);
}

static bool arm(struct rpc_poller *on_loop)
{
	struct rdma_poller *poller = container_of(on_loop, struct rdma_poller, on_loop);
	int err;

	if (poller->armed)
		return true;
	err = ibv_req_notify_cq(poller->cq, 0);
	if (err)
		fail_all(poller, "ibv_req_notify_cq", abs(err));
	/* Completions that came before the arming raise no event, so the queue must be seen empty.
	 */
	poller->armed = !poll_batches(poller, BATCHES_PER_TURN) && !err;
	return poller->armed || err;
}

static void on_notified(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_poller *poller = arg;
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(poller->channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		rdma_count(&poller->traffic->wakeups, 1);
		poller->armed = false;
		poll_batches(poller, BATCHES_PER_TURN);
	} else if (errno != EAGAIN) {
		fail_all(poller, "ibv_get_cq_event", errno);
	}
}

int rdma_poll_add(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;
	struct event_base *base = rpc_loop_base(poller->loop);

	conn->polled = table_add_hashed(&poller->by_qp, &conn->by_qp, TABLE_KEY(conn->qp_num),
					conn->qp_num);
	if (!poller->notified) {
		poller->notified = rdma_watch(base, poller->channel->fd, on_notified, poller);
		poller->on_loop = (struct rpc_poller){ .poll = poll_unless_armed, .arm = arm };
		if (poller->notified)
			rpc_loop_add_poller(poller->loop, &poller->on_loop);
	}
	return conn->polled && poller->notified ? 0 : -ENOMEM;
}

void rdma_poll_remove(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;

	if (conn->polled)
		table_remove(&poller->by_qp, &conn->by_qp);
	if (table_count(&poller->by_qp) > 0 || !poller->notified)
		return;
	rpc_loop_remove_poller(&poller->on_loop);
	event_free(poller->notified);
	poller->notified = NULL;
}

void rdma_poll_drain(struct rdma_poller *poller)
{
	poll_batches(poller, poller->cq->cqe / POLL_BATCH + 1);
}
