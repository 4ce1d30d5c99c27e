/*
 * A transport without a wire. Unlike a socket, it gives each call an allocation of its exact size,
 * so that ASan sees a read past the end; it knows when a call has been dropped; and it can stand
 * for any peer. One thread uses it, for one call at a time.
 */
#pragma once

#include "rpc/sched/xprt.h"
#include "tests/fuzz/fuzz.h"

enum {
	LINK_RDMA = 3, /* a connection */
	LINK_PATIENCE_S = 60,
};

struct link_exchange {
	/* Given. */
	unsigned int connection; /* any number: see the table in link.c */
	struct slice call;
	size_t reply_limit; /* 0 for the default */
	unsigned int ddp_count;
	struct rpc_ddp_result ddp[RPC_MAX_DDP_RESULTS];

	/* Results. The reply is empty if there was none, and lasts until the next exchange. */
	struct slice reply;
	unsigned int ddp_used;
};

void link_exchange(struct link_exchange *exchange);
void link_close_all(void);

/* Returns once the loop has run its tasks. */
void link_await_turn(void);

/* How many calls have come this way, and so not through a listener. */
uint64_t link_calls(enum xprt_kind kind);

/* Of the latest callback on any connection. */
uint32_t link_callback_xid(void);
