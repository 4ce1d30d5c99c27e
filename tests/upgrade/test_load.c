/*
 * $UPGRADES upgrades in a row, while clients make calls that fail if they run twice or find their
 * state gone. $CROWD more clients each hold a lock and $OPENS opens, of $FILES files in all.
 * It prints how long calls waited.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 * Run: cell full host asan FORCE_DEFER=1
 */
#include <pthread.h>
#include <sys/resource.h>

#include "tests/side/nlm.h"
#include "tests/upgrade/rig.h"

enum {
	CLIENTS_AT_AN_ADDRESS = 100,
	SOME_CALLS = 3,
	WORKERS = 4,
};

struct worker {
	pthread_t thread;
	void (*step)(struct worker *worker);
	struct client *client;
	struct session *session;
	struct fh dir;
	struct v4_file *shared;
	struct lockd_lock lock;
	atomic_uint steps;
	_Atomic int64_t longest_ns;
};

static atomic_bool finished;
static atomic_bool inside; /* someone has the contended lock */

static unsigned int number_from(const char *variable, unsigned int usual)
{
	const char *number = getenv(variable);

	return number ? strtoul(number, NULL, 10) : usual;
}

static void use_the_lock(void)
{
	expect(!atomic_exchange(&inside, true), "two have one lock");
	expect(!is_unlocked("contended"), "a client's lock is not the kernel's");
	inside = false;
}

static void step3(struct worker *worker)
{
	uint32_t status = lockd_run(LOCKD_LOCK, worker->lock);

	expect(status == LCK_GRANTED || status == LCK_DENIED, "LOCK gives %u", status);
	if (status == LCK_GRANTED) {
		use_the_lock();
		expect(lockd_run(LOCKD_UNLOCK, worker->lock) == LCK_GRANTED, "cannot unlock");
	}
	status = v3_create(worker->client, &root, "three", CREATE_GUARDED, V3_MODE(0644), NULL)
			 ?: v3_remove(worker->client, &root, "three", NULL);
	expect(status == ST_OK, "CREATE or REMOVE gives %u", status);
}

static void step4(struct worker *worker)
{
	uint32_t status = v4_lock(worker->shared, LOCK_EXCLUSIVE, WHOLE_FILE, NULL);
	struct text name = text("four%u", worker->session->minor);
	struct v4_file file = { .create = true };
	struct call *call;

	expect(status == ST_OK || status == ST_DENIED, "LOCK gives %u", status);
	if (status == ST_OK) {
		use_the_lock();
		expect(v4_unlock(worker->shared, WHOLE_FILE) == ST_OK, "cannot unlock");
	}
	expect(v4_open(worker->session, &worker->dir, name.s, &file) == ST_OK, "cannot open");
	call = v4_begin(worker->session, &worker->dir);
	put_string(v4_op(call, OP_REMOVE), name.s);
	status = v4_run(call, OP_REMOVE) ?: v4_write(&file, 0, TEXT) ?: v4_close(&file);
	expect(status == ST_OK, "REMOVE, WRITE or CLOSE gives %u", status);
}

/* A local rival for both locks, who also times a call that never waits for a disk. */
static void step_locally(struct worker *worker)
{
	int fd = must(open("contended", O_RDWR | O_CLOEXEC));
	int64_t began = clock_ns();

	expect(v3_getattr(worker->client, &root, NULL) == ST_OK, "GETATTR fails");
	worker->longest_ns = MAX(worker->longest_ns, clock_ns() - began);
	expect(!is_unlocked("held"), "a lock was let go");
	if (fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0) {
		use_the_lock();
		must(fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK }));
	}
	close(fd);
}

static void *work(void *arg)
{
	for (struct worker *worker = arg; !finished; worker->steps++) {
		worker->step(worker);
		sleep_ms(1);
	}
	return NULL;
}

static struct v4_file **gather_crowd(unsigned int count, unsigned int opens)
{
	unsigned int names = number_from("FILES", count * opens);
	struct v4_file **files = test_memory((count + 1) * sizeof(struct v4_file *));

	for (unsigned int i = 0; i < count; i++) {
		struct client_options options = server_nfs_options(server);
		struct session *session = test_memory(sizeof(*session));
		struct text source = text("127.0.9.%u", 1 + i / CLIENTS_AT_AN_ADDRESS);

		options.source =
			memcpy(test_memory(strlen(source.s) + 1), source.s, strlen(source.s));
		options.unreserved = true;
		v4_login(session, connect_with(options), i % 3, text("crowd%u", i).s);
		for (unsigned int j = 0; j < opens; j++) {
			struct text name = text("crowd%u", (i * opens + j) % names);

			local_write(name.s, TEXT, 0666);
			files[i] = open4(session, name.s);
		}
		assert_ok(v4_lock(files[i], LOCK_SHARED, WHOLE_FILE, NULL));
	}
	return files;
}

static void prepare(struct worker workers[WORKERS])
{
	workers[0] = (struct worker){ .step = step_locally, .client = connect_another() };
	workers[1] = (struct worker){ .step = step3, .client = connect_another() };
	workers[1].lock = lockd_process(ALPHA, make_file("contended", TEXT, 0666));
	for (uint32_t i = 2; i < WORKERS; i++) {
		struct session *session = log_in(2 * (i - 2));

		workers[i] = (struct worker){ .step = step4, .session = session };
		workers[i].dir = *handle4(session, "");
		workers[i].shared = open4(session, "contended");
	}
}

static void await_progress(const struct worker workers[WORKERS])
{
	for (const struct worker *worker = workers; worker < workers + WORKERS; worker++) {
		for (unsigned int from = worker->steps; worker->steps < from + SOME_CALLS;)
			sleep_ms(1);
	}
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static void upgrades_go_unnoticed(void)
{
	unsigned int upgrades = number_from("UPGRADES", 10), crowd = number_from("CROWD", 6);
	unsigned int opens = number_from("OPENS", 10);
	int64_t *pauses = test_memory(upgrades * sizeof(*pauses));
	struct worker workers[WORKERS];
	struct v4_file **files;
	struct rlimit limit;

	must(getrlimit(RLIMIT_NOFILE, &limit));
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }));
	export_to("*(rw,no_root_squash,insecure)");
	files = gather_crowd(crowd, opens);
	locked_file(1, "held");
	prepare(workers);
	for (size_t i = 0; i < WORKERS; i++)
		expect(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0,
		       "no thread");
	for (unsigned int i = 0; i < upgrades; i++) {
		workers[0].longest_ns = 0;
		server_upgrade(server);
		await_progress(workers);
		pauses[i] = workers[0].longest_ns / 1000;
	}
	finished = true;
	for (size_t i = 0; i < WORKERS; i++)
		pthread_join(workers[i].thread, NULL);

	qsort(pauses, upgrades, sizeof(*pauses), compare);
	print_message("%u upgrades, %u clients, %u opens: the longest wait in each has a median of "
		      "%jd us, and is %jd us at most\n",
		      upgrades, crowd, crowd * opens, (intmax_t)pauses[upgrades / 2],
		      (intmax_t)pauses[upgrades - 1]);
	assert_no_grace();
	for (unsigned int i = 0; i < crowd; i++)
		assert_ok(v4_unlock(files[i], WHOLE_FILE));
}

static const struct wire_test tests[] = {
	WIRE_TEST(upgrades_go_unnoticed, .settings = "lease = 600;", .fresh = true),
};

WIRE_MAIN(tests)
