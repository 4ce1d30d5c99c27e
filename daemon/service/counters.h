/* The counters of rpc/, xprt/ and nfs/ by name, for `rnfsctl stats` and the metrics. */
#pragma once

#include "nfs/audit/log.h"
#include "nfs/nfs.h"
#include "rpc/stats/stats.h"
#include "xprt/rdma/rdma.h"
#include "xprt/tls/tls.h"

struct counters {
	struct rpc_stats rpc;
	struct nfs_stats nfs;
	struct xprt_rdma_stats rdma;
	struct tls_stats tls;
	struct audit_stats audit;
	struct {
		uint64_t clients, opens, locks;
	} census;
};

enum counter_flags {
	COUNTER_GAUGE = 1 << 0,	       /* a level now, not a total since the start */
	COUNTER_BY_TRANSPORT = 1 << 1, /* XPRT_KINDS values */
};

struct counter {
	const char *name;
	size_t offset;
	enum counter_flags flags;
	const char *help;
};

/* All but the census. Any thread. */
void counters_read(struct counters *counters);

/* Counts what clients hold, by walking through it. Any thread that may block. */
void counters_take_census(struct counters *counters);

/* NULL past the last. */
const struct counter *counter_at(unsigned int index);

static inline const uint64_t *counter_values(const struct counter *counter,
					     const struct counters *counters)
{
	return (const void *)((const char *)counters + counter->offset);
}
