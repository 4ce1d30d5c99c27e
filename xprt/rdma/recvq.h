/*
 * Registered receive buffers, for a shared receive queue or for one queue pair.
 *
 * A message is copied out of its slot, and the slot posted again, as soon as it is polled. So no
 * call, however long it waits or however it ends, holds a Receive. Slots are added a block at a
 * time, and only those added take memory.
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

	RDMA_MAX_CREDITS = 128,
	RDMA_CALLBACK_CREDITS = 16, /* what we ask for in the backward direction */
	RDMA_RECVQ_BLOCK =
		RDMA_MAX_CREDITS + RDMA_CALLBACK_CREDITS, /* all that one client can use */
	RDMA_RECVQ_MAX_BLOCKS = 28,
};

struct rdma_recvq {
	struct ibv_srq *srq; /* the caller sets one of these two */
	struct ibv_qp *qp;
	uint8_t *memory;
	unsigned int capacity;
	atomic_uint slots;
	struct ibv_mr *blocks[RDMA_RECVQ_MAX_BLOCKS];
};

/* Makes room for @capacity slots, and adds none. Logs a failure. */
int rdma_recvq_init(struct rdma_recvq *recvq, struct ibv_context *verbs, unsigned int capacity);

/* CM thread. Registers and posts one more block, unless it is at its capacity. Logs a failure. */
int rdma_recvq_grow(struct rdma_recvq *recvq, struct ibv_pd *pd);

/* After its queue has been destroyed. Accepts a zeroed one. */
void rdma_recvq_fini(struct rdma_recvq *recvq);

/* Posts 1 to RDMA_RECVQ_BLOCK slots as one chain. Logs a failure. */
int rdma_recvq_post(struct rdma_recvq *recvq, const uint32_t *slots, unsigned int count);

static inline size_t rdma_recvq_size(size_t slots)
{
	return slots * RPCRDMA_MAX_INLINE;
}

static inline uint8_t *rdma_recvq_slot(const struct rdma_recvq *recvq, size_t slot)
{
	return recvq->memory + rdma_recvq_size(slot);
}
