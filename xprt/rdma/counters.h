/* The counters behind struct xprt_rdma_stats. Any thread. */
#pragma once

#include "xprt/rdma/fabric.h"

/* One cache line of the counters that change with every call. */
struct rdma_traffic {
	_Alignas(CACHE_LINE) _Atomic uint64_t posts;
	_Atomic uint64_t work_requests, completions, wakeups, header_errors, resent_calls;
};

enum {
	RDMA_TRAFFIC_SHARDS = 256, /* by loop index; loops beyond that share */
};

struct rdma_counters {
	_Atomic uint64_t connections[RDMA_FABRICS];
	_Atomic uint64_t legacy_connections, devices, registrations, registered_bytes, refused;
	_Atomic uint64_t registrations_made;
	struct rdma_traffic traffic[RDMA_TRAFFIC_SHARDS];
};

extern struct rdma_counters rdma_counters;

static inline void rdma_count(_Atomic uint64_t *counter, int64_t change)
{
	atomic_fetch_add_explicit(counter, (uint64_t)change, memory_order_relaxed);
}

uint64_t rdma_connection_count(void);
