/* Making and freeing pollers, on the CM thread. See poller.h. */
#include "xprt/rdma/poller.h"

#include <stdlib.h>

#include "rpc/util/settings.h"
#include "xprt/rdma/conn.h"

/* Providers add one entry to a queue and round up to a power of two. */
enum {
	CQ_DEPTH = 16383,
	MIN_SHARED_DEPTH = 511,
	MAX_SHARED_DEPTH = RDMA_RECVQ_MAX_BLOCKS * RDMA_RECVQ_BLOCK,
	OWN_DEPTH = 47,
	MIN_OWN_DEPTH = 2, /* a call, and a reply to a callback */
};

/* The shared queues of all loops, one each, may grow to an eighth of the memory budget. */
static int shared_depth(const struct rdma_poller *poller)
{
	size_t slots = rpc_settings.memory_budget / 8 / rpc_loop_count() / RPCRDMA_MAX_INLINE;
	int depth = (int)MIN(MAX(slots, MIN_SHARED_DEPTH), MAX_SHARED_DEPTH);

	return MIN(MIN(depth, poller->device->limits.max_srq_wr), poller->cq->cqe / 2);
}

/*
 * The credits of a poller's connections add up to what its shared queue holds, but a grant falls
 * only with the next reply, so the queue may run dry when connections have just been added.
 * InfiniBand and RoCE then make the sender try again; iWARP would disconnect.
 */
static int share_receives(struct rdma_poller *poller)
{
	struct rdma_device *device = poller->device;
	int depth = shared_depth(poller);
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = (uint32_t)depth, .max_sge = 1 } };

	if (device->iwarp || device->limits.max_srq == 0 || depth == 0)
		return 0;
	poller->shared.srq = RDMA_VERB(ibv_create_srq(device->pd, &attr));
	if (poller->shared.srq)
		return rdma_recvq_init(&poller->shared, device->verbs, (unsigned int)depth);
	if (errno == EOPNOTSUPP || errno == ENOSYS)
		return 0;
	return rdma_verb_failed(device->verbs, "ibv_create_srq", errno);
}

static int size_queues(struct rdma_poller *poller)
{
	unsigned int entries = (unsigned int)poller->cq->cqe - poller->shared.capacity;
	unsigned int most = MIN((unsigned int)poller->device->limits.max_qp_wr, entries / 2);

	if (most < MIN_OWN_DEPTH)
		return rdma_verb_failed(poller->device->verbs, "sizing queues", ERANGE);
	poller->send_depth = MIN(RDMA_SEND_DEPTH, most);
	poller->receive_depth = poller->shared.srq ? 0 : MIN(OWN_DEPTH, most);
	poller->max_members = entries / (poller->send_depth + poller->receive_depth);
	return 0;
}

static int set_up(struct rdma_poller *poller)
{
	struct ibv_context *verbs = poller->device->verbs;
	unsigned int index = rpc_loop_index(poller->loop);
	int err;

	poller->traffic = &rdma_counters.traffic[index % RDMA_TRAFFIC_SHARDS];
	poller->channel = RDMA_VERB(ibv_create_comp_channel(verbs));
	if (!poller->channel)
		return rdma_verb_failed(verbs, "ibv_create_comp_channel", errno);
	poller->cq = RDMA_VERB(ibv_create_cq(verbs, MIN(CQ_DEPTH, poller->device->limits.max_cqe),
					     poller, poller->channel,
					     (int)index % MAX(verbs->num_comp_vectors, 1)));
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
		if (poller->loop == loop && poller->nmembers < poller->max_members &&
		    !poller->abandoned)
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
	struct rdma_poller *poller;

	if (!device)
		return -EIO;
	poller = poller_with_room(device, loop);
	if (!poller) {
		rdma_device_put(device);
		return -EIO;
	}
	conn->poller = poller;
	poller->nmembers++;
	LIST_INSERT_HEAD(&poller->members, conn, link);
	if (poller->shared.srq && poller->shared.slots < poller->nmembers * RDMA_RECVQ_BLOCK)
		return rdma_recvq_grow(&poller->shared, device->pd);
	return 0;
}

void rdma_poller_leave(struct rdma_conn *conn)
{
	struct rdma_poller *poller = conn->poller;
	struct rdma_device *device = poller->device;

	LIST_REMOVE(conn, link);
	poller->nmembers--;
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
