/*
 * The RPC layer: its errors and the reply cache.
 *
 * Run: cell full host plain DAEMON=user
 * Run: wire_cells tcp udp
 */
#include "tests/harness/harness.h"

enum {
	RPC_VERSION_AT = 8,
	CRED_LENGTH_AT = 28,
};

static struct call *start_null(struct client *caller)
{
	return call_start(call_new(caller), PROGRAM_NFS, 3, V3_NULL);
}

static void unknown_numbers_get_their_errors(void)
{
	struct call *call = call_scratch(client);

	assert_int_equal(call_try(call_start(call, 200000, 1, 0)), RPC_PROGUNAVAIL);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 3, V3_PROCEDURES)),
			 RPC_PROCUNAVAIL);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 3, UINT32_MAX)), RPC_PROCUNAVAIL);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 2, 0)), RPC_PROGVERSMISMATCH);
	assert_int_equal(call->error.re_vers.low, 3);
	assert_in_range(call->error.re_vers.high, 3, server->transport == TRANSPORT_UDP ? 3 : 4);

	patch_u32(call_start(call, PROGRAM_NFS, 3, V3_NULL), RPC_VERSION_AT, 3);
	assert_int_equal(call_try(call), RPC_VERSMISMATCH);
	assert_true(call->error.re_vers.low == 2 && call->error.re_vers.high == 2);
}

static void bad_credentials_are_refused(void)
{
	/* Stamp, name length, uid, gid, number of groups. */
	const uint32_t many_groups[5 + 17] = { 0, 0, 0, 0, htonl(17) };
	const uint32_t missing_groups[] = { 0, 0, 0, 0, htonl(1) };
	const uint32_t long_name[5 + 64] = { 0, htonl(256) };
	const struct cred creds[] = {
		{ .flavor = 12345 },
		{ .flavor = AUTH_SYS, .body = slice_make("", 0) },
		{ .flavor = AUTH_SYS, .body = slice_make(many_groups, sizeof(many_groups)) },
		{ .flavor = AUTH_SYS, .body = slice_make(missing_groups, sizeof(missing_groups)) },
		{ .flavor = AUTH_SYS, .body = slice_make(long_name, sizeof(long_name)) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(creds); i++) {
		client->cred = creds[i];
		assert_int_equal(call_try(v3_start(call_scratch(client), V3_GETATTR, &root, NULL)),
				 RPC_AUTHERROR);
	}
}

static void truncated_arguments_are_garbage(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	size_t header = start_null(client)->out.len;
	struct call *whole[] = { call_new(client), call_new(client) }, *call = call_new(client);

	memset(v3_put_write(whole[0], file, 0, 8, WRITE_UNSTABLE), 'x', 8);
	v3_put_create(whole[1], &root, "name", CREATE_GUARDED, V3_MODE(0644));
	for (size_t i = 0; i < ARRAY_SIZE(whole); i++) {
		for (size_t len = header; len < whole[i]->out.len; len += 3) {
			patch_u32(whole[i], 0, client->next_xid++);
			call_from_bytes(call, whole[i]->out.data, len);
			assert_int_equal(call_try(call), RPC_CANTDECODEARGS);
		}
	}
	assert_true(local_holds("file", TEXT) && !local_exists("name"));
}

static void lying_lengths_are_garbage(void)
{
	static const uint32_t lengths[] = { 9, 1 << 20, INT32_MAX, UINT32_MAX - 2, UINT32_MAX };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *call = call_scratch(client);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		memset(v3_put_write(call, file, 0, 8, WRITE_UNSTABLE), 'x', 8);
		patch_u32(call, call->payload_at - 4, lengths[i]);
		assert_int_equal(call_try(call), RPC_CANTDECODEARGS);

		/* A count that passes the data. */
		memset(v3_put_write(call, file, 0, 8, WRITE_UNSTABLE), 'x', 8);
		patch_u32(call, call->payload_at - 12, lengths[i]);
		if (call_try(call) != RPC_CANTDECODEARGS)
			assert_int_equal(v3_get_write(call, NULL), ST_INVAL);
	}
	assert_true(local_holds("file", TEXT));
	put_fh(call_start(call, PROGRAM_NFS, 3, V3_GETATTR), &(struct fh){ .len = 65 });
	assert_int_equal(call_try(call), RPC_CANTDECODEARGS);
}

/* Sends what is no call. The server may complain, ignore it or hang up, but not carry it out. */
static void assert_survives(struct call *nonsense)
{
	struct call *null = start_null(client);

	call_send(nonsense);
	if (call_try(null) != RPC_SUCCESS) {
		assert_true(client->closed);
		client_reconnect(client);
		v3_null(client); /* earns RDMA credits */
	}
	assert_int_not_equal(call_wait(nonsense, 0), RPC_SUCCESS);
	call_free(nonsense);
}

