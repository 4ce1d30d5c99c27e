/*
 * What real providers and clients do that the verbs manual would not lead one to expect.
 *
 * Run: cell check host asan
 */
#include <stdlib.h>

#include "rpc/stats/stats.h"
#include "tests/client/test.h"
#include "tests/fabric/echo.h"
#include "tests/fabric/fake/fake.h"

enum {
	LOOPS = 2
};

static struct text addresses[FAKE_PROVIDERS];
static uint16_t port;

static struct client_options options_for(const char *provider)
{
	size_t i = 0;
	struct client_options options;

	while (strcmp(fake_providers[i].name, provider) != 0)
		i++;
	options = echo_options(addresses[i].s, port, VERBS_LINUX);
	options.invalidation = true;
	return options;
}

static struct client *connect_to(const char *provider)
{
	struct client_options options = options_for(provider);

	return client_open(&options);
}

static void ping(struct client *client, int times)
{
	while (times-- > 0)
		call_run(call_start(call_scratch(client), ECHO_PROGRAM, 1, ECHO_NULL));
}

static struct call *send_echo(struct client *client, size_t size)
{
	struct call *call = echo_put(call_new(client), size);

	call_send(call);
	return call;
}

static uint64_t requests(void)
{
	struct rpc_stats stats;

	rpc_stats_read(&stats);
	return stats.requests;
}

static int await_idle(void **state)
{
	fake_stall(false);
	fake_delay(false);
	eventually(echo_stats().devices == 0);
	assert_int_equal(echo_stats().registrations, 0);
	assert_int_equal(rpc_budget_used(), 0);
	return 0;
}

static void serves(const char *provider)
{
	struct client *client = connect_to(provider);

	assert_true(echo_exercise(client, MiB));
	client_close(client);
}

static void every_provider_serves_every_size(void **state)
{
	for (size_t i = 0; i < FAKE_PROVIDERS; i++)
		serves(fake_providers[i].name);
}

static void inline_size_may_be_refused_with_no_errno(void **state)
{
	struct client *client = connect_to("bnxt_re");

	ping(client, 1);
	client_close(client);
}

static void inline_size_may_be_less_than_was_asked(void **state)
{
	serves("hfi1");
}

static void call_waits_for_its_reads_though_later_sends_complete(void **state)
{
	struct client *client = connect_to("siw");
	struct call *large, *small;
	unsigned int before;

	echo_full_credit(client);
	fake_delay(true);
	before = fake_census().posts;
	large = send_echo(client, 64 * KiB);
	eventually(fake_census().posts > before);
	before = fake_census().send_completions;
	small = send_echo(client, 600);
	eventually(fake_census().send_completions > before);
	fake_delay(false);
	assert_true(echo_check(small));
	assert_true(echo_check(large));
	client_close(client);
}

/* The fake aborts if the queue's room is reckoned from those later completions. */
static void unfinished_reads_keep_their_room_and_the_watchdog(void **state)
{
	struct client *client = connect_to("siw");
	unsigned int before;

	echo_full_credit(client);
	fake_delay(true);
	before = fake_census().posts;
	send_echo(client, 64 * KiB);
	eventually(fake_census().posts > before);
	before = fake_census().send_completions;
	for (int i = 0; i < 20; i++)
		send_echo(client, 600);
	eventually(fake_census().send_completions > before);
	assert_true(client_await_close(client, PATIENCE_MS));
	assert_true(echo_logged("stall_timeout"));
	client_close(client);
}

/* The second reply is built in the buffer of the first, while TCP still has that to deliver. */
static void reply_buffer_is_not_reused_under_tcp(void **state)
{
	struct client *client = connect_to("siw");
	struct call *calls[2];

	echo_full_credit(client);
	fake_delay(true);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		unsigned int before = fake_census().send_completions;

		call_send(calls[i] = echo_put_fill(call_new(client), 32 * KiB));
		eventually(fake_census().send_completions > before && requests() == 0);
	}
	fake_delay(false);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		echo_check_fill(calls[i]);
	client_close(client);
}

static void refused_invalidation_is_done_without(void **state)
{
	struct client *client = connect_to("bnxt_re");
	unsigned int before = fake_census().refused_posts;

	for (int i = 0; i < 3; i++)
		assert_true(echo_check(send_echo(client, 8193)));
	assert_int_equal(verbs_link(client)->invalidated, 0);
	assert_int_equal(fake_census().refused_posts - before, 1);
	client_close(client);
}

