/* Quotas, on a tmpfs. That takes Linux 6.6, so this runs in the guest. */
#include <sys/mount.h>

#include "tests/faults/rig.h"

enum {
	CHUNK = 24 * KiB,
	QUOTA = 64 * KiB,
};

static void exceed_quota(const struct actor *actor)
{
	struct text dir = rig_mount_point();
	struct slice data = noise(2 * QUOTA);
	struct v3_written written;
	struct fh top, file, made;
	uint32_t status;
	size_t done = 0;

	must(mount(
		"tmpfs", dir.s, "tmpfs", 0,
		text("usrquota,usrquota_block_hardlimit=%d,usrquota_inode_hardlimit=2", QUOTA).s));
	top = rig_export(dir.s);
	actor->client->cred = cred_sys(ALICE, ALICE);
	assert_ok(act_create(actor, &top, "file", FT_REG, NULL, &file));
	while (!(status = act_write(actor, &file, done, slice_make(data.data + done, CHUNK),
				    WRITE_UNSTABLE, &written)))
		assert_in_range(done += written.count, 1, QUOTA);
	assert_int_equal(status, ST_DQUOT);
	assert_ok(act_commit(actor, &file, &written));
	assert_true(local_holds("file", slice_make(data.data, QUOTA)));
	if (rig_has_4_2(actor))
		assert_int_equal(
			act_allocate(actor, OP_ALLOCATE, &file, (struct v4_range){ QUOTA, CHUNK }),
			ST_DQUOT);

	assert_ok(act_create(actor, &top, "second", FT_DIR, NULL, &made));
	assert_int_equal(act_create(actor, &top, "third", FT_DIR, NULL, &made), ST_DQUOT);
	assert_int_equal(act_create(actor, &top, "third", FT_REG, NULL, &made), ST_DQUOT);

	actor->client->cred = cred_sys(BOB, BOB);
	assert_ok(act_create(actor, &top, "third", FT_REG, NULL, &made));
	assert_ok(act_write(actor, &made, 0, TEXT, WRITE_FILE_SYNC, &written));
}

static void a_quota_gives_dquot_to_its_user_alone(void)
{
	rig_each_version(exceed_quota);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_quota_gives_dquot_to_its_user_alone),
};

WIRE_MAIN(tests)
