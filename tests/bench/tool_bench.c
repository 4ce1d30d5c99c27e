/* Times rnfsd and a peer in turn on the same files. docs/performance.md gives the method. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/bench/cpus.h"
#include "tests/client/local.h"

enum {
	MAX_ROUNDS = 31,
	OTHER_BUILD_PORT = 5049,
};

enum contender {
	RNFSD,
	PEER,
	CONTENDERS
};

enum peer {
	PEER_GANESHA,
	PEER_KERNEL,
	PEER_OTHER_BUILD,
};

struct bench {
	char **patterns; /* of the rows' names; all if there is none */
	bool versions[2], contenders[CONTENDERS];
	enum peer peer;
	const char *other_build;
	const char *options; /* further ones, for the export of this build */
	struct server *other_server;
	double seconds;
	int rounds;

	struct cpu_pair cpus;
	struct server *server;
	struct text path;
	struct target targets[CONTENDERS];
};

static _Noreturn void usage(void)
{
	fputs("usage: tool_bench [-v 3|4.1] [-s rnfsd|peer] [-k | -b BUILD] [-t SECONDS] "
	      "[-r ROUNDS] [-d DIR] [-o OPTIONS] [ROW...]\n"
	      "rows:",
	      stderr);
	for (const struct row *row = bench_rows; row->name; row++)
		fprintf(stderr, " %s", row->name);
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
	for (int option; (option = getopt(argc, argv, "v:s:kb:t:r:d:o:")) != -1;) {
		if (option == 'v')
			choose(bench->versions, "3", "4.1");
		else if (option == 's')
			choose(bench->contenders, "rnfsd", "peer");
		else if (option == 'k')
			bench->peer = PEER_KERNEL;
		else if (option == 'b')
			bench->other_build = optarg;
		else if (option == 't')
			bench->seconds = strtod(optarg, NULL);
		else if (option == 'r')
			bench->rounds = (int)strtol(optarg, NULL, 10);
		else if (option == 'o')
			bench->options = optarg;
		else if (option == 'd')
			bench->path = text("%s", optarg);
		else
			usage();
	}
	if (!(bench->seconds > 0) || bench->rounds < 1 || bench->rounds > MAX_ROUNDS)
		usage();
	if (bench->other_build)
		bench->peer = PEER_OTHER_BUILD;
	bench->patterns = argv + optind;
	for (char **pattern = bench->patterns; *pattern; pattern++) {
		for (const struct row *row = bench_rows; fnmatch(*pattern, row->name, 0);)
			if (!(++row)->name)
				usage();
	}
}

static bool has_peer(const struct bench *bench, enum peer peer)
{
	return bench->contenders[PEER] && bench->peer == peer;
}

/* It syncs no create, and refuses users whom only a POSIX ACL admits. */
static bool ganesha_lacks(const struct load *load)
{
	return load->sync_creates || load->files == FILES_PROJECTS;
}

static bool is_wanted(const struct bench *bench, const struct row *row)
{
	for (char **pattern = bench->patterns; *pattern; pattern++)
		if (fnmatch(*pattern, row->name, 0) == 0)
			return true;
	return !bench->patterns[0];
}

static struct text keytab_of_realm(const struct server *server)
{
	struct text realm = server_path(server, "realm");

	if (!local_exists(realm.s))
		kerberos_start_kdc(".", realm.s, BENCH_PRINCIPAL " " BENCH_SERVICE);
	return text("%s/server.keytab", realm.s);
}

static struct target rnfsd_start(struct server *server, const char *path, const char *options,
				 const char *keytab, uint16_t port)
{
	struct client_options nfs = server_nfs_options(server);
	struct text audit = text("audit_log = \"%s/audit\";", server->dir);

	nfs.port = port;
	server->as_shipped = true;
	server_set_exports(server, text("%s 127.0.0.1(rw,insecure,%s)\n", path, options).s);
	server_set_settings(server, text("udp = true; keytab = \"%s\"; port = %u; mount_port = %u; "
					 "control_socket = \"%s/control\"; %s",
					 keytab, port, port - 1, server->dir,
					 strstr(options, "audit") ? audit.s : "")
					    .s);
	server_start(server);
	return (struct target){
		.nfs = nfs, .mount_port = port - 1, .path = path, .pid = server->pid
	};
}

