/*
 * Adapters and fabrics other than Soft-RoCE, and the transport's behaviour that needs a clock.
 *
 * Run: cell check host asan
 * Run: cell full host asan PROVIDER=mlx5
 * Run: cell full host asan PROVIDER=irdma
 * Run: cell full host asan PROVIDER=bnxt_re
 * Run: cell full host asan PROVIDER=cxgb4
 * Run: cell full host asan PROVIDER=hfi1
 * Run: cell full host asan PROVIDER=siw
 */
#include <infiniband/verbs.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "rpc/stats/stats.h"
#include "tests/fabric/echo.h"
#include "tests/fabric/fake/fake.h"

#define INFINIBAND "10.0.0.1"
#define ROCE_V1	   "10.0.1.1"
#define ROCE_V2	   "10.0.2.1"
#define IWARP	   "10.0.3.1"

static const char *const addresses[RDMA_FABRICS] = { INFINIBAND, ROCE_V1, ROCE_V2, IWARP };
static uint16_t port;

static struct client *connect_to(const char *address, enum verbs_profile profile)
{
	struct client_options options = echo_options(address, port, profile);

	return client_open(&options);
}

static void expect_refusal(struct client_options options)
{
	assert_null(client_try_open(&options));
	assert_int_equal(errno, ECONNREFUSED);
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
	eventually(echo_stats().devices == 0);
	assert_int_equal(echo_stats().registrations, 0);
	assert_int_equal(requests(), 0);
	assert_int_equal(rpc_budget_used(), 0);
	return 0;
}

static void listener_waits_for_the_first_device(void **state)
{
	struct client *client;

	port = echo_listen("0.0.0.0", NULL, -ENODEV);
	echo_check_tcp();
	for (int fabric = 0; fabric < RDMA_FABRICS; fabric++)
		fake_add_device(
			&(struct fake_spec){ .address = addresses[fabric], .fabric = fabric });
	eventually(echo_logged("now listening on 0.0.0.0"));
	client = connect_to(ROCE_V2, VERBS_LINUX);
	assert_true(echo_exercise(client, KiB));
	client_close(client);
}

static void every_fabric_is_served_at_once_and_reported(void **state)
{
	struct client *clients[RDMA_FABRICS][2];

	for (int fabric = 0; fabric < RDMA_FABRICS; fabric++) {
		clients[fabric][0] = connect_to(addresses[fabric], VERBS_LINUX);
		eventually(echo_logged(text("connected over %s", rdma_fabric_name(fabric)).s));
		clients[fabric][1] = connect_to(addresses[fabric], VERBS_SOLARIS);
		assert_int_equal(echo_stats().connections[fabric], 2);
	}
	assert_int_equal(echo_stats().devices, RDMA_FABRICS);
	assert_int_equal(echo_stats().legacy_connections, RDMA_FABRICS);
	for (int i = 0; i < 2 * RDMA_FABRICS; i++) {
		assert_true(echo_exercise(clients[i / 2][i % 2], MiB));
		client_close(clients[i / 2][i % 2]);
	}
}

static void listener_can_be_restricted_to_fabrics(void **state)
{
	struct xprt_rdma_settings settings = { .fabrics = 1U << RDMA_FABRIC_ROCE_V2 };
	uint16_t restricted = echo_listen("0.0.0.0", &settings, 0);
	struct client_options allowed = echo_options(ROCE_V2, restricted, VERBS_LINUX);

	expect_refusal(echo_options(ROCE_V1, restricted, VERBS_LINUX));
	assert_true(echo_logged("roce-v1 is not among rdma_fabrics"));
	expect_refusal(echo_options(INFINIBAND, restricted, VERBS_LINUX));
	expect_refusal(echo_options(IWARP, restricted, VERBS_LINUX));
	client_close(client_open(&allowed));
}

static void loopback_listener_refuses_other_machines(void **state)
{
	struct client_options options =
		echo_options(ROCE_V2, echo_listen("127.0.0.1", NULL, 0), VERBS_LINUX);

	client_close(client_open(&options));
	options.source = "10.0.2.99";
	expect_refusal(options);
}

