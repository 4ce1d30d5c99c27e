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

/* The segments must have room for @len. Returns the position after the moves that it added. */
static struct rpcrdma_move *walk_over(struct walk *walk, uint32_t local, uint32_t len,
				      struct rpcrdma_move *move)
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
		*move++ = (struct rpcrdma_move){ { walk->rest.handle, step, walk->rest.offset },
						 local };
		walk->rest.offset += step;
		walk->rest.length -= step;
		local += step;
		len -= step;
	}
	return move;
}

/* Groups segments into chunks, leaving each insert's Position in base_at. */
static bool gather_chunks(const struct rpcrdma_header *header, struct rpcrdma_pull *pull)
{
	struct rpcrdma_insert *insert = NULL;
	uint64_t total = pull->base_len;

	for (unsigned int i = 0; i < header->nreads; i++) {
		uint32_t position = rpcrdma_read_position(header, i);
		uint32_t len = rpcrdma_read_segment(header, i).length;

		total += len;
		if (total > RPC_MAX_MESSAGE || (insert && position < insert->base_at))
			return false;
		if (position == 0) {
			pull->base_len += len;
			pull->base_segments++;
			continue;
		}
		if (!insert || position != insert->base_at) {
			if (pull->ninserts == RPCRDMA_MAX_READ_CHUNKS)
				return false;
			insert = &pull->inserts[pull->ninserts++];
			insert->base_at = position;
		}
		insert->len += len;
		insert->segments++;
	}
	return true;
}

/*
 * RFC 8166 (section 3.4.5) takes a chunk's pad out of the message and counts Positions as if
 * nothing had been taken out. Solaris leaves the pad inline and counts inline bytes only. Either
 * habit gives it away: the base is not whole XDR words, or a Position lies inside the chunk before.
 */
static bool counts_like_solaris(const struct rpcrdma_pull *pull)
{
	for (unsigned int i = 1; i < pull->ninserts; i++) {
		const struct rpcrdma_insert *before = &pull->inserts[i - 1];

		if (pull->inserts[i].base_at - before->base_at < xdr_padded(before->len))
			return true;
	}
	return pull->base_len % XDR_UNIT != 0;
}

bool rpcrdma_plan_pull(const struct rpcrdma_header *header, struct rpcrdma_pull *pull)
{
	uint32_t inserted = 0;
	bool solaris;

	*pull = (struct rpcrdma_pull){ 0 };
	if (header->type == RPCRDMA_MSG)
		pull->base_len = (uint32_t)rpcrdma_payload(header).len;
	if (!gather_chunks(header, pull) || pull->base_len < XDR_UNIT)
		return false;

	solaris = counts_like_solaris(pull);
	for (unsigned int i = 0; i < pull->ninserts; i++) {
		struct rpcrdma_insert *insert = &pull->inserts[i];

		if (!solaris) {
			insert->base_at -= inserted;
			insert->pad = (uint32_t)xdr_padded(insert->len) - insert->len;
		}
		if (insert->base_at > pull->base_len ||
		    (insert->base_at + inserted) % XDR_UNIT != 0)
			return false;
		inserted += insert->len + insert->pad;
	}
	pull->size = pull->base_len + inserted;
	return pull->size <= RPC_MAX_MESSAGE;
}

size_t rpcrdma_build_pull(const struct rpcrdma_header *header, const struct rpcrdma_pull *pull,
			  uint8_t *call, struct rpcrdma_move *moves)
{
	struct walk base = { .header = header };
	struct rpcrdma_move *move = moves;
	unsigned int segment = pull->base_segments;
	uint32_t at = 0, base_at = 0;

	for (unsigned int i = 0;; i++) {
		const struct rpcrdma_insert *insert = i < pull->ninserts ? &pull->inserts[i] : NULL;
		uint32_t run = (insert ? insert->base_at : pull->base_len) - base_at;

		if (header->type == RPCRDMA_MSG)
			memcpy(call + at, rpcrdma_payload(header).data + base_at, run);
		else
			move = walk_over(&base, at, run, move);
		if (!insert)
			return (size_t)(move - moves);
		base_at += run;
		at += run;

		move = walk_over(&(struct walk){ .header = header, .next = segment }, at,
				 insert->len, move);
		memset(call + at + insert->len, 0, insert->pad);
		segment += insert->segments;
		at += insert->len + insert->pad;
	}
}

