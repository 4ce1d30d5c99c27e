/*
 * Crowds of connections, against default settings. It measures memory, so it needs a plain build.
 *
 * Run: cell check host plain
 */
#include <stdio.h>

#include "tests/overload/overload.h"

enum {
	READERS = 200,
	READS = 64,
	IDLERS = 10000,
	WATCH_S = 3, /* long enough for the server to shed some readers */
};

/* The bytes that the server's sockets have queued in the kernel. */
static size_t queued_to_send(void)
{
	static const char *const tables[] = { "/proc/net/tcp", "/proc/net/tcp6" };
	char port[8], queued[16];
	size_t sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct buffer table = local_read(tables[i]);

		for (char *rest = (char *)table.data, *line; (line = strsep(&rest, "\n"));)
			if (sscanf(line, "%*s %*[^:]:%7s %*s %*s %15[^:]", port, queued) == 2 &&
			    strtoul(port, NULL, 16) == PORT_NFS)
				sum += strtoul(queued, NULL, 16);
		free(table.data);
	}
	return sum;
}

static double time_read(struct client *reader, const struct fh *file, struct slice content)
{
	double start = seconds_now(), took;
	struct v3_data data;

	assert_ok(v3_read(reader, file, 0, io_max, &data));
	took = seconds_now() - start;
	assert_bytes_equal(data.bytes, slice_make(content.data, io_max));
	return took;
}

/* Others read all along: from the crowd's own address, which is the harder case, and another. */
static void readers_stop(int version)
{
	struct slice content = noise((size_t)READS * io_max);
	const struct fh *file = make_file("file", content, 0644);
	struct client *others[] = { connect_from(ALPHA), connect_from(BETA) };
	double slowest[ARRAY_SIZE(others)] = { 0 }, until = 0;
	size_t queued = 0;

	for (int asked = 0; asked <= READERS || seconds_now() < until; asked++) {
		if (asked < READERS) {
			ask_and_never_read(ALPHA, version, file, READS);
			until = seconds_now() + WATCH_S;
		} else {
			sleep_ms(20);
		}
		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			double took = time_read(others[i], file, content);

			slowest[i] = MAX(slowest[i], took);
		}
		if (asked == READERS)
			queued = queued_to_send();
	}
	assert_served(BETA);
	print_message(
		"# NFSv%d: peak %zu MiB, and %zu MiB in sockets; slowest READ %.3f s from the "
		"same address, %.3f s from another\n",
		version, daemon_peak_memory() / MiB, queued / MiB, slowest[0], slowest[1]);
	assert_in_range(daemon_peak_memory(), 0, 512 * MiB);
	assert_in_range(queued, 1, READERS * MiB);
}

static void version_3_readers_stop(void)
{
	readers_stop(3);
}

static void version_4_readers_stop(void)
{
	readers_stop(4);
}

static void idle_connections_cost_little(void)
{
	int *fds = test_memory(IDLERS * sizeof(*fds));
	size_t before = daemon_memory(), cost;

	raise_descriptor_limit();
	assert_int_equal(flood(ALPHA, fds, IDLERS), IDLERS);
	cost = daemon_memory() - before;
	print_message("# %d connections: %zu KiB\n", IDLERS, cost / KiB);
	assert_in_range(cost, 0, 64 * MiB);
	assert_served(ALPHA);
	assert_served(BETA);
	assert_true(answers(fds[0]));
	end_flood(fds, IDLERS);
}

static const struct wire_test tests[] = {
	WIRE_TEST(version_3_readers_stop, .fresh = true),
	WIRE_TEST(version_4_readers_stop, .fresh = true),
	WIRE_TEST(idle_connections_cost_little, .fresh = true),
};

WIRE_MAIN(tests)
