/*
 * Quotas, on XFS. This runs in the guest, whose kernel is known to have them.
 *
 * Run: cell check guest plain TRANSPORT=rdma
 */
#include <sys/quota.h>

#include "tests/crash/disk.h"
#include "tests/faults/rig.h"

enum {
	CHUNK = 200 * KiB,
	QUOTA = 1 * MiB, /* XFS wants much of this free to create anything */
};

static struct disk disk;
static struct fh top;

/* A new user, who may have QUOTA bytes in two files. */
static uid_t limited_user(void)
{
	static uid_t uid = STRANGER;
	struct dqblk limits = { .dqb_bhardlimit = QUOTA / QIF_DQBLKSIZE,
				.dqb_ihardlimit = 2,
				.dqb_valid = QIF_LIMITS };

	must(quotactl(QCMD(Q_SETQUOTA, USRQUOTA), text("/proc/self/fd/%d", disk.device).s, ++uid,
		      (caddr_t)&limits));
	return uid;
}

static void exceed_quota(const struct actor *actor)
{
	uid_t uid = limited_user();
	struct text path = text("%s/%u", disk.dir.s, uid);
	struct slice data = noise(2 * QUOTA);
	struct v3_written written;
	struct fh home, file, made;
	uint32_t status;
	size_t done = 0;

	local_mkdir(path.s, 0777);
	home = v3_walk(client, &top, basename(path.s));
	actor->client->cred = cred_sys(uid, uid);
	assert_ok(act_create(actor, &home, "file", FT_REG, NULL, &file));
	assert_ok(act_create(actor, &home, "second", FT_DIR, NULL, &made));
	assert_int_equal(act_create(actor, &home, "third", FT_DIR, NULL, &made), ST_DQUOT);
	assert_int_equal(act_create(actor, &home, "third", FT_REG, NULL, &made), ST_DQUOT);

	while (!(status = act_write(actor, &file, done, slice_make(data.data + done, CHUNK),
				    WRITE_UNSTABLE, &written))) {
		done += written.count;
		assert_in_range(done, 1, QUOTA);
	}
	assert_int_equal(status, ST_DQUOT);
	assert_ok(act_commit(actor, &file, &written));
	assert_true(done > 0 &&
		    local_holds(text("%s/file", path.s).s, slice_make(data.data, done)));
	if (rig_has_4_2(actor))
		assert_int_equal(
			act_allocate(actor, OP_ALLOCATE, &file, (struct v4_range){ QUOTA, CHUNK }),
			ST_DQUOT);

	actor->client->cred = cred_sys(BOB, BOB);
	assert_ok(act_create(actor, &home, "third", FT_REG, NULL, &made));
	assert_ok(act_write(actor, &made, 0, TEXT, WRITE_FILE_SYNC, &written));
}

static void a_quota_gives_dquot_to_its_user_alone(void)
{
	disk_make(&disk, "xfs", "usrquota", rig_mount_point().s);
	top = rig_export(disk.dir.s);
	rig_each_version(exceed_quota);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_quota_gives_dquot_to_its_user_alone),
};

WIRE_MAIN(tests)
