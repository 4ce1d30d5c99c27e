/*
 * A caller gets what a file's mode and ACL give it: no more where the server has one identity, and
 * no less where the export or the server's mount is restricted.
 *
 * Run: cell check host asan
 */
#include <acl/libacl.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "tests/unpriv/common.h"

enum {
	RANDOM_FILES = 200,
};

#define TRUNCATE (&(struct v3_sattr){ .set = SET_SIZE })

static uint32_t granted(const struct fh *fh, uint32_t asked)
{
	uint32_t bits;

	assert_ok(v3_access(client, fh, asked, &bits));
	return bits;
}

static void set_acl(const char *path, const char *entries)
{
	acl_t acl = acl_from_text(entries);

	must(acl_set_file(path, ACL_TYPE_ACCESS, acl));
	acl_free(acl);
}

static const struct fh *file_of(uid_t owner, const char *path, mode_t mode)
{
	local_write(path, TEXT, mode);
	must(chown(path, owner, owner));
	return handle(path);
}

/* The settings are only for the next start, so this leaves them as later tests need them. */
static void serve_directory_as_user(void)
{
	must(chown(".", DAEMON_USER, DAEMON_USER));
	server->directory_only = true;
	restart_as(POWER_USER, false);
	server->directory_only = false;
	server->power = POWER_ROOT;
	root = server_mount(server, "export");
}

static void other_users_of_an_unprivileged_server_get_only_the_mode(void)
{
	const struct fh *secret, *public, *shared, *closed;

	serve_directory_as_user();
	secret = file_of(DAEMON_USER, "secret", 0600);
	public = file_of(DAEMON_USER, "public", 0644);
	shared = file_of(DAEMON_USER, "shared", 0666);
	closed = make_dir("closed", 0700);
	must(chown("closed", DAEMON_USER, DAEMON_USER));
	file_of(DAEMON_USER, "closed/inner", 0644);

	become(BOB);
	assert_int_equal(v3_read(client, secret, 0, 4, NULL), ST_ACCES);
	assert_int_equal(granted(secret, MAY_ANYTHING), 0);
	assert_ok(v3_read(client, public, 0, 4, NULL));
	assert_int_equal(v3_write(client, public, 0, TEXT, WRITE_FILE_SYNC, NULL), ST_ACCES);
	assert_int_equal(v3_setattr(client, public, TRUNCATE, NULL, NULL), ST_ACCES);
	assert_ok(v3_write(client, shared, 0, TEXT, WRITE_FILE_SYNC, NULL));
	assert_int_equal(v3_setattr(client, shared, V3_MODE(04777), NULL, NULL), ST_ACCES);
	assert_int_equal(v3_lookup(client, closed, "inner", NULL), ST_ACCES);
	assert_int_equal(v3_remove(client, &root, "secret", NULL), ST_ACCES);
	assert_int_equal(v3_link(client, secret, &root, "again", NULL), ST_ACCES);
	assert_int_equal(v3_create(client, &root, "new", CREATE_GUARDED, NULL, NULL), ST_ACCES);
	assert_int_equal(granted(&root, MAY_ANYTHING), MAY_READ | MAY_LOOKUP);

	become(DAEMON_USER);
	assert_ok(v3_read(client, secret, 0, 4, NULL));
	become(0);
	assert_ok(v3_read(client, secret, 0, 4, NULL));
	assert_ok(v3_create(client, &root, "new", CREATE_GUARDED, NULL, NULL));
}

static const char *random_rights(uint64_t *seed)
{
	static const char *const rights[] = {
		"---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"
	};

	return rights[random_below(seed, ARRAY_SIZE(rights))];
}

/* The kernel passes over an ACL whose mask is empty, so these masks always have a bit. */
static struct text random_acl(uint64_t *seed)
{
	const char *user = random_rights(seed), *group = random_rights(seed);
	const char *named = random_rights(seed), *other = random_rights(seed), *mask;
	int user_id = BOB + (int)random_below(seed, 3), group_id = BOB + (int)random_below(seed, 4);

	while (strcmp(mask = random_rights(seed), "---") == 0)
		continue;
	return text("u::rwx,u:%d:%s,g::%s,g:%d:%s,m::%s,o::%s", user_id, user, group, group_id,
		    named, mask, other);
}

static uint32_t granted_to_bob(int index)
{
	const struct fh *file;

	become(0);
	file = handle(text("%d", index).s);
	become(BOB);
	client->cred.groups[client->cred.ngroups++] = CAROL;
	return granted(file, MAY_ANYTHING);
}

static void an_unprivileged_server_reads_acls_as_the_kernel_does(void)
{
	uint32_t by_kernel[RANDOM_FILES];
	uint64_t seed = random_seed();

	for (int i = 0; i < RANDOM_FILES; i++) {
		local_write(text("%d", i).s, TEXT, 0700);
		must(chown(text("%d", i).s, DAEMON_USER, BOB + random_below(&seed, 4)));
		set_acl(text("%d", i).s, random_acl(&seed).s);
		by_kernel[i] = granted_to_bob(i);
	}
	serve_directory_as_user();
	for (int i = 0; i < RANDOM_FILES; i++)
		assert_int_equal(granted_to_bob(i), by_kernel[i]);
}

