/*
 * kernel_handles, with handles that are built here as nfsd builds them, and forged ones.
 * tests/peer/takeover.sh gets them from nfsd itself.
 *
 * Run: needs real-root
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "rpc/util/xdr.h"
#include "tests/wire/delegated.h"

#define OPTIONS "rw,no_root_squash,kernel_handles"

enum {
	FSID = 77,
	FILE_TYPE_AT = 3,
	FORGERIES = 300,
};

static struct fh root_by(uint8_t fsid_type, const void *fsid, size_t len)
{
	struct fh fh = { .len = 4 + len, .data = { 1, 0, fsid_type } };

	memcpy(fh.data + 4, fsid, len);
	return fh;
}

static struct fh root_by_number(uint32_t number)
{
	return root_by(1, &number, sizeof(number));
}

/* For a directory of a tmpfs, whose UUID is its f_fsid written out in hexadecimal. */
static struct fh root_on_tmpfs(const char *path, bool is_top)
{
	uint64_t ino = local_stat(path).st_ino;
	uint8_t fsid[24] = { 0 };
	struct statfs stats;

	must(statfs(path, &stats));
	memcpy(fsid, &ino, sizeof(ino));
	store_be32(store_be32(fsid + 8, stats.f_fsid.__val[0]), stats.f_fsid.__val[1]);
	return is_top ? root_by(6, fsid + 8, 16) : root_by(7, fsid, sizeof(fsid));
}

static const struct fh *under(struct fh top, const char *path)
{
	struct file_handle *id = test_memory(sizeof(*id) + MAX_HANDLE_SZ);
	struct fh *fh = test_memory(sizeof(*fh));
	int mount_id;

	id->handle_bytes = MAX_HANDLE_SZ;
	must(name_to_handle_at(AT_FDCWD, path, id, &mount_id, 0));
	*fh = top;
	fh->data[FILE_TYPE_AT] = (uint8_t)id->handle_type;
	memcpy(fh->data + fh->len, id->f_handle, id->handle_bytes);
	fh->len += id->handle_bytes;
	return fh;
}

/* A search that takes long asks the client to come back. */
static uint32_t try_getattr(const struct fh *fh, struct v3_attr *attr)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	uint32_t status;

	while ((status = v3_getattr(client, fh, attr)) == ST_DELAY && clock_ms() < deadline)
		usleep(SILENCE_MS * 1000);
	return status;
}

/* Exports "in", beside which there is room on the same file system. */
static struct fh export_inner(void)
{
	struct fh top = root_by_number(FSID);

	local_mkdir("in", 0777);
	local_mkdir("in/dir", 0777);
	local_write("in/dir/file", TEXT, 0666);
	use_exports(text("$D/export/in *(" OPTIONS ",fsid=%d)\n", FSID).s);
	assert_ok(try_getattr(&top, NULL));
	return top;
}

static void assert_looks_up(const struct fh *dir, const char *name, const struct fh *expected)
{
	struct v3_object found;

	assert_ok(v3_lookup(client, dir, name, &found));
	assert_true(fh_equal(&found.fh, expected));
}

static void assert_fsid4(struct session *session, const struct fh *fh, uint64_t major)
{
	struct call *call = v4_begin(session, fh);

	put_bitmap(v4_op(call, OP_GETATTR), ATTR(FSID));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(FSID));
	assert_int_equal(get_u64(call), major);
	assert_int_equal(get_u64(call), 0);
}

static void an_old_mount_keeps_its_form(void)
{
	struct fh top = export_inner();
	const struct fh *dir = under(top, "in/dir");
	struct v3_listing listing = { 0 };
	struct v3_object made;
	struct v3_entry entry;
	struct v3_data data;
	struct call *call;
	size_t entries = 0;

	assert_ok(v3_read(client, under(top, "in/dir/file"), 0, 100, &data));
	assert_bytes_equal(data.bytes, TEXT);
	assert_int_equal(data.attr.fsid, FSID);
	assert_looks_up(&top, "dir", dir);
	assert_looks_up(dir, "..", &top);
	assert_looks_up(&top, "..", &top);
	assert_ok(v3_create(client, dir, "new", CREATE_GUARDED, V3_MODE(0644), &made));
	assert_true(fh_equal(&made.fh, under(top, "in/dir/new")));

	call = v3_put_readdir(call_scratch(client), dir, true, &listing, 4096);
	call_send(call);
	assert_ok(v3_get_readdir(call, &listing));
	for (; v3_get_entry(call, &listing, &entry); entries++) {
		bool is_top = strcmp(entry.name, "..") == 0;

		assert_true(fh_equal(&entry.fh,
				     is_top ? &top : under(top, text("in/dir/%s", entry.name).s)));
	}
	assert_int_equal(entries, 4);
}

