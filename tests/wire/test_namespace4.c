/*
 * What an NFSv4 client sees: the pseudo file system, owners and ACLs.
 *
 * Run: cell check host asan DAEMON=user
 * Run: cell check host asan DAEMON=user EXPORT_FS=overlay
 * Run: cell full host plain DAEMON=container EXPORT_FS=overlay
 * Run: wire_cells tcp
 */
#include <acl/libacl.h>
#include <stdio.h>

#include "tests/harness/harness.h"

enum {
	ACE_ALLOW = 0,
	ACE_DENY = 1,
	ACE_AUDIT = 2,

	ACE_READ = 0x1,
	ACE_APPEND = 0x4,
	ACE_WRITE = 0x2 | ACE_APPEND,
	ACE_EXECUTE = 0x20,
	ACE_DELETE_CHILD = 0x40,
	ACE_DELETE = 0x10000,
	ACE_BASICS = 0x80 | 0x20000 | 0x100000, /* read attributes and the ACL; synchronize */
	ACE_OWNERS = 0x100 | 0x40000,		/* write them */

	ACE_TO_FILES = 0x1,
	ACE_TO_DIRECTORIES = 0x2,
	ACE_ON_SUCCESS = 0x10,
	ACE_IS_GROUP = 0x40,
};

struct ace {
	uint32_t type, flags, mask;
	const char *who;
};

static int by_name(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* The names in a small directory, sorted, each followed by a space. */
static struct text list(struct session *session, const struct fh *dir)
{
	struct call *call = v4_begin(session, dir);
	char names[8][ENTRY_NAME_MAX + 1];
	struct text all = { "" };
	size_t count = 0;

	v4_put_readdir(call, 0, 8192, ATTR(TYPE));
	assert_ok(v4_run(call, OP_READDIR));
	for (get_u64(call); get_bool(call); count++) {
		assert_true(count < ARRAY_SIZE(names));
		get_u64(call);
		get_string(call, names[count], sizeof(names[count]));
		get_fixed(call, get_attrs_begin(call, ATTR(TYPE)));
	}
	assert_true(get_bool(call));
	qsort(names, count, sizeof(names[0]), by_name);
	for (size_t i = 0; i < count; i++)
		all = text("%s%s ", all.s, names[i]);
	return all;
}

static void make_dirs(const char *const *names)
{
	for (; *names; names++)
		local_mkdir(*names, 0777);
}

static void the_pseudo_tree_shows_only_what_may_be_mounted(void)
{
	struct session *alpha = log_in_from(ALPHA, 1), *beta = log_in_from(BETA, 0);
	struct session *gamma = log_in_from(GAMMA, 2);
	const struct fh *top, *hidden;
	struct call *call;

	make_dirs((const char *[]){ "both", "deep", "deep/alphas", "betas", "nobodys", NULL });
	use_exports("$D/export/both *.lab.test(rw)\n$D/export/deep/alphas @trusted(rw)\n"
		    "$D/export/betas beta.lab.test(rw)\n");
	top = handle4(alpha, "");
	assert_string_equal(list(alpha, top).s, "both deep ");
	assert_string_equal(list(beta, top).s, "betas both ");
	assert_string_equal(list(alpha, handle4(alpha, "deep")).s, "alphas ");
	assert_int_equal(v4_walk(alpha, top, "betas", NULL), ST_NOENT);
	assert_int_equal(v4_walk(alpha, top, "nobodys", NULL), ST_NOENT);
	assert_int_equal(v4_walk(beta, top, "deep", NULL), ST_NOENT);
	assert_int_not_equal(v4_walk(gamma, NULL, server->dir, NULL), ST_OK);

	hidden = handle4(alpha, "deep/alphas");
	v4_put_mkdir(call = v4_begin(beta, hidden), "dir");
	assert_int_not_equal(v4_run(call, OP_CREATE), ST_OK);
	v4_put_mkdir(call = v4_begin(alpha, top), "dir");
	assert_int_equal(v4_run(call, OP_CREATE), ST_ROFS);
	assert_true(!local_exists("dir") && !local_exists("deep/alphas/dir"));
}

static void leaving_an_export_upwards_leads_into_the_pseudo_tree(void)
{
	struct session *session = log_in(1);
	struct fh above;

	assert_ok(v4_walk(session, handle4(session, ""), "..", &above));
	assert_string_equal(list(session, &above).s, "export ");
	assert_int_equal(v4_walk(session, &above, "state", NULL), ST_NOENT);
	assert_int_equal(v4_walk(session, NULL, "..", NULL), ST_NOENT);
}

static void lookupp_stops_at_a_directory_moved_out(void)
{
	struct session *session = log_in(1);
	const struct fh *dir;

	local_mkdir("dir", 0755);
	dir = handle4(session, "dir");
	must(rename("dir", "../moved"));
	assert_int_not_equal(v4_walk(session, dir, "../state", NULL), ST_OK);
}

static void a_nested_export_has_its_own_options(void)
{
	struct session *session = log_in(1);
	struct call *call;

	make_dirs((const char *[]){ "inner", NULL });
	use_exports("$D/export *(ro)\n$D/export/inner *(rw)\n");
	v4_put_mkdir(call = v4_begin(session, handle4(session, "inner")), "dir");
	assert_ok(v4_run(call, OP_CREATE));
	v4_put_mkdir(call = v4_begin(session, handle4(session, "inner/..")), "dir");
	assert_int_equal(v4_run(call, OP_CREATE), ST_ROFS);
}

static void fsid_0_is_the_root(void)
{
	struct session *alpha = log_in_from(ALPHA, 1), *beta = log_in_from(BETA, 1);

	make_dirs((const char *[]){ "top", "top/sub", "other", NULL });
	local_write("top/file", TEXT, 0644);
	use_exports("$D/export/top alpha.lab.test(rw,fsid=0)\n$D/export/other beta.lab.test(rw)\n");
	assert_string_equal(list(alpha, NULL).s, "file sub ");
	assert_ok(v4_walk(alpha, NULL, "/sub/..", NULL));
	assert_int_equal(v4_walk(alpha, NULL, "..", NULL), ST_NOENT);

	/* That root is not this client's, which still reaches what is exported to it. */
	assert_int_not_equal(v4_walk(beta, NULL, "file", NULL), ST_OK);
	handle4(beta, "other");
}

static uint32_t set_owners(struct session *session, const char *owner, const char *group)
{
	struct call *call = v4_begin(session, handle4(session, "file"));
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), NULL);
	begun = put_attrs_begin(call, ATTR(OWNER) | ATTR(OWNER_GROUP));
	put_string(call, owner);
	put_string(call, group);
	put_attrs_end(call, begun);
	return v4_run(call, OP_SETATTR);
}