static void small_limits_are_honoured(void **state)
{
	static const struct fake_spec specs[] = {
		{ "10.1.0.1", RDMA_FABRIC_INFINIBAND, .max_qp_wr = 2, .max_cqe = 8,
		  .max_srq_wr = 1 },
		{ "10.1.1.1", RDMA_FABRIC_ROCE_V1, .max_message = 5000, .max_inline = 40 },
		{ "10.1.2.1", RDMA_FABRIC_ROCE_V2, .no_srq = true, .max_inline = -1,
		  .max_reads = 1 },
		{ "10.1.3.1", RDMA_FABRIC_IWARP, .max_qp_wr = 5, .max_cqe = 32, .max_inline = 80 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		struct client *clients[12]; /* more than the smallest completion queues can take */

		fake_add_device(&specs[i]);
		for (size_t j = 0; j < ARRAY_SIZE(clients); j++)
			clients[j] = connect_to(specs[i].address, VERBS_LINUX);
		for (size_t j = 0; j < ARRAY_SIZE(clients); j++)
			assert_true(echo_exercise(clients[j], j == 0 ? MiB : 8 * KiB));
		for (size_t j = 0; j < ARRAY_SIZE(clients); j++)
			client_close(clients[j]);
	}
}

static void read_depth_is_the_lower_of_both_ends(void **state)
{
	fake_add_device(&(struct fake_spec){ "10.2.0.1", .max_reads = 16 });
	client_close(connect_to("10.2.0.1", VERBS_LINUX));
	assert_int_equal(fake_census().read_depth, 16);
	client_close(connect_to("10.2.0.1", VERBS_SOLARIS));
	assert_int_equal(fake_census().read_depth, 4);
}

/* Returns whether the reply to an odd-sized call invalidated the handle of its result. */
static bool invalidates(const char *address, bool offered)
{
	struct client_options options = echo_options(address, port, VERBS_LINUX);
	struct client *client;
	struct call *call;
	uint32_t handle;

	options.invalidation = offered;
	client = client_open(&options);
	call_send(call = echo_put(call_new(client), 8193));
	assert_true(echo_check(call));
	assert_int_equal(call->verbs->sent.writes[0].nsegments, 2);
	handle = verbs_link(client)->invalidated;
	if (handle)
		assert_int_equal(handle, call->verbs->sent.writes[0].segments[0].handle);
	call_run(call_start(call, ECHO_PROGRAM, 1, ECHO_NULL));
	assert_int_equal(verbs_link(client)->invalidated, 0);
	client_close(client);
	return handle;
}

static void remote_invalidation_needs_both_ends(void **state)
{
	fake_add_device(&(struct fake_spec){ "10.3.0.1", .no_invalidation = true });
	assert_true(invalidates(INFINIBAND, true));
	assert_false(invalidates(INFINIBAND, false));
	assert_false(invalidates("10.3.0.1", true));
}

static void removal_closes_that_device_only(void **state)
{
	static const struct fake_spec spec = { .address = "10.4.0.1" };
	struct client *doomed, *other = connect_to(ROCE_V2, VERBS_LINUX);
	struct client_options bound;

	fake_add_device(&spec);
	bound = echo_options(spec.address, echo_listen(spec.address, NULL, 0), VERBS_LINUX);
	doomed = client_open(&bound);
	fake_stall(true);
	call_send(echo_put(call_new(doomed), MiB));
	eventually(requests() == 1);
	fake_remove_device(spec.address);
	assert_true(client_await_close(doomed, PATIENCE_MS));
	client_close(doomed);
	fake_stall(false);
	eventually(echo_stats().devices == 1);
	assert_true(echo_exercise(other, 8 * KiB));
	client_close(other);

	fake_add_device(&spec);
	eventually(echo_logged("now listening on 10.4.0.1"));
	doomed = client_open(&bound);
	assert_true(echo_exercise(doomed, 8 * KiB));
	client_close(doomed);
}

static void clients_reconnect_after_a_fatal_event(void **state)
{
	struct client *client = connect_to(INFINIBAND, VERBS_LINUX);

	fake_raise(INFINIBAND, IBV_EVENT_SRQ_ERR);
	assert_true(client_await_close(client, PATIENCE_MS));
	client_reconnect(client);
	assert_true(echo_exercise(client, 8 * KiB));
	client_close(client);
}

static void vanishing_clients_lose_no_shared_receive(void **state)
{
	static const struct fake_spec spec = { "10.5.0.1", RDMA_FABRIC_ROCE_V2, .max_srq_wr = 100 };
	struct client *stays[2];
	int slots;

	fake_add_device(&spec);
	for (size_t i = 0; i < ARRAY_SIZE(stays); i++)
		stays[i] = connect_to(spec.address, VERBS_LINUX);
	slots = fake_census().shared_slots;
	for (int round = 0; round < 100; round++) {
		struct client *client = connect_to(spec.address, VERBS_SOLARIS);

		for (int i = 0; i < 20; i++)
			call_send(echo_put(call_new(client), 2000));
		verbs_link(client)->vanish = round % 2;
		client_close(client);
	}
	eventually(echo_stats().connections[RDMA_FABRIC_ROCE_V2] == 2);
	eventually(fake_census().shared_slots == slots);
	client_close(stays[0]);
	client_close(stays[1]);
}

static void callbacks_share_the_connection_but_not_its_xids(void **state)
{
	struct client *client = connect_to(IWARP, VERBS_LINUX);
	struct call *call = call_new(client), *callback;
	uint64_t resent = echo_stats().resent_calls;

	for (uint32_t i = 0; i < 200; i++) {
		put_u32(call_start(call, ECHO_PROGRAM, 1, ECHO_CALL_BACK), i);
		call_run(call);
		callback = client_receive_callback(client, PATIENCE_MS);
		assert_int_equal(callback->xid, call->xid);
		assert_int_equal(get_u32(callback), i);

		/* The reply arrives while a call with its XID is unanswered. */
		fake_stall(true);
		client->next_xid = callback->xid;
		call_send(echo_put(call, 8 * KiB));
		call_accept(callback);
		call_send(callback);
		fake_stall(false);
		assert_true(echo_check(call));
		call_free(callback);
	}
	assert_int_equal(echo_stats().resent_calls, resent);
	assert_int_equal(client->strays, 0);
	client_close(client);
}

static void credits_follow_the_budget(void **state)
{
	struct client *client = connect_to(INFINIBAND, VERBS_LINUX);
	struct rpc_account hog = { 0 };

	assert_int_equal(echo_full_credit(client), 128);
	rpc_account_charge(&hog, rpc_settings.memory_budget + RPC_ACCOUNT_FLOOR);
	assert_int_equal(echo_full_credit(client), 1);
	assert_true(echo_exercise(client, KiB));

	/* A large call waits, in the client's memory, until there is room. */
	call_send(echo_put(call_scratch(client), MiB));
	assert_int_equal(call_wait(call_scratch(client), 50), RPC_TIMEDOUT);
	rpc_account_credit(&hog, hog.held);
	assert_true(echo_check(call_scratch(client)));
	assert_int_equal(echo_full_credit(client), 128);
	client_close(client);
}

static void client_that_ignores_credits_is_cut_off(void **state)
{
	struct client *client = connect_to(INFINIBAND, VERBS_LINUX);
	struct call *call = call_new(client);
	uint8_t send[VERBS_MAX_SEND];

	fake_stall(true);
	for (int i = 0; i < 2000 && !client->closed; i++) {
		verbs_shape(call_start(call, ECHO_PROGRAM, 1, ECHO_NULL));
		client_send_raw(client, send, verbs_encode(call->verbs, send));
	}
	assert_true(client_await_close(client, PATIENCE_MS));
	assert_true(echo_logged("more calls than it has credits for"));
	client_close(client);
}

static void stalled_peer_is_cut_off(void **state)
{
	struct client *client = connect_to(ROCE_V2, VERBS_LINUX);

	fake_stall(true);
	call_send(echo_put(call_new(client), MiB));
	assert_true(client_await_close(client, PATIENCE_MS));
	assert_true(echo_logged("stall_timeout"));
	client_close(client);
}

static void quiet_peer_is_kept_until_it_is_gone(void **state)
{
	struct client *client = connect_to(ROCE_V2, VERBS_LINUX);
	unsigned int probes = fake_census().posts;

	eventually(fake_census().posts > probes);
	assert_true(echo_exercise(client, KiB));
	fake_cut_cables();
	eventually(echo_stats().connections[RDMA_FABRIC_ROCE_V2] == 0);
	client_close(client);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, await_idle)
	const struct CMUnitTest tests[] = {
		TEST(listener_waits_for_the_first_device),
		TEST(every_fabric_is_served_at_once_and_reported),
		TEST(listener_can_be_restricted_to_fabrics),
		TEST(loopback_listener_refuses_other_machines),
		TEST(small_limits_are_honoured),
		TEST(read_depth_is_the_lower_of_both_ends),
		TEST(remote_invalidation_needs_both_ends),
		TEST(removal_closes_that_device_only),
		TEST(clients_reconnect_after_a_fatal_event),
		TEST(callbacks_share_the_connection_but_not_its_xids),
		TEST(credits_follow_the_budget),
		TEST(client_that_ignores_credits_is_cut_off),
		TEST(stalled_peer_is_cut_off),
		TEST(quiet_peer_is_kept_until_it_is_gone),
		TEST(vanishing_clients_lose_no_shared_receive),
	};
	struct rpc_settings settings = RPC_DEFAULT_SETTINGS;

	settings.loops = 2;
	settings.stall_timeout_s = 2;
	echo_start(&settings);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
