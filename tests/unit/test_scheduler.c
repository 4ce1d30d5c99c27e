/*
 * rpc/sched/scheduler.c with the fair queue and the heap under it, on simulated loops and time.
 *
 * Run: cell check host asan
 */
#include "rpc/sched/scheduler.h"
#include "tests/client/test.h"

#define MS UINT64_C(1000000)

enum {
	LOOPS = 2,
	MAX_CALLERS = 64,
};

/* A stream with one request, which is ready again as soon as it has run if the caller is busy. */
struct caller {
	struct rpc_req req;
	struct scheduler *loop;
	struct fair_flow *latest;
	uint32_t host;
	uint64_t cost, served;
	bool busy;
};

static struct scheduler loops[LOOPS];
static uint64_t loop_time[LOOPS];
static struct caller callers[MAX_CALLERS];
static size_t caller_count;
static uint32_t first_host; /* new for each test, since the loops remember hosts */

static struct fair_key key_of(uint32_t host, uint64_t user, uint64_t stream)
{
	union net_addr addr = { .in = { AF_INET, .sin_addr.s_addr = first_host + host } };

	return fair_stream_key(&addr, user, stream);
}

static struct caller *add_caller(unsigned int loop, uint32_t host, uint64_t user, uint64_t cost)
{
	struct caller *caller = &callers[caller_count++];
	struct fair_key key = key_of(host, user, caller_count);

	*caller = (struct caller){ .loop = &loops[loop], .host = host, .cost = cost, .busy = true };
	scheduler_classify(caller->loop, &caller->req, &key, &caller->latest);
	scheduler_append(caller->loop, &caller->req);
	return caller;
}

static struct caller *run_turn(unsigned int loop)
{
	struct caller *caller;

	assert_true(scheduler_begin_turn(&loops[loop]));
	caller = container_of(scheduler_take(&loops[loop]), struct caller, req);
	if (caller->busy)
		scheduler_append(&loops[loop], &caller->req);
	scheduler_end_turn(&loops[loop], caller->cost);
	caller->served += caller->cost;
	loop_time[loop] += caller->cost;
	return caller;
}

/* Runs the first @count loops side by side. */
static void run_for(unsigned int count, uint64_t ns)
{
	while (loop_time[0] < ns)
		run_turn(count > 1 && loop_time[1] < loop_time[0]);
}

static uint64_t served_to(uint32_t host)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < caller_count; i++)
		sum += callers[i].host == host ? callers[i].served : 0;
	return sum;
}

static int remove_callers(void **state)
{
	for (size_t i = 0; i < caller_count; i++)
		callers[i].busy = false;
	for (unsigned int loop = 0; loop < LOOPS; loop++) {
		while (!scheduler_is_empty(&loops[loop]))
			run_turn(loop);
		loop_time[loop] = 0;
	}
	for (; caller_count > 0; caller_count--) {
		struct caller *caller = &callers[caller_count - 1];

		scheduler_forget(caller->loop, &caller->req);
		scheduler_put_stream(caller->loop, caller->latest);
	}
	first_host += MAX_CALLERS;
	return 0;
}

static void assert_near(uint64_t found, uint64_t wanted, uint64_t slack)
{
	assert_in_range(found, wanted - slack, wanted + slack);
}

static void hosts_get_equal_time_whatever_their_streams_and_costs(void **state)
{
	uint64_t seed = random_seed();

	for (int round = 0; round < 20; round++) {
		uint32_t hosts = 2 + random_below(&seed, 6);

		for (uint32_t host = 0; host < hosts; host++)
			for (uint64_t streams = 1 + random_below(&seed, 8); streams > 0; streams--)
				add_caller(0, host, random_below(&seed, 3),
					   MS / 50 + random_below(&seed, MS));
		run_for(1, 500 * MS);
		for (uint32_t host = 0; host < hosts; host++)
			assert_near(served_to(host), loop_time[0] / hosts, 2 * MS);
		remove_callers(NULL);
	}
}

static void users_divide_their_hosts_share(void **state)
{
	struct caller *alone = add_caller(0, 0, 1, MS), *modest = add_caller(0, 1, 1, MS);

	for (int i = 0; i < 8; i++)
		add_caller(0, 1, 2, MS);
	run_for(1, 400 * MS);
	assert_near(alone->served, 200 * MS, MS);
	assert_near(modest->served, 100 * MS, MS);
}

/* Only a flood whose start tag is the very same may go first, so the costs here all differ. */
static void a_light_caller_waits_for_no_round_of_floods(void **state)
{
	struct caller *light = add_caller(0, 0, 0, MS / 1000);

	light->busy = false;
	for (uint32_t host = 1; host < 32; host++)
		add_caller(0, host, 0, MS + host * host * 997);
	run_for(1, 100 * MS);
	for (int i = 0; i < 100; i++) {
		scheduler_append(light->loop, &light->req);
		assert_ptr_equal(run_turn(0), light);
		for (int turns = 0; turns < 8; turns++)
			run_turn(0);
	}
}

