/*
 * refer= and replicas=: RFC 7530, section 8.
 *
 * Run: wire_cells tcp
 */
#include "tests/harness/harness.h"

#define AWAY	  "refer=/far/away@birch+[2001:db8::1]:/@192.0.2.9"
#define AWAY_TEXT "birch 2001:db8::1 /far/away; 192.0.2.9 ; "

static struct text get_pathname(struct call *call)
{
	struct text path = { "" };
	char name[ENTRY_NAME_MAX + 1];

	for (uint32_t count = get_u32(call); count > 0; count--) {
		get_string(call, name, sizeof(name));
		path = text("%s/%s", path.s, name);
	}
	return path;
}

static void assert_locations(struct call *call, const char *fs_root, const char *wanted)
{
	struct text all = { "" };
	char host[ENTRY_NAME_MAX + 1];

	assert_string_equal(get_pathname(call).s, fs_root);
	for (uint32_t count = get_u32(call); count > 0; count--) {
		for (uint32_t hosts = get_u32(call); hosts > 0; hosts--) {
			get_string(call, host, sizeof(host));
			all = text("%s%s ", all.s, host);
		}
		all = text("%s%s; ", all.s, get_pathname(call).s);
	}
	assert_string_equal(all.s, wanted);
}

static struct call *look_up(struct session *session, const struct fh *dir, const char *name)
{
	struct call *call = v4_begin(session, dir);

	put_string(v4_op(call, OP_LOOKUP), name);
	return call;
}

static uint32_t getattr(struct call *call, uint64_t attrs)
{
	put_bitmap(v4_op(call, OP_GETATTR), attrs);
	return v4_run(call, OP_GETATTR);
}

/* Reads up to the attributes of the only entry. */
static uint32_t list_one(struct session *session, const struct fh *dir, uint64_t attrs,
			 struct call **call)
{
	char name[ENTRY_NAME_MAX + 1];
	uint32_t status;

	*call = v4_begin(session, dir);
	v4_put_readdir(*call, 0, 8192, attrs);
	status = v4_run(*call, OP_READDIR);
	if (status == ST_OK) {
		get_u64(*call);
		assert_true(get_bool(*call));
		get_u64(*call);
		get_string(*call, name, sizeof(name));
	}
	return status;
}

static void assert_absent(struct session *session, const struct fh *dir, const char *fs_root)
{
	const uint64_t available = ATTR(FSID) | ATTR(FS_LOCATIONS) | ATTR(MOUNTED_ON_FILEID);
	struct call *call = v4_begin(session, dir);
	struct slice fsid;
	uint8_t parent_fsid[2 * sizeof(uint64_t)];

	assert_ok(getattr(call, ATTR(FSID)));
	fsid = get_fixed(call, get_attrs_begin(call, ATTR(FSID)));
	memcpy(parent_fsid, fsid.data, sizeof(parent_fsid));

	assert_ok(v4_run(look_up(session, dir, "away"), OP_LOOKUP));
	assert_int_equal(v4_run(v4_op(look_up(session, dir, "away"), OP_GETFH), OP_GETFH),
			 ST_MOVED);
	assert_int_equal(v4_walk(session, dir, "away/below", NULL), ST_MOVED);
	assert_int_equal(getattr(look_up(session, dir, "away"), ATTR(FSID) | ATTR(RDATTR_ERROR)),
			 ST_MOVED);
	call = look_up(session, dir, "away");
	assert_ok(getattr(call, available | ATTR(SIZE)));
	get_attrs_begin(call, available);
	assert_memory_not_equal(get_fixed(call, fsid.len).data, parent_fsid, fsid.len);
	assert_locations(call, fs_root, AWAY_TEXT);

	assert_int_equal(list_one(session, dir, ATTR(TYPE), &call), ST_MOVED);
	assert_ok(list_one(session, dir, ATTR(RDATTR_ERROR), &call));
	get_attrs_begin(call, ATTR(RDATTR_ERROR));
	assert_int_equal(get_u32(call), ST_MOVED);
	assert_ok(list_one(session, dir, ATTR(TYPE) | ATTR(RDATTR_ERROR) | ATTR(FS_LOCATIONS),
			   &call));
	get_attrs_begin(call, ATTR(RDATTR_ERROR) | ATTR(FS_LOCATIONS));
	assert_ok(get_u32(call));
	assert_locations(call, fs_root, AWAY_TEXT);
}

