/* A counter in a file, which comes out right only if locks exclude and caches follow them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/mount/tool.h"

static uint64_t read_counter(int fd)
{
	uint64_t value = 0;

	tool_must(pread(fd, &value, sizeof(value), 0), "read");
	return value;
}

/* add FILE ROUNDS: prints in how many of them another process had been there since the last. */
static void add(char **args)
{
	int fd = tool_must(open(args[0], O_RDWR), args[0]);
	size_t rounds = tool_number(args[1]), turns = 0;
	uint64_t value = 0;

	for (size_t round = 0; round < rounds; round++) {
		uint64_t written = value;

		tool_must(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK }), "lock");
		value = read_counter(fd);
		turns += value++ != written;
		tool_write(fd, &value, sizeof(value), 0);
		tool_must(fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_UNLCK }), "unlock");
	}
	tool_must(close(fd), "close");
	printf("%s: %zu rounds, %zu after another's\n", args[0], rounds, turns);
}

/* show FILE */
static void show(char **args)
{
	printf("%" PRIu64 "\n", read_counter(tool_must(open(args[0], O_RDONLY), args[0])));
}

int main(int argc, char **argv)
{
	static const struct tool_command commands[] = {
		{ "add", 2, add },
		{ "show", 1, show },
		{ 0 },
	};

	return tool_main(commands, argc, argv);
}
