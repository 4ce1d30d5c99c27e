/* The checks of mutex ranks in checked builds, and waits for a condition. */
#include "rpc/util/mutex.h"

#include <execinfo.h>
#include <unistd.h>

#include "rpc/util/log.h"

/* This thread holds a mutex of rank N if bit N is set. */
static _Thread_local uint32_t held;

static uint32_t bit_of(const struct mutex *mutex)
{
	return UINT32_C(1) << mutex->rank;
}

void mutex_check_held(uint32_t ranks, uint32_t expected)
{
	uint32_t found = held;
	void *frames[32];

	if ((found & ranks) == expected)
		return;
	held = 0;
	log_error("a thread holds mutexes of the ranks %#x, where it must hold %#x of %#x", found,
		  expected, ranks);
	backtrace_symbols_fd(frames, backtrace(frames, ARRAY_SIZE(frames)), STDERR_FILENO);
	abort();
}

void mutex_note_lock(const struct mutex *mutex)
{
	assert(mutex->rank);
	mutex_check_held(~(bit_of(mutex) - 1), 0);
	held |= bit_of(mutex);
}

void mutex_note_unlock(const struct mutex *mutex)
{
	mutex_check_held(bit_of(mutex), bit_of(mutex));
	held &= ~bit_of(mutex);
}

void mutex_wait(struct mutex *mutex, pthread_cond_t *cond)
{
	if (RNFSD_CHECKED)
		mutex_check_held(UINT32_MAX, bit_of(mutex));
	pthread_cond_wait(cond, &mutex->raw);
}

bool mutex_wait_until(struct mutex *mutex, pthread_cond_t *cond, int64_t deadline)
{
	struct timespec at = { .tv_sec = deadline / 1000, .tv_nsec = deadline % 1000 * 1000000 };

	if (RNFSD_CHECKED)
		mutex_check_held(UINT32_MAX, bit_of(mutex));
	return pthread_cond_clockwait(cond, &mutex->raw, CLOCK_MONOTONIC, &at) != ETIMEDOUT;
}
