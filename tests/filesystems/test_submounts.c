/*
 * Handles under crossmnt, once their mounts have been closed. The cost is counted in the reads that
 * the daemon makes, since going through the mount table takes one for every few mounts.
 *
 * Run: cell check host asan MOUNTS=400
 * Run: cell full host plain MOUNTS=4000
 */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/filesystems/disks.h"

enum {
	ROUNDS = 20,
};

static unsigned int mounts;

static void mount_tmpfs(const char *dir)
{
	local_mkdir(dir, 0755);
	must(mount("tmpfs", dir, "tmpfs", 0, ""));
}

static void mount_many(void)
{
	mounts = (unsigned int)strtoul(getenv("MOUNTS") ?: "400", NULL, 10);
	mount_here("tmpfs", "top", "");
	local_mkdir("top/dir", 0755);
	for (unsigned int i = 0; i < mounts; i++)
		mount_tmpfs(text("top/dir/%u", i).s);
	use_exports("$D/export/top *(rw,no_root_squash,crossmnt)\n");
	root = server_mount(server, "export/top");
}

/* The bytes that the daemon has read from files. */
static uint64_t bytes_read(void)
{
	FILE *io = fopen(text("/proc/%d/io", server->pid).s, "re");
	struct text line;

	expect(io && fgets(line.s, sizeof(line.s), io), "cannot read the daemon's I/O counters");
	fclose(io);
	return strtoull(line.s + strlen("rchar:"), NULL, 10);
}

static void assert_mount_table_unread_since(uint64_t before)
{
	assert_in_range(bytes_read() - before, 0, mounts * strlen("tmpfs /export/top/dir tmpfs"));
}

static void an_idle_mount_is_found_without_a_scan(void)
{
	const struct fh *last;
	uint64_t before;

	mount_many();
	last = handle(text("dir/%u", mounts - 1).s);
	server_await_stat(server, "cached_files", 0, 0);
	sleep_ms(1500); /* A mount is closed by the sweep after the one that closes its files. */
	before = bytes_read();
	assert_leads_to(last, text("top/dir/%u", mounts - 1).s);
	assert_mount_table_unread_since(before);
}

static void one_scan_serves_every_handle_after_a_restart(void)
{
	const struct fh *handles[ROUNDS];

	mount_many();
	for (unsigned int i = 0; i < ROUNDS; i++)
		handles[i] = handle(text("dir/%u", i * (mounts / ROUNDS)).s);
	server_stop(server);
	start_again();
	for (unsigned int i = 0; i < ROUNDS; i++)
		assert_leads_to(handles[i], text("top/dir/%u", i * (mounts / ROUNDS)).s);
	assert_int_equal(server_stat(server, "scans"), 1);
}

static void a_stale_handle_costs_one_scan(void)
{
	const struct fh *gone;
	uint64_t before;

	mount_many();
	gone = handle("dir/0");
	stop_and_unmount("top/dir/0");
	start_again();
	assert_stale(gone);
	before = bytes_read();
	for (unsigned int i = 0; i < ROUNDS; i++)
		assert_stale(gone);
	assert_mount_table_unread_since(before);
}

static void a_mount_that_returns_or_moves_is_found(void)
{
	const struct fh *away, *moved;

	mount_many();
	away = handle("dir/0");
	moved = handle("dir/1");
	mount_here("tmpfs", "aside", "");
	must(mount("top/dir/0", "aside", NULL, MS_BIND, NULL));
	stop_and_unmount("top/dir/0");
	start_again();
	assert_stale(away);
	must(mount("aside", "top/dir/0", NULL, MS_BIND, NULL));
	must(umount("aside"));
	assert_leads_to(away, "top/dir/0");
	must(rename("top/dir", "top/renamed"));
	assert_leads_to(moved, "top/renamed/1");
}

static const struct wire_test tests[] = {
	WIRE_TEST(an_idle_mount_is_found_without_a_scan),
	WIRE_TEST(one_scan_serves_every_handle_after_a_restart),
	WIRE_TEST(a_stale_handle_costs_one_scan),
	WIRE_TEST(a_mount_that_returns_or_moves_is_found),
};

WIRE_MAIN(tests)
