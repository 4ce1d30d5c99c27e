/*
 * File handles last as long as their files, and lead nowhere else.
 *
 * Run: cell check host asan DAEMON=user
 * Run: cell check host asan DAEMON=user EXPORT_FS=overlay
 * Run: cell full host plain DAEMON=container EXPORT_FS=overlay
 * Run: wire_cells tcp udp
 */
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include "tests/harness/harness.h"

static void assert_reads(const struct fh *file, struct slice content)
{
	struct v3_data data;

	assert_ok(v3_read(client, file, 0, 100, &data));
	assert_bytes_equal(data.bytes, content);
}

static void assert_useless(const struct fh *fh)
{
	uint32_t status = v3_getattr(client, fh, NULL);

	expect(status == ST_STALE || status == ST_BADHANDLE, "GETATTR gave status %u", status);
}

/* Exports "a" and "b" with these options, each holding "file" with the directory's name in it. */
static void export_two(const char *a_options, const char *b_options, struct fh roots[2],
		       struct fh files[2])
{
	static const char *const names[] = { "a", "b" };

	for (int i = 0; i < 2; i++) {
		local_mkdir(names[i], 0777);
		local_write(text("%s/file", names[i]).s, bytes_of(names[i]), 0666);
	}
	use_exports(text("$D/export/a *(%s)\n$D/export/b *(%s)\n", a_options, b_options).s);
	for (int i = 0; i < 2; i++) {
		roots[i] = server_mount(server, text("export/%s", names[i]).s);
		files[i] = v3_walk(client, &roots[i], "file");
	}
}

static void handles_follow_renames(void)
{
	const struct fh *dir = make_dir("a", 0755), *file = make_file("a/file", TEXT, 0644);

	assert_ok(v3_rename(client, &root, "a", &root, "b", NULL));
	assert_ok(v3_mkdir(client, dir, "one", V3_MODE(0755), NULL));
	must(rename("b", "c"));
	must(rename("c/file", "moved"));
	assert_ok(v3_mkdir(client, dir, "two", V3_MODE(0755), NULL));
	assert_true(local_exists("c/one") && local_exists("c/two"));
	assert_reads(file, TEXT);
	assert_true(fh_equal(handle("moved"), file));
}

static void a_removed_file_is_stale(void)
{
	const struct fh *ours = make_file("ours", TEXT, 0644),
			*theirs = make_file("theirs", TEXT, 0644);
	const struct fh *dir = make_dir("dir", 0755);

	assert_reads(ours, TEXT);
	assert_reads(theirs, TEXT);
	assert_ok(v3_remove(client, &root, "ours", NULL));
	must(unlink("theirs"));
	must(rmdir("dir"));
	/* Its inode number is likely to come round again. */
	local_write("ours", bytes_of("other"), 0644);
	assert_int_equal(v3_read(client, ours, 0, 100, NULL), ST_STALE);
	assert_int_equal(v3_read(client, theirs, 0, 100, NULL), ST_STALE);
	assert_int_equal(v3_write(client, theirs, 0, TEXT, WRITE_UNSTABLE, NULL), ST_STALE);
	assert_int_equal(v3_getattr(client, theirs, NULL), ST_STALE);
	assert_int_equal(v3_lookup(client, dir, "x", NULL), ST_STALE);
}

static void handles_outlast_restarts_and_reordering(void)
{
	struct fh roots[2], files[2];
	struct v3_written before, after;

	export_two("rw", "rw", roots, files);
	assert_ok(v3_write(client, &files[0], 1, bytes_of("!"), WRITE_FILE_SYNC, &before));
	server_kill(server);
	local_mkdir("0", 0755);
	must(rename("b/file", "b/renamed"));
	server_set_exports(server, "$D/export/b *(rw)\n$D/export/0 *(rw)\n$D/export/a *(rw)\n");
	start_again();

	assert_reads(&files[0], bytes_of("a!"));
	assert_reads(&files[1], bytes_of("b"));
	roots[0] = v3_walk(client, &roots[1], "renamed");
	assert_true(fh_equal(&roots[0], &files[1]));
	assert_ok(v3_commit(client, &files[0], &after));
	assert_int_not_equal(after.verifier, before.verifier);
	assert_int_equal(after.wcc.after.fsid, before.wcc.after.fsid);
}

