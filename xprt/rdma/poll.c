/*
 * Delivering a lane's completions, on its loop. See poller.h.
 *
 * A busy lane is polled once in each turn of the loop, which costs no system call and no
 * interrupt. Only when a poll finds nothing is the queue armed, and the loop free to sleep.
 */
#include "rpc/util/log.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/conn.h"

enum {
	POLL_BATCH = 64,
	BATCHES_PER_TURN = 8,
};

static void close_all(struct rdma_lane *lane)
{
	for (struct rdma_conn *conn = lane->by_qp; conn; conn = conn->hh.next)
		rdma_conn_fail(conn, NULL);
}

static void fail_all(struct rdma_lane *lane, const char *verb, int err)
{
	rdma_verb_failed(lane->device->verbs, verb, err);
	close_all(lane);
}

/* Returns whether the slot could be posted again. */
static bool deliver_receive(struct rdma_ring *ring, struct rdma_conn *conn, const struct ibv_wc *wc)
{
	size_t slot = wc->wr_id >> RDMA_WORK_BITS;

	if (conn)
		rdma_call_arrived(conn, slice_make(rdma_ring_slot(ring, slot), wc->byte_len));
	return rdma_ring_post(ring, slot) == 0;
}

static void deliver(struct rdma_lane *lane, const struct ibv_wc *wc)
{
	enum rdma_work kind = wc->wr_id & RDMA_WORK_MASK;
	struct rdma_conn *conn;

	HASH_FIND(hh, lane->by_qp, &wc->qp_num, sizeof(wc->qp_num), conn);
	if (conn && wc->status != IBV_WC_SUCCESS)
		rdma_conn_fail(conn, wc->status == IBV_WC_WR_FLUSH_ERR
					     ? NULL
					     : ibv_wc_status_str(wc->status));
	if (conn && conn->xprt.closed)
		conn = NULL;

	if (kind == RDMA_WORK_SHARED_RECEIVE && !deliver_receive(&lane->shared, conn, wc))
		close_all(lane);
	if (kind == RDMA_WORK_OWN_RECEIVE && conn && !deliver_receive(&conn->own, conn, wc))
		rdma_conn_fail(conn, NULL);
	if (kind == RDMA_WORK_SEND && conn)
		rdma_sendq_completed(conn, (uint32_t)(wc->wr_id >> RDMA_WORK_BITS));
}

/* Returns whether there was any. */
static bool poll_batches(struct rdma_lane *lane, int batches)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count, total = 0;

	do {
		count = ibv_poll_cq(lane->cq, POLL_BATCH, wcs);
		if (count < 0)
			fail_all(lane, "ibv_poll_cq", EIO);
		for (int i = 0; i < count; i++, total++)
			deliver(lane, &wcs[i]);
	} while (count == POLL_BATCH && --batches > 0);

	if (total > 0)
		rdma_count(&lane->traffic->completions, total);
	return total > 0;
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
	static const struct timeval at_once;
	struct rdma_lane *lane = arg;
	bool busy = poll_batches(lane, BATCHES_PER_TURN);

	if (!busy && !lane->armed) {
		int err = ibv_req_notify_cq(lane->cq, 0);

		if (err)
			fail_all(lane, "ibv_req_notify_cq", err);
		lane->armed = !err;
		busy = poll_batches(lane, BATCHES_PER_TURN); /* those that came before the arming */
	}
	if (busy)
		event_add(lane->next_turn, &at_once);
}

static void on_notified(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_lane *lane = arg;
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(lane->channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		rdma_count(&lane->traffic->wakeups, 1);
		lane->armed = false;
		on_turn(fd, what, lane);
	} else if (errno != EAGAIN) {
		fail_all(lane, "ibv_get_cq_event", errno);
	}
}

int rdma_poll_add(struct rdma_conn *conn)
{
	struct rdma_lane *lane = conn->lane;
	struct event_base *base = rpc_loop_base(lane->loop);

	HASH_ADD(hh, lane->by_qp, qp_num, sizeof(conn->qp_num), conn);
	if (!lane->notified)
		lane->notified = rdma_watch(base, lane->channel->fd, on_notified, lane);
	if (!lane->next_turn)
		lane->next_turn = evtimer_new(base, on_turn, lane);
	if (!lane->notified || !lane->next_turn)
		return -ENOMEM;
	on_turn(-1, 0, lane);
	return 0;
}

void rdma_poll_remove(struct rdma_conn *conn)
{
	struct rdma_lane *lane = conn->lane;

	HASH_DELETE(hh, lane->by_qp, conn);
	if (lane->by_qp)
		return;
	if (lane->notified)
		event_free(lane->notified);
	if (lane->next_turn)
		event_free(lane->next_turn);
	lane->notified = lane->next_turn = NULL;
}

void rdma_poll_drain(struct rdma_lane *lane)
{
	poll_batches(lane, lane->cq->cqe / POLL_BATCH + 1);
}
