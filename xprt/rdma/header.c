/* See header.h. Only rpcrdma_parse() checks bounds; the accessors rely on it. */
#include "xprt/rdma/header.h"

#include "rpc/proto/wire.h"

#define PRIVATE_MAGIC UINT32_C(0xf6ab0e18)

enum {
	READ_ENTRY_SIZE = 8 + RPCRDMA_SEGMENT_SIZE, /* "more follows", position, segment */
	PRIVATE_VERSION = 1,
	PRIVATE_REMOTE_INVALIDATION = 0x01,
	PRIVATE_SIZE_UNIT = 1024,
};

static uint16_t offset_in(const struct rpcrdma_header *header, const struct xdr_in *in)
{
	return (uint16_t)(in->pos - header->message.data);
}

static struct rpcrdma_chunk parse_chunk(const struct rpcrdma_header *header, struct xdr_in *in)
{
	struct rpcrdma_chunk chunk;

	chunk.count = (uint16_t)xdr_get_bounded(in, RPCRDMA_MAX_INLINE / RPCRDMA_SEGMENT_SIZE);
	chunk.at = offset_in(header, in);
	xdr_get_fixed(in, (size_t)chunk.count * RPCRDMA_SEGMENT_SIZE);
	return chunk;
}

static bool parse_lists(struct rpcrdma_header *header, struct xdr_in *in)
{
	for (; xdr_get_bool(in); header->nreads++)
		xdr_get_fixed(in, READ_ENTRY_SIZE - XDR_UNIT);

	header->write_list_at = offset_in(header, in);
	while (xdr_get_bool(in)) {
		if (header->nwrites == RPCRDMA_MAX_WRITE_CHUNKS)
			return false;
		header->writes[header->nwrites++] = parse_chunk(header, in);
	}
	if (xdr_get_bool(in))
		header->reply = parse_chunk(header, in);
	header->payload_at = offset_in(header, in);
	return !in->bad;
}

enum rpcrdma_verdict rpcrdma_parse(struct slice message, struct rpcrdma_header *header)
{
	struct xdr_in in = xdr_in_make(message);
	bool starts_in_chunk;

	assert(message.len <= RPCRDMA_MAX_INLINE);
	*header = (struct rpcrdma_header){ .message = message };
	if (message.len < RPCRDMA_MIN_HEADER)
		return RPCRDMA_IGNORE; /* not even its XID can be trusted (section 4.5) */

	header->xid = xdr_get_u32(&in);
	header->version = xdr_get_u32(&in);
	header->credits = xdr_get_u32(&in);
	header->type = xdr_get_u32(&in);
	if (header->version != RPCRDMA_VERSION)
		return RPCRDMA_ERR_VERS;
	if (header->type == RPCRDMA_DONE || header->type == RPCRDMA_ERROR)
		return RPCRDMA_IGNORE;
	if (!parse_lists(header, &in))
		return RPCRDMA_ERR_CHUNK;

	starts_in_chunk = header->nreads > 0 && rpcrdma_read_position(header, 0) == 0;
	if (header->type == RPCRDMA_NOMSG && starts_in_chunk)
		return RPCRDMA_OK;
	if (header->type == RPCRDMA_MSG && !starts_in_chunk && xdr_get_u32(&in) == header->xid &&
	    !in.bad)
		return RPCRDMA_OK;
	return RPCRDMA_ERR_CHUNK;
}

bool rpcrdma_is_reply(const struct rpcrdma_header *header)
{
	struct slice payload = rpcrdma_payload(header);

	return header->type == RPCRDMA_MSG && payload.len >= 2 * XDR_UNIT &&
	       load_be32(payload.data + XDR_UNIT) == RPC_MSG_REPLY;
}

static struct rpcrdma_segment load_segment(const uint8_t *at)
{
	return (struct rpcrdma_segment){ load_be32(at), load_be32(at + 4), load_be64(at + 8) };
}

static const uint8_t *read_entry(const struct rpcrdma_header *header, unsigned int index)
{
	return header->message.data + RPCRDMA_FIXED_SIZE + (size_t)index * READ_ENTRY_SIZE;
}

uint32_t rpcrdma_read_position(const struct rpcrdma_header *header, unsigned int index)
{
	return load_be32(read_entry(header, index) + XDR_UNIT);
}

