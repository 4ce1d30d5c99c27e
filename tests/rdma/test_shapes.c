/*
 * NFSv3 in the shapes that Linux sends, in others that RFC 8166 allows, and in some that it bans.
 *
 * Run: cell check guest plain
 * Run: cell check guest asan FORCE_DEFER=1
 */
#include "tests/rdma/rig.h"

enum {
	BOGUS_HANDLE = 0x7fffff01
};

static void l_connect(void **state)
{
	static const uint8_t wanted[] = { 0xf6, 0xab, 0x0e, 0x18, 1, 0, 3, 3 };

	assert_memory_equal(verbs_link(rig.client)->private_data, wanted, sizeof(wanted));
	rig_check_write(rig_write(rig.call, 3800), 3800);
	rig_check_read(rig_read(rig.call, &rig.whole, 0, 3900), 0, 3900);
	assert_in_range(rig.call->verbs->reply_size, 3900, 4096);
}

static void l_read_odd(void **state)
{
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 8193), SEGMENTS(8193, 4));
	rig_check_read(rig.call, 0, 8193);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(8193, 0));
}

static void l_1mib(void **state)
{
	static const size_t counts[] = { 1, 9, 16 };
	struct call *calls[128];
	size_t credits;

	credits = verbs_earn_credits(rig.client, PROGRAM_NFS, 3);
	assert_int_equal(credits, ARRAY_SIZE(calls));
	/* A reply can come before its call has left the send queue. */
	verbs_await_sends(rig.client);
	for (size_t i = 0; i < credits; i++) {
		size_t count = counts[i % ARRAY_SIZE(counts)];

		calls[i] = call_new(rig.client);
		if (i % 2)
			rig_chunk_payload(rig_write(calls[i], MiB), MiB, rig_uneven(MiB, count),
					  count);
		else
			verbs_add_write(rig_read(calls[i], &rig.whole, 0, MiB),
					rig_uneven(MiB, count), count);
	}
	for (size_t i = 0; i < credits; i++)
		call_send(calls[i]);
	assert_int_equal(verbs_link(rig.client)->in_flight, credits);
	for (size_t i = 0; i < credits; i++) {
		if (i % 2)
			assert_int_equal(v3_get_write(calls[i], NULL), ST_OK);
		else
			rig_check_read(calls[i], 0, MiB);
	}
	rig_check_target(MiB);
}

static void l_readdir(void **state)
{
	verbs_shape(v3_put_readdir(rig.call, &rig.root, false, &(struct v3_listing){ 0 }, 32768));
	verbs_add_reply(rig.call, SEGMENTS(100, 4096, 4096, 25000));
	assert_in_range(rig_count_entries(rig.call), 5, 7);
	rig_check_inline(rig.call);

	verbs_shape(v3_put_readdir(rig.call, &rig.crowd, false, &(struct v3_listing){ 0 }, 32768));
	verbs_add_reply(rig.call, SEGMENTS(100, 4096, 4096, 25000));
	assert_in_range(rig_count_entries(rig.call), RIG_CROWD, RIG_CROWD + 2);
	assert_int_equal(rig.call->verbs->returned.type, VERBS_NOMSG);
}

/* The shape of a call under privacy, where nothing may be placed directly. */
static void l_krb5p(void **state)
{
	rig_make_long(rig_read(rig.call, &rig.whole, 0, 65537));
	verbs_add_reply(rig.call, SEGMENTS(4096, 70000));
	rig_check_read(rig.call, 0, 65537);
	assert_int_equal(rig.call->verbs->returned.type, VERBS_NOMSG);

	rig_make_long(rig_write(rig.call, 65537));
	verbs_add_reply(rig.call, SEGMENTS(8192));
	rig_check_write(rig.call, 65537);
	rig_check_inline(rig.call);
}

static void l_reconnect(void **state)
{
	struct v3_object first, again;

	v3_put_create(rig.call, &rig.root, "once", CREATE_GUARDED, V3_MODE(0644));
	call_send(rig.call);
	assert_int_equal(v3_get_created(rig.call, &first), ST_OK);

	/* So long a list leaves no room for the reply inline. */
	client_reconnect(rig.client);
	verbs_shape(rig.call);
	verbs_add_write(rig.call, rig_uneven(4096, 115), 115);
	verbs_add_reply(rig.call, rig_uneven(512, 128), 128);
	rig_make_long(rig.call);
	call_send(rig.call);
	assert_int_equal(v3_get_created(rig.call, &again), ST_OK);
	assert_int_equal(rig.call->verbs->returned.type, VERBS_NOMSG);
	assert_true(fh_equal(&first.fh, &again.fh));
}

