/* Every call that ends: for whoever follows them, and for the log while the level is debug. */
#pragma once

#include "rpc/stats/call_info.h"
#include "rpc/util/feed.h"

struct rpc_trace_record {
	struct call_info call;
	struct timespec ended_at;
};

extern struct feed rpc_trace_feed;

/* After the loops have started. */
int rpc_trace_start(void);