static void fsid_names_an_export_wherever_it_moves(void)
{
	struct fh roots[2], files[2];
	struct v3_attr a, b;

	export_two("fsid=11", "fsid=c0ffee00-0000-4000-8000-000000000012", roots, files);
	assert_ok(v3_getattr(client, &files[0], &a));
	assert_ok(v3_getattr(client, &files[1], &b));
	assert_int_equal(a.fsid, 11);
	assert_int_not_equal(a.fsid, b.fsid);
	must(rename("a", "moved"));
	use_exports("$D/export/moved *(fsid=11)\n");
	assert_reads(&files[0], bytes_of("a"));
	assert_useless(&files[1]);
}

static void a_duplicate_fsid_is_refused(void)
{
	struct fh roots[2], files[2];

	export_two("fsid=11", "fsid=12", roots, files);
	server_set_exports(server, "$D/export/a *(fsid=11)\n$D/export/b *(fsid=11)\n");
	assert_false(server_reload(server));
	assert_reads(&files[0], bytes_of("a"));
	assert_reads(&files[1], bytes_of("b"));
}

static void altered_handles_are_refused(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct fh forged;

	assert_reads(file, TEXT);
	for (uint32_t i = 0; i < file->len; i++) {
		forged = *file;
		forged.data[i] ^= 1 << i % 8;
		assert_useless(&forged);
	}
	for (uint32_t len = 0; len <= 64; len++) {
		forged = *file;
		forged.len = len;
		if (len != file->len)
			assert_useless(&forged);
	}
}

/* A client of one export must not reach another's files by joining parts of two handles. */
static void spliced_handles_are_refused(void)
{
	struct fh roots[2], files[2];

	export_two("rw", "ro", roots, files);
	for (uint32_t at = 1; at < files[1].len; at++) {
		struct fh forged = files[1];

		memcpy(forged.data, files[0].data, at);
		if (!fh_equal(&forged, &files[0]) && !fh_equal(&forged, &files[1]))
			assert_useless(&forged);
	}
}

static void another_servers_handles_are_refused(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);

	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	start_again();
	assert_useless(file);
}

static void nothing_moves_between_exports(void)
{
	struct fh roots[2], files[2];

	export_two("rw", "rw,all_squash", roots, files);
	assert_int_equal(v3_rename(client, &roots[0], "file", &roots[1], "new", NULL), ST_XDEV);
	assert_int_equal(v3_link(client, &files[0], &roots[1], "new", NULL), ST_XDEV);
	assert_false(local_exists("b/new"));
}

/* Neither LOOKUP nor READDIRPLUS may give out the true parent of @dir. */
static void assert_no_way_up(const struct fh *dir, const char *parent)
{
	ino_t forbidden = local_stat(parent).st_ino;
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	struct v3_object found;
	struct v3_entry entry;

	if (v3_lookup(client, dir, "..", &found) == ST_OK) {
		assert_ok(v3_getattr(client, &found.fh, &found.attr));
		assert_int_not_equal(found.attr.fileid, forbidden);
	}
	call_send(v3_put_readdir(call, dir, true, &listing, 8192));
	if (v3_get_readdir(call, &listing) != ST_OK)
		return;
	while (v3_get_entry(call, &listing, &entry)) {
		if (entry.fh.len)
			assert_ok(v3_getattr(client, &entry.fh, &entry.attr));
		assert_true(!entry.attr.present || entry.attr.fileid != forbidden);
	}
}

static void dotdot_stops_at_the_export(void)
{
	assert_no_way_up(&root, "..");
}

static void dotdot_stops_at_a_directory_moved_out(void)
{
	const struct fh *dir = make_dir("dir", 0755), *sub = make_dir("dir/sub", 0755);

	assert_true(fh_equal(handle("dir/sub/../.."), &root));
	local_mkdir("../elsewhere", 0755);
	must(rename("dir", "../elsewhere/dir"));
	assert_no_way_up(dir, "../elsewhere");
	assert_no_way_up(sub, "../elsewhere/dir");
}

static void symlinks_are_not_followed(void)
{
	must(symlink(server->dir, "out"));
	assert_int_equal(v3_lookup(client, handle("out"), "state", NULL), ST_NOTDIR);
	assert_int_equal(v3_mkdir(client, handle("out"), "new", NULL, NULL), ST_NOTDIR);
}

