/*
 * After a crash, only what could conflict with a reclaim waits.
 *
 * Run: cell check host asan
 */
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/crash/disk.h"
#include "tests/faults/rig.h"
#include "tests/side/nlm.h"
#include "tests/wire/delegated.h"

#define LONG_GRACE .settings = "lease = 600; grace = 600;", .fresh = true

enum {
	SYNCS_PER_COMMIT = 2,
	MANY_FILES = 300,
};

static struct v4_file *locked_file(uint32_t minor, const char *name)
{
	struct v4_file *file = open4(log_in(minor), name);

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

static struct lockd_lock lockd_holder(const char *name)
{
	struct lockd_lock lock = lockd_process(ALPHA, make_file(name, TEXT, 0666));

	assert_lockd(LOCK, lock, GRANTED);
	return lock;
}

static void crash(void)
{
	server_kill(server);
	start_again();
}

static void come_back(struct session *session)
{
	client_reconnect(session->client);
	assert_ok(v4_try_login(session, session->client, session->minor,
			       text("%s", session->owner).s));
}

static uint32_t reclaim_open(struct v4_file *file)
{
	file->reclaim = true;
	return v4_open(file->session, &file->fh, NULL, file);
}

static struct lockd_lock reclaiming(struct lockd_lock lock)
{
	client_reconnect(lock.client);
	lock.reclaim = true;
	return lock;
}

static uint32_t try_open(const char *name, uint32_t deny)
{
	return v4_open(log_in(1), &root, name, &(struct v4_file){ .deny = deny });
}

static uint32_t try_lock(const char *name)
{
	return lockd_run(LOCKD_TEST, lockd_process(BETA, handle(name)));
}

static bool status_says(const char *phrase)
{
	waitpid(local_start((const char *[]){
			"sh", "-c",
			text("%s/rnfsctl status >%s/said", server->build, server->dir).s, NULL }),
		NULL, 0);
	return local_mentions(server_path(server, "said").s, phrase);
}

static void move_state_to(const char *dir)
{
	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	must(symlink(dir, server_path(server, "state").s));
	start_again();
	root = server_mount(server, "export");
}

/* With @disk, which holds the state directory, the crash is a power cut. */
static void absent_clients_hold_back_only_their_files(struct disk *disk)
{
	struct lockd_lock three = lockd_holder("three");
	struct v4_file *four = locked_file(0, "four"), *unrelated;
	struct session *newcomer;
	int64_t began;

	make_file("unrelated", TEXT, 0666);
	if (disk)
		disk_cut_power(disk);
	server_kill(server);
	if (disk)
		disk_restore_power(disk);
	began = clock_ms();
	start_again();
	newcomer = log_in(1);
	unrelated = open4(newcomer, "unrelated");
	assert_ok(v4_lock(unrelated, LOCK_EXCLUSIVE, (struct v4_range){ 0, 1 }, NULL));
	assert_lockd(LOCK, lockd_part(lockd_process(BETA, &unrelated->fh), 1, 1), GRANTED);
	print_message("# from the start to an open and two locks: %d ms\n",
		      (int)(clock_ms() - began));

	assert_int_equal(v4_lock(open4(newcomer, "four"), LOCK_SHARED, WHOLE_FILE, NULL), ST_GRACE);
	assert_int_equal(v4_lock(open4(newcomer, "three"), LOCK_SHARED, WHOLE_FILE, NULL),
			 ST_GRACE);
	assert_lockd(LOCK, lockd_process(BETA, &four->fh), GRACE);
	assert_lockd(LOCK, lockd_process(BETA, three.fh), GRACE);
	assert_true(status_says(text("awaited    %s (NFSv3, client): locks on inode %ju\n",
				     host_address(ALPHA), (uintmax_t)local_stat("three").st_ino)
					.s));
	assert_true(status_says(text("(NFSv4.0, %s): locks on inode %ju, opens\n",
				     four->session->owner, (uintmax_t)local_stat("four").st_ino)
					.s));

	assert_lockd(LOCK, reclaiming(three), GRANTED);
	assert_int_equal(try_lock("three"), LCK_DENIED);
	assert_int_not_equal(server_stat(server, "grace_seconds"), 0);
	come_back(four->session);
	assert_ok(reclaim_open(four));
	assert_ok(v4_lock(four, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_int_equal(try_lock("four"), LCK_DENIED);
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
}

static void after_a_kill_only_locked_files_wait(void)
{
	absent_clients_hold_back_only_their_files(NULL);
}

static void after_a_power_cut_only_locked_files_wait(void)
{
	struct disk disk;

	disk_make(&disk, "ext4", NULL, rig_mount_point().s);
	move_state_to(disk.dir.s);
	absent_clients_hold_back_only_their_files(&disk);
	server_stop(server);
	disk_free(&disk);
}

static void a_deny_mode_waits_for_opens_that_are_not_on_record(void)
{
	struct v4_file *file = open4(log_in(0), "file");

	crash();
	assert_ok(try_open("file", 0));
	assert_int_equal(try_open("file", SHARE_WRITE), ST_GRACE);
	assert_ok(v4_open(log_in(1), &root, "new",
			  &(struct v4_file){ .create = true, .deny = SHARE_BOTH }));

	/* It is back, and may go on reclaiming opens although the grace period is over. */
	come_back(file->session);
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
	assert_true(status_says("any further opens"));
	assert_int_equal(try_open("file", SHARE_WRITE), ST_GRACE);
	assert_ok(reclaim_open(file));
}

static void a_file_that_is_removed_before_its_open_is_reclaimed_stays_usable(void)
{
	struct v4_file *removed = open4(log_in(1), "removed");
	struct v4_file *replaced = open4(removed->session, "replaced");
	const struct fh *unopened = make_file("unopened", TEXT, 0666);

	make_file("new", TEXT, 0666);
	crash();
	assert_ok(v3_remove(client, &root, "removed", NULL));
	assert_ok(v3_remove(client, &root, "unopened", NULL));
	assert_ok(v3_rename(client, &root, "new", &root, "replaced", NULL));
	server_upgrade(server);
	server_upgrade(server);
	come_back(removed->session);
	assert_ok(reclaim_open(removed));
	assert_ok(reclaim_open(replaced));
	assert_ok(v4_reclaim_complete(removed->session));
	AWAIT(v3_getattr(client, unopened, NULL) == ST_STALE);
	assert_ok(v4_write(removed, 0, TEXT));
	assert_ok(v4_write(replaced, 0, TEXT));
}

static void a_deny_mode_holds_back_opens_and_stateless_io(void)
{
	struct v4_file file = { .create = true, .deny = SHARE_WRITE }, anonymous;

	assert_ok(v4_open(log_in(1), &root, "file", &file));
	file.create = false;
	make_file("other", TEXT, 0666);
	crash();
	assert_int_equal(try_open("file", 0), ST_GRACE);
	anonymous = (struct v4_file){ .session = log_in(1), .fh = file.fh };
	assert_int_equal(v4_write(&anonymous, 0, TEXT), ST_GRACE);
	anonymous.fh = *handle("other");
	assert_ok(v4_write(&anonymous, 0, TEXT));
	come_back(file.session);
	assert_ok(reclaim_open(&file));
	assert_ok(v4_reclaim_complete(file.session));
	assert_int_equal(try_open("file", 0), ST_SHARE_DENIED);
}

/* Its holder may have opened and locked the file without a word to the server. */
static void a_delegation_holds_back_whatever_would_recall_it(void)
{
	struct delegation *held = hold(log_in(1), "file", SHARE_READ);
	struct v4_file *file = &held->file, *fresh;

	crash();
	assert_ok(v4_open(log_in(1), &root, "file", &(struct v4_file){ .access = SHARE_READ }));
	assert_int_equal(try_open("file", 0), ST_GRACE);
	assert_int_equal(try_lock("file"), LCK_GRACE);
	assert_int_equal(v3_write(client, &file->fh, 0, TEXT, WRITE_UNSTABLE, NULL), ST_DELAY);
	assert_int_equal(v3_remove(client, &root, "file", NULL), ST_DELAY);
	fresh = locked_file(1, "new");
	assert_ok(v4_write(fresh, 0, TEXT));
	assert_int_equal(offered("new", SHARE_READ), NO_DELEGATION);

	come_back(file->session);
	file->reclaim = true;
	assert_ok(v4_open_delegated(file->session, &file->fh, NULL, held));
	assert_int_equal(held->type, READ_DELEGATION);
	assert_ok(v4_lock(file, LOCK_SHARED, WHOLE_FILE, NULL));
	assert_ok(v4_return_delegation(held));
	assert_ok(v4_reclaim_complete(file->session));
	assert_int_equal(try_lock("file"), LCK_DENIED);
}

static void the_grace_period_goes_on_through_an_upgrade(void)
{
	struct lockd_lock first = lockd_holder("first"), second = lockd_holder("second");
	struct v4_file *early = locked_file(0, "early"), *late = locked_file(1, "late");
	struct lockd_lock other;

	crash();
	assert_lockd(LOCK, reclaiming(first), GRANTED);
	come_back(early->session);
	assert_ok(reclaim_open(early));
	server_upgrade(server);

	assert_int_equal(try_lock("first"), LCK_DENIED);
	assert_int_equal(try_lock("second"), LCK_GRACE);
	assert_int_equal(try_lock("early"), LCK_GRACE);
	assert_int_equal(try_lock("late"), LCK_GRACE);
	other = lockd_holder("other");
	assert_lockd(UNLOCK, other, GRANTED);
	assert_lockd(LOCK, reclaiming(second), GRANTED);
	assert_ok(v4_lock(early, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	come_back(late->session);
	assert_ok(reclaim_open(late));
	assert_ok(v4_lock(late, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_int_not_equal(server_stat(server, "grace_seconds"), 0);
	assert_ok(v4_reclaim_complete(late->session));
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
}

static void only_what_is_on_record_is_reclaimed(void)
{
	struct v4_file *locked = locked_file(1, "locked"), *plain = open4(locked->session, "plain");
	struct lockd_lock three = lockd_holder("three");

	crash();
	come_back(locked->session);
	assert_ok(reclaim_open(plain));
	assert_int_equal(v4_lock(plain, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_RECLAIM_BAD);
	assert_int_equal(v4_open(plain->session, &plain->fh, NULL,
				 &(struct v4_file){ .reclaim = true,
						    .access = SHARE_READ,
						    .deny = SHARE_WRITE }),
			 ST_RECLAIM_BAD);
	three = reclaiming(three);
	three.fh = &plain->fh;
	assert_lockd(LOCK, three, DENIED);
}

static void a_host_that_hears_late_reclaims_its_new_locks_too(void)
{
	struct lockd_lock old = lockd_holder("old"), new;

	crash();
	new = lockd_holder("new");
	assert_lockd(LOCK, reclaiming(old), GRANTED);
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
	assert_lockd(LOCK, reclaiming(new), GRANTED);
	assert_lockd(LOCK, reclaiming(old), GRANTED);
}

/* Otherwise it could reclaim, after the next crash, what another has had in between. */
static void what_is_not_reclaimed_in_time_leaves_the_record(void)
{
	struct lockd_lock kept = lockd_holder("kept"), lost = lockd_holder("lost");
	struct v4_file *four = locked_file(0, "four");

	crash();
	assert_lockd(LOCK, reclaiming(kept), GRANTED);
	come_back(four->session);
	assert_ok(reclaim_open(four));
	server_await_stat(server, "grace_seconds", 0, 0);
	assert_int_equal(try_lock("lost"), LCK_GRANTED);

	server_set_settings(server, "lease = 600; grace = 600;");
	crash();
	assert_lockd(LOCK, reclaiming(lost), DENIED);
	assert_lockd(LOCK, reclaiming(kept), GRANTED);
	come_back(four->session);
	assert_ok(reclaim_open(four));
	assert_int_equal(v4_lock(four, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_RECLAIM_BAD);
}

static void opens_and_repeated_locks_cost_no_sync(void)
{
	struct v4_file *file = locked_file(1, "file");

	assert_ok(v4_lock(file, LOCK_SHARED, WHOLE_FILE, NULL));
	for (int i = 0; i < 20; i++)
		make_file(text("%d", i).s, TEXT, 0666);
	gate_shut(GATE_SYNC);
	for (uint64_t i = 0; i < 20; i++) {
		assert_ok(v4_open(file->session, &root, text("%d", (int)i).s,
				  &(struct v4_file){ 0 }));
		assert_ok(v4_lock(file, LOCK_EXCLUSIVE, (struct v4_range){ i, 1 }, NULL));
		assert_ok(v4_unlock(file, (struct v4_range){ i, 1 }));
	}
}

static void locks_on_many_files_share_their_syncs(void)
{
	struct lockd_lock lock = lockd_holder("first");
	const struct fh *files[MANY_FILES];

	for (size_t i = 0; i < MANY_FILES; i++)
		files[i] = make_file(text("%zu", i).s, TEXT, 0666);
	syncs_start_counting();
	for (size_t i = 0; i < MANY_FILES; i++) {
		lock.fh = files[i];
		assert_lockd(LOCK, lock, GRANTED);
	}
	print_message("# %d files: %d syncs\n", MANY_FILES, (int)syncs_counted());
	assert_in_range(syncs_counted(), 1, MANY_FILES / 5 * SYNCS_PER_COMMIT);

	crash();
	lock = reclaiming(lock);
	for (size_t i = 0; i < MANY_FILES; i++) {
		assert_int_equal(try_lock(text("%zu", i).s), LCK_GRACE);
		lock.fh = files[i];
		assert_lockd(LOCK, lock, GRANTED);
	}
}

static void an_unlock_waits_behind_a_lock_that_waits_for_its_record(void)
{
	struct lockd_lock lock = lockd_holder("first"), undo;
	struct call *locking, *unlocking;
	uint64_t parked = server_stat(server, "deferred");

	lock.fh = make_file("second", TEXT, 0666);
	undo = lock;
	undo.client = lockd_process(ALPHA, NULL).client;
	gate_shut(GATE_SYNC);
	rig_send(locking = lockd_start(LOCKD_LOCK, lock));
	server_await_stat(server, "deferred", parked + 1, UINT64_MAX);
	rig_send(unlocking = lockd_start(LOCKD_UNLOCK, undo));
	server_await_stat(server, "deferred", parked + 2, UINT64_MAX);
	gate_open(GATE_SYNC);
	call_finish(locking);
	call_finish(unlocking);
}

/* The list of files is left out instead, which costs the next start a full grace period. */
static void a_full_disk_refuses_no_lock_to_a_client_on_record(void)
{
	struct text dir = rig_mount_point(), filler = text("%s/filler", dir.s);
	struct v4_file *file;
	int fd;

	must(mount("tmpfs", dir.s, "tmpfs", 0, "size=64k"));
	move_state_to(dir.s);
	file = open4(log_in(1), "file");
	make_file("other", TEXT, 0666);
	fd = (int)must(open(filler.s, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
	while (write(fd, filler.s, sizeof(filler.s)) > 0)
		continue;
	close(fd);
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	server_kill(server);
	must(unlink(filler.s));
	start_again();
	assert_int_equal(try_lock("file"), LCK_GRACE);
	assert_int_equal(try_open("other", 0), ST_GRACE);
	come_back(file->session);
	assert_ok(reclaim_open(file));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static void an_idle_host_is_on_record_with_exactly_what_it_holds(void)
{
	struct lockd_lock held = lockd_part(lockd_holder("held"), 0, 1),
			  gone = lockd_holder("gone");
	struct buffer before;

	assert_lockd(UNLOCK, lockd_part(held, 1, 0), GRANTED);
	held.svid++;
	assert_lockd(LOCK, lockd_part(held, 5, 1), GRANTED);
	assert_lockd(UNLOCK, gone, GRANTED);

	/* Three entries shrink to one. */
	before = local_read(server_path(server, "state/records").s);
	AWAIT((size_t)local_stat(server_path(server, "state/records").s).st_size <=
	      before.len - 56);
	free(before.data);
	crash();
	assert_int_equal(try_lock("gone"), LCK_GRANTED);
	assert_lockd(LOCK, lockd_part(reclaiming(held), 5, 1), GRANTED);
	assert_int_equal(try_lock("held"), LCK_GRACE);
	held.svid--;
	assert_lockd(LOCK, reclaiming(held), GRANTED);
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
}

static const struct wire_test tests[] = {
	WIRE_TEST(after_a_kill_only_locked_files_wait, LONG_GRACE),
	WIRE_TEST(after_a_power_cut_only_locked_files_wait, LONG_GRACE),
	WIRE_TEST(a_deny_mode_waits_for_opens_that_are_not_on_record, LONG_GRACE),
	WIRE_TEST(a_file_that_is_removed_before_its_open_is_reclaimed_stays_usable, LONG_GRACE),
	WIRE_TEST(a_deny_mode_holds_back_opens_and_stateless_io, LONG_GRACE),
	WIRE_TEST(a_delegation_holds_back_whatever_would_recall_it, LONG_GRACE),
	WIRE_TEST(the_grace_period_goes_on_through_an_upgrade, LONG_GRACE),
	WIRE_TEST(only_what_is_on_record_is_reclaimed, LONG_GRACE),
	WIRE_TEST(a_host_that_hears_late_reclaims_its_new_locks_too, LONG_GRACE),
	WIRE_TEST(what_is_not_reclaimed_in_time_leaves_the_record,
		  .settings = "lease = 600; grace = 3;", .fresh = true),
	WIRE_TEST(opens_and_repeated_locks_cost_no_sync, LONG_GRACE),
	WIRE_TEST(locks_on_many_files_share_their_syncs, LONG_GRACE),
	WIRE_TEST(an_unlock_waits_behind_a_lock_that_waits_for_its_record, LONG_GRACE),
	WIRE_TEST(a_full_disk_refuses_no_lock_to_a_client_on_record, LONG_GRACE),
	WIRE_TEST(an_idle_host_is_on_record_with_exactly_what_it_holds,
		  .settings = "lease = 2; grace = 600;", .fresh = true),
};

FAULTS_MAIN(tests)
