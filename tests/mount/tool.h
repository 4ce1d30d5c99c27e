/*
 * What the tools of the kernel-client tests share. They do in one process what would take a
 * shell thousands, and end at the first fault with a message and status 1.
 */
#pragma once

#include <err.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct tool_command {
	const char *name;
	int nargs;
	void (*run)(char **args);
};

/* @commands ends with an entry that has no name. */
int tool_main(const struct tool_command *commands, int argc, char **argv);

/* Returns @result, unless it is negative: then reports errno and @what, and exits. */
long tool_must(long result, const char *what);

size_t tool_number(const char *text);
void *tool_alloc(size_t size);

/* The same @seed gives the same sequence. */
uint64_t tool_random(uint64_t *seed);
void tool_fill(uint8_t *data, size_t size, uint64_t seed);

void tool_write(int fd, const void *data, size_t size, off_t offset);

/* Reads @ask bytes at @offset, and exits unless just the @size bytes of @wanted come. */
void tool_expect(int fd, const void *wanted, size_t size, size_t ask, off_t offset);
