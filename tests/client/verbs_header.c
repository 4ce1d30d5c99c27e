/* RPC-over-RDMA headers (RFC 8166, section 4), and what a client may demand of a reply's. */
#include <stdlib.h>

#include "tests/client/transport.h"
#include "tests/client/verbs.h"

enum {
	/* Echoing a long chunk list may take a reply past a 1024-byte threshold. */
	LONG_HEADER = 512,
};

/* These run in either direction, as XDR routines do. */
static uint32_t word(XDR *xdr, uint32_t value)
{
	expect(xdr_u_int32_t(xdr, &value), "the RPC-over-RDMA header does not fit its Send");
	return value;
}

static void code_segment(XDR *xdr, struct verbs_segment *segment)
{
	uint64_t high;

	segment->handle = word(xdr, segment->handle);
	segment->length = word(xdr, segment->length);
	high = word(xdr, segment->offset >> 32);
	segment->offset = high << 32 | word(xdr, (uint32_t)segment->offset);
}

static void code_chunk(XDR *xdr, struct verbs_chunk *chunk)
{
	chunk->nsegments = word(xdr, chunk->nsegments);
	expect(chunk->nsegments <= VERBS_MAX_SEGMENTS, "a chunk of %u segments", chunk->nsegments);
	for (uint32_t i = 0; i < chunk->nsegments; i++)
		code_segment(xdr, &chunk->segments[i]);
}

static void code_header(XDR *xdr, struct verbs_header *header)
{
	uint32_t i;

	header->xid = word(xdr, header->xid);
	header->version = word(xdr, header->version);
	header->credits = word(xdr, header->credits);
	header->type = word(xdr, header->type);
	if (header->type == VERBS_ERROR) {
		header->error = word(xdr, header->error);
		if (header->error == VERBS_ERR_VERS) {
			header->lowest_version = word(xdr, header->lowest_version);
			header->highest_version = word(xdr, header->highest_version);
		}
		return;
	}
	for (i = 0; i < header->nreads; i++) {
		for (uint32_t j = 0; j < header->reads[i].nsegments; j++) {
			word(xdr, true);
			word(xdr, header->reads[i].position);
			code_segment(xdr, &header->reads[i].segments[j]);
		}
	}
	expect(!word(xdr, false), "the server sent a Read list");
	for (i = 0; word(xdr, i < header->nwrites); i++) {
		expect(i < VERBS_MAX_CHUNKS, "too many Write chunks");
		code_chunk(xdr, &header->writes[i]);
	}
	header->nwrites = i;
	header->has_reply = word(xdr, header->has_reply);
	if (header->has_reply)
		code_chunk(xdr, &header->reply);
}

size_t verbs_encode(const struct verbs_call *shape, uint8_t send[VERBS_MAX_SEND])
{
	size_t len;
	XDR xdr;

	xdrmem_create(&xdr, (char *)send, VERBS_MAX_SEND, XDR_ENCODE);
	code_header(&xdr, (struct verbs_header *)&shape->sent);
	len = xdr_getpos(&xdr);
	expect(shape->inline_part.len <= VERBS_MAX_SEND - len, "the call does not fit a Send");
	memcpy(send + len, shape->inline_part.data, shape->inline_part.len);
	return shape->cut_at ?: len + shape->inline_part.len;
}

size_t verbs_chunk_length(const struct verbs_chunk *chunk)
{
	size_t length = 0;

	for (uint32_t i = 0; i < chunk->nsegments; i++)
		length += chunk->segments[i].length;
	return length;
}

static void check_untouched(const struct verbs_chunk *offered, size_t from)
{
	const uint8_t *rest = offered->memory + from;

	expect(from >= offered->size || (rest[0] == VERBS_UNTOUCHED &&
					 memcmp(rest, rest + 1, offered->size - from - 1) == 0),
	       "the server wrote past byte %zu of a chunk", from);
}

static void check_chunk(const struct verbs_chunk *offered, const struct verbs_chunk *returned)
{
	bool ended = false;

	expect(returned->nsegments == offered->nsegments, "%u segments offered, %u returned",
	       offered->nsegments, returned->nsegments);
	for (uint32_t i = 0; i < offered->nsegments; i++) {
		const struct verbs_segment *ours = &offered->segments[i];
		const struct verbs_segment *theirs = &returned->segments[i];

		expect(theirs->handle == ours->handle && theirs->offset == ours->offset,
		       "segment %u came back changed", i);
		expect(theirs->length <= (ended ? 0 : ours->length),
		       "segment %u was filled too far or out of turn", i);
		ended |= theirs->length < ours->length;
	}
	check_untouched(offered, verbs_chunk_length(returned));
}

