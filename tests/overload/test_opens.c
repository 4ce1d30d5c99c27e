/*
 * One client with OPEN_FILES files open (100,000), and with a tenth as many. The hard limit on
 * descriptors must be five times that, unless the test may raise it.
 *
 * Run: cell check host plain OPEN_FILES=4000
 */
#include <sys/resource.h>

#include "tests/overload/overload.h"

enum {
	DESCRIPTORS_PER_FILE = 5,
	MOST_BYTES = 1536, /* for each open */
};

static size_t most_files;

/* As Linux does for one user, it opens them all as one owner. */
static void open_range(struct session *session, struct v4_file *files, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++) {
		files[i].owner = 1;
		files[i].open_seqid = i ? files[i - 1].open_seqid : 0;
		assert_ok(v4_open(session, &root, text("%zu", i).s, &files[i]));
	}
}

static void hold_open(uint32_t minor, size_t count)
{
	struct v4_file *files = test_memory(count * sizeof(*files));
	struct session *session = log_in(minor);
	size_t before = daemon_memory(), cost;
	double start = daemon_seconds(), opening;

	open_range(session, files, 0, count);
	opening = daemon_seconds() - start;
	cost = daemon_memory() - before;
	assert_served(BETA);
	assert_ok(v4_write(&files[0], 0, TEXT));

	start = daemon_seconds();
	for (size_t i = 0; i < count; i++) {
		files[i].open_seqid = files[i ? i - 1 : count - 1].open_seqid;
		assert_ok(v4_close(&files[i]));
	}
	print_message(
		"# NFSv4.%u, %6zu files: %.2f processor seconds to open, %.2f to close, %zu KiB\n",
		minor, count, opening, daemon_seconds() - start, cost / KiB);
	assert_in_range(cost, 0, 2 * MiB + count * MOST_BYTES);
}

static void opens_cost_in_proportion(void)
{
	for (size_t i = 0; i < most_files; i++)
		must(mknod(text("%zu", i).s, S_IFREG | 0644, 0));
	for (uint32_t minor = 0; minor < 2; minor++) {
		for (size_t count = most_files / 10; count <= most_files; count *= 10) {
			server_stop(server);
			local_remove_tree(server_path(server, "state").s);
			start_again();
			root = server_mount(server, "export");
			hold_open(minor, count);
		}
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(opens_cost_in_proportion),
};

/* The daemon inherits the limit. */
int main(int argc, char **argv)
{
	struct rlimit limit;

	most_files = strtoul(getenv("OPEN_FILES") ?: "100000", NULL, 10);
	expect(most_files >= 10, "OPEN_FILES is too small");
	limit.rlim_cur = limit.rlim_max = DESCRIPTORS_PER_FILE * most_files;
	must(setrlimit(RLIMIT_NOFILE, &limit));
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
