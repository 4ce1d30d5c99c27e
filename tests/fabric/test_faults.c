/*
 * Verbs that are missing or fail, and resolutions that time out.
 *
 * Run: cell check host asan
 * Run: cell full host asan PROVIDER=mlx5
 * Run: cell full host asan PROVIDER=irdma
 * Run: cell full host asan PROVIDER=bnxt_re
 * Run: cell full host asan PROVIDER=cxgb4
 * Run: cell full host asan PROVIDER=hfi1
 * Run: cell full host asan PROVIDER=siw
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "tests/fabric/echo.h"
#include "tests/fabric/fake/fake.h"
#include "tests/fuzz/fuzz.h"
#include "xprt/rdma/initiator.h"

/* Short queues, so that there are few calls to try failing. */
static const struct fake_spec shared = { "10.0.0.1", RDMA_FABRIC_ROCE_V1, .max_srq_wr = 4 };
static const struct fake_spec iwarp = { "10.0.1.1", RDMA_FABRIC_IWARP, .max_qp_wr = 8 };

static uint16_t port;
static int idle_objects;

static struct client *try_connect(const struct fake_spec *device)
{
	struct client_options options = echo_options(device->address, port, VERBS_LINUX);

	return client_try_open(&options);
}

/* Returns whether all went well. Whatever happens, the server must let go of everything. */
static bool visit(const struct fake_spec *device)
{
	struct client *client = try_connect(device);
	bool served = client && echo_exercise(client, 5000);

	client_close(client);
	eventually(fake_census().objects == idle_objects);
	assert_int_equal(echo_stats().registrations, 0);
	assert_int_equal(rpc_budget_used(), 0);
	return served;
}

static void expect_refusal(const char *verb, int err, const char *message)
{
	uint64_t refused = echo_stats().refused;

	fake_break(verb, err);
	assert_null(try_connect(&shared));
	assert_int_equal(errno, ECONNREFUSED);
	assert_true(echo_logged(message));
	assert_int_equal(echo_stats().refused, refused + 1);
	echo_check_tcp();
	fake_break(NULL, 0);
	assert_true(visit(&shared));
}

static void missing_verb_refuses_the_connection(void **state)
{
	expect_refusal("ibv_create_comp_channel", EOPNOTSUPP,
		       "ibv_create_comp_channel failed: Operation not supported; its driver lacks");
}

static void too_little_locked_memory_names_the_limit(void **state)
{
	expect_refusal("ibv_reg_mr", ENOMEM, "LimitMEMLOCK");
}

static void missing_shared_queue_is_done_without(void **state)
{
	fake_break("ibv_create_srq", EOPNOTSUPP);
	assert_true(visit(&shared));
	fake_break(NULL, 0);
}

static void resolution_repeats_only_the_step_that_timed_out(void **state)
{
	struct fake_census before = fake_census();

	fake_time_out(1, 2);
	assert_true(visit(&shared));
	assert_int_equal(fake_census().address_resolutions - before.address_resolutions, 2);
	assert_int_equal(fake_census().route_resolutions - before.route_resolutions, 3);
}

static void resolution_gives_up_in_the_end(void **state)
{
	struct fake_census before = fake_census();

	fake_time_out(0, RDMA_INITIATOR_ATTEMPTS + 1);
	assert_null(try_connect(&shared));
	assert_int_equal(errno, ETIMEDOUT);
	assert_int_equal(fake_census().address_resolutions - before.address_resolutions, 1);
	assert_int_equal(fake_census().route_resolutions - before.route_resolutions,
			 RDMA_INITIATOR_ATTEMPTS);
	fake_time_out(0, 0);
}

static void lasting_failure_of_resolution_is_not_repeated(void **state)
{
	unsigned int before = fake_census().address_resolutions;

	assert_null(try_connect(&(struct fake_spec){ .address = "10.9.9.9" }));
	assert_int_equal(errno, ENODEV);
	assert_int_equal(fake_census().address_resolutions - before, 1);
}