static void a_new_mount_gets_signed_handles(void)
{
	struct fh top = export_inner(), fresh = server_mount(server, "export/in");
	struct fh file = v3_walk(client, &fresh, "dir/file");

	assert_ok(try_getattr(under(top, "in/dir/file"), NULL));
	assert_int_not_equal(fresh.data[1], 0);
	assert_int_not_equal(file.data[1], 0);
	file.data[file.len - 1] ^= 1;
	assert_int_equal(try_getattr(&file, NULL), ST_STALE);
}

static void only_an_entry_with_the_option_takes_them(void)
{
	struct fh top = export_inner();

	use_exports(text("$D/export/in *(rw,fsid=%d) %s(" OPTIONS ",fsid=%d)\n", FSID,
			 host_address(ALPHA), FSID)
			    .s);
	assert_ok(v3_getattr(connect_from(ALPHA), &top, NULL));
	assert_int_equal(v3_getattr(connect_from(BETA), &top, NULL), ST_STALE);
	use_exports(text("$D/export/in *(rw,fsid=%d)\n", FSID).s);
	assert_int_equal(v3_getattr(connect_from(ALPHA), &top, NULL), ST_STALE);

	server_set_exports(server, "$D/export/in *(kernel_handles,subtree_check)\n");
	assert_false(server_reload(server));
}

static void a_forged_handle_reaches_nothing_outside(void)
{
	static const char *const outside[] = { ".",	 "secret",	"linked",
					       "beside", "beside/file", "inner" };
	struct fh top = export_inner();

	local_write("secret", TEXT, 0666);
	local_write("linked", TEXT, 0666);
	local_write("inner", TEXT, 0666);
	local_mkdir("beside", 0777);
	local_write("beside/file", TEXT, 0666);
	must(link("linked", "beside/link"));
	must(symlink("../secret", "in/symlink"));
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		assert_int_equal(try_getattr(under(top, outside[i]), NULL), ST_STALE);
		/* The first refusal must have left nothing in a cache. */
		assert_int_equal(try_getattr(under(top, outside[i]), NULL), ST_STALE);
	}
}

/* After a boot, the kernel knows no path for a file that it opens by handle. */
static void a_forged_handle_is_told_from_a_true_one_on_a_cold_disk(void)
{
	struct fh top = root_by_number(FSID);
	const struct fh *inside, *outside;

	local_run((const char *[]){ "sh", "-ec",
				    "truncate -s 8M image; mkfs.ext4 -q image; mkdir disk;"
				    "mount -o loop image disk; mkdir -p disk/in/dir;"
				    "touch disk/in/dir/file disk/secret",
				    NULL });
	inside = under(top, "disk/in/dir/file");
	outside = under(top, "disk/secret");
	must(umount("disk"));
	local_run((const char *[]){ "mount", "-o", "loop", "image", "disk", NULL });
	use_exports(text("$D/export/disk/in *(" OPTIONS ",fsid=%d)\n", FSID).s);
	assert_int_equal(try_getattr(outside, NULL), ST_STALE);
	assert_ok(try_getattr(inside, NULL));
	assert_int_equal(try_getattr(outside, NULL), ST_STALE);
	must(umount2("disk", MNT_DETACH));
}

static void a_link_inside_is_enough(void)
{
	struct fh top = export_inner();

	must(link("in/dir/file", "outside"));
	assert_ok(try_getattr(under(top, "outside"), NULL));
}