static void an_unexported_mount_stays_hidden(void)
{
	struct v3_object dir;

	mount_here("tmpfs", "mounted", "");
	local_write("mounted/secret", TEXT, 0644);
	if (v3_lookup(client, &root, "mounted", &dir) == ST_OK)
		assert_int_not_equal(v3_lookup(client, &dir.fh, "secret", NULL), ST_OK);
	assert_int_not_equal(mount_as(options_from(ALPHA), "export/mounted", NULL), ST_OK);
}

static void crossmnt_and_nohide_reveal_a_mount(void)
{
	static const char *const exports[] = {
		"$D/export *(rw,crossmnt)\n",
		"$D/export *(rw)\n$D/export/mounted *(ro,nohide,fsid=5)\n",
	};
	struct v3_attr outer, inner;

	mount_here("tmpfs", "mounted", "");
	local_write("mounted/file", TEXT, 0666);
	for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
		use_exports(exports[i]);
		assert_reads(handle("mounted/file"), TEXT);
		assert_ok(v3_getattr(client, &root, &outer));
		assert_ok(v3_getattr(client, handle("mounted"), &inner));
		assert_int_not_equal(inner.fsid, outer.fsid);
		assert_int_equal(
			v3_write(client, handle("mounted/file"), 0, TEXT, WRITE_UNSTABLE, NULL),
			i ? ST_ROFS : ST_OK);
	}
}

static void an_unexported_disk_can_be_unmounted(void)
{
	struct fh disk, file;

	mount_here("tmpfs", "disk", "");
	local_write("disk/file", TEXT, 0666);
	use_exports("$D/export/disk *(rw,fsid=5)\n");
	disk = server_mount(server, "export/disk");
	file = v3_walk(client, &disk, "file");
	assert_reads(&file, TEXT);
	use_exports("");
	must(umount("disk"));
	assert_useless(&file);
}

static void a_shortage_of_descriptors_makes_no_handle_stale(void)
{
	struct rlimit usual, few;
	const struct fh *file;
	struct v3_attr attr;
	uint32_t status;

	mount_here("tmpfs", "disk", NULL);
	local_write("disk/file", TEXT, 0644);
	export_to("*(rw,crossmnt)");
	file = handle("disk/file");
	server_stop(server);
	start_again();
	assert_ok(v3_getattr(client, &root, &attr));

	must(prlimit(server->pid, RLIMIT_NOFILE, NULL, &usual));
	few = (struct rlimit){ 0, usual.rlim_max };
	do {
		must(prlimit(server->pid, RLIMIT_NOFILE, &few, NULL));
		status = v3_getattr(client, file, &attr);
	} while (status == ST_DELAY && ++few.rlim_cur < usual.rlim_cur);
	must(prlimit(server->pid, RLIMIT_NOFILE, &usual, NULL));
	assert_true(few.rlim_cur > 0);
	assert_ok(status);
}

static const struct wire_test tests[] = {
	WIRE_TEST(handles_follow_renames),
	WIRE_TEST(a_removed_file_is_stale),
	WIRE_TEST(altered_handles_are_refused),
	WIRE_TEST(dotdot_stops_at_the_export),
	WIRE_TEST(dotdot_stops_at_a_directory_moved_out),
	WIRE_TEST(symlinks_are_not_followed),
	WIRE_TEST(an_unexported_mount_stays_hidden),
	WIRE_TEST(crossmnt_and_nohide_reveal_a_mount),
	WIRE_TEST(a_shortage_of_descriptors_makes_no_handle_stale, .only = ON_TCP,
		  .many_users = true),
	WIRE_TEST(an_unexported_disk_can_be_unmounted),
	WIRE_TEST(another_servers_handles_are_refused),
	WIRE_TEST(handles_outlast_restarts_and_reordering),
	WIRE_TEST(fsid_names_an_export_wherever_it_moves),
	WIRE_TEST(a_duplicate_fsid_is_refused),
	WIRE_TEST(spliced_handles_are_refused),
	WIRE_TEST(nothing_moves_between_exports),
};

WIRE_MAIN(tests)
