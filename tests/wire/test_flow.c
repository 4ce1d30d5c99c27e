/*
 * How calls flow: pipelining, TCP's records, the memory budget, and peers that stall.
 *
 * Run: wire_cells tcp udp
 */
#include "tests/harness/harness.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)
#define SMALL_BUDGET  .settings = "memory_budget_mib = 32;"
#define IMPATIENT     .only = ON_TCP, .settings = "stall_timeout = 1; max_connections = 8;"

enum {
	BUDGET = 32 << 20,
};

static void pipelined_calls_get_their_own_replies(void)
{
	/* A datagram socket has only so much room. */
	const size_t count = server->transport == TRANSPORT_UDP ? 24 : 300, step = 4099;
	struct slice old = noise(count * step), new = noise(count * step);
	const struct fh *from = make_file("from", old, 0644), *to = make_file("to", TEXT, 0644);
	struct call **calls = test_memory(2 * count * sizeof(*calls));
	struct v3_data data;

	for (size_t i = 0; i < count; i++) {
		calls[2 * i] = v3_put_read(call_new(client), from, i * step, step);
		calls[2 * i + 1] = call_new(client);
		memcpy(v3_put_write(calls[2 * i + 1], to, i * step, step, i % 3),
		       new.data + i *step, step);
	}
	for (size_t i = 0; i < 2 * count; i++)
		call_send(calls[i]);
	for (size_t i = 0; i < count; i++) {
		assert_ok(v3_get_read(calls[2 * i], &data));
		assert_bytes_equal(data.bytes, slice_make(old.data + i * step, step));
		assert_ok(v3_get_write(calls[2 * i + 1], NULL));
	}
	assert_true(local_holds("to", new));
}

static void send_mark(struct client *sender, uint32_t mark)
{
	mark = htonl(mark);
	client_send_raw(sender, &mark, sizeof(mark));
}

static void fragments_are_joined(void)
{
	static const size_t sizes[] = { 1, 0, 3, 7, 100, 0, 0, 5000, 70001, 300000 };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct slice content = noise(io_max);
	struct call *call = call_scratch(client);

	memcpy(v3_put_write(call, file, 0, io_max, WRITE_UNSTABLE), content.data, io_max);
	call_expect(call);
	for (size_t at = 0, i = 0, len; at < call->out.len; at += len, i++) {
		len = MIN(sizes[i % ARRAY_SIZE(sizes)], call->out.len - at);
		send_mark(client, len);
		client_send_raw(client, call->out.data + at, len);
	}
	send_mark(client, LAST_FRAGMENT);
	assert_ok(v3_get_write(call, NULL));
	assert_true(local_holds("file", content));
}

static void a_call_may_come_a_byte_at_a_time(void)
{
	struct call *call = v3_start(call_scratch(client), V3_GETATTR, &root, NULL);
	struct client *other = connect_another();
	uint32_t mark = htonl(LAST_FRAGMENT | call->out.len);

	call_expect(call);
	for (size_t at = 0; at < sizeof(mark) + call->out.len; at++) {
		const uint8_t *byte = at < sizeof(mark) ? (uint8_t *)&mark + at
							: call->out.data + at - sizeof(mark);

		client_send_raw(client, byte, 1);
		assert_true(client_flush(client, PATIENCE_MS));
		v3_null(other);
	}
	assert_ok(v3_get_getattr(call, NULL));
}

static void oversized_records_end_the_connection(void)
{
	struct client *huge = connect_another(), *endless = connect_another(),
		      *web = connect_another();
	struct slice piece = noise(64 * KiB), request = bytes_of("GET / HTTP/1.0\r\n\r\n");

	send_mark(huge, UINT32_MAX);
	assert_true(client_await_close(huge, PATIENCE_MS));
	for (int i = 0; i < 32; i++) {
		send_mark(endless, piece.len);
		client_send_raw(endless, piece.data, piece.len);
	}
	assert_true(client_await_close(endless, PATIENCE_MS));
	client_send_raw(web, request.data, request.len);
	assert_true(client_await_close(web, PATIENCE_MS));
	server_await_stat(server, "requests", 0, 0);
}

static struct client *ask_and_never_read(const struct fh *file, int reads)
{
	struct client_options options = server_nfs_options(server);
	struct client *reader;

	options.receive_buffer = 64 * KiB;
	reader = connect_with(options);
	for (int i = 0; i < reads; i++)
		call_send(v3_put_read(call_new(reader), file, 0, io_max));
	assert_true(client_flush(reader, PATIENCE_MS));
	return reader;
}

static size_t daemon_resident(void)
{
	struct buffer statm = local_read(text("/proc/%d/statm", server->pid).s);
	size_t pages = strtoul(strchr((char *)statm.data, ' '), NULL, 10);

	free(statm.data);
	return pages * getpagesize();
}

