/*
 * When the daemon closes its descriptors, and who pays for it.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <dirent.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/faults/rig.h"
#include "tests/unpriv/common.h"

enum {
	DESCRIPTORS = 1024,
	CACHE_DESCRIPTORS =
		DESCRIPTORS / 4 * 3, /* A file has one, and a second once it is written. */
	UNSTABLE_LIMIT = DESCRIPTORS / 4,
	CACHE_SLACK = 128, /* a node in each shard, and those about to be closed */
	WRITTEN_FILES = 64,
	EXPORTS = 100,
};

#define TWO_LOOPS .settings = "loops = 2;"

struct mirror {
	struct text from, dir;
	pid_t pid;
	struct fh top;
};

/* The working directory becomes the one that is mirrored. */
static void mirror_start(struct mirror *mirror, const char *mode)
{
	struct text tool = text("%s/tests/faults/tool_mirrorfs", server->build);
	int user = server->squashed ? DAEMON_USER : 0;

	mirror->from = rig_mount_point();
	mirror->dir = rig_mount_point();
	must(chmod(mirror->from.s, 0777));
	mirror->pid =
		local_start((const char *[]){ tool.s, mirror->from.s, mirror->dir.s, mode, NULL });
	AWAIT(local_stat(mirror->dir.s).st_dev != local_stat(mirror->from.s).st_dev);
	use_exports(
		text("$D/export *(rw,no_root_squash)\n%s *(rw,all_squash,anonuid=%d,anongid=%d)\n",
		     mirror->dir.s, user, user)
			.s);
	assert_ok(mnt_mount(connect_with(server_mount_options(server_nfs_options(server))),
			    mirror->dir.s, &mirror->top, NULL));
	must(chdir(mirror->from.s));
}

static void mirror_stop(struct mirror *mirror)
{
	use_exports("$D/export *(rw,no_root_squash)\n");
	must(umount2(mirror->dir.s, MNT_DETACH));
	must(kill(mirror->pid, SIGKILL));
	must(waitpid(mirror->pid, NULL, 0));
	must(chdir(server_path(server, "export").s));
}

static bool daemon_has_open(const char *name)
{
	DIR *fds = opendir(text("/proc/%d/fd", server->pid).s);
	bool found = false;

	expect(fds, "cannot list the daemon's descriptors");
	for (struct dirent *entry; !found && (entry = readdir(fds));) {
		char target[PATH_MAX] = "";

		found = readlinkat(dirfd(fds), entry->d_name, target, sizeof(target) - 1) > 0 &&
			strstr(target, name);
	}
	closedir(fds);
	return found;
}

/* The files are made in the working directory, which @dir shows. */
static void look_up_new_files(const struct fh *dir, size_t count)
{
	static unsigned int made;

	for (size_t i = 0; i < count; i++) {
		struct text name = text("looked-up-%u", made++);

		local_write(name.s, TEXT, 0644);
		assert_ok(v3_lookup(client, dir, name.s, NULL));
	}
}

static struct fh write_new_file(const struct fh *dir, const char *name, enum stability stability)
{
	struct v3_object made;

	assert_ok(v3_create(client, dir, name, CREATE_GUARDED, V3_MODE(0755), &made));
	assert_ok(v3_write(client, &made.fh, 0, TEXT, stability, NULL));
	return made.fh;
}

static void a_full_cache_costs_another_export_no_syncs(void)
{
	struct fh other = rig_export(rig_mount_point().s), files[WRITTEN_FILES];
	uint64_t syncs;

	for (size_t i = 0; i < WRITTEN_FILES; i++)
		local_write(text("%zu", i).s, TEXT, 0644);
	must(chdir(server_path(server, "export").s));
	look_up_new_files(&root, CACHE_DESCRIPTORS + CACHE_SLACK);

	syncs = server_stat(server, "syncs");
	for (size_t i = 0; i < WRITTEN_FILES; i++)
		files[i] = v3_walk(client, &other, text("%zu", i).s);
	for (size_t i = 0; i < 10 * WRITTEN_FILES; i++)
		assert_ok(
			v3_write(client, &files[i % WRITTEN_FILES], 0, TEXT, WRITE_UNSTABLE, NULL));
	assert_int_equal(server_stat(server, "syncs"), syncs);
}

