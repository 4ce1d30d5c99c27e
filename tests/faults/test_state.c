/*
 * A state directory that is full, read-only or damaged, and the end of a grace period.
 *
 * Run: cell check host asan
 */
#include <glob.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/faults/rig.h"
#include "tests/side/nlm.h"

#define SHORT_GRACE .settings = "lease = 600; grace = 3;", .fresh = true

static struct text state;

/* Moves the state directory to a small file system of its own. */
static void isolate_state(void)
{
	state = rig_mount_point();
	must(mount("tmpfs", state.s, "tmpfs", 0, "size=64k"));
	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	must(symlink(state.s, server_path(server, "state").s));
	start_again();
	root = server_mount(server, "export");
}

static void set_read_only(bool read_only)
{
	must(mount(NULL, state.s, NULL, MS_REMOUNT | (read_only ? MS_RDONLY : 0), NULL));
}

static struct text state_file(const char *pattern)
{
	glob_t found = { 0 };
	struct text path;

	glob(text("%s/%s", state.s, pattern).s, 0, NULL, &found);
	path = text("%s", found.gl_pathc ? found.gl_pathv[0] : "");
	globfree(&found);
	return path;
}

static bool is_on_record(const char *prefix)
{
	return local_mentions(state_file("records").s, prefix);
}

static struct v4_file *locked_file(void)
{
	struct v4_file *file = open4(log_in(1), "file");

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

static struct lockd_lock lockd_holder(const char *name)
{
	struct lockd_lock lock = lockd_process(ALPHA, make_file(name, TEXT, 0666));

