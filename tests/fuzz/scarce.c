/* Allocations that fail on request, for a program that is linked with --wrap=malloc,--wrap=calloc.
 */
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *scarce_malloc(size_t size) __asm__("__wrap_malloc");
void *scarce_calloc(size_t count, size_t size) __asm__("__wrap_calloc");

static atomic_long countdown;

bool scarce_fail_nth(long n)
{
	return atomic_exchange(&countdown, n) <= 0;
}

/* The main thread is the harness. */
static bool fails(void)
{
	if (countdown <= 0 || gettid() == getpid() || --countdown != 0)
		return false;
	errno = ENOMEM;
	return true;
}

void *scarce_malloc(size_t size)
{
	return fails() ? NULL : real_malloc(size);
}

void *scarce_calloc(size_t count, size_t size)
{
	return fails() ? NULL : real_calloc(count, size);
}
