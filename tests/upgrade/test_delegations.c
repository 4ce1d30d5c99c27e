/*
 * Delegations across `rnfsctl upgrade`.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full guest-newest plain TRANSPORT=tcp
 */
#include "tests/wire/delegated.h"

static int chmod_it(const char *name)
{
	return chmod(name, 0600);
}

static void assert_recalled_by(int (*run)(const char *name), const char *name,
			       const struct delegation *held)
{
	struct local_job *job = local_job_start(run, name);

	v4_await_recall(held);
	assert_false(run == open_for_writing && job->done);
	assert_ok(v4_return_delegation(held));
	assert_int_equal(local_job_finish(job), 0);
}

static void they_stay_and_local_processes_still_recall_them(void)
{
	struct session *session = log_in(2);
	struct delegation *written = hold(session, "written", SHARE_BOTH), dir;
	struct delegation *read = hold(session, "read", SHARE_READ);
	struct delegation *watched = hold(session, "watched", SHARE_READ);
	struct delegation *second = hold_existing(log_in(1), "read", SHARE_READ);

	local_mkdir("dir", 0755);
	assert_true(v4_delegate_directory(session, handle4(session, "dir"), &dir));
	assert_ok(v4_close(&written->file));
	written->file.stateid = written->stateid;
	for (int i = 0; i < 2; i++) {
		assert_ok(v4_write(&written->file, 0, TEXT));
		server_upgrade(server);
	}
	assert_not_called_back(written);
	assert_int_equal(server_stat(server, "delegations"), 5);
	assert_ok(v4_return_delegation(second));

	assert_recalled_by(open_for_writing, "written", written);
	assert_recalled_by(open_for_writing, "read", read);
	assert_recalled_by(chmod_it, "watched", watched);
	assert_recalled_by(chmod_it, "dir", &dir);
	assert_int_equal(server_stat(server, "delegations"), 0);
}

static void a_recall_goes_on_and_its_process_keeps_waiting(void)
{
	struct delegation *held = hold(log_in(2), "f", SHARE_BOTH);
	struct local_job *job = local_job_start(open_for_writing, "f");

	v4_await_recall(held);
	assert_ok(v4_renew(held->file.session));
	server_upgrade(server);
	v4_await_recall(held);
	assert_false(job->done);
	assert_ok(v4_return_delegation(held));
	assert_int_equal(local_job_finish(job), 0);
}

static void other_rules_recall_them_and_a_lost_export_revokes_them(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_BOTH);

	server_set_exports(server, "$D/export *(ro,no_root_squash)\n");
	server_upgrade(server);
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));

	held = hold(session, "g", SHARE_READ);
	local_mkdir("../other", 0755);
	server_set_exports(server, "$D/other *(ro)\n");
	server_upgrade(server);
	server_upgrade(server);
	assert_int_equal(v4_test_stateid(session, &held->stateid), ST_DELEG_REVOKED);
	assert_int_equal(open_for_writing("g"), 0);
}

static const struct wire_test tests[] = {
	WIRE_TEST(they_stay_and_local_processes_still_recall_them),
	WIRE_TEST(a_recall_goes_on_and_its_process_keeps_waiting),
	WIRE_TEST(other_rules_recall_them_and_a_lost_export_revokes_them),
};

WIRE_MAIN(tests)
