/*
 * One client's share of the soak: random changes to a directory of its own, each checked against a
 * model, through the mount and on the server's disk. It runs until SIGTERM, and leaves nothing.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc/util/base.h"
#include "tests/mount/tool.h"

enum {
	FILES = 12,
	SMALL_FILE = 20 * KiB,
	LARGE_FILE = 1200 * KiB, /* more than one READ or WRITE */
	LARGE_ONE_IN = 24,
	BUSY_PERCENT = 30,
	PAUSE_NS = 800 * 1000 * 1000,
};

struct file {
	char name[32]; /* empty if there is no file */
	uint8_t *data;
	size_t size;
};

struct cpu_time {
	uint64_t busy, all;
};

static struct file files[FILES];
static int mounted, disk; /* the directory, seen both ways */
static const char *counter_path;
static uint64_t seed, names, increments;

static size_t below(size_t limit)
{
	return tool_random(&seed) % limit;
}

static int open_in(int dir, const char *name, int flags)
{
	return tool_must(openat(dir, name, flags, 0644), name);
}

static void compare(int dir, const struct file *file, int flags)
{
	int fd = open_in(dir, file->name, O_RDONLY | flags);

	tool_expect(fd, file->data, file->size, file->size + 1, 0);
	tool_must(close(fd), "close");
}

/* The client's cache must not answer for the server. */
static void verify(struct file *file)
{
	compare(mounted, file, O_DIRECT);
	compare(disk, file, 0);
}

static void overwrite(struct file *file, int flags, size_t offset, size_t size)
{
	int fd = open_in(mounted, file->name, O_WRONLY | flags | (below(2) ? O_DIRECT : 0));

	tool_fill(file->data + offset, size, tool_random(&seed));
	tool_write(fd, file->data + offset, size, (off_t)offset);
	tool_must(close(fd), "close");
}

/* No name comes twice, so that whatever the server keeps for one adds up. */
static void give_name(struct file *file)
{
	snprintf(file->name, sizeof(file->name), "%d.%" PRIu64, getpid(), names++);
}

static void create(struct file *file)
{
	give_name(file);
	file->size = 1 + below(below(LARGE_ONE_IN) ? SMALL_FILE : LARGE_FILE);
	file->data = tool_alloc(file->size);
	overwrite(file, O_CREAT | O_EXCL, 0, file->size);
}

static void modify(struct file *file)
{
	size_t offset = below(file->size);

	overwrite(file, 0, offset, 1 + below(file->size - offset));
}

static void shorten(struct file *file)
{
	int fd = open_in(mounted, file->name, O_WRONLY);

	file->size = 1 + below(file->size);
	tool_must(ftruncate(fd, (off_t)file->size), "truncate");
	tool_must(close(fd), "close");
}

static void forget(struct file *file)
{
	free(file->data);
	*file = (struct file){ 0 };
}

static void remove_file(struct file *file)
{
	verify(file);
	tool_must(unlinkat(mounted, file->name, 0), "unlink");
	if (faccessat(disk, file->name, F_OK, 0) == 0 || errno != ENOENT)
		errx(1, "%s is still on the disk", file->name);
	forget(file);
}

/* Through a new directory, and over another file if that slot has one. */
static void move(struct file *file)
{
	struct file moved = *file, *target = &files[below(FILES)];

	*file = (struct file){ 0 };
	if (!target->name[0])
		give_name(target);
	tool_must(mkdirat(mounted, "dir", 0755), "mkdir");
	tool_must(renameat(mounted, moved.name, mounted, "dir/file"), "rename");
	tool_must(renameat(mounted, "dir/file", mounted, target->name), "rename");
	tool_must(unlinkat(mounted, "dir", AT_REMOVEDIR), "rmdir");
	free(target->data);
	target->data = moved.data;
	target->size = moved.size;
}

static void list(struct file *unused)
{
	DIR *dir = fdopendir(open_in(mounted, ".", O_RDONLY));
	struct dirent *entry;
	int missing = 0;

	if (!dir)
		err(1, "fdopendir");
	for (size_t i = 0; i < FILES; i++)
		missing += files[i].name[0] != 0;
	while ((entry = readdir(dir))) {
		size_t i = 0;

		while (i < FILES && strcmp(files[i].name, entry->d_name) != 0)
			i++;
		/* The client removes its own .nfsXXXX files when it has finished with them. */
		if (i == FILES && entry->d_name[0] != '.')
			errx(1, "%s is listed, and should not exist", entry->d_name);
		missing -= i < FILES;
	}
	if (missing)
		errx(1, "the listing lacks %d names", missing);
	closedir(dir);
}

static void count(struct file *unused)
{
	int fd = open_in(AT_FDCWD, counter_path, O_RDWR);
	uint64_t value = 0;

	tool_must(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK }), "lock");
	tool_must(pread(fd, &value, sizeof(value), 0), "read");
	value++;
	tool_write(fd, &value, sizeof(value), 0);
	tool_must(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK }), "unlock");
	tool_must(close(fd), "close");
	increments++;
}

static void step(void)
{
	static void (*const steps[])(struct file *) = {
		verify, verify, modify, modify, shorten, move, remove_file, list, count,
	};
	struct file *file = &files[below(FILES)];

	(file->name[0] ? steps[below(ARRAY_SIZE(steps))] : create)(file);
}

/* Of the whole machine: the first line of /proc/stat, whose fourth and fifth fields are idle. */
static struct cpu_time cpu_time(void)
{
	int fd = open_in(AT_FDCWD, "/proc/stat", O_RDONLY);
	char line[256] = "", *next = line + strlen("cpu");
	struct cpu_time time = { 0 };

	tool_must(read(fd, line, sizeof(line) - 1), "/proc/stat");
	close(fd);
	for (int field = 1; field <= 7; field++) {
		uint64_t ticks = strtoull(next, &next, 10);

		time.all += ticks;
		time.busy += field == 4 || field == 5 ? 0 : ticks;
	}
	return time;
}

static bool too_busy(struct cpu_time since)
{
	struct cpu_time now = cpu_time();

	return (now.busy - since.busy) * 100 > (now.all - since.all) * BUSY_PERCENT;
}

/* run DIR DIR_ON_DISK COUNTER SEED: prints its steps, and how much it added to the counter. */
static void run(char **args)
{
	struct cpu_time began = cpu_time();
	struct timespec pause = { 0 };
	uint64_t steps = 0;
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	mounted = open_in(AT_FDCWD, args[0], O_RDONLY);
	disk = open_in(AT_FDCWD, args[1], O_RDONLY);
	counter_path = args[2];
	seed = tool_number(args[3]);

	while (sigtimedwait(&stop, NULL, &pause) < 0) {
		step();
		steps++;
		pause.tv_nsec = too_busy(began) ? PAUSE_NS : 0;
	}
	for (size_t i = 0; i < FILES; i++)
		if (files[i].name[0])
			remove_file(&files[i]);
	printf("%" PRIu64 " %" PRIu64 "\n", steps, increments);
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = { { "run", 4, run }, { 0 } };

	return tool_main(commands, argc, argv);
}
