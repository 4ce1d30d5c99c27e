/*
 * Many threads and connections work on a few files at once, for ThreadSanitizer to watch the
 * daemon. Each lock guards a counter in its file, so that two holders at once lose an increment.
 * Clients that vanish hold locks only on files that count nothing.
 *
 * Run: cell check host tsan TRANSPORT=tcp
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 */
#include <pthread.h>
#include <stdio.h>

#include "tests/harness/harness.h"

#define SETTINGS .settings = "loops = 4; lease = 3; grace = 3;"

enum {
	RUN_MS = 9000, /* several leases */
	TEAMS = 4,     /* clients that count, each with several threads on one session */
	TEAM_SIZE = 3,
	DRIFTERS = 4, /* threads that make one short-lived client after another */
	FILES = 3,
	PRIZES = 32, /* the files that drifters contend for */
	OUTCOMES = 5,
};

struct worker {
	pthread_t thread;
	uint64_t seed;
	struct session session;
	unsigned int number;
	uint64_t increments[FILES], takeovers;
};

static struct fh top;
static int64_t deadline;

static struct client *dial(void)
{
	struct client_options options = server_nfs_options(server);

	options.unreserved = true;
	return client_open(&options);
}

#define expect_ok(call) expect_status(call, ST_OK)
#define expect_status(call, wanted)                                               \
	do {                                                                      \
		uint32_t status_ = (call);                                        \
		expect(status_ == (wanted), "%s gave status %u", #call, status_); \
	} while (0)

static void increment(struct v4_file *file)
{
	struct call *call = v4_begin(file->session, &file->fh);
	uint64_t count = 0;
	struct slice found;

	v4_put_read(call, &file->stateid, 0, sizeof(count));
	expect_ok(v4_run(call, OP_READ));
	get_bool(call);
	found = get_payload(call);
	memcpy(&count, found.data, found.len);
	count++;
	expect_ok(v4_write(file, 0, slice_make(&count, sizeof(count))));
}

static void count_once(struct worker *worker)
{
	size_t index = random_below(&worker->seed, FILES);
	struct v4_file file = { .create = true };
	uint32_t status;

	expect_ok(v4_open(&worker->session, &top, text("counter%zu", index).s, &file));
	status = v4_lock(&file, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL);
	if (status == ST_OK) {
		increment(&file);
		worker->increments[index]++;
		expect_ok(v4_unlock(&file, WHOLE_FILE));
	} else {
		expect_status(status, ST_DENIED);
	}
	expect_ok(v4_close(&file));
}

static void *count(void *arg)
{
	struct worker *worker = arg;
	struct session *session = &worker->session;

	session->client = dial();
	while (clock_ms() < deadline) {
		count_once(worker);
		for (struct call *call; (call = v4_await_callback(session, CB_NOTIFY_LOCK, 0));)
			call_free(call);
		if (random_below(&worker->seed, 20) == 0) {
			client_reconnect(session->client);
			expect_ok(v4_bind(session));
		}
	}
	client_close(session->client);
	return NULL;
}

/* Takes a share reservation or a lock, and then leaves in one of the ways that clients do. */
static void drift_once(struct worker *worker, unsigned int life)
{
	struct v4_file file = { .create = true };
	uint64_t outcome = random_below(&worker->seed, OUTCOMES),
		 index = random_below(&worker->seed, PRIZES);
	struct session *session = &worker->session;
	uint32_t status;

	v4_login(session, dial(), random_below(&worker->seed, 3),
		 text("drifter-%u-%u", worker->number, life).s);
	file.deny = index == 0 ? SHARE_WRITE : 0;
	status = v4_open(session, &top, text("prize%ju", (uintmax_t)index).s, &file);
	if (status == ST_OK) {
		status = v4_lock(&file, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL);
		worker->takeovers += status == ST_OK && outcome > 1;
		if (status == ST_OK && outcome <= 1)
			expect_ok(v4_unlock(&file, WHOLE_FILE));
		if (outcome <= 1)
			expect_ok(v4_close(&file));
		if (outcome == 0 && session->minor > 0)
			expect_ok(v4_logout(session));
	}
	expect(status == ST_OK || status == ST_DENIED || status == ST_SHARE_DENIED ||
		       status == ST_DELAY,
	       "status %u", status);
	if (outcome == OUTCOMES - 1) {
		/* With a call under way. */
		put_bitmap(v4_op(v4_begin(session, &top), OP_GETATTR), ATTR(CHANGE));
		call_send(call_scratch(session->client));
		client_flush(session->client, PATIENCE_MS);
	}
	client_close(session->client);
}

static void *drift(void *worker)
{
	for (unsigned int life = 0; clock_ms() < deadline; life++, sleep_ms(10))
		drift_once(worker, life);
	return NULL;
}

static void assert_counters_add_up(const struct worker *workers, size_t count)
{
	for (size_t index = 0; index < FILES; index++) {
		uint64_t total = 0;

		for (size_t i = 0; i < count; i++)
			total += workers[i].increments[index];
		printf("# counter %zu reached %ju\n", index, (uintmax_t)total);
		assert_true(total > 0);
		assert_true(local_holds(text("counter%zu", index).s,
					slice_make(&total, sizeof(total))));
	}
}

static void sessions_opens_locks_and_expiry_at_once(void)
{
	const size_t counters = TEAMS * TEAM_SIZE, all = counters + DRIFTERS;
	struct worker *workers = test_memory(all * sizeof(*workers));
	uint64_t seed = random_seed(), takeovers = 0;

	export_to("*(rw,async,insecure,no_root_squash)");
	top = *handle4(log_in(1), "");
	for (size_t i = 0; i < counters; i++) {
		if (i % TEAM_SIZE == 0) {
			workers[i].session = *log_in(1 + i % 2);
			client_disconnect(workers[i].session.client);
		} else {
			workers[i].session = workers[i - 1].session;
			workers[i].session.slot++;
		}
	}
	deadline = clock_ms() + RUN_MS;
	for (size_t i = 0; i < all; i++) {
		workers[i].number = i;
		workers[i].seed = random_next(&seed);
		assert_int_equal(pthread_create(&workers[i].thread, NULL,
						i < counters ? count : drift, &workers[i]),
				 0);
	}
	while (clock_ms() < deadline) {
		sleep_ms(500);
		assert_true(server_reload(server));
		server_stat(server, "requests");
	}
	for (size_t i = 0; i < all; i++) {
		pthread_join(workers[i].thread, NULL);
		takeovers += workers[i].takeovers;
	}

	assert_counters_add_up(workers, counters);
	/* Past one for each file, an abandoned lock can only have come from a client's expiry. */
	printf("# %ju locks were abandoned\n", (uintmax_t)takeovers);
	assert_true(takeovers > PRIZES);
	server_await_stat(server, "requests", 0, 0);
}

static const struct wire_test tests[] = {
	WIRE_TEST(sessions_opens_locks_and_expiry_at_once, SETTINGS),
};

WIRE_MAIN(tests)
