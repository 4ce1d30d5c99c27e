/*
 * rpc/sched/io_limiter.c on real loops and threads, with a transport and a dispatcher of the test's
 * own. A call enters a limiter and blocks there until the test lets it go.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <event2/thread.h>
#include <pthread.h>
#include <semaphore.h>

#include "rpc/sched/io_limiter.h"
#include "rpc/sched/xprt.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"
#include "tests/client/client.h"
#include "tests/client/test.h"

enum {
	LIMIT = 8,
	RESERVE = 2,
	LOOPS = 2,
	HOSTS = 6,
};

struct job {
	struct rpc_task task;
	unsigned int host;
	bool changes, is_quick;
	struct io_limiter *first, *second; /* it enters these in turn; the second may be NULL */
	sem_t go;
	atomic_bool inside, has_run, done;
	int result;
};

struct job_req {
	struct rpc_req req;
	struct job *job;
};

static struct io_limiter limiter, neighbor;
static struct xprt connections[HOSTS];
static struct job jobs[1000];
static size_t job_count;
static atomic_uint inside, most_inside;

static void block(struct job *job)
{
	unsigned int now, most = most_inside;

	rpc_will_block();
	now = ++inside;
	while (most < now && !atomic_compare_exchange_weak(&most_inside, &most, now))
		continue;
	job->inside = true;
	while (sem_wait(&job->go))
		continue;
	job->inside = false;
	inside--;
}

static bool run_job(struct rpc_req *req)
{
	struct job *job = container_of(req, struct job_req, req)->job;
	int err = io_limiter_enter(job->first, req);

	if (!err && job->second)
		err = io_limiter_enter(job->second, req);
	if (!err && !job->is_quick)
		block(job);
	io_limiter_leave();
	req->runs++;
	job->result = err;
	job->has_run = true;
	return err != -EPARKED;
}

static uint64_t same_user(struct slice message)
{
	return 0;
}

static void end_job(struct xprt *xprt, struct rpc_req *req)
{
	container_of(req, struct job_req, req)->job->done = true;
}

static void submit(struct rpc_task *task)
{
	struct job *job = container_of(task, struct job, task);
	struct rpc_req *req = rpc_req_new(&connections[job->host]);

	container_of(req, struct job_req, req)->job = job;
	req->changes = job->changes;
	xprt_submit(req);
}

