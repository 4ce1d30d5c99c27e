/*
 * tool_fairness [SECONDS [WORD]]: what a light host waits beside a flood, and how two heavy hosts
 * divide the server. Each figure is taken over SECONDS, from a new daemon whose syncs are 8 ms
 * slower than the disk's, and which has one processor while the clients have another. WORD picks
 * the floods that have it in their names, or else the table "waits" or "shares".
 */
#include <stdio.h>

#include "tests/bench/cpus.h"
#include "tests/crash/syncs.h"
#include "tests/fairness/flood.h"
#include "tests/harness/world.h"

enum {
	MAX_SAMPLES = 100000
};

static int64_t period_ms = 1200;
static const char *wanted = "";
static struct cpu_pair cpus;

static bool is_wanted(const struct flood_kind *kind, const char *table)
{
	return strstr(kind->name, wanted) || strcmp(table, wanted) == 0;
}

static void start_daemon(const char *settings)
{
	server_set_settings(server, settings);
	cpus_pin_to(cpus.server);
	server_start(server);
	cpus_pin_to(cpus.client);
	root = server_mount(server, "export");
}

static void warm_up(void)
{
	sleep_ms(period_ms / 4);
}

static int by_value(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/* One GETATTR at a time, with a millisecond between them. Returns how many @waits there are. */
static size_t probe(struct client *light, const struct fh *file, int64_t *waits)
{
	size_t count = 0;

	for (int64_t end = clock_ms() + period_ms; clock_ms() < end && count < MAX_SAMPLES;) {
		int64_t sent = clock_ns();

		expect(v3_getattr(light, file, NULL) == ST_OK, "the light host was turned away");
		waits[count++] = clock_ns() - sent;
		sleep_ms(1);
	}
	qsort(waits, count, sizeof(*waits), by_value);
	return count;
}

static double percentile_ms(const int64_t *sorted, size_t count, size_t percent)
{
	size_t index = count * percent / 100;

	return (double)sorted[index] / 1e6;
}

static void measure_waits(const struct flood_kind *kind, unsigned int connections)
{
	static int64_t waits[MAX_SAMPLES];
	struct client_options options = options_from(BETA);
	struct client *light;
	struct flood flood;
	struct fh file;
	uint64_t before;
	int64_t began;
	size_t count;

	start_daemon("");
	light = client_open(&options);
	file = v3_walk(light, &root, "listed/0");
	flood_start(&flood, kind, ALPHA, connections, kind->depth);
	warm_up();
	before = flood.answers;
	began = clock_ns();
	count = probe(light, &file, waits);
	printf("%-14s %2u x %-4u %12.2f %12.2f %14.0f\n", kind->name, connections, flood.depth,
	       percentile_ms(waits, count, 50), percentile_ms(waits, count, 99),
	       (double)(flood.answers - before) * 1e9 / (double)(clock_ns() - began));
	flood_stop(&flood);
	client_close(light);
	server_kill(server);
}

/* Both hosts have as many calls in flight, so they differ only in their connections. */
static void measure_shares(const struct flood_kind *kind, unsigned int loops)
{
	struct flood one, many;
	uint64_t ones, manys;
	double seconds;
	int64_t began;

	start_daemon(text("loops = %u;", loops).s);
	flood_start(&many, kind, ALPHA, FLOOD_MAX_CONNECTIONS, kind->depth);
	flood_start(&one, kind, BETA, 1, FLOOD_MAX_CONNECTIONS * kind->depth);
	warm_up();
	ones = one.answers;
	manys = many.answers;
	began = clock_ns();
	sleep_ms(period_ms);
	ones = one.answers - ones;
	manys = many.answers - manys;
	seconds = (double)(clock_ns() - began) / 1e9;
	printf("%-14s %5u %16.0f %16.0f %10.2f\n", kind->name, loops, (double)ones / seconds,
	       (double)manys / seconds, (double)manys / (double)ones);
	flood_stop(&one);
	flood_stop(&many);
	server_kill(server);
}

static void report_waits(void)
{
	const struct flood_kind *kinds[] = { &getattr_flood, &large_read_flood, &cold_read_flood,
					     &stable_write_flood, &create_flood };

	printf("A light host's GETATTR over %s, beside a flood\n%-14s %-9s %12s %12s %14s\n",
	       transport_name(server->transport), "flood", "in flight", "median, ms", "99%, ms",
	       "flood, calls/s");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (unsigned int count = 1; count <= FLOOD_MAX_CONNECTIONS; count *= 4)
			if (is_wanted(kinds[i], "waits"))
				measure_waits(kinds[i], count);
}

static void report_shares(void)
{
	const struct flood_kind *kinds[] = { &getattr_flood, &listing_flood, &large_read_flood,
					     &create_flood };

	printf("\nTwo heavy hosts over %s, in calls a second\n%-14s %5s %16s %16s %10s\n",
	       transport_name(server->transport), "flood", "loops", "1 connection",
	       "16 connections", "ratio");
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		for (unsigned int loops = 1; loops <= 2; loops++)
			if (is_wanted(kinds[i], "shares"))
				measure_shares(kinds[i], loops);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		period_ms = (int64_t)(strtod(argv[1], NULL) * 1000);
	if (argc > 2)
		wanted = argv[2];
	expect(argc <= 3 && period_ms > 0, "usage: tool_fairness [SECONDS [WORD]]");

	setvbuf(stdout, NULL, _IOLBF, 0);
	cpus = cpus_pick();
	server = server_new();
	world_enter();
	syncs_preload();
	local_write(SLOW_SYNCS, TEXT, 0644);
	must(chdir(server_path(server, "export").s));
	flood_make_files();
	server_set_exports(server, "$D/export *(rw,sync,no_root_squash,insecure)\n");
	report_waits();
	report_shares();
	server_free(server);
	return 0;
}
