/*
 * The NFSv3 procedures that work on one file, checked against the local directory.
 *
 * Run: cell check host asan DAEMON=user
 * Run: cell check host asan DAEMON=user EXPORT_FS=overlay
 * Run: cell full host plain DAEMON=container EXPORT_FS=overlay
 * Run: wire_cells tcp udp
 */
#include <limits.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "tests/harness/harness.h"

static void getattr_reports_every_type(void)
{
	static const char *const names[] = { "file", "dir", "link", "fifo", "sock", "chr", "blk" };
	struct v3_attr attr;

	local_write("file", noise(5000), 04751);
	local_mkdir("dir", 01777);
	must(symlink("nowhere", "link"));
	must(mkfifo("fifo", 0600));
	must(mknod("sock", S_IFSOCK | 0600, 0));
	must(mknod("chr", S_IFCHR | 0600, makedev(300, 70000)));
	must(mknod("blk", S_IFBLK | 0600, makedev(301, 1)));
	must(lchown("link", ALICE, STRANGER));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_ok(v3_getattr(client, handle(names[i]), &attr));
		assert_attr_matches(&attr, names[i]);
		assert_int_equal(attr.used, local_stat(names[i]).st_blocks * 512);
	}
}

static void local_changes_show_at_once(void)
{
	const struct fh *file = make_file("file", bytes_of("old"), 0644);
	struct v3_data data;

	assert_ok(v3_read(client, file, 0, 100, &data));
	assert_bytes_equal(data.bytes, bytes_of("old"));
	local_write("file", bytes_of("newer"), 0600);
	assert_ok(v3_read(client, file, 0, 100, &data));
	assert_bytes_equal(data.bytes, bytes_of("newer"));
	assert_attr_matches(&data.attr, "file");
}

static void setattr_sets_everything_at_once(void)
{
	const struct v3_sattr wanted = {
		.set = SET_MODE | SET_UID | SET_GID | SET_SIZE | SET_ATIME | SET_MTIME,
		.mode = 06750,
		.uid = ALICE,
		.gid = BOB,
		.size = 4,
		.atime = { 3000000000, 1 },
		.mtime = { 1000000000, 123456789 },
	};
	struct v3_wcc wcc;
	struct stat st;

	assert_ok(v3_setattr(client, make_file("file", TEXT, 0644), &wanted, NULL, &wcc));
	st = local_stat("file");
	assert_int_equal(st.st_mode, S_IFREG | wanted.mode);
	assert_int_equal(st.st_uid, ALICE);
	assert_int_equal(st.st_gid, BOB);
	assert_memory_equal(&st.st_atim, &wanted.atime, sizeof(st.st_atim));
	assert_memory_equal(&st.st_mtim, &wanted.mtime, sizeof(st.st_mtim));
	assert_attr_matches(&wcc.after, "file");
	assert_true(local_holds("file", bytes_of("some")));
}

static void setattr_takes_the_servers_time(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	time_t made = local_stat("file").st_mtime;

	must(utimensat(AT_FDCWD, "file", (struct timespec[]){ { 5, 0 }, { 6, 0 } }, 0));
	assert_ok(v3_setattr(client, file, &(struct v3_sattr){ .set = SET_MTIME_NOW }, NULL, NULL));
	assert_true(local_stat("file").st_mtime >= made);
	assert_int_equal(local_stat("file").st_atime, 5);
}

static void setattr_obeys_its_guard(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct timespec ctime = local_stat("file").st_ctim, wrong = { ctime.tv_sec - 1, 0 };

	assert_int_equal(v3_setattr(client, file, V3_MODE(0600), &wrong, NULL), ST_NOT_SYNC);
	assert_int_equal(local_stat("file").st_mode & 0777, 0644);
	assert_ok(v3_setattr(client, file, V3_MODE(0600), &ctime, NULL));
	assert_int_equal(local_stat("file").st_mode & 0777, 0600);
}

static void setattr_refuses_impossible_sizes(void)
{
	struct v3_sattr size = { .set = SET_SIZE, .size = UINT64_MAX };
	uint32_t status = v3_setattr(client, make_file("file", TEXT, 0644), &size, NULL, NULL);

	assert_true(status == ST_FBIG || status == ST_INVAL);
	assert_true(local_holds("file", TEXT));
	size.size = 0;
	status = v3_setattr(client, make_dir("dir", 0755), &size, NULL, NULL);
	assert_true(status == ST_ISDIR || status == ST_INVAL);
}