static void an_idle_host_saves_nothing_up(void **state)
{
	struct caller *late;

	add_caller(0, 0, 0, MS);
	run_for(1, 100 * MS);
	late = add_caller(0, 1, 0, MS);
	run_for(1, 200 * MS);
	assert_near(late->served, 50 * MS, MS);
}

static void a_host_on_every_loop_gives_way_to_a_host_on_one(void **state)
{
	struct caller *single = add_caller(0, 0, 0, MS);

	for (unsigned int i = 0; i < 16; i++)
		add_caller(i % LOOPS, 1, 0, MS);
	run_for(LOOPS, 4000 * MS);
	assert_near(single->served,
		    loop_time[0] / (SCHEDULER_LEAST_SHARE + 1) * SCHEDULER_LEAST_SHARE, 20 * MS);
	assert_in_range(served_to(1), single->served, single->served * 5 / 4);
}

static void hosts_on_every_loop_get_the_same(void **state)
{
	for (unsigned int i = 0; i < 18; i++)
		add_caller(i % LOOPS, i < LOOPS, 0, MS);
	run_for(LOOPS, 1000 * MS);
	assert_near(served_to(0), served_to(1), 50 * MS);
}

static bool init_nothing(struct fair_queue *queue, struct fair_flow *flow)
{
	return true;
}

static const struct fair_queue_ops forgetful = { sizeof(struct fair_flow), .init = init_nothing };

static struct fair_flow *backlogged_flow(struct fair_queue *queue, uint32_t host)
{
	struct fair_key key = key_of(host, 0, 0);
	struct fair_flow *flow = fair_queue_get(queue, &key);

	fair_queue_set_backlogged(queue, flow, true);
	return flow;
}

static void drop_flow(struct fair_queue *queue, struct fair_flow *flow)
{
	fair_queue_set_backlogged(queue, flow, false);
	fair_queue_put(queue, flow);
}

static void a_run_of_new_hosts_starves_no_old_one(void **state)
{
	struct fair_flow *old, *newcomer;
	struct fair_queue queue;
	uint32_t host = 0;

	fair_queue_init(&queue, &forgetful);
	old = backlogged_flow(&queue, host++);
	fair_queue_charge(&queue, old, 10 * MS);
	while (newcomer = backlogged_flow(&queue, host++), fair_queue_pick(&queue) == newcomer) {
		assert_in_range(host, 0, 30);
		fair_queue_charge(&queue, newcomer, MS);
		drop_flow(&queue, newcomer);
	}
	drop_flow(&queue, newcomer);
	drop_flow(&queue, old);
	assert_int_equal(table_count(&queue.flows), 0);
}

static void the_host_with_fewest_calls_running_is_always_next(void **state)
{
	struct fair_flow *flows[MAX_CALLERS];
	unsigned int running[MAX_CALLERS] = { 0 };
	uint64_t seed = random_seed();
	struct fair_queue queue;

	fair_queue_init(&queue, &forgetful);
	for (uint32_t host = 0; host < MAX_CALLERS; host++)
		flows[host] = backlogged_flow(&queue, host);
	for (int step = 0; step < 20000; step++) {
		size_t host = random_below(&seed, MAX_CALLERS);
		struct fair_flow *next;

		if (running[host] > 0 && random_below(&seed, 2)) {
			fair_queue_end_call(&queue, flows[host], random_below(&seed, MS));
			running[host]--;
		} else {
			fair_queue_begin_call(&queue, flows[host]);
			running[host]++;
		}
		fair_queue_set_backlogged(&queue, flows[host], host == 0 || random_below(&seed, 4));
		next = fair_queue_pick(&queue);
		assert_true(next->backlogged);
		for (host = 0; host < MAX_CALLERS; host++)
			assert_true(!flows[host]->backlogged || running[host] >= next->running);
	}
	for (size_t host = 0; host < MAX_CALLERS; host++) {
		for (; running[host] > 0; running[host]--)
			fair_queue_end_call(&queue, flows[host], 0);
		drop_flow(&queue, flows[host]);
	}
	assert_true(fair_queue_is_empty(&queue));
}

#define TEST(function) cmocka_unit_test_teardown(function, remove_callers)

int main(void)
{
	static const struct CMUnitTest tests[] = {
		TEST(hosts_get_equal_time_whatever_their_streams_and_costs),
		TEST(users_divide_their_hosts_share),
		TEST(a_light_caller_waits_for_no_round_of_floods),
		TEST(an_idle_host_saves_nothing_up),
		TEST(a_host_on_every_loop_gives_way_to_a_host_on_one),
		TEST(hosts_on_every_loop_get_the_same),
		TEST(a_run_of_new_hosts_starves_no_old_one),
		TEST(the_host_with_fewest_calls_running_is_always_next),
	};

	for (unsigned int i = 0; i < LOOPS; i++)
		expect(scheduler_init(&loops[i]) == 0, "out of memory");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