static void invalidation_can_be_turned_off(void **state)
{
	struct xprt_rdma_settings settings = XPRT_RDMA_DEFAULT_SETTINGS;
	struct client_options options = options_for("mlx5");

	for (int on = 0; on < 2; on++) {
		struct client *client;

		settings.remote_invalidation = on;
		options.port = echo_listen("0.0.0.0", &settings, 0);
		client = client_open(&options);
		assert_true(echo_check(send_echo(client, 8193)));
		assert_int_equal(verbs_link(client)->invalidated != 0, on);
		client_close(client);
	}
}

static void iwarp_sinks_are_open_to_one_connection(void **state)
{
	struct client *one = connect_to("cxgb4"), *other = connect_to("cxgb4");
	struct call *call;

	fake_stall(true);
	call = send_echo(one, 64 * KiB);
	eventually(fake_census().exposed > 0);
	assert_int_equal(fake_most_writers(), 1);
	fake_stall(false);
	assert_true(echo_check(call));
	client_close(one);
	client_close(other);
}

static void steady_work_registers_nothing(void **state)
{
	for (size_t i = 0; i < FAKE_PROVIDERS; i++) {
		struct client *client = connect_to(fake_providers[i].name);
		unsigned int before = fake_census().registrations;

		for (int j = 0; j < 40; j++)
			assert_true(echo_check(send_echo(client, 16 * KiB)));
		assert_in_range(fake_census().registrations - before, 1, 10);
		client_close(client);
	}
}

static void short_replies_share_a_completion(void **state)
{
	struct client *client = connect_to("mlx5");
	unsigned int before = fake_census().send_completions;

	for (int i = 0; i < 81; i++) {
		struct call *call = echo_put_fill(call_new(client), 4 * KiB);

		call_send(call);
		echo_check_fill(call);
	}
	eventually(requests() == 0);
	assert_in_range(fake_census().send_completions - before, 1, 80);
	client_close(client);
}

/* Linux posts Receives for a grant, and 7 more, only after it has let callers use that grant. */
static void grant_never_outruns_the_receives_of_linux(void **state)
{
	struct client *client = connect_to("mlx5");
	uint32_t posted = 1 + 7, grant = 0;

	for (int i = 0; i < 30; i++) {
		ping(client, 1);
		grant = verbs_link(client)->credits;
		posted--;
		assert_in_range(grant, 1, posted);
		if (posted <= grant)
			posted = grant + 7;
	}
	assert_int_equal(grant, 128);
	client_close(client);
}

static void every_credit_has_a_shared_receive(void **state)
{
	struct client *clients[32 * LOOPS]; /* more than the queues can grow for */
	int granted = 0;

	for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
		clients[i] = connect_to("mlx5");
		if (i == 8 * LOOPS)
			assert_int_equal(echo_full_credit(clients[i]), 128);
	}
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		granted += (int)echo_full_credit(clients[i]);
	eventually(fake_census().shared_slots >= granted);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		client_close(clients[i]);
}

static void small_replies_need_no_completion_on_any_provider(void **state)
{
	for (size_t i = 0; i < FAKE_PROVIDERS; i++) {
		struct client *client = connect_to(fake_providers[i].name);
		unsigned int before = fake_census().signalled;

		for (int j = 0; j < 128; j++)
			assert_true(echo_check(send_echo(client, 150)));
		assert_in_range(fake_census().signalled - before, 1, 16);
		client_close(client);
	}
}

static void replies_do_not_wait_for_room_behind_reads(void **state)
{
	struct client *client = connect_to("mlx5");
	struct call *large = echo_put(call_new(client), 100 * KiB);
	uint32_t segments[100];
	unsigned int before;

	echo_full_credit(client);
	for (size_t i = 0; i < ARRAY_SIZE(segments); i++)
		segments[i] = KiB;
	verbs_shape(large);
	verbs_add_read(large, large->payload_at, large->payload_at, segments, ARRAY_SIZE(segments));
	verbs_cut(large, large->payload_at, 100 * KiB);
	verbs_add_write(large, SEGMENTS(100 * KiB));
	fake_stall(true);
	before = fake_census().inline_sends;
	call_send(large);
	send_echo(client, 1);
	eventually(fake_census().inline_sends > before);
	fake_stall(false);
	assert_true(echo_check(large));
	client_close(client);
}

