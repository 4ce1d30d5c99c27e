/*
 * What clients still have after `rnfsctl upgrade`.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host tsan TRANSPORT=tcp
 * Run: cell full host plain TRANSPORT=tcp DAEMON=user
 */
#include "tests/gss/realm.h"
#include "tests/side/nlm.h"
#include "tests/upgrade/rig.h"

enum {
	MINOR_VERSIONS = 3,
	PIPELINED = 48,
	LOWERED_LIMIT = 16,
};

static void opens_locks_and_removed_files_stay(void)
{
	struct v4_file *locked[MINOR_VERSIONS], *removed[MINOR_VERSIONS];
	struct v4_file denier = { .create = true, .deny = SHARE_WRITE }, rival = { 0 };
	struct session *other;

	run_from_copy(); /* for all the tests, since another user may have no way to the build */
	other = log_in(1);
	for (uint32_t minor = 0; minor < MINOR_VERSIONS; minor++) {
		locked[minor] = locked_file(minor, text("locked%u", minor).s);
		removed[minor] = open4(locked[minor]->session, "removed");
		must(unlink("removed"));
	}
	assert_ok(v4_open(locked[0]->session, handle4(other, ""), "denied", &denier));

	server_upgrade(server);
	server_upgrade(server);
	assert_no_grace();
	assert_int_equal(v4_open(other, handle4(other, ""), "denied", &rival), ST_SHARE_DENIED);
	for (uint32_t minor = 0; minor < MINOR_VERSIONS; minor++) {
		struct text name = text("locked%u", minor);

		assert_false(is_unlocked(name.s));
		assert_int_equal(v4_lock(open4(other, name.s), LOCK_SHARED, WHOLE_FILE, NULL),
				 ST_DENIED);
		assert_ok(v4_write(removed[minor], 0, TEXT));
		assert_ok(v4_close(removed[minor]));
		assert_ok(v4_unlock(locked[minor], WHOLE_FILE));
		assert_true(is_unlocked(name.s));
		assert_ok(v4_close(locked[minor]));
	}
	assert_ok(v4_close(&denier));
}

/* The predecessor has the same description until it has gone. */
static void a_lock_ends_with_its_open(void)
{
	struct v4_file *file = locked_file(1, "file");

	server_upgrade(server);
	assert_ok(v4_close(file));
	assert_true(is_unlocked("file"));
}

static void no_call_runs_twice(void)
{
	struct session *session = log_in(1);
	struct v4_file *closed = open4(log_in(0), "closed"), before = *closed;
	struct call *remove3 = call_new(client), *remove4 = call_new(session->client);

	make_file("three", TEXT, 0644);
	make_file("four", TEXT, 0644);
	call_send(v3_start(remove3, V3_REMOVE, &root, "three"));
	assert_ok(v3_get_wcc(remove3, NULL));
	v4_put_fh(v4_sequence(remove4, session, 1, true), handle4(session, ""));
	put_string(v4_op(remove4, OP_REMOVE), "four");
	assert_ok(v4_run(remove4, OP_REMOVE));
	assert_ok(v4_close(closed));

	server_upgrade(server);
	server_upgrade(server);
	call_send(remove3);
	assert_ok(v3_get_wcc(remove3, NULL));
	assert_ok(v4_run(remove4, OP_REMOVE));
	assert_ok(v4_close(&before));
}

static void unstable_writes_need_not_be_sent_again(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct v3_written written, committed;
	uint64_t syncs;

	assert_ok(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, &written));
	server_upgrade(server);
	syncs = server_stat(server, "syncs");
	assert_ok(v3_commit(client, file, &committed));
	assert_int_equal(committed.verifier, written.verifier);
	assert_true(server_stat(server, "syncs") > syncs);
}

/* It matters to a server without privilege, which finds files by their names. */
static void no_export_needs_a_scan(void)
{
	const struct fh *file;

	make_dir("dir", 0755);
	file = make_file("dir/file", TEXT, 0644);
	server_upgrade(server);
	assert_ok(v3_getattr(client, file, NULL));
	assert_int_equal(server_stat(server, "scans"), 0);
}

