/*
 * The queue of rpc/sched/io_limiter.c, step by step. No thread really waits: the test sets how many
 * are inside, and runs the gate's timer when it chooses.
 *
 * Run: cell check host asan
 */
#include <event2/event.h>
#include <event2/thread.h>

#include "rpc/rpc.h"
#include "rpc/sched/io_limiter.h"
#include "rpc/sched/private.h"
#include "tests/client/test.h"

enum {
	LIMIT = 8,
	QUEUED = 3 * LIMIT,
};

static struct event_base *service;
static struct rpc_loop loop;
static struct worker worker;
static struct io_limiter limiter;
static struct rpc_req queued[QUEUED], newcomer;

/* The test keeps one hold on each request, so that waking it sends it to no loop. */
static bool is_parked(const struct rpc_req *req)
{
	return req->waiter.holds > 1;
}

static void set_inside(unsigned int threads)
{
	limiter.blocked = threads;
	limiter.progress_at = INT64_MAX; /* so that it never counts as stalled */
}

/* A handler that gets in leaves at once, which hands a pass to the first in line. */
static int visit(struct rpc_req *req)
{
	int err = io_limiter_enter(&limiter, req);

	io_limiter_leave();
	return err;
}

static size_t run_timer_until_some_wake(void)
{
	unsigned int before = limiter.waiting;

	while (limiter.waiting == before)
		must(event_base_loop(service, EVLOOP_ONCE));
	return before - limiter.waiting;
}

static int fill_queue(void **state)
{
	io_limiter_init(&limiter);
	set_inside(LIMIT);
	newcomer = (struct rpc_req){ .waiter.holds = 1 };
	for (size_t i = 0; i < QUEUED; i++) {
		queued[i] = (struct rpc_req){ .waiter.holds = 1 };
		assert_int_equal(visit(&queued[i]), -EPARKED);
	}
	return 0;
}

static int empty_queue(void **state)
{
	set_inside(0);
	while (limiter.waiting)
		run_timer_until_some_wake();
	return 0;
}

static void a_busy_gate_keeps_the_order(void **state)
{
	set_inside(LIMIT - 1);
	assert_int_equal(visit(&newcomer), -EPARKED);
	assert_int_equal(run_timer_until_some_wake(), 1);
	for (size_t i = 0; i < QUEUED; i++) {
		assert_false(is_parked(&queued[i]));
		assert_true(is_parked(&newcomer));
		assert_int_equal(visit(&queued[i]), 0);
	}
	assert_false(is_parked(&newcomer));
}

/* The passes went to connections that read no replies, and so nobody has come in. */
static void a_half_empty_gate_lets_a_newcomer_past_the_queue(void **state)
{
	set_inside(LIMIT / 2 - 1);
	assert_int_equal(visit(&newcomer), 0);
}

static void a_half_empty_gate_wakes_its_whole_queue(void **state)
{
	set_inside(LIMIT / 2 - 1);
	assert_int_equal(run_timer_until_some_wake(), QUEUED);
}

static void a_late_pass_keeps_its_place_but_not_over_the_limit(void **state)
{
	set_inside(LIMIT - 1);
	assert_int_equal(run_timer_until_some_wake(), 1);
	set_inside(LIMIT);
	assert_int_equal(visit(&queued[0]), -EPARKED);
	set_inside(LIMIT - 1);
	assert_int_equal(run_timer_until_some_wake(), 1);
	assert_false(is_parked(&queued[0]));
	assert_true(is_parked(&queued[1]));
}

#define GATE_TEST(function) cmocka_unit_test_setup_teardown(function, fill_queue, empty_queue)

int main(void)
{
	static const struct CMUnitTest tests[] = {
		GATE_TEST(a_busy_gate_keeps_the_order),
		GATE_TEST(a_half_empty_gate_lets_a_newcomer_past_the_queue),
		GATE_TEST(a_half_empty_gate_wakes_its_whole_queue),
		GATE_TEST(a_late_pass_keeps_its_place_but_not_over_the_limit),
	};
	struct rpc_settings settings = RPC_DEFAULT_SETTINGS;

	settings.max_blocked = LIMIT;
	must(evthread_use_pthreads());
	service = event_base_new();
	expect(rpc_start(&settings, service) == 0, "cannot start");
	/* With a lease that has already ended, the gate has no loop to give away. */
	handoff_offer(&worker, &loop);
	loop.lease++;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
