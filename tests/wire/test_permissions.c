/*
 * Whose rights a call runs with, and what they allow.
 *
 * Run: cell check host asan DAEMON=container EXPORT_FS=overlay
 * Run: wire_cells tcp udp
 */
#include <acl/libacl.h>

#include "tests/harness/harness.h"

#define MANAGE_GIDS .settings = "manage_gids = true;"

static const struct fh *owned_file(const char *path, uid_t uid, gid_t gid, mode_t mode)
{
	const struct fh *fh = make_file(path, TEXT, 0600);

	must(chown(path, uid, gid));
	must(chmod(path, mode));
	return fh;
}

static uint32_t try_read(const struct fh *file)
{
	return v3_read(client, file, 0, 100, NULL);
}

static uint32_t try_write(const struct fh *file)
{
	return v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, NULL);
}

static uint32_t try_create(const struct fh *dir, const char *name)
{
	return v3_create(client, dir, name, CREATE_GUARDED, V3_MODE(0644), NULL);
}

static uint32_t allowed(const struct fh *fh)
{
	uint32_t granted;

	assert_ok(v3_access(client, fh, MAY_ANYTHING, &granted));
	return granted;
}

static void assert_creates_as(uid_t uid, gid_t gid)
{
	struct stat st;

	assert_ok(try_create(&root, "probe"));
	st = local_stat("probe");
	must(unlink("probe"));
	assert_int_equal(st.st_uid, uid);
	assert_int_equal(st.st_gid, gid);
}

static void mode_bits_govern_io(void)
{
	const struct fh *file = owned_file("file", ALICE, FIRST_GROUP, 0640);

	become(ALICE);
	assert_int_equal(allowed(file), MAY_READ | MAY_MODIFY | MAY_EXTEND);
	assert_ok(try_write(file));
	assert_ok(try_read(file));

	/* The server now holds the file open, which must count for nothing. */
	become(BOB);
	assert_int_equal(allowed(file), 0);
	assert_int_equal(try_read(file), ST_ACCES);
	assert_int_equal(try_write(file), ST_ACCES);

	client->cred.ngroups = CRED_MAX_GROUPS;
	for (int i = 0; i < CRED_MAX_GROUPS; i++)
		client->cred.groups[i] = FIRST_GROUP + CRED_MAX_GROUPS - 1 - i;
	assert_int_equal(allowed(file), MAY_READ);
	assert_ok(try_read(file));
	assert_int_equal(try_write(file), ST_ACCES);
	must(chmod("file", 0600));
	assert_int_equal(try_read(file), ST_ACCES);
}

static void acls_govern_io(void)
{
	const struct fh *file = owned_file("file", ALICE, ALICE, 0600);
	acl_t acl = acl_from_text(text("u::rw,u:%d:rw,u:%d:-,g::r,m::rw,o::r", BOB, CAROL).s);

	must(acl_set_file("file", ACL_TYPE_ACCESS, acl));
	acl_free(acl);
	become(BOB);
	assert_ok(try_write(file));
	become(STRANGER);
	assert_ok(try_read(file));
	assert_int_equal(try_write(file), ST_ACCES);
	become(CAROL);
	assert_int_equal(allowed(file), 0);
	assert_int_equal(try_read(file), ST_ACCES);
}

static void the_owner_may_write_a_file_made_read_only(void)
{
	struct v3_object file;

	become(ALICE);
	assert_ok(v3_create(client, &root, "file", CREATE_GUARDED, V3_MODE(0444), &file));
	assert_ok(try_write(&file.fh));
	assert_ok(v3_commit(client, &file.fh, NULL));
	assert_ok(v3_setattr(client, &file.fh, &(struct v3_sattr){ .set = SET_SIZE, .size = 4 },
			     NULL, NULL));
	assert_int_equal(allowed(&file.fh), MAY_READ);
	become(BOB);
	assert_int_equal(try_write(&file.fh), ST_ACCES);
	assert_int_equal(local_stat("file").st_mode & 07777, 0444);
	assert_true(local_holds("file", bytes_of("some")));
}

