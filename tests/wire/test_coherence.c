/*
 * Calls that wait together share what they learn, and yet none gets an old answer.
 *
 * Run: wire_cells tcp udp
 */
#include <unistd.h>

#include "tests/client/local.h"
#include "tests/harness/harness.h"

enum {
	ROUNDS = 100,
	COMPANIONS = 8,
	FILES = 20,
	SETTLING_MS = 4000, /* after which the server remembers a file's handle */
};

static void local_changes_show_amid_other_calls(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *calls[COMPANIONS];

	for (size_t i = 0; i < COMPANIONS; i++)
		calls[i] = call_new(client);
	for (off_t size = 1; size <= ROUNDS; size++) {
		struct v3_attr attr;

		must(truncate("file", size));
		for (size_t i = 0; i < COMPANIONS; i++)
			call_send(v3_start(calls[i], V3_GETATTR, file, NULL));
		for (size_t i = 0; i < COMPANIONS; i++) {
			assert_ok(v3_get_getattr(calls[i], &attr));
			assert_int_equal(attr.size, size);
		}
	}
}

static void writes_in_a_batch_each_report_their_own_effect(void)
{
	const struct fh *file = make_file("file", bytes_of(""), 0644);
	struct call *calls[COMPANIONS];

	for (enum stability how = WRITE_UNSTABLE; how <= WRITE_FILE_SYNC; how++) {
		must(truncate("file", 0));
		for (size_t i = 0; i < COMPANIONS; i++) {
			calls[i] = call_new(client);
			*v3_put_write(calls[i], file, i, 1, how) = (uint8_t)('a' + i);
			call_send(calls[i]);
		}
		for (size_t i = 0; i < COMPANIONS; i++) {
			struct v3_written written;

			assert_ok(v3_get_write(calls[i], &written));
			assert_int_equal(written.count, 1);
			assert_true(written.wcc.after.size > i);
		}
		assert_true(local_holds("file", bytes_of("abcdefgh")));
	}
}

static uint64_t next_size(struct call *call, bool first)
{
	assert_ok((first ? v4_run : v4_next)(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(SIZE));
	return get_u64(call);
}

static void compound_sees_each_of_its_stable_writes(void)
{
	struct session *session;
	struct call *call;

	make_file("file", bytes_of(""), 0644);
	session = log_in(1);
	call = v4_begin(session, handle4(session, ""));
	put_string(v4_op(call, OP_LOOKUP), "file");
	for (uint64_t at = 0; at < 3; at++) {
		put_bitmap(v4_op(call, OP_GETATTR), ATTR(SIZE));
		*v4_put_write(call, NULL, at, 1, WRITE_FILE_SYNC) = (uint8_t)('a' + at);
	}
	for (uint64_t at = 0; at < 3; at++) {
		assert_int_equal(next_size(call, at == 0), at);
		assert_ok(v4_next(call, OP_WRITE));
		assert_int_equal(get_u32(call), 1);
		assert_int_equal(get_u32(call), WRITE_FILE_SYNC);
		get_u64(call);
	}
	assert_true(local_holds("file", bytes_of("abc")));
}

static void assert_listed_handles_work(void)
{
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	struct v3_entry entry;
	size_t count = 0;

	call_send(v3_put_readdir(call, &root, true, &listing, 8 * KiB));
	assert_ok(v3_get_readdir(call, &listing));
	for (; v3_get_entry(call, &listing, &entry); count++)
		assert_true(entry.name[0] == '.' || fh_equal(&entry.fh, handle(entry.name)));
	assert_int_equal(count, FILES + 2);
}

static void listing_gives_a_new_file_a_new_handle(void)
{
	for (int i = 0; i < FILES; i++)
		local_write(text("f%d", i).s, TEXT, 0644);
	sleep_ms(SETTLING_MS);
	assert_listed_handles_work();
	assert_listed_handles_work();

	/* Through the server, which lets go of each file so that its number can be used again. */
	for (int i = 0; i < FILES; i++) {
		assert_ok(v3_remove(client, &root, text("f%d", i).s, NULL));
		local_write(text("f%d", i).s, TEXT, 0644);
	}
	assert_listed_handles_work();
}

static const struct wire_test tests[] = {
	WIRE_TEST(local_changes_show_amid_other_calls),
	WIRE_TEST(writes_in_a_batch_each_report_their_own_effect),
	WIRE_TEST(compound_sees_each_of_its_stable_writes, .only = ON_CONNECTIONS),
	WIRE_TEST(listing_gives_a_new_file_a_new_handle),
};

WIRE_MAIN(tests)
