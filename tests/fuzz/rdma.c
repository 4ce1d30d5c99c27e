/*
 * RPC-over-RDMA headers and chunk plans, around the real handlers. This file stands for the
 * adapter: it carries out each RW segment, and checks it against what the client offered. Its words
 * are
 *
 *   rdma        begin a header for the calls that follow; an xid of 0 stands for the call's
 *   private     begin a connection's private data
 *   inline=N    put only so much of a call in the Send
 *   terms=N     the bits of struct rpcrdma_params
 *
 * Whatever its handle, the client's memory holds the call, over and over.
 */
#include <stdlib.h>

#include "rpc/proto/wire.h"
#include "tests/fuzz/transport.h"
#include "xprt/rdma/chunks.h"

enum {
	LEGACY_RECEIVE_SIZE = 2048,
};

static struct buffer header_bytes;
static uint32_t inline_limit, param_bits;

/* Each buffer has its exact size, for ASan. */
static uint8_t *copy_of(struct slice bytes)
{
	return memcpy(must_allocate(bytes.len), bytes.data, bytes.len);
}

static bool lies_in(struct rpcrdma_segment part, struct rpcrdma_segment whole)
{
	return part.handle == whole.handle && part.length > 0 && part.length <= whole.length &&
	       part.offset - whole.offset <= whole.length - part.length;
}

static bool may_read(const struct rpcrdma_header *header, struct rpcrdma_segment part)
{
	for (unsigned int i = 0; i < header->nreads; i++) {
		if (lies_in(part, rpcrdma_read_segment(header, i)))
			return true;
	}
	return false;
}

static bool may_write(const struct rpcrdma_header *header, struct rpcrdma_segment part)
{
	for (unsigned int i = 0; i <= header->nwrites; i++) {
		struct rpcrdma_chunk chunk =
			i < header->nwrites ? header->writes[i] : header->reply;

		for (unsigned int j = 0; j < chunk.count; j++) {
			if (lies_in(part, rpcrdma_chunk_segment(header, chunk, j)))
				return true;
		}
	}
	return false;
}

static uint8_t *assemble(const struct rpcrdma_header *header, const struct rpcrdma_read_plan *plan,
			 struct slice memory, uint8_t filler)
{
	struct rpcrdma_rw_segment *rws = must_allocate(rpcrdma_max_reads(header) * sizeof(*rws));
	uint8_t *call = memset(must_allocate(plan->size), filler, plan->size);
	size_t count = rpcrdma_build_reads(header, plan, call, rws);

	for (const struct rpcrdma_rw_segment *rw = rws; rw < rws + count; rw++) {
		expect(may_read(header, rw->remote), "a Read of memory that was not offered");
		for (size_t done = 0, len; done < rw->remote.length; done += len) {
			size_t from = (rw->remote.offset + done) % memory.len;

			len = MIN(rw->remote.length - done, memory.len - from);
			memcpy(call + rw->local + done, memory.data + from, len);
		}
	}
	free(rws);
	return call;
}

static void write_reply(const struct rpcrdma_header *header, const struct rpcrdma_params *params,
			const struct link_exchange *exchange)
{
	struct rpcrdma_write_plan plan = { .reply = exchange->reply,
					   .ddp = exchange->ddp,
					   .ddp_count = exchange->ddp_used };
	struct rpcrdma_rw_segment *rws;
	uint32_t handle;
	uint8_t *send;
	size_t count;

	if (!plan.reply.len || !rpcrdma_plan_writes(header, params, &plan))
		return;
	expect(plan.send_len <= (params->negotiated ? params->send_limit : LEGACY_RECEIVE_SIZE),
	       "a Send of %zu bytes overruns the client's Receive", plan.send_len);
	plan.reply.data = copy_of(plan.reply);
	send = must_allocate(plan.send_len);
	rws = must_allocate(plan.max_writes * sizeof(*rws));
	count = rpcrdma_build_writes(header, params, &plan, 1, send, rws);
	for (const struct rpcrdma_rw_segment *rw = rws; rw < rws + count; rw++)
		expect(may_write(header, rw->remote) &&
			       rw->local + rw->remote.length <= plan.reply.len,
		       "a Write to memory that was not offered, or from outside the reply");
	rpcrdma_handle_to_invalidate(header, &handle);
	free(rws);
	free(send);
	free((void *)plan.reply.data);
}

