/* Memory regions, and pools of buffers that have them. Any thread. */
#pragma once

#include <infiniband/verbs.h>

#include "rpc/mem/bufpool.h"

/* Returns NULL and errno, having logged why. */
struct ibv_mr *rdma_mr_register(struct ibv_pd *pd, void *data, size_t size, int access);

/* Accepts NULL. */
void rdma_mr_deregister(struct ibv_mr *mr);

/* Whether buffers that are registered from now on allow relaxed PCIe ordering. */
void rdma_mr_relax_ordering(bool relaxed);

/* A pool whose buffers are registered in @pd, for local access only, as long as they exist. */
struct rpc_bufpool *rdma_local_pool_new(struct ibv_pd *pd);

/* A pool of sinks for iWARP's Reads. The peer of every queue pair in @pd can write to them. */
struct rpc_bufpool *rdma_sink_pool_new(struct ibv_pd *pd);

static inline uint32_t rdma_buf_key(const struct rpc_buf *buf)
{
	return ((const struct ibv_mr *)buf->tag)->lkey;
}
