/*
 * What an exports file means: exports inside exports, and an fsid for each client. Mounts that have
 * handles of the first form must go on getting the handles that release 0.1 gave them.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host asan TRANSPORT=tcp
 */
#include <sodium.h>

#include "tests/harness/harness.h"

#define UUID1 "fsid=11111111-1111-1111-1111-111111111111"
#define UUID2 "fsid=22222222-2222-2222-2222-222222222222"

enum {
	KEY_OFFSET = 12, /* in the file "identity" */
};

/* The same handle in the first form. */
static struct fh released(struct fh fh)
{
	uint8_t key[crypto_shorthash_siphash24_KEYBYTES];
	size_t signed_len = fh.len - crypto_shorthash_siphash24_BYTES;
	int fd = must(open(server_path(server, "state/identity").s, O_RDONLY));

	assert_int_equal(pread(fd, key, sizeof(key), KEY_OFFSET), sizeof(key));
	close(fd);
	fh.data[0] = 1;
	crypto_shorthash_siphash24(fh.data + signed_len, fh.data, signed_len, key);
	return fh;
}

static struct fh walk(struct session *session, const struct fh *dir, const char *path)
{
	struct fh fh;

	assert_ok(v4_walk(session, dir, path, &fh));
	return fh;
}

static struct fh mount_from(enum host host, const char *relative)
{
	struct fh fh;

	assert_ok(mount_as(options_from(host), relative, &fh));
	return fh;
}

static struct fh parent_of(struct session *session, const struct fh *dir)
{
	struct call *call = v4_op(v4_op(v4_begin(session, dir), OP_LOOKUPP), OP_GETFH);
	struct fh fh;

	assert_ok(v4_run(call, OP_GETFH));
	get_fh(call, &fh);
	return fh;
}

static uint32_t make_dir4(struct session *session, const struct fh *dir)
{
	static unsigned int made;
	struct call *call = v4_begin(session, dir);

	v4_put_mkdir(call, text("made%u", made++).s);
	return v4_run(call, OP_CREATE);
}

static uint32_t link4(struct session *session, const struct fh *file, const struct fh *dir)
{
	static unsigned int links;
	struct call *call = v4_put_fh(v4_op(v4_begin(session, file), OP_SAVEFH), dir);

	put_string(v4_op(call, OP_LINK), text("link%u", links++).s);
	return v4_run(call, OP_LINK);
}

static uint64_t fsid_for(enum host host, const struct fh *fh)
{
	struct v3_attr attr;

	assert_ok(v3_getattr(connect_from(host), fh, &attr));
	return attr.fsid;
}

static void assert_same(struct fh found, struct fh wanted)
{
	assert_true(fh_equal(&found, &wanted));
}

static void the_outer_export_holds_unless_the_inner_is_meant(void)
{
	static const struct {
		const char *outer, *inner;
		bool holds;
	} cases[] = {
		{ "alpha.lab.test(rw)", "*(ro)", true },
		{ "127.0.0.0/24(rw)", "127.0.0.0/8(ro)", true },
		{ "127.0.0.0/8(rw)", "@trusted(ro)", true },
		{ "*(rw,fsid=1)", "*(rw,fsid=2)", true },
		{ "*(rw)", "alpha.lab.test(rw,nohide)", true },
		{ "*(rw)", "beta.lab.test(ro)", true },
		{ "*(rw)", "*(ro)", false },
		{ "127.0.0.0/8(rw)", "127.0.0.0/24(ro)", false },
		{ "127.0.0.11(rw)", "alpha.lab.test(ro)", false },
	};
	struct session *session = log_in(2);

	local_mkdir("site", 0777);
	local_mkdir("site/public", 0777);
	local_write("file", TEXT, 0666);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct fh *inner;

		use_exports(text("$D/export %s\n$D/export/site/public %s\n", cases[i].outer,
				 cases[i].inner)
				    .s);
		inner = handle4(session, "site/public");
		expect(make_dir4(session, inner) == (cases[i].holds ? ST_OK : ST_ROFS), "%s in %s",
		       cases[i].inner, cases[i].outer);
		assert_int_equal(link4(session, handle4(session, "file"), inner) == ST_OK,
				 cases[i].holds);
		assert_same(parent_of(session, inner), *handle4(session, "site"));
	}
}

static void a_mount_point_ends_the_outer_export(void)
{
	struct session *session = log_in(2);

	local_mkdir("middle", 0777);
	mount_here("tmpfs", "middle/disk", "");
	use_exports("$D/export alpha.lab.test(rw)\n$D/export/middle *(ro)\n"
		    "$D/export/middle/disk *(ro,fsid=5)\n");
	assert_ok(make_dir4(session, handle4(session, "middle")));
	assert_int_equal(make_dir4(session, handle4(session, "middle/disk")), ST_ROFS);
	assert_same(parent_of(session, handle4(session, "middle/disk")),
		    *handle4(session, "middle"));
}

static void nfs4_reaches_an_export_beyond_a_mount_that_is_not_exported(void)
{
	struct session *session = log_in(2);
	const struct fh *gap;

	mount_here("tmpfs", "gap", "");
	local_mkdir("gap/beyond", 0777);
	local_write("gap/secret", TEXT, 0644);
	use_exports("$D/export *(rw)\n$D/export/gap/beyond alpha.lab.test(rw,fsid=5)\n");
	gap = handle4(session, "gap");
	assert_ok(make_dir4(session, handle4(session, "gap/beyond")));
	assert_int_equal(v4_walk(session, gap, "secret", &(struct fh){ 0 }), ST_NOENT);
	assert_same(parent_of(session, handle4(session, "gap/beyond")), *gap);
	assert_same(parent_of(session, gap), *handle4(session, ""));

	session = log_in_from(BETA, 2);
	assert_int_equal(v4_walk(session, handle4(session, "gap"), "beyond", &(struct fh){ 0 }),
			 ST_NOENT);
}