static void awkward_sizes_survive_both_ways(void)
{
	const uint32_t sizes[] = { 1,	  2,	3,    4,    723,   1001,	   1024,
				   4095,  4096, 4109, 8193, 32767, io_max / 2 + 1, io_max - 1,
				   io_max };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct v3_written written;
	struct v3_data data;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct slice content = noise(sizes[i]);

		must(truncate("file", 0));
		assert_ok(v3_write(client, file, 0, content, WRITE_UNSTABLE, &written));
		assert_int_equal(written.count, sizes[i]);
		assert_attr_matches(&written.wcc.after, "file");
		assert_true(local_holds("file", content));

		assert_ok(v3_read(client, file, 0, sizes[i], &data));
		assert_bytes_equal(data.bytes, content);
		assert_true(data.eof);
		assert_ok(v3_read(client, file, 1, io_max, &data));
		assert_bytes_equal(data.bytes, slice_make(content.data + 1, content.len - 1));
		assert_true(data.eof);
	}
}

static void read_stops_at_the_end_and_the_limit(void)
{
	struct slice content = noise(2 * (size_t)io_max + 5);
	const struct fh *file = make_file("file", content, 0644);
	const uint64_t past[] = { content.len, content.len + 1, INT64_MAX, UINT64_MAX };
	struct v3_data data;

	assert_ok(v3_read(client, file, 0, 0, &data));
	assert_true(data.bytes.len == 0 && !data.eof);
	assert_ok(v3_read(client, file, 3, UINT32_MAX, &data));
	assert_bytes_equal(data.bytes, slice_make(content.data + 3, io_max));
	assert_false(data.eof);
	for (size_t i = 0; i < ARRAY_SIZE(past); i++) {
		assert_ok(v3_read(client, file, past[i], 8192, &data));
		assert_true(data.bytes.len == 0 && data.eof);
	}
}

/* Pages that were on their way out when the file shrank must not leave a reply short. */
static void reads_race_with_truncation(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *call = call_new(client);
	struct slice content = noise(io_max);
	struct v3_data data;

	for (size_t round = 0; round < 40; round++) {
		size_t kept = content.len / 40 * round;

		local_write("file", content, 0644);
		call_send(v3_put_read(call, file, 0, io_max));
		assert_true(client_flush(client, PATIENCE_MS));
		usleep(round % 8 * 20);
		must(truncate("file", kept));
		assert_ok(v3_get_read(call, &data));
		assert_in_range(data.bytes.len, kept, content.len);
		assert_bytes_equal(slice_make(data.bytes.data, kept),
				   slice_make(content.data, kept));
	}
}

static void offsets_have_64_bits(void)
{
	const uint64_t far = (UINT64_C(5) << 32) + 1, too_far[] = { INT64_MAX, UINT64_MAX };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct v3_data data;

	assert_ok(v3_write(client, file, far, bytes_of("far"), WRITE_UNSTABLE, NULL));
	assert_int_equal(local_stat("file").st_size, far + 3);
	assert_ok(v3_read(client, file, far - 2, 100, &data));
	assert_bytes_equal(data.bytes, slice_make("\0\0far", 5));

	for (size_t i = 0; i < ARRAY_SIZE(too_far); i++) {
		uint32_t status = v3_write(client, file, too_far[i], TEXT, WRITE_UNSTABLE, NULL);

		assert_true(status == ST_FBIG || status == ST_INVAL);
	}
	assert_int_equal(local_stat("file").st_size, far + 3);
}

static void an_empty_write_changes_nothing(void)
{
	struct v3_written written;

	assert_ok(v3_write(client, make_file("file", TEXT, 0644), 1000, bytes_of(""),
			   WRITE_UNSTABLE, &written));
	assert_int_equal(written.count, 0);
	assert_true(local_holds("file", TEXT));
}

/* Opening the FIFO would hang, and following the link would leave the export. */
static void io_is_for_regular_files_only(void)
{
	static const char *const names[] = { "dir", "link", "fifo", "zero" };
	struct text outside = server_path(server, "outside");

	local_write(outside.s, TEXT, 0666);
	local_mkdir("dir", 0777);
	must(symlink(outside.s, "link"));
	must(mkfifo("fifo", 0666));
	must(mknod("zero", S_IFCHR | 0666, makedev(1, 5)));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct fh *fh = handle(names[i]);
		uint32_t status = v3_read(client, fh, 0, 100, NULL);

		assert_true(status == ST_INVAL || (i == 0 && status == ST_ISDIR));
		status = v3_write(client, fh, 0, bytes_of("x"), WRITE_UNSTABLE, NULL);
		assert_true(status == ST_INVAL || (i == 0 && status == ST_ISDIR));
	}
	v3_setattr(client, handle("link"), V3_MODE(0600), NULL, NULL);
	v3_setattr(client, handle("link"), &(struct v3_sattr){ .set = SET_SIZE }, NULL, NULL);
	assert_true(local_holds(outside.s, TEXT));
	assert_int_equal(local_stat(outside.s).st_mode & 0777, 0666);
}

