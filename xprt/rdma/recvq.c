/* See recvq.h. */
#include "xprt/rdma/recvq.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "xprt/rdma/mr.h"

int rdma_recvq_post(struct rdma_recvq *recvq, const uint32_t *slots, unsigned int count)
{
	enum rdma_work kind = recvq->srq ? RDMA_WORK_SHARED_RECEIVE : RDMA_WORK_OWN_RECEIVE;
	struct ibv_recv_wr wrs[RDMA_RECVQ_BLOCK], *bad;
	struct ibv_sge sges[RDMA_RECVQ_BLOCK];
	int err;

	for (unsigned int i = 0; i < count; i++) {
		sges[i] = (struct ibv_sge){
			.addr = (uintptr_t)rdma_recvq_slot(recvq, slots[i]),
			.length = RPCRDMA_MAX_INLINE,
			.lkey = recvq->blocks[slots[i] / RDMA_RECVQ_BLOCK]->lkey,
		};
		wrs[i] = (struct ibv_recv_wr){
			.wr_id = (uint64_t)slots[i] << RDMA_WORK_BITS | kind,
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = &sges[i],
			.num_sge = 1,
		};
	}
	err = recvq->srq ? ibv_post_srq_recv(recvq->srq, wrs, &bad)
			 : ibv_post_recv(recvq->qp, wrs, &bad);
	if (err)
		return rdma_verb_failed(recvq->blocks[0]->context, "posting a Receive", abs(err));
	return 0;
}

int rdma_recvq_init(struct rdma_recvq *recvq, struct ibv_context *verbs, unsigned int capacity)
{
	void *memory = mmap(NULL, rdma_recvq_size(capacity), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert(capacity <= RDMA_RECVQ_MAX_BLOCKS * RDMA_RECVQ_BLOCK);
	if (memory == MAP_FAILED)
		return rdma_verb_failed(verbs, "mapping receive buffers", errno);
	recvq->memory = memory;
	recvq->capacity = capacity;
	return 0;
}

int rdma_recvq_grow(struct rdma_recvq *recvq, struct ibv_pd *pd)
{
	unsigned int first = recvq->slots, count = MIN(recvq->capacity - first, RDMA_RECVQ_BLOCK);
	uint32_t slots[RDMA_RECVQ_BLOCK];
	struct ibv_mr *mr;

	if (count == 0)
		return 0;
	mr = rdma_mr_register(pd, rdma_recvq_slot(recvq, first), rdma_recvq_size(count),
			      IBV_ACCESS_LOCAL_WRITE);
	if (!mr)
		return -errno;
	recvq->blocks[first / RDMA_RECVQ_BLOCK] = mr;
	recvq->slots += count;
	for (unsigned int i = 0; i < count; i++)
		slots[i] = first + i;
	return rdma_recvq_post(recvq, slots, count);
}

void rdma_recvq_fini(struct rdma_recvq *recvq)
{
	for (size_t i = 0; i < ARRAY_SIZE(recvq->blocks); i++)
		rdma_mr_deregister(recvq->blocks[i]);
	if (recvq->memory)
		munmap(recvq->memory, rdma_recvq_size(recvq->capacity));
}
