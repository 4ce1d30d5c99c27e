/*
 * A registered block of receive buffers, for a shared receive queue or for one queue pair.
 *
 * A message is copied out of its slot, and the slot posted again, as soon as it is polled. So no
 * call, however long it waits or however it ends, holds a Receive.
 */
#pragma once

#include "xprt/rdma/device.h"
#include "xprt/rdma/header.h"

/* The low bits of every wr_id. The rest is a slot, or a position in the send queue. */
enum rdma_work {
	RDMA_WORK_SEND,
	RDMA_WORK_SHARED_RECEIVE,
	RDMA_WORK_OWN_RECEIVE,
};

enum {
	RDMA_WORK_BITS = 2,
	RDMA_WORK_MASK = (1 << RDMA_WORK_BITS) - 1,
};

struct rdma_recvq {
	struct ibv_srq *srq; /* the caller sets one of these two */
	struct ibv_qp *qp;
	uint8_t *memory;
	unsigned int slots;
	struct ibv_mr *mr;
};

/* Posts every slot. Logs a failure, after which rdma_recvq_fini() is still due. */
int rdma_recvq_init(struct rdma_recvq *recvq, struct rdma_device *device, unsigned int slots);

/* After its queue has been destroyed. Accepts a zeroed ring. */
void rdma_recvq_fini(struct rdma_recvq *recvq);

int rdma_recvq_post(struct rdma_recvq *recvq, size_t slot);

static inline size_t rdma_recvq_size(size_t slots)
{
	return slots * RPCRDMA_MAX_INLINE;
}

static inline uint8_t *rdma_recvq_slot(const struct rdma_recvq *recvq, size_t slot)
{
	return recvq->memory + rdma_recvq_size(slot);
}
