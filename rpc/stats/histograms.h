/* How long calls take, by export and operation. Nothing is counted unless this has been started. */
#pragma once

#include "rpc/sched/loop_stats.h"

struct rpc_histogram {
	uint64_t subject;
	const char *program, *operation; /* NULL in the sum of those that did not fit */
	uint64_t buckets[RPC_LATENCY_BUCKETS], sum_ns;
};

int rpc_histograms_start(void);

/* Gives those that have had a call, for the caller to free(). Returns their number, or -ENOMEM. */
ssize_t rpc_histograms_read(struct rpc_histogram **histograms);
