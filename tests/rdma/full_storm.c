/*
 * A thousand connections at once, and a thousand that vanish in mid-transfer.
 *
 * Run: cell full guest plain
 */
#include <dirent.h>
#include <stdio.h>
#include <sys/resource.h>

#include "tests/rdma/rig.h"

enum {
	CROWD = 1000,
	READ_SIZE = 256 * KiB,
	BUDGET_MIB = 32,
	IDLE_LIMIT_KIB = 64,
	ROUNDS = 1000,
	WARM_UP_ROUNDS = 100,
	SETTLING_KIB =
		2048, /* what the allocator and spare threads may keep, however many rounds */
};

/* A field of the daemon's /proc/PID/status, in KiB. */
static long status_kib(const char *field)
{
	struct buffer status = local_read(text("/proc/%d/status", rig.server->pid).s);
	long kib = strtol(strstr((char *)status.data, field) + strlen(field) + 1, NULL, 10);

	free(status.data);
	return kib;
}

static int descriptors(void)
{
	DIR *dir = opendir(text("/proc/%d/fd", rig.server->pid).s);
	int count = 0;

	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void thousand_read_one_file(void **state)
{
	static struct client *clients[CROWD];
	struct client_options options = rig.options;
	long before = status_kib("VmRSS"), idle, peak;
	uint32_t least_grant = UINT32_MAX;

	options.depth = 2;
	for (int i = 0; i < CROWD; i++)
		v3_null(clients[i] = client_open(&options));
	assert_int_equal(server_stat(rig.server, "connections.rdma"), CROWD);
	idle = status_kib("VmRSS") - before;
	printf("# an idle connection costs %.1f KiB\n", (double)idle / CROWD);
	assert_true(idle < (long)IDLE_LIMIT_KIB * CROWD);

	for (int i = 0; i < CROWD; i++)
		verbs_add_write(rig_read(call_scratch(clients[i]), &rig.whole, 0, READ_SIZE),
				SEGMENTS(READ_SIZE));
	for (int i = 0; i < CROWD; i++)
		call_send(call_scratch(clients[i]));
	for (int i = 0; i < CROWD; i++) {
		rig_check_read(call_scratch(clients[i]), 0, READ_SIZE);
		least_grant = MIN(least_grant, verbs_link(clients[i])->credits);
	}
	peak = status_kib("VmHWM") - before - idle;
	printf("# reading %d MiB at once took %.1f MiB more, of a budget of %d; least grant %u\n",
	       (int)(CROWD * READ_SIZE / MiB), (double)peak / KiB, BUDGET_MIB, least_grant);
	assert_true(peak < (long)KiB * BUDGET_MIB);

	for (int i = 0; i < CROWD; i++)
		client_close(clients[i]);
	rig_await_idle();
}

/* Leaves at the first reply, or soon after sending, with transfers under way both ways. */
static void vanish(int round)
{
	struct client_options options = rig.options;
	struct client *client;

	options.profile = VERBS_SOLARIS; /* which sends without waiting for a grant */
	options.depth = 4;
	client = client_open(&options);
	for (int i = 0; i < 2; i++) {
		struct call *write = call_new(client);

		call_send(v3_put_read(call_new(client), &rig.whole, 0, 64 * KiB));
		v3_put_write(write, &rig.target, 0, 64 * KiB, WRITE_UNSTABLE);
		call_send(write);
	}
	client_receive(client, round % 3 ? (int)random_below(&rig.seed, 4) : PATIENCE_MS);
	verbs_link(client)->vanish = round % 2;
	client_close(client);
}

/* Makes the shared receive queues as large as they can be, and returns the regions then. */
static uint64_t grow_receive_queues(void)
{
	struct client *clients[32];
	uint64_t regions;

	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = client_open(&rig.options);
	regions = server_stat(rig.server, "rdma_registrations");
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		client_close(clients[i]);
	return regions;
}

/* Clients that stay keep the shared queues alive, so that nothing leaked can go with those. */
static void thousand_vanish(void **state)
{
	struct client *stayers[] = { client_open(&rig.options), client_open(&rig.options) };
	uint64_t regions = grow_receive_queues();
	long memory = 0, pinned = status_kib("VmPin");
	int fds = 0;

	for (int round = 1; round <= WARM_UP_ROUNDS + ROUNDS; round++) {
		vanish(round);
		if (round != WARM_UP_ROUNDS && round != WARM_UP_ROUNDS + ROUNDS)
			continue;
		server_await_stat(rig.server, "rdma_registrations", regions, regions);
		server_await_stat(rig.server, "cached_files", 0, 0);
		assert_int_equal(server_stat(rig.server, "requests"), 0);
		assert_int_equal(server_stat(rig.server, "memory_used"), 0);
		assert_int_equal(status_kib("VmPin"), pinned);
		memory = status_kib("VmRSS") - memory;
		fds = descriptors() - fds;
	}
	printf("# %d rounds changed memory by %ld KiB and descriptors by %d\n", ROUNDS, memory,
	       fds);
	assert_true(fds <= 0);
	assert_true(memory < SETTLING_KIB);
	for (size_t i = 0; i < ARRAY_SIZE(stayers); i++) {
		v3_null(stayers[i]);
		client_close(stayers[i]);
	}
}

static int start(void **state)
{
	struct rlimit files;

	must(getrlimit(RLIMIT_NOFILE, &files));
	files.rlim_cur = files.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &files));
	rig_start(VERBS_LINUX, PORT_RDMA, text("memory_budget_mib = %d;", BUDGET_MIB).s);
	rig_await_idle();
	return 0;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(thousand_read_one_file),
		cmocka_unit_test(thousand_vanish),
	};

	cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, start, rig_stop);
}
