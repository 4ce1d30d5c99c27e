/*
 * tool_round SEED: one life of a guest whose power is cut, for test_power.sh.
 *
 * It serves /mnt/export with its state in /mnt/state, audits the last life, and runs the workload,
 * whose journal is on the host. Then it prints "cut": for an odd seed it works on until that comes,
 * and for an even one it waits, so that no later sync covers for the last call. With no seed it
 * only audits.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/client/local.h"
#include "tests/crash/syncs.h"
#include "tests/crash/workload.h"

#define EXPORT "/mnt/export"

enum {
	MAX_STEPS = 60,
	STEPS_WITHOUT_SYNCS = 20,
};

static void run(struct workload *workload, uint64_t steps)
{
	uint32_t status = workload_run(workload, steps);

	expect(status == ST_OK, "a step got status %u", status);
}

int main(int argc, char **argv)
{
	uint64_t seed = strtoull(argv[1] ?: "0", NULL, 0), random = seed;
	bool cheats = getenv("SKIP_SYNCS");
	struct server *server = server_new();
	struct workload *workload;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (cheats)
		syncs_preload();
	must(symlink("/mnt/state", server_path(server, "state").s));
	server_set_exports(server, EXPORT " *(rw,no_root_squash)\n");
	server_set_settings(server, WORKLOAD_SETTINGS);
	server_start(server);
	workload = workload_open(server, EXPORT, "/mnt/out/journal", random_next(&random));
	printf("audit after %u steps: %s\n", workload->ledger.answered,
	       *workload->complaint.s ? workload->complaint.s : "nothing is lost");
	if (argc < 2 || *workload->complaint.s) {
		workload_close(workload);
		server_free(server);
		return 0;
	}

	run(workload, 1 + random_below(&random, MAX_STEPS));
	if (cheats) {
		local_write(SKIP_SYNCS, slice_from_string(""), 0644);
		run(workload, STEPS_WITHOUT_SYNCS);
	}
	puts("cut");
	if (seed % 2)
		run(workload, UINT64_MAX);
	pause();
}