static void many_exports_share_one_limit(void)
{
	struct buffer exports = { 0 };

	for (size_t i = 0; i < EXPORTS; i++) {
		struct text line = text("$D/export/%zu *(rw)\n", i);

		local_mkdir(text("%zu", i).s, 0755);
		buffer_append(&exports, line.s, strlen(line.s));
	}
	buffer_append(&exports, "", 1);
	use_exports((const char *)exports.data);
	free(exports.data);
	for (size_t i = 0; i < EXPORTS; i++) {
		struct fh top = server_mount(server, text("export/%zu", i).s);

		must(chdir(text("%zu", i).s));
		look_up_new_files(&top, 16);
		must(chdir(".."));
	}
	assert_in_range(server_stat(server, "cached_files"), 0, CACHE_DESCRIPTORS + CACHE_SLACK);
}

/* Every write is either synced or still in the cache, which must not grow without bound. */
static void an_export_with_too_much_unstable_data_syncs_its_own(void)
{
	struct fh other = rig_export(rig_mount_point().s);
	uint64_t syncs = server_stat(server, "syncs");

	for (size_t i = 0; i < 3 * UNSTABLE_LIMIT; i++) {
		struct fh file;

		local_write(text("%zu", i).s, TEXT, 0644);
		file = v3_walk(client, &other, text("%zu", i).s);
		assert_ok(v3_write(client, &file, 0, TEXT, WRITE_UNSTABLE, NULL));
	}
	assert_true(server_stat(server, "syncs") - syncs >= 2 * UNSTABLE_LIMIT);
	assert_in_range(server_stat(server, "cached_files"), 0,
			CACHE_DESCRIPTORS / 2 + CACHE_SLACK);
	must(chdir(server_path(server, "export").s));
}

static void a_deleted_file_is_closed_without_waiting_for_syncs(void)
{
	struct fh written;

	write_new_file(&root, "uncommitted", WRITE_UNSTABLE);
	written = write_new_file(&root, "deleted-written", WRITE_FILE_SYNC);
	gate_shut(GATE_SYNC);
	gate_await_waiter(GATE_SYNC);
	make_file("deleted-clean", TEXT, 0644);
	assert_ok(v3_write(client, &written, 0, TEXT, WRITE_UNSTABLE, NULL));
	must(unlink("deleted-clean"));
	must(unlink("deleted-written"));
	AWAIT(!daemon_has_open("deleted-"));
}

/* The hung export's files are the oldest in the cache, and so the first to be evicted. */
static void a_hung_close_stalls_no_other_export(void)
{
	struct mirror mirror;

	mirror_start(&mirror, "parallel");
	for (size_t i = 0; i < WRITTEN_FILES; i++)
		write_new_file(&mirror.top, text("%zu", i).s, WRITE_FILE_SYNC);
	gate_shut(GATE_FUSE);

	must(chdir(server_path(server, "export").s));
	look_up_new_files(&root, CACHE_DESCRIPTORS + 2 * CACHE_SLACK);
	gate_await_waiter(GATE_FUSE);
	write_new_file(&root, "healthy", WRITE_FILE_SYNC);
	AWAIT(!daemon_has_open("healthy") && !daemon_has_open("looked-up"));
	gate_open(GATE_FUSE);
	mirror_stop(&mirror);
}

/* The kernel looks for writers before it looks at what the file holds. */
static bool is_busy(const char *path)
{
	pid_t child = (pid_t)must(fork());
	int status;

	if (child == 0) {
		execl(path, path, NULL);
		_exit(errno == ETXTBSY);
	}
	must(waitpid(child, &status, 0));
	return WEXITSTATUS(status) != 0;
}

static void a_file_can_be_run_once_its_last_writer_has_closed_it(void)
{
	struct session *session = log_in(2);

	/* The daemon creates the file for the first round, and opens it for the second. */
	for (int round = 0; round < 2; round++) {
		struct v4_file *first = open4(session, "program"),
			       *second = open4(session, "program");
		struct v4_file reader = { .access = SHARE_READ };

		must(chmod("program", 0755));
		assert_ok(v4_open(session, &first->fh, NULL, &reader));
		assert_ok(v4_write(first, 0, TEXT));
		assert_ok(v3_write(client, &first->fh, 0, TEXT, WRITE_UNSTABLE, NULL));
		assert_ok(v4_close(first));
		assert_true(is_busy("program"));
		assert_ok(v4_close(second));
		assert_false(is_busy("program"));
		assert_ok(v3_read(client, &first->fh, 0, 4, NULL));
	}
}

