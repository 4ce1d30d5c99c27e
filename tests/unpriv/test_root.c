/*
 * Corners of the file layer for a daemon that starts as root, and what less power changes.
 *
 * Run: cell check host asan
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>

#include "tests/unpriv/common.h"

static void dotdot_does_not_enter_a_mount_on_the_parent(void)
{
	const struct fh *sub;

	local_mkdir("parent", 0755);
	sub = make_dir("parent/sub", 0755);
	must(mount("tmpfs", "parent", "tmpfs", 0, ""));
	assert_int_equal(v3_lookup(client, sub, "..", NULL), ST_ACCES);
	must(umount("parent"));
	assert_ok(v3_lookup(client, sub, "..", NULL));
}

static void a_local_lease_does_not_fail_a_change_of_mode(void)
{
	const struct fh *file = make_file("file", bytes_of("text"), 0644);
	int fd = must(open("file", O_RDWR));

	signal(SIGIO, SIG_IGN);
	must(fcntl(fd, F_SETLEASE, F_WRLCK));
	assert_ok(v3_setattr(client, file, V3_MODE(0600), NULL, NULL));
	assert_int_equal(local_stat("file").st_mode, S_IFREG | 0600);
	close(fd);
}

/* Each tmpfs counts its inodes from 1, and an overlay of two passes the numbers on. */
static void files_with_one_inode_number_stay_apart(void)
{
	struct session *session = log_in(1);
	struct v4_file file = { 0 };
	struct fh dir, twin;
	int last = 0;

	mount_here("tmpfs", "one", "");
	mount_here("tmpfs", "two", "");
	local_mkdir("two/upper", 0755);
	local_mkdir("two/work", 0755);
	for (int i = 0; i < 50; i++)
		local_write(text("one/%d", i).s, TEXT, 0644);
	mount_here("overlay", "both", "lowerdir=one,upperdir=two/upper,workdir=two/work,xino=off");
	local_write("both/open", bytes_of("held"), 0644);
	while (local_stat(text("both/%d", last).s).st_ino != local_stat("both/open").st_ino)
		last++;
	use_exports("$D/export/both *(rw,no_root_squash)\n");
	dir = server_mount(server, "export/both");

	assert_ok(v4_open(session, &dir, "open", &file));
	assert_ok(v3_remove(client, &dir, "open", NULL));
	twin = v3_walk(client, &dir, text("%d", last).s);
	assert_leads_to(&twin, text("both/%d", last).s);
	assert_ok(v3_getattr(client, &file.fh, NULL));
}

static void handles_are_the_same_with_any_power(void)
{
	static const enum power powers[] = { POWER_CONTAINER, POWER_USER, POWER_ROOT };
	const struct fh *file = make_file("0", TEXT, 0644);

	use_exports(
		text("$D/export *(all_squash,anonuid=%d,anongid=%d)\n", DAEMON_USER, DAEMON_USER)
			.s);
	for (size_t i = 0; i < ARRAY_SIZE(powers); i++) {
		struct text name = text("%zu", i + 1);

		must(rename(text("%zu", i).s, name.s));
		restart_as(powers[i], false);
		assert_leads_to(file, name.s);
		assert_true(fh_equal(handle(name.s), file));
		assert_int_equal(server_stat(server, "scans") > 0, powers[i] != POWER_ROOT);
	}
}

static void assert_makes_as(uint32_t caller, const char *name, uid_t owner)
{
	become(caller);
	assert_ok(v3_mkdir(client, &root, name, V3_MODE(0755), NULL));
	assert_int_equal(local_stat(name).st_uid, owner);
}

static void ambient_capabilities_outlast_acting_as_root(void)
{
	restart_as(POWER_AMBIENT, false);
	assert_makes_as(0, "first", 0);
	assert_makes_as(BOB, "second", BOB);
	assert_makes_as(0, "third", 0);
	restart_as(POWER_ROOT, false);
}

static void a_user_namespace_has_one_identity(void)
{
	const struct fh *file = make_file("file", TEXT, 0600);

	restart_as(POWER_NAMESPACE, false);
	assert_true(server_logged(server, "all_squash,anonuid=0,anongid=0"));
	assert_int_equal(v3_getattr(client, file, NULL), ST_ACCES);
	use_exports("$D/export *(rw,all_squash,anonuid=0,anongid=0)\n");
	assert_ok(patient_getattr(file, NULL));
	assert_int_equal(v3_read(client, file, 0, 100, NULL), ST_ACCES);
	assert_makes_as(BOB, "dir", DAEMON_USER);
	restart_as(POWER_ROOT, false);
}

static const struct wire_test tests[] = {
	WIRE_TEST(dotdot_does_not_enter_a_mount_on_the_parent),
	WIRE_TEST(a_local_lease_does_not_fail_a_change_of_mode),
	WIRE_TEST(files_with_one_inode_number_stay_apart),
	WIRE_TEST(handles_are_the_same_with_any_power, .fresh = true),
	WIRE_TEST(ambient_capabilities_outlast_acting_as_root, .fresh = true),
	WIRE_TEST(a_user_namespace_has_one_identity, .fresh = true),
};

WIRE_MAIN(tests)
