/*
 * The checks of rpc/util/mutex.h. Each breach is made in a child, which must abort.
 *
 * Run: needs sanitizer
 * Run: cell check host asan
 */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rpc/util/mutex.h"
#include "tests/client/test.h"

static struct mutex early = MUTEX_INIT(RANK_CLIENT), twin = MUTEX_INIT(RANK_CLIENT);
static struct mutex late = MUTEX_INIT(RANK_LEAF);
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static bool aborts(void (*steps)(void))
{
	pid_t child = must(fork());
	int status;

	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		close(STDERR_FILENO);
		steps();
		_exit(0);
	}
	must(waitpid(child, &status, 0));
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

static void keep_the_rules(void)
{
	mutex_lock(&early);
	mutex_lock(&late);
	mutex_unlock(&early);
	mutex_wait_until(&late, &never, clock_ms());
	mutex_unlock(&late);
	might_block();
	mutex_lock(&twin);
}

static void lock_against_the_order(void)
{
	mutex_lock(&late);
	mutex_lock(&early);
}

static void lock_two_of_one_rank(void)
{
	mutex_lock(&early);
	mutex_lock(&twin);
}

static void block_under_a_mutex(void)
{
	mutex_lock(&late);
	might_block();
}

static void wait_under_another_mutex(void)
{
	mutex_lock(&early);
	mutex_lock(&late);
	mutex_wait_until(&late, &never, clock_ms());
}

static void unlock_what_is_not_held(void)
{
	mutex_unlock(&early);
}

static void correct_use_passes(void **state)
{
	assert_false(aborts(keep_the_rules));
}

static void the_order_of_ranks_is_enforced(void **state)
{
	assert_true(aborts(lock_against_the_order));
	assert_true(aborts(lock_two_of_one_rank));
	assert_true(aborts(unlock_what_is_not_held));
}

static void no_mutex_may_be_held_across_a_wait(void **state)
{
	assert_true(aborts(block_under_a_mutex));
	assert_true(aborts(wait_under_another_mutex));
}

static void a_timed_wait_ends_with_the_mutex_held(void **state)
{
	mutex_lock(&early);
	assert_false(mutex_wait_until(&early, &never, clock_ms() + 1));
	assert_int_equal(pthread_mutex_trylock(&early.raw), EBUSY);
	mutex_unlock(&early);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(correct_use_passes),
		cmocka_unit_test(the_order_of_ranks_is_enforced),
		cmocka_unit_test(no_mutex_may_be_held_across_a_wait),
		cmocka_unit_test(a_timed_wait_ends_with_the_mutex_held),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
