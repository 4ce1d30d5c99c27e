/*
 * Real file systems that are full, failing or read-only. Dead ones are in tests/crash.
 *
 * Run: cell check host asan
 */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "tests/crash/disk.h"
#include "tests/faults/rig.h"

enum {
	BLOCK = 4 * KiB,
	CHUNK = 24 * KiB, /* fits a datagram, and does not divide the disk evenly */
	ROOM = 256 * KiB,
	VICTIM_SIZE = 2 * DISK_BAD_FROM,
};

static struct disk disk;
static struct fh top, file;

static void new_disk(void)
{
	if (disk.type)
		disk_free(&disk);
	disk_make(&disk, "ext4", NULL, rig_mount_point().s);
	top = rig_export(disk.dir.s);
}

static void make_local(const char *name, struct slice content)
{
	int fd;

	local_write(name, content, 0666);
	fd = must(open(name, O_RDONLY | O_CLOEXEC));
	must(fsync(fd));
	close(fd);
	file = v3_walk(client, &top, name);
}

/* Takes all blocks but about ROOM. */
static void fill_disk(void)
{
	int fd = must(open("filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0666));

	assert_int_equal(posix_fallocate(fd, 0, 64 * MiB), ENOSPC);
	must(ftruncate(fd, local_stat("filler").st_size - ROOM));
	must(fsync(fd));
	close(fd);
}

static void fill(const struct actor *actor, enum stability stability, struct slice data)
{
	struct v3_written written;
	uint32_t status;
	size_t done = 0;

	make_local("file", bytes_of(""));
	while (!(status = act_write(actor, &file, done, slice_make(data.data + done, CHUNK),
				    stability, &written))) {
		assert_in_range(written.count, 1, CHUNK);
		done += written.count;
		assert_in_range(done, 1, data.len - CHUNK);
	}
	assert_int_equal(status, ST_NOSPC);
	assert_ok(act_commit(actor, &file, &written));
	assert_true(done > 0 && local_holds("file", slice_make(data.data, done)));
}

static void run_out_of_blocks(const struct actor *actor)
{
	struct slice data = noise(4 * ROOM);
	struct v3_written written;
	struct fh source, made;

	new_disk();
	make_local("source", data);
	source = file;
	fill_disk();
	for (enum stability stability = WRITE_UNSTABLE; stability <= WRITE_FILE_SYNC; stability++)
		fill(actor, stability, data);
	assert_int_equal(act_create(actor, &top, "dir", FT_DIR, NULL, &made), ST_NOSPC);
	assert_false(local_exists("dir"));
	if (rig_has_4_2(actor)) {
		struct v4_range rest = { 2 * ROOM, ROOM };

		assert_int_equal(act_allocate(actor, OP_ALLOCATE, &file, rest), ST_NOSPC);
		assert_int_equal(act_copy(actor, &source, &file, rest, &written), ST_NOSPC);
	}

	/* The server had it open a moment ago, which must not keep its blocks in use. */
	assert_ok(act_remove(actor, &top, "file", FT_REG));
	assert_ok(act_create(actor, &top, "dir", FT_DIR, NULL, &made));
}

static void a_full_disk_gives_nospc_and_keeps_what_it_took(void)
{
	rig_each_version(run_out_of_blocks);
}

static void run_out_of_inodes(const struct actor *actor)
{
	static const enum file_type types[] = { FT_REG, FT_DIR, FT_LNK, FT_FIFO };
	struct fh made;

	new_disk();
	for (int i = 0; mkfifo(text("%d", i).s, 0600) == 0; i++)
		continue;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		assert_int_equal(act_create(actor, &top, "new", types[i], "x", &made), ST_NOSPC);
	assert_false(local_exists("new"));
}

static void a_disk_without_inodes_gives_nospc(void)
{
	rig_each_version(run_out_of_inodes);
}

/* Makes `file` on a new disk, and returns the offset of a part that cannot be reached. */
static uint64_t file_on_bad_blocks(void)
{
	int fd, index = -1, block;

	new_disk();
	make_local("file", slice_make(test_memory(VICTIM_SIZE), VICTIM_SIZE));
	fd = must(open("file", O_RDONLY | O_CLOEXEC));
	do {
		block = ++index;
		must(ioctl(fd, FIBMAP, &block));
	} while (block < DISK_BAD_FROM / BLOCK);
	assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	close(fd);
	disk_set_bad(&disk, true);
	return (uint64_t)index * BLOCK;
}

static void assert_on_disk(uint64_t offset, struct slice data)
{
	_Alignas(BLOCK) static uint8_t found[BLOCK];
	int fd = must(open("file", O_RDONLY | O_DIRECT | O_CLOEXEC));

	must(pread(fd, found, BLOCK, offset));
	close(fd);
	assert_bytes_equal(slice_make(found, BLOCK), data);
}

static void use_bad_blocks(const struct actor *actor)
{
	uint64_t offset = file_on_bad_blocks();
	struct v3_written written;

	assert_int_equal(act_read(actor, &file, offset, BLOCK), ST_IO);
	assert_int_equal(act_read(actor, &file, offset, io_max), ST_IO);
	/* Part of a block: the rest has to be read first. */
	assert_int_equal(act_write(actor, &file, offset, TEXT, WRITE_UNSTABLE, &written), ST_IO);
	for (enum stability stability = WRITE_DATA_SYNC; stability <= WRITE_FILE_SYNC; stability++)
		assert_int_equal(act_write(actor, &file, offset, noise(BLOCK), stability, &written),
				 ST_IO);
}

static void bad_blocks_give_io_errors(void)
{
	rig_each_version(use_bad_blocks);
}

static void (*lose_write)(void);

/* The kernel tells of lost data once, drops it, and then syncs the file without complaint. */
static void write_into_the_void(const struct actor *actor)
{
	uint64_t offset = file_on_bad_blocks();
	struct v3_written written, committed;
	struct slice data = noise(BLOCK);
	uint32_t status;

	assert_ok(act_write(actor, &file, offset, data, WRITE_UNSTABLE, &written));
	lose_write();
	disk_set_bad(&disk, false);
	status = act_commit(actor, &file, &committed);
	assert_true(status == ST_IO || status == ST_OK);
	assert_ok(act_commit(actor, &file, &committed));
	assert_int_not_equal(committed.verifier, written.verifier);

	assert_ok(act_write(actor, &file, offset, data, WRITE_UNSTABLE, &written));
	assert_ok(act_commit(actor, &file, &committed));
	assert_int_equal(committed.verifier, written.verifier);
	assert_on_disk(offset, data);
}

static void another_client_commits(void)
{
	assert_int_equal(v3_commit(client, &file, NULL), ST_IO);
}

static void a_loss_that_another_client_hears_of_changes_the_verifier(void)
{
	lose_write = another_client_commits;
	rig_each_version(write_into_the_void);
}

static void a_local_process_syncs(void)
{
	int fd = must(open("file", O_RDONLY | O_CLOEXEC));

	assert_true(fsync(fd) < 0 && errno == EIO);
	close(fd);
}

static void a_loss_that_a_local_process_hears_of_changes_the_verifier(void)
{
	lose_write = a_local_process_syncs;
	rig_each_version(write_into_the_void);
}

static void the_file_is_closed_for_idleness(void)
{
	uint64_t errors = server_stat(server, "sync_errors");

	a_local_process_syncs();
	server_await_stat(server, "sync_errors", errors + 1, UINT64_MAX);
}

static void a_loss_outlasts_the_files_descriptor(void)
{
	lose_write = the_file_is_closed_for_idleness;
	write_into_the_void(&(struct actor){ client, NULL });
}

static void assert_changes_get(const struct actor *actor, uint32_t status)
{
	struct v3_written written;
	struct fh made;

	assert_int_equal(act_create(actor, &top, "new", FT_REG, NULL, &made), status);
	assert_int_equal(act_create(actor, &top, "dir", FT_DIR, NULL, &made), status);
	assert_int_equal(act_write(actor, &file, 0, TEXT, WRITE_UNSTABLE, &written), status);
	assert_int_equal(act_setattr(actor, &file, V3_MODE(0600)), status);
	assert_int_equal(act_setattr(actor, &file, &(struct v3_sattr){ .set = SET_SIZE }), status);
	assert_int_equal(act_link(actor, &file, &top, "link"), status);
	if (rig_has_4_2(actor)) {
		assert_int_equal(act_allocate(actor, OP_ALLOCATE, &file, (struct v4_range){ 0, 1 }),
				 status);
		assert_int_equal(act_set_xattr(actor, &file, "name", TEXT), status);
	}
	assert_int_equal(act_rename(actor, &top, "file", &top, "renamed"), status);
	assert_int_equal(act_remove(actor, &top, status ? "file" : "renamed", FT_REG), status);
}

static void remount(const struct actor *actor)
{
	new_disk();
	make_local("file", TEXT);
	must(mount(NULL, disk.dir.s, NULL, MS_REMOUNT | MS_RDONLY, NULL));
	assert_changes_get(actor, ST_ROFS);
	assert_ok(act_read(actor, &file, 0, BLOCK));
	assert_true(local_holds("file", TEXT));
	must(mount(NULL, disk.dir.s, NULL, MS_REMOUNT, NULL));
	assert_changes_get(actor, ST_OK);
}

static void a_read_only_remount_gives_rofs_until_it_is_undone(void)
{
	rig_each_version(remount);
}

/* What ext4 does by itself, with errors=remount-ro. The server has the file open for writing. */
static void abort_journal(const struct actor *actor)
{
	struct v3_written written;
	uint32_t status;

	new_disk();
	make_local("file", TEXT);
	assert_ok(act_write(actor, &file, 0, noise(BLOCK), WRITE_UNSTABLE, &written));
	must(mount(NULL, disk.dir.s, NULL, MS_REMOUNT, "abort"));
	for (int i = 0; i < 2; i++)
		assert_int_equal(act_commit(actor, &file, &written), ST_IO);
	status = act_write(actor, &file, 0, TEXT, WRITE_FILE_SYNC, &written);
	assert_true(status == ST_ROFS || status == ST_IO);
}

static void a_file_system_that_has_given_up_commits_nothing(void)
{
	rig_each_version(abort_journal);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_full_disk_gives_nospc_and_keeps_what_it_took),
	WIRE_TEST(a_disk_without_inodes_gives_nospc),
	WIRE_TEST(bad_blocks_give_io_errors),
	WIRE_TEST(a_loss_that_another_client_hears_of_changes_the_verifier),
	WIRE_TEST(a_loss_that_a_local_process_hears_of_changes_the_verifier),
	WIRE_TEST(a_loss_outlasts_the_files_descriptor),
	WIRE_TEST(a_read_only_remount_gives_rofs_until_it_is_undone),
	WIRE_TEST(a_file_system_that_has_given_up_commits_nothing),
};

WIRE_MAIN(tests)
