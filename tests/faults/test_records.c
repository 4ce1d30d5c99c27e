/*
 * Client records: crowds, a state directory that hangs or fills up, and files of earlier releases.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <sodium.h>
#include <sys/mount.h>

#include "rpc/util/xdr.h"
#include "tests/faults/crowd.h"

#define LONG_GRACE  .settings = "lease = 600; grace = 600;", .fresh = true
#define SHORT_GRACE .settings = "lease = 600; grace = 4;", .fresh = true

enum {
	CROWD = 200,
	SYNCS_PER_COMMIT = 2,
	FEW_THREADS = CROWD / 4,
	HASH_SIZE = 16,
};

static struct text state_path(const char *name)
{
	return server_path(server, text("state/%s", name).s);
}

static bool any_client_is_on_record(void)
{
	return local_mentions(state_path("records").s, "client4.");
}

static struct crowd crowd_with_opens(void)
{
	struct crowd crowd = crowd_log_in(CROWD);

	crowd_send_opens(&crowd, make_file("file", TEXT, 0666));
	crowd_await_opens(&crowd);
	return crowd;
}

static void kill_and_start(void)
{
	server_kill(server);
	start_again();
}

/* One commit is under way when the others arrive, and they all share the next. */
static void first_opens_are_parked_and_share_their_syncs(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct crowd crowd = crowd_log_in(CROWD);
	uint64_t parked = server_stat(server, "deferred");

	syncs_start_counting();
	gate_shut(GATE_SYNC);
	crowd_send_opens(&crowd, file);
	server_await_stat(server, "deferred", parked + CROWD, UINT64_MAX);
	assert_in_range(server_stat(server, "threads"), 0, FEW_THREADS);
	gate_open(GATE_SYNC);
	crowd_await_opens(&crowd);
	assert_in_range(syncs_counted(), SYNCS_PER_COMMIT, 2 * SYNCS_PER_COMMIT);

	kill_and_start();
	crowd_reclaim(&crowd);
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
}