static void read_depth_is_reported_on_iwarp(void **state)
{
	struct client *client = connect_to("siw");

	assert_int_equal(verbs_link(client)->read_depth, fake_census().read_depth);
	client_close(client);
}

static void dropped_call_closes_the_connection(void **state)
{
	struct client *client = connect_to("mlx5");

	call_send(call_start(call_new(client), ECHO_PROGRAM, 1, ECHO_DROP));
	assert_true(client_await_close(client, PATIENCE_MS));
	assert_true(echo_logged("had to be dropped"));
	client_close(client);
}

/* Each direction takes longer than stall_timeout. */
static void slow_peer_is_never_cut_off(void **state)
{
	struct client *client = connect_to("mlx5");
	struct call *call;

	fake_stall(true);
	call = send_echo(client, MiB);
	for (size_t passed = 0; passed <= 2 * MiB; passed += 32 * KiB) {
		fake_let_through(32 * KiB);
		sleep_ms(100);
	}
	fake_stall(false);
	assert_true(echo_check(call));
	client_close(client);
}

static void removed_hardware_leaves_nothing_behind(void **state)
{
	struct fake_spec spec = fake_spec_of("mlx5", "10.1.0.1");
	struct client_options options = echo_options(spec.address, port, VERBS_LINUX);
	int before = fake_census().objects;
	struct client *client;

	fake_add_device(&spec);
	client = client_open(&options);
	assert_true(echo_exercise(client, 8 * KiB));
	fake_remove_device(spec.address);
	assert_true(client_await_close(client, PATIENCE_MS));
	client_close(client);
	eventually(fake_census().objects <= before);
}

static void device_that_cannot_listen_stops_no_other(void **state)
{
	struct fake_spec bad = fake_spec_of("cxgb4", "10.2.0.1");
	struct client_options options = options_for("mlx5");
	struct client *client;

	bad.cannot_listen = true;
	fake_add_device(&bad);
	options.port = echo_listen("0.0.0.0", NULL, 0);
	assert_true(echo_logged("a device cannot listen"));
	/* NOLINTNEXTLINE(cert-env33-c) */
	assert_int_equal(system(text("ip address add %s dev lo", options.address).s), 0);
	eventually(echo_logged(text("now listening on %s", options.address).s));
	client = client_open(&options);
	assert_true(echo_exercise(client, 8 * KiB));
	client_close(client);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, await_idle)
	const struct CMUnitTest tests[] = {
		TEST(every_provider_serves_every_size),
		TEST(inline_size_may_be_refused_with_no_errno),
		TEST(inline_size_may_be_less_than_was_asked),
		TEST(call_waits_for_its_reads_though_later_sends_complete),
		TEST(unfinished_reads_keep_their_room_and_the_watchdog),
		TEST(reply_buffer_is_not_reused_under_tcp),
		TEST(refused_invalidation_is_done_without),
		TEST(invalidation_can_be_turned_off),
		TEST(iwarp_sinks_are_open_to_one_connection),
		TEST(steady_work_registers_nothing),
		TEST(short_replies_share_a_completion),
		TEST(grant_never_outruns_the_receives_of_linux),
		TEST(every_credit_has_a_shared_receive),
		TEST(small_replies_need_no_completion_on_any_provider),
		TEST(replies_do_not_wait_for_room_behind_reads),
		TEST(read_depth_is_reported_on_iwarp),
		TEST(dropped_call_closes_the_connection),
		TEST(slow_peer_is_never_cut_off),
		TEST(removed_hardware_leaves_nothing_behind),
		TEST(device_that_cannot_listen_stops_no_other),
	};
	struct rpc_settings settings = RPC_DEFAULT_SETTINGS;

	settings.loops = LOOPS;
	settings.stall_timeout_s = 2;
	echo_start(&settings);
	for (size_t i = 0; i < FAKE_PROVIDERS; i++) {
		struct fake_spec spec;

		addresses[i] = text("10.0.%zu.1", i);
		spec = fake_spec_of(fake_providers[i].name, addresses[i].s);
		fake_add_device(&spec);
	}
	port = echo_listen("0.0.0.0", NULL, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
