/*
 * The RPC-over-RDMA header (RFC 8166, section 4) and private data (RFC 8797), as pure functions.
 *
 * A parsed header copies no chunk list: it holds offsets into the message, so a list may be as
 * long as the message allows, and the message may be moved by changing one pointer.
 */
#pragma once

#include "rpc/sched/req.h"

enum {
	RPCRDMA_VERSION = 1,
	RPCRDMA_FIXED_SIZE = 16,   /* xid, version, credits and type */
	RPCRDMA_MIN_HEADER = 28,   /* and three empty lists */
	RPCRDMA_SEGMENT_SIZE = 16, /* handle, length, offset */
	RPCRDMA_DEFAULT_INLINE = 1024,
	RPCRDMA_MAX_INLINE = 4096, /* the largest Send that we make or take */
	RPCRDMA_MAX_WRITE_CHUNKS = RPC_MAX_DDP_RESULTS,
	RPCRDMA_PRIVATE_SIZE = 8,
};

enum rpcrdma_type {
	RPCRDMA_MSG = 0,
	RPCRDMA_NOMSG = 1,
	RPCRDMA_MSGP = 2,
	RPCRDMA_DONE = 3,
	RPCRDMA_ERROR = 4,
};

/* The errors have their values on the wire. */
enum rpcrdma_verdict {
	RPCRDMA_OK = 0,
	RPCRDMA_ERR_VERS = 1,
	RPCRDMA_ERR_CHUNK = 2,
	RPCRDMA_IGNORE,
};

struct rpcrdma_segment {
	uint32_t handle, length;
	uint64_t offset;
};

struct rpcrdma_chunk {
	uint16_t at; /* of the first segment, in the message */
	uint16_t count;
};

struct rpcrdma_header {
	struct slice message; /* the whole Send */
	uint32_t xid, version, credits, type;
	uint16_t nreads, nwrites;
	uint16_t write_list_at, payload_at;
	struct rpcrdma_chunk writes[RPCRDMA_MAX_WRITE_CHUNKS];
	struct rpcrdma_chunk reply; /* has no segments if absent */
};

/* @message is at most RPCRDMA_MAX_INLINE long. The fixed words are set even for an error. */
enum rpcrdma_verdict rpcrdma_parse(struct slice message, struct rpcrdma_header *header);

/* The inline part of the RPC message. */
static inline struct slice rpcrdma_payload(const struct rpcrdma_header *header)
{
	return slice_make(header->message.data + header->payload_at,
			  header->message.len - header->payload_at);
}

/* Whether this answers one of our callbacks: those have XIDs of their own (RFC 8167, 2.4). */
bool rpcrdma_is_reply(const struct rpcrdma_header *header);

uint32_t rpcrdma_read_position(const struct rpcrdma_header *header, unsigned int index);
struct rpcrdma_segment rpcrdma_read_segment(const struct rpcrdma_header *header,
					    unsigned int index);
struct rpcrdma_segment rpcrdma_chunk_segment(const struct rpcrdma_header *header,
					     struct rpcrdma_chunk chunk, unsigned int index);

/* The sum of its segments, or RPC_MAX_MESSAGE if that is less. */
uint32_t rpcrdma_chunk_room(const struct rpcrdma_header *header, struct rpcrdma_chunk chunk);

/* Finds a handle that the reply may invalidate; false if the call has none. */
bool rpcrdma_handle_to_invalidate(const struct rpcrdma_header *header, uint32_t *handle);

/* These return the position after what they stored. Each stores RPCRDMA_MIN_HEADER or less. */
uint8_t *rpcrdma_store_fixed(uint8_t *to, uint32_t xid, uint32_t credits, enum rpcrdma_type type);
uint8_t *rpcrdma_store_chunkless(uint8_t *to, uint32_t xid, uint32_t credits);
uint8_t *rpcrdma_store_error(uint8_t *to, const struct rpcrdma_header *call, uint32_t credits,
			     enum rpcrdma_verdict error);

/* What one end says of itself when connecting. */
struct rpcrdma_private {
	uint32_t send_size, receive_size;
	bool remote_invalidation;
};

/* Without valid private data, returns false and the defaults of RFC 8797, section 5.1. */
bool rpcrdma_parse_private(struct slice data, struct rpcrdma_private *peer);
void rpcrdma_store_private(uint8_t to[RPCRDMA_PRIVATE_SIZE], const struct rpcrdma_private *own);