static void move_in_segments(struct client *client, size_t count, size_t largest_reply)
{
	struct call *call = call_scratch(client);
	size_t len = count * 3001 + 1;
	size_t cut = client->options.profile == VERBS_SOLARIS ? len : RNDUP(len);

	verbs_add_write(rig_read(call, &rig.whole, 3, len), rig_uneven(len, count), count);
	rig_check_read(call, 3, len);
	assert_in_range(call->verbs->reply_size, 1, largest_reply);
	rig_chunk_payload(rig_write(call, len), cut, rig_uneven(len, count), count);
	rig_check_write(call, len);
}

static void long_list(void **state)
{
	struct client_options options = rig.options;
	struct client *legacy;

	options.profile = VERBS_SOLARIS;
	legacy = client_open(&options);
	move_in_segments(legacy, 32, 1024);
	move_in_segments(legacy, 60, 2048);
	client_close(legacy);
	move_in_segments(rig.client, 128, 4096);
}

static void pad_in_chunk(void **state)
{
	rig_chunk_payload(rig_write(rig.call, 4109), 4112, SEGMENTS(4112));
	rig_check_write(rig.call, 4109);
	rig_chunk_payload(rig_write(rig.call, 4109), 4112, SEGMENTS(4109, 3));
	rig_check_write(rig.call, 4109);
}

static void zero_plus_data(void **state)
{
	size_t at = rig_write(rig.call, 4109)->payload_at;

	rig.call->verbs->sent.type = VERBS_NOMSG;
	verbs_add_read(rig.call, 0, 0, SEGMENTS(7, at - 7));
	verbs_add_read(rig.call, at, at, SEGMENTS(4109));
	verbs_cut(rig.call, 0, rig.call->out.len);
	rig_check_write(rig.call, 4109);
}

static void too_small(void **state)
{
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 32768), SEGMENTS(5000));
	rig_check_read(rig.call, 0, 5000);

	verbs_shape(v3_put_readdir(rig.call, &rig.crowd, true, &(struct v3_listing){ 0 }, 32768));
	verbs_add_reply(rig.call, SEGMENTS(5000));
	assert_in_range(rig_count_entries(rig.call), 1, 5000 / 100);

	verbs_shape(v3_start(rig.call, V3_READLINK, &rig.symlink, NULL));
	verbs_add_write(rig.call, SEGMENTS(100));
	assert_true(call_try(rig.call) != RPC_SUCCESS || get_u32(rig.call) != ST_OK);
	assert_int_equal(verbs_chunk_length(&rig.call->verbs->returned.writes[0]), 0);
}

static void expect_error(enum verbs_error error)
{
	assert_int_equal(call_try(rig.call), RPC_FAILED);
	assert_int_equal(rig.call->verbs->returned.error, error);
	assert_int_equal(rig.call->verbs->returned.version, rig.call->verbs->sent.version);
}

static void bad_version(void **state)
{
	rig_write(rig.call, 1)->verbs->sent.version = 2;
	expect_error(VERBS_ERR_VERS);
	assert_int_equal(rig.call->verbs->returned.lowest_version, 1);
	assert_int_equal(rig.call->verbs->returned.highest_version, 1);
}

/* A good WRITE but for its handles: any RDMA Read of it would break the connection. */
static struct verbs_header *untouchable_write(void)
{
	struct verbs_header *header = &rig_write(rig.call, 4000)->verbs->sent;

	rig_chunk_payload(rig.call, 4000, SEGMENTS(2000, 2000));
	header->reads[0].segments[0].handle = header->reads[0].segments[1].handle = BOGUS_HANDLE;
	return header;
}

static void bad_header(void **state)
{
	struct verbs_header *header;

	untouchable_write()->type = VERBS_MSGP;
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write()->type = 9;
	expect_error(VERBS_ERR_CHUNK);
	rig_write(rig.call, 1)->verbs->sent.type = VERBS_NOMSG;
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write()->xid ^= 0x80000000;
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write();
	rig.call->verbs->cut_at = 52; /* inside the second segment */
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write()->reads[0].position += 4;
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write()->reads[0].position -= 1;
	expect_error(VERBS_ERR_CHUNK);
	untouchable_write()->reads[0].segments[1].length = 2 * MiB;
	expect_error(VERBS_ERR_CHUNK);
	header = untouchable_write();
	header->reads[0].segments[0].length = header->reads[0].segments[1].length = 1U << 31;
	expect_error(VERBS_ERR_CHUNK);

	/* Only fetching a long call shows that its XID differs. */
	rig_make_long(rig_write(rig.call, 4000));
	rig.call->verbs->sent.xid ^= 0x80000000;
	expect_error(VERBS_ERR_CHUNK);
	rig_check_target(0);
}