/* Like with like: Ganesha never syncs a create. */
static void start_servers(struct bench *bench, const struct row *row)
{
	struct load load = row->load;
	struct server *server = bench->server;
	struct text keytab = load.flavor ? keytab_of_realm(server) : text("/dev/null");
	bool async = load.work == WORK_SITE || (load.work == WORK_CREATE && !load.sync_creates);
	const char *options = load.flavor ? "sync,sec=krb5:krb5i:krb5p" : async ? "async" : "sync";

	cpus_pin_to(bench->cpus.server);
	if (bench->contenders[RNFSD])
		bench->targets[RNFSD] =
			rnfsd_start(server, bench->path.s,
				    text("%s,%s%s", options, load.direct ? "direct_read," : "",
					 bench->options ?: "")
					    .s,
				    keytab.s, PORT_NFS);
	if (has_peer(bench, PEER_KERNEL))
		bench->targets[PEER] = kernel_start(bench->path.s, options);
	if (has_peer(bench, PEER_GANESHA))
		bench->targets[PEER] = ganesha_start(server->dir, bench->path.s, row->cached_peer,
						     load.flavor ? keytab.s : NULL);
	if (has_peer(bench, PEER_OTHER_BUILD))
		bench->targets[PEER] = rnfsd_start(bench->other_server, bench->path.s, options,
						   keytab.s, OTHER_BUILD_PORT);
	cpus_pin_to(bench->cpus.client);
}

static void stop_servers(struct bench *bench)
{
	if (bench->contenders[RNFSD])
		server_stop(bench->server);
	if (has_peer(bench, PEER_KERNEL))
		kernel_stop();
	if (has_peer(bench, PEER_GANESHA))
		ganesha_stop(&bench->targets[PEER]);
	if (has_peer(bench, PEER_OTHER_BUILD))
		server_stop(bench->other_server);
	for (enum contender who = 0; who < CONTENDERS; who++) {
		for (int v4 = 0; v4 < 2; v4++)
			free(bench->targets[who].handles[v4]);
	}
}

static int by_rate(const void *a, const void *b)
{
	const struct figures *first = a, *second = b;

	return (first->rate > second->rate) - (first->rate < second->rate);
}

static void run_row(struct bench *bench, const struct row *row, bool v4)
{
	struct figures figures[CONTENDERS][MAX_ROUNDS] = { 0 }, *ours, *theirs;

	for (int round = 0; round < bench->rounds; round++) {
		for (enum contender who = 0; who < CONTENDERS; who++) {
			if (bench->contenders[who])
				figures[who][round] = bench_measure(&bench->targets[who], row->load,
								    v4, bench->seconds);
		}
	}
	for (enum contender who = 0; who < CONTENDERS; who++)
		qsort(figures[who], bench->rounds, sizeof(struct figures), by_rate);
	ours = &figures[RNFSD][bench->rounds / 2];
	theirs = &figures[PEER][bench->rounds / 2];

	printf("%-14s %-4s %-6s %8.0f %8.0f %8.0f %8.0f %8.2f %9.2f", row->name, v4 ? "4.1" : "3",
	       text("%ux%u", row->load.connections, row->load.depth).s, ours->rate, theirs->rate,
	       ours->p99_us, theirs->p99_us, ours->server_us,
	       (ours->rate ? ours : theirs)->client_us);
	if (ours->rate && theirs->rate)
		printf(" %6.2f", ours->rate / theirs->rate);
	if (ours->rate && theirs->rate && bench->peer == PEER_GANESHA)
		printf(" %5.1f %6.0f%%", row->goals[v4],
		       100 * ours->rate / theirs->rate / row->goals[v4]);
	if (row->load.huge && !theirs->rate)
		printf(" %6.2f of the bytes served came from the disk",
		       ours->disk_bytes / row->load.size);
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct bench bench = {
		.versions = { true, true },
		.contenders = { true, true },
		.seconds = 2,
		.rounds = 3,
	};

	parse_arguments(&bench, argc, argv);
	bench.cpus = cpus_pick();
	bench.server = server_new();
	bench.server->transport = TRANSPORT_TCP;
	if (!bench.path.s[0])
		bench.path = server_path(bench.server, "export");
	if (bench.other_build)
		must(setenv("BUILD", bench.other_build, 1));
	bench.other_server = server_new();

	printf("%-14s %-4s %-6s %8s %8s %8s %8s %8s %9s %6s %5s %7s\n", "row", "NFS", "load",
	       "rnfsd/s", "peer/s", "p99 us", "peer p99", "rnfsd us", "client us", "ratio", "goal",
	       "of goal");
	for (const struct row *row = bench_rows; row->name; row++) {
		if (!is_wanted(&bench, row) ||
		    (ganesha_lacks(&row->load) && has_peer(&bench, PEER_GANESHA)))
			continue;
		data_make(bench.path.s, row->load.files);
		start_servers(&bench, row);
		for (int v4 = 0; v4 < 2; v4++)
			if (bench.versions[v4] && row->goals[v4])
				run_row(&bench, row, v4);
		stop_servers(&bench);
	}
	server_free(bench.other_server);
	server_free(bench.server);
	return 0;
}
