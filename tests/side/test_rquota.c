/*
 * Who may ask RQUOTA what, also under FORCE_DEFER. The scratch file system keeps no quotas, so one
 * who may ask is told that; test_two_hosts.sh has the figures.
 *
 * Run: cell check host asan
 * Run: cell check host asan FORCE_DEFER=1
 */
#include "tests/harness/harness.h"

enum {
	PROGRAM_RQUOTA = 100011,
	NO_QUOTA = 2,
	NOT_PERMITTED = 3,
};

enum question {
	V1_USER,
	V2_USER,
	V2_GROUP
};

static uint32_t ask(const char *path, enum question question, uint32_t id)
{
	struct call *call =
		call_start(call_scratch(client), PROGRAM_RQUOTA, question == V1_USER ? 1 : 2, 1);
	uint32_t status;

	put_string(call, server_path(server, path).s);
	if (question != V1_USER)
		put_u32(call, question == V2_GROUP);
	put_u32(call, id);
	status = get_u32(call_run(call));
	get_end(call);
	return status;
}

static void users_ask_only_about_themselves(void)
{
	become(ALICE);
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	for (enum question question = V1_USER; question <= V2_GROUP; question++) {
		assert_int_equal(ask("export", question, ALICE), NO_QUOTA);
		assert_int_equal(ask("export", question, BOB), NOT_PERMITTED);
	}
	assert_int_equal(ask("export", V2_GROUP, FIRST_GROUP), NO_QUOTA);
	assert_int_equal(ask("export", V2_USER, FIRST_GROUP), NOT_PERMITTED);
}

static void root_asks_about_anyone_unless_squashed(void)
{
	assert_int_equal(ask("export", V2_USER, BOB), NO_QUOTA);
	export_to("*(rw)");
	assert_int_equal(ask("export", V2_USER, BOB), NOT_PERMITTED);
}

static void unreserved_port_is_no_proof_of_root(void)
{
	struct client_options options = server_nfs_options(server);

	options.unreserved = true;
	client = connect_with(options);
	assert_int_equal(ask("export", V2_USER, BOB), NOT_PERMITTED);
	become(BOB);
	assert_int_equal(ask("export", V2_USER, BOB), NO_QUOTA);
}

static void secure_demands_a_reserved_port(void)
{
	struct client_options options = server_nfs_options(server);

	options.unreserved = true;
	client = connect_with(options);
	become(BOB);
	assert_int_equal(ask("export", V2_USER, BOB), NOT_PERMITTED);
	export_to("*(insecure)");
	assert_int_equal(ask("export", V2_USER, BOB), NO_QUOTA);
}

static void the_export_must_admit_the_caller(void)
{
	assert_int_equal(ask("state", V2_USER, 0), NOT_PERMITTED);
	assert_int_equal(ask("export/../state", V2_USER, 0), NOT_PERMITTED);
	export_to("127.0.0.1(rw,no_root_squash)");
	client = connect_from(ALPHA);
	assert_int_equal(ask("export", V2_USER, 0), NOT_PERMITTED);
}

static const struct wire_test tests[] = {
	WIRE_TEST(users_ask_only_about_themselves),
	WIRE_TEST(root_asks_about_anyone_unless_squashed),
	WIRE_TEST(secure_demands_a_reserved_port),
	WIRE_TEST(unreserved_port_is_no_proof_of_root, .settings = "insecure_quota = true;"),
	WIRE_TEST(the_export_must_admit_the_caller),
};

WIRE_MAIN(tests)
