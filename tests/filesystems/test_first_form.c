/*
 * A mount that was made under release 0.1 keeps getting the handles and fsids that it gave.
 *
 * The handles are worked out here by that release's rules, with the primitives whose bytes
 * unpriv/test_layout pins. These tests pass on that release too, which shows the rules to be its
 * own.
 *
 * Run: cell check host asan
 */
#include <fcntl.h>
#include <sodium.h>
#include <sys/statfs.h>

#include "nfs/fs/handle/handle.h"
#include "tests/filesystems/disks.h"

enum {
	KEY_AT = 12, /* in the identity file, after the magic and the version */
};

/* A mounted file system's part of an export. */
struct ids {
	uint64_t export_id, fsid;
	uint32_t fs_id;
};

static void load_key(void)
{
	struct buffer identity = local_read(server_path(server, "state/identity").s);

	expect(sodium_init() >= 0, "cannot start libsodium");
	fs_handle_set_key(identity.data + KEY_AT);
	free(identity.data);
}

static struct file_handle *kernel_handle(const char *path)
{
	struct file_handle *kernel = test_memory(sizeof(*kernel) + MAX_HANDLE_SZ);
	int mount_id;

	kernel->handle_bytes = MAX_HANDLE_SZ;
	must(name_to_handle_at(AT_FDCWD, path, kernel, &mount_id, 0));
	return kernel;
}

static uint64_t hash_of_path(const char *purpose, const char *relative)
{
	return fs_stable_hash(bytes_of(purpose), bytes_of(server_path(server, relative).s));
}

static struct ids ids_of(const char *export, const char *top)
{
	const struct file_handle *kernel = kernel_handle(top);
	uint64_t export_id = hash_of_path("path", export), hash;
	struct statfs stats;

	must(statfs(top, &stats));
	hash = fs_stable_hash(slice_make(&stats.f_fsid, sizeof(stats.f_fsid)),
			      slice_make(kernel->f_handle, kernel->handle_bytes));
	return (struct ids){ export_id, hash ^ export_id, (uint32_t)hash };
}

static struct fh signed_fh(struct fs_handle_fields fields)
{
	struct fs_handle made;
	struct fh fh;

	fields.form = FS_FORM_FIRST;
	fs_handle_make(&made, &fields);
	fh.len = made.len;
	memcpy(fh.data, made.bytes, made.len);
	return fh;
}

static struct fh first_form(struct ids ids, const char *path)
{
	const struct file_handle *kernel = kernel_handle(path);

	return signed_fh((struct fs_handle_fields){
		.kind = FS_HANDLE_FILE,
		.export_id = ids.export_id,
		.fs_id = ids.fs_id,
		.ino = (uint32_t)local_stat(path).st_ino,
		.identity_type = (uint16_t)kernel->handle_type,
		.identity = slice_make(kernel->f_handle, kernel->handle_bytes),
	});
}

static void assert_first_form(const struct fh *fh, struct ids ids, const char *path)
{
	struct fh wanted = first_form(ids, path);
	struct v3_attr attr;

	expect(fh_equal(fh, &wanted), "%s has another handle", path);
	assert_ok(patient_getattr(fh, &attr));
	assert_attr_matches(&attr, path);
	assert_int_equal(attr.fsid, ids.fsid);
}

/* "tmp" is a tmpfs that is exported, and "tmp/disk" a Btrfs that is reached under crossmnt. */
static void set_scene(struct ids *outer, struct ids *inner)
{
	load_key();
	mount_here("tmpfs", "tmp", "");
	must(chdir("tmp"));
	btrfs_mount();
	local_write("plain", TEXT, 0644);
	must(chdir(".."));
	use_exports("$D/export/tmp *(rw,no_root_squash,crossmnt)\n");
	*outer = ids_of("export/tmp", "tmp");
	*inner = ids_of("export/tmp", "tmp/disk");

	/* A new mount has been everywhere first, and its files are in the cache. */
	root = server_mount(server, "export/tmp");
	handle("plain");
	handle("disk/sub/file");
	handle("disk/snap/file");
	root = first_form(*outer, "tmp");
}

