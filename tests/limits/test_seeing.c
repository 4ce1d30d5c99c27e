/*
 * What `rnfsctl trace`, `requests` and `stats` make of NFSv4 calls.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp FORCE_DEFER=1
 */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/client/local.h"
#include "tests/harness/harness.h"

static const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "null";
}

static void await_phrase(const char *path, const char *phrase)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;

	while (!local_mentions(path, phrase)) {
		expect(clock_ms() < deadline, "%s never says %s", path, phrase);
		sleep_ms(20);
	}
}

static void assert_next(FILE *trace, const char *operation, const char *status, const char *file)
{
	json_t *call = json_loadf(trace, JSON_DISABLE_EOF_CHECK, NULL);

	assert_string_equal(string_at(call, "operation"), operation);
	assert_string_equal(string_at(call, "status"), status);
	assert_string_equal(string_at(call, "file"), file ? server_path(server, file).s : "null");
	json_decref(call);
}

static void a_compound_is_traced_under_the_name_of_its_work(void)
{
	struct session *session = log_in(1);
	struct v4_file *file = open4(session, "file");
	struct text output = server_path(server, "trace");
	pid_t tracer = server_start_command(server, "trace", "trace");
	struct call *call;
	char greeting[80];
	FILE *trace;

	await_phrase(output.s, "following every client");
	call = v4_begin(session, &root);
	put_string(v4_op(call, OP_LOOKUP), "missing");
	assert_int_equal(v4_run(v4_op(call, OP_GETFH), OP_GETFH), ST_NOENT);
	call = v4_begin(session, &root);
	put_string(v4_op(call, OP_LOOKUP), "file");
	put_bitmap(v4_op(call, OP_GETATTR), ATTR(SIZE));
	assert_ok(v4_run(call, OP_GETATTR));
	assert_ok(v4_write(file, 0, TEXT));
	assert_ok(v4_renew(session));
	v3_null(client);
	await_phrase(output.s, "\"operation\":\"null\"");
	kill(tracer, SIGTERM);
	waitpid(tracer, NULL, 0);

	trace = fopen(output.s, "re");
	assert_non_null(fgets(greeting, sizeof(greeting), trace));
	assert_next(trace, "lookup", "NOENT", "export");
	assert_next(trace, "lookup", "OK", "export");
	assert_next(trace, "write", "OK", "export/file");
	assert_next(trace, "sequence", "OK", NULL);
	fclose(trace);
}

static void a_held_call_says_which_limit_holds_it(void)
{
	const struct fh *file = make_file("file", noise(MiB), 0644);
	struct session *session = log_in(1);
	struct call *held = v4_begin(session, file);
	json_t *result, *row;

	use_exports("$D/export *(rw,insecure,user_bandwidth=1K)");
	assert_ok(v3_read(client, file, 0, MiB, NULL));
	v4_put_read(held, NULL, 0, 1);
	call_send(held);
	assert_null(client_receive(session->client, SILENCE_MS));
	server_await_stat(server, "waits.user_bandwidth.waiting", 1, 1);
	result = server_command(server, "top --by operation 0.2");
	row = json_array_get(json_object_get(result, "traffic"), 0);
	assert_string_equal(string_at(row, "held_by"), "user_bandwidth");
	assert_int_equal(json_integer_value(json_object_get(row, "waiting")), 1);
	json_decref(result);

	result = server_command(server, "requests");
	row = json_array_get(json_object_get(result, "requests"), 0);
	assert_string_equal(string_at(row, "waiting_for"), "user_bandwidth");
	assert_string_equal(string_at(row, "operation"), "read");
	assert_int_equal(json_integer_value(json_object_get(row, "user")), NOBODY);
	json_decref(result);
	use_exports("$D/export *(rw,insecure)");
	assert_ok(v4_first(held, OP_READ));
}

static bool some_call_waits_for(const char *reason)
{
	json_t *result = server_command(server, "requests");
	const json_t *oldest = json_array_get(json_object_get(result, "requests"), 0);
	bool found = strcmp(string_at(oldest, "waiting_for"), reason) == 0;

	json_decref(result);
	return found;
}

static void a_client_that_reads_no_replies_holds_itself(void)
{
	const struct fh *file = make_file("file", noise(MiB), 0644);
	int64_t deadline = clock_ms() + PATIENCE_MS;
	struct client *deaf = connect_another();

	while (!some_call_waits_for("connection")) {
		assert_true(clock_ms() < deadline);
		call_send(v3_put_read(call_new(deaf), file, 0, MiB));
		assert_true(client_flush(deaf, PATIENCE_MS));
		sleep_ms(20);
	}
	client_disconnect(deaf);
	server_await_stat(server, "requests", 0, 0);
}

static void a_trace_does_not_hold_up_an_upgrade(void)
{
	struct text output = server_path(server, "ended");
	pid_t tracer = server_start_command(server, "trace", "ended");

	await_phrase(output.s, "following every client");
	server_upgrade(server);
	must(waitpid(tracer, NULL, 0));
	assert_true(local_mentions(output.s, "has stopped or been upgraded"));
}

static void what_clients_hold_is_counted(void)
{
	struct session *session = log_in(1);
	struct v4_file *file = open4(session, "one");

	open4(session, "two");
	log_in_from(BETA, 0);
	for (uint64_t i = 0; i < 3; i++)
		assert_ok(v4_lock(file, LOCK_SHARED, (struct v4_range){ 10 * i, 1 }, NULL));
	assert_int_equal(server_stat(server, "clients"), 2);
	assert_int_equal(server_stat(server, "opens"), 2);
	assert_int_equal(server_stat(server, "locks"), 3);
}

static const struct wire_test tests[] = {
	WIRE_TEST(what_clients_hold_is_counted, .fresh = true),
	WIRE_TEST(a_compound_is_traced_under_the_name_of_its_work),
	WIRE_TEST(a_held_call_says_which_limit_holds_it),
	WIRE_TEST(a_client_that_reads_no_replies_holds_itself, .only = ON_TCP),
	WIRE_TEST(a_trace_does_not_hold_up_an_upgrade, .fresh = true),
};

WIRE_MAIN(tests)
