/* Making and freeing pollers, on the CM thread. See poller.h. */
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
static int share_receives(struct rdma_poller *poller)
{
	struct rdma_device *device = poller->device;
	int depth = MIN(MIN(SHARED_DEPTH, device->limits.max_srq_wr), poller->cq->cqe / 2);
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = (uint32_t)depth, .max_sge = 1 } };

	if (device->iwarp || device->limits.max_srq == 0 || depth == 0)
		return 0;
	poller->shared.srq = ibv_create_srq(device->pd, &attr);
	if (poller->shared.srq)
		return rdma_recvq_init(&poller->shared, device, (unsigned int)depth);
	if (errno == EOPNOTSUPP || errno == ENOSYS)
		return 0;
	return rdma_verb_failed(device->verbs, "ibv_create_srq", errno);
}

static int size_queues(struct rdma_poller *poller)
{
	unsigned int entries = (unsigned int)poller->cq->cqe - poller->shared.slots;
	unsigned int most = MIN((unsigned int)poller->device->limits.max_qp_wr, entries / 2);

	if (most < MIN_OWN_DEPTH)
		return rdma_verb_failed(poller->device->verbs, "sizing queues", ERANGE);
	poller->send_depth = MIN(RDMA_SEND_DEPTH, most);
	poller->receive_depth = poller->shared.srq ? 0 : MIN(OWN_DEPTH, most);
	poller->room = entries / (poller->send_depth + poller->receive_depth);
	return 0;
}

static int set_up(struct rdma_poller *poller)
{
	struct ibv_context *verbs = poller->device->verbs;
	unsigned int index = rpc_loop_index(poller->loop);
	int err;

	poller->traffic = &rdma_counters.traffic[index % RDMA_TRAFFIC_SHARDS];
	poller->pool = rdma_device_pool(poller->device, poller->loop);
	if (!poller->pool)
		return -ENOMEM;
	poller->channel = ibv_create_comp_channel(verbs);
	if (!poller->channel)
		return rdma_verb_failed(verbs, "ibv_create_comp_channel", errno);
	poller->cq = ibv_create_cq(verbs, MIN(CQ_DEPTH, poller->device->limits.max_cqe), poller,
				   poller->channel, (int)index % MAX(verbs->num_comp_vectors, 1));
	if (!poller->cq)
		return rdma_verb_failed(verbs, "ibv_create_cq", errno);
	err = share_receives(poller);
	return err ? err : size_queues(poller);
}

static void poller_free(struct rdma_poller *poller)
{
	LIST_REMOVE(poller, link);
	if (poller->shared.srq)
		ibv_destroy_srq(poller->shared.srq);
	rdma_recvq_fini(&poller->shared);
	if (poller->cq)
		ibv_destroy_cq(poller->cq);
	if (poller->channel)
		ibv_destroy_comp_channel(poller->channel);
	free(poller);
}

static struct rdma_poller *poller_with_room(struct rdma_device *device, struct rpc_loop *loop)
{
	struct rdma_poller *poller;

	LIST_FOREACH(poller, &device->pollers, link) {
		if (poller->loop == loop && poller->room > 0 && !poller->abandoned)
			return poller;
	}
	poller = calloc(1, sizeof(*poller));
	if (!poller)
		return NULL;
	poller->device = device;
	poller->loop = loop;
	LIST_INSERT_HEAD(&device->pollers, poller, link);
	if (set_up(poller)) {
		poller_free(poller);
		return NULL;
	}
	return poller;
}

int rdma_poller_join(struct rdma_conn *conn, struct ibv_context *verbs, struct rpc_loop *loop)
{
	struct rdma_device *device = rdma_device_get(verbs);

	if (!device)
		return -EIO;
	conn->poller = poller_with_room(device, loop);
	if (!conn->poller) {
		rdma_device_put(device);
		return -EIO;
	}
	conn->poller->room--;
	LIST_INSERT_HEAD(&conn->poller->members, conn, link);
	return 0;
}

void rdma_poller_leave(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;
	struct rdma_device *device = poller->device;

	LIST_REMOVE(conn, link);
	poller->room++;
	if (LIST_EMPTY(&poller->members))
		poller_free(poller);
	rdma_device_put(device);
}

void rdma_poller_abandon(struct rdma_poller *poller)
{
	struct rdma_conn *conn;

	poller->abandoned = true;
	LIST_FOREACH(conn, &poller->members, link)
		rdma_conn_hang_up(conn);
}
