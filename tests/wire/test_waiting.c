/*
 * Requests that wait: parked by force, by a hung name service, or blocked on a hung file system.
 *
 * Run: cell full host plain DAEMON=user
 * Run: wire_cells tcp udp
 */
#include "tests/client/verbs.h"
#include "tests/harness/harness.h"

#define PARK_TWICE .defer_ms = 2, .settings = "testing = { defer_times = 2; };"
#define HAND_OFF   .settings = "testing = { always_hand_off = true; };"
#define PATIENT \
	.settings = "manage_gids = true; upcall_timeout_ms = 600000; upcall_ttl = 1; loops = 1;"
#define HASTY .settings = "manage_gids = true; upcall_timeout_ms = 100; loops = 1; max_blocked = 4;"

/* Each test that needs a miss takes a user whom no other has asked about. */
static uint32_t fresh_user(void)
{
	static uint32_t next = 30000;

	return next++;
}

static void write_and_read_back(struct client *caller, const struct fh *file, size_t len)
{
	struct slice content = noise(len);
	struct v3_data data;

	must(truncate("file", 0));
	assert_ok(v3_write(caller, file, 0, content, WRITE_UNSTABLE, NULL));
	assert_true(local_holds("file", content));
	assert_ok(v3_read(caller, file, 0, len, &data));
	assert_bytes_equal(data.bytes, content);
}

static void large_io_is_parked_twice(void)
{
	struct text counter = text("deferred.%s", transport_name(server->transport));
	const struct fh *file = make_file("file", TEXT, 0644);
	struct client_options solaris = server_nfs_options(server);
	uint64_t deferred = server_stat(server, counter.s);

	solaris.profile = VERBS_SOLARIS;
	write_and_read_back(client, file, io_max - 3);
	write_and_read_back(connect_with(solaris), file, 4109);
	/* The change hook parks each WRITE once more. */
	assert_int_equal(server_stat(server, counter.s), deferred + 2 * 4 + 2);
	server_await_stat(server, "requests", 0, 0);
}

static void a_parked_change_happens_once(void)
{
	assert_ok(v3_create(client, &root, "a", CREATE_GUARDED, V3_MODE(0644), NULL));
	assert_ok(v3_rename(client, &root, "a", &root, "b", NULL));
	assert_ok(v3_remove(client, &root, "b", NULL));
	assert_int_equal(client->strays, 0);
}

static void every_request_may_change_thread(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	uint64_t hand_offs = server_stat(server, "hand_offs");

	for (size_t len = 1; len <= io_max; len = 3 * len + 1)
		write_and_read_back(client, file, len);
	assert_true(server_stat(server, "hand_offs") > hand_offs);
}

/* Hangs the name service, and has @caller's next calls wait for it. */
static void hang_on_groups(struct client *caller)
{
	verbs_earn_credits(caller, PROGRAM_NFS, 3);
	gate_shut(GATE_NAMES);
	caller->cred = cred_sys(fresh_user(), ALICE);
}

static void a_thousand_misses_cause_one_upcall(void)
{
	enum {
		CLIENTS = 40,
		EACH = 25
	};
	struct client *callers[CLIENTS];
	uint64_t upcalls;
	uint32_t uid = fresh_user();

	for (int i = 0; i < CLIENTS; i++) {
		callers[i] = connect_another();
		verbs_earn_credits(callers[i], PROGRAM_NFS, 3);
		callers[i]->cred = cred_sys(uid, uid);
	}
	upcalls = server_stat(server, "upcalls.groups.upcalls");
	gate_shut(GATE_NAMES);
	for (int i = 0; i < CLIENTS; i++) {
		for (int j = 0; j < EACH; j++)
			call_send(v3_start(call_new(callers[i]), V3_LOOKUP, &root, "."));
		assert_true(client_flush(callers[i], PATIENCE_MS));
	}
	server_await_stat(server, "requests", CLIENTS * EACH, CLIENTS * EACH);
	gate_await_waiter(GATE_NAMES);
	assert_int_equal(gate_waiters(GATE_NAMES), 1);
	gate_open(GATE_NAMES);
	for (int i = 0; i < CLIENTS * EACH; i++) {
		struct call *call = client_receive(callers[i / EACH], PATIENCE_MS);

		assert_non_null(call);
		assert_ok(v3_get_lookup(call, NULL));
	}
	assert_int_equal(server_stat(server, "upcalls.groups.upcalls"), upcalls + 1);
}

