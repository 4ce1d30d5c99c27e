#include "tests/client/local.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	READ_STEP = 64 * 1024,
	WALK_DESCRIPTORS = 16,
};

char *local_scratch(void)
{
	struct text path = text("%s/rnfsd-test.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");

	expect(mkdtemp(path.s), "cannot make %s: %s", path.s, strerror(errno));
	must(chmod(path.s, 0755));
	return realpath(path.s, NULL);
}

static int remove_one(const char *path, const struct stat *st, int type, struct FTW *walk)
{
	return remove(path);
}

void local_remove_tree(const char *path)
{
	must(nftw(path, remove_one, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT));
}

void local_mkdir(const char *path, mode_t mode)
{
	must(mkdir(path, mode));
	must(chmod(path, mode));
}

void local_write(const char *path, struct slice content, mode_t mode)
{
	int fd = must(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode));

	expect(write(fd, content.data, content.len) == (ssize_t)content.len, "cannot write %s",
	       path);
	must(fchmod(fd, mode));
	close(fd);
}

struct buffer local_read(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buffer content = { 0 };

	expect(fd >= 0, "cannot open %s: %s", path, strerror(errno));
	for (long got; (got = must(read(fd, buffer_reserve(&content, READ_STEP), READ_STEP)));)
		content.len += got;
	content.data[content.len] = '\0';
	close(fd);
	return content;
}

struct stat local_stat(const char *path)
{
	struct stat st;

	expect(lstat(path, &st) == 0, "cannot stat %s: %s", path, strerror(errno));
	return st;
}

bool local_exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

bool local_holds(const char *path, struct slice content)
{
	struct buffer found = local_read(path);
	bool same = slice_equal(slice_make(found.data, found.len), content);

	free(found.data);
	return same;
}

bool local_mentions(const char *path, const char *phrase)
{
	struct buffer content = local_read(path);
	bool found = memmem(content.data, content.len, phrase, strlen(phrase));

	free(content.data);
	return found;
}

pid_t local_start(const char *const argv[])
{
	pid_t pid;

	expect(posix_spawnp(&pid, argv[0], NULL, NULL, (char **)argv, environ) == 0,
	       "cannot run %s", argv[0]);
	return pid;
}

void local_run(const char *const argv[])
{
	int status;

	must(waitpid(local_start(argv), &status, 0));
	expect(status == 0, "%s failed", argv[0]);
}

uint64_t random_next(uint64_t *state)
{
	uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return z ^ z >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return random_next(state) % limit;
}

void random_fill(uint64_t *state, void *data, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
		uint64_t word = random_next(state);

		memcpy((uint8_t *)data + at, &word, MIN(sizeof(word), len - at));
	}
}

uint64_t random_seed(void)
{
	uint64_t seed = strtoull(getenv("SEED") ?: "2049", NULL, 0);

	printf("# SEED=%ju\n", (uintmax_t)seed);
	return seed;
}
