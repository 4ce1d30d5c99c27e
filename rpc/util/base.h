/* Small definitions that every directory uses. */
#pragma once

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <time.h>

static_assert(sizeof(void *) == 8, "rnfsd is for 64-bit Linux");

#define KiB ((size_t)1024)
#define MiB (1024 * KiB)

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S  INT64_C(1000000000)

#define CACHE_LINE 64

/*
 * Returned negated, like an errno, by a call that has parked its request: the handler must defer,
 * and will run again. No system call gives a number this high.
 */
enum {
	EPARKED = 4096
};

/* For Fibonacci hashing, where a collision costs little: multiply, and take the top bits. */
#define HASH_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))

/* As container_of(), for a pointer that may be NULL. */
#define container_or_null(ptr, type, member)                        \
	({                                                          \
		typeof(ptr) inner_ = (ptr);                         \
		inner_ ? container_of(inner_, type, member) : NULL; \
	})

#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Walks that allow the body to remove @item. */
#define TAILQ_FOREACH_SAFE(item, head, field)                         \
	for (typeof(item) next_ = ((item) = TAILQ_FIRST(head), NULL); \
	     (item) && (next_ = TAILQ_NEXT(item, field), true); (item) = next_)
#define LIST_FOREACH_SAFE(item, head, field)                         \
	for (typeof(item) next_ = ((item) = LIST_FIRST(head), NULL); \
	     (item) && (next_ = LIST_NEXT(item, field), true); (item) = next_)

/* Bytes that someone else owns. Not NUL-terminated. */
struct slice {
	const uint8_t *data;
	size_t len;
};

static inline struct slice slice_make(const void *data, size_t len)
{
	return (struct slice){ data, len };
}

static inline struct slice slice_from_string(const char *string)
{
	return slice_make(string, strlen(string));
}

static inline bool slice_equal(struct slice a, struct slice b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* Zeroed memory that shares no cache line with any other. */
static inline void *alloc_cacheline(size_t size)
{
	void *memory = aligned_alloc(CACHE_LINE, roundup(size, CACHE_LINE));

	return memory ? memset(memory, 0, size) : NULL;
}

/* Milliseconds since boot, to the nearest kernel tick: cheap enough for every request. */
static inline int64_t clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static inline int64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
