/* Failing a test from library code, and the small tools that may do so. */
#pragma once

#include "rpc/util/base.h"

/* Prints the message and fails the cmocka test that this thread runs, or else the program. */
#define give_up(...) give_up_at(__FILE__, __LINE__, __VA_ARGS__)

#define expect(condition, ...) (unlikely(!(condition)) ? give_up(__VA_ARGS__) : (void)0)

/* For a call that returns a negative number and sets errno. Yields the result. */
#define must(call) must_at(__FILE__, __LINE__, #call, (call))

_Noreturn void give_up_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
long must_at(const char *file, int line, const char *what, long result);

/* Zeroed, and never NULL. */
void *must_allocate(size_t size);

/* Returned by value, so that a call can stand in an argument list: text("f%d", i).s. */
struct text {
	char s[2048];
};

struct text text(const char *format, ...) PRINTF_LIKE(1);

void sleep_ms(unsigned int ms);

/* Bytes that grow. All zero is empty. */
struct buffer {
	uint8_t *data;
	size_t len, capacity;
};

/* Makes room for @more bytes past buffer->len, and returns where they start. */
uint8_t *buffer_reserve(struct buffer *buffer, size_t more);
void buffer_append(struct buffer *buffer, const void *data, size_t len);
