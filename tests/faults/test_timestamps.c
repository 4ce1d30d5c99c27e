/*
 * The change attribute, and NFSv3's ctime, where many changes get one timestamp.
 *
 * Run: cell check host asan
 */
#include <sys/mount.h>

#include "tests/faults/rig.h"
#include "tests/unpriv/common.h"

enum {
	ROUNDS = 100,
	SETTLING_MS = 2100, /* by when the coarsest timestamp is in the past */
};

static struct text mounted;
static struct session *session;
static struct fh file;

static void serve_mounted(const char *options)
{
	struct fh top = rig_export(mounted.s);

	use_exports(text("$D/export *(rw)\n%s *(rw,no_root_squash,%s)\n", mounted.s, options).s);
	local_write("file", TEXT, 0644);
	file = v3_walk(client, &top, "file");
	session = log_in(2);
}

/* Its timestamps move once in a clock tick, on any kernel. */
static void serve_ramfs(const char *options)
{
	mounted = rig_mount_point();
	must(mount("ramfs", mounted.s, "ramfs", 0, ""));
	serve_mounted(options);
}

/* Inodes of 128 bytes have no room for nanoseconds. */
static void serve_old_ext4(const char *options)
{
	struct text image;

	mounted = rig_mount_point();
	image = text("%s.image", mounted.s);
	local_run((const char *[]){ "sh", "-c", "mkfs.ext4 -q -I 128 \"$0\" 8M >/dev/null 2>&1",
				    image.s, NULL });
	local_run((const char *[]){ "mount", "-o", "loop", image.s, mounted.s, NULL });
	serve_mounted(options);
}

static void unmount(void)
{
	must(chdir(server_path(server, "export").s));
	must(umount2(mounted.s, MNT_DETACH));
}

static void write_locally(void)
{
	int fd = (int)must(open("file", O_WRONLY));

	must(write(fd, "x", 1));
	close(fd);
}

static void write_remotely(void)
{
	assert_ok(v3_write(client, &file, 0, TEXT, WRITE_UNSTABLE, NULL));
}

static uint64_t change_attribute(void)
{
	struct call *call = v4_op(v4_begin(session, &file), OP_GETATTR);

	put_bitmap(call, ATTR(CHANGE));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(CHANGE));
	return get_u64(call);
}

static uint64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static uint64_t ctime_for(struct client *asker)
{
	struct v3_attr attr;

	assert_ok(v3_getattr(asker, &file, &attr));
	return nanoseconds(attr.ctime);
}

static void assert_each_write_shows(void (*write_file)(void), struct client *v3_reader)
{
	uint64_t changes[ROUNDS], last_ctime = 0;

	for (size_t round = 0; round < ROUNDS; round++) {
		uint64_t ctime;

		write_file();
		changes[round] = change_attribute();
		for (size_t earlier = 0; earlier < round; earlier++)
			assert_int_not_equal(changes[round], changes[earlier]);
		ctime = ctime_for(v3_reader);
		assert_int_not_equal(ctime, last_ctime);
		last_ctime = ctime;
	}
}

static void local_writes_in_one_tick_all_show(void)
{
	serve_ramfs("sync");
	assert_each_write_shows(write_locally, client);
	unmount();
	serve_old_ext4("sync");
	assert_each_write_shows(write_locally, client);
	unmount();
}

static void another_hosts_writes_in_one_tick_all_show(void)
{
	serve_ramfs("exclusive");
	assert_each_write_shows(write_remotely, connect_from(BETA));
	unmount();
}

static void a_value_from_within_the_tick_is_not_the_final_one(void)
{
	uint64_t change, ctime, final;

	serve_old_ext4("sync");
	write_locally();
	change = change_attribute();
	ctime = ctime_for(client);
	write_locally();
	sleep_ms(SETTLING_MS);

	final = change_attribute();
	assert_int_not_equal(final, change);
	assert_int_not_equal(ctime_for(client), ctime);
	assert_int_equal(ctime_for(client), nanoseconds(local_stat("file").st_ctim));
	server_restart(server);
	client_reconnect(client);
	session = log_in(2);
	assert_int_equal(change_attribute(), final);
	unmount();
}

static void a_restart_hides_no_write(void)
{
	serve_old_ext4("exclusive");
	for (int round = 0; round < 4; round++) {
		uint64_t before = change_attribute();

		write_remotely();
		server_kill(server);
		start_again();
		session = log_in(2);
		assert_int_not_equal(change_attribute(), before);
	}
	unmount();
}

static void a_writer_keeps_its_cache_on_an_exclusive_export(void)
{
	uint64_t change, ctime;

	serve_ramfs("exclusive");
	write_remotely();
	change = change_attribute();
	ctime = ctime_for(client);
	assert_int_equal(ctime, nanoseconds(local_stat("file").st_ctim));
	server_await_stat(server, "cached_files", 0, 0);
	assert_int_equal(change_attribute(), change);
	assert_int_equal(ctime_for(client), ctime);
	unmount();
}

static void a_guard_accepts_a_provisional_ctime(void)
{
	struct v3_attr attr;

	serve_old_ext4("sync");
	assert_ok(v3_getattr(client, &file, &attr));
	assert_ok(v3_setattr(client, &file, V3_MODE(0600), &attr.ctime, NULL));
	attr.ctime.tv_sec--;
	assert_int_equal(v3_setattr(client, &file, V3_MODE(0600), &attr.ctime, NULL), ST_NOT_SYNC);
	unmount();
}

static const struct wire_test tests[] = {
	WIRE_TEST(local_writes_in_one_tick_all_show),
	WIRE_TEST(another_hosts_writes_in_one_tick_all_show),
	WIRE_TEST(a_value_from_within_the_tick_is_not_the_final_one),
	WIRE_TEST(a_restart_hides_no_write),
	WIRE_TEST(a_writer_keeps_its_cache_on_an_exclusive_export),
	WIRE_TEST(a_guard_accepts_a_provisional_ctime),
};

WIRE_MAIN(tests)
