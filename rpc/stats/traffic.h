/* Who is calling: sums of traffic, which are kept only while someone watches. */
#pragma once

#include "rpc/stats/call_info.h"

/* What the rows are told apart by. */
enum rpc_traffic_keys {
	TRAFFIC_BY_CLIENT = 1 << 0,
	TRAFFIC_BY_USER = 1 << 1,
	TRAFFIC_BY_OPERATION = 1 << 2,
	TRAFFIC_BY_EXPORT = 1 << 3,
	TRAFFIC_BY_FILE = 1 << 4,
};

/* As in struct call_info. The fields that were not asked for are zero, and there is no padding. */
struct rpc_traffic_key {
	union net_addr client; /* without a port */
	uint32_t is_others;    /* the sum of those that did not fit */
	const char *program, *operation;
	uint64_t subject, device, inode;
	int64_t user;
};

struct rpc_traffic {
	struct rpc_traffic_key key;

	/* Of the calls that have ended. */
	uint64_t calls, bytes_in, bytes_out;
	int64_t total_ns, held_ns, longest_ns;

	uint64_t waiting;    /* calls that have been in flight for a while when the watch ends */
	const char *held_by; /* a rate limit that has held a call of either kind, or NULL */
};

/*
 * Watches for @ms, and gives the rows, for the caller to free(). Returns their number, or -ENOMEM.
 * Any thread but a loop's.
 */
ssize_t rpc_traffic_watch(unsigned int ms, enum rpc_traffic_keys keys, struct rpc_traffic **rows);
