/*
 * The daemon's size after work. It measures memory, so it needs a plain build.
 *
 * Run: cell check host plain
 */
#include "tests/overload/overload.h"

enum {
	CONNECTIONS = 2000,
	CALLS = 16,
	KEEP_ONE_IN = 50,
};

/* The connections that stay lie all over the heap, so that it cannot just shrink from its end. */
static void free_heap_goes_back_to_the_kernel(void)
{
	struct client **crowd = test_memory(CONNECTIONS * sizeof(*crowd));
	struct client_options options = server_nfs_options(server);
	size_t at_start = daemon_memory(), at_work;
	int64_t deadline;

	raise_descriptor_limit();
	use_exports("$D/export *.lab.test(rw,insecure)\n");
	options.unreserved = true;
	gate_shut(GATE_NAMES);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		crowd[i] = connect_with(options);
		for (int call = 0; call < CALLS; call++)
			call_send(v3_start(call_new(crowd[i]), V3_GETATTR, &root, NULL));
		v3_null(crowd[i]);
	}
	at_work = daemon_memory();
	assert_in_range(at_work, at_start + 32 * MiB, SIZE_MAX);
	for (size_t i = 0; i < CONNECTIONS; i += KEEP_ONE_IN)
		client_send_raw(crowd[i], "\x80\0\0\x10", 4);
	gate_open(GATE_NAMES);
	for (size_t i = 0; i < CONNECTIONS; i++) {
		if (i % KEEP_ONE_IN)
			client_disconnect(crowd[i]);
		else
			client_flush(crowd[i], PATIENCE_MS);
	}

	deadline = clock_ms() + PATIENCE_MS / 2;
	while (daemon_memory() > at_start + (at_work - at_start) / 5) {
		expect(clock_ms() < deadline, "%zu KiB at the start, %zu at work, and still %zu",
		       at_start / KiB, at_work / KiB, daemon_memory() / KiB);
		sleep_ms(100);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(free_heap_goes_back_to_the_kernel, .settings = "upcall_timeout_ms = 60000;"),
};

WIRE_MAIN(tests)
