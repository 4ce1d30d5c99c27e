/* Making and freeing lanes, on the manager's thread. See poller.h. */
#include "xprt/rdma/poller.h"

#include <stdlib.h>

#include "xprt/rdma/conn.h"

/* Providers add one entry to a queue and round up to a power of two. */
enum {
	CQ_DEPTH = 16383,
	SHARED_DEPTH = 511,
	OWN_DEPTH = 47,
	MIN_OWN_DEPTH = 2, /* a call, and a reply to a callback */
};

/*
 * A shared queue may run dry for a moment, since the credits of many connections add up to more
 * than it holds. InfiniBand and RoCE then make the sender try again; iWARP would disconnect.
 */
static int share_receives(struct rdma_lane *lane)
{
	struct rdma_device *device = lane->device;
	int depth = MIN(MIN(SHARED_DEPTH, device->limits.max_srq_wr), lane->cq->cqe / 2);
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = (uint32_t)depth, .max_sge = 1 } };

	if (device->iwarp || device->limits.max_srq == 0 || depth == 0)
		return 0;
	lane->shared.srq = ibv_create_srq(device->pd, &attr);
	if (lane->shared.srq)
		return rdma_ring_init(&lane->shared, device, (unsigned int)depth);
	if (errno == EOPNOTSUPP || errno == ENOSYS)
		return 0;
	return rdma_verb_failed(device->verbs, "ibv_create_srq", errno);
}

static int size_queues(struct rdma_lane *lane)
{
	unsigned int entries = (unsigned int)lane->cq->cqe - lane->shared.slots;
	unsigned int most = MIN((unsigned int)lane->device->limits.max_qp_wr, entries / 2);

	if (most < MIN_OWN_DEPTH)
		return rdma_verb_failed(lane->device->verbs, "sizing queues", ERANGE);
	lane->send_depth = MIN(RDMA_SEND_DEPTH, most);
	lane->receive_depth = lane->shared.srq ? 0 : MIN(OWN_DEPTH, most);
	lane->vacancies = entries / (lane->send_depth + lane->receive_depth);
	return 0;
}

static int set_up(struct rdma_lane *lane)
{
	struct ibv_context *verbs = lane->device->verbs;
	unsigned int index = rpc_loop_index(lane->loop);
	int err;

	lane->traffic = &rdma_counters.traffic[index % RDMA_TRAFFIC_SHARDS];
	lane->pool = rdma_device_pool(lane->device, lane->loop);
	if (!lane->pool)
		return -ENOMEM;
	lane->channel = ibv_create_comp_channel(verbs);
	if (!lane->channel)
		return rdma_verb_failed(verbs, "ibv_create_comp_channel", errno);
	lane->cq = ibv_create_cq(verbs, MIN(CQ_DEPTH, lane->device->limits.max_cqe), lane,
				 lane->channel, (int)index % MAX(verbs->num_comp_vectors, 1));
	if (!lane->cq)
		return rdma_verb_failed(verbs, "ibv_create_cq", errno);
	err = share_receives(lane);
	return err ? err : size_queues(lane);
}

static void lane_free(struct rdma_lane *lane)
{
	LIST_REMOVE(lane, link);
	if (lane->shared.srq)
		ibv_destroy_srq(lane->shared.srq);
	rdma_ring_fini(&lane->shared);
	if (lane->cq)
		ibv_destroy_cq(lane->cq);
	if (lane->channel)
		ibv_destroy_comp_channel(lane->channel);
	free(lane);
}

static struct rdma_lane *lane_with_vacancy(struct rdma_device *device, struct rpc_loop *loop)
{
	struct rdma_lane *lane;

	LIST_FOREACH(lane, &device->lanes, link) {
		if (lane->loop == loop && lane->vacancies > 0 && !lane->abandoned)
			return lane;
	}
	lane = calloc(1, sizeof(*lane));
	if (!lane)
		return NULL;
	lane->device = device;
	lane->loop = loop;
	LIST_INSERT_HEAD(&device->lanes, lane, link);
	if (set_up(lane)) {
		lane_free(lane);
		return NULL;
	}
	return lane;
}

int rdma_lane_join(struct rdma_conn *conn, struct ibv_context *verbs, struct rpc_loop *loop)
{
	struct rdma_device *device = rdma_device_get(verbs);

	if (!device)
		return -EIO;
	conn->lane = lane_with_vacancy(device, loop);
	if (!conn->lane) {
		rdma_device_put(device);
		return -EIO;
	}
	conn->lane->vacancies--;
	LIST_INSERT_HEAD(&conn->lane->members, conn, link);
	return 0;
}

void rdma_lane_leave(struct rdma_conn *conn)
{
	struct rdma_lane *lane = conn->lane;
	struct rdma_device *device = lane->device;

	LIST_REMOVE(conn, link);
	lane->vacancies++;
	if (LIST_EMPTY(&lane->members))
		lane_free(lane);
	rdma_device_put(device);
}

void rdma_lane_abandon(struct rdma_lane *lane)
{
	struct rdma_conn *conn;

	lane->abandoned = true;
	LIST_FOREACH(conn, &lane->members, link)
		rdma_conn_hang_up(conn);
}