static void an_old_mount_keeps_the_handles_of_an_inner_export(void)
{
	struct session *session = log_in(2);
	struct fh top = released(walk(session, NULL, "")), outer, inner;

	local_mkdir("public", 0777);
	use_exports("$D/export alpha.lab.test(rw)\n$D/export/public *(ro)\n");
	outer = released(mount_from(ALPHA, "export"));
	inner = released(mount_from(ALPHA, "export/public"));
	assert_same(walk(session, &top, server_path(server, "export").s), outer);
	assert_same(walk(session, &outer, "public"), inner);
	assert_same(parent_of(session, &inner), outer);
}

static void an_fsid_lasts_when_another_clients_entry_goes(void)
{
	struct fh v3, v4;

	use_exports("$D/export alpha.lab.test(ro," UUID1 ") beta.lab.test(rw," UUID2 ") *(ro)\n");
	v3 = mount_from(BETA, "export");
	v4 = *handle4(log_in_from(BETA, 2), "");
	root = mount_from(GAMMA, "export");
	use_exports("$D/export beta.lab.test(rw," UUID2 ") *(ro)\n");
	assert_ok(v3_mkdir(connect_from(BETA), &v3, "made", V3_MODE(0755), NULL));
	assert_ok(make_dir4(log_in_from(BETA, 2), &v4));
	assert_ok(v3_lookup(connect_from(GAMMA), &root, "made", NULL));
}

/* Release 0.1 gave every client of a path the first fsid that was written for it. */
static void an_old_mount_keeps_the_first_fsid(void)
{
	struct session *session = log_in_from(BETA, 2);
	struct fh top = released(walk(session, NULL, "")), old;

	use_exports("$D/export *(ro,fsid=1) beta.lab.test(rw,fsid=2)\n");
	old = released(mount_from(ALPHA, "export"));
	assert_same(walk(session, &top, server_path(server, "export").s), old);
	assert_int_equal(fsid_for(BETA, &old), 1);

	/* The options are those of the client's own entry, whichever fsid its handle has. */
	assert_ok(make_dir4(session, &old));
	assert_int_equal(make_dir4(log_in(2), &old), ST_ROFS);
}

static void two_paths_have_one_fsid_for_different_clients(void)
{
	struct fh a, b;

	local_mkdir("a", 0777);
	local_mkdir("b", 0777);
	local_write("a/in-a", TEXT, 0644);
	local_write("b/in-b", TEXT, 0644);
	use_exports("$D/export/a alpha.lab.test(fsid=0)\n"
		    "$D/export/b alpha.lab.test(fsid=7) *(fsid=0)\n");
	walk(log_in_from(ALPHA, 2), NULL, "in-a");
	walk(log_in_from(BETA, 2), NULL, "in-b");
	a = mount_from(ALPHA, "export/a");
	b = mount_from(ALPHA, "export/b");
	assert_int_equal(fsid_for(ALPHA, &a), 0);
	assert_int_equal(fsid_for(ALPHA, &b), 7);
	assert_int_not_equal(v3_lookup(connect_from(BETA), &a, "in-a", NULL), ST_OK);
}

static void a_root_is_only_for_the_entry_that_has_it(void)
{
	local_write("file", TEXT, 0644);
	use_exports("$D/export alpha.lab.test(fsid=0) beta.lab.test(ro)\n");
	walk(log_in_from(ALPHA, 2), NULL, "file");
	handle4(log_in_from(BETA, 2), "file");
}

static void one_client_never_has_one_fsid_twice(void)
{
	static const char *const clashes[][2] = {
		{ "*", "alpha.lab.test" },
		{ "@trusted", "@trusted" },
		{ "127.0.0.11", "127.0.0.0/24" },
	};

	local_mkdir("a", 0777);
	local_mkdir("b", 0777);
	for (size_t i = 0; i < ARRAY_SIZE(clashes); i++) {
		server_set_exports(server, text("$D/export/b %s(fsid=7)\n$D/export/a %s(fsid=7)\n",
						clashes[i][0], clashes[i][1])
						   .s);
		assert_false(server_reload(server));
	}

	/* That these two overlap shows only when a client comes. */
	use_exports("$D/export/b alpha.lab.test(fsid=7)\n$D/export/a 127.0.0.0/24(fsid=7)\n");
	root = mount_from(ALPHA, "export/b");
	assert_int_equal(fsid_for(ALPHA, &root), 7);
	assert_int_equal(mount_as(options_from(ALPHA), "export/a", NULL), ST_ACCES);
	assert_true(server_logged(server, "the same fsid for another path"));
	mount_from(BETA, "export/a");
}

static const struct wire_test tests[] = {
	WIRE_TEST(the_outer_export_holds_unless_the_inner_is_meant),
	WIRE_TEST(a_mount_point_ends_the_outer_export),
	WIRE_TEST(nfs4_reaches_an_export_beyond_a_mount_that_is_not_exported, .real_root = true),
	WIRE_TEST(an_old_mount_keeps_the_handles_of_an_inner_export),
	WIRE_TEST(an_fsid_lasts_when_another_clients_entry_goes),
	WIRE_TEST(an_old_mount_keeps_the_first_fsid),
	WIRE_TEST(two_paths_have_one_fsid_for_different_clients),
	WIRE_TEST(a_root_is_only_for_the_entry_that_has_it),
	WIRE_TEST(one_client_never_has_one_fsid_twice),
};

WIRE_MAIN(tests)
