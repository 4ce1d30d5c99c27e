/*
 * The header codec and the chunk plans against a model, on random shapes and on spoiled ones.
 *
 * Run: cell check host asan
 */
#include "tests/client/test.h"
#include "xprt/rdma/chunks.h"

enum {
	ROUNDS = 20000,
	MAX_CUTS = 4,
	MAX_RUN = 300, /* of a result, and of what lies between two */
	MAX_SEGMENTS = 6,
	SPACE = 8192,
	XID = 0x01020304,
};

static uint64_t seed;

/* An RPC message with padded runs of opaque data in it, and the client's registered memory. */
struct model {
	uint8_t message[SPACE], remote[4 * SPACE], send[RPCRDMA_MAX_INLINE];
	size_t len, remote_used;
	struct rpc_ddp_result cuts[MAX_CUTS];
	unsigned int ncuts;
	struct xdr_out out; /* over send */
};

static size_t below(size_t limit)
{
	return random_below(&seed, limit);
}

static void invent(struct model *model, size_t shortest_cut)
{
	struct xdr_out out = xdr_out_make(model->message, SPACE);

	*model = (struct model){ .ncuts = below(MAX_CUTS + 1) };
	model->out = xdr_out_make(model->send, sizeof(model->send));
	xdr_put_u32(&out, XID);
	for (unsigned int i = 0; i <= model->ncuts; i++) {
		size_t len = xdr_padded(1 + below(MAX_RUN));

		random_fill(&seed, xdr_claim(&out, len), len);
		if (i == model->ncuts)
			break;
		len = shortest_cut + below(MAX_RUN);
		model->cuts[i] = (struct rpc_ddp_result){ .offset = out.len, .len = len };
		random_fill(&seed, xdr_claim(&out, len), len);
	}
	model->len = out.len;
}

static void put_fixed_words(struct model *model, enum rpcrdma_type type)
{
	rpcrdma_store_fixed(xdr_claim(&model->out, RPCRDMA_FIXED_SIZE), XID, 1, type);
}

/* Offers @len bytes in uneven segments, some empty. A Read chunk has @data and a @position. */
static void put_chunk(struct model *model, size_t len, const uint8_t *data, uint32_t position)
{
	size_t count = 1 + below(MAX_SEGMENTS);

	if (data)
		memcpy(model->remote + model->remote_used, data, len);
	else
		xdr_put_u64(&model->out, UINT64_C(1) << 32 | count);
	while (count--) {
		size_t part = count ? below(len + 1) : len;

		if (data)
			xdr_put_u64(&model->out, UINT64_C(1) << 32 | position);
		xdr_put_u32(&model->out, 1);
		xdr_put_u32(&model->out, part);
		xdr_put_u64(&model->out, model->remote_used);
		model->remote_used += part;
		len -= part;
	}
}

/* Copies the message without its cuts, and unless @keep_pads without their pads. */
static size_t reduce(const struct model *model, bool keep_pads, uint8_t *to, uint32_t *positions)
{
	size_t at = 0, len = 0;

	for (unsigned int i = 0; i <= model->ncuts; i++) {
		size_t end = i < model->ncuts ? model->cuts[i].offset : model->len;

		memcpy(to + len, model->message + at, end - at);
		len += end - at;
		if (i < model->ncuts) {
			positions[i] = keep_pads ? len : end;
			at = end +
			     (keep_pads ? model->cuts[i].len : xdr_padded(model->cuts[i].len));
		}
	}
	return len;
}

static void encode_call(struct model *model, bool solaris)
{
	enum rpcrdma_type type = below(3) ? RPCRDMA_MSG : RPCRDMA_NOMSG;
	uint32_t positions[MAX_CUTS] = { 0 };
	uint8_t base[SPACE];
	size_t len;

	/* Solaris's chunks are longer than all that it keeps inline. */
	invent(model, solaris ? 2 * MAX_RUN : 1);
	len = reduce(model, solaris, base, positions);
	put_fixed_words(model, type);
	if (type == RPCRDMA_NOMSG)
		put_chunk(model, len, base, 0);
	for (unsigned int i = 0; i < model->ncuts; i++) {
		struct rpc_ddp_result cut = model->cuts[i];

		put_chunk(model, solaris || below(2) ? cut.len : xdr_padded(cut.len),
			  model->message + cut.offset, positions[i]);
	}
	memset(xdr_claim(&model->out, 3 * XDR_UNIT), 0, 3 * XDR_UNIT);
	if (type == RPCRDMA_MSG) {
		xdr_put_fixed(&model->out, base, len);
		model->out.len -= xdr_padded(len) - len;
	}
}

