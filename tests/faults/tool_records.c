/* make bench-records: crowds of NFSv4 clients, with 8 ms added to each of the daemon's syncs. */
#include <pthread.h>
#include <stdio.h>

#include "tests/faults/crowd.h"

#define SETTINGS .settings = "lease = 600; grace = 10;", .fresh = true

/* An NFSv3 client that asks for attributes every millisecond, on a thread of its own. */
struct bystander {
	pthread_t thread;
	struct client *client;
	atomic_bool stop;
	int64_t began_ns, slowest_ns;
};

static void *stand_by(void *arg)
{
	struct bystander *bystander = arg;

	for (; !bystander->stop; sleep_ms(1)) {
		int64_t sent = clock_ns();

		expect(v3_getattr(bystander->client, &root, NULL) == ST_OK, "GETATTR failed");
		bystander->slowest_ns = MAX(bystander->slowest_ns, clock_ns() - sent);
	}
	return NULL;
}

static void begin_measuring(struct bystander *bystander)
{
	*bystander = (struct bystander){ .client = connect_from(BETA), .began_ns = clock_ns() };
	local_write(SLOW_SYNCS, bytes_of(""), 0644);
	syncs_start_counting();
	expect(pthread_create(&bystander->thread, NULL, stand_by, bystander) == 0, "no thread");
}

static void report(struct bystander *bystander, const char *what)
{
	int64_t took_ns = clock_ns() - bystander->began_ns;

	bystander->stop = true;
	pthread_join(bystander->thread, NULL);
	printf("# %s: %.2f s, %zu syncs, %ju threads; a bystander's slowest call took %.1f ms\n",
	       what, (double)took_ns / 1e9, syncs_counted(),
	       (uintmax_t)server_stat(server, "threads"), (double)bystander->slowest_ns / 1e6);
	must(unlink(SLOW_SYNCS));
}

static struct crowd crowd_with_opens(size_t count)
{
	struct crowd crowd = crowd_log_in(count);

	crowd_send_opens(&crowd, make_file("file", TEXT, 0666));
	crowd_await_opens(&crowd);
	return crowd;
}

static void first_opens(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct crowd crowd = crowd_log_in(1000);
	struct bystander bystander;

	begin_measuring(&bystander);
	crowd_send_opens(&crowd, file);
	crowd_await_opens(&crowd);
	report(&bystander, "1,000 first OPENs");
}

static void restart(void)
{
	struct crowd crowd = crowd_with_opens(2000);
	struct bystander bystander;

	server_kill(server);
	start_again();
	begin_measuring(&bystander);
	crowd.count /= 2;
	crowd_reclaim(&crowd);
	AWAIT(server_logged(server, "grace period has ended"));
	report(&bystander, "grace = 10, with 2,000 clients of which half return");
}

static void unmounts(void)
{
	struct crowd crowd = crowd_with_opens(3500);
	struct bystander bystander;

	crowd_close(&crowd);
	begin_measuring(&bystander);
	crowd_send_logouts(&crowd);
	crowd_await_logouts(&crowd);
	report(&bystander, "3,500 unmounts");
}

static const struct wire_test tests[] = {
	WIRE_TEST(first_opens, SETTINGS),
	WIRE_TEST(restart, SETTINGS),
	WIRE_TEST(unmounts, SETTINGS),
};

FAULTS_MAIN(tests)