static void reading_does_not_keep_a_file_open_for_writing(void)
{
	struct fh created = write_new_file(&root, "created", WRITE_FILE_SYNC);
	const struct fh *opened = make_file("opened", TEXT, 0755);

	assert_ok(v3_write(client, opened, 0, TEXT, WRITE_UNSTABLE, NULL));
	AWAIT(v3_read(client, &created, 0, 4, NULL) == ST_OK &&
	      v3_read(client, opened, 0, 4, NULL) == ST_OK && !is_busy("created") &&
	      !is_busy("opened"));
	assert_ok(v3_write(client, &created, 0, bytes_of("SOME"), WRITE_FILE_SYNC, NULL));
	assert_true(local_holds("created", bytes_of("SOME text")));
}

static void a_removed_file_leaves_no_hidden_name_behind(void)
{
	struct mirror mirror;
	struct fh dir;

	mirror_start(&mirror, "serial");
	local_mkdir("dir", 0777);
	dir = v3_walk(client, &mirror.top, "dir");
	write_new_file(&dir, "committed", WRITE_FILE_SYNC);
	write_new_file(&dir, "uncommitted", WRITE_UNSTABLE);
	write_new_file(&dir, "replaced", WRITE_UNSTABLE);
	write_new_file(&dir, "linked", WRITE_FILE_SYNC);
	must(link("dir/linked", "other name"));

	assert_ok(v3_rename(client, &dir, "committed", &dir, "replaced", NULL));
	assert_ok(v3_remove(client, &dir, "replaced", NULL));
	assert_ok(v3_remove(client, &dir, "uncommitted", NULL));
	assert_ok(v3_remove(client, &dir, "linked", NULL));
	assert_ok(v3_rmdir(client, &mirror.top, "dir", NULL));
	mirror_stop(&mirror);
}

/* To write a read-only file, an unprivileged daemon lends itself the permission. */
static void a_change_of_mode_is_parked_while_the_mode_is_lent(void)
{
	struct call *write, *setattr;
	struct mirror mirror;
	struct fh file;

	server->squashed = true;
	server_set_exports(server, "$D/export *(rw)\n");
	restart_as(POWER_USER, false);
	mirror_start(&mirror, "parallel");
	local_write("file", TEXT, 0444);
	must(chown("file", DAEMON_USER, DAEMON_USER));
	file = v3_walk(client, &mirror.top, "file");

	gate_shut(GATE_OPEN);
	write = call_new(client);
	*v3_put_write(write, &file, 0, 1, WRITE_UNSTABLE) = 'x';
	rig_send(write);
	gate_await_waiter(GATE_OPEN);
	setattr = v3_start(call_new(client), V3_SETATTR, &file, NULL);
	v3_put_sattr(setattr, V3_MODE(0644));
	put_u32(setattr, false);
	rig_send(setattr);
	server_await_stat(server, "deferred", 1, UINT64_MAX);
	assert_null(client_receive(client, SILENCE_MS));

	gate_open(GATE_OPEN);
	assert_ok(v3_get_write(write, NULL));
	assert_ok(v3_get_wcc(setattr, NULL));
	assert_int_equal(local_stat("file").st_mode & ALLPERMS, 0644);
	mirror_stop(&mirror);
	server->power = POWER_ROOT;
	server->squashed = false;
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_full_cache_costs_another_export_no_syncs, TWO_LOOPS),
	WIRE_TEST(many_exports_share_one_limit, TWO_LOOPS),
	WIRE_TEST(an_export_with_too_much_unstable_data_syncs_its_own, TWO_LOOPS),
	WIRE_TEST(a_hung_close_stalls_no_other_export, TWO_LOOPS),
	WIRE_TEST(a_file_can_be_run_once_its_last_writer_has_closed_it),
	WIRE_TEST(reading_does_not_keep_a_file_open_for_writing),
	WIRE_TEST(a_deleted_file_is_closed_without_waiting_for_syncs),
	WIRE_TEST(a_removed_file_leaves_no_hidden_name_behind),
	WIRE_TEST(a_change_of_mode_is_parked_while_the_mode_is_lent, .fresh = true),
};

int main(int argc, char **argv)
{
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, DESCRIPTORS }));
	syncs_preload();
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