static void nfsv3_keeps_its_handles_and_fsids(void)
{
	static const char *const paths[] = { "disk",	    "disk/file",     "disk/sub",
					     "disk/sub/..", "disk/sub/file", "disk/snap/file" };
	struct ids outer, inner;
	struct v3_object made;

	set_scene(&outer, &inner);
	assert_first_form(handle("plain"), outer, "tmp/plain");
	assert_first_form(handle("disk/.."), outer, "tmp");
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_first_form(handle(paths[i]), inner, text("tmp/%s", paths[i]).s);
	assert_ok(v3_mkdir(client, handle("disk/sub"), "dir", V3_MODE(0755), &made));
	assert_first_form(&made.fh, inner, "tmp/disk/sub/dir");
	assert_ok(
		v3_create(client, handle("disk/sub"), "new", CREATE_GUARDED, V3_MODE(0644), &made));
	assert_first_form(&made.fh, inner, "tmp/disk/sub/new");

	server_stop(server);
	start_again();
	assert_first_form(&made.fh, inner, "tmp/disk/sub/new");
	stop_and_unmount("tmp/disk");
}

static void so_does_readdirplus(void)
{
	struct v3_listing listing = { 0 };
	struct ids outer, inner;
	struct v3_entry entry;
	struct call *call;
	int entries = 0;

	set_scene(&outer, &inner);
	call = v3_put_readdir(call_new(client), handle("disk"), true, &listing, 8192);
	call_send(call);
	assert_ok(v3_get_readdir(call, &listing));
	for (; v3_get_entry(call, &listing, &entry); entries++) {
		struct ids ids = strcmp(entry.name, "..") == 0 ? outer : inner;

		assert_first_form(&entry.fh, ids, text("tmp/disk/%s", entry.name).s);
		assert_int_equal(entry.attr.fsid, ids.fsid);
	}
	assert_int_equal(entries, 5);
	stop_and_unmount("tmp/disk");
}

static struct fh first_form_pseudo(uint64_t id)
{
	return signed_fh((struct fs_handle_fields){ .kind = FS_HANDLE_PSEUDO, .export_id = id });
}

static void so_does_a_mount_of_the_nfsv4_root(void)
{
	struct fh top, above, found;
	struct session *session;
	struct ids outer, inner;
	struct call *call;

	set_scene(&outer, &inner);
	top = first_form_pseudo(fs_stable_hash(bytes_of("place"), bytes_of("")));
	above = first_form_pseudo(hash_of_path("place", "export"));
	session = log_in(2);
	assert_ok(v4_walk(session, &top, server_path(server, "export").s, &found));
	assert_true(fh_equal(&found, &above));
	assert_ok(v4_walk(session, &above, "tmp/disk/snap/file", &found));
	assert_first_form(&found, inner, "tmp/disk/snap/file");
	assert_int_equal(fsid4_of(session, &found), inner.fsid);

	call = v4_op(v4_op(v4_begin(session, &root), OP_LOOKUPP), OP_GETFH);
	assert_ok(v4_run(call, OP_GETFH));
	get_fh(call, &found);
	assert_true(fh_equal(&found, &above));
	stop_and_unmount("tmp/disk");
}

/* A client shares its cache between two mounts with one fsid, and must see one file as one. */
static void a_new_mount_has_the_same_handle_for_a_plain_file(void)
{
	struct ids outer, inner;

	set_scene(&outer, &inner);
	root = server_mount(server, "export/tmp");
	assert_first_form(handle("plain"), outer, "tmp/plain");
	stop_and_unmount("tmp/disk");
}

static const struct wire_test tests[] = {
	WIRE_TEST(nfsv3_keeps_its_handles_and_fsids),
	WIRE_TEST(so_does_readdirplus),
	WIRE_TEST(so_does_a_mount_of_the_nfsv4_root),
	WIRE_TEST(a_new_mount_has_the_same_handle_for_a_plain_file),
};

WIRE_MAIN(tests)
