/*
 * rnfsctl pause and resume, on an ext4 disk that is really unmounted.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp FORCE_DEFER=1
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/delegation.h"
#include "tests/side/nlm.h"

#define OPTIONS "*(rw,no_root_squash)"

enum {
	ROUNDS = 12,
};

static bool run_on(const char *command, const char *relative)
{
	struct text words = text("%s %s/export/%s", command, server->dir, relative);
	int status;

	must(waitpid(server_start_command(server, words.s, "answer"), &status, 0));
	server_check(server);
	return status == 0;
}

static void assert_refused(const char *command, const char *relative, const char *reason)
{
	assert_false(run_on(command, relative));
	assert_true(local_mentions(server_path(server, "answer").s, reason));
}

static void make_image(const char *image)
{
	local_run((const char *[]){ "mkfs.ext4", "-qF", image, "8M", NULL });
}

static void mount_image(const char *image, const char *dir)
{
	local_run((const char *[]){ "mount", "-o", "loop", image, dir, NULL });
}

/* Exports a disk on "disk", and the directory that holds it. */
static struct fh export_disk(void)
{
	local_write("image", bytes_of(""), 0600);
	make_image("image");
	local_mkdir("disk", 0777);
	mount_image("image", "disk");
	use_exports("$D/export " OPTIONS "\n$D/export/disk " OPTIONS "\n");
	return server_mount(server, "export/disk");
}

static void remove_disk(void)
{
	use_exports("$D/export " OPTIONS "\n");
	must(umount2("disk", MNT_DETACH));
}

static void pause_and_unmount(void)
{
	assert_true(run_on("pause", "disk"));
	must(umount("disk"));
}

static struct v4_file *open_locked(struct session *session, const char *name)
{
	struct v4_file *file = test_memory(sizeof(*file));

