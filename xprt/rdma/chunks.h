/*
 * Which bytes of a message travel in which chunk, as pure functions.
 *
 * Our side of every transfer is one contiguous buffer, so a plan is a list of RW segments that each
 * need a single scatter/gather entry, however the peer has cut up and aligned its own memory.
 */
#pragma once

#include "xprt/rdma/header.h"

enum {
	RPCRDMA_MAX_READ_CHUNKS = 8, /* beside the one at Position 0 */
};

/* An RW segment: one RDMA Read or Write. Never empty. */
struct rpcrdma_rw_segment {
	struct rpcrdma_segment remote;
	uint32_t local; /* offset in the call or the reply */
};

/*
 * How a call is put together. Its base is the inline payload, or else the Position-0 chunk; each
 * other Read chunk is inserted into that.
 */
struct rpcrdma_read_plan {
	uint32_t size; /* of the whole call */
	uint32_t base_len;
	unsigned int base_segments, nchunks;
	struct rpcrdma_read_chunk {
		uint32_t base_at, len, pad;
		unsigned int segments;
	} chunks[RPCRDMA_MAX_READ_CHUNKS];
};

/* False if the Read list makes no sense, or a call beyond RPC_MAX_MESSAGE. */
bool rpcrdma_plan_reads(const struct rpcrdma_header *header, struct rpcrdma_read_plan *plan);

static inline size_t rpcrdma_max_reads(const struct rpcrdma_header *header)
{
	return (size_t)header->nreads + RPCRDMA_MAX_READ_CHUNKS;
}

/* Puts inline bytes and pads in their places in @call, and lists the Reads that fill the rest. */
size_t rpcrdma_build_reads(const struct rpcrdma_header *header,
			   const struct rpcrdma_read_plan *plan, uint8_t *call,
			   struct rpcrdma_rw_segment *rws);

/* What was agreed, or assumed, when a client connected. */
struct rpcrdma_params {
	uint32_t send_limit; /* the inline threshold for replies */
	bool negotiated;     /* the client sent private data */
	bool count_pad;	     /* returned Write lengths include the pad (RFC 5666, section 3.7) */
	bool invalidate;     /* both ends offer remote invalidation */
};

/* The most reply bytes, outside Write chunks, that the call has made room for. */
size_t rpcrdma_reply_limit(const struct rpcrdma_header *header,
			   const struct rpcrdma_params *params);

struct rpcrdma_write_plan {
	/* Given. */
	struct slice reply;
	const struct rpc_ddp_result *ddp;
	unsigned int ddp_count;

	/* Planned. */
	enum rpcrdma_type type;
	size_t send_len;
	size_t max_writes; /* 0 if the Send carries everything */
};

/* False if the reply does not fit what the call offered. */
bool rpcrdma_plan_writes(const struct rpcrdma_header *header, const struct rpcrdma_params *params,
			 struct rpcrdma_write_plan *plan);

/* Fills @send, and lists the Writes that must go before it. */
size_t rpcrdma_build_writes(const struct rpcrdma_header *header,
			    const struct rpcrdma_params *params,
			    const struct rpcrdma_write_plan *plan, uint32_t credits, uint8_t *send,
			    struct rpcrdma_rw_segment *rws);
