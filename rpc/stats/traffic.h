/* Who is calling: traffic by client and subject, counted only while someone watches. */
#pragma once

#include "rpc/util/addr.h"

struct rpc_traffic {
	union net_addr client; /* without a port; AF_UNSPEC for the sum of those that did not fit */
	uint64_t subject;      /* as the handler left it in the request */
	uint64_t calls, bytes_in, bytes_out;
};

/*
 * Watches for @ms, and gives one row for each client and subject, for the caller to free(). Returns
 * their number, or -ENOMEM. Any thread but a loop's.
 */
ssize_t rpc_traffic_watch(unsigned int ms, struct rpc_traffic **rows);
