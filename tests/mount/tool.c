#include "tests/mount/tool.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int tool_main(const struct tool_command *commands, int argc, char **argv)
{
	for (const struct tool_command *command = commands; command->name; command++) {
		if (argc == command->nargs + 2 && strcmp(argv[1], command->name) == 0) {
			command->run(argv + 2);
			return 0;
		}
	}
	errx(2, "no such command with that many arguments");
}

long tool_must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

size_t tool_number(const char *text)
{
	char *end;
	size_t number = strtoul(text, &end, 10);

	if (end == text || *end)
		errx(2, "not a number: %s", text);
	return number;
}

void *tool_alloc(size_t size)
{
	void *memory = calloc(1, size + 1);

	if (!memory)
		err(1, "%zu bytes", size);
	return memory;
}

/* SplitMix64. */
uint64_t tool_random(uint64_t *seed)
{
	uint64_t value = *seed += 0x9e3779b97f4a7c15;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
	value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
	return value ^ (value >> 31);
}

void tool_fill(uint8_t *data, size_t size, uint64_t seed)
{
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), data += sizeof(word)) {
		word = tool_random(&seed);
		memcpy(data, &word, sizeof(word));
	}
	word = tool_random(&seed);
	memcpy(data, &word, size);
}

void tool_write(int fd, const void *data, size_t size, off_t offset)
{
	size_t done = tool_must(pwrite(fd, data, size, offset), "write");

	if (done != size)
		errx(1, "wrote %zu bytes of %zu at %jd", done, size, (intmax_t)offset);
}

void tool_expect(int fd, const void *wanted, size_t size, size_t ask, off_t offset)
{
	uint8_t *data = tool_alloc(ask);
	size_t got = tool_must(pread(fd, data, ask, offset), "read");

	if (got != size)
		errx(1, "read %zu bytes at %jd, wanted %zu", got, (intmax_t)offset, size);
	if (memcmp(data, wanted, size) != 0) {
		size_t at = 0;

		while (data[at] == ((const uint8_t *)wanted)[at])
			at++;
		errx(1, "byte %zu of %zu read at %jd is wrong", at, size, (intmax_t)offset);
	}
	free(data);
}
