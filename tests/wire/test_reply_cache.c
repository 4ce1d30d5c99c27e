/*
 * Calls that look alike to the reply cache, as those of two clients behind one address can.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host asan TRANSPORT=udp FORCE_DEFER=1
 */
#include "tests/harness/harness.h"

static void writes_that_differ_in_any_one_byte_both_run(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct client *clients[] = { client, connect_another() };
	struct slice data = noise(io_max);
	uint32_t xid = client->next_xid;
	uint64_t state = 1;

	for (unsigned int round = 0; round < 16; round++) {
		struct client *sender = clients[round % 2];
		uint32_t at = io_max - 1;

		if (round > 1)
			random_fill(&state, &at, sizeof(at));
		((uint8_t *)data.data)[at % io_max]++;
		sender->next_xid = xid;
		assert_ok(v3_write(sender, file, 0, data, WRITE_UNSTABLE, NULL));
		assert_true(local_holds("file", data));
	}
}

static void a_repeated_write_does_not_undo_a_later_one(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct slice first = noise(io_max), second = noise(io_max);
	struct client *again = connect_another();

	again->next_xid = client->next_xid;
	assert_ok(v3_write(client, file, 0, first, WRITE_UNSTABLE, NULL));
	assert_ok(v3_write(client, file, 0, second, WRITE_UNSTABLE, NULL));
	assert_ok(v3_write(again, file, 0, first, WRITE_UNSTABLE, NULL));
	assert_true(local_holds("file", second));
}

static void a_call_with_other_groups_is_no_repeat(void)
{
	const struct fh *dir = make_dir("dir", 0770);
	uint32_t xid = client->next_xid;

	must(chown("dir", 0, FIRST_GROUP));
	become(ALICE);
	assert_int_equal(v3_mkdir(client, dir, "new", V3_MODE(0755), NULL), ST_ACCES);
	client->next_xid = xid;
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	assert_ok(v3_mkdir(client, dir, "new", V3_MODE(0755), NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(writes_that_differ_in_any_one_byte_both_run),
	WIRE_TEST(a_repeated_write_does_not_undo_a_later_one),
	WIRE_TEST(a_call_with_other_groups_is_no_repeat),
};

WIRE_MAIN(tests)
