/* See recvq.h. */
#include "xprt/rdma/recvq.h"

#include <stdlib.h>
#include <sys/mman.h>

int rdma_recvq_post(struct rdma_recvq *recvq, size_t slot)
{
	enum rdma_work kind = recvq->srq ? RDMA_WORK_SHARED_RECEIVE : RDMA_WORK_OWN_RECEIVE;
	struct ibv_sge sge = { (uintptr_t)rdma_recvq_slot(recvq, slot), RPCRDMA_MAX_INLINE,
			       recvq->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot << RDMA_WORK_BITS | kind,
				  .sg_list = &sge,
				  .num_sge = 1 };
	struct ibv_recv_wr *bad;
	int err = recvq->srq ? ibv_post_srq_recv(recvq->srq, &wr, &bad)
			     : ibv_post_recv(recvq->qp, &wr, &bad);

	return err ? rdma_verb_failed(recvq->mr->context, "posting a Receive", abs(err)) : 0;
}

int rdma_recvq_init(struct rdma_recvq *recvq, struct rdma_device *device, unsigned int slots)
{
	void *memory = mmap(NULL, rdma_recvq_size(slots), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err = 0;

	if (memory == MAP_FAILED)
		return rdma_verb_failed(device->verbs, "mapping receive buffers", errno);
	recvq->memory = memory;
	recvq->slots = slots;
	recvq->mr = rdma_register(device, memory, rdma_recvq_size(slots), IBV_ACCESS_LOCAL_WRITE);
	if (!recvq->mr)
		return -errno;
	for (size_t slot = 0; slot < slots && !err; slot++)
		err = rdma_recvq_post(recvq, slot);
	return err;
}

void rdma_recvq_fini(struct rdma_recvq *recvq)
{
	rdma_deregister(recvq->mr);
	if (recvq->memory)
		munmap(recvq->memory, rdma_recvq_size(recvq->slots));
}