static void a_client_may_leave_while_parked(void)
{
	const struct fh *file = make_file("file", noise(io_max), 0666);
	struct client *leaver = connect_another();
	struct call *call = call_new(leaver);

	hang_on_groups(leaver);
	memset(v3_put_write(call, file, 0, io_max, WRITE_UNSTABLE), 'x', io_max);
	call_send(call);
	call_send(v3_put_read(call_new(leaver), file, 0, io_max));
	call_send(v3_start(call_new(leaver), V3_LOOKUP, &root, "file"));
	assert_true(client_flush(leaver, PATIENCE_MS));
	server_await_stat(server, "requests", 3, 3);
	gate_await_waiter(GATE_NAMES);

	client_disconnect(leaver);
	write_and_read_back(client, file, 5000);
	gate_open(GATE_NAMES);
	server_await_stat(server, "requests", 0, 0);
	server_await_stat(server, "connections", 0, 1);
	server_await_stat(server, "memory_used", 0, 0);
}

static void a_call_repeated_while_parked_runs_once(void)
{
	struct call *call = call_new(client);

	local_write("file", TEXT, 0644);
	hang_on_groups(client);
	call_send(v3_start(call, V3_REMOVE, &root, "file"));
	assert_true(client_flush(client, PATIENCE_MS));
	gate_await_waiter(GATE_NAMES);

	/* A client on a connection does not ask a third time, so this one must be answered. */
	client_reconnect(client);
	call_send(call);
	assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
	gate_open(GATE_NAMES);
	assert_ok(v3_get_wcc(call, NULL));
	assert_false(local_exists("file"));
}

static void known_clients_are_served_while_names_hang(void)
{
	struct client *alpha = connect_from(ALPHA), *beta = connect_from(BETA);
	const struct fh *file = make_file("file", TEXT, 0660);
	struct call *new_host, *new_user;

	must(chown("file", 0, FIRST_GROUP));
	use_exports("$D/export *.lab.test(rw)\n");
	alpha->cred = cred_sys(CAROL, CAROL);
	write_and_read_back(alpha, file, 5000);

	hang_on_groups(alpha);
	new_user = v3_start(call_new(alpha), V3_LOOKUP, &root, "file");
	new_host = v3_start(call_new(beta), V3_LOOKUP, &root, "file");
	call_send(new_user);
	call_send(new_host);
	assert_int_equal(call_wait(new_host, SILENCE_MS), RPC_TIMEDOUT);

	/* On the same connection, and for longer than the answers were to be trusted. */
	alpha->cred = cred_sys(CAROL, CAROL);
	for (int i = 0; i < 15; i++, sleep_ms(100))
		write_and_read_back(alpha, file, 5000);
	assert_int_equal(call_wait(new_user, 0), RPC_TIMEDOUT);

	gate_open(GATE_NAMES);
	assert_ok(v3_get_lookup(new_user, NULL));
	assert_ok(v3_get_lookup(new_host, NULL));
}

static void the_daemon_stops_while_names_hang(void)
{
	hang_on_groups(client);
	call_send(v3_start(call_new(client), V3_LOOKUP, &root, "."));
	assert_true(client_flush(client, PATIENCE_MS));
	gate_await_waiter(GATE_NAMES);
	server_stop(server);
}

static void a_hung_upcall_asks_the_client_to_retry(void)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	uint32_t status;

	hang_on_groups(client);
	assert_int_equal(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL), ST_DELAY);
	assert_false(local_exists("dir"));
	gate_open(GATE_NAMES);
	while ((status = v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL)) == ST_DELAY &&
	       clock_ms() < deadline)
		sleep_ms(10);
	assert_ok(status);
}