struct rpcrdma_segment rpcrdma_read_segment(const struct rpcrdma_header *header, unsigned int index)
{
	return load_segment(read_entry(header, index) + 2 * XDR_UNIT);
}

struct rpcrdma_segment rpcrdma_chunk_segment(const struct rpcrdma_header *header,
					     struct rpcrdma_chunk chunk, unsigned int index)
{
	return load_segment(header->message.data + chunk.at + (size_t)index * RPCRDMA_SEGMENT_SIZE);
}

uint32_t rpcrdma_chunk_room(const struct rpcrdma_header *header, struct rpcrdma_chunk chunk)
{
	uint64_t room = 0;

	for (unsigned int i = 0; i < chunk.count; i++)
		room += rpcrdma_chunk_segment(header, chunk, i).length;
	return (uint32_t)MIN(room, RPC_MAX_MESSAGE);
}

/*
 * Always the first segment of a chunk. Linux ends an odd-sized Write chunk with a pad segment
 * whose handle lives as long as the connection.
 */
bool rpcrdma_handle_to_invalidate(const struct rpcrdma_header *header, uint32_t *handle)
{
	if (header->nwrites > 0 && header->writes[0].count > 0)
		*handle = rpcrdma_chunk_segment(header, header->writes[0], 0).handle;
	else if (header->reply.count > 0)
		*handle = rpcrdma_chunk_segment(header, header->reply, 0).handle;
	else if (header->nreads > 0)
		*handle = rpcrdma_read_segment(header, 0).handle;
	else
		return false;
	return true;
}

uint8_t *rpcrdma_store_fixed(uint8_t *to, uint32_t xid, uint32_t credits, enum rpcrdma_type type)
{
	to = store_be32(to, xid);
	to = store_be32(to, RPCRDMA_VERSION);
	to = store_be32(to, credits);
	return store_be32(to, type);
}

uint8_t *rpcrdma_store_chunkless(uint8_t *to, uint32_t xid, uint32_t credits)
{
	memset(to, 0, RPCRDMA_MIN_HEADER);
	rpcrdma_store_fixed(to, xid, credits, RPCRDMA_MSG);
	return to + RPCRDMA_MIN_HEADER;
}

uint8_t *rpcrdma_store_error(uint8_t *to, const struct rpcrdma_header *call, uint32_t credits,
			     enum rpcrdma_verdict error)
{
	uint8_t *at = rpcrdma_store_fixed(to, call->xid, credits, RPCRDMA_ERROR);

	store_be32(to + XDR_UNIT, call->version);
	at = store_be32(at, error);
	if (error == RPCRDMA_ERR_VERS) {
		at = store_be32(at, RPCRDMA_VERSION);
		at = store_be32(at, RPCRDMA_VERSION);
	}
	return at;
}

bool rpcrdma_parse_private(struct slice data, struct rpcrdma_private *peer)
{
	/* Other layers may put their own bytes first (section 5.2). */
	for (size_t i = 0; i + RPCRDMA_PRIVATE_SIZE <= data.len; i++) {
		const uint8_t *at = data.data + i;

		if (load_be32(at) != PRIVATE_MAGIC || at[4] != PRIVATE_VERSION)
			continue;
		peer->remote_invalidation = at[5] & PRIVATE_REMOTE_INVALIDATION;
		peer->send_size = (at[6] + 1U) * PRIVATE_SIZE_UNIT;
		peer->receive_size = (at[7] + 1U) * PRIVATE_SIZE_UNIT;
		return true;
	}
	*peer = (struct rpcrdma_private){ RPCRDMA_DEFAULT_INLINE, RPCRDMA_DEFAULT_INLINE, false };
	return false;
}

void rpcrdma_store_private(uint8_t to[RPCRDMA_PRIVATE_SIZE], const struct rpcrdma_private *own)
{
	store_be32(to, PRIVATE_MAGIC);
	to[4] = PRIVATE_VERSION;
	to[5] = own->remote_invalidation ? PRIVATE_REMOTE_INVALIDATION : 0;
	to[6] = (uint8_t)(own->send_size / PRIVATE_SIZE_UNIT - 1);
	to[7] = (uint8_t)(own->receive_size / PRIVATE_SIZE_UNIT - 1);
}
