/*
 * Each way to make the daemon hold descriptors, when it may have few.
 *
 * Run: cell check host asan
 */
#include <sys/resource.h>

#include "tests/overload/overload.h"

#define UNSYNCED "*(rw,async,no_root_squash)"

enum {
	DESCRIPTORS = 2048,
	ONE_HOSTS = DESCRIPTORS / 4 * 3 / 8 * 7,
};

/* Such a file costs the daemon all the descriptors that one can. */
static const struct fh *costly_file(struct client *from, size_t index)
{
	const struct fh *file = make_file(text("%zu", index).s, TEXT, 0644);

	assert_ok(v3_read(from, file, 0, 1, NULL));
	assert_ok(v3_write(from, file, 0, TEXT, WRITE_UNSTABLE, NULL));
	return file;
}

/* Also while the cache of descriptors is as full as it gets. */
static void assert_others_served(void)
{
	struct client *other = connect_from(BETA);

	assert_true(server_logged(server, "raise LimitNOFILE"));
	server_await_stat(server, "cached_files", 0, DESCRIPTORS / 4 - 1);
	for (size_t i = 0; i < DESCRIPTORS / 2; i++)
		costly_file(other, DESCRIPTORS + i);
	assert_served(BETA);
}

/* The cache has filled first, and has to give its descriptors up. */
static void connections(void)
{
	int fds[ONE_HOSTS];
	size_t count;

	export_to(UNSYNCED);
	for (size_t i = 0; i < DESCRIPTORS / 4; i++)
		costly_file(client, i);
	count = flood(ALPHA, fds, ARRAY_SIZE(fds));
	assert_in_range(count, ONE_HOSTS - 4, ONE_HOSTS - 1);
	assert_others_served();
	end_flood(fds, count);
}

static void opens_by_many_clients(void)
{
	struct session *hogs[] = { log_in(1), log_in(1), log_in(1), log_in(1) };
	struct v4_file first = { 0 };
	size_t count = 0;
	uint32_t status;

	export_to(UNSYNCED);
	assert_ok(v4_open(hogs[0], costly_file(client, count++), NULL, &first));
	while ((status = v4_open(hogs[count % ARRAY_SIZE(hogs)], costly_file(client, count), NULL,
				 &(struct v4_file){ 0 })) == ST_OK)
		count++;
	assert_int_equal(status, ST_NOSPC);
	assert_in_range(count, ONE_HOSTS / 3 - 4, ONE_HOSTS / 3);
	assert_others_served();

	/* The hog can still come back to give them up. */
	hogs[0]->client = connect_from(ALPHA);
	assert_ok(v4_close(&first));
}

static void lock_owners(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	uint32_t status;

	export_to(UNSYNCED);
	do {
		file->owner++;
		file->has_lock_stateid = false;
	} while ((status = v4_lock(file, LOCK_SHARED, WHOLE_FILE, NULL)) == ST_OK);
	assert_int_equal(status, ST_NOSPC);
	assert_others_served();
}

static void hoard_by_nlm(uint32_t procedure)
{
	static const char *const names[] = { "one", "two", "three" };
	struct lockd_lock lock = lockd_process(ALPHA, NULL);
	uint32_t status;
	size_t count = 0;

	export_to(UNSYNCED);
	lock.access = SHARE_BOTH;
	do {
		lock.fh = costly_file(client, count);
		lock.host = names[count++ % ARRAY_SIZE(names)];
	} while ((status = lockd_run(procedure, lock)) == LCK_GRANTED);
	assert_int_equal(status, LCK_NOLOCKS);
	assert_others_served();
}

static void nlm_locks_under_many_names(void)
{
	hoard_by_nlm(LOCKD_LOCK);
}

static void dos_shares(void)
{
	hoard_by_nlm(LOCKD_SHARE);
}

static void silent_clients_give_them_up(void)
{
	struct session *hog = log_in(1);
	int64_t deadline = clock_ms() + PATIENCE_MS;

	for (size_t i = 0; i < ONE_HOSTS / 4; i++)
		assert_ok(v4_open(hog, make_file(text("%zu", i).s, TEXT, 0644), NULL,
				  &(struct v4_file){ 0 }));
	for (; !server_logged(server, "is crowded"); sleep_ms(100))
		assert_true(clock_ms() < deadline);
}

static const struct wire_test tests[] = {
	WIRE_TEST(connections, .fresh = true),
	WIRE_TEST(opens_by_many_clients, .fresh = true),
	WIRE_TEST(lock_owners, .fresh = true),
	WIRE_TEST(nlm_locks_under_many_names, .fresh = true),
	WIRE_TEST(dos_shares, .fresh = true),
	WIRE_TEST(silent_clients_give_them_up, .settings = "lease = 3;", .fresh = true),
};

/* The daemon inherits the limit. */
int main(int argc, char **argv)
{
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, DESCRIPTORS }));
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