static void assert_owners(struct session *session, const char *owner, const char *group)
{
	struct call *call = v4_begin(session, handle4(session, "file"));

	put_bitmap(v4_op(call, OP_GETATTR), ATTR(OWNER) | ATTR(OWNER_GROUP));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(OWNER) | ATTR(OWNER_GROUP));
	for (int i = 0; i < 2; i++) {
		struct text found;

		get_string(call, found.s, sizeof(found.s));
		assert_string_equal(found.s, i ? group : owner);
	}
	get_end(call);
}

static void assert_local_owners(uid_t uid, gid_t gid)
{
	assert_int_equal(local_stat("file").st_uid, uid);
	assert_int_equal(local_stat("file").st_gid, gid);
}

static void owners_are_numbers_and_need_no_name_service(void)
{
	gate_shut(GATE_NAMES);
	for (uint32_t minor = 0; minor <= 2; minor++) {
		struct session *session = log_in_from(NAMELESS, minor);

		local_write("file", TEXT, 0644);
		assert_owners(session, "0", "0");
		assert_ok(set_owners(session, "1000", "4321"));
		assert_local_owners(ALICE, STRANGER);
		assert_owners(session, "1000", "4321");
		must(unlink("file"));
	}
	assert_int_equal(gate_waiters(GATE_NAMES), 0);
}

static void a_client_that_sends_names_gets_names(void)
{
	struct session *other = log_in_from(NAMELESS, 1);

	local_write("file", TEXT, 0644);
	for (uint32_t minor = 0; minor < 2; minor++) {
		struct session *session = log_in_from(minor ? BETA : GAMMA, minor);

		assert_ok(set_owners(session, "bob@lab.test", "team3@lab.test"));
		assert_local_owners(BOB, FIRST_GROUP + 3);
		assert_owners(session, "bob@lab.test", "team3@lab.test");
		assert_owners(other, "1001", "2004");
		must(chown("file", STRANGER, 0));
		assert_owners(session, "4321", "root@lab.test");
	}
}

static void an_unknown_owner_is_refused(void)
{
	static const char *const owners[] = {
		"mallory@lab.test", "bob@other.test", "4294967295", "4294967296", "-1", "12x"
	};
	struct session *session = log_in_from(BETA, 1);

	local_write("file", TEXT, 0644);
	must(chown("file", ALICE, ALICE));
	for (size_t i = 0; i < ARRAY_SIZE(owners); i++) {
		uint32_t status = set_owners(session, owners[i], "0");

		expect(status == ST_BADOWNER || status == ST_INVAL, "%s gave %u", owners[i],
		       status);
		assert_local_owners(ALICE, ALICE);
	}
}

