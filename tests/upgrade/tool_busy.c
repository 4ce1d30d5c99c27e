/* Loads that show any slip in an upgrade. Each runs until SIGTERM, and then prints one number. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "rpc/util/base.h"
#include "tests/mount/tool.h"

enum {
	BLOCK = 4096,
	PAUSE_NS = 50 * 1000 * 1000,
	SHORT_PAUSE_NS = 10 * 1000 * 1000,
};

static sigset_t stop;

static bool go_on(long pause_ns)
{
	return sigtimedwait(&stop, NULL, &(struct timespec){ .tv_nsec = pause_ns }) < 0;
}

static void set_lock(int fd, short type)
{
	tool_must(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = type }), "lock");
}

/* names DIR: each step fails if its call runs twice. It keeps using a file that it has removed. */
static void names(char **args)
{
	_Alignas(BLOCK) uint8_t block[BLOCK], found[BLOCK];
	size_t rounds = 0;
	int removed;

	tool_must(chdir(args[0]), args[0]);
	removed = tool_must(open("removed", O_RDWR | O_CREAT | O_EXCL | O_DIRECT, 0600), "open");
	tool_must(unlink("removed"), "unlink");
	for (; go_on(PAUSE_NS); rounds++) {
		tool_must(mkdir("dir", 0700), "mkdir");
		tool_must(close(tool_must(open("dir/a", O_CREAT | O_EXCL, 0600), "create")),
			  "close");
		tool_must(rename("dir/a", "dir/b"), "rename");
		tool_must(unlink("dir/b"), "unlink");
		tool_must(rmdir("dir"), "rmdir");
		tool_fill(block, BLOCK, rounds);
		tool_write(removed, block, BLOCK, 0);
		if (tool_must(pread(removed, found, BLOCK, 0), "read") != BLOCK ||
		    memcmp(block, found, BLOCK) != 0)
			errx(1, "the removed file has other data");
	}
	tool_must(close(removed), "close");
	printf("%zu\n", rounds);
}

/* count FILE: adds to a counter under a lock, and prints how much. */
static void count(char **args)
{
	int fd = tool_must(open(args[0], O_RDWR), args[0]);
	size_t rounds = 0;

	for (; go_on(PAUSE_NS); rounds++) {
		uint64_t value = 0;

		set_lock(fd, F_WRLCK);
		tool_must(pread(fd, &value, sizeof(value), 0), "read");
		value++;
		tool_write(fd, &value, sizeof(value), 0);
		set_lock(fd, F_UNLCK);
	}
	printf("%zu\n", rounds);
}

/* covet FILE: fails if the lock that another has on it is ever to be had. */
static void covet(char **args)
{
	int fd = tool_must(open(args[0], O_RDWR), args[0]);
	size_t rounds = 0;

	for (; go_on(SHORT_PAUSE_NS); rounds++) {
		if (fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0)
			errx(1, "%s was unlocked", args[0]);
	}
	printf("%zu\n", rounds);
}

/* time DIR: prints the longest that a call has taken, in milliseconds. */
static void time_calls(char **args)
{
	int fd = tool_must(open(args[0], O_RDONLY), args[0]);
	int64_t longest = 0;
	struct statfs stats;

	while (go_on(SHORT_PAUSE_NS)) {
		int64_t began = clock_ns();

		tool_must(fstatfs(fd, &stats), "statfs");
		longest = MAX(longest, clock_ns() - began);
	}
	printf("%jd\n", (intmax_t)longest / 1000000);
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "names", 1, names },
		{ "count", 1, count },
		{ "covet", 1, covet },
		{ "time", 1, time_calls },
		{ 0 },
	};

	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	return tool_main(commands, argc, argv);
}
