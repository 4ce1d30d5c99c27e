/* See recvq.h. */
#include "xprt/rdma/recvq.h"

#include <stdlib.h>
#include <sys/mman.h>

int rdma_ring_post(struct rdma_ring *ring, size_t slot)
{
	enum rdma_work kind = ring->srq ? RDMA_WORK_SHARED_RECEIVE : RDMA_WORK_OWN_RECEIVE;
	struct ibv_sge sge = { (uintptr_t)rdma_ring_slot(ring, slot), RPCRDMA_MAX_INLINE,
			       ring->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot << RDMA_WORK_BITS | kind,
				  .sg_list = &sge,
				  .num_sge = 1 };
	struct ibv_recv_wr *bad;
	int err = ring->srq ? ibv_post_srq_recv(ring->srq, &wr, &bad)
			    : ibv_post_recv(ring->qp, &wr, &bad);

	return err ? rdma_verb_failed(ring->mr->context, "posting a Receive", abs(err)) : 0;
}

int rdma_ring_init(struct rdma_ring *ring, struct rdma_device *device, unsigned int slots)
{
	void *memory = mmap(NULL, rdma_ring_size(slots), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err = 0;

	if (memory == MAP_FAILED)
		return rdma_verb_failed(device->verbs, "mapping receive buffers", errno);
	ring->memory = memory;
	ring->slots = slots;
	ring->mr = rdma_register(device, memory, rdma_ring_size(slots), IBV_ACCESS_LOCAL_WRITE);
	if (!ring->mr)
		return -errno;
	for (size_t slot = 0; slot < slots && !err; slot++)
		err = rdma_ring_post(ring, slot);
	return err;
}

void rdma_ring_fini(struct rdma_ring *ring)
{
	rdma_deregister(ring->mr);
	if (ring->memory)
		munmap(ring->memory, rdma_ring_size(ring->slots));
}
