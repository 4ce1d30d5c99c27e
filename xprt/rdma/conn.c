/*
 * A connection's life. Each step runs on the thread shown and posts the next:
 *
 *   CM thread  open     accept   hang_up, await_flush     destroy_qp              dispose
 *                  \   /                             \   /          \            /
 *   loop           adopt                              reap           retire, destroy
 *
 * The adapter may use a request's memory until the queue pair is destroyed, so requests that it
 * has been given are freed only after that, and no step depends on a flush completion arriving.
 */
#include "xprt/rdma/conn.h"

#include <stdlib.h>

#include "rpc/util/log.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/rdma.h"

enum {
	RNR_RETRY_FOREVER = 7,
	RNR_DELAY_5_MS = 18, /* ibv_modify_qp(3); the connection manager's choice is 655 ms */
	FLUSH_TIMEOUT_S = 2,
};

static struct rdma_conn *conn_of_step(struct rpc_task *task)
{
	return container_of(task, struct rdma_conn, step);
}

static void count_connection(const struct rdma_conn *conn, int change)
{
	rdma_count(&rdma_counters.connections[conn->fabric], change);
	if (conn->params.count_pad)
		rdma_count(&rdma_counters.legacy_connections, change);
}

/* Frees all but the id. */
static void conn_free(struct rdma_conn *conn)
{
	rdma_qp_fini(conn);
	if (conn->flush_timer)
		event_free(conn->flush_timer);
	if (conn->poller)
		rdma_poller_leave(conn);
	count_connection(conn, -1);
	free(conn);
}

static void dispose(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);
	struct rdma_cm_id *id = conn->id;

	conn_free(conn);
	rdma_destroy_id(id); /* last, because it is what keeps the device open */
}

static void destroy(struct xprt *xprt)
{
	rdma_cm_thread_post(&rdma_conn_of(xprt)->step, dispose);
}

static void retire(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);

	rdma_poll_drain(conn->poller); /* before its number can be used again */
	rdma_poll_remove(conn);
	rdma_sendq_fini(conn);
	rdma_call_drop_backlog(conn);
	xprt_put(&conn->xprt);
}

static void destroy_qp(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);

	rdma_destroy_qp(conn->id);
	conn->qp = NULL;
	rpc_loop_post(conn->poller->loop, task, retire);
}

/* Destroying a queue pair may discard its completions, and with them slots of the shared queue. */
static void reap(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);

	if (!conn->xprt.closed)
		xprt_close(&conn->xprt);
	rdma_poll_drain(conn->poller);
	rdma_cm_thread_post(task, destroy_qp);
}

static void end_flush(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_conn *conn = arg;

	event_del(conn->flush_timer);
	conn->state = RDMA_LEAVING;
	rpc_loop_post(conn->poller->loop, &conn->step, reap);
}

/* The device says when a failed queue pair has given back its last shared Receive. */
static void await_flush(struct rdma_conn *conn)
{
	static const struct timeval timeout = { .tv_sec = FLUSH_TIMEOUT_S };
	struct ibv_qp_attr failed = { .qp_state = IBV_QPS_ERR };

	conn->state = RDMA_FLUSHING;
	if (ibv_modify_qp(conn->qp, &failed, IBV_QP_STATE) || !conn->poller->shared.srq ||
	    conn->flushed || event_add(conn->flush_timer, &timeout))
		end_flush(-1, 0, conn);
}

void rdma_conn_hang_up(struct rdma_conn *conn)
{
	conn->closing = true;
	if (conn->state != RDMA_OPEN)
		return;
	log_debug("rdma: %s: disconnected", addr_endpoint(&conn->peer).text);
	rdma_disconnect(conn->id);
	await_flush(conn);
}

void rdma_conn_qp_event(struct rdma_conn *conn, enum ibv_event_type type)
{
	if (type == IBV_EVENT_COMM_EST) {
		rdma_notify(conn->id, type); /* the handshake's last message is late or lost */
		return;
	}
	if (type == IBV_EVENT_QP_LAST_WQE_REACHED)
		conn->flushed = true;
	else
		log_limited(LOG_WARNING, "rdma: %s: %s", addr_endpoint(&conn->peer).text,
			    ibv_event_type_str(type));
	rdma_conn_hang_up(conn);
	if (conn->state == RDMA_FLUSHING && conn->flushed)
		end_flush(-1, 0, conn);
}

static void disconnect(struct rpc_task *task)
{
	rdma_conn_hang_up(container_of(task, struct rdma_conn, disconnect_task));
}

void rdma_conn_fail(struct rdma_conn *conn, const char *why)
{
	if (conn->xprt.closed)
		return;
	if (why)
		log_limited(LOG_WARNING, "rdma: %s: closing the connection: %s",
			    addr_endpoint(&conn->peer).text, why);
	conn->closing = true;
	xprt_close(&conn->xprt);
	rdma_cm_thread_post(&conn->disconnect_task, disconnect);
}

