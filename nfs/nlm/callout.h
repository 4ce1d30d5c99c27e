/*
 * Calls from us to a client's lock manager or status monitor, through libtirpc.
 *
 * The calls for one target leave in order, over one connection, from a background thread. The
 * port comes from the client's rpcbind. A dead client ties up one thread for a few seconds.
 */
#pragma once

#include "rpc/mem/peer_quota.h"
#include "rpc/util/xdr.h"

enum {
	CALLOUT_FINISHED = -1,
};

struct callout_target {
	union net_addr addr, source; /* ports are ignored; the source may be AF_UNSPEC */
	uint32_t program, version;
	bool datagram;
	bool one_way; /* its calls get no reply */
};

enum callout_outcome {
	CALLOUT_ANSWERED,
	CALLOUT_UNANSWERED, /* it may have arrived */
	CALLOUT_UNSENT,
};

struct callout;

/* They run on the background thread, under no lock, and may block. */
struct callout_ops {
	/* Optional. Asked at the last moment; if false, the outcome is CALLOUT_UNSENT. */
	bool (*wanted)(struct callout *callout);
	/* Optional. Returns the milliseconds until another try, or CALLOUT_FINISHED. */
	int64_t (*done)(struct callout *callout, enum callout_outcome outcome);
	bool returns_status; /* the results are an nlm4_res, and not void */
};

struct callout {
	const struct callout_ops *ops;
	struct callout_target target; /* done() may change it */
	uint32_t procedure;
	struct xdr_out args;
	uint64_t subject[2]; /* the owner's */

	/* For done(). */
	unsigned int tries;
	uint32_t status;

	struct peer_quota *host;
	TAILQ_ENTRY(callout) link;
	uint8_t bytes[];
};

/* With room for @size bytes of arguments. NULL if too many are under way. */
struct callout *callout_new(const struct callout_ops *ops, const struct callout_target *target,
			    uint32_t procedure, size_t size);

/* For one that will not be sent after all. */
void callout_free(struct callout *callout);

/* Takes @callout. Any thread; never blocks. */
void callout_send(struct callout *callout);
