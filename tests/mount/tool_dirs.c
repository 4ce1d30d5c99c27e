/* Large directories and trees. A populated directory's files are numbered from 0. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/mount/tool.h"

enum {
	NAME_LENGTH = 60, /* and up to three more, for each XDR padding */
	FILES_PER_DIR = 20,
	DIRS_PER_DIR = 4,
	MAX_FILE_SIZE = 100000,
};

/* Which of a directory's files have been listed. */
struct census {
	size_t expected, count;
	bool *seen;
};

static void make_and_enter(const char *path)
{
	tool_must(mkdir(path, 0755), path);
	tool_must(chdir(path), path);
}

/* populate DIR COUNT */
static void populate(char **args)
{
	char name[NAME_MAX];

	make_and_enter(args[0]);
	for (size_t i = tool_number(args[1]); i--;) {
		snprintf(name, sizeof(name), "%0*zu", (int)(NAME_LENGTH + i % 4), i);
		tool_must(mknod(name, S_IFREG | 0644, 0), name);
	}
}

static struct census census_begin(const char *count)
{
	size_t expected = tool_number(count);

	return (struct census){ .expected = expected, .seen = tool_alloc(expected) };
}

static void census_end(struct census *census)
{
	if (census->count != census->expected)
		errx(1, "%zu of %zu files were listed", census->count, census->expected);
	free(census->seen);
}

static DIR *open_dir(const char *path)
{
	DIR *dir = opendir(path);

	if (!dir)
		err(1, "%s", path);
	return dir;
}

/* Returns the next file's name, or NULL at the end. */
static const char *census_next(struct census *census, DIR *dir)
{
	const struct dirent *entry;
	size_t number;

	do {
		errno = 0;
		entry = readdir(dir);
	} while (entry && entry->d_name[0] == '.');
	if (!entry) {
		tool_must(errno ? -1 : 0, "readdir");
		return NULL;
	}

	number = tool_number(entry->d_name);
	if (number >= census->expected || census->seen[number])
		errx(1, "file %zu was listed twice, or never made", number);
	census->seen[number] = true;
	census->count++;
	return entry->d_name;
}

/* list DIR COUNT */
static void list(char **args)
{
	struct census census = census_begin(args[1]);
	DIR *dir = open_dir(args[0]);

	while (census_next(&census, dir))
		continue;
	closedir(dir);
	census_end(&census);
}

/* resume DIR SAME_DIR COUNT: lists a part under one name, and from that cookie under the other. */
static void resume(char **args)
{
	struct census census = census_begin(args[2]);
	DIR *first = open_dir(args[0]), *second = open_dir(args[1]);

	while (census.count < census.expected * 3 / 4 + 7 && census_next(&census, first))
		continue;
	seekdir(second, telldir(first));
	while (census_next(&census, second))
		continue;
	closedir(first);
	closedir(second);
	census_end(&census);
}

/* drain DIR COUNT: removes each file as it is listed. */
static void drain(char **args)
{
	struct census census = census_begin(args[1]);
	DIR *dir = open_dir(args[0]);

	for (const char *name; (name = census_next(&census, dir));)
		tool_must(unlinkat(dirfd(dir), name, 0), name);
	closedir(dir);
	census_end(&census);
}

/* Mostly small files of several modes, with a symbolic and a hard link among them. */
static void plant_files(size_t count, uint64_t *seed)
{
	static const mode_t modes[] = { 0644, 0755, 0444, 0600 };
	static uint8_t data[MAX_FILE_SIZE];
	char name[NAME_MAX];

	for (size_t i = 0; i < count; i++) {
		size_t size = tool_random(seed) % (i ? sizeof(data) / 16 : sizeof(data));
		int fd;

		snprintf(name, sizeof(name), "file%zu", i);
		fd = tool_must(open(name, O_WRONLY | O_CREAT | O_EXCL, modes[i % 4]), name);
		tool_fill(data, size, *seed);
		tool_write(fd, data, size, 0);
		tool_must(close(fd), name);
	}
	tool_must(symlink("file0", "symlink"), "symlink");
	tool_must(link("file0", "link"), "link");
}

static void plant(const char *path, size_t count, uint64_t *seed)
{
	size_t here = count < FILES_PER_DIR ? count : FILES_PER_DIR;
	char name[NAME_MAX];

	make_and_enter(path);
	plant_files(here, seed);
	count -= here;
	for (size_t dirs = DIRS_PER_DIR; dirs && count; dirs--) {
		size_t share = count / dirs < FILES_PER_DIR ? count : count / dirs;

		snprintf(name, sizeof(name), "dir%zu", dirs);
		plant(name, share, seed);
		count -= share;
	}
	tool_must(chdir(".."), "..");
}

/* tree DIR FILES */
static void tree(char **args)
{
	uint64_t seed = 1;

	plant(args[0], tool_number(args[1]), &seed);
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "populate", 2, populate }, { "list", 2, list }, { "resume", 3, resume },
		{ "drain", 2, drain },	     { "tree", 2, tree }, { 0 },
	};

	return tool_main(commands, argc, argv);
}