/* Returns the RPC message: @rest, which followed the header, or the Reply chunk's content. */
static struct slice check_reply(const struct verbs_call *shape, struct slice rest)
{
	const struct verbs_header *sent = &shape->sent, *returned = &shape->returned;
	size_t long_reply = verbs_chunk_length(&returned->reply);

	expect(returned->nwrites == sent->nwrites, "%u Write chunks offered, %u returned",
	       sent->nwrites, returned->nwrites);
	for (uint32_t i = 0; i < sent->nwrites; i++)
		check_chunk(&sent->writes[i], &returned->writes[i]);
	expect(returned->has_reply == sent->has_reply, "the Reply chunk was not echoed");
	if (returned->has_reply)
		check_chunk(&sent->reply, &returned->reply);
	if (returned->type == VERBS_MSG) {
		expect(!long_reply, "RDMA_MSG with a used Reply chunk");
		return rest;
	}
	expect(returned->type == VERBS_NOMSG && long_reply && !rest.len,
	       "a reply of type %u with %zu bytes inline and %zu in the Reply chunk",
	       returned->type, rest.len, long_reply);
	return slice_make(sent->reply.memory, long_reply);
}

static void deliver_message(struct client *client, uint32_t xid, struct slice bytes)
{
	struct buffer message = { 0 };

	xid = htonl(xid);
	expect(bytes.len >= sizeof(xid) && memcmp(bytes.data, &xid, sizeof(xid)) == 0,
	       "the two headers' xids differ");
	buffer_append(&message, bytes.data, bytes.len);
	client_deliver(client, &message);
	free(message.data);
}

static bool is_callback(const struct verbs_header *header, struct slice rest)
{
	static const uint8_t call_direction[4] = { 0 };

	return header->type == VERBS_MSG && rest.len >= 8 &&
	       memcmp(rest.data + 4, call_direction, sizeof(call_direction)) == 0;
}

void verbs_deliver(struct client *client, struct slice received)
{
	struct verbs_link *link = verbs_link(client);
	struct verbs_header header = { 0 };
	struct verbs_call *shape;
	struct slice rest;
	XDR xdr;

	xdrmem_create(&xdr, (char *)received.data, received.len, XDR_DECODE);
	code_header(&xdr, &header);
	rest = slice_make(received.data + xdr_getpos(&xdr), received.len - xdr_getpos(&xdr));
	expect(received.len <= link->receive_max || received.len - rest.len > LONG_HEADER,
	       "a Send of %zu bytes passes the inline threshold", received.len);
	expect(header.credits > 0, "the server granted no credits");
	if (is_callback(&header, rest)) {
		expect(!header.nwrites && !header.has_reply, "a callback with chunks");
		deliver_message(client, header.xid, rest);
		return;
	}

	link->credits = header.credits;
	TAILQ_FOREACH(shape, &link->calls, link)
		if (shape->state == VERBS_POSTED && shape->sent.xid == header.xid)
			break;
	if (!shape) {
		client->strays++;
		return;
	}
	link->in_flight--;
	shape->state = VERBS_SPENT;
	shape->returned = header;
	shape->reply_size = received.len;
	if (header.type == VERBS_ERROR) {
		shape->call->error.re_status = RPC_FAILED;
		call_move(shape->call, &client->answered);
		return;
	}
	expect(header.version == 1, "a reply of version %u", header.version);
	deliver_message(client, header.xid, check_reply(shape, rest));
}

const uint8_t *verbs_placed(struct call *call, size_t len)
{
	struct verbs_call *shape = call->verbs;
	const struct verbs_chunk *offered;
	size_t returned, wanted = len;

	if (!shape || shape->writes_taken == shape->sent.nwrites)
		return NULL;
	offered = &shape->sent.writes[shape->writes_taken];
	returned = verbs_chunk_length(&shape->returned.writes[shape->writes_taken++]);
	if (!offered->size)
		return NULL;
	/* Solaris follows RFC 5666, which counts the pad. Nobody wants it written. */
	if (call->client->options.profile == VERBS_SOLARIS)
		wanted = MIN(RNDUP(len), offered->size);
	expect(returned == wanted && len <= returned,
	       "a Write chunk of %zu bytes came back for a result of %zu", returned, len);
	check_untouched(offered, len);
	return offered->memory;
}
