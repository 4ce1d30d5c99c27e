/*
 * The pool of spare threads, which drive loops and run background work.
 *
 * The thread that went idle last is used first, while its stack is warm; the others retire.
 */
#include "rpc/sched/thread.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "rpc/sched/private.h"

enum {
	MAX_THREADS = 2048,
	ALLOWANCE_WHEN_LOW = 2,
	STACK_SIZE = 512 * KiB,
	RETIRE_AFTER_S = 10,
};

struct pool_thread {
	LIST_ENTRY(pool_thread) link;
	bool idle; /* on the idle list */
	sem_t work;
	void (*fn)(void *arg);
	void *arg;
};

static struct mutex pool_mutex = MUTEX_INIT(RANK_POOL);
static LIST_HEAD(, pool_thread) idle_threads;
static atomic_uint threads;
static unsigned int reserved_threads; /* under pool_mutex */
static atomic_bool closed;	      /* changed under pool_mutex */
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;

/* Every request reads this, so it is kept apart from what changes often. */
static struct {
	_Alignas(CACHE_LINE) atomic_bool is_low;
} pool;

static void count_reserved(int change)
{
	bool is_low;

	reserved_threads += change;
	is_low = reserved_threads >= MAX_THREADS / 4 * 3;
	if (is_low != pool.is_low)
		pool.is_low = is_low;
}

unsigned int thread_allowance(unsigned int usual)
{
	return pool.is_low ? MIN(usual, ALLOWANCE_WHEN_LOW) : usual;
}

int thread_spawn(void *(*fn)(void *arg), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;
	sigset_t all;
	int err;

	sigfillset(&all);
	pthread_attr_init(&attr);
	pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	err = pthread_attr_setsigmask_np(&attr, &all) ?: pthread_create(&thread, &attr, fn, arg);
	pthread_attr_destroy(&attr);
	return -err;
}

/* Takes @thread off the idle list, unless someone has reserved it. */
static bool retire(struct pool_thread *thread)
{
	bool idle;

	mutex_lock(&pool_mutex);
	idle = thread->idle;
	if (idle)
		LIST_REMOVE(thread, link);
	mutex_unlock(&pool_mutex);
	return idle;
}

bool thread_pool_close(unsigned int drivers)
{
	bool idle;

	mutex_lock(&pool_mutex);
	closed = idle = reserved_threads <= drivers;
	mutex_unlock(&pool_mutex);
	return idle;
}

void thread_pool_open(void)
{
	mutex_lock(&pool_mutex);
	closed = false;
	pthread_cond_broadcast(&opened);
	mutex_unlock(&pool_mutex);
}

static void wait_while_closed(void)
{
	if (!closed)
		return;
	mutex_lock(&pool_mutex);
	while (closed)
		mutex_wait(&pool_mutex, &opened);
	mutex_unlock(&pool_mutex);
}

static void *thread_main(void *arg)
{
	struct pool_thread *thread = arg;

	for (;;) {
		struct timespec deadline;

		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += RETIRE_AFTER_S;
		if (sem_timedwait(&thread->work, &deadline) == 0) {
			wait_while_closed();
			thread->fn(thread->arg);
			thread_unreserve(thread);
		} else if (retire(thread)) {
			break;
		}
	}
	sem_destroy(&thread->work);
	free(thread);
	threads--;
	return NULL;
}

static struct pool_thread *thread_new(void)
{
	struct pool_thread *thread = NULL;

	if (threads++ < MAX_THREADS && (thread = calloc(1, sizeof(*thread)))) {
		sem_init(&thread->work, 0, 0);
		if (thread_spawn(thread_main, thread) == 0) {
			mutex_lock(&pool_mutex);
			count_reserved(1);
			mutex_unlock(&pool_mutex);
			return thread;
		}
	}
	free(thread);
	threads--;
	return NULL;
}

/* Finds a thread for thread_launch(), which then cannot fail. NULL if there is none to be had. */
struct pool_thread *thread_reserve(void)
{
	struct pool_thread *thread;

	mutex_lock(&pool_mutex);
	thread = LIST_FIRST(&idle_threads);
	if (thread) {
		LIST_REMOVE(thread, link);
		thread->idle = false;
		count_reserved(1);
	}
	mutex_unlock(&pool_mutex);
	return thread ?: thread_new();
}

void thread_unreserve(struct pool_thread *thread)
{
	mutex_lock(&pool_mutex);
	thread->idle = true;
	count_reserved(-1);
	LIST_INSERT_HEAD(&idle_threads, thread, link);
	mutex_unlock(&pool_mutex);
}

void thread_launch(struct pool_thread *thread, void (*fn)(void *arg), void *arg)
{
	thread->fn = fn;
	thread->arg = arg;
	sem_post(&thread->work);
}

unsigned int thread_count(void)
{
	return threads;
}

int rpc_run_in_background(void (*fn)(void *arg), void *arg)
{
	struct pool_thread *thread = thread_reserve();

	if (!thread)
		return -EAGAIN;
	thread_launch(thread, fn, arg);
	return 0;
}
