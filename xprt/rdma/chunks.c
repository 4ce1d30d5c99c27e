/* See chunks.h. The plan functions check all that the peer controls; the builders rely on them. */
#include "xprt/rdma/chunks.h"

enum {
	/*
	 * Clients that negotiate nothing and register page by page send Write lists that leave no
	 * room for a reply within 1024 bytes. Their Receives are twice that.
	 */
	LEGACY_RECEIVE_SIZE = 2048,
	LEGACY_MIN_ROOM = 512,
};

/* Lays runs of local bytes over consecutive remote segments. */
struct walk {
	const struct rpcrdma_header *header;
	const struct rpcrdma_chunk *chunk; /* NULL for the Read list */
	unsigned int next;
	struct rpcrdma_segment rest;
};

/* The segments must have room for @len. Returns the end of the RW segments that it added. */
static struct rpcrdma_rw_segment *walk_over(struct walk *walk, uint32_t local, uint32_t len,
					    struct rpcrdma_rw_segment *rw)
{
	while (len > 0) {
		uint32_t step;

		while (walk->rest.length == 0) {
			unsigned int i = walk->next++;

			walk->rest = walk->chunk
					     ? rpcrdma_chunk_segment(walk->header, *walk->chunk, i)
					     : rpcrdma_read_segment(walk->header, i);
		}
		step = MIN(len, walk->rest.length);
		*rw++ = (struct rpcrdma_rw_segment){ { walk->rest.handle, step, walk->rest.offset },
						     local };
		walk->rest.offset += step;
		walk->rest.length -= step;
		local += step;
		len -= step;
	}
	return rw;
}

/* Groups segments into chunks, leaving each chunk's Position in base_at. */
static bool gather_chunks(const struct rpcrdma_header *header, struct rpcrdma_read_plan *plan)
{
	struct rpcrdma_read_chunk *chunk = NULL;
	uint64_t total = plan->base_len;

	for (unsigned int i = 0; i < header->nreads; i++) {
		uint32_t position = rpcrdma_read_position(header, i);
		uint32_t len = rpcrdma_read_segment(header, i).length;

		total += len;
		if (total > RPC_MAX_MESSAGE || (chunk && position < chunk->base_at))
			return false;
		if (position == 0) {
			plan->base_len += len;
			plan->base_segments++;
			continue;
		}
		if (!chunk || position != chunk->base_at) {
			if (plan->nchunks == RPCRDMA_MAX_READ_CHUNKS)
				return false;
			chunk = &plan->chunks[plan->nchunks++];
			chunk->base_at = position;
		}
		chunk->len += len;
		chunk->segments++;
	}
	return true;
}

/*
 * RFC 8166 (section 3.4.5) takes a chunk's pad out of the message and counts Positions as if
 * nothing had been taken out. Solaris leaves the pad inline and counts inline bytes only. Either
 * habit gives it away: the base is not whole XDR words, or a Position lies inside the chunk before.
 */
static bool counts_like_solaris(const struct rpcrdma_read_plan *plan)
{
	for (unsigned int i = 1; i < plan->nchunks; i++) {
		const struct rpcrdma_read_chunk *before = &plan->chunks[i - 1];

		if (plan->chunks[i].base_at - before->base_at < xdr_padded(before->len))
			return true;
	}
	return plan->base_len % XDR_UNIT != 0;
}

bool rpcrdma_plan_reads(const struct rpcrdma_header *header, struct rpcrdma_read_plan *plan)
{
	uint32_t inserted = 0;
	bool solaris;

	*plan = (struct rpcrdma_read_plan){ 0 };
	if (header->type == RPCRDMA_MSG)
		plan->base_len = (uint32_t)rpcrdma_payload(header).len;
	if (!gather_chunks(header, plan) || plan->base_len < XDR_UNIT)
		return false;

	solaris = counts_like_solaris(plan);
	for (unsigned int i = 0; i < plan->nchunks; i++) {
		struct rpcrdma_read_chunk *chunk = &plan->chunks[i];

		if (!solaris) {
			chunk->base_at -= inserted;
			chunk->pad = (uint32_t)xdr_padded(chunk->len) - chunk->len;
		}
		if (chunk->base_at > plan->base_len || (chunk->base_at + inserted) % XDR_UNIT != 0)
			return false;
		inserted += chunk->len + chunk->pad;
	}
	plan->size = plan->base_len + inserted;
	return plan->size <= RPC_MAX_MESSAGE;
}

size_t rpcrdma_build_reads(const struct rpcrdma_header *header,
			   const struct rpcrdma_read_plan *plan, uint8_t *call,
			   struct rpcrdma_rw_segment *rws)
{
	struct walk base = { .header = header };
	struct rpcrdma_rw_segment *rw = rws;
	unsigned int segment = plan->base_segments;
	uint32_t at = 0, base_at = 0;

	for (unsigned int i = 0;; i++) {
		const struct rpcrdma_read_chunk *chunk =
			i < plan->nchunks ? &plan->chunks[i] : NULL;
		uint32_t run = (chunk ? chunk->base_at : plan->base_len) - base_at;

		if (header->type == RPCRDMA_MSG)
			memcpy(call + at, rpcrdma_payload(header).data + base_at, run);
		else
			rw = walk_over(&base, at, run, rw);
		if (!chunk)
			return (size_t)(rw - rws);
		base_at += run;
		at += run;

		rw = walk_over(&(struct walk){ .header = header, .next = segment }, at, chunk->len,
			       rw);
		memset(call + at + chunk->len, 0, chunk->pad);
		segment += chunk->segments;
		at += chunk->len + chunk->pad;
	}
}

