/* Times rnfsd and NFS-Ganesha in turn on the same files. docs/performance.md gives the method. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

enum {
	MAX_ROUNDS = 15,
};

enum contender {
	RNFSD,
	GANESHA,
	CONTENDERS
};

static const struct row {
	const char *name;
	struct load load;
	double goals[2]; /* multiples of Ganesha 4.3, for NFSv3 and 4.1 */
} rows[] = {
	{ "latency", { WORK_GETATTR, 0, 1, 1, 0 }, { 1.6, 1.6 } },
	{ "getattr", { WORK_GETATTR, 0, 4, 16, 0 }, { 18, 19 } },
	{ "lookup", { WORK_LOOKUP, 0, 4, 16, 0 }, { 11, 15 } },
	{ "read4k", { WORK_READ, 4 * KiB, 4, 16, 0 }, { 7, 7 } },
	{ "write4k", { WORK_WRITE, 4 * KiB, 4, 16, 0 }, { 9, 9 } },
	{ "read1m", { WORK_READ, 1 * MiB, 2, 4, 0 }, { 2.2, 2.6 } },
	{ "write1m", { WORK_WRITE, 1 * MiB, 2, 4, 0 }, { 1.5, 1.5 } },
	{ "create", { WORK_CREATE, 0, 4, 4, 0 }, { 4, 4 } },
	{ "sync4k", { WORK_SYNC, 4 * KiB, 4, 16, 0 }, { 2.2, 2.2 } },
	{ "readdir", { WORK_READDIR, 0, 4, 4, 0 }, { 2, 7 } },
	{ "krb5-read4k", { WORK_READ, 4 * KiB, 4, 16, KRB5 }, { 1, 1 } },
	{ "krb5-write4k", { WORK_WRITE, 4 * KiB, 4, 16, KRB5 }, { 1, 1 } },
	{ "krb5-read1m", { WORK_READ, 1 * MiB, 2, 4, KRB5 }, { 1, 1 } },
	{ "krb5-write1m", { WORK_WRITE, 1 * MiB, 2, 4, KRB5 }, { 1, 1 } },
	{ "krb5i-read4k", { WORK_READ, 4 * KiB, 4, 16, KRB5I }, { 1, 1 } },
	{ "krb5i-write4k", { WORK_WRITE, 4 * KiB, 4, 16, KRB5I }, { 1, 1 } },
	{ "krb5i-read1m", { WORK_READ, 1 * MiB, 2, 4, KRB5I }, { 1, 1 } },
	{ "krb5i-write1m", { WORK_WRITE, 1 * MiB, 2, 4, KRB5I }, { 1, 1 } },
	{ "krb5p-read4k", { WORK_READ, 4 * KiB, 4, 16, KRB5P }, { 1, 1 } },
	{ "krb5p-write4k", { WORK_WRITE, 4 * KiB, 4, 16, KRB5P }, { 1, 1 } },
	{ "krb5p-read1m", { WORK_READ, 1 * MiB, 2, 4, KRB5P }, { 1, 1 } },
	{ "krb5p-write1m", { WORK_WRITE, 1 * MiB, 2, 4, KRB5P }, { 1, 1 } },
};

struct bench {
	bool wanted[ARRAY_SIZE(rows)], versions[2], contenders[CONTENDERS];
	double seconds;
	int rounds;

	int server_cpu, client_cpu;
	struct server *server;
	struct text path;
	struct target targets[CONTENDERS];
};

static _Noreturn void usage(void)
{
	fputs("usage: tool_bench [-v 3|4.1] [-s rnfsd|ganesha] [-t SECONDS] [-r ROUNDS] [ROW...]\n"
	      "rows:",
	      stderr);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		fprintf(stderr, " %s", rows[i].name);
	fputc('\n', stderr);
	exit(2);
}

static void choose(bool chosen[2], const char *first, const char *second)
{
	chosen[0] = strcmp(optarg, first) == 0;
	chosen[1] = strcmp(optarg, second) == 0;
	if (!chosen[0] && !chosen[1])
		usage();
}

static void parse_arguments(struct bench *bench, int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "v:s:t:r:")) != -1;) {
		if (option == 'v')
			choose(bench->versions, "3", "4.1");
		else if (option == 's')
			choose(bench->contenders, "rnfsd", "ganesha");
		else if (option == 't')
			bench->seconds = strtod(optarg, NULL);
		else if (option == 'r')
			bench->rounds = (int)strtol(optarg, NULL, 10);
		else
			usage();
	}
	if (!(bench->seconds > 0) || bench->rounds < 1 || bench->rounds > MAX_ROUNDS)
		usage();
	memset(bench->wanted, optind == argc, sizeof(bench->wanted));
	for (char **name = argv + optind; *name; name++) {
		size_t i = 0;

		while (strcmp(*name, rows[i].name) != 0)
			if (++i == ARRAY_SIZE(rows))
				usage();
		bench->wanted[i] = true;
	}
}