static void calls_are_reassembled(void **state)
{
	static struct model model;

	for (int round = 0; round < ROUNDS; round++) {
		struct rpcrdma_rw_segment *rws;
		struct rpcrdma_header header;
		struct rpcrdma_read_plan plan;
		uint8_t *call;

		encode_call(&model, round % 2);
		assert_int_equal(rpcrdma_parse(xdr_written(&model.out), &header), RPCRDMA_OK);
		assert_true(rpcrdma_plan_reads(&header, &plan));
		assert_int_equal(plan.size, model.len);
		call = memset(must_allocate(plan.size), 0xee, plan.size);
		rws = must_allocate(rpcrdma_max_reads(&header) * sizeof(*rws));
		for (size_t i = rpcrdma_build_reads(&header, &plan, call, rws); i-- > 0;)
			memcpy(call + rws[i].local, model.remote + rws[i].remote.offset,
			       rws[i].remote.length);
		assert_memory_equal(call, model.message, model.len);
		free(rws);
		free(call);
	}
}

static void encode_offer(struct model *model)
{
	invent(model, 0);
	put_fixed_words(model, RPCRDMA_MSG);
	xdr_put_bool(&model->out, false);
	for (unsigned int i = 0; i < model->ncuts; i++)
		put_chunk(model, model->cuts[i].len + below(8), NULL, 0);
	xdr_put_bool(&model->out, false);
	put_chunk(model, model->len, NULL, 0);
	xdr_put_u32(&model->out, XID);
}

/* Returns the Send, in memory of its exact size, having made the Writes unless @remote is NULL. */
static struct slice write_reply(const struct rpcrdma_header *call,
				const struct rpcrdma_params *params,
				const struct rpcrdma_write_plan *plan, uint8_t *remote)
{
	uint8_t *send = must_allocate(plan->send_len);
	struct rpcrdma_rw_segment *rws = must_allocate(plan->max_writes * sizeof(*rws) + 1);

	for (size_t i = rpcrdma_build_writes(call, params, plan, 1, send, rws); i-- > 0;) {
		assert_in_range(rws[i].remote.length, 1, plan->reply.len - rws[i].local);
		if (remote)
			memcpy(remote + rws[i].remote.offset, plan->reply.data + rws[i].local,
			       rws[i].remote.length);
	}
	free(rws);
	return slice_make(send, plan->send_len);
}

static const uint8_t *chunk_memory(const struct model *model, const struct rpcrdma_header *header,
				   struct rpcrdma_chunk chunk)
{
	return model->remote + rpcrdma_chunk_segment(header, chunk, 0).offset;
}

static void check_reply(const struct model *model, const struct rpcrdma_header *call,
			const struct rpcrdma_params *params, struct slice send)
{
	struct rpcrdma_header reply;
	uint32_t unused[MAX_CUTS];
	uint8_t rest[SPACE];
	size_t len = reduce(model, false, rest, unused);
	struct slice got;

	rpcrdma_parse(send, &reply);
	assert_true(send.len <= params->send_limit);
	assert_int_equal(reply.nwrites, model->ncuts);
	for (unsigned int i = 0; i < model->ncuts; i++) {
		struct rpc_ddp_result cut = model->cuts[i];
		size_t room = rpcrdma_chunk_room(call, call->writes[i]);

		assert_int_equal(rpcrdma_chunk_room(&reply, reply.writes[i]),
				 params->count_pad ? MIN(xdr_padded(cut.len), room) : cut.len);
		assert_memory_equal(chunk_memory(model, &reply, reply.writes[i]),
				    model->message + cut.offset, cut.len);
	}
	got = slice_make(chunk_memory(model, &reply, reply.reply),
			 rpcrdma_chunk_room(&reply, reply.reply));
	assert_int_equal(got.len + rpcrdma_payload(&reply).len, len);
	assert_true(slice_equal(reply.type == RPCRDMA_MSG ? rpcrdma_payload(&reply) : got,
				slice_make(rest, len)));
}

static void replies_are_cut_up(void **state)
{
	static struct model model;

	for (int round = 0; round < ROUNDS; round++) {
		struct rpcrdma_params params = { RPCRDMA_DEFAULT_INLINE, true, round % 2, false };
		struct rpcrdma_header call;
		struct rpcrdma_write_plan plan;
		struct slice send;

		encode_offer(&model);
		plan = (struct rpcrdma_write_plan){ .reply = slice_make(model.message, model.len),
						    .ddp = model.cuts,
						    .ddp_count = model.ncuts };
		assert_int_equal(rpcrdma_parse(xdr_written(&model.out), &call), RPCRDMA_OK);
		assert_true(rpcrdma_plan_writes(&call, &params, &plan));
		send = write_reply(&call, &params, &plan, model.remote);
		check_reply(&model, &call, &params, send);
		free((void *)send.data);
	}
}

