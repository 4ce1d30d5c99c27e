/*
 * Seeded properties of rpc/mem/budget.h.
 *
 * Run: cell check host asan
 */
#include <pthread.h>

#include "rpc/mem/bufpool.h"
#include "rpc/rpc.h"
#include "rpc/util/mutex.h"
#include "tests/client/test.h"

#define BUDGET (32 * MiB)

enum {
	STEPS = 20000,
	ACCOUNTS = 24,
	PLACES = 600,
	THREADS = 4,
};

struct world {
	struct rpc_bufpool *pool;
	struct rpc_account accounts[ACCOUNTS];
	atomic_int attached, attachments; /* now, and ever */
	int attach_error;
};

/* One thread's buffers. Each is marked at both ends with its place, to show an overlap. */
struct holder {
	struct world *world;
	uint64_t seed;
	struct rpc_buf *bufs[PLACES];
};

static uint64_t seed;

static int attach(void *context, struct rpc_buf *buf)
{
	struct world *world = context;

	if (world->attach_error)
		return world->attach_error;
	buf->tag = buf->data;
	world->attached++;
	world->attachments++;
	return 0;
}

static void detach(void *context, struct rpc_buf *buf)
{
	struct world *world = context;

	might_block();
	expect(buf->tag == buf->data, "detached a buffer that was not attached");
	world->attached--;
}

static const struct rpc_bufpool_hooks hooks = { attach, detach };

static int set_up(void **state)
{
	struct world *world = must_allocate(sizeof(*world));

	rpc_settings.memory_budget = BUDGET;
	world->pool = rpc_bufpool_new(&hooks, world);
	*state = world;
	return 0;
}

static int tear_down(void **state)
{
	struct world *world = *state;

	for (int i = 0; i < ACCOUNTS; i++)
		assert_int_equal(world->accounts[i].held, 0);
	assert_int_equal(rpc_budget_used(), 0);
	rpc_bufpool_free(world->pool);
	assert_int_equal(world->attached, 0);
	free(world);
	return 0;
}

static struct rpc_buf ***mark(struct rpc_buf *buf, bool last)
{
	return (struct rpc_buf ***)(buf->data + (last ? buf->size - sizeof(void *) : 0));
}

static void put(struct rpc_buf **place)
{
	expect(!*place || (*mark(*place, false) == place && *mark(*place, true) == place),
	       "two buffers share memory");
	rpc_buf_put(*place);
	*place = NULL;
}

static void put_all(struct holder *holder)
{
	for (int i = 0; i < PLACES; i++)
		put(&holder->bufs[i]);
}

/* Replaces the buffer in a random place, if the budget allows. A place belongs to one account. */
static void step(struct holder *holder)
{
	size_t index = random_below(&holder->seed, PLACES);
	size_t size =
		random_below(&holder->seed, RPC_MAX_MESSAGE + 1) >> random_below(&holder->seed, 8);
	struct rpc_buf **place = &holder->bufs[index];
	int err;

	put(place);
	err = rpc_buf_get(holder->world->pool, &holder->world->accounts[index % ACCOUNTS], size,
			  place);
	expect(err == 0 || err == -EAGAIN, "error %d", err);
	if (err)
		return;
	expect((*place)->size >= size && (uintptr_t)(*place)->data % (4 * KiB) == 0 &&
		       (*place)->tag == (*place)->data,
	       "a bad buffer for %zu bytes", size);
	*mark(*place, false) = *mark(*place, true) = place;
}

static void the_books_balance_within_the_limits(void **state)
{
	struct holder holder = { .world = *state, .seed = seed };

	for (int i = 0; i < STEPS; i++) {
		size_t held[ACCOUNTS] = { 0 }, drawn = 0;

		step(&holder);
		for (int place = 0; place < PLACES; place++)
			held[place % ACCOUNTS] += holder.bufs[place] ? holder.bufs[place]->size : 0;
		for (int account = 0; account < ACCOUNTS; account++) {
			assert_int_equal(holder.world->accounts[account].held, held[account]);
			drawn += held[account] - MIN(held[account], RPC_ACCOUNT_FLOOR);
		}
		assert_int_equal(rpc_budget_used(), drawn);
		assert_true(drawn <= BUDGET);
	}
	put_all(&holder);
}

static void *churn(void *holder)
{
	for (int i = 0; i < STEPS; i++)
		step(holder);
	put_all(holder);
	return NULL;
}