static void pick_cpus(struct bench *bench)
{
	cpu_set_t allowed;

	must(sched_getaffinity(0, sizeof(allowed), &allowed));
	expect(CPU_COUNT(&allowed) >= 2, "the benchmark needs two processors");
	while (!CPU_ISSET(bench->server_cpu, &allowed))
		bench->server_cpu++;
	for (bench->client_cpu = CPU_SETSIZE - 1; !CPU_ISSET(bench->client_cpu, &allowed);)
		bench->client_cpu--;
}

static void pin_to(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	must(sched_setaffinity(0, sizeof(only), &only));
}

static struct text keytab_of_realm(const struct server *server)
{
	struct text realm = server_path(server, "realm");

	if (!local_exists(realm.s))
		kerberos_start_kdc(".", realm.s, BENCH_PRINCIPAL " " BENCH_SERVICE);
	return text("%s/server.keytab", realm.s);
}

/* Like with like: Ganesha never syncs a create, and rnfsd never answers a listing from a cache. */
static void start_servers(struct bench *bench, struct load load)
{
	struct server *server = bench->server;
	struct text keytab = load.flavor ? keytab_of_realm(server) : text("/dev/null");
	const char *options = load.flavor		 ? "sync,sec=krb5:krb5i:krb5p"
			      : load.work == WORK_CREATE ? "async"
							 : "sync";

	pin_to(bench->server_cpu);
	if (bench->contenders[RNFSD]) {
		server_set_exports(server, text("$D/export 127.0.0.1(rw,%s)\n", options).s);
		server_set_settings(server, text("keytab = \"%s\";", keytab.s).s);
		server_start(server);
		bench->targets[RNFSD] = (struct target){ server_nfs_options(server), PORT_MOUNT,
							 bench->path.s, server->pid };
	}
	if (bench->contenders[GANESHA])
		bench->targets[GANESHA] =
			ganesha_start(server->dir, bench->path.s, load.work == WORK_READDIR,
				      load.flavor ? keytab.s : NULL);
	pin_to(bench->client_cpu);
}

static void stop_servers(struct bench *bench)
{
	if (bench->contenders[RNFSD])
		server_stop(bench->server);
	if (bench->contenders[GANESHA])
		ganesha_stop(&bench->targets[GANESHA]);
}

/* So that no round pays for the dirty pages of the one before. */
static void settle(const struct bench *bench)
{
	int fd = must(open(bench->path.s, O_RDONLY | O_CLOEXEC));

	must(syncfs(fd));
	close(fd);
}

static int by_rate(const void *a, const void *b)
{
	const struct figures *first = a, *second = b;

	return (first->rate > second->rate) - (first->rate < second->rate);
}

static void run_row(const struct bench *bench, const struct row *row, bool v4)
{
	struct figures figures[CONTENDERS][MAX_ROUNDS] = { 0 }, *ours, *theirs;

	for (int round = 0; round < bench->rounds; round++) {
		for (enum contender who = 0; who < CONTENDERS; who++) {
			if (!bench->contenders[who])
				continue;
			settle(bench);
			figures[who][round] =
				bench_measure(&bench->targets[who], row->load, v4, bench->seconds);
		}
	}
	for (enum contender who = 0; who < CONTENDERS; who++)
		qsort(figures[who], bench->rounds, sizeof(struct figures), by_rate);
	ours = &figures[RNFSD][bench->rounds / 2];
	theirs = &figures[GANESHA][bench->rounds / 2];

	printf("%-13s %-4s %ux%-3u %10.0f %10.0f %10.2f %10.2f", row->name, v4 ? "4.1" : "3",
	       row->load.connections, row->load.depth, ours->rate, theirs->rate, ours->server_us,
	       (ours->rate ? ours : theirs)->client_us);
	if (ours->rate && theirs->rate)
		printf(" %6.2f %5.1f %6.0f%%", ours->rate / theirs->rate, row->goals[v4],
		       100 * ours->rate / theirs->rate / row->goals[v4]);
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static struct bench bench = {
		.versions = { true, true },
		.contenders = { true, true },
		.seconds = 2,
		.rounds = 3,
	};

	parse_arguments(&bench, argc, argv);
	pick_cpus(&bench);
	bench.server = server_new();
	bench.server->transport = TRANSPORT_TCP;
	bench.path = server_path(bench.server, "export");
	bench_make_data(bench.path.s);

	printf("%-13s %-4s %-5s %10s %10s %10s %10s %6s %5s %7s\n", "row", "NFS", "load", "rnfsd/s",
	       "Ganesha/s", "rnfsd us", "client us", "ratio", "goal", "of goal");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (!bench.wanted[i])
			continue;
		start_servers(&bench, rows[i].load);
		for (int v4 = 0; v4 < 2; v4++)
			if (bench.versions[v4])
				run_row(&bench, &rows[i], v4);
		stop_servers(&bench);
	}
	server_free(bench.server);
	return 0;
}
