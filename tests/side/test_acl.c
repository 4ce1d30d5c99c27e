/*
 * NFS_ACL version 3 on the wire, against what libacl sees locally.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell check host asan TRANSPORT=udp
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include <acl/libacl.h>
#include <unistd.h>

#include "tests/harness/harness.h"

enum {
	PROGRAM_ACL = 100227,
	GETACL = 1,
	SETACL = 2,
	ACCESS = 0x1,
	ACCESS_COUNT = 0x2,
	INHERITED = 0x4,
	INHERITED_COUNT = 0x8,
	IS_DEFAULT = 0x1000,
	MAX_ENTRIES = 1024,
	FATTR_SIZE = 84,
};

struct wire_acl {
	uint32_t count, listed;
	struct {
		uint32_t type, id, permissions;
	} entries[MAX_ENTRIES + 1];
};

static struct wire_acl access_acl, default_acl;

static void add(struct wire_acl *acl, uint32_t type, uint32_t id, uint32_t permissions)
{
	acl->entries[acl->listed] = (typeof(acl->entries[0])){ type, id, permissions };
	acl->count = ++acl->listed;
}

/* As a client sends it: with a mask, whatever else it has. */
static void make_minimal(struct wire_acl *acl, uint32_t flag, uint32_t mask)
{
	*acl = (struct wire_acl){ 0 };
	add(acl, ACL_USER_OBJ | flag, 0, 6);
	add(acl, ACL_GROUP_OBJ | flag, 0, 4);
	add(acl, ACL_MASK | flag, 0, mask);
	add(acl, ACL_OTHER | flag, 0, 0);
}

static void get_acl(struct call *call, struct wire_acl *acl)
{
	acl->count = get_u32(call);
	acl->listed = get_u32(call);
	assert_in_range(acl->listed, 0, MAX_ENTRIES);
	for (uint32_t i = 0; i < acl->listed; i++) {
		acl->entries[i].type = get_u32(call);
		acl->entries[i].id = get_u32(call);
		acl->entries[i].permissions = get_u32(call);
	}
}

static void put_acl(struct call *call, const struct wire_acl *acl)
{
	put_u32(call, acl->count);
	put_u32(call, acl->listed);
	for (uint32_t i = 0; i < acl->listed; i++) {
		put_u32(call, acl->entries[i].type);
		put_u32(call, acl->entries[i].id);
		put_u32(call, acl->entries[i].permissions);
	}
}

static struct call *start(uint32_t procedure, const struct fh *fh, uint32_t mask)
{
	struct call *call = call_start(call_scratch(client), PROGRAM_ACL, 3, procedure);

	put_opaque(call, fh->data, fh->len);
	put_u32(call, mask);
	call->reply_max = sizeof(access_acl) + sizeof(default_acl) + KiB;
	return call;
}

static uint32_t get_head(struct call *call)
{
	uint32_t status = get_u32(call_run(call));

	if (get_bool(call))
		get_fixed(call, FATTR_SIZE);
	return status;
}

static uint32_t getacl(const struct fh *fh, uint32_t mask)
{
	struct call *call = start(GETACL, fh, mask);
	uint32_t status = get_head(call);

	if (status == ST_OK) {
		assert_int_equal(get_u32(call), mask);
		get_acl(call, &access_acl);
		get_acl(call, &default_acl);
	}
	get_end(call);
	return status;
}

static struct call *start_setacl(const struct fh *fh, uint32_t mask)
{
	static const struct wire_acl none;
	struct call *call = start(SETACL, fh, mask);

	put_acl(call, mask & ACCESS ? &access_acl : &none);
	put_acl(call, mask & INHERITED ? &default_acl : &none);
	return call;
}

static uint32_t setacl(const struct fh *fh, uint32_t mask)
{
	struct call *call = start_setacl(fh, mask);
	uint32_t status = get_head(call);

	get_end(call);
	return status;
}

static void assert_wire(const struct wire_acl *acl, const char *wanted)
{
	struct text found = text("%u", acl->count);

	for (uint32_t i = 0; i < acl->listed; i++)
		found = text("%s %x:%u:%u", found.s, acl->entries[i].type, acl->entries[i].id,
			     acl->entries[i].permissions);
	assert_string_equal(found.s, wanted);
}

static void assert_local(const char *path, acl_type_t type, const char *wanted)
{
	acl_t acl = acl_get_file(path, type);
	char *found = acl_to_any_text(acl, NULL, ',', TEXT_ABBREVIATE | TEXT_NUMERIC_IDS);

	assert_string_equal(found, wanted);
	acl_free(found);
	acl_free(acl);
}

static void local_acls_are_shown(void)
{
	const struct fh *dir = make_dir("dir", 0750);

	must(chown("dir", ALICE, BOB));
	assert_ok(getacl(dir, ACCESS | INHERITED));
	assert_wire(&access_acl, "4 1:1000:7 4:1001:5 10:0:5 20:0:0");
	assert_wire(&default_acl, "0");

	local_run((const char *[]){ "setfacl", "-m", "u:1500:rw,d:g:1600:x", "dir", NULL });
	assert_ok(getacl(dir, ACCESS | INHERITED));
	assert_wire(&access_acl, "5 1:1000:7 2:1500:6 4:1001:5 10:0:7 20:0:0");
	assert_wire(&default_acl, "5 1001:1000:7 1004:1001:5 1008:1600:1 1010:0:5 1020:0:0");
	assert_ok(getacl(dir, ACCESS_COUNT | INHERITED_COUNT));
	assert_wire(&access_acl, "5");
	assert_wire(&default_acl, "5");
	assert_int_equal(getacl(dir, 0x10), ST_INVAL);
}