static void a_referral_in_the_pseudo_tree_is_absent(void)
{
	struct session *session = log_in(0);

	local_mkdir("away", 0777);
	use_exports("$D/export/away *(" AWAY ")\n");
	assert_absent(session, handle4(session, ""), server_path(server, "export/away").s);
}

static void a_referral_in_an_export_is_absent(void)
{
	struct session *session = log_in(1);
	struct fh top;

	local_mkdir("away", 0777);
	local_mkdir("away/below", 0777);
	use_exports("$D/export *(rw,fsid=0)\n$D/export/away *(" AWAY ")\n");
	assert_ok(v4_walk(session, NULL, "", &top));
	assert_absent(session, &top, "/away");
}

static void handles_of_an_export_that_has_moved_lead_to_its_locations(void)
{
	struct session *session = log_in_from(BETA, 2);
	const struct fh *file = make_file("file", TEXT, 0666);
	struct call *call;
	struct v3_data data;
	struct fh fh;

	use_exports("$D/export alpha.lab.test(rw) *(rw," AWAY ")\n");
	call = v4_begin(session, file);
	v4_put_read(call, NULL, 0, 100);
	assert_int_equal(v4_run(call, OP_READ), ST_MOVED);
	call = v4_begin(session, file);
	assert_ok(getattr(call, ATTR(FS_LOCATIONS)));
	get_attrs_begin(call, ATTR(FS_LOCATIONS));
	assert_locations(call, server_path(server, "export").s, AWAY_TEXT);

	/* Version 3 cannot be referred, and must not be given what is left on the disk. */
	assert_int_equal(v3_read(connect_from(BETA), file, 0, 100, &data), ST_ACCES);
	assert_int_equal(mount_as(options_from(BETA), "export", &fh), ST_ACCES);
	assert_true(server_logged(server, "only NFSv4 can follow"));
	assert_ok(v3_read(connect_from(ALPHA), file, 0, 100, &data));
}

static void replicas_are_listed_and_the_export_is_served(void)
{
	struct session *session = log_in(1);
	struct call *call;

	local_write("file", TEXT, 0666);
	export_to("*(rw,replicas=/pub@birch:/media@cedar)");
	call = v4_begin(session, handle4(session, "file"));
	assert_ok(getattr(call, ATTR(SIZE) | ATTR(FS_LOCATIONS)));
	get_attrs_begin(call, ATTR(SIZE) | ATTR(FS_LOCATIONS));
	assert_int_equal(get_u64(call), TEXT.len);
	assert_locations(call, server_path(server, "export").s, "birch /pub; cedar /media; ");
}

static void malformed_locations_are_refused(void)
{
	static const char *const values[] = { "",	  "/a",	     "a@b",   "/a@",   "/a@b+",
					      "/a@b:c@d", "/a@b:/c", "/a@[b", "/a@::1" };

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		server_set_exports(server, text("$D/export *(refer=%s)\n", values[i]).s);
		assert_false(server_reload(server));
	}
	export_to("*(rw)");
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_referral_in_the_pseudo_tree_is_absent),
	WIRE_TEST(a_referral_in_an_export_is_absent),
	WIRE_TEST(handles_of_an_export_that_has_moved_lead_to_its_locations),
	WIRE_TEST(replicas_are_listed_and_the_export_is_served),
	WIRE_TEST(malformed_locations_are_refused, .only = ON_TCP),
};

WIRE_MAIN(tests)
