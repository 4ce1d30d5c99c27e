#include "tests/client/expect.h"

#include <stdio.h>

#include "tests/client/test.h"

void give_up_at(const char *file, int line, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fprintf(stderr, "# %s:%d: ", file, line);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	_fail(file, line);
	abort();
}

long must_at(const char *file, int line, const char *what, long result)
{
	if (result < 0)
		give_up_at(file, line, "%s: %s", what, strerror(errno));
	return result;
}

void *must_allocate(size_t size)
{
	void *memory = calloc(1, MAX(size, 1));

	expect(memory, "no memory for %zu bytes", size);
	return memory;
}

struct text text(const char *format, ...)
{
	struct text result;
	va_list args;
	int len;

	va_start(args, format);
	len = vsnprintf(result.s, sizeof(result.s), format, args);
	va_end(args);
	expect((size_t)len < sizeof(result.s), "text of %d bytes is too long", len);
	return result;
}

void sleep_ms(unsigned int ms)
{
	nanosleep(&(struct timespec){ ms / 1000, ms % 1000 * 1000000L }, NULL);
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t more)
{
	if (!buffer->data || more > buffer->capacity - buffer->len) {
		size_t capacity = MAX(buffer->len + more, 2 * buffer->capacity) + 256;
		uint8_t *data = realloc(buffer->data, capacity);

		expect(data, "no memory for %zu bytes", capacity);
		buffer->data = data;
		buffer->capacity = capacity;
	}
	return buffer->data + buffer->len;
}

void buffer_append(struct buffer *buffer, const void *data, size_t len)
{
	uint8_t *to = buffer_reserve(buffer, len);

	if (len)
		memcpy(to, data, len);
	buffer->len += len;
}