/* The teardown does the checking. */
static void the_books_balance_across_threads(void **state)
{
	struct holder holders[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		holders[i] = (struct holder){ .world = *state, .seed = random_next(&seed) };
		assert_int_equal(pthread_create(&threads[i], NULL, churn, &holders[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static struct peer_quota *host_at(const char *address)
{
	union net_addr addr;

	assert_true(addr_parse(address, &addr));
	return peer_quota_at(&addr);
}

/* Takes large buffers until one is refused, and returns the new count of @bufs. */
static size_t hoard(struct world *world, struct rpc_account *account, struct rpc_buf **bufs,
		    size_t count)
{
	while (!rpc_buf_get(world->pool, account, 1 * MiB, &bufs[count]))
		count++;
	return count;
}

static void hoarders_do_not_shut_out_a_newcomer(void **state)
{
	struct peer_quota *host = host_at("192.0.2.1");
	struct world *world = *state;
	struct rpc_buf *bufs[PLACES];
	size_t count = 0;

	for (int hoarder = 1; hoarder < ACCOUNTS; hoarder++) {
		world->accounts[hoarder].host = host;
		count = hoard(world, &world->accounts[hoarder], bufs, count);
	}
	assert_int_equal(rpc_buf_get(world->pool, world->accounts, RPC_MAX_MESSAGE, &bufs[count++]),
			 0);
	while (count)
		rpc_buf_put(bufs[--count]);
	peer_quota_put(host);
}

/* One host starts with all that it can get, and each then takes whatever the other frees. */
static void hosts_end_up_with_equal_shares(void **state)
{
	struct world *world = *state;
	struct rpc_account *first = &world->accounts[0], *second = &world->accounts[1];
	struct rpc_buf *firsts[PLACES], *seconds[PLACES];
	size_t first_count, second_count;

	first->host = host_at("192.0.2.1");
	second->host = host_at("192.0.2.2");
	first_count = hoard(world, first, firsts, 0);
	second_count = hoard(world, second, seconds, 0);
	sleep_ms(200); /* until the hosts are counted again */
	for (int round = 0; round < PLACES; round++) {
		rpc_buf_put(firsts[--first_count]);
		first_count = hoard(world, first, firsts, first_count);
		second_count = hoard(world, second, seconds, second_count);
	}
	assert_in_range(second_count, first_count - 2, first_count + 2);
	assert_true(rpc_resource_is_above(RPC_BUFFERS, WATERMARK_BUSY));
	while (first_count)
		rpc_buf_put(firsts[--first_count]);
	while (second_count)
		rpc_buf_put(seconds[--second_count]);
	peer_quota_put(first->host);
	peer_quota_put(second->host);
}

static void the_floor_is_always_there(void **state)
{
	struct world *world = *state;

	rpc_account_charge(&world->accounts[1], 2 * BUDGET);
	assert_true(rpc_account_allows(world->accounts, RPC_ACCOUNT_FLOOR));
	assert_false(rpc_account_allows(world->accounts, RPC_ACCOUNT_FLOOR + 1));
	rpc_account_credit(&world->accounts[1], 2 * BUDGET);
}

static void a_failed_attach_costs_nothing(void **state)
{
	struct world *world = *state;
	struct rpc_buf *buf;

	world->attach_error = -EPERM;
	assert_int_equal(rpc_buf_get(world->pool, world->accounts, 1 * MiB, &buf), -EPERM);
}

/* Has @count large buffers of @pool in use at once, each on an account of its own. */
static void use_large_buffers(struct world *world, struct rpc_bufpool *pool, int count)
{
	struct rpc_buf *bufs[ACCOUNTS];

	for (int i = 0; i < count; i++)
		assert_int_equal(rpc_buf_get(pool, &world->accounts[i], 1 * MiB, &bufs[i]), 0);
	while (count)
		rpc_buf_put(bufs[--count]);
}

static void buffers_in_steady_use_are_attached_once(void **state)
{
	struct world *world = *state;

	for (int round = 0; round < 10; round++)
		use_large_buffers(world, world->pool, ACCOUNTS);
	assert_int_equal(world->attachments, ACCOUNTS);
}

/* The detach hook checks that no mutex is held. */
static void spare_buffers_make_room_for_another_pool(void **state)
{
	struct world *world = *state;
	static const struct rpc_bufpool_hooks other_hooks = { attach, detach };
	struct rpc_bufpool *other = rpc_bufpool_new(&other_hooks, world);

	use_large_buffers(world, world->pool, ACCOUNTS);
	use_large_buffers(world, other, ACCOUNTS);
	assert_in_range(world->attached, ACCOUNTS, BUDGET / MiB);
	rpc_bufpool_free(other);
}

static void many_pools_pass_their_spare_buffers_around(void **state)
{
	struct world *world = *state;
	struct rpc_bufpool *pools[64];

	for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
		pools[i] = rpc_bufpool_new(&hooks, world);
	for (size_t i = 0; i < 3 * ARRAY_SIZE(pools); i++)
		use_large_buffers(world, pools[i % ARRAY_SIZE(pools)], ACCOUNTS);
	assert_in_range(world->attachments, ACCOUNTS, BUDGET / MiB);
	for (size_t i = 0; i < ARRAY_SIZE(pools); i++)
		rpc_bufpool_free(pools[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_books_balance_within_the_limits, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_books_balance_across_threads, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(hoarders_do_not_shut_out_a_newcomer, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(hosts_end_up_with_equal_shares, set_up, tear_down),
		cmocka_unit_test_setup_teardown(buffers_in_steady_use_are_attached_once, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(spare_buffers_make_room_for_another_pool, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_floor_is_always_there, set_up, tear_down),
		cmocka_unit_test_setup_teardown(many_pools_pass_their_spare_buffers_around, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_failed_attach_costs_nothing, set_up, tear_down),
	};

	seed = random_seed();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
