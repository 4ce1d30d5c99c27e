/*
 * Snapshots of made-up sections, through a socket: random contents, and releases that differ.
 *
 * Run: cell check host asan
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/upgrade/transfer.h"
#include "tests/client/local.h"
#include "tests/client/test.h"

enum {
	ROUNDS = 20,
	MOST_ITEMS = 900, /* so that the descriptors need several messages */
};

enum item {
	NUMBER,
	DESCRIPTOR,
	OBJECT,
	ITEMS
};

static uint64_t seed;
static char objects[2][MOST_ITEMS]; /* in the predecessor, and in the successor */
static int fds[MOST_ITEMS];
static size_t nfds;
static uint32_t version_read;

static int save(struct snapshot_out *out)
{
	uint64_t state = seed, count = 1 + random_below(&state, MOST_ITEMS);

	for (size_t i = 0; i < count; i++) {
		enum item item = random_below(&state, ITEMS);

		if (item == NUMBER) {
			xdr_put_u64(&out->xdr, random_next(&state));
		} else if (item == DESCRIPTOR) {
			fds[nfds] = must(eventfd(i + 1, EFD_CLOEXEC));
			snapshot_put_fd(out, fds[nfds++]);
		} else {
			snapshot_put_definition(out, &objects[0][i]);
		}
		snapshot_put_reference(out, &objects[0][random_below(&state, MOST_ITEMS)]);
	}
	return 0;
}

static int restore(struct snapshot_in *in)
{
	uint64_t state = seed, count = 1 + random_below(&state, MOST_ITEMS);
	bool defined[MOST_ITEMS] = { false };

	version_read = in->version;
	for (size_t i = 0; i < count; i++) {
		enum item item = random_below(&state, ITEMS);
		eventfd_t value;
		size_t target;

		if (item == NUMBER) {
			assert_int_equal(xdr_get_u64(&in->xdr), random_next(&state));
		} else if (item == DESCRIPTOR) {
			int fd = snapshot_get_fd(in);

			must(eventfd_read(fd, &value));
			assert_int_equal(value, i + 1);
			close(fd);
		} else {
			snapshot_define(in, &objects[1][i]);
			defined[i] = true;
		}
		target = random_below(&state, MOST_ITEMS);
		assert_ptr_equal(snapshot_get_reference(in),
				 defined[target] ? &objects[1][target] : NULL);
	}
	return 0;
}

static int read_nothing(struct snapshot_in *in)
{
	return 0;
}

/* Returns the result of restoring @saved with a release that has only @known. */
static int hand_over(struct snapshot_section saved, struct snapshot_section known)
{
	struct transfer transfer;
	const char *obstacle;
	int ends[2], err;

	saved.save = save;
	known.restore = known.restore ?: restore;
	version_read = 0;
	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	assert_int_equal(transfer_send(ends[0], (const struct snapshot_section *[]){ &saved, NULL },
				       &obstacle, &report_to_log),
			 0);
	close(ends[0]);
	while (nfds > 0)
		close(fds[--nfds]);
	assert_int_equal(transfer_receive(ends[1], &transfer, &report_to_log), 0);
	err = transfer_restore(&transfer, (const struct snapshot_section *[]){ &known, NULL },
			       &report_to_nobody);
	transfer_fini(&transfer);
	assert_int_equal(transfer_receive(ends[1], &transfer, &report_to_log), -ENODATA);
	close(ends[1]);
	return err;
}

#define SECTION(its_name, its_version, ...) \
	((struct snapshot_section){ .name = (its_name), .version = (its_version), __VA_ARGS__ })

static void what_is_saved_comes_back(void **state)
{
	seed = random_seed();
	for (int round = 0; round < ROUNDS; round++, seed++) {
		assert_int_equal(hand_over(SECTION("a", 1), SECTION("a", 1)), 0);
		assert_int_equal(version_read, 1);
	}
}

static void a_later_release_is_told_the_version(void **state)
{
	assert_int_equal(hand_over(SECTION("a", 2), SECTION("a", 3)), 0);
	assert_int_equal(version_read, 2);
}

static void an_earlier_release_does_without_only_what_is_optional(void **state)
{
	assert_int_equal(hand_over(SECTION("a", 2), SECTION("a", 1)), -EPROTONOSUPPORT);
	assert_int_equal(hand_over(SECTION("b", 1), SECTION("a", 1)), -EPROTONOSUPPORT);
	assert_int_equal(hand_over(SECTION("a", 2, .optional = true), SECTION("a", 1)), 0);
	assert_int_equal(version_read, 0);
}

static void a_section_must_be_read_whole(void **state)
{
	assert_int_equal(hand_over(SECTION("a", 1), SECTION("a", 1, .restore = read_nothing)),
			 -EBADMSG);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_saved_comes_back),
		cmocka_unit_test(a_later_release_is_told_the_version),
		cmocka_unit_test(an_earlier_release_does_without_only_what_is_optional),
		cmocka_unit_test(a_section_must_be_read_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