static uint32_t set_acl(struct session *session, const struct ace *aces, size_t count)
{
	struct call *call = v4_begin(session, handle4(session, "file"));
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), NULL);
	begun = put_attrs_begin(call, ATTR(ACL));
	put_u32(call, count);
	for (const struct ace *ace = aces; ace < aces + count; ace++) {
		put_u32(call, ace->type);
		put_u32(call, ace->flags);
		put_u32(call, ace->mask);
		put_string(call, ace->who);
	}
	put_attrs_end(call, begun);
	return v4_run(call, OP_SETATTR);
}

static void assert_acl_of_type(acl_type_t type, const char *wanted)
{
	acl_t acl = acl_get_file("file", type);
	char *found = acl_to_any_text(acl, NULL, ',', TEXT_ABBREVIATE | TEXT_NUMERIC_IDS);

	assert_string_equal(found, wanted);
	acl_free(found);
	acl_free(acl);
}

static void assert_local_acl(const char *wanted)
{
	assert_acl_of_type(ACL_TYPE_ACCESS, wanted);
}

static const struct ace owner_ace = { ACE_ALLOW, 0, ACE_READ | ACE_WRITE | ACE_BASICS | ACE_OWNERS,
				      "OWNER@" };

static void a_storable_acl_is_stored(void)
{
	const struct ace aces[] = {
		owner_ace,
		{ ACE_ALLOW, 0, ACE_READ | ACE_WRITE | ACE_BASICS, "1001" },
		{ ACE_ALLOW, ACE_IS_GROUP, ACE_READ | ACE_BASICS, "2001" },
		{ ACE_ALLOW, 0, ACE_BASICS, "EVERYONE@" },
	};

	local_write("file", TEXT, 0666);
	assert_ok(set_acl(log_in_from(NAMELESS, 1), aces, ARRAY_SIZE(aces)));
	assert_local_acl("u::rw-,u:1001:rw-,g::---,g:2001:r--,m::rw-,o::---");
}

/* POSIX grants what any one of a user's groups may do; this denies a member of both groups. */
static void an_acl_is_never_stored_as_a_wider_one(void)
{
	const struct ace aces[] = {
		owner_ace,
		{ ACE_DENY, ACE_IS_GROUP, ACE_READ, "2001" },
		{ ACE_ALLOW, ACE_IS_GROUP, ACE_READ | ACE_BASICS, "2002" },
	};
	const struct fh *file = make_file("file", TEXT, 0600);

	assert_ok(set_acl(log_in_from(NAMELESS, 1), aces, ARRAY_SIZE(aces)));
	client->cred = (struct cred){ AUTH_SYS, BOB, 2001, .ngroups = 1, .groups = { 2002 } };
	assert_int_equal(v3_read(client, file, 0, 100, NULL), ST_ACCES);
}

static void an_entry_for_a_user_binds_the_owner_only_if_that_is_the_user(void)
{
	const struct ace aces[] = { { ACE_DENY, 0, ACE_WRITE, "1001" }, owner_ace };
	struct session *session = log_in_from(NAMELESS, 1);

	local_write("file", TEXT, 0600);
	assert_ok(set_acl(session, aces, ARRAY_SIZE(aces)));
	assert_local_acl("u::rw-,u:1001:---,g::---,m::---,o::---");
	must(chown("file", BOB, BOB));
	assert_ok(set_acl(session, aces, ARRAY_SIZE(aces)));
	assert_local_acl("u::r--,u:1001:---,g::---,m::---,o::---");
}

static void an_acl_that_cannot_be_stored_is_refused(void)
{
	const struct ace unstorable[] = {
		{ ACE_DENY, 0, ACE_DELETE, "1001" },
		{ ACE_AUDIT, ACE_ON_SUCCESS, ACE_READ, "EVERYONE@" },
	};
	struct session *session = log_in_from(NAMELESS, 1);

	local_write("file", TEXT, 0640);
	for (size_t i = 0; i < ARRAY_SIZE(unstorable); i++) {
		assert_int_equal(set_acl(session, (struct ace[]){ unstorable[i], owner_ace }, 2),
				 ST_ATTRNOTSUPP);
		assert_local_acl("u::rw-,g::r--,o::---");
	}
	assert_true(server_logged(server, "POSIX cannot deny"));
	assert_true(server_logged(server, "no audit or alarm"));
}

