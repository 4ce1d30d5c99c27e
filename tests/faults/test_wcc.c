/*
 * Attributes from before a change are withheld if a local process acts while the change is synced.
 *
 * Run: cell check host asan
 */
#include <fcntl.h>
#include <unistd.h>

#include "tests/faults/rig.h"

static const struct v3_sattr times = { .set = SET_ATIME | SET_MTIME,
				       .atime.tv_sec = 1,
				       .mtime.tv_sec = 2 };

static bool is_claimed_despite(const struct fh *target, void (*meddle)(void))
{
	struct call *call = v3_start(call_new(client), V3_SETATTR, target, NULL);
	struct v3_wcc wcc;

	v3_put_sattr(call, &times);
	put_u32(call, 0); /* no guard */
	gate_shut(GATE_SYNC);
	rig_send(call);
	gate_await_waiter(GATE_SYNC);
	meddle();
	gate_open(GATE_SYNC);
	assert_ok(v3_get_wcc(call, &wcc));
	return wcc.before.present;
}

static bool directory_is_claimed_despite(void (*meddle)(void))
{
	struct v3_object dir;

	if (local_exists("target"))
		local_remove_tree("target");
	assert_ok(v3_mkdir(client, &root, "target", V3_MODE(0755), &dir));
	return is_claimed_despite(&dir.fh, meddle);
}

static void look(void)
{
	close((int)must(open("target", O_RDONLY)));
}

static void set_mtime_alone(void)
{
	const struct timespec mtime[] = { { .tv_nsec = UTIME_OMIT }, times.mtime };

	must(utimensat(AT_FDCWD, "target", mtime, 0));
}

static void change_mode(void)
{
	must(chmod("target", 0700));
}

static void change_acl_but_not_mode(void)
{
	local_run((const char *[]){ "setfacl", "-m", "u:1000:---", "target", NULL });
}

static void add_entry(void)
{
	must(symlink("text", "target/link"));
}

static void only_a_directory_that_is_left_alone_is_claimed(void)
{
	assert_true(directory_is_claimed_despite(look));
	assert_int_equal(local_stat("target").st_atime, times.atime.tv_sec);
	assert_false(directory_is_claimed_despite(add_entry));
	assert_false(directory_is_claimed_despite(change_mode));
	assert_false(directory_is_claimed_despite(set_mtime_alone));
	assert_false(directory_is_claimed_despite(change_acl_but_not_mode));
}

static const struct wire_test tests[] = {
	WIRE_TEST(only_a_directory_that_is_left_alone_is_claimed),
};

FAULTS_MAIN(tests)