static void readers_that_stop_hold_bounded_memory(void)
{
	enum {
		READERS = 40,
		READS = 64
	};
	struct slice content = noise(io_max);
	const struct fh *file = make_file("file", content, 0644);
	size_t resident = daemon_resident();
	struct client *readers[READERS];
	struct v3_data data;

	for (int i = 0; i < READERS; i++)
		readers[i] = ask_and_never_read(file, READS);
	for (int i = 0; i < 10; i++) {
		assert_ok(v3_getattr(client, file, NULL));
		assert_ok(v3_read(client, file, 0, 8192, &data));
		assert_in_range(server_stat(server, "memory_used"), 0, BUDGET + BUDGET / 4);
	}
	assert_in_range(daemon_resident(), 0, resident + 4 * BUDGET);

	/* Nothing was lost meanwhile. */
	for (int i = 1; i < READERS; i++)
		client_disconnect(readers[i]);
	for (int i = 0; i < READS; i++) {
		struct call *call = client_receive(readers[0], PATIENCE_MS);

		assert_non_null(call);
		assert_ok(v3_get_read(call, &data));
		assert_bytes_equal(data.bytes, content);
		call_free(call);
	}
	server_await_stat(server, "requests", 0, 0);
}

static void stuck_readers_leave_room_for_large_calls(void)
{
	struct slice content = noise(io_max);
	const struct fh *file = make_file("file", content, 0644);
	struct v3_data data;

	for (int i = 0; i < 200; i++)
		ask_and_never_read(file, 64);
	for (int i = 0; i < 20; i++) {
		assert_ok(v3_write(client, file, 0, content, WRITE_UNSTABLE, NULL));
		assert_ok(v3_read(client, file, 0, io_max, &data));
		assert_bytes_equal(data.bytes, content);
	}
}

static void unfinished_calls_hold_bounded_memory(void)
{
	struct slice start = noise(100000);
	struct client *writers[100];

	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		writers[i] = connect_another();
		send_mark(writers[i], LAST_FRAGMENT | io_max);
		client_send_raw(writers[i], start.data, start.len);
		client_flush(writers[i], 0);
	}
	assert_ok(v3_write(client, make_file("file", TEXT, 0644), 0, noise(8192), WRITE_UNSTABLE,
			   NULL));
	assert_in_range(server_stat(server, "memory_used"), 0, BUDGET + BUDGET / 4);
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
		client_disconnect(writers[i]);
	server_await_stat(server, "connections", 1, 1);
	server_await_stat(server, "memory_used", 0, 0);
}

static void more_than_the_budget_gets_through(void)
{
	enum {
		CLIENTS = 4,
		EACH = 12
	};
	struct slice content = noise(io_max);
	const struct fh *file = make_file("file", content, 0644);
	int64_t deadline = clock_ms() + 2 * PATIENCE_MS;
	struct client *callers[CLIENTS];
	struct v3_data data;

	for (int i = 0; i < CLIENTS; i++) {
		callers[i] = connect_another();
		for (int j = 0; j < EACH; j++) {
			struct call *call = call_new(callers[i]);

			if (j % 2)
				v3_put_read(call, file, 0, io_max);
			else
				memcpy(v3_put_write(call, file, io_max, io_max, WRITE_FILE_SYNC),
				       content.data, io_max);
			call_send(call);
		}
	}
	for (int turn = 0, left = CLIENTS * EACH; left; turn++) {
		struct call *call = client_receive(callers[turn % CLIENTS], 10);

		expect(clock_ms() < deadline, "%d calls are never answered", left);
		if (!call)
			continue;
		left--;
		if (call->procedure == V3_WRITE) {
			assert_ok(v3_get_write(call, NULL));
		} else {
			assert_ok(v3_get_read(call, &data));
			assert_bytes_equal(data.bytes, content);
		}
	}
}

static void stalled_peers_are_dropped_and_idle_ones_kept(void)
{
	struct client *writer = connect_another();

	ask_and_never_read(make_file("file", noise(io_max), 0644), 64);
	send_mark(writer, LAST_FRAGMENT | 100000);
	client_send_raw(writer, noise(100).data, 100);
	assert_true(client_await_close(writer, PATIENCE_MS));
	server_await_stat(server, "connections.tcp", 1, 1);
	v3_null(client);
}

static void connections_are_limited(void)
{
	struct client *extra;

	server_await_stat(server, "connections", 1, 1);
	for (int i = 1; i < 8; i++)
		v3_null(connect_another());
	extra = connect_another();
	assert_int_equal(call_try(call_start(call_scratch(extra), PROGRAM_NFS, 3, V3_NULL)),
			 RPC_CANTRECV);
	client_disconnect(client);
	server_await_stat(server, "connections", 7, 7);
	v3_null(connect_another());
}

static const struct wire_test tests[] = {
	WIRE_TEST(pipelined_calls_get_their_own_replies),
	WIRE_TEST(fragments_are_joined, .only = ON_TCP),
	WIRE_TEST(a_call_may_come_a_byte_at_a_time, .only = ON_TCP),
	WIRE_TEST(oversized_records_end_the_connection, .only = ON_TCP),
	WIRE_TEST(stuck_readers_leave_room_for_large_calls, .only = ON_TCP),
	WIRE_TEST(readers_that_stop_hold_bounded_memory, SMALL_BUDGET, .only = ON_TCP),
	WIRE_TEST(unfinished_calls_hold_bounded_memory, SMALL_BUDGET, .only = ON_TCP),
	WIRE_TEST(more_than_the_budget_gets_through, SMALL_BUDGET, .only = ON_CONNECTIONS),
	WIRE_TEST(stalled_peers_are_dropped_and_idle_ones_kept, IMPATIENT),
	WIRE_TEST(connections_are_limited, IMPATIENT),
};

WIRE_MAIN(tests)
