/*
 * Whom each rate limit holds, what it lets pass, and how it ends.
 *
 * The limits here are so low that a call which is held stays held until the test lifts the limit.
 * `make bench-limits` measures the rates themselves.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp
 * Run: cell full host plain TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full guest plain TRANSPORT=rdma
 */
#include "tests/client/verbs.h"
#include "tests/wire/delegated.h"

#define TWO_LOOPS .settings = "loops = 2;"

enum {
	BURST = 24,	   /* calls that outlast a test at one a second */
	BLOCK = 128 * KiB, /* two minutes' worth at 1K */
};

static struct fh file;

static void limit_to(const char *options)
{
	use_exports(text("$D/export *(rw,no_root_squash,insecure,%s)", options).s);
}

static void start_with(const char *options)
{
	file = *make_file("file", noise(4 * MiB), 0666);
	limit_to(options);
}

static void control(const char *command)
{
	json_decref(server_command(server, command));
}

static uint64_t count_waits(const char *reason, const char *which)
{
	json_t *stats = server_command(server, "stats");
	json_t *counts = json_object_get(json_object_get(stats, "waits"), reason);
	uint64_t count = json_integer_value(json_object_get(counts, which));

	json_decref(stats);
	return count;
}

static void await_held(const char *reason, uint64_t count)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;

	while (count_waits(reason, "waiting") < count) {
		expect(clock_ms() < deadline, "%s holds fewer than %ju", reason, (uintmax_t)count);
		sleep_ms(20);
	}
}

static struct client *caller_at(enum host host, uint32_t uid)
{
	struct client *caller = connect_from(host);

	caller->cred = cred_sys(uid, uid);
	verbs_earn_credits(caller, PROGRAM_NFS, 3);
	return caller;
}

static struct call *send_now(struct call *call)
{
	call_send(call);
	assert_true(client_flush(call->client, PATIENCE_MS));
	return call;
}

static struct call *send_read(struct client *caller)
{
	return send_now(v3_put_read(call_new(caller), &file, 0, BLOCK));
}

static void read_block(struct client *caller)
{
	assert_ok(v3_get_read(send_read(caller), NULL));
}

static struct call *send_getattr(struct client *caller)
{
	return send_now(v3_start(call_new(caller), V3_GETATTR, &file, NULL));
}

static void send_burst(struct client *caller)
{
	for (int i = 0; i < BURST; i++)
		send_getattr(caller);
}

/* After @spender has used up the limit @reason, it holds @bound and, unless NULL, not @other. */
static void assert_binds(const char *reason, struct client *spender, struct client *bound,
			 struct client *other, const char *lift)
{
	uint64_t before = count_waits(reason, "waits");
	struct v3_data data;
	struct call *held;

	read_block(spender);
	held = send_read(bound);
	await_held(reason, 1);
	if (other)
		read_block(other);
	assert_ok(v3_getattr(bound, &file, NULL));
	assert_int_equal(count_waits(reason, "waits") - before, 1);
	if (lift)
		control(lift);
	else
		limit_to(text("%s=none", reason).s);
	assert_ok(v3_get_read(held, &data));
	assert_int_equal(data.bytes.len, BLOCK);
}

static void a_client_limit_spans_its_connections_and_users(void)
{
	start_with("client_bandwidth=1K");
	assert_binds("client_bandwidth", caller_at(ALPHA, ALICE), caller_at(ALPHA, BOB),
		     caller_at(BETA, ALICE), NULL);
}

static void a_user_limit_spans_clients(void)
{
	start_with("user_bandwidth=1K");
	assert_binds("user_bandwidth", caller_at(ALPHA, ALICE), caller_at(BETA, ALICE),
		     caller_at(ALPHA, BOB), NULL);
}

static void an_export_limit_binds_everyone(void)
{
	start_with("export_bandwidth=1K");
	assert_binds("export_bandwidth", caller_at(ALPHA, ALICE), caller_at(BETA, BOB), NULL, NULL);
}

static void temporary_limits_bind_until_they_are_lifted(void)
{
	struct text export = server_path(server, "export");

	start_with("sync");
	control(text("limit client %s bandwidth=1K", host_address(ALPHA)).s);
	assert_binds("client_bandwidth", caller_at(ALPHA, ALICE), caller_at(ALPHA, BOB),
		     caller_at(BETA, ALICE), text("limit client %s off", host_address(ALPHA)).s);
	control("limit user alice bandwidth=1K");
	assert_true(server_reload(server));
	assert_binds("user_bandwidth", caller_at(ALPHA, ALICE), caller_at(BETA, ALICE),
		     caller_at(ALPHA, BOB), "limit user 1000 off");
	control(text("limit export %s bandwidth=1K", export.s).s);
	assert_binds("export_bandwidth", caller_at(ALPHA, ALICE), caller_at(BETA, BOB), NULL,
		     text("limit export %s off", export.s).s);
}

static void a_temporary_limit_runs_out(void)
{
	json_t *listing;

	start_with("sync");
	control("limit user 0 bandwidth=1K for=1s");
	read_block(client);
	read_block(client);
	read_block(client);
	assert_true(server_logged(server, "the limit on user 0 has run out"));
	listing = server_command(server, "limit");
	assert_int_equal(json_array_size(json_object_get(listing, "limits")), 0);
	json_decref(listing);
}

