/*
 * What Kerberos decides by the time of day. The daemon tolerates little skew, to shorten the wait.
 *
 * Run: cell check host asan
 */
#include "tests/gss/realm.h"

enum {
	SKEW_S = 2
};

static void old_tickets_and_skewed_clocks_are_refused(void)
{
	struct kerberos *late, *lasting;
	struct call *call = call_new(client);
	int64_t deadline = clock_ms() + PATIENCE_MS;

	realm_export_to(ALL_FLAVORS, text("clockskew = %d\n", SKEW_S).s);
	late = ticket_for("alice", SERVICE);
	lasting = context_of("alice");
	become_principal("brief", KRB5I);
	while (call_try(v3_start(call, V3_GETATTR, &root, NULL)) == RPC_SUCCESS) {
		expect(clock_ms() < deadline, "the context outlives its ticket");
		sleep_ms(200);
	}
	assert_int_equal(call->error.re_status, RPC_AUTHERROR);
	assert_int_equal(call->error.re_why, RPCSEC_GSS_CTXPROBLEM);
	assert_int_equal(server_stat(server, "gss_contexts"), 1);
	client->cred = cred_kerberos(lasting, KRB5I);
	assert_ok(v3_getattr(client, &root, NULL));

	/* By now this token looks like one from a client whose clock is behind. */
	assert_int_not_equal(kerberos_establish(late, client), 0);
	assert_true(server_logged(server, "Clock skew too great; the clocks of"));
}

static const struct wire_test tests[] = {
	WIRE_TEST(old_tickets_and_skewed_clocks_are_refused),
};

WIRE_MAIN(tests)