static void listening_fails_cleanly_at_each_call(void **state)
{
	static const char *const verbs[] = { "rdma_create_id", "rdma_set_option",
					     "rdma_bind_addr" };

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		fake_break(verbs[i], EIO);
		echo_listen("0.0.0.0", NULL, -EIO);
		assert_int_equal(fake_census().objects, idle_objects);
	}
	fake_break("rdma_listen", EIO);
	echo_listen(shared.address, NULL, -EIO);
	assert_int_equal(fake_census().objects, idle_objects);
	fake_break(NULL, 0);
}

/* Fails the first call of a visit, then the second, and so on until a visit needs no more. */
static void fail_each_call(const struct fake_spec *device, struct buffer *hit)
{
	for (unsigned int n = 1, misses = 0; misses < 5; n++) {
		bool served;

		fake_break_nth(n);
		served = visit(device);
		misses = fake_broken() ? 0 : misses + 1;
		assert_true(served || fake_broken());
		if (fake_broken())
			buffer_append(hit, fake_broken(), strlen(fake_broken()) + 1);
	}
	fake_break_nth(0);
	assert_true(visit(device));
}

static void any_call_may_fail(void **state)
{
	static const char *const verbs[] = {
		"rdma_get_cm_event",	   "rdma_init_qp_attr",
		"ibv_query_gid_ex",	   "ibv_query_device",
		"ibv_query_port",	   "ibv_alloc_pd",
		"ibv_create_comp_channel", "ibv_create_cq",
		"ibv_create_srq",	   "ibv_reg_mr",
		"ibv_post_srq_recv",	   "ibv_post_recv",
		"rdma_create_qp",	   "rdma_accept",
		"ibv_modify_qp",	   "ibv_req_notify_cq",
		"ibv_get_cq_event",	   "ibv_poll_cq",
		"ibv_post_send",
	};
	struct buffer hit = { 0 };

	fail_each_call(&shared, &hit);
	fail_each_call(&iwarp, &hit);
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		expect(memmem(hit.data, hit.len, verbs[i], strlen(verbs[i]) + 1),
		       "%s was never made to fail", verbs[i]);
	free(hit.data);
	echo_check_tcp();
}

static void any_allocation_may_fail(void **state)
{
	const struct fake_spec *const devices[] = { &shared, &iwarp };

	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		long n = 0;

		do {
			scarce_fail_nth(++n);
			visit(devices[i]);
		} while (scarce_fail_nth(0));
		assert_true(n > 10 && visit(devices[i]));
	}
}

/* These come last in a visit, where the count of calls before them varies. */
static void closing_survives_failures_of_its_own(void **state)
{
	static const char *const verbs[] = { "rdma_disconnect", "ibv_modify_qp",
					     "ibv_get_async_event" };

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
		fake_break(verbs[i], EIO);
		assert_true(visit(&shared));
	}
	fake_break(NULL, 0);
}

static void stalled_peer_makes_way_when_memory_is_short(void **state)
{
	struct client *client = try_connect(&shared);
	struct rpc_account hog = { 0 };

	fake_stall(true);
	call_send(echo_put(call_new(client), MiB));
	eventually(rpc_budget_used() > MiB / 2);
	rpc_account_charge(&hog, rpc_settings.memory_budget);
	assert_true(client_await_close(client, PATIENCE_MS));
	assert_true(echo_logged("memory that others need"));
	rpc_account_credit(&hog, hog.held);
	fake_stall(false);
	client_close(client);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stalled_peer_makes_way_when_memory_is_short),
		cmocka_unit_test(missing_verb_refuses_the_connection),
		cmocka_unit_test(too_little_locked_memory_names_the_limit),
		cmocka_unit_test(missing_shared_queue_is_done_without),
		cmocka_unit_test(resolution_repeats_only_the_step_that_timed_out),
		cmocka_unit_test(resolution_gives_up_in_the_end),
		cmocka_unit_test(lasting_failure_of_resolution_is_not_repeated),
		cmocka_unit_test(listening_fails_cleanly_at_each_call),
		cmocka_unit_test(any_call_may_fail),
		cmocka_unit_test(any_allocation_may_fail),
		cmocka_unit_test(closing_survives_failures_of_its_own),
	};
	struct rpc_settings settings = RPC_DEFAULT_SETTINGS;

	settings.loops = 2;
	echo_start(&settings);
	fake_add_device(&shared);
	fake_add_device(&iwarp);
	port = echo_listen("0.0.0.0", NULL, 0);
	idle_objects = fake_census().objects;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
