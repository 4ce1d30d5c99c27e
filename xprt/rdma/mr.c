/* See mr.h. */
#include "xprt/rdma/mr.h"

#include "xprt/rdma/counters.h"
#include "xprt/rdma/device.h"

struct ibv_mr *rdma_mr_register(struct ibv_pd *pd, void *data, size_t size, int access)
{
	struct ibv_mr *mr = RDMA_VERB(ibv_reg_mr_iova2(pd, data, size, (uintptr_t)data, access));

	if (!mr) {
		errno = -rdma_verb_failed(pd->context, "ibv_reg_mr", errno);
		return NULL;
	}
	rdma_count(&rdma_counters.registrations, 1);
	rdma_count(&rdma_counters.registrations_made, 1);
	rdma_count(&rdma_counters.registered_bytes, (int64_t)size);
	return mr;
}

void rdma_mr_deregister(struct ibv_mr *mr)
{
	if (!mr)
		return;
	rdma_count(&rdma_counters.registrations, -1);
	rdma_count(&rdma_counters.registered_bytes, -(int64_t)mr->length);
	ibv_dereg_mr(mr);
}

static int attach(struct ibv_pd *pd, struct rpc_buf *buf, int access)
{
	buf->tag = rdma_mr_register(pd, buf->data, buf->size, access);
	if (buf->tag)
		return 0;
	return errno == EAGAIN ? -ENOMEM : -errno; /* -EAGAIN would mean "wait for the budget" */
}

static atomic_bool relaxed_ordering = true;

void rdma_mr_relax_ordering(bool relaxed)
{
	relaxed_ordering = relaxed;
}

/* The order of an adapter's writes does not matter, as no buffer is read before its completion. */
static int attach_local(void *pd, struct rpc_buf *buf)
{
	return attach(pd, buf,
		      IBV_ACCESS_LOCAL_WRITE |
			      (relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0));
}

static int attach_sink(void *pd, struct rpc_buf *buf)
{
	return attach(pd, buf, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
}

static void detach(void *pd, struct rpc_buf *buf)
{
	rdma_mr_deregister(buf->tag);
}

struct rpc_bufpool *rdma_local_pool_new(struct ibv_pd *pd)
{
	static const struct rpc_bufpool_hooks hooks = { attach_local, detach };

	return rpc_bufpool_new(&hooks, pd);
}

struct rpc_bufpool *rdma_sink_pool_new(struct ibv_pd *pd)
{
	static const struct rpc_bufpool_hooks hooks = { attach_sink, detach };

	return rpc_bufpool_new(&hooks, pd);
}