#define AWAIT(condition)                                                             \
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !(condition); sleep_ms(1)) \
	expect(clock_ms() < deadline, "still false: %s", #condition)

static struct job *start(struct job what)
{
	struct job *job = &jobs[job_count++];

	*job = what;
	job->first = job->first ?: &limiter;
	sem_init(&job->go, 0, 0);
	rpc_loop_post(connections[job->host].loop, &job->task, submit);
	return job;
}

/* Returns once the job has been through the limiter, or is blocked inside, or has queued. */
static struct job *start_and_settle(struct job what)
{
	struct job *job = start(what);

	AWAIT(job->inside || job->has_run);
	return job;
}

static struct job *fill(struct io_limiter *which, unsigned int host, unsigned int count)
{
	struct job *first = &jobs[job_count];

	for (unsigned int i = 0; i < count; i++)
		start_and_settle((struct job){ .host = host, .changes = true, .first = which });
	return first;
}

static int end_all_jobs(void **state)
{
	for (size_t i = 0; i < job_count; i++)
		sem_post(&jobs[i].go);
	for (size_t i = 0; i < job_count; i++)
		AWAIT(jobs[i].done);
	assert_int_equal(limiter.slots_taken + neighbor.slots_taken, 0);
	assert_int_equal(table_count(&limiter.queue.flows), 0);
	job_count = 0;
	most_inside = 0;
	return 0;
}

static void one_hosts_calls_enter_in_order(void **state)
{
	struct job *first = fill(&limiter, 0, 2 * LIMIT);

	for (int i = 0; i < LIMIT; i++) {
		assert_false(first[LIMIT + i].inside);
		sem_post(&first[i].go);
		AWAIT(first[LIMIT + i].inside);
	}
	assert_int_equal(most_inside, LIMIT);
}

static void a_light_host_gets_the_next_slot(void **state)
{
	struct job *flood = fill(&limiter, 0, 3 * LIMIT), *light = fill(&limiter, 1, 1);

	assert_false(light->inside);
	sem_post(&flood->go);
	AWAIT(light->inside);
	assert_false(flood[LIMIT].inside);
}

static void the_reserve_is_small_and_only_for_light_readers(void **state)
{
	struct job *job;

	fill(&limiter, 0, LIMIT);
	assert_false(start_and_settle((struct job){ .host = 0 })->inside);
	for (unsigned int host = 1; host <= RESERVE; host++) {
		job = start_and_settle((struct job){ .host = host, .is_quick = true });
		AWAIT(job->done);
		job = start_and_settle((struct job){ .host = host });
		AWAIT(job->inside);
	}
	assert_false(start_and_settle((struct job){ .host = RESERVE + 1 })->inside);
	assert_int_equal(most_inside, LIMIT + RESERVE);
}

static void a_stalled_queue_is_turned_away(void **state)
{
	struct job *queued = fill(&limiter, 0, LIMIT + 1) + LIMIT, *late;

	AWAIT(queued->done);
	assert_int_equal(queued->result, -EAGAIN);
	late = fill(&limiter, 1, 1);
	AWAIT(late->done);
	assert_int_equal(late->result, -EAGAIN);
}

static void toggle_congestion(struct rpc_task *task)
{
	xprt_set_congested(&connections[1], !connections[1].congested);
}

static void a_connection_that_reads_no_replies_keeps_no_slot(void **state)
{
	struct job *flood = fill(&limiter, 0, LIMIT + 1), *stuck = fill(&limiter, 1, 1);
	static struct rpc_task begin, end;

	rpc_loop_post(connections[1].loop, &begin, toggle_congestion);
	sem_post(&flood->go);
	AWAIT(flood[LIMIT].inside);
	assert_false(stuck->inside);
	rpc_loop_post(connections[1].loop, &end, toggle_congestion);
}

static void a_call_to_two_full_exports_gets_through(void **state)
{
	struct job *here = fill(&limiter, 0, LIMIT), *both;

	fill(&neighbor, 0, LIMIT);
	both = start_and_settle((struct job){ .host = 1, .changes = true, .second = &neighbor });
	sem_post(&here->go);
	AWAIT(both->inside);
}

/* A handler that is still on its loop holds no slot, so each loop can add one. */
static void random_calls_all_end_and_keep_the_limit(void **state)
{
	uint64_t seed = random_seed();

	while (job_count < ARRAY_SIZE(jobs)) {
		start((struct job){ .host = random_below(&seed, HOSTS),
				    .changes = random_below(&seed, 2),
				    .is_quick = random_below(&seed, 4) == 0 });
		for (size_t i = 0; i < job_count; i++)
			if (jobs[i].inside && random_below(&seed, LIMIT) == 0)
				sem_post(&jobs[i].go);
		if (job_count % 16 == 0)
			sleep_ms(1);
	}
	for (size_t i = 0; i < job_count; i++)
		sem_post(&jobs[i].go);
	for (size_t i = 0; i < job_count; i++)
		AWAIT(jobs[i].done);
	assert_in_range(most_inside, 1, LIMIT + RESERVE + LOOPS);
}

static void *run_timers(void *base)
{
	event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

static void start_loops(void)
{
	static const struct rpc_dispatcher dispatcher = { same_user, run_job };
	static const struct xprt_ops ops = { .req_size = sizeof(struct job_req),
					     .release = end_job };

	must(evthread_use_pthreads());
	rpc_settings.max_blocked = LIMIT;
	rpc_timers_start(event_base_new());
	expect(waitq_start(rpc_service_base()) == 0 && rpc_loops_start(LOOPS, &dispatcher) == 0 &&
		       thread_spawn(run_timers, rpc_service_base()) == 0,
	       "cannot start");
	for (unsigned int host = 0; host < HOSTS; host++) {
		struct rpc_peer peer = { .addr.in = { AF_INET, .sin_addr.s_addr = host + 1 } };
		struct rpc_loop *loop = rpc_loop_pick();

		xprt_init(&connections[host], &ops, loop, rpc_loop_pool(loop), &peer);
	}
}

#define TEST(function) cmocka_unit_test_teardown(function, end_all_jobs)

int main(void)
{
	static const struct CMUnitTest tests[] = {
		TEST(one_hosts_calls_enter_in_order),
		TEST(a_light_host_gets_the_next_slot),
		TEST(the_reserve_is_small_and_only_for_light_readers),
		TEST(a_stalled_queue_is_turned_away),
		TEST(a_connection_that_reads_no_replies_keeps_no_slot),
		TEST(a_call_to_two_full_exports_gets_through),
		TEST(random_calls_all_end_and_keep_the_limit),
	};

	io_limiter_init(&limiter);
	io_limiter_init(&neighbor);
	start_loops();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
