/*
 * NFSv4 COMPOUNDs run each operation once, however they wait and however often they are sent.
 *
 * Run: wire_cells tcp
 */
#include "tests/harness/harness.h"

#define PARK_TWICE .defer_ms = 2, .settings = "testing = { defer_times = 2; };"
#define PATIENT	   .settings = "upcall_timeout_ms = 600000;"

/* CREATE fails if it runs again. It saves the parent. Only slot 0's replies need not be cached. */
static struct call *start_mkdir(struct session *session, uint32_t slot, const char *name)
{
	const struct fh *dir = handle4(session, "");
	struct call *call = v4_sequence(call_new(session->client), session, slot, slot != 0);

	v4_put_mkdir(v4_op(v4_put_fh(call, dir), OP_SAVEFH), name);
	return call;
}

static void get_mkdir(struct call *call)
{
	assert_ok(v4_first(call, OP_CREATE));
	get_change_info(call);
	get_bitmap(call);
}

static void put_chown(struct call *call, const char *owner)
{
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), NULL);
	begun = put_attrs_begin(call, ATTR(OWNER));
	put_string(call, owner);
	put_attrs_end(call, begun);
}

static void get_chown(struct call *call)
{
	assert_ok(v4_next(call, OP_SETATTR));
	assert_int_equal(get_bitmap(call), ATTR(OWNER));
}

/* Sends a CREATE, and a SETATTR that waits for the name service; returns once it does. */
static struct call *park_after_mkdir(struct session *session, const char *name, const char *user)
{
	struct call *call = start_mkdir(session, 1, name);

	put_chown(call, text("%s@lab.test", user).s);
	v4_op(v4_op(call, OP_RESTOREFH), OP_GETFH);
	gate_shut(GATE_NAMES);
	call_send(call);
	assert_true(client_flush(session->client, PATIENCE_MS));
	gate_await_waiter(GATE_NAMES);
	assert_int_equal(local_stat(name).st_uid, 0);
	return call;
}

static void assert_resumed(struct session *session, struct call *call, const char *name, uid_t uid)
{
	struct fh saved;

	get_mkdir(call);
	get_chown(call);
	assert_ok(v4_next(call, OP_GETFH));
	get_fh(call, &saved);
	get_end(call);
	assert_true(fh_equal(&saved, handle4(session, "")));
	assert_int_equal(local_stat(name).st_uid, uid);
}

static void an_idmap_upcall_resumes_at_its_operation(void)
{
	static const char *const users[] = { "alice", "bob" };

	for (uint32_t minor = 0; minor < 2; minor++) {
		struct session *session = log_in(minor);
		struct call *call = park_after_mkdir(session, users[minor], users[minor]);

		handle4(session, users[minor]); /* the connection is still served */
		assert_int_equal(call_wait(call, 0), RPC_TIMEDOUT);
		gate_open(GATE_NAMES);
		assert_resumed(session, call, users[minor], ALICE + minor);
	}
}

static void a_slot_that_is_parked_survives_a_reconnect(void)
{
	struct session *session = log_in(1);
	struct call *call = park_after_mkdir(session, "dir", "carol");

	client_reconnect(session->client);
	assert_int_equal(v4_run(call, OP_SEQUENCE), ST_DELAY);
	gate_open(GATE_NAMES);
	server_await_stat(server, "requests", 0, 0);
	call_send(call);
	assert_resumed(session, call, "dir", CAROL);
	assert_ok(v4_run(v4_sequence(call, session, 1, false), OP_SEQUENCE));
}

static void forced_parking_repeats_nothing(void)
{
	struct slice content = noise(100001);

	for (uint32_t minor = 0; minor <= 2; minor++) {
		struct session *session = log_in(minor);
		struct v4_file *file = open4(session, "file");
		struct call *call = start_mkdir(session, 0, "dir");
		uint64_t deferred = server_stat(server, "deferred");

		put_string(v4_op(v4_op(call, OP_RESTOREFH), OP_REMOVE), "dir");
		memcpy(v4_put_write(v4_put_fh(call, &file->fh), &file->stateid, 0, content.len,
				    WRITE_UNSTABLE),
		       content.data, content.len);
		v4_put_read(call, &file->stateid, 0, content.len);
		call_send(call);

		get_mkdir(call);
		assert_ok(v4_next(call, OP_REMOVE));
		get_change_info(call);
		assert_ok(v4_next(call, OP_WRITE));
		assert_int_equal(get_u32(call), content.len);
		get_fixed(call, 12);
		assert_ok(v4_next(call, OP_READ));
		assert_true(get_bool(call));
		assert_bytes_equal(get_payload(call), content);
		get_end(call);
		assert_true(server_stat(server, "deferred") >= deferred + 2);
		assert_ok(v4_close(file));
		must(unlink("file"));
	}
}

