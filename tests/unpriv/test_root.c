/* Corners of the file layer, for a daemon that has the power to act as anyone. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mount.h>

#include "tests/wire/harness.h"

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

static const struct wire_test tests[] = {
	WIRE_TEST(dotdot_does_not_enter_a_mount_on_the_parent),
	WIRE_TEST(a_local_lease_does_not_fail_a_change_of_mode),
};

WIRE_MAIN(tests)