static void what_is_not_a_call_does_no_harm(void)
{
	struct call *whole = start_null(client), *call;
	uint64_t bad_calls = server_stat(server, "bad_calls");

	for (size_t len = 0; len < whole->out.len; len += 5) {
		patch_u32(whole, 0, client->next_xid++);
		assert_survives(call_from_bytes(call_new(client), whole->out.data, len));
	}
	assert_survives(call_from_bytes(call_new(client), noise(600).data, 600));
	call = start_null(client);
	patch_u32(call, 4, REPLY);
	assert_survives(call);
	call = start_null(client);
	patch_u32(call, CRED_LENGTH_AT, UINT32_MAX);
	assert_survives(call);
	assert_true(server_stat(server, "bad_calls") > bad_calls);
	server_await_stat(server, "requests", 0, 0);
}

static void an_oversized_write_is_refused(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *call = call_scratch(client);
	enum clnt_stat status;

	memset(v3_put_write(call, file, 0, 2 * MiB, WRITE_UNSTABLE), 'x', 2 * MiB);
	status = call_try(call);
	assert_true(status != RPC_SUCCESS && status != RPC_TIMEDOUT);
	assert_true(local_holds("file", TEXT));
	v3_null(connect_another());
}

static void assert_replayed(struct call *call)
{
	uint8_t *first = test_memory(call->in.len);
	size_t len = call->in.len;

	memcpy(first, call->in.data, len);
	call_run(call);
	assert_bytes_equal(slice_make(call->in.data, call->in.len), slice_make(first, len));
	assert_ok(get_u32(call));
}

static void a_retransmission_gets_the_first_reply(void)
{
	uint64_t hits = server_stat(server, "reply_cache_hits");
	struct call *call = call_scratch(client);

	assert_ok(v3_create(client, &root, "a", CREATE_GUARDED, V3_MODE(0644), NULL));
	assert_replayed(call);
	assert_ok(v3_link(client, handle("a"), &root, "b", NULL));
	assert_replayed(call);
	assert_ok(v3_rename(client, &root, "b", &root, "c", NULL));
	assert_replayed(call);
	assert_ok(v3_mkdir(client, &root, "d", V3_MODE(0755), NULL));
	assert_replayed(call);
	assert_ok(v3_rmdir(client, &root, "d", NULL));
	assert_replayed(call);
	assert_ok(v3_symlink(client, &root, "e", "a", NULL));
	assert_replayed(call);
	assert_ok(v3_mknod(client, &root, "f", FT_FIFO, 0, NULL));
	assert_replayed(call);

	assert_ok(
		v3_setattr(client, handle("a"), &(struct v3_sattr){ .set = SET_SIZE }, NULL, NULL));
	local_write("a", TEXT, 0644);
	assert_replayed(call);
	assert_true(local_holds("a", TEXT));
	assert_int_equal(server_stat(server, "reply_cache_hits"), hits + 8);
}

static void the_reply_cache_outlasts_a_connection(void)
{
	local_write("file", TEXT, 0644);
	assert_ok(v3_remove(client, &root, "file", NULL));
	local_write("file", TEXT, 0644);
	/* More than once, so as to land on another loop. */
	for (int i = 0; i < 3; i++) {
		client_reconnect(client);
		assert_replayed(call_scratch(client));
	}
	assert_true(local_exists("file"));
}

static void only_the_same_call_is_a_retransmission(void)
{
	struct client *other = connect_from(BETA);
	uint32_t xid = client->next_xid;

	assert_ok(v3_mkdir(client, &root, "a", V3_MODE(0755), NULL));
	other->next_xid = xid;
	assert_int_equal(v3_mkdir(other, &root, "a", V3_MODE(0755), NULL), ST_EXIST);
	client->next_xid = xid;
	assert_ok(v3_mkdir(client, &root, "b", V3_MODE(0755), NULL));
	client->next_xid = xid;
	assert_ok(v3_rmdir(client, &root, "a", NULL));
	client->next_xid = xid;
	become(ALICE);
	assert_int_equal(v3_mkdir(client, &root, "b", V3_MODE(0755), NULL), ST_EXIST);
	assert_true(!local_exists("a") && local_exists("b"));
}

static const struct wire_test tests[] = {
	WIRE_TEST(unknown_numbers_get_their_errors),
	WIRE_TEST(bad_credentials_are_refused),
	WIRE_TEST(truncated_arguments_are_garbage),
	WIRE_TEST(lying_lengths_are_garbage),
	WIRE_TEST(what_is_not_a_call_does_no_harm),
	WIRE_TEST(an_oversized_write_is_refused, .only = ON_CONNECTIONS),
	WIRE_TEST(a_retransmission_gets_the_first_reply),
	WIRE_TEST(the_reply_cache_outlasts_a_connection),
	WIRE_TEST(only_the_same_call_is_a_retransmission),
};

WIRE_MAIN(tests)