static void create_does_not_truncate_a_read_only_file_for_its_owner(void)
{
	file_of(ALICE, "kept", 0444);
	file_of(ALICE, "emptied", 0644);
	become(ALICE);
	assert_int_equal(v3_create(client, &root, "kept", CREATE_UNCHECKED, TRUNCATE, NULL),
			 ST_ACCES);
	assert_true(local_holds("kept", TEXT));
	assert_ok(v3_create(client, &root, "kept", CREATE_UNCHECKED, NULL, NULL));
	assert_ok(v3_create(client, &root, "emptied", CREATE_UNCHECKED, TRUNCATE, NULL));
	assert_int_equal(local_stat("emptied").st_size, 0);
}

static void special_files_can_be_opened_for_writing_on_a_read_only_export(void)
{
	static const mode_t types[] = { S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK };
	const uint32_t writing = MAY_MODIFY | MAY_EXTEND;
	struct v3_object found;

	export_to("*(ro,no_root_squash)");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct text name = text("special%zu", i);

		must(mknod(name.s, types[i], makedev(1, 3)));
		must(chmod(name.s, 0666));
		become(ALICE);
		assert_int_equal(granted(handle(name.s), writing), writing);
		assert_ok(v3_create(client, &root, name.s, CREATE_UNCHECKED, TRUNCATE, &found));
		assert_true(fh_equal(&found.fh, handle(name.s)));

		must(chmod(name.s, 0644));
		assert_int_equal(granted(handle(name.s), writing), 0);
		assert_int_equal(v3_create(client, &root, name.s, CREATE_UNCHECKED, TRUNCATE, NULL),
				 ST_ACCES);
	}
	assert_int_equal(granted(make_file("file", TEXT, 0666), writing), 0);
	assert_int_equal(v3_create(client, &root, "file", CREATE_UNCHECKED, TRUNCATE, NULL),
			 ST_ROFS);
	assert_int_equal(v3_create(client, &root, "new", CREATE_UNCHECKED, NULL, NULL), ST_ROFS);
}

static void a_program_can_be_run_from_a_noexec_mount(void)
{
	const struct fh *program, *private, *data;

	mount_here("tmpfs", "mount", "");
	must(mount(NULL, "mount", NULL, MS_REMOUNT | MS_NOEXEC | MS_NODEV, ""));
	export_to("*(rw,no_root_squash,crossmnt)");
	program = file_of(0, "mount/program", 0711);
	private = file_of(0, "mount/private", 0700);
	data = file_of(0, "mount/data", 0644);
	assert_int_equal(granted(private, MAY_EXECUTE), MAY_EXECUTE);
	assert_int_equal(granted(data, MAY_EXECUTE), 0);

	become(ALICE);
	assert_int_equal(granted(program, MAY_EXECUTE), MAY_EXECUTE);
	assert_ok(v3_read(client, program, 0, 4, NULL));
	assert_int_equal(granted(private, MAY_EXECUTE), 0);
	set_acl("mount/private", text("u::rwx,u:%d:--x,g::---,m::--x,o::---", ALICE).s);
	assert_int_equal(granted(private, MAY_EXECUTE), MAY_EXECUTE);
}

static void a_group_that_the_namespace_does_not_map_is_left_out(void)
{
	const struct fh *file;

	server_stop(server);
	server->power = POWER_FEW_IDS;
	start_again();
	server->power = POWER_ROOT;
	file = file_of(FIRST_GROUP, "file", 0640);

	become(ALICE);
	client->cred.groups[client->cred.ngroups++] = FEW_IDS;
	client->cred.groups[client->cred.ngroups++] = FIRST_GROUP;
	assert_ok(v3_read(client, file, 0, 4, NULL));

	become(FEW_IDS);
	assert_int_equal(v3_read(client, file, 0, 4, NULL), ST_ACCES);
	assert_true(server_logged(server, text("cannot act as uid %d", FEW_IDS).s));
}

static const struct wire_test tests[] = {
	WIRE_TEST(create_does_not_truncate_a_read_only_file_for_its_owner),
	WIRE_TEST(special_files_can_be_opened_for_writing_on_a_read_only_export),
	WIRE_TEST(a_program_can_be_run_from_a_noexec_mount),
	WIRE_TEST(a_group_that_the_namespace_does_not_map_is_left_out, .fresh = true),
	WIRE_TEST(other_users_of_an_unprivileged_server_get_only_the_mode, .fresh = true),
	WIRE_TEST(an_unprivileged_server_reads_acls_as_the_kernel_does, .fresh = true),
};

WIRE_MAIN(tests)
