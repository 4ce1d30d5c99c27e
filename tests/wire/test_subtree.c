/*
 * subtree_check.
 *
 * Run: wire_cells tcp udp
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/harness/harness.h"

#define CHECKED "*(rw,no_root_squash,subtree_check)"

/* A search that takes long asks the client to come back. */
static uint32_t try_read(const struct fh *file)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	struct v3_data data;
	uint32_t status;

	while ((status = v3_read(client, file, 0, 100, &data)) == ST_DELAY && clock_ms() < deadline)
		usleep(SILENCE_MS * 1000);
	return status;
}

/* Exports "in", beside which there is room on the same file system. Gives "in/dir/file". */
static struct fh export_inner(const char *clients)
{
	struct fh top;

	local_mkdir("in", 0777);
	local_mkdir("in/dir", 0777);
	local_write("in/dir/file", TEXT, 0666);
	use_exports(text("$D/export/in %s\n", clients).s);
	top = server_mount(server, "export/in");
	return v3_walk(client, &top, "dir/file");
}

static void a_file_is_stale_while_it_is_outside(void)
{
	struct fh file = export_inner(CHECKED);

	must(rename("in/dir/file", "in/moved"));
	assert_ok(try_read(&file));
	must(rename("in/moved", "inner"));
	assert_int_equal(try_read(&file), ST_STALE);
	must(rename("inner", "in/dir/file"));
	assert_ok(try_read(&file));
	must(rename("in/dir", "dir"));
	assert_int_equal(try_read(&file), ST_STALE);
}

static void a_link_inside_is_enough(void)
{
	struct fh file = export_inner(CHECKED);

	must(link("in/dir/file", "in/link"));
	must(rename("in/dir/file", "outside"));
	assert_ok(try_read(&file));
	must(unlink("in/link"));
	assert_int_equal(try_read(&file), ST_STALE);
}

static void every_directory_above_must_be_searchable(void)
{
	struct fh file = export_inner(CHECKED);

	become(ALICE);
	assert_ok(try_read(&file));
	must(chmod("in/dir", 0700));
	assert_int_equal(try_read(&file), ST_ACCES);
	use_exports("$D/export/in *(rw,no_subtree_check)\n");
	assert_ok(try_read(&file));
}

static void a_removed_file_stays_open(void)
{
	struct v4_file *file;

	export_to(CHECKED);
	file = open4(log_in(1), "file");
	must(unlink("file"));
	assert_ok(v4_write(file, 0, TEXT));
	assert_ok(v4_close(file));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_file_is_stale_while_it_is_outside),
	WIRE_TEST(a_link_inside_is_enough),
	WIRE_TEST(every_directory_above_must_be_searchable),
	WIRE_TEST(a_removed_file_stays_open, .only = ON_CONNECTIONS),
};

WIRE_MAIN(tests)
