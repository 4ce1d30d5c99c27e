/*
 * Holders of delegations that ignore a recall, lose their backchannel or die; and restarts.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include "tests/wire/delegated.h"

#define SHORT_LEASE .settings = "lease = 3;", .fresh = true

static uint32_t status_flags(struct session *session)
{
	assert_ok(v4_renew(session));
	return call_scratch(session->client)->compound.status_flags;
}

static void await_while_renewing(struct session *session, struct local_job *job)
{
	for (int waited = 0; !job->done && waited < PATIENCE_MS; waited += 50) {
		assert_ok(v4_renew(session));
		sleep_ms(50);
	}
	assert_int_equal(local_job_finish(job), 0);
}

static void a_client_that_ignores_a_recall_loses_the_file_and_is_told(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_BOTH);
	struct delegation *kept = hold(session, "g", SHARE_READ);
	struct local_job *job = local_job_start(open_for_writing, "f");
	struct v4_file late = held->file;

	v4_await_recall(held);
	await_while_renewing(session, job);
	assert_int_equal(server_stat(server, "delegation_revocations"), 1);
	assert_int_equal(status_flags(session), STATUS_STATE_REVOKED);
	assert_int_equal(v4_test_stateid(session, &held->stateid), ST_DELEG_REVOKED);
	assert_ok(v4_test_stateid(session, &kept->stateid));
	v4_await_recall(kept);

	late.stateid = held->stateid;
	assert_int_equal(v4_write(&late, 0, TEXT), ST_DELEG_REVOKED);
	assert_int_equal(v4_claim_open(held, &(struct v4_file){ 0 }), ST_DELEG_REVOKED);
	assert_int_equal(v4_return_delegation(held), ST_DELEG_REVOKED);
	assert_ok(v4_free_stateid(session, &held->stateid));
	assert_int_equal(status_flags(session), 0);
	assert_int_equal(v4_test_stateid(session, &held->stateid), ST_BAD_STATEID);
	assert_ok(v4_return_delegation(kept));
}

static void a_write_delegation_is_recalled_when_it_is_a_lease_old(void)
{
	struct session *session = log_in(2);
	struct delegation *kept = hold(session, "r", SHARE_READ);
	struct delegation *held = hold(session, "w", SHARE_BOTH);

	for (int waited = 0; !server_stat(server, "delegation_recalls") && waited < PATIENCE_MS;
	     waited += 100) {
		assert_ok(v4_renew(session));
		sleep_ms(100);
	}
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));
	assert_not_called_back(kept);
}

static void a_recall_waits_for_a_new_backchannel(void)
{
	struct session *session = log_in(1);
	struct delegation *held = hold(session, "f", SHARE_READ), other = { 0 };
	struct local_job *job;

	client_disconnect(session->client);
	client_reconnect(session->client);
	for (int waited = 0; !status_flags(session) && waited < PATIENCE_MS; waited += 10)
		sleep_ms(10);
	other.file.create = true;
	assert_ok(v4_open_delegated(session, handle4(session, ""), "g", &other));
	assert_int_equal(other.type, NO_DELEGATION);

	job = local_job_start(open_for_writing, "f");
	server_await_stat(server, "delegation_recalls", 1, 1);
	assert_ok(v4_bind(session));
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));
	assert_int_equal(local_job_finish(job), 0);
}

static void a_dead_client_holds_others_up_for_a_lease_and_cannot_reclaim(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_BOTH);
	uint32_t status;

	assert_ok(v4_close(&held->file));
	assert_ok(v4_close(&hold(session, "g", SHARE_READ)->file));
	client_disconnect(session->client);
	do
		status = v3_write(client, handle("f"), 0, TEXT, WRITE_FILE_SYNC, NULL);
	while (status == ST_DELAY);
	assert_ok(status);
	server_await_stat(server, "delegations", 0, 0);

	server_kill(server);
	start_again();
	assert_ok(v4_try_login(session, connect_another(), 2, session->owner));
	held->file.reclaim = true;
	status = v4_open_delegated(session, &held->file.fh, NULL, held);
	assert_true(status != ST_OK || held->type == NO_DELEGATION);
}

static void a_client_that_is_evicted_during_a_recall_leaves_nothing_behind(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_BOTH);
	struct local_job *job;

	hold(session, "g", SHARE_READ);
	job = local_job_start(open_for_writing, "f");
	v4_receive_callback(held, CB_RECALL);
	json_decref(
		server_command(server, text("evict nfs4-%016jx", (uintmax_t)session->clientid).s));
	assert_int_equal(local_job_finish(job), 0);
	assert_int_equal(open_for_writing("g"), 0);
	assert_int_equal(server_stat(server, "delegations"), 0);
	assert_int_equal(server_stat(server, "delegation_revocations"), 0);
}

static void a_delegation_that_the_client_disowns_goes_without_a_trace(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_READ);
	struct local_job *job = local_job_start(open_for_writing, "f");

	for (int i = 0; i < 3; i++) {
		struct delegation_callback callback = v4_receive_callback(held, CB_RECALL);

		v4_begin_answer(held, &callback, ST_BADHANDLE);
		v4_send_answer(&callback);
	}
	assert_int_equal(local_job_finish(job), 0);
	assert_int_equal(status_flags(session), 0);
}

static void a_reclaimed_delegation_lets_its_opens_and_locks_be_made_known(void)
{
	struct session *session = log_in(2);
	struct delegation *held = hold(session, "f", SHARE_BOTH);
	struct v4_file cached = { 0 };

	assert_ok(v4_lock(open4(log_in(2), "keeps-grace-going"), LOCK_SHARED, WHOLE_FILE, NULL));
	server_kill(server);
	start_again();
	assert_ok(v4_try_login(session, connect_another(), 2, session->owner));
	held->file.reclaim = true;
	assert_ok(v4_open_delegated(session, &held->file.fh, NULL, held));
	assert_true(held->type == WRITE_DELEGATION && held->recalled);
	assert_ok(v4_reclaim_complete(session));
	assert_ok(v4_claim_open(held, &cached));
	assert_ok(v4_lock(&cached, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_return_delegation(held));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_client_that_ignores_a_recall_loses_the_file_and_is_told, SHORT_LEASE),
	WIRE_TEST(a_dead_client_holds_others_up_for_a_lease_and_cannot_reclaim, SHORT_LEASE),
	WIRE_TEST(a_write_delegation_is_recalled_when_it_is_a_lease_old, SHORT_LEASE),
	WIRE_TEST(a_recall_waits_for_a_new_backchannel, .fresh = true),
	WIRE_TEST(a_client_that_is_evicted_during_a_recall_leaves_nothing_behind, .fresh = true),
	WIRE_TEST(a_delegation_that_the_client_disowns_goes_without_a_trace, .fresh = true),
	WIRE_TEST(a_reclaimed_delegation_lets_its_opens_and_locks_be_made_known, .fresh = true),
};

WIRE_MAIN(tests)