static void a_reload_that_keeps_a_limit_keeps_its_debt(void)
{
	struct client *alpha = caller_at(ALPHA, 0);
	struct call *held;

	start_with("client_bandwidth=1K");
	read_block(alpha);
	limit_to("client_bandwidth=1K,async");
	held = send_read(alpha);
	await_held("client_bandwidth", 1);
	assert_true(server_reload(server));
	assert_int_equal(count_waits("client_bandwidth", "waiting"), 1);
	limit_to("client_bandwidth=1G");
	assert_ok(v3_get_read(held, NULL));
}

static void a_held_write_is_made_when_it_passes(void)
{
	struct client *alpha = caller_at(ALPHA, 0);
	struct call *held = call_new(alpha);

	start_with("client_bandwidth=1K");
	read_block(alpha);
	memcpy(v3_put_write(held, make_file("empty", bytes_of(""), 0666), 0, TEXT.len,
			    WRITE_FILE_SYNC),
	       TEXT.data, TEXT.len);
	send_now(held);
	await_held("client_bandwidth", 1);
	assert_int_equal(local_stat("empty").st_size, 0);
	limit_to("sync");
	assert_ok(v3_get_write(held, NULL));
	assert_true(local_holds("empty", TEXT));
}

static void a_light_client_passes_the_backlog_of_an_export(void)
{
	struct client *beta = caller_at(BETA, 0);

	start_with("export_iops=1");
	send_burst(caller_at(ALPHA, 0));
	await_held("export_iops", BURST / 2);
	assert_ok(v3_getattr(beta, &file, NULL));
	assert_true(count_waits("export_iops", "waiting") > 0);
	limit_to("sync");
	server_await_stat(server, "requests", 0, 0);
}

static void calls_pass_several_limits_in_turn(void)
{
	struct client *alpha = caller_at(ALPHA, 0);
	struct call *calls[BURST];

	start_with("user_iops=100,client_iops=80,export_iops=90");
	for (int i = 0; i < BURST; i++)
		calls[i] = send_getattr(alpha);
	for (int i = 0; i < BURST; i++)
		assert_ok(v3_get_getattr(calls[i], NULL));
}