/* A record of two fragments is cut at each kind of place. */
static void a_call_may_be_half_sent(void)
{
	static const size_t cuts[] = { 2, 4, 9, 20, 22, 24, 31 };
	const size_t first = 16;

	for (size_t i = 0; i < ARRAY_SIZE(cuts); i++) {
		struct call *call = v3_start(call_new(client), V3_GETATTR, &root, NULL);
		uint32_t marks[] = { htonl(first), htonl(1U << 31 | (call->out.len - first)) };
		struct buffer wire = { 0 };

		buffer_append(&wire, &marks[0], sizeof(marks[0]));
		buffer_append(&wire, call->out.data, first);
		buffer_append(&wire, &marks[1], sizeof(marks[1]));
		buffer_append(&wire, call->out.data + first, call->out.len - first);
		call_expect(call);
		client_send_raw(client, wire.data, cuts[i]);
		assert_true(client_flush(client, PATIENCE_MS));
		server_upgrade(server);
		client_send_raw(client, wire.data + cuts[i], wire.len - cuts[i]);
		assert_ok(v3_get_getattr(call, NULL));
		free(wire.data);
	}
}

/* The client reads nothing, so some replies are half sent, and some calls have not begun. */
static void replies_may_be_half_sent(void)
{
	struct slice content = noise(io_max + PIPELINED);
	const struct fh *file = make_file("file", content, 0644);
	struct call *reads[PIPELINED];
	struct v3_data data;

	for (uint32_t i = 0; i < PIPELINED; i++)
		call_send(v3_put_read(reads[i] = call_new(client), file, i, io_max - i % 4));
	assert_true(client_flush(client, PATIENCE_MS));
	server_await_stat(server, "requests", 1, PIPELINED);
	server_upgrade(server);
	server_upgrade(server);
	for (uint32_t i = 0; i < PIPELINED; i++) {
		assert_ok(v3_get_read(reads[i], &data));
		assert_bytes_equal(data.bytes, slice_make(content.data + i, io_max - i % 4));
	}
	assert_int_equal(client->strays, 0);
}

