/*
 * The files of an overlay's lower layer, with file ids and without. Needs DAEMON=user.
 *
 * Run: cell check host asan DAEMON=user
 */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/unpriv/common.h"

#define MERGED "layers/merged/top"

enum {
	TICK_MS = 20 /* the upper layer is made this much later than the lower */
};

static struct fh top;

static void mount_and_export(bool without_handles)
{
	static const char *const dirs[] = { "", "/lower", "/lower/top", "/lower/top/dir",
					    "/lower/top/empty" };
	static const char *const files[] = { "dir/ours", "dir/theirs", "file", "odd (deleted)" };

	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		local_mkdir(text("layers%s", dirs[i]).s, 0755);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		local_write(text("layers/lower/top/%s", files[i]).s, TEXT, 0444);
	sleep_ms(TICK_MS);
	overlay_mount(server_path(server, "export/layers").s);
	restart_as(server->power, without_handles);
	use_exports("$D/export/" MERGED " *(rw)\n");
	top = server_mount(server, "export/" MERGED);
}

static void unmount(void)
{
	server_stop(server);
	must(umount("layers/merged"));
}

static void assert_all_found(const struct fh handles[], const char *const paths[], size_t count)
{
	for (size_t i = 0; i < count; i++)
		assert_leads_to(&handles[i], text(MERGED "/%s", paths[i]).s);
	for (size_t i = 0; i < count; i++) {
		struct fh again = v3_walk(client, &top, paths[i]);

		assert_true(fh_equal(&again, &handles[i]));
	}
}

static void copy_up(bool without_handles)
{
	const char *paths[] = { ".", "dir", "dir/ours", "dir/theirs" };
	struct fh handles[ARRAY_SIZE(paths)];
	struct v3_data data;

	mount_and_export(without_handles);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		handles[i] = v3_walk(client, &top, paths[i]);
	assert_ok(v3_read(client, &handles[2], 0, 100, NULL));
	assert_ok(v3_write(client, &handles[2], 0, bytes_of("more"), WRITE_FILE_SYNC, NULL));
	assert_ok(v3_read(client, &handles[2], 0, 100, &data));
	assert_bytes_equal(data.bytes, bytes_of("more text"));
	close_cached_files();
	must(rename(MERGED "/dir/theirs", MERGED "/moved"));
	paths[3] = "moved";
	assert_all_found(handles, paths, ARRAY_SIZE(paths));

	/* As when a container is started again. */
	unmount();
	overlay_mount(server_path(server, "export/layers").s);
	start_again();
	assert_all_found(handles, paths, ARRAY_SIZE(paths));
	unmount();
}

static void removal(bool without_handles)
{
	struct fh ours, theirs, empty, odd, upper;
	uint64_t scans;

	mount_and_export(without_handles);
	local_write(MERGED "/upper", TEXT, 0644);
	ours = v3_walk(client, &top, "file");
	theirs = v3_walk(client, &top, "dir/theirs");
	empty = v3_walk(client, &top, "empty");
	odd = v3_walk(client, &top, "odd (deleted)");
	upper = v3_walk(client, &top, "upper");
	scans = server_stat(server, "scans");
	assert_ok(v3_remove(client, &top, "file", NULL));
	assert_stale(&ours);
	assert_leads_to(&odd, MERGED "/odd (deleted)");
	assert_int_equal(server_stat(server, "scans"), scans);

	must(unlink(MERGED "/dir/theirs"));
	must(rmdir(MERGED "/empty"));
	assert_stale(&theirs);
	assert_stale(&empty);

	/* The new file is likely to get the old one's inode number. */
	close_cached_files();
	must(unlink(MERGED "/upper"));
	sleep_ms(TICK_MS);
	local_write(MERGED "/upper", TEXT, 0644);
	assert_stale(&upper);
	unmount();
}

static void handles_survive_copy_up(void)
{
	copy_up(false);
}

static void handles_survive_copy_up_by_birth_time(void)
{
	copy_up(true);
}

static void removed_files_are_stale(void)
{
	removal(false);
}

static void removed_files_are_stale_by_birth_time(void)
{
	removal(true);
}

static const struct wire_test tests[] = {
	WIRE_TEST(handles_survive_copy_up),
	WIRE_TEST(removed_files_are_stale),
	WIRE_TEST(handles_survive_copy_up_by_birth_time),
	WIRE_TEST(removed_files_are_stale_by_birth_time),
};

WIRE_MAIN(tests)