/* By its slot from minor version 1 on, and by the reply cache before. */
static void a_repeated_compound_runs_once(void)
{
	for (uint32_t minor = 0; minor <= 2; minor++) {
		struct session *session = log_in(minor);
		struct call *call = call_run(start_mkdir(session, 3, "dir"));
		struct slice first = slice_make(test_memory(call->in.len), call->in.len);

		memcpy((void *)first.data, call->in.data, first.len);
		must(rmdir("dir"));
		for (int i = 0; i < 3; i++) {
			client_reconnect(session->client);
			call_run(call);
			assert_bytes_equal(slice_make(call->in.data, call->in.len), first);
		}
		get_mkdir(call);
		assert_false(local_exists("dir"));
	}
}

static void a_slot_knows_a_retry_under_a_new_xid(void)
{
	struct session *session = log_in(1);

	get_mkdir(call_run(start_mkdir(session, 2, "dir")));
	must(rmdir("dir"));
	client_reconnect(session->client);
	session->sequence[2]--;
	get_mkdir(call_run(start_mkdir(session, 2, "dir")));
	assert_false(local_exists("dir"));

	session->sequence[2]++;
	assert_int_equal(v4_run(start_mkdir(session, 2, "dir"), OP_CREATE), ST_SEQ_MISORDERED);
	assert_false(local_exists("dir"));
}

static void an_uncached_retry_does_not_run_either(void)
{
	struct session *session = log_in(1);
	struct call *call = start_mkdir(session, 0, "dir");
	uint32_t status;

	assert_ok(v4_run(call, OP_CREATE));
	must(rmdir("dir"));
	client_reconnect(session->client);
	status = v4_run(call, OP_CREATE);
	assert_true(status == ST_OK || status == ST_RETRY_UNCACHED_REP);
	assert_false(local_exists("dir"));
}

/* One of these lengths ends each result just where the reply's first buffer does. */
static void a_result_of_any_length_leaves_room_for_the_next(void)
{
	struct session *session = log_in(1);
	const struct fh *dir = handle4(session, "");
	char target[800] = "";

	for (size_t len = 600; len < sizeof(target); len += 4) {
		struct call *call = v4_begin(session, dir);

		must(symlink(memset(target, 'x', len), "link"));
		put_string(v4_op(call, OP_LOOKUP), "link");
		assert_ok(v4_run(v4_op(v4_op(call, OP_READLINK), OP_GETFH), OP_READLINK));
		assert_bytes_equal(get_opaque(call), bytes_of(target));
		assert_ok(v4_next(call, OP_GETFH));
		must(unlink("link"));
	}
}

static void a_file_is_not_copied_onto_itself(void)
{
	struct v4_file *file = open4(log_in(2), "file");
	struct call *call;

	assert_ok(v4_write(file, 0, TEXT));
	call = v4_op(v4_op(v4_begin(file->session, &file->fh), OP_SAVEFH), OP_COPY);
	put_stateid(call, &file->stateid);
	put_stateid(call, &file->stateid);
	put_u64(call, 0);
	put_u64(call, TEXT.len);
	put_u64(call, TEXT.len);
	put_u32(call, true); /* consecutive, synchronous, and from no other server */
	put_u32(call, true);
	put_u32(call, 0);
	assert_int_equal(v4_run(call, OP_COPY), ST_INVAL);
	assert_int_equal(local_stat("file").st_size, TEXT.len);
}

static void a_listing_of_many_owners_waits_only_so_often(void)
{
	enum {
		OWNERS = 100,
		MOST_WAITS = 40
	};
	struct session *session = log_in(1);
	const struct fh *dir = handle4(session, "");
	unsigned int listed = 0;
	uint64_t cookie = 0;

	for (unsigned int i = 0; i < OWNERS; i++) {
		local_write(text("%u", i).s, TEXT, 0644);
		must(chown(text("%u", i).s, STRANGER + i, 0));
	}
	for (bool eof = false; !eof;) {
		uint64_t deferred = server_stat(server, "deferred");
		struct call *call = v4_begin(session, dir);

		v4_put_readdir(call, cookie, 32 * KiB, ATTR(OWNER));
		assert_ok(v4_run(call, OP_READDIR));
		for (get_u64(call); get_bool(call); listed++) {
			cookie = get_u64(call);
			get_opaque(call);
			get_fixed(call, get_attrs_begin(call, ATTR(OWNER)));
		}
		eof = get_bool(call);
		assert_in_range(server_stat(server, "deferred") - deferred, 0, MOST_WAITS);
	}
	assert_int_equal(listed, OWNERS);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_repeated_compound_runs_once, PATIENT),
	WIRE_TEST(a_slot_knows_a_retry_under_a_new_xid, PATIENT),
	WIRE_TEST(an_uncached_retry_does_not_run_either, PATIENT),
	WIRE_TEST(an_idmap_upcall_resumes_at_its_operation, PATIENT),
	WIRE_TEST(a_slot_that_is_parked_survives_a_reconnect, PATIENT),
	WIRE_TEST(forced_parking_repeats_nothing, PARK_TWICE),
	WIRE_TEST(a_result_of_any_length_leaves_room_for_the_next),
	WIRE_TEST(a_file_is_not_copied_onto_itself),
	WIRE_TEST(a_listing_of_many_owners_waits_only_so_often, .settings = "owner_names = true;",
		  .many_users = true),
};

WIRE_MAIN(tests)