static void a_waiter_is_called_back_on_its_old_connection(void)
{
	struct v4_file *holder = locked_file(0, "file"), *waiter = open4(log_in(1), "file");

	for (int round = 0; round < 2; round++) {
		assert_ok(v4_lock(holder, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		assert_int_equal(v4_lock(waiter, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL), ST_DENIED);
		server_upgrade(server);
		assert_ok(v4_unlock(holder, WHOLE_FILE));
		assert_non_null(v4_await_callback(waiter->session, CB_NOTIFY_LOCK, PATIENCE_MS));
		assert_ok(v4_renew(waiter->session));
	}
}

static void a_copy_ends_early_and_its_client_hears_how_far_it_got(void)
{
	struct session *session = log_in(2);
	struct v4_file *from = open4(session, "from"), *to = open4(session, "to");
	struct stateid copy;
	struct call *call;
	uint64_t copied;

	must(truncate("from", 256 * MiB));
	call = v4_op(v4_begin(session, &from->fh), OP_SAVEFH);
	put_stateid(v4_op(v4_put_fh(call, &to->fh), OP_COPY), &from->stateid);
	put_stateid(call, &to->stateid);
	for (int i = 0; i < 9; i++)
		put_u32(call, 0); /* the whole file, in the background, within this server */
	assert_ok(v4_run(call, OP_COPY));
	assert_true(get_bool(call));
	get_stateid(call, &copy);

	server_upgrade(server);
	call = v4_begin(session, &to->fh);
	put_stateid(v4_op(call, OP_OFFLOAD_STATUS), &copy);
	assert_ok(v4_run(call, OP_OFFLOAD_STATUS));
	copied = get_u64(call);
	assert_true(copied > 0 && copied == (uint64_t)local_stat("to").st_size);
	assert_true(get_bool(call));
	assert_ok(get_u32(call));
	assert_non_null(v4_await_callback(session, CB_OFFLOAD, PATIENCE_MS));
}

static void nlm_locks_shares_and_blocks_stay(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct lockd_lock holder, waiter, sharer, rival;

	peers_reset();
	holder = sharer = lockd_process(ALPHA, file);
	waiter = rival = lockd_process(BETA, file);
	waiter.block = true;
	sharer.access = sharer.deny = rival.access = SHARE_WRITE;
	assert_lockd(LOCK, holder, GRANTED);
	assert_lockd(SHARE, sharer, GRANTED);
	assert_lockd(LOCK, waiter, BLOCKED);

	server_upgrade(server);
	assert_no_grace();
	peers_expect_silence();
	assert_false(is_unlocked("file"));
	assert_lockd(SHARE, rival, DENIED);
	assert_lockd(UNSHARE, sharer, GRANTED);
	assert_lockd(UNLOCK, holder, GRANTED);
	assert_int_equal(peers_await(PROGRAM_NLM, LOCKD_GRANTED).svid, waiter.svid);
	assert_lockd(LOCK, holder, DENIED);
	assert_lockd(UNLOCK, waiter, GRANTED);
	assert_true(is_unlocked("file"));
}

static void kerberos_contexts_stay_with_their_windows(void)
{
	struct call *call = call_new(client);
	struct kerberos *context;

	realm_export_to(ALL_FLAVORS, "");
	context = become_principal("alice", KRB5P);
	assert_ok(v3_getattr(client, &root, NULL));
	server_upgrade(server);
	context->next_sequence--;
	call_send(v3_start(call, V3_GETATTR, &root, NULL));
	assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
	client_reconnect(client);
	FOR_EACH_FLAVOR(flavor)
	{
		client->cred = cred_kerberos(context, flavor);
		assert_ok(v3_getattr(client, &root, NULL));
	}
}

static void state_on_a_withdrawn_export_is_released(void)
{
	struct v4_file *file = locked_file(1, "file");
	pid_t old = server_upgrade(server);

	local_mkdir(server_path(server, "other").s, 0777);
	server_set_exports(server, "$D/other *(rw)\n");
	server_upgrade(server);
	await_end(old);
	assert_true(is_unlocked("file"));
	assert_int_equal(v4_write(file, 0, TEXT), ST_STALE);
	assert_ok(v4_renew(file->session));
}

static void state_stays_under_a_lowered_limit(void)
{
	struct session *session = log_in(1);
	struct v4_file *last = NULL, further = { .create = true };

	for (int i = 0; i <= LOWERED_LIMIT; i++)
		last = open4(session, text("file%d", i).s);
	server_set_settings(server, text("max_client_state = %d;", LOWERED_LIMIT).s);
	server_upgrade(server);
	assert_ok(v4_write(last, 0, TEXT));
	assert_int_equal(v4_open(session, handle4(session, ""), "further", &further), ST_NOSPC);
}

static void a_crash_after_an_upgrade_is_recovered_from(void)
{
	struct v4_file *file = locked_file(1, "file"), again = { .reclaim = true };
	struct session *session = file->session;
	pid_t serving = server_upgrade(server);
	struct text owner = text("%s", session->owner);

	server_kill(server);
	await_end(serving);
	start_again();
	client_reconnect(session->client);
	assert_ok(v4_try_login(session, session->client, 1, owner.s));
	assert_ok(v4_open(session, &file->fh, NULL, &again));
	assert_ok(v4_lock(&again, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(opens_locks_and_removed_files_stay),
	WIRE_TEST(a_lock_ends_with_its_open),
	WIRE_TEST(no_call_runs_twice),
	WIRE_TEST(unstable_writes_need_not_be_sent_again),
	WIRE_TEST(no_export_needs_a_scan),
	WIRE_TEST(a_call_may_be_half_sent),
	WIRE_TEST(replies_may_be_half_sent),
	WIRE_TEST(a_waiter_is_called_back_on_its_old_connection),
	WIRE_TEST(nlm_locks_shares_and_blocks_stay),
	WIRE_TEST(kerberos_contexts_stay_with_their_windows, .many_users = true),
	WIRE_TEST(a_copy_ends_early_and_its_client_hears_how_far_it_got, .defer_ms = 30),
	WIRE_TEST(state_on_a_withdrawn_export_is_released, .fresh = true),
	WIRE_TEST(state_stays_under_a_lowered_limit, .fresh = true),
	WIRE_TEST(a_crash_after_an_upgrade_is_recovered_from, .fresh = true),
};

WIRE_MAIN(tests)