static void the_state_directory_stays_hidden(void)
{
	struct fh top = root_by_number(FSID);
	struct text late = server_path(server, "state/late");

	use_exports(text("$D *(" OPTIONS ",fsid=%d)\n", FSID).s);
	local_write(late.s, TEXT, 0666);
	assert_ok(try_getattr(under(top, "."), NULL));
	assert_int_equal(try_getattr(under(top, server_path(server, "state").s), NULL), ST_ACCES);
	assert_int_equal(try_getattr(under(top, server_path(server, "state/identity").s), NULL),
			 ST_ACCES);
	assert_int_equal(try_getattr(under(top, late.s), NULL), ST_ACCES);
	must(unlink(late.s));
}

/* The kernel itself takes a generation of 0 for any, and ignores what follows a file id. */
static void a_handle_forged_from_another_is_refused(void)
{
	struct fh top = export_inner();
	const struct fh *file = under(top, "in/dir/file");
	uint64_t state = random_seed();

	for (unsigned int i = 0; i < FORGERIES; i++) {
		struct fh forged = *file;
		uint32_t status;

		if (i == 0)
			memset(forged.data + forged.len - 4, 0, 4);
		else if (i % 4 == 0)
			forged.len = random_below(&state, 65);
		else
			forged.data[random_below(&state, forged.len)] ^= random_next(&state);
		status = try_getattr(&forged, NULL);
		assert_true(fh_equal(&forged, file) ? status == ST_OK
						    : status == ST_STALE || status == ST_BADHANDLE);
	}
}

static void a_uuid_names_a_whole_disk_or_a_directory_on_it(void)
{
	struct fh whole, part;
	struct v3_attr attr;
	uint64_t first_half;

	mount_here("tmpfs", "one", NULL);
	mount_here("tmpfs", "two", NULL);
	local_mkdir("two/part", 0777);
	local_write("one/file", TEXT, 0666);
	local_write("two/part/file", TEXT, 0666);
	local_write("two/secret", TEXT, 0666);
	use_exports("$D/export/one *(" OPTIONS ")\n$D/export/two/part *(" OPTIONS ")\n");
	whole = root_on_tmpfs("one", true);
	part = root_on_tmpfs("two/part", false);

	assert_ok(try_getattr(&whole, &attr));
	memcpy(&first_half, whole.data + 4, sizeof(first_half));
	assert_int_equal(attr.fsid, first_half);
	assert_fsid4(log_in(1), &whole, load_be64(whole.data + 4));
	assert_looks_up(&whole, "file", under(whole, "one/file"));
	assert_ok(try_getattr(&part, NULL));
	assert_looks_up(&part, "file", under(part, "two/part/file"));
	assert_int_equal(try_getattr(under(part, "two/secret"), NULL), ST_STALE);
	assert_int_equal(try_getattr(under(root_on_tmpfs("two", true), "two/secret"), NULL),
			 ST_STALE);
}

static uint64_t covered_inode(const char *parent, const char *name)
{
	DIR *dir = opendir(parent);
	uint64_t ino = 0;

	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));)
		ino = strcmp(entry->d_name, name) == 0 ? entry->d_ino : ino;
	must(closedir(dir));
	return ino;
}

static void a_mount_below_needs_crossmnt(void)
{
	struct fh top = export_inner(), below;
	struct call *call;

	mount_here("tmpfs", "in/below", NULL);
	below = root_on_tmpfs("in/below", true);
	assert_int_equal(try_getattr(&below, NULL), ST_STALE);
	use_exports(text("$D/export/in *(" OPTIONS ",crossmnt,fsid=%d)\n", FSID).s);
	assert_ok(try_getattr(&below, NULL));
	assert_looks_up(&top, "below", &below);

	call = v4_begin(log_in(1), &below);
	put_bitmap(v4_op(call, OP_GETATTR), ATTR(MOUNTED_ON_FILEID));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(MOUNTED_ON_FILEID));
	assert_int_equal(get_u64(call), covered_inode("in", "below"));
}

static void a_late_disk_is_awaited(void)
{
	struct fh top = root_by_number(FSID);
	struct v3_attr attr;

	local_mkdir("late", 0777);
	use_exports(text("$D/export/late *(" OPTIONS ",mountpoint,fsid=%d)\n", FSID).s);
	assert_int_equal(v3_getattr(client, &top, NULL), ST_DELAY);
	must(rmdir("late"));
	mount_here("tmpfs", "late", NULL);
	assert_ok(try_getattr(&top, &attr));
	assert_attr_matches(&attr, "late");
}