/* A reply's header is its call's, less the Read list. */
static size_t reply_header_size(const struct rpcrdma_header *header)
{
	return RPCRDMA_FIXED_SIZE + XDR_UNIT + header->payload_at - header->write_list_at;
}

/* Negative if not even the header can be sent. */
static ssize_t inline_room(const struct rpcrdma_header *header, const struct rpcrdma_params *params)
{
	ssize_t used = (ssize_t)reply_header_size(header);
	ssize_t room = (ssize_t)params->send_limit - used;

	if (!params->negotiated && room < LEGACY_MIN_ROOM)
		room = MIN(LEGACY_MIN_ROOM, LEGACY_RECEIVE_SIZE - used);
	return room;
}

size_t rpcrdma_reply_limit(const struct rpcrdma_header *header, const struct rpcrdma_params *params)
{
	ssize_t room = inline_room(header, params);

	return room < 0 ? 0 : MAX((size_t)room, rpcrdma_chunk_room(header, header->reply));
}

bool rpcrdma_plan_writes(const struct rpcrdma_header *header, const struct rpcrdma_params *params,
			 struct rpcrdma_write_plan *plan)
{
	size_t rest = plan->reply.len;
	ssize_t room = inline_room(header, params);

	plan->max_writes = 0;
	for (unsigned int i = 0; i < plan->ddp_count; i++) {
		uint32_t len = plan->ddp[i].len;

		if (len == 0)
			continue;
		if (i >= header->nwrites || len > rpcrdma_chunk_room(header, header->writes[i]))
			return false;
		rest -= xdr_padded(len);
		plan->max_writes += header->writes[i].count;
	}

	plan->send_len = reply_header_size(header);
	if ((ssize_t)rest <= room) {
		plan->type = RPCRDMA_MSG;
		plan->send_len += rest;
		return true;
	}
	plan->type = RPCRDMA_NOMSG;
	plan->max_writes += header->reply.count + plan->ddp_count;
	return room >= 0 && rest <= rpcrdma_chunk_room(header, header->reply);
}

/* Rewrites the lengths of @chunk, in the copy of the call's lists at @lists, to add up to @len. */
static void return_chunk(const struct rpcrdma_header *header, struct rpcrdma_chunk chunk,
			 size_t len, uint8_t *lists)
{
	uint8_t *length_at = lists + (chunk.at - header->write_list_at) + XDR_UNIT;

	for (unsigned int i = 0; i < chunk.count; i++, length_at += RPCRDMA_SEGMENT_SIZE) {
		uint32_t used = (uint32_t)MIN(len, load_be32(length_at));

		store_be32(length_at, used);
		len -= used;
	}
}

/* Places what is left of the reply when results have been cut out: inline or in the Reply chunk. */
static struct rpcrdma_rw_segment *place_rest(const struct rpcrdma_header *header,
					     const struct rpcrdma_write_plan *plan, uint8_t *lists,
					     struct rpcrdma_rw_segment *rw)
{
	struct walk walk = { .header = header, .chunk = &header->reply };
	uint8_t *payload = lists + header->payload_at - header->write_list_at;
	uint32_t at = 0, placed = 0;

	for (unsigned int i = 0; i <= plan->ddp_count; i++) {
		struct rpc_ddp_result cut =
			i < plan->ddp_count ? plan->ddp[i]
					    : (struct rpc_ddp_result){ .offset = plan->reply.len };

		if (i < plan->ddp_count && cut.len == 0)
			continue;
		if (plan->type == RPCRDMA_MSG)
			memcpy(payload + placed, plan->reply.data + at, cut.offset - at);
		else
			rw = walk_over(&walk, at, cut.offset - at, rw);
		placed += cut.offset - at;
		at = cut.offset + (uint32_t)xdr_padded(cut.len);
	}
	if (header->reply.count > 0)
		return_chunk(header, header->reply, plan->type == RPCRDMA_MSG ? 0 : placed, lists);
	return rw;
}

size_t rpcrdma_build_writes(const struct rpcrdma_header *header,
			    const struct rpcrdma_params *params,
			    const struct rpcrdma_write_plan *plan, uint32_t credits, uint8_t *send,
			    struct rpcrdma_rw_segment *rws)
{
	uint8_t *lists = store_be32(rpcrdma_store_fixed(send, header->xid, credits, plan->type), 0);
	struct rpcrdma_rw_segment *rw = rws;

	memcpy(lists, header->message.data + header->write_list_at,
	       header->payload_at - header->write_list_at);
	for (unsigned int i = 0; i < header->nwrites; i++) {
		struct walk walk = { .header = header, .chunk = &header->writes[i] };
		uint32_t len = i < plan->ddp_count ? plan->ddp[i].len : 0;

		if (len > 0)
			rw = walk_over(&walk, plan->ddp[i].offset, len, rw);
		return_chunk(header, header->writes[i], params->count_pad ? xdr_padded(len) : len,
			     lists);
	}
	return (size_t)(place_rest(header, plan, lists, rw) - rws);
}