/* Exports "good" and "hung", and returns a file of each. */
static void export_a_fuse_mount(struct fh *good, struct fh *hung)
{
	mount_here("gatefs", "hung", NULL);
	local_mkdir("good", 0755);
	local_write("good/file", TEXT, 0666);
	use_exports("$D/export/good *(rw)\n$D/export/hung *(rw,fsid=9)\n");
	*good = server_mount(server, "export/good");
	*good = v3_walk(client, good, "file");
	*hung = server_mount(server, "export/hung");
	*hung = v3_walk(client, hung, "file");
}

static void a_hung_file_system_stalls_no_other(void)
{
	struct client *clients[] = { client, connect_another() };
	struct call *stuck[24];
	struct fh good, hung;
	struct v3_data data;

	export_a_fuse_mount(&good, &hung);
	gate_shut(GATE_FUSE);
	/* More of them than may hold a thread. */
	for (size_t i = 0; i < ARRAY_SIZE(stuck); i++)
		call_send(stuck[i] = v3_put_read(call_new(client), &hung, 0, 8192));
	assert_true(client_flush(client, PATIENCE_MS));
	gate_await_waiter(GATE_FUSE);
	server_await_stat(server, "busy_threads", 1, ARRAY_SIZE(stuck));

	for (int i = 0; i < 20; i++) {
		assert_ok(v3_write(clients[i % 2], &good, 0, TEXT, WRITE_FILE_SYNC, NULL));
		assert_ok(v3_read(clients[i % 2], &good, 0, 100, &data));
		assert_bytes_equal(data.bytes, TEXT);
	}
	server_mount(server, "export/good");
	assert_in_range(server_stat(server, "threads"), 1, ARRAY_SIZE(stuck) - 1);

	gate_open(GATE_FUSE);
	for (size_t i = 0; i < ARRAY_SIZE(stuck); i++) {
		uint32_t status = v3_get_read(stuck[i], &data);

		assert_true(status == ST_DELAY || (status == ST_OK && data.bytes.len == 4096));
	}
	assert_ok(v3_read(client, &hung, 0, 8192, &data));
	assert_int_equal(data.bytes.data[0], 'g');
}

static void a_client_may_leave_while_blocked(void)
{
	struct client *leaver = connect_another();
	struct fh good, hung;

	export_a_fuse_mount(&good, &hung);
	gate_shut(GATE_FUSE);
	call_send(v3_put_read(call_new(leaver), &hung, 0, 8192));
	assert_true(client_flush(leaver, PATIENCE_MS));
	gate_await_waiter(GATE_FUSE);
	client_disconnect(leaver);
	assert_ok(v3_getattr(client, &good, NULL));
	gate_open(GATE_FUSE);
	server_await_stat(server, "requests", 0, 0);
}

static void no_reply_comes_before_its_sync(void)
{
	struct call *call = call_new(client);
	struct fh good, hung;

	export_a_fuse_mount(&good, &hung);
	for (enum stability stability = WRITE_DATA_SYNC; stability <= WRITE_FILE_SYNC;
	     stability++) {
		gate_shut(GATE_SYNC);
		*v3_put_write(call, &hung, 0, 1, stability) = 'x';
		call_send(call);
		assert_true(client_flush(client, PATIENCE_MS));
		gate_await_waiter(GATE_SYNC);
		assert_ok(v3_getattr(client, &good, NULL));
		assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
		gate_open(GATE_SYNC);
		assert_ok(v3_get_write(call, NULL));
	}
}

