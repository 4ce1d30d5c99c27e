/*
 * A local process changes a directory at a random moment while a client's change to it is being
 * served. The model is the client's cache: whatever the replies say, it must not go on trusting
 * what it had.
 *
 * Run: cell check host asan
 * Run: cell full host plain ROUNDS=3000
 * Run: cell full host tsan
 * Run: cell full guest plain ROUNDS=200
 */
#include <sys/mount.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/faults/rig.h"

/* What a reply says of the change attribute, or on NFSv3 of the ctime. */
struct claim {
	bool alone;
	uint64_t before, after;
};

struct scene {
	struct session *session; /* NULL for NFSv3 */
	struct fh target;
	bool sets_times, has_entry;
	uint64_t seed, serial;
};

static uint64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static bool timestamps_are_fine(void)
{
	uint64_t last = 0;

	for (int i = 0; i < 100; i++) {
		uint64_t ctime;

		must(chmod(".", 0755));
		ctime = nanoseconds(local_stat(".").st_ctim);
		if (ctime == last)
			return false;
		last = ctime;
	}
	return true;
}

static uint64_t present_state(const struct scene *scene)
{
	struct v3_attr attr;
	struct call *call;

	if (!scene->session) {
		assert_ok(v3_getattr(client, &scene->target, &attr));
		return nanoseconds(attr.ctime);
	}
	call = v4_op(v4_begin(scene->session, &scene->target), OP_GETATTR);
	put_bitmap(call, ATTR(CHANGE));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(CHANGE));
	return get_u64(call);
}

/* Sets the target's times; or makes an entry in it, and next time removes it. */
static struct call *send_change(struct scene *scene)
{
	const struct v3_sattr times = { .set = SET_ATIME | SET_MTIME, .mtime.tv_sec = 1 };
	struct call *call =
		scene->session ? v4_begin(scene->session, &scene->target) : call_scratch(client);

	if (scene->sets_times) {
		v3_put_sattr(v3_start(call, V3_SETATTR, &scene->target, NULL), &times);
		put_u32(call, 0); /* no guard */
	} else if (scene->session && scene->has_entry) {
		put_string(v4_op(call, OP_REMOVE), "entry");
	} else if (scene->session) {
		v4_put_mkdir(call, "entry");
	} else if (scene->has_entry) {
		v3_start(call, V3_RMDIR, &scene->target, "entry");
	} else {
		v3_put_sattr(v3_start(call, V3_MKDIR, &scene->target, "entry"), V3_MODE(0755));
	}
	scene->has_entry = !scene->sets_times && !scene->has_entry;
	rig_send(call);
	return call;
}

static struct claim get_claim(const struct scene *scene, struct call *call)
{
	struct v3_object made;
	struct claim claim;

	if (scene->session) {
		assert_ok(v4_first(call, scene->has_entry ? OP_CREATE : OP_REMOVE));
		claim.alone = get_bool(call);
		claim.before = get_u64(call);
		claim.after = get_u64(call);
		return claim;
	}
	assert_ok(scene->has_entry ? v3_get_created(call, &made) : v3_get_wcc(call, &made.dir));
	return (struct claim){ made.dir.before.present, nanoseconds(made.dir.before.ctime),
			       nanoseconds(made.dir.after.ctime) };
}

static struct claim change_remotely(struct scene *scene)
{
	return get_claim(scene, send_change(scene));
}

static void change_locally(struct scene *scene)
{
	switch (random_below(&scene->seed, 5)) {
	case 0:
		must(unlink("link") == 0 ? 0 : symlink("text", "link"));
		break;
	case 1:
		must(rmdir("dir") == 0 ? 0 : mkdir("dir", 0755));
		break;
	case 2:
		must(rename("this", "that") == 0 ? 0 : rename("that", "this"));
		break;
	case 3:
		must(chmod(".", 0755));
		break;
	default:
		must(setxattr(".", "user.serial", &scene->serial, sizeof(scene->serial), 0));
	}
}

/* With @exact, every change shows in present_state(). Otherwise the next claim must give it away.
 */
static void run_round(struct scene *scene, bool exact)
{
	struct claim first, quiet, raced;
	int64_t began, duration;
	struct call *call;

	first = change_remotely(scene);
	began = clock_ns();
	quiet = change_remotely(scene);
	duration = clock_ns() - began;
	if (exact) {
		assert_true(quiet.alone);
		assert_int_equal(quiet.before, first.after);
		assert_int_equal(present_state(scene), quiet.after);
	}

	call = send_change(scene);
	for (int64_t at = clock_ns() + (int64_t)random_below(&scene->seed, (uint64_t)duration);
	     clock_ns() < at;)
		continue;
	scene->serial++;
	change_locally(scene);
	raced = get_claim(scene, call);

	if (!raced.alone || raced.before != quiet.after || present_state(scene) != raced.after)
		return;
	/* With coarse timestamps, NFSv3 cannot tell of a change that follows in the same tick. */
	assert_false(exact);
	assert_false(change_remotely(scene).alone);
}

static void race(struct scene scene)
{
	const char *rounds = getenv("ROUNDS");
	bool exact = scene.session || timestamps_are_fine();

	local_write("this", TEXT, 0644);
	scene.seed = random_seed();
	for (long left = rounds ? strtol(rounds, NULL, 10) : 300; left > 0; left--)
		run_round(&scene, exact);
}

/* With no sync to wait for, most local changes fall close to the server's readings. */
static void v3_directory(void)
{
	export_to("*(rw,no_root_squash,async)");
	race((struct scene){ .target = root });
}

static void v4_directory(void)
{
	export_to("*(rw,no_root_squash,async)");
	race((struct scene){ .session = log_in(2), .target = root });
}

static struct fh export_ext4(const char *dir, const char *inode_size, const char *mount_options)
{
	struct text image = text("%s.image", dir);

	local_run((const char *[]){ "sh", "-c", "mkfs.ext4 -q -I \"$1\" \"$0\" 8M >/dev/null 2>&1",
				    image.s, inode_size, NULL });
	if (!local_exists("/dev/loop-control"))
		local_run((const char *[]){ "modprobe", "loop", NULL });
	local_run((const char *[]){ "mount", "-o", mount_options, image.s, dir, NULL });
	return rig_export(dir);
}

static void unmount(const char *dir)
{
	must(chdir(server_path(server, "export").s));
	must(umount2(dir, MNT_DETACH));
}

/* Inodes of 128 bytes have no room for nanoseconds, so hundreds of changes get one ctime. */
static void directory_with_coarse_timestamps(void)
{
	struct text dir = rig_mount_point();
	struct fh top = export_ext4(dir.s, "128", "loop");

	use_exports(text("$D/export *(rw)\n%s *(rw,no_root_squash,async)\n", dir.s).s);
	race((struct scene){ .session = log_in(2), .target = top });
	rmdir("entry");
	race((struct scene){ .target = top });
	unmount(dir.s);
}

/* Under dirsync a change to an entry shows, then waits for the disk, and only then is told of. */
static void directory_whose_notices_come_late(void)
{
	struct text dir = rig_mount_point();

	race((struct scene){ .target = export_ext4(dir.s, "256", "loop,dirsync"),
			     .sets_times = true });
	unmount(dir.s);
}

static const struct wire_test tests[] = {
	WIRE_TEST(v3_directory),
	WIRE_TEST(v4_directory),
	WIRE_TEST(directory_with_coarse_timestamps),
	WIRE_TEST(directory_whose_notices_come_late),
};

WIRE_MAIN(tests)
