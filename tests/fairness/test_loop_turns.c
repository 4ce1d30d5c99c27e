/*
 * How callers share a loop. The daemon is stopped while the calls are sent, so that it finds them
 * all at once. The heavy caller makes links to one file, whose count of links then tells any other
 * call how many ran before it.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell check host asan TRANSPORT=udp
 */
#include <signal.h>
#include <sys/wait.h>

#include "tests/harness/harness.h"

#define ONE_LOOP .settings = "loops = 1;"

enum {
	CONNECTIONS = 16,
	LINKS = 128, /* on each connection */
	TURN = 32,   /* the most calls that one caller runs in a row */
};

static const struct fh *file;

static void prepare(void)
{
	export_to("*(rw,async,no_root_squash,insecure)");
	file = make_file("file", TEXT, 0666);
}

static void freeze_daemon(void)
{
	must(kill(server->pid, SIGSTOP));
	must(waitpid(server->pid, NULL, WUNTRACED));
}

static struct client *caller_at(enum host host)
{
	struct client *caller = connect_from(host);

	assert_ok(v3_getattr(caller, file, NULL));
	return caller;
}

static void send_links(struct client *caller, unsigned int count)
{
	static unsigned int names;

	for (unsigned int i = 0; i < count; i++) {
		struct call *call = v3_start(call_new(caller), V3_LINK, file, NULL);

		put_fh(call, &root);
		put_string(call, text("%u", names++).s);
		call_send(call);
	}
	assert_true(client_flush(caller, PATIENCE_MS));
}

/* Sends one more call, lets the daemon go on, and returns how many links were made before it. */
static unsigned int links_before_next_call(struct client *caller)
{
	struct call *call = v3_start(call_new(caller), V3_GETATTR, file, NULL);
	struct v3_attr attr;

	call_send(call);
	assert_true(client_flush(caller, PATIENCE_MS));
	must(kill(server->pid, SIGCONT));
	assert_ok(v3_get_getattr(call, &attr));
	server_await_stat(server, "requests", 0, 0);
	return attr.nlink - 1;
}

static void freeze_and_flood_from(enum host host)
{
	struct client *callers[CONNECTIONS];

	for (int i = 0; i < CONNECTIONS; i++)
		callers[i] = caller_at(host);
	freeze_daemon();
	for (int i = 0; i < CONNECTIONS; i++)
		send_links(callers[i], LINKS);
}

static void a_light_host_goes_ahead_of_a_flood(void)
{
	struct client *beta;

	prepare();
	beta = caller_at(BETA);
	freeze_and_flood_from(ALPHA);
	assert_in_range(links_before_next_call(beta), 0, 4 * TURN);
}

static void a_light_user_goes_ahead_of_a_flood_on_its_connection(void)
{
	prepare();
	freeze_daemon();
	send_links(client, 3 * TURN + TURN / 2);
	become(ALICE);
	assert_in_range(links_before_next_call(client), 0, TURN);
}

static void a_light_host_goes_ahead_of_a_flood_on_one_socket(void)
{
	struct client *alpha, *beta;

	prepare();
	alpha = caller_at(ALPHA);
	beta = caller_at(BETA);
	freeze_daemon();
	send_links(alpha, 4 * TURN);
	assert_in_range(links_before_next_call(beta), 0, 3 * TURN);
}

/* If connections shared the loop, the flood would be over by the time that the one finished. */
static void sixteen_connections_get_no_more_than_one(void)
{
	struct client *beta;

	prepare();
	beta = caller_at(BETA);
	freeze_and_flood_from(ALPHA);
	send_links(beta, LINKS);
	assert_in_range(links_before_next_call(beta) - LINKS, 0, CONNECTIONS * LINKS / 2);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_light_host_goes_ahead_of_a_flood, ONE_LOOP, .only = ON_TCP),
	WIRE_TEST(a_light_user_goes_ahead_of_a_flood_on_its_connection, ONE_LOOP, .only = ON_TCP),
	WIRE_TEST(a_light_host_goes_ahead_of_a_flood_on_one_socket, ONE_LOOP, .only = ON_UDP),
	WIRE_TEST(sixteen_connections_get_no_more_than_one, ONE_LOOP, .only = ON_TCP),
};

WIRE_MAIN(tests)