/* The kernel reports a lost write once. Every client that still holds data must send it again. */
static void a_failed_sync_changes_the_write_verifier(void)
{
	uint64_t errors = server_stat(server, "sync_errors");
	struct v3_written before, after;
	struct fh good, hung;

	export_a_fuse_mount(&good, &hung);
	assert_ok(v3_write(client, &hung, 0, TEXT, WRITE_UNSTABLE, &before));
	local_write(FAIL_NEXT_SYNC, bytes_of(""), 0644);
	assert_int_equal(v3_commit(connect_another(), &hung, NULL), ST_IO);
	assert_ok(v3_commit(client, &hung, &after));
	assert_int_not_equal(after.verifier, before.verifier);

	local_write(FAIL_NEXT_SYNC, bytes_of(""), 0644);
	assert_int_equal(v3_write(client, &hung, 0, TEXT, WRITE_FILE_SYNC, NULL), ST_IO);
	assert_int_equal(server_stat(server, "sync_errors"), errors + 2);
}

/* An OPEN that has to wait for the name of its new file's owner. */
static void put_open_for_alice(struct call *call, struct v4_file *file)
{
	size_t begun;

	put_u32(v4_op(call, OP_OPEN), file->open_seqid++);
	put_u32(call, SHARE_READ);
	put_u32(call, 0);
	put_u64(call, file->session->clientid);
	put_opaque(call, &file->owner, sizeof(file->owner));
	put_u32(call, true);
	put_u32(call, CREATE_UNCHECKED);
	begun = put_attrs_begin(call, ATTR(OWNER));
	put_string(call, "alice@lab.test");
	put_attrs_end(call, begun);
	put_u32(call, 0); /* by name */
	put_string(call, "new");
}

static void an_open_that_is_turned_away_uses_up_its_seqid(void)
{
	struct session *session = log_in(0);
	struct call *open = call_new(session->client);
	struct v4_file file = { .access = SHARE_READ };
	struct fh good, hung, dir;
	struct v3_data data;

	export_a_fuse_mount(&good, &hung);
	dir = server_mount(server, "export/hung");
	assert_ok(v4_open(session, &dir, "file", &file));
	put_open_for_alice(v4_put_fh(v4_start(open, 0), &dir), &file);
	gate_shut(GATE_NAMES);
	call_send(open);
	assert_true(client_flush(session->client, PATIENCE_MS));
	gate_await_waiter(GATE_NAMES);

	gate_shut(GATE_FUSE);
	for (int i = 0; i < 4; i++) {
		call_send(v3_put_read(call_new(client), &hung, 0, 8192));
		assert_ok(v3_getattr(client, &good, NULL));
	}
	assert_int_equal(v3_read(client, &hung, 0, 8192, &data), ST_DELAY);
	gate_open(GATE_NAMES);
	assert_int_equal(v4_first(open, OP_OPEN), ST_DELAY);

	gate_open(GATE_FUSE);
	server_await_stat(server, "requests", 0, 0);
	assert_ok(v4_close(&file));
}

static const struct wire_test tests[] = {
	WIRE_TEST(large_io_is_parked_twice, PARK_TWICE),
	WIRE_TEST(a_parked_change_happens_once, PARK_TWICE),
	WIRE_TEST(every_request_may_change_thread, HAND_OFF),
	WIRE_TEST(a_thousand_misses_cause_one_upcall, .many_users = true, PATIENT),
	WIRE_TEST(a_client_may_leave_while_parked, .many_users = true, PATIENT),
	WIRE_TEST(a_call_repeated_while_parked_runs_once, .many_users = true, PATIENT),
	WIRE_TEST(known_clients_are_served_while_names_hang, .many_users = true, PATIENT),
	WIRE_TEST(the_daemon_stops_while_names_hang, .many_users = true, PATIENT),
	WIRE_TEST(a_hung_upcall_asks_the_client_to_retry, .many_users = true, HASTY),
	WIRE_TEST(a_hung_file_system_stalls_no_other, HASTY),
	WIRE_TEST(a_client_may_leave_while_blocked, HASTY),
	WIRE_TEST(no_reply_comes_before_its_sync, HASTY),
	WIRE_TEST(a_failed_sync_changes_the_write_verifier, HASTY),
	WIRE_TEST(an_open_that_is_turned_away_uses_up_its_seqid, .only = ON_CONNECTIONS,
		  .many_users = true,
		  .settings = "upcall_timeout_ms = 600000; loops = 1; max_blocked = 4;"),
};

WIRE_MAIN(tests)
