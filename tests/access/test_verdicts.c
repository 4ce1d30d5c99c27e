/*
 * The server judges users who take turns without becoming them. While modes, owners, ACLs, flags,
 * groups and names change locally, each of its answers must be the one that the kernel gives to a
 * process of that user. The guest's kernel has coarse timestamps, and the host's may have fine
 * ones.
 *
 * Run: cell check host asan
 * Run: cell full guest plain TRANSPORT=tcp
 */
#include <acl/libacl.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/client/local.h"
#include "tests/harness/harness.h"

enum {
	STEPS = 1500,
	IDS = 4, /* of users, and of groups */
	LONG_ACL = 100,
};

/* What the kernel lets one user do. */
struct verdicts {
	struct cred cred;
	bool searches, lists, reads, writes, runs, finds;
};

static struct {
	uint64_t random;
	const struct fh *dir, *file;
	int dir_fd, file_fd;
	bool renamed, immutable, read_only;
} scene;

static uint32_t random_id(void)
{
	uint64_t lot = random_below(&scene.random, IDS);

	return lot == 0 ? NOBODY : ALICE + lot;
}

static int random_rights(void)
{
	return (int)random_below(&scene.random, 8);
}

static void set_random_acl(int fd)
{
	static const char *const rights[] = {
		"---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"
	};
	int padding = random_below(&scene.random, 4) ? 0 : LONG_ACL;
	char entries[LONG_ACL * 16 + 128], *end = entries;
	acl_t acl;

	for (const char *const *tag = (const char *[]){ "u", "g", "m", "o", NULL }; *tag; tag++)
		end = stpcpy(end, text("%s::%s,", *tag, rights[random_rights()]).s);
	for (int i = 0; i < padding; i++)
		end = stpcpy(end, text("u:%d:rwx,", STRANGER + i).s);
	end = stpcpy(end, text("u:%u:%s,", random_id(), rights[random_rights()]).s);
	stpcpy(end, text("g:%u:%s", random_id(), rights[random_rights()]).s);
	acl = acl_from_text(entries);
	must(acl_set_fd(fd, acl));
	acl_free(acl);
}

static void set_immutable(bool immutable)
{
	int flags = immutable ? FS_IMMUTABLE_FL : 0;

	must(ioctl(scene.file_fd, FS_IOC_SETFLAGS, &flags));
	scene.immutable = immutable;
}

static void set_read_only(bool read_only)
{
	must(mount(NULL, "disk", NULL, MS_REMOUNT | MS_BIND | (read_only ? MS_RDONLY : 0), NULL));
	scene.read_only = read_only;
}

static void change_something(void)
{
	int fd = random_below(&scene.random, 2) ? scene.dir_fd : scene.file_fd;
	uint64_t lot = random_below(&scene.random, 20);

	if (scene.immutable) {
		set_immutable(false);
	} else if (scene.read_only) {
		set_read_only(false);
	} else if (lot < 5) {
		must(fchmod(fd, random_below(&scene.random, ACCESSPERMS + 1)));
	} else if (lot < 9) {
		must(fchown(fd, random_id(), random_id()));
	} else if (lot < 14) {
		set_random_acl(fd);
	} else if (lot < 16) {
		fremovexattr(fd, "system.posix_acl_access");
	} else if (lot < 18) {
		must(renameat(scene.dir_fd, scene.renamed ? "other" : "file", scene.dir_fd,
			      scene.renamed ? "file" : "other"));
		scene.renamed = !scene.renamed;
	} else {
		(lot == 18 ? set_immutable : set_read_only)(true);
	}
}

static bool kernel_allows(int fd, int right)
{
	return syscall(SYS_faccessat2, fd, "", right, AT_EACCESS | AT_EMPTY_PATH) == 0;
}

/* Runs on a thread of its own, which the raw system calls alone change. */
static void *ask_kernel(void *arg)
{
	struct verdicts *verdicts = arg;
	const struct cred *cred = &verdicts->cred;
	struct stat status;

	if (syscall(SYS_setgroups, cred->ngroups, cred->groups) || syscall(SYS_setgid, cred->gid) ||
	    syscall(SYS_setuid, cred->uid))
		return NULL;
	verdicts->searches = kernel_allows(scene.dir_fd, X_OK);
	verdicts->lists = kernel_allows(scene.dir_fd, R_OK);
	verdicts->reads = kernel_allows(scene.file_fd, R_OK);
	verdicts->writes = kernel_allows(scene.file_fd, W_OK);
	verdicts->runs = kernel_allows(scene.file_fd, X_OK);
	verdicts->finds = fstatat(scene.dir_fd, "file", &status, 0) == 0;
	return verdicts;
}