/* More of them than the server has Receives. */
static void ignorable(void **state)
{
	uint8_t send[VERBS_MAX_SEND];

	for (size_t i = 0; i < 600; i++) {
		uint32_t words[8] = { htonl(i), htonl(1), htonl(1),
				      htonl(i % 3 == 1 ? VERBS_DONE : VERBS_ERROR) };

		if (i % 3) {
			client_send_raw(rig.client, words, sizeof(words));
		} else {
			verbs_encode(rig_write(rig.call, 1)->verbs, send);
			client_send_raw(rig.client, send, i / 3 % 28);
		}
	}
	rig_check_write(rig_write(rig.call, 1), 1);
}

static void bad_handle(void **state)
{
	for (int write = 0; write <= 1; write++) {
		struct client *loser = client_open(&rig.options);
		struct call *call = call_scratch(loser);
		struct verbs_chunk *chunk;

		if (write) {
			rig_chunk_payload(rig_write(call, 65536), 65536, SEGMENTS(32768, 32768));
			chunk = &call->verbs->sent.reads[0];
		} else {
			chunk = verbs_add_write(rig_read(call, &rig.whole, 0, 65536),
						SEGMENTS(32768, 32768));
		}
		chunk->segments[1].handle = BOGUS_HANDLE;
		assert_int_equal(call_try(call), RPC_CANTRECV);
		client_close(loser);
	}
	server_await_stat(rig.server, "requests", 0, 0);
	rig_check_target(0);
}

static void wait_with_chunks(unsigned int times)
{
	uint64_t deferred;

	rig_restart(text("testing = { defer_ms = 300; defer_times = %u; };", times).s);
	assert_int_equal(v3_getattr(rig.client, &rig.root, NULL), ST_OK);
	deferred = server_stat(rig.server, "deferred.rdma");
	rig_chunk_payload(rig_write(rig.call, 65537), 65540, rig_uneven(65537, 5), 5);
	rig_check_write(rig.call, 65537);
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 65537), rig_uneven(65537, 5), 5);
	rig_check_read(rig.call, 0, 65537);
	assert_true(server_stat(rig.server, "deferred.rdma") >= deferred + 2 * times);
	assert_int_equal(server_stat(rig.server, "procs.nfs3.write"), 1);
	assert_int_equal(server_stat(rig.server, "procs.nfs3.read"), 1);
}

/* Its own delays are long enough to disconnect in. */
static void waiting(void **state)
{
	rig.server->force_defer_ms = 0;
	wait_with_chunks(1);
	wait_with_chunks(2);

	rig_chunk_payload(rig_write(rig.call, 65537), 65540, SEGMENTS(65537));
	call_send(rig.call);
	call_send(v3_put_read(call_new(rig.client), &rig.whole, 0, 65537));
	assert_null(client_receive(rig.client, 300));
	client_disconnect(rig.client);
	rig_await_idle();
	assert_in_range(server_stat(rig.server, "procs.nfs3.write"), 1, 2);
	client_reconnect(rig.client);
}

static void rounding_can_be_forced(void **state)
{
	rig_restart("rdma_legacy = \"always\";");
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 8193), SEGMENTS(8193, 4));
	call_run(rig.call);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(8193, 3));
}

static int start(void **state)
{
	rig_start(VERBS_LINUX, PORT_RDMA, "");
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(l_connect), RIG_TEST(l_read_odd),   RIG_TEST(l_1mib),
		RIG_TEST(l_readdir), RIG_TEST(l_krb5p),	     RIG_TEST(l_reconnect),
		RIG_TEST(long_list), RIG_TEST(pad_in_chunk), RIG_TEST(zero_plus_data),
		RIG_TEST(too_small), RIG_TEST(bad_version),  RIG_TEST(bad_header),
		RIG_TEST(ignorable), RIG_TEST(bad_handle),   RIG_TEST(rounding_can_be_forced),
		RIG_TEST(waiting),
	};

	return cmocka_run_group_tests(tests, start, rig_stop);
}
