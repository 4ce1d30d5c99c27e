/*
 * An export whose disk or directory comes late, and one that hangs while the exports are changed.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp FORCE_DEFER=1
 */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/harness/harness.h"

/* "real" stands for a disk, which keeps its files while it is not mounted on "disk". */
static void attach_disk(void)
{
	must(mount("real", "disk", NULL, MS_BIND, NULL));
}

static void detach_disk(void)
{
	must(umount2("disk", MNT_DETACH));
}

static void make_disk(void)
{
	local_mkdir("real", 0777);
	local_mkdir("real/share", 0777);
	local_mkdir("disk", 0777);
	attach_disk();
}

static uint32_t write_one(const struct fh *file)
{
	return v3_write(client, file, 0, TEXT, WRITE_FILE_SYNC, NULL);
}

/* The exports have @relative, which is on the disk. */
static void assert_writer_waits(const char *relative, const char *logged)
{
	struct fh dir = server_mount(server, relative);
	struct v3_object made;

	assert_ok(v3_create(client, &dir, "file", CREATE_GUARDED, V3_MODE(0666), &made));
	server_stop(server);
	detach_disk();
	start_again();
	assert_int_equal(write_one(&made.fh), ST_DELAY);
	assert_int_equal(v4_walk(log_in(2), &dir, "file", &(struct fh){ 0 }), ST_DELAY);
	assert_true(server_logged(server, logged));
	assert_int_equal(server_stat(server, "awaited_exports"), 1);

	attach_disk();
	assert_ok(write_one(&made.fh));
	server_await_stat(server, "awaited_exports", 0, 0);
	assert_ok(v3_remove(client, &dir, "file", NULL));
	assert_int_equal(write_one(&made.fh), ST_STALE);
	detach_disk();
}

static void a_writer_waits_for_a_late_disk(void)
{
	make_disk();
	use_exports("$D/export/disk *(rw,mountpoint)\n");
	assert_writer_waits("export/disk", "is awaited: nothing is mounted on");
}

static void a_writer_waits_for_a_missing_directory(void)
{
	make_disk();
	use_exports("$D/export/disk/share *(rw)\n");
	assert_writer_waits("export/disk/share", "is awaited: the directory is missing");
}

static void a_writer_waits_behind_a_dangling_link(void)
{
	make_disk();
	must(symlink("disk/share", "link"));
	use_exports("$D/export/link *(rw)\n");
	assert_writer_waits("export/link", "disk/share is awaited");
}

static void an_unexport_ends_the_wait(void)
{
	struct fh dir;

	local_mkdir("share", 0777);
	use_exports("$D/export/share *(rw)\n");
	dir = server_mount(server, "export/share");
	server_stop(server);
	must(rmdir("share"));
	start_again();
	assert_int_equal(v3_getattr(client, &dir, NULL), ST_DELAY);
	use_exports("");
	assert_int_equal(v3_getattr(client, &dir, NULL), ST_STALE);
	assert_int_equal(server_stat(server, "awaited_exports"), 0);
}

/* The disk stays away for twice the grace period, while the client keeps asking. */
static void an_open_is_reclaimed_after_a_late_disk(void)
{
	struct v4_file file = { .create = true };
	struct session *session = log_in(2);
	struct text owner = text("%s", session->owner);
	struct fh fh;

	make_disk();
	use_exports("$D/export/disk *(rw,mountpoint)\n");
	assert_ok(v4_open(session, handle4(session, "disk"), "file", &file));
	fh = file.fh;
	server_kill(server);
	detach_disk();
	start_again();
	assert_ok(v4_try_login(session, connect_from(ALPHA), 2, owner.s));
	for (int64_t until = clock_ms() + 4000; clock_ms() < until; sleep_ms(200)) {
		file = (struct v4_file){ .reclaim = true };
		assert_int_equal(v4_open(session, &fh, NULL, &file), ST_DELAY);
	}
	attach_disk();
	assert_ok(v4_open(session, &fh, NULL, &file));
	assert_ok(v4_reclaim_complete(session));
	assert_ok(v4_write(&file, 0, TEXT));
	detach_disk();
}

static void the_exports_change_beside_a_hung_one(void)
{
	static const char both[] = "$D/export/good *(rw)\n$D/export/link *(rw,fsid=9)\n"
				   "$D/export/hung/below *(rw)\n";
	struct client *waiting = connect_another();
	struct fh hung;

	local_mkdir("good", 0777);
	mount_here("gatefs", "hung", NULL);
	must(symlink("hung", "link"));
	use_exports(both);
	hung = server_mount(server, "export/hung");
	gate_shut(GATE_FUSE);
	use_exports(both);
	use_exports(both);
	assert_true(gate_waiters(GATE_FUSE) > 0);
	assert_true(server_logged(server, "its file system does not answer"));
	server_mount(server, "export/good");
	gate_open(GATE_FUSE);
	assert_ok(v3_getattr(client, &hung, NULL));

	gate_shut(GATE_FUSE);
	call_send(v3_start(call_scratch(waiting), V3_GETATTR, &hung, NULL));
	assert_true(client_flush(waiting, PATIENCE_MS));
	gate_await_waiter(GATE_FUSE);
	use_exports("$D/export/good *(rw)\n");
	assert_int_equal(v3_getattr(client, &hung, NULL), ST_STALE);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_writer_waits_for_a_late_disk),
	WIRE_TEST(a_writer_waits_for_a_missing_directory),
	WIRE_TEST(a_writer_waits_behind_a_dangling_link),
	WIRE_TEST(an_unexport_ends_the_wait),
	WIRE_TEST(an_open_is_reclaimed_after_a_late_disk, .settings = "grace = 2;", .fresh = true),
	WIRE_TEST(the_exports_change_beside_a_hung_one),
};

WIRE_MAIN(tests)
