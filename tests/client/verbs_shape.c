/* Shaping calls for RDMA: their chunks, by hand or as Linux and Solaris choose them. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "tests/client/verbs.h"

enum {
	LINUX_CREDITS = 128,
	LINUX_SEGMENT = 128 * 1024,
	SOLARIS_CREDITS = 34,
	SOLARIS_BUFFER = 1024,
	SOLARIS_SPILL = 8192,
	SOLARIS_LARGEST_ROUNDED = 65536,
	BARE_HEADER = 28,
	ONE_CHUNK_HEADER = BARE_HEADER + 24,
	ROOMY_HEADER = 256, /* has room for the chunks that a Linux call offers */
};

static bool is_solaris(const struct call *call)
{
	return call->client->options.profile == VERBS_SOLARIS;
}

static void release_chunk(struct verbs_chunk *chunk)
{
	for (size_t i = 0; i < VERBS_MAX_SEGMENTS && chunk->regions[i]; i++)
		ibv_dereg_mr(chunk->regions[i]);
	free(chunk->memory);
}

void verbs_forget(struct call *call)
{
	struct verbs_call *shape = call->verbs;
	struct verbs_link *link;

	if (!shape)
		return;
	link = verbs_link(call->client);
	if (shape->state == VERBS_WAITING)
		TAILQ_REMOVE(&link->waiting, shape, waiting_link);
	if (shape->state == VERBS_POSTED)
		link->in_flight--;
	TAILQ_REMOVE(&link->calls, shape, link);
	for (size_t i = 0; i < VERBS_MAX_CHUNKS; i++) {
		release_chunk(&shape->sent.reads[i]);
		release_chunk(&shape->sent.writes[i]);
	}
	release_chunk(&shape->sent.reply);
	free(shape->inline_part.data);
	free(shape);
	call->verbs = NULL;
}

struct verbs_call *verbs_shape(struct call *call)
{
	struct verbs_call *shape = must_allocate(sizeof(*shape));

	verbs_forget(call);
	call->verbs = shape;
	shape->call = call;
	shape->sent.xid = call->xid;
	shape->sent.version = 1;
	shape->sent.credits = is_solaris(call) ? SOLARIS_CREDITS : LINUX_CREDITS;
	buffer_append(&shape->inline_part, call->out.data, call->out.len);
	TAILQ_INSERT_TAIL(&verbs_link(call->client)->calls, shape, link);
	return shape;
}

static struct verbs_chunk *offer(struct call *call, struct verbs_chunk *chunk, unsigned int access,
				 const uint32_t *lengths, size_t count)
{
	uint8_t *at;

	expect(count <= VERBS_MAX_SEGMENTS, "too many segments");
	for (size_t i = 0; i < count; i++)
		chunk->size += lengths[i];
	at = chunk->memory = must_allocate(chunk->size + 1);
	memset(at, VERBS_UNTOUCHED, chunk->size);
	for (size_t i = 0; i < count; at += lengths[i++]) {
		struct ibv_mr *region =
			ibv_reg_mr(verbs_link(call->client)->pd, at, MAX(lengths[i], 1), access);

		expect(region, "cannot register a segment: %s", strerror(errno));
		chunk->regions[i] = region;
		chunk->segments[i] =
			(struct verbs_segment){ region->rkey, lengths[i], (uintptr_t)at };
	}
	chunk->nsegments = count;
	return chunk;
}

struct verbs_chunk *verbs_add_read(struct call *call, uint32_t position, size_t from,
				   const uint32_t *lengths, size_t count)
{
	struct verbs_header *sent = &call->verbs->sent;
	struct verbs_chunk *chunk;

	expect(sent->nreads < VERBS_MAX_CHUNKS, "too many Read chunks");
	chunk = offer(call, &sent->reads[sent->nreads++], IBV_ACCESS_REMOTE_READ, lengths, count);
	expect(from + chunk->size <= call->out.len, "the Read chunk passes the message's end");
	memcpy(chunk->memory, call->out.data + from, chunk->size);
	chunk->position = position;
	return chunk;
}

struct verbs_chunk *verbs_add_write(struct call *call, const uint32_t *lengths, size_t count)
{
	struct verbs_header *sent = &call->verbs->sent;

	expect(sent->nwrites < VERBS_MAX_CHUNKS, "too many Write chunks");
	return offer(call, &sent->writes[sent->nwrites++],
		     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, lengths, count);
}

struct verbs_chunk *verbs_add_reply(struct call *call, const uint32_t *lengths, size_t count)
{
	call->verbs->sent.has_reply = true;
	return offer(call, &call->verbs->sent.reply,
		     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, lengths, count);
}

void verbs_cut(struct call *call, size_t from, size_t len)
{
	struct buffer *part = &call->verbs->inline_part;

	expect(from + len <= part->len, "the cut passes the message's end");
	part->len -= len;
	memmove(part->data + from, part->data + from + len, part->len - from);
}

/* Linux registers a large buffer piecemeal. Leaves room in @lengths for one more. */
static size_t split(const struct call *call, size_t size, uint32_t lengths[VERBS_MAX_SEGMENTS])
{
	size_t piece = is_solaris(call) ? size : LINUX_SEGMENT, count = 0;

	for (; size && count < VERBS_MAX_SEGMENTS - 1; size -= lengths[count++])
		lengths[count] = MIN(size, piece);
	return count;
}

static void offer_write_chunk(struct call *call)
{
	uint32_t lengths[VERBS_MAX_SEGMENTS];
	size_t count = split(call, call->result_max, lengths);

	if (call->result_max % BYTES_PER_XDR_UNIT)
		lengths[count++] = is_solaris(call) ? SOLARIS_SPILL : BYTES_PER_XDR_UNIT;
	verbs_add_write(call, lengths, count);
}

static void offer_reply_chunk(struct call *call)
{
	uint32_t lengths[VERBS_MAX_SEGMENTS];
	size_t size = RNDUP(call->reply_max);

	if (is_solaris(call) && size <= SOLARIS_LARGEST_ROUNDED)
		for (size = SOLARIS_SPILL; size < call->reply_max; size *= 2)
			continue;
	verbs_add_reply(call, lengths, split(call, size, lengths));
}

/* Moves out of line what exceeds @room: the payload if that is enough, else everything. */
static void offer_read_chunk(struct call *call, size_t room)
{
	uint32_t lengths[VERBS_MAX_SEGMENTS];
	size_t at = call->payload_at, len = call->payload_len;
	size_t cut = is_solaris(call) ? len : RNDUP(len); /* Solaris leaves the pad inline */

	if (!len || at + cut > call->out.len || call->out.len - cut > room) {
		call->verbs->sent.type = VERBS_NOMSG;
		at = 0;
		len = cut = call->out.len;
	}
	verbs_add_read(call, at, at, lengths, split(call, len, lengths));
	verbs_cut(call, at, cut);
}

void verbs_shape_by_profile(struct call *call)
{
	const struct verbs_link *link = verbs_link(call->client);
	size_t room = is_solaris(call) ? SOLARIS_BUFFER : link->send_max - ROOMY_HEADER;
	size_t reply_size = ONE_CHUNK_HEADER + call->reply_max;

	verbs_shape(call);
	if (call->result_max &&
	    (is_solaris(call) || reply_size + call->result_max > link->receive_max))
		offer_write_chunk(call);
	if (reply_size > link->receive_max)
		offer_reply_chunk(call);
	if (call->out.len > room)
		offer_read_chunk(call, room);
}