/* The first three are nfs4_setfacl's A:fd:2003:rwaxtcy, A:f:2002:R and A:d:2002:RX. */
static void what_posix_cannot_allow_exactly_is_left_out(void)
{
	const uint32_t rx = ACE_READ | ACE_EXECUTE | ACE_BASICS,
		       both = ACE_TO_FILES | ACE_TO_DIRECTORIES;
	const struct {
		struct ace ace;
		const char *access, *inherited;
	} cases[] = {
		{ { ACE_ALLOW, both, rx | ACE_WRITE, "2003" },
		  "u::rwx,u:2003:r-x,g::---,m::r-x,o::---",
		  "u::rwx,u:2003:r-x,g::---,m::r-x,o::---" },
		{ { ACE_ALLOW, ACE_TO_FILES, ACE_READ | ACE_BASICS, "2002" },
		  "u::rwx,u:2002:r--,g::---,m::r--,o::---",
		  "" },
		{ { ACE_ALLOW, ACE_TO_DIRECTORIES, rx, "2002" },
		  "u::rwx,u:2002:r-x,g::---,m::r-x,o::---",
		  "" },
		{ { ACE_DENY, ACE_TO_FILES, ACE_READ, "2002" },
		  "u::rwx,u:2002:---,g::---,m::---,o::---",
		  "u::rwx,u:2002:---,g::---,m::---,o::---" },
	};
	const struct ace owner = { ACE_ALLOW, 0, rx | ACE_WRITE | ACE_DELETE_CHILD, "OWNER@" };
	struct session *session = log_in_from(NAMELESS, 1);

	local_mkdir("file", 0700);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_ok(set_acl(session, (struct ace[]){ cases[i].ace, owner }, 2));
		assert_acl_of_type(ACL_TYPE_ACCESS, cases[i].access);
		assert_acl_of_type(ACL_TYPE_DEFAULT, cases[i].inherited);
	}
	assert_true(server_logged(server, "narrowed an ACL"));
}

static void names_for_all_fall_back_to_numbers_while_names_hang(void)
{
	struct session *session = log_in(1);

	local_write("file", TEXT, 0644);
	must(chown("file", ALICE, FIRST_GROUP));
	gate_shut(GATE_NAMES);
	assert_owners(session, "1000", "2001");
	assert_int_equal(set_owners(session, "bob@lab.test", "0"), ST_DELAY);
	assert_local_owners(ALICE, FIRST_GROUP);
}

static void names_can_be_given_to_all(void)
{
	local_write("file", TEXT, 0644);
	must(chown("file", ALICE, FIRST_GROUP));
	assert_owners(log_in(1), "alice@lab.test", "team0@lab.test");
}

static void a_refused_line_closes_its_path_in_an_enclosing_export(void)
{
	struct session *session;
	struct fh fh;

	make_dirs((const char *[]){ "narrow", "narrow/below", "other", NULL });
	server_stop(server);
	server_set_exports(server, "$D/export *(rw)\n$D/export/narrow *(r0)\n");
	start_again();
	session = log_in(1);
	assert_ok(v4_walk(session, handle4(session, ""), "other", &fh));
	assert_int_equal(v4_walk(session, handle4(session, ""), "narrow", &fh), ST_ACCES);
	export_to("*(rw)");
	assert_ok(v4_walk(session, handle4(session, ""), "narrow/below", &fh));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_refused_line_closes_its_path_in_an_enclosing_export),
	WIRE_TEST(owners_are_numbers_and_need_no_name_service, .many_users = true),
	WIRE_TEST(a_client_that_sends_names_gets_names, .many_users = true),
	WIRE_TEST(an_unknown_owner_is_refused),
	WIRE_TEST(a_storable_acl_is_stored),
	WIRE_TEST(an_acl_is_never_stored_as_a_wider_one, .many_users = true),
	WIRE_TEST(an_entry_for_a_user_binds_the_owner_only_if_that_is_the_user, .many_users = true),
	WIRE_TEST(an_acl_that_cannot_be_stored_is_refused),
	WIRE_TEST(what_posix_cannot_allow_exactly_is_left_out),
	WIRE_TEST(leaving_an_export_upwards_leads_into_the_pseudo_tree),
	WIRE_TEST(lookupp_stops_at_a_directory_moved_out),
	WIRE_TEST(the_pseudo_tree_shows_only_what_may_be_mounted),
	WIRE_TEST(a_nested_export_has_its_own_options),
	WIRE_TEST(fsid_0_is_the_root),
	WIRE_TEST(names_can_be_given_to_all, .settings = "owner_names = true;"),
	WIRE_TEST(names_for_all_fall_back_to_numbers_while_names_hang,
		  .settings = "owner_names = true; upcall_timeout_ms = 100;"),
};

WIRE_MAIN(tests)
