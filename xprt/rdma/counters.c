/* See counters.h. */
#include "xprt/rdma/counters.h"

#include "xprt/rdma/rdma.h"

struct rdma_counters rdma_counters;

uint64_t rdma_connection_count(void)
{
	uint64_t count = 0;

	for (size_t i = 0; i < RDMA_FABRICS; i++)
		count += rdma_counters.connections[i];
	return count;
}

void xprt_rdma_stats_read(struct xprt_rdma_stats *stats)
{
	*stats = (struct xprt_rdma_stats){
		.legacy_connections = rdma_counters.legacy_connections,
		.devices = rdma_counters.devices,
		.registrations = rdma_counters.registrations,
		.registrations_made = rdma_counters.registrations_made,
		.registered_bytes = rdma_counters.registered_bytes,
		.refused = rdma_counters.refused,
	};
	for (size_t i = 0; i < RDMA_FABRICS; i++)
		stats->connections[i] = rdma_counters.connections[i];
	for (size_t i = 0; i < RDMA_TRAFFIC_SHARDS; i++) {
		const struct rdma_traffic *traffic = &rdma_counters.traffic[i];

		stats->posts += traffic->posts;
		stats->work_requests += traffic->work_requests;
		stats->completions += traffic->completions;
		stats->wakeups += traffic->wakeups;
		stats->header_errors += traffic->header_errors;
		stats->resent_calls += traffic->resent_calls;
	}
}