static void the_pseudo_root_leads_to_the_same_handles(void)
{
	struct fh top = export_inner(), pseudo_root = root_by_number(0), found;
	struct session *session = log_in(1);
	struct v4_file file = { 0 };

	assert_fsid4(session, &pseudo_root, 0);
	assert_ok(v4_walk(session, &pseudo_root, server_path(server, "export").s + 1, &found));
	assert_int_equal(found.data[1], 0);
	assert_ok(v4_walk(session, &found, "in", &found));
	assert_true(fh_equal(&found, &top));
	assert_fsid4(session, &top, FSID);
	assert_ok(v4_open(session, under(top, "in/dir"), "file", &file));
	assert_true(fh_equal(&file.fh, under(top, "in/dir/file")));
	assert_ok(v4_close(&file));
}

/* These are the bytes that nfsd gives, under nfs-utils 2.6.2. */
static void a_pseudo_directory_has_the_uuid_of_its_path(void)
{
	struct fh pseudo_root = root_by_number(0), found;
	struct fh expected =
		root_by(6, "\x0c\x21\xa5\xbe\xc5\x39\x5c\x60\x81\xba\x26\x13\x90\x41\xc6\xd8", 16);

	must(mount("tmpfs", "/srv", "tmpfs", 0, NULL));
	local_mkdir("/srv/data", 0777);
	use_exports("/srv/data *(" OPTIONS ")\n");
	assert_ok(v4_walk(log_in(1), &pseudo_root, "srv", &found));
	assert_true(fh_equal(&found, &expected));
	must(umount2("/srv", MNT_DETACH));
}

/* The client checks the handle in the recall. */
static void a_delegation_outlasts_an_upgrade_and_is_recalled(void)
{
	struct fh top = export_inner();
	struct delegation held = { .file.access = SHARE_READ };
	struct local_job *job;

	assert_ok(v4_open_delegated(log_in(2), under(top, "in/dir"), "file", &held));
	assert_int_equal(held.type, READ_DELEGATION);
	assert_true(fh_equal(&held.file.fh, under(top, "in/dir/file")));
	server_upgrade(server);
	assert_looks_up(under(top, "in/dir"), "file", &held.file.fh);
	job = local_job_start(open_for_writing, "in/dir/file");
	v4_await_recall(&held);
	assert_ok(v4_return_delegation(&held));
	assert_int_equal(local_job_finish(job), 0);
	assert_ok(v4_close(&held.file));
}

static void rnfsctl_names_who_uses_them(void)
{
	struct fh top = export_inner();
	const char *address, *path;
	json_t *answer, *users;

	assert_ok(v3_getattr(connect_from(GAMMA), &top, NULL));
	server_upgrade(server);
	answer = server_command(server, "clients");
	users = json_object_get(answer, "kernel_handles");
	must(json_unpack(json_array_get(users, json_array_size(users) - 1), "{ss ss}", "address",
			 &address, "path", &path));
	assert_string_equal(address, host_address(GAMMA));
	assert_string_equal(path, server_path(server, "export/in").s);
	json_decref(answer);
}

static const struct wire_test tests[] = {
	WIRE_TEST(an_old_mount_keeps_its_form),
	WIRE_TEST(a_new_mount_gets_signed_handles),
	WIRE_TEST(only_an_entry_with_the_option_takes_them),
	WIRE_TEST(a_forged_handle_reaches_nothing_outside),
	WIRE_TEST(a_forged_handle_is_told_from_a_true_one_on_a_cold_disk),
	WIRE_TEST(a_link_inside_is_enough),
	WIRE_TEST(the_state_directory_stays_hidden),
	WIRE_TEST(a_handle_forged_from_another_is_refused),
	WIRE_TEST(a_uuid_names_a_whole_disk_or_a_directory_on_it),
	WIRE_TEST(a_mount_below_needs_crossmnt),
	WIRE_TEST(a_late_disk_is_awaited),
	WIRE_TEST(the_pseudo_root_leads_to_the_same_handles),
	WIRE_TEST(a_pseudo_directory_has_the_uuid_of_its_path),
	WIRE_TEST(a_delegation_outlasts_an_upgrade_and_is_recalled, .fresh = true),
	WIRE_TEST(rnfsctl_names_who_uses_them),
};

WIRE_MAIN(tests)
