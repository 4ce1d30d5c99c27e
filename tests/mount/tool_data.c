/*
 * File data through a mount, held against the same file on the server's disk. In the commands
 * below, MOUNTED and LOCAL are the two names of one file or directory.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mount/tool.h"

enum {
	MIB = 1 << 20,
	WRITERS = 4,
	OVERWRITES = 20,
};

/* Around XDR's unit, the inline thresholds of RDMA, a page, and the largest transfer. */
static const size_t sizes[] = {
	1,    2,    3,	  4,	5,    511,  723,   901,	  1023,	   1024,    1025,
	3901, 4001, 4095, 4096, 4097, 8193, 32771, 65537, MIB - 1, MIB + 1, 9 * MIB + 4099,
};

static int open_file(const char *path, int flags)
{
	return tool_must(open(path, flags, 0644), path);
}

static void close_file(int fd)
{
	tool_must(close(fd), "close");
}

/* Asks for more than there is, so that the end of the file is checked too. */
static void expect_file(const char *path, int flags, const void *data, size_t size)
{
	int fd = open_file(path, O_RDONLY | flags);

	tool_expect(fd, data, size, size + 2, 0);
	close_file(fd);
}

/* Writes a new file under one name and reads it under the other. */
static void transfer(const char *to, int write_flags, const char *from, int read_flags, size_t size)
{
	uint64_t seed = size * 31 + getpid();
	uint8_t *data = tool_alloc(size);
	char path[PATH_MAX];
	int fd;

	tool_fill(data, size, seed);
	snprintf(path, sizeof(path), "%s/%d.%zu", to, getpid(), size);
	fd = open_file(path, O_WRONLY | O_CREAT | O_EXCL | write_flags);
	tool_write(fd, data, size, 0);
	close_file(fd);

	snprintf(path, sizeof(path), "%s/%d.%zu", from, getpid(), size);
	expect_file(path, read_flags, data, size);
	free(data);
}

static int mode_flags(const char *mode)
{
	return strcmp(mode, "direct") == 0 ? O_DIRECT : 0;
}

/* write buffered|direct MOUNTED LOCAL */
static void write_sizes(char **args)
{
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		transfer(args[1], mode_flags(args[0]), args[2], 0, sizes[i]);
}

/* read buffered|direct MOUNTED LOCAL */
static void read_sizes(char **args)
{
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		transfer(args[2], 0, args[1], mode_flags(args[0]), sizes[i]);
}

/* parallel MOUNTED LOCAL */
static void parallel(char **args)
{
	int status;

	for (int i = 0; i < WRITERS; i++) {
		if (tool_must(fork(), "fork") == 0) {
			transfer(args[0], O_DIRECT, args[1], 0, 2 * MIB + 1);
			transfer(args[1], 0, args[0], O_DIRECT, 2 * MIB + 3);
			exit(0);
		}
	}
	while (wait(&status) > 0) {
		if (status)
			errx(1, "a writer failed");
	}
}

/* scribble MOUNTED LOCAL MAX_SIZE STEPS: direct I/O, so that each step reaches the server. */
static void scribble(char **args)
{
	size_t limit = tool_number(args[2]), size = 0;
	uint8_t *model = tool_alloc(limit);
	int fd = open_file(args[0], O_RDWR | O_CREAT | O_EXCL | O_DIRECT);
	uint64_t seed = limit;

	for (size_t steps = tool_number(args[3]); steps; steps--) {
		size_t offset = tool_random(&seed) % limit;
		size_t length = tool_random(&seed) % (limit - offset);
		unsigned int action = tool_random(&seed) % 5;

		length = (length >> (tool_random(&seed) % 10)) + 1;
		if (action < 2) {
			tool_fill(model + offset, length, seed);
			tool_write(fd, model + offset, length, offset);
			size = MAX(size, offset + length);
		} else if (action < 4) {
			size_t left = size - MIN(size, offset);

			tool_expect(fd, model + offset, MIN(length, left), length, offset);
		} else {
			tool_must(ftruncate(fd, offset), "truncate");
			memset(model + offset, 0, limit - offset);
			size = offset;
		}
	}
	close_file(fd);
	expect_file(args[1], 0, model, size);
	free(model);
}

/* far MOUNTED LOCAL */
static void far(char **args)
{
	static const off_t offsets[] = { (1LL << 32) - 5000, (1LL << 40) + 1 };
	int mounted = open_file(args[0], O_RDWR | O_CREAT | O_EXCL | O_DIRECT);
	int local = open_file(args[1], O_RDONLY);
	uint8_t data[10001];

	for (size_t i = 0; i < sizeof(offsets) / sizeof(offsets[0]); i++) {
		tool_fill(data, sizeof(data), offsets[i]);
		tool_write(mounted, data, sizeof(data), offsets[i]);
		tool_expect(local, data, sizeof(data), sizeof(data) + 1, offsets[i]);
		tool_expect(mounted, data, sizeof(data), sizeof(data) + 1, offsets[i]);
	}
	close_file(mounted);
}

/* overwrite WRITER_PATH READER_PATH PAUSE_MS */
static void overwrite(char **args)
{
	for (int i = 0; i < OVERWRITES; i++) {
		int fd = open_file(args[0], O_WRONLY | O_CREAT);
		char byte = 'a' + i;

		tool_write(fd, &byte, 1, 0);
		close_file(fd);
		expect_file(args[1], 0, &byte, 1);
		usleep(tool_number(args[2]) * 1000);
	}
}

/* create-read-only FILE */
static void create_read_only(char **args)
{
	static const char text[] = "written\n";
	int fd = tool_must(open(args[0], O_RDWR | O_CREAT | O_EXCL, 0444), args[0]);

	tool_write(fd, text, strlen(text), 0);
	tool_must(fsync(fd), "fsync");
	close_file(fd);
}

/* copy FROM TO OFFSET LENGTH */
static void copy(char **args)
{
	int from = open_file(args[0], O_RDONLY);
	int to = open_file(args[1], O_WRONLY | O_CREAT | O_EXCL);
	off64_t offset = tool_number(args[2]);

	for (size_t left = tool_number(args[3]), done; left; left -= done) {
		done = tool_must(copy_file_range(from, &offset, to, NULL, left, 0), "copy");
		if (!done)
			errx(1, "the copy stopped %zu bytes short", left);
	}
	close_file(to);
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "write", 3, write_sizes },
		{ "read", 3, read_sizes },
		{ "parallel", 2, parallel },
		{ "scribble", 4, scribble },
		{ "far", 2, far },
		{ "overwrite", 3, overwrite },
		{ "create-read-only", 1, create_read_only },
		{ "copy", 4, copy },
		{ 0 },
	};

	return tool_main(commands, argc, argv);
}
