/* The benchmark's files, and the stamps that tell one block from another. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/acl.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define EIGHT_DEEP "a/b/c/d/e/f/g/h/"

static struct file_set sets[FILE_SETS] = {
	[FILES_FEW] = { "d", 1000, 0 },
	[FILES_MANY] = { "many", 200000, BENCH_BLOCK },
	[FILES_MILLION] = { "million", 1000000, 0 },
	[FILES_DEEP] = { EIGHT_DEEP EIGHT_DEEP EIGHT_DEEP EIGHT_DEEP "deep", 10, 0 },
	[FILES_HOMES] = { "homes", 102400, 8 * KiB, .homes = 64 },
	[FILES_PROJECTS] = { "projects", 30000, 20 * KiB, .homes = 100, .by_acl = true },
};

/* Calls @visit for the part of each stamp that lies in the range. */
static void each_stamp(uint8_t *data, uint64_t offset, size_t len,
		       void (*visit)(uint8_t *place, const uint8_t *stamp, size_t len))
{
	for (uint64_t at = offset - offset % BENCH_BLOCK; at < offset + len; at += BENCH_BLOCK) {
		uint64_t from = MAX(at, offset), to = MIN(at + sizeof(at), offset + len);

		if (from < to)
			visit(data + (from - offset), (const uint8_t *)&at + (from - at),
			      to - from);
	}
}

static void put_stamp(uint8_t *place, const uint8_t *stamp, size_t len)
{
	memcpy(place, stamp, len);
}

static void check_stamp(uint8_t *place, const uint8_t *stamp, size_t len)
{
	expect(memcmp(place, stamp, len) == 0, "a READ gave wrong data");
}

void data_stamp(uint8_t *data, uint64_t offset, size_t len)
{
	each_stamp(data, offset, len, put_stamp);
}

void data_check(struct slice data, uint64_t offset, size_t len)
{
	expect(data.len == len, "a READ of %zu bytes", data.len);
	each_stamp((uint8_t *)data.data, offset, len, check_stamp);
}

/* Brings a file into the page cache. Without read-ahead, its pages are as small as when written. */
static void warm(int dir, const char *name)
{
	int fd = must(openat(dir, name, O_RDONLY | O_CLOEXEC));
	uint8_t block[BENCH_BLOCK];

	must(-posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM));
	while (read(fd, block, sizeof(block)) > 0)
		continue;
	close(fd);
}

/* Returns the inode number. A file that an earlier run has made is only read. */
static uint64_t make_file(int dir, const char *name, size_t size, mode_t mode, uid_t owner)
{
	uint8_t block[BENCH_BLOCK];
	struct stat status;
	int fd;

	if (fstatat(dir, name, &status, 0) == 0 && (size_t)status.st_size == size) {
		warm(dir, name);
		return status.st_ino;
	}
	fd = must(openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, mode));
	memset(block, 'x', MIN(size, sizeof(block)));
	for (uint64_t at = 0; at < size; at += sizeof(block)) {
		data_stamp(block, at, sizeof(block));
		expect(write(fd, block, sizeof(block)) == sizeof(block), "cannot write the data");
	}
	must(fchown(fd, owner, owner));
	must(fchmod(fd, mode));
	must(fstat(fd, &status));
	close(fd);
	return status.st_ino;
}

static void open_to_project(const char *path)
{
	acl_t acl = acl_from_text(text("u::rwx,g::-,g:%u:rwx,m::rwx,o::-", BENCH_PROJECT_GROUP).s);

	must(acl_set_file(path, ACL_TYPE_ACCESS, acl));
	must(acl_set_file(path, ACL_TYPE_DEFAULT, acl));
	acl_free(acl);
}

static void make_directory(const char *path, struct file_set *set, unsigned int home)
{
	uid_t owner = set->homes && !set->by_acl ? BENCH_FIRST_GUEST + home : BENCH_USER;
	unsigned int first = home * files_per_home(set);
	int dir;

	local_run((const char *[]){ "mkdir", "-p", "-m", set->homes ? "700" : "755", path, NULL });
	must(chown(path, owner, owner));
	if (set->by_acl)
		open_to_project(path);
	dir = must(open(path, O_PATH | O_CLOEXEC));
	for (unsigned int i = first; i < first + files_per_home(set); i++)
		set->inodes[i] = make_file(dir, text("f%u", i).s, set->size,
					   set->by_acl ? 0660 : 0644, owner);
	close(dir);
}

const struct file_set *data_make(const char *path, enum files files)
{
	struct file_set *set = &sets[files];
	struct text big = text("%s/big", path), name = text("%s/%s", path, set->dir);

	if (!local_exists(big.s))
		make_file(AT_FDCWD, big.s, BENCH_BIG, 0666, BENCH_USER);
	if (set->inodes)
		return set;
	set->inodes = must_allocate(set->count * sizeof(*set->inodes));
	if (!set->homes)
		make_directory(name.s, set, 0);
	for (unsigned int home = 0; home < set->homes; home++)
		make_directory(text("%s/u%u", name.s, home).s, set, home);
	return set;
}

void data_make_huge(const char *path)
{
	struct text huge = text("%s/huge", path);
	int fd;

	if (!local_exists(huge.s))
		make_file(AT_FDCWD, huge.s, BENCH_HUGE, 0666, BENCH_USER);
	fd = must(open(huge.s, O_RDONLY | O_CLOEXEC));
	must(fsync(fd));
	must(-posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	close(fd);
}

void data_settle(const char *path, bool cold)
{
	struct text big = text("%s/big", path);
	int fd = must(open(big.s, O_RDONLY | O_CLOEXEC));

	must(syncfs(fd));
	if (cold)
		must(-posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED));
	else
		warm(AT_FDCWD, big.s);
	close(fd);
}
