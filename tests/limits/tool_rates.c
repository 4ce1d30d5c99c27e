/*
 * tool_rates [SECONDS [IOPS [MIB]]]: how closely each rate limit is met.
 *
 * Four connections on two loops keep calls in flight, from as many hosts and users as the limit
 * covers. Under a bandwidth limit, two of them read and two write. Fails if a rate is 5% off.
 */
#include <stdio.h>
#include <unistd.h>

#include "tests/client/local.h"
#include "tests/client/verbs.h"
#include "tests/harness/harness.h"
#include "tests/harness/world.h"

#define TOLERANCE 0.05

enum {
	CONNECTIONS = 4,
	DEPTH = 8,
	BLOCK = 64 * KiB,
	WARM_UP_MS = 700,
};

struct load {
	bool v4, moves_data;
	struct fh file;
	struct session sessions[CONNECTIONS];
	uint32_t slots[DEPTH];
};

static int64_t period_ms = 3000;

static void send_next(struct load *load, unsigned int connection, struct call *call)
{
	bool writes = connection % 2;

	if (load->v4)
		v4_put_fh(v4_sequence(call, &load->sessions[connection], *(uint32_t *)call->user,
				      false),
			  &load->file);
	if (!load->moves_data && load->v4)
		put_bitmap(v4_op(call, OP_GETATTR), ATTR(SIZE));
	else if (!load->moves_data)
		v3_start(call, V3_GETATTR, &load->file, NULL);
	else if (writes)
		memset(load->v4 ? v4_put_write(call, NULL, 0, BLOCK, WRITE_UNSTABLE)
				: v3_put_write(call, &load->file, 0, BLOCK, WRITE_UNSTABLE),
		       1, BLOCK);
	else if (load->v4)
		v4_put_read(call, NULL, 0, BLOCK);
	else
		v3_put_read(call, &load->file, 0, BLOCK);
	call_send(call);
}

/* Returns how many calls were answered. */
static uint64_t run_for(struct load *load, int64_t ms)
{
	uint64_t answers = 0;

	for (int64_t end = clock_ms() + ms; clock_ms() < end;) {
		struct pollfd fds[CONNECTIONS];

		for (unsigned int i = 0; i < CONNECTIONS; i++) {
			client_flush(load->sessions[i].client, 0);
			fds[i] = client_pollfd(load->sessions[i].client);
		}
		poll(fds, CONNECTIONS, 5);
		for (unsigned int i = 0; i < CONNECTIONS; i++) {
			client_step(load->sessions[i].client);
			for (struct call *call; (call = client_take(load->sessions[i].client));) {
				expect(get_u32(call_finish(call)) == ST_OK, "a call failed");
				send_next(load, i, call);
				answers++;
			}
		}
	}
	return answers;
}

static void connect_callers(struct load *load, const char *scope)
{
	static unsigned int logins;

	for (unsigned int i = 0; i < CONNECTIONS; i++) {
		struct client_options options =
			options_from(strcmp(scope, "client") == 0 || i < 2 ? ALPHA : BETA);
		struct client *caller = client_open(&options);

		caller->cred = cred_sys(strcmp(scope, "user") == 0 ? ALICE : ALICE + i, ALICE);
		verbs_earn_credits(caller, PROGRAM_NFS, 3);
		load->sessions[i].client = caller;
		if (load->v4)
			v4_login(&load->sessions[i], caller, 1, text("caller %u", logins++).s);
	}
}

/* Returns the rate that was reached, in the option's unit. */
static double measure(struct load *load, const char *scope, const char *option)
{
	uint64_t answers;
	int64_t began, took;

	server_set_exports(server, text("$D/export *(rw,insecure,%s)\n", option).s);
	expect(server_reload(server), "the reload failed");
	connect_callers(load, scope);
	for (unsigned int i = 0; i < CONNECTIONS * DEPTH; i++) {
		struct call *call = call_new(load->sessions[i / DEPTH].client);

		load->slots[i % DEPTH] = i % DEPTH;
		call->user = &load->slots[i % DEPTH];
		send_next(load, i / DEPTH, call);
	}
	run_for(load, WARM_UP_MS);
	began = clock_ns();
	answers = run_for(load, period_ms);
	took = clock_ns() - began;
	for (unsigned int i = 0; i < CONNECTIONS; i++)
		client_close(load->sessions[i].client);
	return (double)answers * NS_PER_S / (double)took *
	       (load->moves_data ? (double)BLOCK / MiB : 1);
}

static bool report_row(struct load *load, const char *scope, unsigned long limit)
{
	struct text option = load->moves_data ? text("%s_bandwidth=%luM", scope, limit)
					      : text("%s_iops=%lu", scope, limit);
	double rate = measure(load, scope, option.s), error = rate / (double)limit - 1;

	printf("%-5s %-4s %-24s %10.1f %+6.1f%%\n", transport_name(server->transport),
	       load->v4 ? "4.1" : "3", option.s, rate, 100 * error);
	return error > -TOLERANCE && error < TOLERANCE;
}

int main(int argc, char **argv)
{
	static const char *const scopes[] = { "client", "user", "export" };
	unsigned long iops = argc > 2 ? strtoul(argv[2], NULL, 10) : 2000;
	unsigned long mib = argc > 3 ? strtoul(argv[3], NULL, 10) : 50;
	struct load load;
	bool good = true;

	if (argc > 1)
		period_ms = (int64_t)(strtod(argv[1], NULL) * 1000);
	expect(argc <= 4 && period_ms > 0, "usage: tool_rates [SECONDS [IOPS [MIB]]]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	server = server_new();
	world_enter();
	local_write(server_path(server, "export/file").s, noise(BLOCK), 0666);
	server_set_settings(server, "loops = 2;");
	server_set_exports(server, "$D/export *(rw,insecure)\n");
	server_start(server);
	root = server_mount(server, "export");
	client = server_connect(server);
	load.file = v3_walk(client, &root, "file");
	for (size_t row = 0; row < 4 * ARRAY_SIZE(scopes); row++) {
		load.v4 = row >= 2 * ARRAY_SIZE(scopes);
		load.moves_data = row % 2;
		good &= report_row(&load, scopes[row / 2 % ARRAY_SIZE(scopes)],
				   load.moves_data ? mib : iops);
	}
	client_close(client);
	server_free(server);
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}