static void a_hung_state_directory_delays_only_those_who_need_a_record(void)
{
	struct v4_file *known = open4(log_in(1), "file"), another = { 0 };
	struct v4_file first = { .session = log_in(0), .owner = 1 };
	struct call *open = v4_put_fh(v4_start(call_new(first.session->client), 0), &root);

	/* The second lock puts the file on record for any number of them. */
	assert_ok(v4_lock(known, LOCK_SHARED, WHOLE_FILE, NULL));
	assert_ok(v4_lock(known, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_unlock(known, WHOLE_FILE));
	gate_shut(GATE_SYNC);
	v4_put_open(open, &first, "file");
	rig_send(open);
	gate_await_waiter(GATE_SYNC);

	assert_ok(v3_getattr(client, &known->fh, NULL));
	assert_ok(v4_logout(log_in(1)));
	handle4(log_in(0), "file");
	assert_ok(v4_open(known->session, &known->fh, NULL, &another));
	assert_ok(v4_lock(&another, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_close(&another));
	assert_ok(v4_close(known));
	assert_ok(v4_logout(known->session));

	assert_int_equal(v4_first(open, OP_OPEN), ST_DELAY);
	gate_open(GATE_SYNC);
	assert_ok(v4_open(first.session, &root, "file", &first));
}

static void an_open_that_is_parked_across_an_unexport_is_refused(void)
{
	struct v4_file file = { .session = log_in(0), .owner = 1 };
	struct call *open = v4_put_fh(v4_start(call_new(file.session->client), 0), &root);

	make_file("file", TEXT, 0666);
	gate_shut(GATE_SYNC);
	v4_put_open(open, &file, "file");
	rig_send(open);
	gate_await_waiter(GATE_SYNC);
	use_exports("");
	gate_open(GATE_SYNC);
	assert_int_equal(v4_first(open, OP_OPEN), ST_STALE);
}

static void unmounts_are_parked_and_share_their_syncs(void)
{
	struct crowd crowd = crowd_with_opens();
	uint64_t parked;

	crowd_close(&crowd);
	parked = server_stat(server, "deferred");
	syncs_start_counting();
	gate_shut(GATE_SYNC);
	crowd_send_logouts(&crowd);
	server_await_stat(server, "deferred", parked + CROWD, UINT64_MAX);
	assert_in_range(server_stat(server, "threads"), 0, FEW_THREADS);
	gate_open(GATE_SYNC);
	crowd_await_logouts(&crowd);
	AWAIT(!any_client_is_on_record());
	assert_in_range(syncs_counted(), 1, 2 * SYNCS_PER_COMMIT);
}

/* The first removal can begin a commit before the others have been ordered. */
static void absent_clients_are_forgotten_together(void)
{
	struct crowd crowd = crowd_with_opens();
	struct member *absent = &crowd.members[CROWD - 1];

	kill_and_start();
	syncs_start_counting();
	crowd.count = CROWD / 2;
	crowd_reclaim(&crowd);
	assert_int_equal(syncs_counted(), 0);
	gate_shut(GATE_SYNC);
	gate_await_waiter(GATE_SYNC);
	assert_int_equal(
		v4_open(log_in(1), &root, "file", &(struct v4_file){ .deny = SHARE_WRITE }),
		ST_GRACE);
	gate_open(GATE_SYNC);
	AWAIT(server_logged(server, "grace period has ended"));
	assert_in_range(syncs_counted(), SYNCS_PER_COMMIT, 2 * SYNCS_PER_COMMIT);

	kill_and_start();
	client_reconnect(absent->session.client);
	assert_ok(v4_try_login(&absent->session, absent->session.client, 1,
			       text("%s", absent->session.owner).s));
	absent->file.reclaim = true;
	assert_int_equal(v4_open(&absent->session, &absent->file.fh, NULL, &absent->file),
			 ST_RECLAIM_BAD);
	crowd_reclaim(&crowd);
}

/* Writes the file in which earlier releases kept an NFSv4.1 client, and returns its path. */
static struct text write_old_record(const char *owner)
{
	uint8_t file[256], hash[HASH_SIZE];
	struct xdr_out out = xdr_out_make(file, sizeof(file) - HASH_SIZE);
	struct text key = text("\1%s", owner), path;
	char hex[2 * HASH_SIZE + 1];

	xdr_put_fixed(&out, "rnfsdsta", 8);
	xdr_put_u32(&out, 1); /* the format */
	xdr_put_u64(&out, 1); /* the verifier */
	xdr_put_string(&out, key.s);
	crypto_generichash_blake2b(file + out.len, HASH_SIZE, file, out.len, NULL, 0);
	crypto_generichash_blake2b(hash, HASH_SIZE, (uint8_t *)key.s, strlen(key.s), NULL, 0);
	path = state_path(text("client4.%s", sodium_bin2hex(hex, sizeof(hex), hash, HASH_SIZE)).s);
	local_write(path.s, slice_make(file, out.len + HASH_SIZE), 0600);
	return path;
}

static uint32_t reclaim_as(const char *owner, const struct fh *fh)
{
	struct session *session = test_memory(sizeof(*session));

	assert_ok(v4_try_login(session, connect_another(), 1, owner));
	return v4_open(session, fh, NULL, &(struct v4_file){ .reclaim = true });
}

static void records_of_an_earlier_release_are_taken_over(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct text old;

	server_stop(server);
	write_old_record("prompt");
	old = write_old_record("slow");
	start_again();
	assert_false(local_exists(old.s));
	assert_ok(reclaim_as("prompt", file));
	/* They name no files, so every open waits. */
	assert_int_equal(v4_open(log_in(1), &root, "new", &(struct v4_file){ .create = true }),
			 ST_GRACE);
	assert_int_equal(reclaim_as("unknown", file), ST_RECLAIM_BAD);

	/* A crash can come after the new file is stable, and before all the old ones are gone. */
	server_kill(server);
	old = write_old_record("prompt");
	start_again();
	assert_false(local_exists(old.s));
	assert_ok(reclaim_as("slow", file));
	assert_ok(reclaim_as("prompt", file));
}

static void a_crash_during_a_commit_loses_no_record(void)
{
	struct v4_file *known = open4(log_in(1), "file");
	struct crowd crowd = crowd_log_in(1);

	gate_shut(GATE_SYNC);
	crowd_send_opens(&crowd, &known->fh);
	gate_await_waiter(GATE_SYNC);
	server_kill(server);
	gate_open(GATE_SYNC);
	start_again();
	assert_ok(reclaim_as(known->session->owner, &known->fh));
}

static void grace_ends_on_a_full_disk(void)
{
	struct text state = rig_mount_point(), filler = text("%s/filler", state.s);
	int fd;

	must(mount("tmpfs", state.s, "tmpfs", 0, "size=64k"));
	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	must(symlink(state.s, server_path(server, "state").s));
	start_again();
	open4(log_in(1), "file");
	server_kill(server);

	fd = (int)must(open(filler.s, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	while (write(fd, filler.s, sizeof(filler.s)) > 0)
		continue;
	close(fd);
	start_again();
	AWAIT(server_logged(server, "grace period has ended"));
	assert_false(any_client_is_on_record());
}

static void assert_grace_after_restart(const char *settings, unsigned int seconds)
{
	server_set_settings(server, settings);
	kill_and_start();
	assert_true(server_logged(server, text("for up to %u s", seconds).s));
}

static void grace_is_as_long_as_the_previous_lease(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	struct session *session = test_memory(sizeof(*session));

	assert_grace_after_restart("lease = 20;", 300);
	assert_grace_after_restart("lease = 20;",
				   300); /* the client has yet to hear of that lease */
	assert_grace_after_restart("lease = 20; grace = 100;", 100);
	assert_true(server_logged(server, "grace is shorter"));

	assert_ok(v4_try_login(session, connect_another(), 1, file->session->owner));
	assert_ok(v4_reclaim_complete(session));
	open4(session, "file");
	assert_grace_after_restart("lease = 20;", 90);
}

static const struct wire_test tests[] = {
	WIRE_TEST(first_opens_are_parked_and_share_their_syncs, LONG_GRACE),
	WIRE_TEST(a_hung_state_directory_delays_only_those_who_need_a_record, LONG_GRACE),
	WIRE_TEST(an_open_that_is_parked_across_an_unexport_is_refused, LONG_GRACE),
	WIRE_TEST(unmounts_are_parked_and_share_their_syncs, LONG_GRACE),
	WIRE_TEST(absent_clients_are_forgotten_together, SHORT_GRACE),
	WIRE_TEST(records_of_an_earlier_release_are_taken_over, LONG_GRACE),
	WIRE_TEST(a_crash_during_a_commit_loses_no_record, LONG_GRACE),
	WIRE_TEST(grace_ends_on_a_full_disk, .settings = "grace = 1;", .fresh = true),
	WIRE_TEST(grace_is_as_long_as_the_previous_lease, .settings = "lease = 300;",
		  .fresh = true),
};

FAULTS_MAIN(tests)
