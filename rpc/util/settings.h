/* The settings of the RPC core. */
#pragma once

#include "rpc/util/base.h"

struct rpc_settings {
	unsigned int loops;	       /* 0: one per CPU in the affinity mask */
	atomic_size_t memory_budget;   /* bytes, for all calls and replies */
	atomic_uint max_connections;   /* of all transports together */
	atomic_uint stall_timeout_s;   /* a peer may stop this long in mid-call or mid-reply */
	atomic_uint max_blocked;       /* threads that may wait on one export */
	atomic_uint upcall_timeout_ms; /* a request waits this long for a name service */
	atomic_uint upcall_ttl_s;      /* a name service's answer is trusted this long */

	/* For tests. */
	unsigned int force_defer_times; /* park every request this many times; 0 is off */
	unsigned int force_defer_ms;	/* for this long, and slow each upcall as much */
	bool always_hand_off;		/* give the loop away before every handler */
};

#define RPC_DEFAULT_SETTINGS                                                                 \
	{                                                                                    \
		.memory_budget = 256 * MiB, .max_connections = 16384, .stall_timeout_s = 60, \
		.max_blocked = 32, .upcall_timeout_ms = 5000, .upcall_ttl_s = 300,           \
	}

/* Written by rpc_start(). A reload changes the atomic ones. */
extern struct rpc_settings rpc_settings;