static void acls_are_stored_and_removed(void)
{
	const struct fh *dir = make_dir("dir", 0777);

	make_minimal(&access_acl, 0, 6);
	add(&access_acl, ACL_USER, 1500, 6);
	make_minimal(&default_acl, IS_DEFAULT, 4);
	assert_ok(setacl(dir, ACCESS | INHERITED));
	assert_local("dir", ACL_TYPE_ACCESS, "u::rw-,u:1500:rw-,g::r--,m::rw-,o::---");
	assert_local("dir", ACL_TYPE_DEFAULT, "u::rw-,g::r--,o::---");

	make_minimal(&access_acl, 0, 4);
	assert_ok(setacl(dir, ACCESS));
	assert_local("dir", ACL_TYPE_ACCESS, "u::rw-,g::r--,o::---");
	assert_local("dir", ACL_TYPE_DEFAULT, "u::rw-,g::r--,o::---");

	make_minimal(&access_acl, 0, 0);
	default_acl = (struct wire_acl){ 0 };
	assert_ok(setacl(dir, ACCESS | INHERITED));
	assert_local("dir", ACL_TYPE_ACCESS, "u::rw-,g::r--,m::---,o::---");
	assert_local("dir", ACL_TYPE_DEFAULT, "");

	access_acl = default_acl;
	assert_ok(setacl(dir, ACCESS));
	assert_local("dir", ACL_TYPE_ACCESS, "u::rw-,g::---,o::---");
}

static void the_largest_acls_go_both_ways(void)
{
	struct fh dir;

	mount_here("tmpfs", "roomy", "");
	export_to("*(rw,no_root_squash,crossmnt)");
	dir = v3_walk(client, &root, "roomy");
	make_minimal(&access_acl, 0, 7);
	make_minimal(&default_acl, IS_DEFAULT, 7);
	while (access_acl.listed < MAX_ENTRIES) {
		add(&access_acl, ACL_USER, 9000 - access_acl.listed, 4);
		add(&default_acl, ACL_GROUP | IS_DEFAULT, 9000 - default_acl.listed, 4);
	}
	assert_ok(setacl(&dir, ACCESS | INHERITED));
	assert_ok(getacl(&dir, ACCESS | INHERITED));
	assert_int_equal(access_acl.listed, MAX_ENTRIES);
	assert_int_equal(default_acl.listed, MAX_ENTRIES);

	add(&access_acl, ACL_USER, 1, 4);
	assert_int_equal(call_try(start_setacl(&dir, ACCESS)), RPC_CANTDECODEARGS);
}

static void bad_acls_change_nothing(void)
{
	static const uint32_t extras[][3] = {
		{ ACL_OTHER, 0, 4 }, { ACL_USER, 7, 8 }, { 0x40, 0, 4 }, { ACL_USER, -1U, 4 }
	};
	const struct fh *file = make_file("file", bytes_of(""), 0666), *dir = make_dir("dir", 0777);

	for (size_t i = 0; i < ARRAY_SIZE(extras); i++) {
		make_minimal(&access_acl, 0, 4);
		add(&access_acl, extras[i][0], extras[i][1], extras[i][2]);
		assert_int_equal(setacl(file, ACCESS), ST_INVAL);
	}
	make_minimal(&access_acl, 0, 4);
	make_minimal(&default_acl, IS_DEFAULT, 4);
	assert_int_equal(setacl(file, ACCESS | INHERITED), ST_INVAL);
	default_acl.listed--;
	assert_int_equal(setacl(dir, ACCESS | INHERITED), ST_INVAL);
	assert_local("file", ACL_TYPE_ACCESS, "u::rw-,g::rw-,o::rw-");
	assert_local("dir", ACL_TYPE_ACCESS, "u::rwx,g::rwx,o::rwx");
}

static void the_owner_and_the_export_decide(void)
{
	const struct fh *file = make_file("file", bytes_of(""), 0666);

	make_minimal(&access_acl, 0, 4);
	become(ALICE);
	assert_int_equal(setacl(file, ACCESS), ST_PERM);
	become(0);
	export_to("*(ro,no_root_squash)");
	assert_int_equal(setacl(file, ACCESS), ST_ROFS);
	export_to("*(rw,no_root_squash,no_acl)");
	assert_int_equal(setacl(file, ACCESS), ST_NOTSUPP);
	assert_int_equal(getacl(file, ACCESS), ST_NOTSUPP);
	use_exports("$D/export 198.51.100.1(rw)\n");
	assert_int_equal(getacl(file, ACCESS), ST_ACCES);
	assert_local("file", ACL_TYPE_ACCESS, "u::rw-,g::rw-,o::rw-");
}

static const struct wire_test tests[] = {
	WIRE_TEST(local_acls_are_shown),
	WIRE_TEST(acls_are_stored_and_removed),
	WIRE_TEST(the_largest_acls_go_both_ways),
	WIRE_TEST(bad_acls_change_nothing),
	WIRE_TEST(the_owner_and_the_export_decide),
};

WIRE_MAIN(tests)
