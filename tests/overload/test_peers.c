/*
 * One host that takes connections and memory, and gives nothing back.
 *
 * Run: cell check host asan
 */
#include "tests/overload/overload.h"

#define SMALL_BUDGET .settings = "memory_budget_mib = 32; stall_timeout = 3600;", .fresh = true

enum {
	BUDGET = 32 << 20,
	SENDERS = 48, /* with a large call each, more than the budget */
};

static void send_bytes(struct client *sender, struct slice bytes)
{
	client_send_raw(sender, bytes.data, bytes.len);
	client_flush(sender, 0);
}

static void send_part(struct client *sender, uint32_t mark, struct slice bytes)
{
	mark = htonl(mark);
	client_send_raw(sender, &mark, sizeof(mark));
	send_bytes(sender, bytes);
}

static void a_flood_leaves_connections_for_others(void)
{
	int fds[256];
	size_t count;

	server_await_stat(server, "connections", 1, 1);
	count = flood(ALPHA, fds, ARRAY_SIZE(fds));
	assert_int_equal(count + 1, 256 / 8 * 7);
	assert_true(server_logged(server, "max_connections"));
	assert_served(BETA);
	end_flood(fds, count);
	assert_served(ALPHA);
}

/* They send fast enough to be left alone. */
static void busy_senders_leave_memory_for_others(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct call *call = call_new(connect_from(BETA));
	struct slice piece = noise(8 * KiB);
	struct client *senders[SENDERS];

	for (size_t i = 0; i < SENDERS; i++)
		send_part(senders[i] = connect_from(ALPHA), LAST_FRAGMENT | io_max,
			  noise(64 * KiB));
	server_await_stat(server, "memory_used", BUDGET / 2, BUDGET);
	assert_in_range(server_stat(server, "memory_used"), 0,
			BUDGET / 8 * 7 + SENDERS * 96 * KiB / 4);
	memset(v3_put_write(call, file, 0, io_max, WRITE_UNSTABLE), 'x', io_max);
	call_send(call);
	for (size_t sent = 0; call_wait(call, 100) == RPC_TIMEDOUT; sent += piece.len) {
		expect(sent < io_max / 2, "the WRITE waits for the other host");
		for (size_t i = 0; i < SENDERS; i++)
			send_bytes(senders[i], piece);
	}
	assert_ok(v3_get_write(call, NULL));
}

static void tricklers_make_way(void)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	struct client *senders[SENDERS];

	for (size_t i = 0; i < SENDERS; i++)
		send_part(senders[i] = connect_from(ALPHA), LAST_FRAGMENT | io_max, TEXT);
	while (!server_logged(server, "in the middle of a call")) {
		expect(clock_ms() < deadline, "the tricklers keep their memory");
		for (size_t i = 0; i < SENDERS; i++)
			send_bytes(senders[i], TEXT);
		sleep_ms(50);
	}
	assert_served(BETA);
	assert_served(ALPHA);
}

/* Each holds its first fragment, and needs a larger buffer for the next. */
static void calls_that_wait_on_each_other_make_way(void)
{
	struct slice half = noise(io_max / 2);
	struct client *senders[56];

	for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
		send_part(senders[i] = connect_from(ALPHA), half.len, half);
		client_flush(senders[i], PATIENCE_MS);
		v3_null(client); /* so that the server keeps up */
	}
	for (size_t i = 0; i < ARRAY_SIZE(senders); i++)
		send_part(senders[i], LAST_FRAGMENT | half.len, TEXT);
	server_await_stat(server, "connections", 0, ARRAY_SIZE(senders));
	assert_served(ALPHA);
}

static void stuck_readers_make_way(void)
{
	const struct fh *file = make_file("file", noise(8 * (size_t)io_max), 0644);

	for (int i = 0; i < 2 * SENDERS; i++)
		ask_and_never_read(ALPHA, 3, file, 8);
	assert_served(BETA);
	assert_served(ALPHA);
}

/* The calls alone would be more than the budget, and each needs a buffer for its reply. */
static void many_small_calls_leave_room_for_their_replies(void)
{
	enum {
		CALLERS = 16,
		CALLS = 2000
	};
	const struct fh *file = make_file("file", noise(40 * KiB), 0644);
	struct client *callers[CALLERS];

	for (size_t i = 0; i < CALLERS; i++) {
		callers[i] = connect_from(ALPHA);
		for (int call = 0; call < CALLS; call++)
			call_send(v3_put_read(call_new(callers[i]), file, 0, 40 * KiB));
		client_flush(callers[i], 0);
	}
	for (size_t i = 0; i < CALLERS * (size_t)CALLS; i++) {
		struct call *call = client_receive(callers[i % CALLERS], PATIENCE_MS);

		assert_non_null(call);
		assert_ok(v3_get_read(call, &(struct v3_data){ 0 }));
		call_free(call);
	}
}

/* The server has nothing left to send, and so only the kernel knows that the peer is stuck. */
static void a_last_reply_is_not_kept_for_ever(void)
{
	struct client_options options = options_from(ALPHA);
	struct call *call;

	options.receive_buffer = 4 * KiB;
	call = call_new(connect_with(options));
	v3_null(call->client);
	call_send(v3_put_read(call, make_file("file", noise(io_max), 0644), 0, 32 * KiB));
	assert_true(client_flush(call->client, PATIENCE_MS));
	server_await_stat(server, "connections", 1, 1);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_flood_leaves_connections_for_others, .settings = "max_connections = 256;"),
	WIRE_TEST(busy_senders_leave_memory_for_others, SMALL_BUDGET),
	WIRE_TEST(tricklers_make_way, SMALL_BUDGET),
	WIRE_TEST(calls_that_wait_on_each_other_make_way, SMALL_BUDGET),
	WIRE_TEST(stuck_readers_make_way, SMALL_BUDGET),
	WIRE_TEST(many_small_calls_leave_room_for_their_replies, SMALL_BUDGET),
	WIRE_TEST(a_last_reply_is_not_kept_for_ever, .settings = "stall_timeout = 1;"),
};

WIRE_MAIN(tests)