	file->create = true;
	assert_ok(v4_open(session, handle4(session, "disk"), name, file));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

/* Returns the descriptor that holds the lock, or -1 if the file is locked. */
static int lock_locally(const char *path)
{
	int fd = must(open(path, O_RDWR | O_CLOEXEC));

	if (fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0)
		return fd;
	close(fd);
	return -1;
}

static void state_outlasts_a_move_to_another_device(void)
{
	struct fh top = export_disk();
	struct session *session = log_in(1), *rival = log_in_from(BETA, 0);
	struct v4_file *file = open_locked(session, "four");
	struct v4_file denying = { .create = true, .deny = SHARE_BOTH }, late = { 0 };
	struct lockd_lock lock;
	struct fh three, ignored;
	dev_t before = local_stat("disk").st_dev;

	assert_ok(v4_open(session, handle4(session, "disk"), "denied", &denying));
	local_write("disk/three", TEXT, 0666);
	three = v3_walk(client, &top, "three");
	lock = lockd_process(ALPHA, &three);
	assert_lockd(LOCK, lock, GRANTED);
	assert_ok(v4_write(file, 0, TEXT));

	assert_true(run_on("pause", "disk"));
	assert_int_equal(v3_getattr(client, &top, NULL), ST_DELAY);
	assert_int_equal(v4_write(file, 0, TEXT), ST_DELAY);
	assert_lockd(UNLOCK, lock, GRACE);
	assert_ok(v3_getattr(client, &root, NULL));
	assert_ok(v4_renew(session));

	/* The old device stays in use elsewhere, so that the copy must get another. */
	local_mkdir("old", 0777);
	must(mount("disk", "old", NULL, MS_BIND, NULL));
	must(umount("disk"));
	must(mount(NULL, "old", NULL, MS_REMOUNT | MS_RDONLY, NULL));
	assert_int_equal(v4_walk(session, handle4(session, ""), "disk", &ignored), ST_DELAY);
	local_run((const char *[]){ "cp", "image", "copy", NULL });
	mount_image("copy", "disk");
	must(umount("old"));
	assert_int_not_equal(local_stat("disk").st_dev, before);
	assert_true(run_on("resume", "disk"));

	assert_true(local_holds("disk/four", TEXT));
	assert_ok(v4_write(file, 0, bytes_of("new words")));
	assert_true(local_holds("disk/four", bytes_of("new words")));
	assert_int_equal(lock_locally("disk/four"), -1);
	assert_int_equal(lock_locally("disk/three"), -1);
	assert_int_equal(v4_open(rival, handle4(rival, "disk"), "denied", &late), ST_SHARE_DENIED);
	assert_lockd(LOCK, lockd_process(BETA, &three), DENIED);

	assert_lockd(UNLOCK, lock, GRANTED);
	assert_ok(v4_unlock(file, WHOLE_FILE));
	must(close(lock_locally("disk/three")));
	must(close(lock_locally("disk/four")));
	assert_ok(v4_close(file));
	remove_disk();
}

static void it_stays_paused_until_its_own_disk_is_back(void)
{
	struct fh top = export_disk();
	struct v4_file *file = open_locked(log_in(1), "file");

	pause_and_unmount();
	assert_refused("resume", "disk", "is not there");
	local_write("other", bytes_of(""), 0600);
	make_image("other");
	mount_image("other", "disk");
	assert_refused("resume", "disk", "is not there");
	assert_int_equal(v3_getattr(client, &top, NULL), ST_DELAY);
	must(umount("disk"));
	mount_image("image", "disk");
	assert_true(server_reload(server));
	assert_true(run_on("resume", "disk"));
	assert_ok(v4_write(file, 0, TEXT));
	remove_disk();
}

/* The second of these reads continues a stream, which is given a descriptor of its own. */
static void a_file_that_was_streamed_lets_go_of_the_disk(void)
{
	const uint32_t start = 2 * MiB, piece = 16 * KiB;
	struct fh top = export_disk(), fh;
	struct lockd_lock lock;
	struct v3_data data;

	local_write("disk/file", TEXT, 0666);
	must(truncate("disk/file", 2 * (off_t)start));
	fh = v3_walk(client, &top, "file");
	lock = lockd_process(ALPHA, &fh);
	assert_lockd(LOCK, lock, GRANTED);
	assert_ok(v3_read(client, &fh, start, piece, &data));
	assert_ok(v3_read(client, &fh, start + piece, piece, &data));
	pause_and_unmount();
	mount_image("image", "disk");
	assert_true(run_on("resume", "disk"));
	assert_ok(v3_read(client, &fh, start + 2 * piece, piece, &data));
	assert_int_equal(data.bytes.len, piece);
	assert_lockd(UNLOCK, lock, GRANTED);
	remove_disk();
}

static void force_serves_another_disk(void)
{
	struct fh top = export_disk(), fresh;
	struct v4_file *file = open_locked(log_in(1), "file");

	pause_and_unmount();
	local_write("other", bytes_of(""), 0600);
	make_image("other");
	mount_image("other", "disk");
	assert_true(run_on("resume --force", "disk"));
	assert_int_equal(v3_getattr(client, &top, NULL), ST_STALE);
	assert_int_equal(v4_write(file, 0, TEXT), ST_STALE);
	fresh = server_mount(server, "export/disk");
	assert_ok(v3_getattr(client, &fresh, NULL));
	remove_disk();
}

static void a_local_lock_holds_up_the_resume(void)
{
	struct v4_file *file;
	int fd;

	export_disk();
	file = open_locked(log_in(1), "file");
	assert_true(run_on("pause", "disk"));
	fd = must(lock_locally("disk/file"));
	assert_refused("resume", "disk", "a local process has taken it");
	must(close(fd));
	must(umount("disk"));
	mount_image("image", "disk");
	assert_true(run_on("resume", "disk"));
	assert_int_equal(lock_locally("disk/file"), -1);
	assert_ok(v4_write(file, 0, TEXT));
	remove_disk();
}

static void a_removed_file_that_is_open_is_not_destroyed(void)
{
	struct v4_file *file;

	export_disk();
	file = open_locked(log_in(1), "file");
	must(unlink("disk/file"));
	assert_refused("pause", "disk", "holds a removed file open");
	assert_ok(v4_write(file, 0, TEXT));
	assert_ok(v4_unlock(file, WHOLE_FILE));
	assert_ok(v4_close(file));
	assert_true(run_on("pause", "disk"));
	assert_true(run_on("resume", "disk"));
	remove_disk();
}

static void a_file_that_has_gone_is_stale_and_the_rest_go_on(void)
{
	struct session *session = log_in(1);
	struct v4_file *gone, *moved;

	export_disk();
	gone = open_locked(session, "gone");
	moved = open_locked(session, "moved");
	assert_true(run_on("pause", "disk"));
	must(unlink("disk/gone"));
	must(rename("disk/moved", "disk/lost+found/moved"));
	assert_true(run_on("resume", "disk"));
	assert_true(server_logged(server, "1 file that clients had open or locked is gone"));
	assert_int_equal(v4_write(gone, 0, TEXT), ST_STALE);
	assert_ok(v4_write(moved, 0, TEXT));
	assert_ok(v4_unlock(moved, WHOLE_FILE));
	assert_ok(v4_close(moved));
	/* It would be refused if the client still had state. */
	assert_ok(v4_logout(session));
	remove_disk();
}

static void an_export_that_crosses_onto_the_disk_waits_too(void)
{
	struct v4_file *file;

	export_disk();
	use_exports("$D/export *(rw,no_root_squash,crossmnt)\n");
	file = open_locked(log_in(1), "file");
	pause_and_unmount();
	assert_int_equal(v3_getattr(client, &root, NULL), ST_DELAY);
	assert_refused("pause", "", "is already paused");
	mount_image("image", "disk");
	assert_true(run_on("resume", "disk"));
	assert_ok(v4_write(file, 0, TEXT));
	assert_int_equal(lock_locally("disk/file"), -1);
	assert_ok(v4_unlock(file, WHOLE_FILE));
	assert_ok(v4_close(file));
	remove_disk();
}

static void an_export_can_be_withdrawn_while_it_is_paused(void)
{
	struct v4_file *file;

	export_disk();
	file = open_locked(log_in(1), "file");
	pause_and_unmount();
	use_exports("$D/export " OPTIONS "\n");
	assert_int_equal(v4_write(file, 0, TEXT), ST_STALE);
	assert_true(run_on("resume --force", "disk"));
	assert_refused("resume", "disk", "is not paused");
}

static void a_delegation_is_recalled_first(void)
{
	struct session *session = log_in(2);
	struct delegation held = { 0 };
	int status;
	pid_t pid;

	export_disk();
	local_write("disk/file", bytes_of(""), 0666);
	assert_ok(v4_open_delegated(session, handle4(session, "disk"), "file", &held));
	assert_int_equal(held.type, WRITE_DELEGATION);
	pid = server_start_command(server, text("pause %s/export/disk", server->dir).s, "answer");
	v4_await_recall(&held);
	assert_ok(v4_write(&held.file, 0, TEXT));
	assert_ok(v4_lock(&held.file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_return_delegation(&held));
	must(waitpid(pid, &status, 0));
	assert_int_equal(status, 0);
	must(umount("disk"));
	mount_image("image", "disk");
	assert_true(run_on("resume", "disk"));
	assert_true(local_holds("disk/file", TEXT));
	assert_int_equal(lock_locally("disk/file"), -1);
	remove_disk();
}

static void a_blocked_lock_keeps_waiting_and_an_upgrade_comes_after(void)
{
	struct fh top = export_disk(), fh;
	struct lockd_lock holder, waiter;
	int status;

	peers_reset();
	local_write("disk/file", TEXT, 0666);
	fh = v3_walk(client, &top, "file");
	holder = lockd_process(ALPHA, &fh);
	waiter = lockd_process(BETA, &fh);
	waiter.block = true;
	assert_lockd(LOCK, holder, GRANTED);
	assert_lockd(LOCK, waiter, BLOCKED);
	pause_and_unmount();
	must(waitpid(server_start_command(server, "upgrade", "answer"), &status, 0));
	assert_int_not_equal(status, 0);
	assert_true(local_mentions(server_path(server, "answer").s, "an export is paused"));
	mount_image("image", "disk");
	assert_true(run_on("resume", "disk"));
	server_upgrade(server);
	assert_lockd(UNLOCK, holder, GRANTED);
	assert_int_equal(peers_await(PROGRAM_NLM, LOCKD_GRANTED).svid, waiter.svid);
	remove_disk();
}

/* Each write is either done or delayed, and the disk is free once the command has returned. */
static void writes_race_with_pauses(void)
{
	struct fh top = export_disk(), fh;
	struct text pause = text("pause %s/export/disk", server->dir);
	uint64_t state = random_seed(), offset = 0;
	struct buffer content;

	local_write("disk/file", bytes_of(""), 0666);
	fh = v3_walk(client, &top, "file");
	for (unsigned int round = 0; round < ROUNDS; round++) {
		pid_t pid = server_start_command(server, pause.s, "answer");
		uint32_t status;
		int exit_status;

		do {
			uint8_t byte = (uint8_t)offset;

			status = v3_write(
				client, &fh, offset, slice_make(&byte, 1),
				random_below(&state, 4) ? WRITE_UNSTABLE : WRITE_FILE_SYNC, NULL);
			offset += status == ST_OK;
		} while (status == ST_OK);
		assert_int_equal(status, ST_DELAY);
		must(waitpid(pid, &exit_status, 0));
		assert_int_equal(exit_status, 0);
		must(umount("disk"));
		mount_image("image", "disk");
		assert_true(run_on("resume", "disk"));
	}
	content = local_read("disk/file");
	/* A stable write can be delayed after its data has gone in. */
	assert_in_range(content.len, offset, offset + 1);
	for (size_t i = 0; i < content.len; i++)
		assert_int_equal(content.data[i], (uint8_t)i);
	free(content.data);
	remove_disk();
}

static const struct wire_test tests[] = {
	WIRE_TEST(state_outlasts_a_move_to_another_device, .fresh = true),
	WIRE_TEST(it_stays_paused_until_its_own_disk_is_back),
	WIRE_TEST(a_file_that_was_streamed_lets_go_of_the_disk, .fresh = true),
	WIRE_TEST(force_serves_another_disk),
	WIRE_TEST(a_local_lock_holds_up_the_resume),
	WIRE_TEST(a_removed_file_that_is_open_is_not_destroyed),
	WIRE_TEST(a_file_that_has_gone_is_stale_and_the_rest_go_on),
	WIRE_TEST(an_export_that_crosses_onto_the_disk_waits_too),
	WIRE_TEST(an_export_can_be_withdrawn_while_it_is_paused),
	WIRE_TEST(a_delegation_is_recalled_first),
	WIRE_TEST(a_blocked_lock_keeps_waiting_and_an_upgrade_comes_after, .fresh = true),
	WIRE_TEST(writes_race_with_pauses),
};

WIRE_MAIN(tests)
