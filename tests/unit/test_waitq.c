/*
 * rpc/sched/waitq.c. The test runs the timer's event base itself.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <event2/event.h>
#include <event2/thread.h>
#include <pthread.h>
#include <sched.h>

#include "rpc/sched/waitq.h"
#include "tests/client/test.h"

struct sleeper {
	struct waiter waiter;
	atomic_uint resumes;
};

static struct event_base *base;
static struct wait_reason reason = { .name = "test" };
static struct waitq queue = WAITQ_INIT(queue, &reason), other = WAITQ_INIT(other, &reason);

static void count_resume(struct waiter *waiter)
{
	container_of(waiter, struct sleeper, waiter)->resumes++;
}

static void park(struct sleeper *sleeper, int64_t timeout_ms)
{
	waiter_begin(&sleeper->waiter, count_resume);
	assert_int_equal(waitq_park(&queue, &sleeper->waiter, timeout_ms), -EPARKED);
	assert_false(waiter_release(&sleeper->waiter));
}

static void waiters_wake_in_order_with_their_results(void **state)
{
	struct sleeper sleepers[4] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(sleepers); i++)
		park(&sleepers[i], WAIT_FOREVER);
	assert_true(waitq_wake_one(&queue, -EIO));
	assert_int_equal(sleepers[0].resumes, 1);
	assert_int_equal(sleepers[1].resumes, 0);
	assert_int_equal(waitq_wake(&queue, 2, 7), 2);
	assert_int_equal(sleepers[3].resumes, 0);
	assert_int_equal(waitq_wake_all(&queue, 0), 1);
	assert_false(waitq_wake_one(&queue, 0));

	assert_int_equal(waitq_take_result(&other, &sleepers[0].waiter), 0);
	assert_int_equal(waitq_take_result(&queue, &sleepers[0].waiter), -EIO);
	assert_int_equal(waitq_take_result(&queue, &sleepers[0].waiter), 0);
	assert_int_equal(waitq_take_result(&queue, &sleepers[2].waiter), 7);
}

static void a_wake_up_during_the_handler_is_left_to_its_owner(void **state)
{
	struct sleeper sleeper = { 0 };

	waiter_begin(&sleeper.waiter, count_resume);
	waitq_park(&queue, &sleeper.waiter, WAIT_FOREVER);
	assert_true(waitq_wake_one(&queue, 0));
	assert_true(waiter_release(&sleeper.waiter));
	assert_int_equal(sleeper.resumes, 0);
}

static void a_waiter_in_two_queues_resumes_after_both(void **state)
{
	struct sleeper sleeper = { 0 };
	struct wait second;

	waiter_begin(&sleeper.waiter, count_resume);
	waitq_park(&queue, &sleeper.waiter, WAIT_FOREVER);
	waitq_add(&other, &sleeper.waiter, &second, WAIT_FOREVER);
	assert_false(waiter_release(&sleeper.waiter));
	waitq_wake_all(&other, 0);
	assert_int_equal(sleeper.resumes, 0);
	waitq_wake_all(&queue, 0);
	assert_int_equal(sleeper.resumes, 1);
}

static void only_an_overdue_wait_times_out(void **state)
{
	struct sleeper patient = { 0 }, hasty = { 0 }, woken = { 0 };
	uint64_t waits = reason.waits;

	park(&woken, 1);
	park(&patient, INT32_MAX);
	park(&hasty, 1);
	waitq_wake_one(&queue, 0);
	while (!hasty.resumes)
		must(event_base_loop(base, EVLOOP_ONCE));
	assert_int_equal(waitq_take_result(&queue, &hasty.waiter), -ETIMEDOUT);
	assert_int_equal(woken.resumes, 1);
	assert_int_equal(patient.resumes, 0);

	assert_ptr_equal(wait_reason_after(NULL), &reason);
	assert_null(wait_reason_after(&reason));
	assert_int_equal(reason.waits, waits + 3);
	assert_int_equal(reason.timeouts, 1);
	assert_int_equal(reason.waiting, 1);
	waitq_wake_all(&queue, 0);
}

static void *wake_until(void *done)
{
	while (!*(atomic_bool *)done) {
		waitq_wake_all(&queue, 0);
		sched_yield();
	}
	return NULL;
}

static void a_racing_wake_up_runs_the_waiter_exactly_once(void **state)
{
	struct sleeper sleeper = { 0 };
	unsigned int expected = 0;
	atomic_bool done = false;
	pthread_t waker;

	assert_int_equal(pthread_create(&waker, NULL, wake_until, &done), 0);
	for (int round = 0; round < 200; round++) {
		waiter_begin(&sleeper.waiter, count_resume);
		waitq_park(&queue, &sleeper.waiter, WAIT_FOREVER);
		if (round % 2)
			sched_yield();
		expected += !waiter_release(&sleeper.waiter);
		while (sleeper.resumes < expected)
			sched_yield();
	}
	done = true;
	pthread_join(waker, NULL);
	assert_int_equal(sleeper.resumes, expected);
	assert_int_equal(reason.waiting, 0);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(waiters_wake_in_order_with_their_results),
		cmocka_unit_test(a_wake_up_during_the_handler_is_left_to_its_owner),
		cmocka_unit_test(a_waiter_in_two_queues_resumes_after_both),
		cmocka_unit_test(only_an_overdue_wait_times_out),
		cmocka_unit_test(a_racing_wake_up_runs_the_waiter_exactly_once),
	};

	must(evthread_use_pthreads());
	base = event_base_new();
	expect(base && waitq_start(base) == 0, "cannot start");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
