/*
 * Delivering a poller's completions, on its loop. See poller.h.
 *
 * A busy poller is polled once in each turn of the loop, which costs no system call and no
 * interrupt. Only when a poll finds nothing is the queue armed, and the loop free to sleep.
 */
#include "rpc/util/log.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/conn.h"

enum {
	POLL_BATCH = 64,
	BATCHES_PER_TURN = 8,
};

static void close_all(struct rdma_poller *poller)
{
	for (struct rdma_conn *conn = poller->by_qp; conn; conn = conn->hh.next)
		rdma_conn_fail(conn, NULL);
}

static void fail_all(struct rdma_poller *poller, const char *verb, int err)
{
	rdma_verb_failed(poller->device->verbs, verb, err);
	close_all(poller);
}

/* Returns whether the slot could be posted again. */
static bool deliver_receive(struct rdma_recvq *recvq, struct rdma_conn *conn,
			    const struct ibv_wc *wc)
{
	size_t slot = wc->wr_id >> RDMA_WORK_BITS;

	if (conn)
		rdma_call_arrived(conn, slice_make(rdma_recvq_slot(recvq, slot), wc->byte_len));
	return rdma_recvq_post(recvq, slot) == 0;
}

static void deliver(struct rdma_poller *poller, const struct ibv_wc *wc)
{
	enum rdma_work kind = wc->wr_id & RDMA_WORK_MASK;
	struct rdma_conn *conn;

	HASH_FIND(hh, poller->by_qp, &wc->qp_num, sizeof(wc->qp_num), conn);
	if (conn && wc->status != IBV_WC_SUCCESS)
		rdma_conn_fail(conn, wc->status == IBV_WC_WR_FLUSH_ERR
					     ? NULL
					     : ibv_wc_status_str(wc->status));
	if (conn && conn->xprt.closed)
		conn = NULL;

	if (kind == RDMA_WORK_SHARED_RECEIVE && !deliver_receive(&poller->shared, conn, wc))
		close_all(poller);
	if (kind == RDMA_WORK_OWN_RECEIVE && conn && !deliver_receive(&conn->own, conn, wc))
		rdma_conn_fail(conn, NULL);
	if (kind == RDMA_WORK_SEND && conn)
		rdma_sendq_completed(conn, (uint32_t)(wc->wr_id >> RDMA_WORK_BITS));
}

/* Returns whether there was any. */
static bool poll_batches(struct rdma_poller *poller, int batches)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count, total = 0;

	do {
		count = ibv_poll_cq(poller->cq, POLL_BATCH, wcs);
		if (count < 0)
			fail_all(poller, "ibv_poll_cq", EIO);
		for (int i = 0; i < count; i++, total++)
			deliver(poller, &wcs[i]);
	} while (count == POLL_BATCH && --batches > 0);

	if (total > 0)
		rdma_count(&poller->traffic->completions, total);
	return total > 0;
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
	static const struct timeval at_once;
	struct rdma_poller *poller = arg;
	bool busy = poll_batches(poller, BATCHES_PER_TURN);

	if (!busy && !poller->armed) {
		int err = ibv_req_notify_cq(poller->cq, 0);

		if (err)
			fail_all(poller, "ibv_req_notify_cq", err);
		poller->armed = !err;
		busy = poll_batches(poller,
				    BATCHES_PER_TURN); /* those that came before the arming */
	}
	if (busy)
		event_add(poller->next_turn, &at_once);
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
		on_turn(fd, what, poller);
	} else if (errno != EAGAIN) {
		fail_all(poller, "ibv_get_cq_event", errno);
	}
}

int rdma_poll_add(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;
	struct event_base *base = rpc_loop_base(poller->loop);

	HASH_ADD(hh, poller->by_qp, qp_num, sizeof(conn->qp_num), conn);
	if (!poller->notified)
		poller->notified = rdma_watch(base, poller->channel->fd, on_notified, poller);
	if (!poller->next_turn)
		poller->next_turn = evtimer_new(base, on_turn, poller);
	if (!poller->notified || !poller->next_turn)
		return -ENOMEM;
	on_turn(-1, 0, poller);
	return 0;
}

void rdma_poll_remove(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;

	HASH_DELETE(hh, poller->by_qp, conn);
	if (poller->by_qp)
		return;
	if (poller->notified)
		event_free(poller->notified);
	if (poller->next_turn)
		event_free(poller->next_turn);
	poller->notified = poller->next_turn = NULL;
}

void rdma_poll_drain(struct rdma_poller *poller)
{
	poll_batches(poller, poller->cq->cqe / POLL_BATCH + 1);
}