static void a_full_disk_says_so(void)
{
	struct v3_written written = { 0 };
	struct slice content = noise(16 * KiB);
	struct v3_object file;
	uint32_t status = ST_OK;
	struct fh small;

	mount_here("tmpfs", "small", "size=64k");
	use_exports("$D/export/small *(rw,no_root_squash,fsid=7)\n");
	small = server_mount(server, "export/small");
	assert_ok(v3_create(client, &small, "file", CREATE_GUARDED, V3_MODE(0644), &file));
	for (uint64_t at = 0; at < 1 * MiB && status == ST_OK; at += written.count)
		status = v3_write(client, &file.fh, at, content, WRITE_FILE_SYNC, &written);
	assert_int_equal(status, ST_NOSPC);
}

static void stable_writes_and_commits_sync(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	uint64_t syncs = server_stat(server, "syncs");
	struct v3_written first, next;

	assert_ok(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, &first));
	assert_int_equal(first.committed, WRITE_UNSTABLE);
	assert_int_equal(server_stat(server, "syncs"), syncs);

	assert_ok(v3_commit(client, file, &next));
	assert_int_equal(next.verifier, first.verifier);
	assert_attr_matches(&next.wcc.after, "file");
	assert_int_equal(server_stat(server, "syncs"), ++syncs);

	for (enum stability stability = WRITE_DATA_SYNC; stability <= WRITE_FILE_SYNC;
	     stability++) {
		assert_ok(v3_write(client, file, 0, TEXT, stability, &next));
		assert_in_range(next.committed, stability, WRITE_FILE_SYNC);
		assert_int_equal(next.verifier, first.verifier);
		assert_int_equal(server_stat(server, "syncs"), ++syncs);
	}
}

/* Makes the change numbered @step, of which each builds on the last. False past the end. */
static bool change(int step)
{
	uint32_t status;

	switch (step) {
	case 0:
		status = v3_create(client, &root, "a", CREATE_GUARDED, V3_MODE(0644), NULL);
		break;
	case 1:
		status = v3_setattr(client, handle("a"), V3_MODE(0600), NULL, NULL);
		break;
	case 2:
		status = v3_write(client, handle("a"), 0, TEXT, WRITE_FILE_SYNC, NULL);
		break;
	case 3:
		status = v3_link(client, handle("a"), &root, "b", NULL);
		break;
	case 4:
		status = v3_rename(client, &root, "b", &root, "c", NULL);
		break;
	case 5:
		status = v3_remove(client, &root, "c", NULL);
		break;
	case 6:
		status = v3_mkdir(client, &root, "d", V3_MODE(0755), NULL);
		break;
	case 7:
		status = v3_rmdir(client, &root, "d", NULL);
		break;
	case 8:
		status = v3_symlink(client, &root, "e", "a", NULL);
		break;
	case 9:
		status = v3_mknod(client, &root, "f", FT_FIFO, 0, NULL);
		break;
	default:
		return false;
	}
	assert_ok(status);
	return true;
}

static void a_sync_export_syncs_every_change(void)
{
	uint64_t before = server_stat(server, "syncs");

	for (int step = 0; change(step); step++) {
		uint64_t after = server_stat(server, "syncs");

		expect(after > before, "change %d was not synced", step);
		before = after;
	}
}

static void an_async_export_syncs_nothing(void)
{
	uint64_t before = server_stat(server, "syncs");

	export_to("*(rw,async,no_root_squash)");
	for (int step = 0; change(step); step++)
		continue;
	assert_ok(v3_commit(client, handle("a"), NULL));
	assert_int_equal(server_stat(server, "syncs"), before);
}

static void set_times_outlast_a_commit(void)
{
	const struct v3_sattr old = { .set = SET_MTIME, .mtime = { 1000000000, 123456789 } };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct v3_written written;

	assert_ok(v3_write(client, file, 0, noise(9000), WRITE_UNSTABLE, NULL));
	assert_ok(v3_setattr(client, file, &old, NULL, NULL));
	assert_ok(v3_commit(client, file, &written));
	assert_memory_equal(&written.wcc.after.mtime, &old.mtime, sizeof(old.mtime));
	assert_attr_matches(&written.wcc.after, "file");
}

