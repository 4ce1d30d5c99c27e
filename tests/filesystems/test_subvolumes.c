/*
 * Btrfs subvolumes and snapshots, which repeat each other's inode numbers.
 *
 * Run: cell check host asan
 */
#include "tests/filesystems/disks.h"

static const char *const paths[][2] = {
	{ ".", "file" },
	{ "sub", "sub/file" },
	{ "snap", "snap/file" },
};

#define SUBVOLUMES ARRAY_SIZE(paths)

static void export_btrfs(void)
{
	btrfs_mount();
	use_exports("$D/export/disk *(rw,no_root_squash)\n");
	root = server_mount(server, "export/disk");
}

static void assert_reads(const struct fh *fh, const char *content)
{
	struct v3_data data;

	assert_ok(patient_getattr(fh, NULL));
	assert_ok(v3_read(client, fh, 0, 100, &data));
	assert_bytes_equal(data.bytes, bytes_of(content));
}

static void check_fsids(void)
{
	const struct fh *files[SUBVOLUMES];
	uint64_t fsids[SUBVOLUMES];

	export_btrfs();
	for (size_t i = 0; i < SUBVOLUMES; i++) {
		files[i] = handle(paths[i][1]);
		fsids[i] = fsid_of(handle(paths[i][0]));
		assert_int_equal(fsid_of(files[i]), fsids[i]);
		for (size_t j = 0; j < i; j++)
			assert_int_not_equal(fsids[i], fsids[j]);
	}

	/* Mounting again gives the subvolumes other device numbers. */
	stop_and_unmount("disk");
	local_run((const char *[]){ "mount", "-o", "loop", "image", "disk", NULL });
	start_again();
	for (size_t i = SUBVOLUMES; i--;)
		assert_int_equal(fsid_of(files[i]), fsids[i]);
	assert_reads(files[1], "new\n");
	assert_reads(files[2], "old\n");
	stop_and_unmount("disk");
}

static void each_subvolume_has_a_lasting_fsid(void)
{
	check_fsids();
}

/* A snapshot's files have the inode numbers and birth times of the originals. */
static void so_it_does_without_kernel_handles(void)
{
	restart_as(server->power, true);
	check_fsids();
	server->without_handles = false;
}

/* find(1) sees a subvolume first as a directory of the outer file system. */
static void a_subvolume_is_not_taken_for_its_parent(void)
{
	struct v3_attr top, sub, snap;

	export_btrfs();
	assert_ok(v3_getattr(client, &root, &top));
	assert_ok(v3_getattr(client, handle("sub"), &sub));
	assert_ok(v3_getattr(client, handle("snap"), &snap));
	assert_int_not_equal(sub.fileid, top.fileid);
	assert_int_not_equal(snap.fileid, top.fileid);
	assert_int_not_equal(snap.fileid, sub.fileid);
	assert_true(fh_equal(handle("sub/.."), &root));
	stop_and_unmount("disk");
}

static void readdirplus_agrees_with_lookup(void)
{
	struct v3_listing listing = { 0 };
	struct v3_entry entry;
	struct call *call;
	int entries = 0;

	export_btrfs();
	call = v3_put_readdir(call_new(client), &root, true, &listing, 8192);
	call_send(call);
	assert_ok(v3_get_readdir(call, &listing));
	for (; v3_get_entry(call, &listing, &entry); entries++) {
		if (entry.attr.present)
			assert_int_equal(entry.attr.fsid, fsid_of(handle(entry.name)));
	}
	assert_int_equal(entries, 5);
	assert_int_not_equal(fsid_of(handle("sub")), fsid_of(&root));
	stop_and_unmount("disk");
}

static void nfsv4_has_the_same_fsids(void)
{
	const uint64_t wanted = ATTR(FSID);
	struct session *session;
	struct call *call;
	int crossings = 0;

	export_btrfs();
	session = log_in(2);
	assert_int_equal(fsid4_of(session, handle4(session, "disk/snap/file")),
			 fsid_of(handle("snap")));
	call = v4_begin(session, handle4(session, "disk"));
	v4_put_readdir(call, 0, 8192, wanted);
	assert_ok(v4_run(call, OP_READDIR));
	for (get_u64(call); get_bool(call);) {
		struct text name;
		uint64_t fsid;

		get_u64(call);
		get_string(call, name.s, sizeof(name.s));
		get_attrs_begin(call, wanted);
		fsid = get_u64(call);
		get_u64(call);
		assert_int_equal(fsid, fsid_of(handle(name.s)));
		crossings += fsid != fsid_of(&root);
	}
	assert_int_equal(crossings, 2);
	stop_and_unmount("disk");
}

static const struct wire_test tests[] = {
	WIRE_TEST(each_subvolume_has_a_lasting_fsid),
	WIRE_TEST(so_it_does_without_kernel_handles, .fresh = true),
	WIRE_TEST(a_subvolume_is_not_taken_for_its_parent),
	WIRE_TEST(readdirplus_agrees_with_lookup),
	WIRE_TEST(nfsv4_has_the_same_fsids),
};

WIRE_MAIN(tests)