	assert_lockd(LOCK, lock, GRANTED);
	return lock;
}

static void log_in_again(struct session *session)
{
	client_reconnect(session->client);
	assert_ok(v4_try_login(session, session->client, 1, text("%s", session->owner).s));
}

/* Runs a program of the build with its output in "said", and returns its exit status. */
static int run_program(const char *command)
{
	struct text line = text("cd %s && %s/%s >said 2>&1", server->dir, server->build, command);
	int status;

	must(waitpid(local_start((const char *[]){ "timeout", "60", "sh", "-c", line.s, NULL }),
		     &status, 0));
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool said(const char *phrase)
{
	return local_mentions(server_path(server, "said").s, phrase);
}

static void nothing_is_granted_that_cannot_be_recorded(void)
{
	struct v4_file *old, opening = { .create = true };
	struct text filler;
	struct session *new;
	struct lockd_lock lock;
	int fd;

	isolate_state();
	old = open4(log_in(1), "old");
	new = log_in(1);
	lock = lockd_process(BETA, handle("old"));
	filler = text("%s/filler", state.s);
	fd = must(open(filler.s, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	while (write(fd, filler.s, sizeof(filler.s)) > 0)
		continue;
	close(fd);

	assert_int_equal(v4_open(new, &root, "new", &opening), ST_NOSPC);
	assert_false(local_exists("new"));
	assert_lockd(LOCK, lock, NOLOCKS);
	assert_true(server_logged(server, "No space left"));
	assert_string_equal(state_file("new.*").s, "");
	open4(old->session, "those on record go on");
	assert_ok(v3_mkdir(client, &root, "and so does version 3", NULL, NULL));

	must(unlink(filler.s));
	assert_ok(v4_open(new, &root, "new", &opening));
	assert_lockd(LOCK, lock, GRANTED);
}

static void a_silent_client_keeps_its_locks_while_its_record_stays(void)
{
	struct v4_file *rival;

	isolate_state();
	locked_file();
	rival = open4(log_in(1), "file");
	set_read_only(true);
	AWAIT(v4_lock(rival, LOCK_EXCLUSIVE, WHOLE_FILE, NULL) != ST_DENIED ||
	      server_logged(server, "cannot write"));
	assert_int_equal(v4_lock(rival, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_DENIED);
	set_read_only(false);
	assert_ok(v4_lock(rival, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static void nobody_is_evicted_while_its_record_stays(void)
{
	struct text evict = text("rnfsctl evict %s", host_address(ALPHA));
	struct lockd_lock rivals[2];

	isolate_state();
	rivals[0] = lockd_process(BETA, &locked_file()->fh);
	rivals[1] = lockd_process(BETA, lockd_holder("other").fh);
	set_read_only(true);
	assert_int_equal(run_program(evict.s), 1);
	assert_true(said("state directory"));
	assert_lockd(TEST, rivals[0], DENIED);
	assert_lockd(TEST, rivals[1], DENIED);

	set_read_only(false);
	assert_int_equal(run_program(evict.s), 0);
	assert_lockd(LOCK, rivals[0], GRANTED);
	assert_lockd(LOCK, rivals[1], GRANTED);
}

/* The only client on record does not come back, and its record's name has @prefix. */
static void outstay_grace(const char *prefix)
{
	struct lockd_lock rival;

	server_kill(server);
	start_again();
	set_read_only(true);
	rival = lockd_process(BETA, handle("file"));
	AWAIT(server_logged(server, "grace period goes on") ||
	      server_logged(server, "grace period has ended"));
	assert_lockd(TEST, rival, GRACE);

	set_read_only(false);
	AWAIT(lockd_run(LOCKD_TEST, rival) == LCK_GRANTED);
	assert_false(is_on_record(prefix));
}

static void grace_lasts_until_an_absent_nfs4_client_is_forgotten(void)
{
	isolate_state();
	locked_file();
	outstay_grace("client4.");
}

static void grace_lasts_until_an_absent_nlm_client_is_forgotten(void)
{
	isolate_state();
	lockd_holder("file");
	outstay_grace("nlm.");
}

static void a_reclaim_that_outlasts_grace_is_refused(void)
{
	struct session *session = log_in(1);
	struct v4_file file = { 0 };
	struct call *open;
	struct fh top;

	state = server_path(server, "state");
	mount_here("gatefs", "slow", NULL);
	use_exports("$D/export *(rw,no_root_squash)\n$D/export/slow *(rw,no_root_squash,fsid=7)\n");
	top = server_mount(server, "export/slow");
	assert_ok(v4_open(session, &top, "file", &file));
	server_kill(server);
	start_again();
	log_in_again(session);

	file.reclaim = true;
	open = v4_put_fh(v4_sequence(call_new(session->client), session, 1, false), &file.fh);
	v4_put_open(open, &file, NULL);
	gate_shut(GATE_OPEN);
	rig_send(open);
	gate_await_waiter(GATE_OPEN);
	AWAIT(server_logged(server, "grace period has ended"));
	gate_open(GATE_OPEN);
	assert_int_equal(v4_first(open, OP_OPEN), ST_NO_GRACE);
	assert_false(is_on_record("client4."));
}

static void assert_start_refused(const char *path, struct slice content)
{
	local_write(path, content, 0600);
	assert_int_equal(
		run_program("rnfsd --config rnfsd.conf --exports exports --state-dir state"), 1);
	assert_true(said(text("%s is damaged", basename(path)).s));
	assert_true(local_holds(path, content));
}

static void a_damaged_file_is_named_and_left_alone(void)
{
	static const char *const patterns[] = { "identity", "records", "nsm*" };

	isolate_state();
	locked_file();
	lockd_holder("other");
	server_restart(server); /* which tells NLM clients of a new state, and so records one */
	server_stop(server);
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		struct text path = state_file(patterns[i]);
		struct buffer good = local_read(path.s);

		assert_start_refused(path.s, bytes_of(""));
		assert_start_refused(path.s, slice_make(good.data, good.len - 1));
		good.data[good.len / 2] ^= 1;
		assert_start_refused(path.s, slice_make(good.data, good.len));
		good.data[good.len / 2] ^= 1;
		local_write(path.s, slice_make(good.data, good.len), 0600);
		free(good.data);
	}
	start_again();
	assert_ok(v3_getattr(client, &root, NULL));
}

/* The daemon before may have been killed between a rename and its sync. */
static void what_is_found_at_start_is_made_stable(void)
{
	server_kill(server);
	rig_fail_next_sync();
	assert_int_equal(
		run_program("rnfsd --config rnfsd.conf --exports exports --state-dir state"), 1);
	assert_true(said("cannot sync"));
}

static const struct wire_test tests[] = {
	WIRE_TEST(nothing_is_granted_that_cannot_be_recorded, .fresh = true),
	WIRE_TEST(a_silent_client_keeps_its_locks_while_its_record_stays, .settings = "lease = 2;",
		  .fresh = true),
	WIRE_TEST(nobody_is_evicted_while_its_record_stays, .fresh = true),
	WIRE_TEST(grace_lasts_until_an_absent_nfs4_client_is_forgotten, SHORT_GRACE),
	WIRE_TEST(grace_lasts_until_an_absent_nlm_client_is_forgotten, SHORT_GRACE),
	WIRE_TEST(a_reclaim_that_outlasts_grace_is_refused, SHORT_GRACE),
	WIRE_TEST(a_damaged_file_is_named_and_left_alone, .fresh = true),
	WIRE_TEST(what_is_found_at_start_is_made_stable, .fresh = true),
};

FAULTS_MAIN(tests)