static void symlinks_keep_their_text(void)
{
	static const size_t lengths[] = { 1, 59, 60, 1023, 1025, PATH_MAX - 1 };
	char *target = test_memory(PATH_MAX + 1), found[PATH_MAX];
	struct v3_object link;
	struct slice back;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct text name = text("link%zu", i);

		for (size_t at = 0; at < lengths[i]; at++)
			target[at] = "../\xe9 "[at % 5];
		assert_ok(v3_symlink(client, &root, name.s, target, &link));
		assert_attr_matches(&link.attr, name.s);
		assert_bytes_equal(slice_make(found, must(readlink(name.s, found, sizeof(found)))),
				   bytes_of(target));
		assert_ok(v3_readlink(client, &link.fh, &back));
		assert_bytes_equal(back, bytes_of(target));
	}
	assert_int_equal(v3_symlink(client, &root, "link0", "x", NULL), ST_EXIST);
	assert_int_equal(v3_readlink(client, &root, NULL), ST_INVAL);
	target[PATH_MAX - 1] = 'x';
	assert_int_equal(v3_symlink(client, &root, "long", target, NULL), ST_NAMETOOLONG);
}

static void fsstat_matches_statvfs(void)
{
	struct v3_fsstat usage;
	struct statvfs local;
	struct fh small;

	mount_here("tmpfs", "small", "size=1m,nr_inodes=100");
	local_write("small/file", noise(100000), 0644);
	use_exports("$D/export/small *(fsid=7)\n");
	small = server_mount(server, "export/small");
	assert_ok(v3_fsstat(client, &small, &usage));
	must(statvfs("small", &local));
	assert_int_equal(usage.bytes, 1 * MiB);
	assert_int_equal(usage.free_bytes, local.f_bfree * local.f_frsize);
	assert_int_equal(usage.available_bytes, local.f_bavail * local.f_frsize);
	assert_int_equal(usage.files, 100);
	assert_int_equal(usage.free_files, local.f_ffree);
}

static void fsinfo_and_pathconf_describe_the_export(void)
{
	const uint32_t links_symlinks_and_times = 0x1 | 0x2 | 0x10;
	struct v3_pathconf limits;
	struct v3_fsinfo info;

	assert_ok(v3_fsinfo(client, &root, &info));
	if (server->transport == TRANSPORT_UDP)
		assert_in_range(io_max, 32 * KiB, 63 * KiB);
	else
		assert_int_equal(io_max, 1 * MiB);
	assert_in_range(info.rtpref, 1, info.rtmax);
	assert_in_range(info.wtpref, 1, info.wtmax);
	assert_true(info.max_file_size > UINT32_MAX);
	assert_int_equal(info.properties & links_symlinks_and_times, links_symlinks_and_times);

	assert_ok(v3_pathconf(client, &root, &limits));
	assert_int_equal(limits.name_max, pathconf(".", _PC_NAME_MAX));
	assert_true(limits.link_max > 1);
	assert_true(limits.chown_restricted && limits.case_preserving && !limits.case_insensitive);
}

static const struct wire_test tests[] = {
	WIRE_TEST(getattr_reports_every_type, .real_root = true),
	WIRE_TEST(local_changes_show_at_once),
	WIRE_TEST(setattr_sets_everything_at_once, .many_users = true),
	WIRE_TEST(setattr_takes_the_servers_time),
	WIRE_TEST(setattr_obeys_its_guard),
	WIRE_TEST(setattr_refuses_impossible_sizes),
	WIRE_TEST(awkward_sizes_survive_both_ways),
	WIRE_TEST(read_stops_at_the_end_and_the_limit),
	WIRE_TEST(reads_race_with_truncation),
	WIRE_TEST(offsets_have_64_bits),
	WIRE_TEST(an_empty_write_changes_nothing),
	WIRE_TEST(io_is_for_regular_files_only, .real_root = true),
	WIRE_TEST(a_full_disk_says_so),
	WIRE_TEST(stable_writes_and_commits_sync),
	WIRE_TEST(a_sync_export_syncs_every_change),
	WIRE_TEST(an_async_export_syncs_nothing),
	WIRE_TEST(set_times_outlast_a_commit),
	WIRE_TEST(symlinks_keep_their_text),
	WIRE_TEST(fsstat_matches_statvfs),
	WIRE_TEST(fsinfo_and_pathconf_describe_the_export),
};

WIRE_MAIN(tests)