static void leases_locks_and_closes_are_never_held(void)
{
	start_with("sync");
	for (uint32_t minor = 0; minor < 2; minor++) {
		struct session *session = log_in_from(ALPHA, minor);
		struct v4_file *opened = open4(session, "file");
		struct client *flooder = caller_at(ALPHA, 0);
		uint64_t waits;

		limit_to("client_iops=1");
		send_burst(flooder);
		await_held("client_iops", BURST / 2);
		v3_null(flooder); /* which runs after the whole burst */
		waits = count_waits("client_iops", "waits");
		assert_ok(v4_renew(session));
		assert_ok(v4_lock(opened, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		assert_ok(v4_unlock(opened, WHOLE_FILE));
		assert_ok(v4_close(opened));
		assert_int_equal(count_waits("client_iops", "waits"), waits);
		limit_to("sync");
	}
}

static void a_compound_pays_for_each_piece_of_work(void)
{
	struct session *session = log_in(1);
	uint64_t before = count_waits("user_iops", "waits");
	struct call *call;

	start_with("sync");
	control("limit user 0 iops=1");
	call = v4_begin(session, &root);
	put_string(v4_op(call, OP_LOOKUP), "file");
	put_u32(v4_op(v4_op(call, OP_GETFH), OP_ACCESS), MAY_READ);
	put_bitmap(v4_op(call, OP_GETATTR), ATTR(SIZE));
	assert_ok(v4_run(call, OP_GETFH));
	assert_int_equal(count_waits("user_iops", "waits"), before);

	call = v4_begin(session, &root);
	for (int i = 0; i < 6; i++)
		put_string(v4_op(v4_put_fh(call, &root), OP_LOOKUP), "file");
	send_now(v4_op(call, OP_GETFH));
	while (count_waits("user_iops", "waits") < before + 2)
		assert_null(client_receive(session->client, 50));
	control("limit user 0 off");
	assert_ok(v4_first(call, OP_GETFH));
}

static void a_client_keeps_its_lock_while_it_is_held(void)
{
	struct session *session = log_in_from(ALPHA, 1), *rival;
	struct v4_file *opened;
	struct call *held;

	start_with("client_bandwidth=1K");
	opened = open4(session, "file");
	assert_ok(v4_lock(opened, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_write(opened, 0, noise(BLOCK)));
	held = v4_begin(session, &opened->fh);
	v4_put_read(held, &opened->stateid, 0, BLOCK);
	send_now(held);
	await_held("client_bandwidth", 1);
	sleep_ms(3200); /* the lease, and a round of the reaper */
	rival = log_in_from(BETA, 1);
	assert_int_equal(v4_lock(open4(rival, "file"), LOCK_EXCLUSIVE, WHOLE_FILE, NULL),
			 ST_DENIED);
	limit_to("sync");
	assert_ok(v4_first(held, OP_READ));
	assert_ok(v4_unlock(opened, WHOLE_FILE));
}

static void a_recall_frees_the_writes_that_it_waits_for(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "delegated", SHARE_WRITE);
	struct call *write = call_new(session->client);
	struct local_job *job;
	uint64_t waits;

	start_with("client_bandwidth=1K,client_iops=1000");
	assert_ok(v4_write(&held->file, 0, noise(BLOCK)));
	v4_put_fh(v4_sequence(write, session, 1, false), &held->file.fh);
	memset(v4_put_write(write, &held->stateid, 0, BLOCK, WRITE_UNSTABLE), 1, BLOCK);
	send_now(write);
	await_held("client_bandwidth", 1);
	waits = count_waits("client_bandwidth", "waits");

	job = local_job_start(open_for_writing, "delegated");
	v4_await_recall(held);
	assert_ok(v4_first(write, OP_WRITE));
	assert_ok(v4_write(&held->file, 0, noise(BLOCK)));
	assert_ok(v4_return_delegation(held));
	assert_int_equal(local_job_finish(job), 0);
	assert_int_equal(count_waits("client_bandwidth", "waits"), waits);
}

static void an_upgrade_answers_held_calls_and_keeps_the_limit(void)
{
	struct client *alpha = caller_at(ALPHA, 0);
	struct call *held;

	start_with("sync");
	control(text("limit client %s bandwidth=1K", host_address(ALPHA)).s);
	read_block(alpha);
	held = send_read(alpha);
	await_held("client_bandwidth", 1);
	server_upgrade(server);
	assert_ok(v3_get_read(held, NULL));
	assert_binds("client_bandwidth", alpha, alpha, caller_at(BETA, 0),
		     text("limit client %s off", host_address(ALPHA)).s);
}

static void a_copy_is_cut_up_and_charged(void)
{
	struct session *session = log_in_from(ALPHA, 2);
	struct call *call, *held;

	start_with("client_bandwidth=1K");
	call = v4_op(v4_begin(session, &file), OP_SAVEFH);
	v4_op(v4_put_fh(call, make_file("copy", bytes_of(""), 0666)), OP_COPY);
	put_stateid(call, NULL);
	put_stateid(call, NULL);
	for (int i = 0; i < 3; i++)
		put_u64(call, 0); /* both offsets, and the length: all of it */
	for (int i = 0; i < 3; i++)
		put_u32(call, false); /* consecutive, synchronous, other servers */
	assert_ok(v4_run(call, OP_COPY));
	assert_int_equal(local_stat("copy").st_size, MiB);
	held = send_read(caller_at(ALPHA, 0));
	await_held("client_bandwidth", 1);
	limit_to("sync");
	assert_ok(v3_get_read(held, NULL));
}

static void a_datagram_shares_the_limit_and_is_soon_told_to_retry(void)
{
	struct client_options options = options_from(ALPHA);

	start_with("client_bandwidth=1K");
	read_block(caller_at(ALPHA, 0));
	options.transport = TRANSPORT_UDP;
	options.port = PORT_NFS;
	assert_int_equal(v3_read(connect_with(options), &file, 0, 1, NULL), ST_DELAY);
	assert_int_equal(count_waits("client_bandwidth", "timeouts"), 1);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_client_limit_spans_its_connections_and_users, TWO_LOOPS),
	WIRE_TEST(a_user_limit_spans_clients, TWO_LOOPS, .many_users = true),
	WIRE_TEST(an_export_limit_binds_everyone, TWO_LOOPS),
	WIRE_TEST(temporary_limits_bind_until_they_are_lifted, TWO_LOOPS, .many_users = true),
	WIRE_TEST(a_temporary_limit_runs_out, TWO_LOOPS, .many_users = true),
	WIRE_TEST(a_reload_that_keeps_a_limit_keeps_its_debt, TWO_LOOPS),
	WIRE_TEST(a_held_write_is_made_when_it_passes, TWO_LOOPS),
	WIRE_TEST(a_light_client_passes_the_backlog_of_an_export, TWO_LOOPS),
	WIRE_TEST(calls_pass_several_limits_in_turn, TWO_LOOPS),
	WIRE_TEST(leases_locks_and_closes_are_never_held, TWO_LOOPS),
	WIRE_TEST(a_compound_pays_for_each_piece_of_work, TWO_LOOPS, .many_users = true),
	WIRE_TEST(a_recall_frees_the_writes_that_it_waits_for, .fresh = true, .many_users = true),
	WIRE_TEST(an_upgrade_answers_held_calls_and_keeps_the_limit, .fresh = true, .only = ON_TCP),
	WIRE_TEST(a_copy_is_cut_up_and_charged, TWO_LOOPS),
	WIRE_TEST(a_client_keeps_its_lock_while_it_is_held, .settings = "lease = 2;", .fresh = true,
		  .only = ON_TCP),
	WIRE_TEST(a_datagram_shares_the_limit_and_is_soon_told_to_retry, .settings = "udp = true;",
		  .fresh = true),
};

WIRE_MAIN(tests)