static void try_reads(const struct rpcrdma_header *header)
{
	struct rpcrdma_rw_segment *rws;
	struct rpcrdma_read_plan plan;
	uint8_t *call;

	if (!rpcrdma_plan_reads(header, &plan))
		return;
	assert_in_range(plan.size, XDR_UNIT, RPC_MAX_MESSAGE);
	call = malloc(plan.size);
	rws = must_allocate(rpcrdma_max_reads(header) * sizeof(*rws));
	for (size_t i = rpcrdma_build_reads(header, &plan, call, rws); i-- > 0;) {
		assert_true(rws[i].local < plan.size);
		assert_in_range(rws[i].remote.length, 1, plan.size - rws[i].local);
	}
	free(rws);
	free(call);
}

static void spoil(struct model *model)
{
	static const uint32_t odd[] = { 0, 1, 2, 3, 255, 256, 4096, 1 << 20, 1U << 31, UINT32_MAX };

	for (size_t i = 1 + below(3); i > 0; i--) {
		uint8_t *word = model->send + XDR_UNIT * below(MIN(model->out.len / XDR_UNIT, 80));

		store_be32(word,
			   below(2) ? odd[below(ARRAY_SIZE(odd))] : load_be32(word) + below(9) - 4);
	}
	if (below(4) == 0)
		model->out.len = below(model->out.len);
}

/* Whatever is accepted must lead to plans that stay inside our memory. */
static void spoiled_headers_do_no_harm(void **state)
{
	static struct model model;
	unsigned int verdicts[RPCRDMA_IGNORE + 1] = { 0 };

	for (int round = 0; round < 2 * ROUNDS; round++) {
		struct rpcrdma_params params = { RPCRDMA_DEFAULT_INLINE, below(2), below(2),
						 false };
		struct rpcrdma_write_plan plan = { .ddp = model.cuts };
		enum rpcrdma_verdict verdict;
		struct rpcrdma_header header;
		uint8_t *exact;

		if (round % 2)
			encode_call(&model, below(2));
		else
			encode_offer(&model);
		spoil(&model);
		exact = memcpy(must_allocate(MAX(model.out.len, 1)), model.send, model.out.len);
		verdict = rpcrdma_parse(slice_make(exact, model.out.len), &header);
		verdicts[verdict]++;
		plan.reply = slice_make(model.message, model.len);
		plan.ddp_count = model.ncuts;
		if (verdict == RPCRDMA_OK)
			try_reads(&header);
		if (verdict == RPCRDMA_OK && rpcrdma_plan_writes(&header, &params, &plan))
			free((void *)write_reply(&header, &params, &plan, NULL).data);
		free(exact);
	}
	for (size_t i = 0; i < ARRAY_SIZE(verdicts); i++)
		assert_true(verdicts[i] > 0);
}

static void private_data_is_found_at_any_offset(void **state)
{
	static const uint8_t wire[] = { 0xf6, 0xab, 0x0e, 0x18, 1, 1, 0xff, 1 };
	struct rpcrdma_private peer;
	uint8_t data[56];

	for (size_t at = 0; at + sizeof(wire) <= sizeof(data); at++) {
		memset(data, 0, sizeof(data));
		memcpy(data + at, wire, sizeof(wire));
		assert_false(rpcrdma_parse_private(slice_make(data, at + sizeof(wire) - 1), &peer));
		assert_int_equal(peer.receive_size, 1024);
		assert_false(peer.remote_invalidation);
		assert_true(rpcrdma_parse_private(slice_make(data, sizeof(data)), &peer));
		assert_int_equal(peer.send_size, 256 * KiB);
		assert_int_equal(peer.receive_size, 2048);
		assert_true(peer.remote_invalidation);
	}
	rpcrdma_store_private(data, &peer);
	assert_memory_equal(data, wire, sizeof(wire));
	data[4] = 2;
	assert_false(rpcrdma_parse_private(slice_make(data, sizeof(wire)), &peer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_are_reassembled),
		cmocka_unit_test(replies_are_cut_up),
		cmocka_unit_test(spoiled_headers_do_no_harm),
		cmocka_unit_test(private_data_is_found_at_any_offset),
	};

	seed = random_seed();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