static void execute_implies_read(void)
{
	const struct fh *program = owned_file("program", ALICE, ALICE, 0711);

	become(BOB);
	assert_int_equal(allowed(program), MAY_EXECUTE);
	assert_ok(try_read(program));
}

static void directories_guard_their_names(void)
{
	const struct fh *dir = make_dir("dir", 0700);
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	struct v3_entry entry;

	owned_file("dir/file", ALICE, ALICE, 0666);
	become(BOB);
	assert_int_equal(allowed(dir), 0);
	assert_int_equal(v3_lookup(client, dir, "file", NULL), ST_ACCES);
	call_send(v3_put_readdir(call, dir, false, &listing, 4096));
	assert_int_equal(v3_get_readdir(call, &listing), ST_ACCES);

	/* Without search permission a listing must not give out what LOOKUP would not. */
	must(chmod("dir", 0744));
	call_send(v3_put_readdir(call, dir, true, &listing, 4096));
	assert_ok(v3_get_readdir(call, &listing));
	while (v3_get_entry(call, &listing, &entry))
		assert_true(entry.name[0] == '.' || (!entry.fh.len && !entry.attr.present));

	must(chmod("dir", 0755));
	assert_int_equal(allowed(dir), MAY_READ | MAY_LOOKUP);
	assert_int_equal(try_create(dir, "new"), ST_ACCES);
	assert_int_equal(v3_remove(client, dir, "file", NULL), ST_ACCES);
	assert_int_equal(v3_rename(client, dir, "file", &root, "file", NULL), ST_ACCES);

	must(chmod("dir", 01777));
	assert_int_not_equal(v3_remove(client, dir, "file", NULL), ST_OK);
	become(ALICE);
	assert_ok(v3_remove(client, dir, "file", NULL));
}

static void only_the_owner_sets_attributes(void)
{
	const struct v3_sattr denied[] = {
		{ .set = SET_MODE, .mode = 0777 },
		{ .set = SET_UID, .uid = BOB },
		{ .set = SET_GID, .gid = BOB },
		{ .set = SET_MTIME, .mtime = { 1, 0 } },
	};
	const struct fh *file = owned_file("file", ALICE, ALICE, 0644);
	struct v3_attr before;

	assert_ok(v3_getattr(client, file, &before));
	become(BOB);
	for (size_t i = 0; i < ARRAY_SIZE(denied); i++)
		assert_int_equal(v3_setattr(client, file, &denied[i], NULL, NULL), ST_PERM);
	assert_int_equal(
		v3_setattr(client, file, &(struct v3_sattr){ .set = SET_SIZE }, NULL, NULL),
		ST_ACCES);
	assert_int_equal(v3_create(client, &root, "file", CREATE_UNCHECKED,
				   &(struct v3_sattr){ .set = SET_SIZE }, NULL),
			 ST_ACCES);
	become(ALICE);
	assert_int_equal(v3_setattr(client, file, &denied[1], NULL, NULL), ST_PERM);
	assert_int_equal(v3_setattr(client, file, &denied[2], NULL, NULL), ST_PERM);
	assert_attr_matches(&before, "file");
}

static void a_creator_cannot_give_a_file_away(void)
{
	const struct v3_sattr setuid_root = { .set = SET_MODE | SET_UID | SET_GID, .mode = 06755 };

	become(ALICE);
	v3_create(client, &root, "file", CREATE_GUARDED, &setuid_root, NULL);
	assert_true(!local_exists("file") ||
		    (local_stat("file").st_uid == ALICE && local_stat("file").st_gid == ALICE));
}

static void changing_content_clears_set_id_bits(void)
{
	const struct fh *file = owned_file("file", ALICE, ALICE, 06777);

	assert_ok(try_write(file));
	assert_int_equal(local_stat("file").st_mode & 07777, 06777);
	become(BOB);
	assert_ok(try_write(file));
	assert_int_equal(local_stat("file").st_mode & 07777, 0777);
	must(chmod("file", 06777));
	assert_ok(v3_setattr(client, file, &(struct v3_sattr){ .set = SET_SIZE }, NULL, NULL));
	assert_int_equal(local_stat("file").st_mode & 07777, 0777);
}