static void serve(struct script *script, const struct rpcrdma_header *header, struct slice call)
{
	struct rpcrdma_params params = {
		.negotiated = param_bits & 1,
		.count_pad = param_bits & 2,
		.send_limit =
			RPCRDMA_DEFAULT_INLINE * (param_bits & 1 ? 1 + (param_bits >> 2 & 3) : 1),
	};
	struct link_exchange exchange = {
		.connection = LINK_RDMA,
		.call = call,
		.reply_limit = MAX(rpcrdma_reply_limit(header, &params), 1),
		.ddp_count = header->nwrites,
	};

	for (unsigned int i = 0; i < header->nwrites; i++)
		exchange.ddp[i].room = rpcrdma_chunk_room(header, header->writes[i]);
	link_exchange(&exchange);
	write_reply(header, &params, &exchange);
	script_take_reply(script, exchange.reply);
}

static void receive(struct script *script, struct slice send)
{
	struct rpcrdma_header header;
	enum rpcrdma_verdict verdict = rpcrdma_parse(send, &header);
	uint8_t error[RPCRDMA_MIN_HEADER], *call, *again;
	struct rpcrdma_read_plan plan;

	if (verdict != RPCRDMA_OK) {
		if (verdict != RPCRDMA_IGNORE)
			rpcrdma_store_error(error, &header, 1, verdict);
	} else if (rpcrdma_is_reply(&header) || header.nreads == 0) {
		serve(script, &header, rpcrdma_payload(&header));
	} else if (rpcrdma_plan_reads(&header, &plan)) {
		call = assemble(&header, &plan, script_message(script), 0);
		again = assemble(&header, &plan, script_message(script), 1);
		expect(memcmp(call, again, plan.size) == 0, "part of a call is never filled in");
		serve(script, &header, slice_make(call, plan.size));
		free(again);
		free(call);
	}
}

static void deliver_call(struct script *script)
{
	struct slice call = script_message(script);
	struct buffer send = { 0 };
	uint8_t *exact;

	script_take_reply(script, slice_make("", 0));
	if (call.len < XDR_UNIT)
		return;
	buffer_append(&send, header_bytes.data, header_bytes.len);
	if (send.len >= XDR_UNIT && load_be32(send.data) == 0)
		memcpy(send.data, call.data, XDR_UNIT);
	buffer_append(&send, call.data, MIN(call.len, inline_limit));
	send.len = MIN(send.len, RPCRDMA_MAX_INLINE);
	exact = copy_of(slice_make(send.data, send.len));
	receive(script, slice_make(exact, send.len));
	free(exact);
	free(send.data);
}

static void deliver_header(struct script *script)
{
	header_bytes.len = 0;
	buffer_append(&header_bytes, script->out.data, script->out.len);
	script->carry = deliver_call;
}

static void deliver_private(struct script *script)
{
	uint8_t *data = copy_of(script_message(script));
	struct rpcrdma_private peer;

	rpcrdma_parse_private(slice_make(data, script->out.len), &peer);
	expect(MIN(peer.send_size, peer.receive_size) >= RPCRDMA_DEFAULT_INLINE,
	       "an inline threshold below the protocol's least");
	free(data);
}

bool transport_rdma_word(struct script *script, struct slice word)
{
	if (script_is(word, "rdma"))
		script_begin(script, deliver_header);
	else if (script_is(word, "private"))
		script_begin(script, deliver_private);
	else
		return script_setting(script, word, "inline", &inline_limit) ||
		       script_setting(script, word, "terms", &param_bits);
	return true;
}

void transport_rdma_reset(void)
{
	inline_limit = UINT32_MAX;
	param_bits = 0;
}
