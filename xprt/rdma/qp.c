/*
 * A connection's queue pair, and the memory that it needs, on the CM thread.
 *
 * On iWARP a peer can write to the sink of any Read in its protection domain, so each connection
 * has a domain and buffers of its own (RFC 8166, section 8.1.1). On other fabrics no peer is given
 * any access, and the connections of a device share them.
 */
#include "rpc/util/log.h"
#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"

enum {
	MIN_OWN_RECEIVES = 8
};

static int set_up_domain(struct rdma_conn *conn)
{
	struct rdma_device *device = conn->poller->device;

	if (!device->iwarp) {
		conn->pd = device->pd;
		conn->pool = rdma_device_pool(device, conn->poller->loop);
		return conn->pool ? 0 : -ENOMEM;
	}
	conn->pd = RDMA_VERB(ibv_alloc_pd(device->verbs));
	if (!conn->pd)
		return rdma_verb_failed(device->verbs, "ibv_alloc_pd", errno);
	conn->pool = rdma_local_pool_new(conn->pd);
	conn->sink_pool = rdma_sink_pool_new(conn->pd);
	return conn->pool && conn->sink_pool ? 0 : -ENOMEM;
}

static bool try_create(struct rdma_conn *conn, unsigned int receives, uint32_t max_inline)
{
	struct rdma_poller *poller = conn->poller;
	struct ibv_qp_init_attr attr = {
		.qp_context = conn,
		.send_cq = poller->cq,
		.recv_cq = poller->cq,
		.srq = poller->shared.srq,
		.cap = { .max_send_wr = poller->send_depth,
			 .max_recv_wr = receives,
			 .max_send_sge = 1,
			 .max_recv_sge = receives > 0,
			 .max_inline_data = max_inline },
		.qp_type = IBV_QPT_RC,
	};

	if (RDMA_VERB(rdma_create_qp(conn->id, conn->pd, &attr)))
		return false;
	conn->qp = conn->id->qp;
	conn->qp_num = conn->qp->qp_num;
	conn->sendq.max_inline = MIN(max_inline, attr.cap.max_inline_data);
	return true;
}

/*
 * No attribute says how much a work request can carry inline. Asked for too much, some providers
 * fail, with any errno or none, and others succeed and return less.
 */
static int create(struct rdma_conn *conn, unsigned int receives)
{
	if (!try_create(conn, receives, RDMA_SMALL_SEND) && !try_create(conn, receives, 0))
		return rdma_verb_failed(conn->id->verbs, "rdma_create_qp", errno);
	if (conn->sendq.max_inline == RDMA_SMALL_SEND)
		return 0;
	return rpc_buf_get(conn->pool, &conn->queue_account, RDMA_SEND_SLOTS * RDMA_SMALL_SEND,
			   &conn->sendq.slots);
}

static int create_with_own_recvq(struct rdma_conn *conn)
{
	unsigned int affordable = rdma_credits_affordable();
	unsigned int slots = MIN(MAX(affordable, MIN_OWN_RECEIVES), conn->poller->receive_depth);
	int err;

	if (!rpc_account_allows(&conn->receive_account, rdma_recvq_size(slots))) {
		log_limited(LOG_WARNING, "rdma: memory_budget_mib has no room for a receive queue");
		return -ENOBUFS;
	}
	rpc_account_charge(&conn->receive_account, rdma_recvq_size(slots));
	err = create(conn, slots);
	if (err)
		return err;
	conn->own.qp = conn->qp;
	err = rdma_recvq_init(&conn->own, conn->id->verbs, slots);
	return err ? err : rdma_recvq_grow(&conn->own, conn->pd);
}

int rdma_qp_init(struct rdma_conn *conn)
{
	int err = set_up_domain(conn);

	if (err)
		return err;
	return conn->poller->shared.srq ? create(conn, 0) : create_with_own_recvq(conn);
}

void rdma_qp_fini(struct rdma_conn *conn)
{
	if (conn->qp)
		rdma_destroy_qp(conn->id);
	rdma_recvq_fini(&conn->own);
	rpc_account_credit(&conn->receive_account, conn->receive_account.held);
	rpc_buf_put(conn->sendq.slots);
	if (!conn->pd || !conn->poller->device->iwarp)
		return;
	rpc_bufpool_free(conn->pool);
	rpc_bufpool_free(conn->sink_pool);
	ibv_dealloc_pd(conn->pd);
}