static int send_acceptance(struct rdma_conn *conn)
{
	const struct rdma_device *device = conn->poller->device;
	struct rpcrdma_private own = { RPCRDMA_MAX_INLINE, RPCRDMA_MAX_INLINE,
				       conn->params.invalidate };
	uint8_t private_data[RPCRDMA_PRIVATE_SIZE];
	struct rdma_conn_param param = {
		.private_data = private_data,
		.private_data_len = sizeof(private_data),
		.initiator_depth = MIN(conn->read_depth, device->limits.max_qp_init_rd_atom),
		.rnr_retry_count = RNR_RETRY_FOREVER, /* governs the client's Sends */
	};
	struct ibv_qp_attr prompt = { .min_rnr_timer = RNR_DELAY_5_MS };

	rpcrdma_store_private(private_data, &own);
	if (RDMA_VERB(rdma_accept(conn->id, &param)))
		return rdma_verb_failed(device->verbs, "rdma_accept", errno);
	if (!device->iwarp)
		ibv_modify_qp(conn->qp, &prompt, IBV_QP_MIN_RNR_TIMER); /* only slower without */
	return 0;
}

static void accept_peer(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);

	if (conn->closing || send_acceptance(conn)) {
		rdma_count(&rdma_counters.refused, 1);
		rdma_reject(conn->id, NULL, 0);
		await_flush(conn);
		return;
	}
	conn->state = RDMA_OPEN;
	log_limited(LOG_INFO, "rdma: %s connected over %s on %s: replies inline to %u bytes%s%s",
		    addr_endpoint(&conn->peer).text, rdma_fabric_name(conn->fabric),
		    conn->id->verbs->device->name, conn->params.send_limit,
		    conn->params.invalidate ? ", remote invalidation" : "",
		    conn->params.count_pad ? ", legacy lengths" : "");
}

static void send_reply(struct xprt *xprt, struct rpc_req *req)
{
	rdma_sendq_add(rdma_conn_of(xprt), rdma_req_of(req), RDMA_REPLYING);
}

static void hang_up(struct xprt *xprt, const char *reason)
{
	rdma_conn_fail(container_of(xprt, struct rdma_conn, xprt), reason);
}

const struct xprt_ops rdma_ops = {
	.kind = XPRT_RDMA,
	.req_size = sizeof(struct rdma_req),
	.max_payload = RPC_MAX_PAYLOAD,
	.listen = rdma_listeners_add,
	.stop = rdma_listeners_close,
	.send = send_reply,
	.flush = rdma_sendq_flush,
	.resume = rdma_call_resume,
	.hang_up = hang_up,
	.release = rdma_call_release,
	.destroy = destroy,
};

static void adopt(struct rpc_task *task)
{
	struct rdma_conn *conn = conn_of_step(task);
	/* No client uses a reserved port here, so enabling RDMA waives the demand for one. */
	struct rpc_peer peer = { .addr = conn->peer, .reserved_port = true };
	int err;

	xprt_init(&conn->xprt, &rdma_ops, conn->poller->loop, conn->pool, &peer);
	xprt_get(&conn->xprt); /* until retire() */
	conn->sink_account.host = conn->xprt.account.host;
	TAILQ_INIT(&conn->backlog);
	err = rdma_sendq_init(conn);
	if (rdma_poll_add(conn) || err)
		rdma_conn_fail(conn, "out of memory");
	rdma_cm_thread_post(task, accept_peer);
}

static int set_up(struct rdma_conn *conn)
{
	int err = rdma_poller_join(conn, conn->id->verbs, rpc_loop_pick());

	if (err)
		return err;
	conn->params.invalidate = rdma_conn_invalidates(conn);
	conn->flush_timer = evtimer_new(rdma_cm_thread_base(), end_flush, conn);
	if (!conn->flush_timer)
		return -ENOMEM;
	return rdma_qp_init(conn);
}

int rdma_conn_open(struct rdma_cm_id *id, const struct rdma_conn_request *request)
{
	struct rdma_conn *conn = alloc_cacheline(sizeof(*conn));
	int err;

	if (!conn)
		return -ENOMEM;
	conn->id = id;
	conn->peer = request->peer;
	conn->fabric = request->fabric;
	conn->params = request->params;
	conn->read_depth = request->read_depth;
	conn->grant = 1; /* RFC 8166, section 3.3.3 */
	count_connection(conn, 1);
	err = set_up(conn);
	if (err) {
		conn_free(conn);
		return err;
	}
	id->context = conn;
	rpc_loop_post(conn->poller->loop, &conn->step, adopt);
	return 0;
}