/* A reply's header is its call's, less the Read list. */
static size_t reply_header_size(const struct rpcrdma_header *header)
{
	return RPCRDMA_FIXED_SIZE + XDR_UNIT + header->payload_at - header->write_list_at;
}

/* Negative if not even the header can be sent. */
static ssize_t inline_room(const struct rpcrdma_header *header, const struct rpcrdma_terms *terms)
{
	ssize_t used = (ssize_t)reply_header_size(header);
	ssize_t room = (ssize_t)terms->send_limit - used;

	if (!terms->negotiated && room < LEGACY_MIN_ROOM)
		room = MIN(LEGACY_MIN_ROOM, LEGACY_RECEIVE_SIZE - used);
	return room;
}

size_t rpcrdma_reply_limit(const struct rpcrdma_header *header, const struct rpcrdma_terms *terms)
{
	ssize_t room = inline_room(header, terms);

	return room < 0 ? 0 : MAX((size_t)room, rpcrdma_chunk_room(header, header->reply));
}

bool rpcrdma_plan_push(const struct rpcrdma_header *header, const struct rpcrdma_terms *terms,
		       struct rpcrdma_push *push)
{
	size_t rest = push->reply.len;
	ssize_t room = inline_room(header, terms);

	push->max_moves = 0;
	for (unsigned int i = 0; i < push->nsinks; i++) {
		uint32_t len = push->sinks[i].len;

		if (len == 0)
			continue;
		if (i >= header->nwrites || len > rpcrdma_chunk_room(header, header->writes[i]))
			return false;
		rest -= xdr_padded(len);
		push->max_moves += header->writes[i].count;
	}

	push->send_len = reply_header_size(header);
	if ((ssize_t)rest <= room) {
		push->type = RPCRDMA_MSG;
		push->send_len += rest;
		return true;
	}
	push->type = RPCRDMA_NOMSG;
	push->max_moves += header->reply.count + push->nsinks;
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
static struct rpcrdma_move *place_rest(const struct rpcrdma_header *header,
				       const struct rpcrdma_push *push, uint8_t *lists,
				       struct rpcrdma_move *move)
{
	struct walk walk = { .header = header, .chunk = &header->reply };
	uint8_t *payload = lists + header->payload_at - header->write_list_at;
	uint32_t at = 0, placed = 0;

	for (unsigned int i = 0; i <= push->nsinks; i++) {
		struct rpc_sink cut = i < push->nsinks
					      ? push->sinks[i]
					      : (struct rpc_sink){ .offset = push->reply.len };

		if (i < push->nsinks && cut.len == 0)
			continue;
		if (push->type == RPCRDMA_MSG)
			memcpy(payload + placed, push->reply.data + at, cut.offset - at);
		else
			move = walk_over(&walk, at, cut.offset - at, move);
		placed += cut.offset - at;
		at = cut.offset + (uint32_t)xdr_padded(cut.len);
	}
	if (header->reply.count > 0)
		return_chunk(header, header->reply, push->type == RPCRDMA_MSG ? 0 : placed, lists);
	return move;
}

size_t rpcrdma_build_push(const struct rpcrdma_header *header, const struct rpcrdma_terms *terms,
			  const struct rpcrdma_push *push, uint32_t credits, uint8_t *send,
			  struct rpcrdma_move *moves)
{
	uint8_t *lists = store_be32(rpcrdma_store_fixed(send, header->xid, credits, push->type), 0);
	struct rpcrdma_move *move = moves;

	memcpy(lists, header->message.data + header->write_list_at,
	       header->payload_at - header->write_list_at);
	for (unsigned int i = 0; i < header->nwrites; i++) {
		struct walk walk = { .header = header, .chunk = &header->writes[i] };
		uint32_t len = i < push->nsinks ? push->sinks[i].len : 0;

		if (len > 0)
			move = walk_over(&walk, push->sinks[i].offset, len, move);
		return_chunk(header, header->writes[i], terms->count_pad ? xdr_padded(len) : len,
			     lists);
	}
	return (size_t)(place_rest(header, push, lists, move) - moves);
}