static struct verdicts verdicts_for_someone(void)
{
	struct verdicts verdicts = { .cred = cred_sys(random_id(), random_id()) };
	pthread_t thread;
	void *result;

	for (uint64_t count = random_below(&scene.random, 3); count > 0; count--)
		verdicts.cred.groups[verdicts.cred.ngroups++] = random_id();
	must(-pthread_create(&thread, NULL, ask_kernel, &verdicts));
	must(-pthread_join(thread, &result));
	assert_non_null(result);
	return verdicts;
}

static void compare_listing(const struct verdicts *kernel)
{
	struct v3_listing listing = { 0 };
	struct call *call = v3_put_readdir(call_scratch(client), scene.dir, true, &listing, 4096);
	struct v3_entry entry;

	call_send(call);
	assert_int_equal(v3_get_readdir(call, &listing), kernel->lists ? ST_OK : ST_ACCES);
	while (kernel->lists && v3_get_entry(call, &listing, &entry)) {
		if (entry.name[0] != '.')
			assert_int_equal(entry.attr.present, kernel->searches);
	}
}

/* An owner may read whatever the mode, as through a file that was opened before it changed. */
static void compare(const struct verdicts *kernel)
{
	struct stat status;
	uint32_t granted;

	client->cred = kernel->cred;
	must(fstat(scene.file_fd, &status));
	assert_ok(v3_access(client, scene.file, MAY_READ | MAY_MODIFY | MAY_EXECUTE, &granted));
	assert_int_equal(granted, kernel->reads * MAY_READ | kernel->writes * MAY_MODIFY |
					  kernel->runs * MAY_EXECUTE);
	assert_int_equal(v3_lookup(client, scene.dir, "file", NULL), kernel->finds	? ST_OK
								     : kernel->searches ? ST_NOENT
											: ST_ACCES);
	assert_int_equal(v3_read(client, scene.file, 0, 4, NULL) == ST_OK,
			 kernel->reads || kernel->runs || status.st_uid == kernel->cred.uid);
	compare_listing(kernel);
}

static void every_answer_is_the_kernels(void)
{
	mount_here("tmpfs", "disk", "");
	export_to("*(rw,no_root_squash,crossmnt)");
	scene.random = random_seed();
	scene.dir = make_dir("disk/dir", 0755);
	scene.file = make_file("disk/dir/file", TEXT, 0644);
	scene.dir_fd = must(open("disk/dir", O_RDONLY | O_CLOEXEC));
	scene.file_fd = must(open("disk/dir/file", O_RDONLY | O_CLOEXEC));
	for (int step = 0; step < STEPS; step++) {
		struct verdicts kernel;

		change_something();
		kernel = verdicts_for_someone();
		compare(&kernel);
	}
	close(scene.dir_fd);
	close(scene.file_fd);
}

/* The thread that served one user's look-up must not lend its power to the next call. */
static void a_change_after_a_look_up_has_only_the_users_rights(void)
{
	const struct fh *dir = make_dir("dir", 0755), *file = make_file("dir/file", TEXT, 0644);
	const struct v3_sattr touch = { .set = SET_ATIME_NOW | SET_MTIME_NOW };

	for (uint32_t user = ALICE; user <= CAROL; user++) {
		become(user);
		assert_ok(v3_lookup(client, dir, "file", NULL));
		assert_int_equal(v3_remove(client, dir, "file", NULL), ST_ACCES);
		assert_ok(v3_read(client, file, 0, 4, NULL));
		assert_int_equal(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, NULL), ST_ACCES);
		assert_ok(v3_lookup(client, dir, "file", NULL));
		assert_int_equal(v3_setattr(client, file, &touch, NULL, NULL), ST_ACCES);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(every_answer_is_the_kernels),
	WIRE_TEST(a_change_after_a_look_up_has_only_the_users_rights),
};

WIRE_MAIN(tests)