static void a_setgid_directory_passes_on_its_group(void)
{
	const struct fh *dir = make_dir("dir", 0755);

	must(chown("dir", 0, FIRST_GROUP));
	must(chmod("dir", 02775));
	become(ALICE);
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	assert_ok(try_create(dir, "file"));
	assert_ok(v3_mkdir(client, dir, "sub", V3_MODE(0755), NULL));
	assert_int_equal(local_stat("dir/file").st_gid, FIRST_GROUP);
	assert_int_equal(local_stat("dir/sub").st_gid, FIRST_GROUP);
	assert_int_equal(local_stat("dir/sub").st_mode & 07777, 02755);
}

static void interleaved_callers_keep_their_identities(void)
{
	struct call *calls[60];

	export_to("*(rw,async,no_root_squash)");
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		client->cred = cred_sys(i % 3 * ALICE, i % 4 * BOB);
		calls[i] = v3_put_create(call_new(client), &root, text("%zu", i).s, CREATE_GUARDED,
					 NULL);
		call_send(calls[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_ok(v3_get_created(calls[i], NULL));
		assert_int_equal(local_stat(text("%zu", i).s).st_uid, i % 3 * ALICE);
		assert_int_equal(local_stat(text("%zu", i).s).st_gid, i % 4 * BOB);
	}
}

static void root_is_squashed_by_default(void)
{
	const struct fh *secret;

	export_to("*(rw)");
	secret = owned_file("secret", 0, 0, 0660);
	assert_creates_as(NOBODY, NOBODY);
	assert_int_equal(try_read(secret), ST_ACCES);
	client->cred = cred_sys(ALICE, 0);
	assert_creates_as(ALICE, NOBODY);
	become(ALICE);
	client->cred.ngroups = 1; /* group 0 */
	assert_int_equal(try_read(secret), ST_ACCES);
}

static void squashing_uses_anonuid_and_anongid(void)
{
	const struct fh *secret;

	export_to("*(rw,anonuid=77,anongid=88)");
	assert_creates_as(77, 88);
	become(ALICE);
	assert_creates_as(ALICE, ALICE);

	export_to("*(rw,all_squash,anonuid=55,anongid=66)");
	secret = owned_file("secret", ALICE, FIRST_GROUP, 0660);
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	assert_creates_as(55, 66);
	assert_int_equal(try_read(secret), ST_ACCES);
}

/* To setresuid(), -1 means "stay as you are". */
static void id_minus_one_is_not_root(void)
{
	const struct fh *secret = owned_file("secret", 0, 0, 0660);

	assert_ok(try_read(secret));
	become(UINT32_MAX);
	assert_int_not_equal(try_read(secret), ST_OK);
	become(0);
	assert_ok(try_read(secret));
	client->cred = cred_sys(ALICE, UINT32_MAX);
	assert_int_not_equal(try_read(secret), ST_OK);
}

static void auth_none_is_anonymous_where_it_is_listed(void)
{
	struct call *call = call_scratch(client);

	client->cred = (struct cred){ .flavor = AUTH_NONE };
	v3_null(client);
	if (call_try(v3_put_create(call, &root, "file", CREATE_GUARDED, NULL)) != RPC_AUTHERROR)
		assert_int_equal(v3_get_created(call, NULL), ST_ACCES);
	export_to("*(sec=sys:none,rw,no_root_squash,anonuid=77,anongid=88)");
	assert_creates_as(77, 88);
}

static void a_read_only_export_changes_nothing(void)
{
	const struct fh *file;
	struct v3_attr before;

	export_to("*(ro,no_root_squash)");
	file = make_file("file", TEXT, 0666);
	local_mkdir("dir", 0777);
	assert_ok(v3_getattr(client, &root, &before));
	assert_ok(try_read(file));
	assert_int_equal(allowed(file), MAY_READ);
	assert_int_equal(allowed(&root), MAY_READ | MAY_LOOKUP);
	assert_int_equal(v3_write(client, file, 0, bytes_of("x"), WRITE_UNSTABLE, NULL), ST_ROFS);
	assert_int_equal(v3_setattr(client, file, V3_MODE(0), NULL, NULL), ST_ROFS);
	assert_int_equal(try_create(&root, "new"), ST_ROFS);
	assert_int_equal(v3_mkdir(client, &root, "new", NULL, NULL), ST_ROFS);
	assert_int_equal(v3_symlink(client, &root, "new", "file", NULL), ST_ROFS);
	assert_int_equal(v3_mknod(client, &root, "new", FT_FIFO, 0, NULL), ST_ROFS);
	assert_int_equal(v3_link(client, file, &root, "new", NULL), ST_ROFS);
	assert_int_equal(v3_rename(client, &root, "file", &root, "new", NULL), ST_ROFS);
	assert_int_equal(v3_remove(client, &root, "file", NULL), ST_ROFS);
	assert_int_equal(v3_rmdir(client, &root, "dir", NULL), ST_ROFS);
	assert_attr_matches(&before, ".");
	assert_true(local_holds("file", TEXT));
}

static void unmanaged_groups_are_the_requests(void)
{
	const struct fh *file = owned_file("file", 0, FIRST_GROUP, 0660);

	become(CAROL);
	assert_int_equal(try_write(file), ST_ACCES);
}

static void managed_groups_pass_sixteen(void)
{
	const struct fh *dir = make_dir("dir", 0770);

	must(chown("dir", 0, FIRST_GROUP + CAROLS_GROUPS - 1));
	become(CAROL);
	assert_ok(try_create(dir, "file"));
	assert_int_equal(local_stat("dir/file").st_gid, CAROL);
}

static void managed_groups_replace_only_a_known_users(void)
{
	const struct fh *file = owned_file("file", 0, FIRST_GROUP, 0660);

	become(ALICE);
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	assert_int_equal(try_write(file), ST_ACCES);
	client->cred.uid = client->cred.gid = STRANGER;
	assert_ok(try_write(file));
}

static void managed_groups_are_squashed_too(void)
{
	const struct fh *file;

	export_to("*(rw,all_squash)");
	file = owned_file("file", 0, FIRST_GROUP, 0660);
	become(CAROL);
	assert_int_equal(try_write(file), ST_ACCES);
}

static const struct wire_test tests[] = {
	WIRE_TEST(mode_bits_govern_io),
	WIRE_TEST(acls_govern_io),
	WIRE_TEST(the_owner_may_write_a_file_made_read_only),
	WIRE_TEST(execute_implies_read),
	WIRE_TEST(directories_guard_their_names),
	WIRE_TEST(only_the_owner_sets_attributes),
	WIRE_TEST(a_creator_cannot_give_a_file_away),
	WIRE_TEST(changing_content_clears_set_id_bits, .real_root = true),
	WIRE_TEST(a_setgid_directory_passes_on_its_group),
	WIRE_TEST(id_minus_one_is_not_root),
	WIRE_TEST(unmanaged_groups_are_the_requests),
	WIRE_TEST(interleaved_callers_keep_their_identities),
	WIRE_TEST(root_is_squashed_by_default),
	WIRE_TEST(squashing_uses_anonuid_and_anongid),
	WIRE_TEST(auth_none_is_anonymous_where_it_is_listed),
	WIRE_TEST(a_read_only_export_changes_nothing),
	WIRE_TEST(managed_groups_pass_sixteen, MANAGE_GIDS),
	WIRE_TEST(managed_groups_replace_only_a_known_users, MANAGE_GIDS),
	WIRE_TEST(managed_groups_are_squashed_too, MANAGE_GIDS),
};

WIRE_MAIN(tests)
