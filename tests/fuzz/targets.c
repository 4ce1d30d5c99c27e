#include <stdlib.h>

#include "tests/fabric/chaos.h"
#include "tests/fuzz/transport.h"

bool fuzz_strict;

static void run_calls(struct slice input)
{
	script_run(input, NULL);
	stage_reset();
}

static bool transport_word(struct script *script, struct slice word)
{
	return transport_stream_word(script, word) || transport_rdma_word(script, word);
}

static void run_transport(struct slice input)
{
	transport_rdma_reset();
	script_run(input, transport_word);
	transport_stream_end();
	stage_reset();
}

/* Those that share their functions differ in their seeds. */
static const struct fuzz_target targets[] = {
	{ "nfs3", stage_start, run_calls, true },
	{ "nfs4", stage_start, run_calls, true },
	{ "transport", stage_start, run_transport, true },
	{ "fabric", chaos_start, chaos_run, false },
	{ "gss", sealed_start, sealed_run, true },
	{ "restart", restart_start, restart_run, true },
	{ "config", stage_start, config_run, false },
};

const struct fuzz_target *fuzz_target_named(const char *name)
{
	expect(getenv("FUZZ_JAIL"), "run this under tests/fuzz/jail");
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		if (strcmp(targets[i].name, name) == 0)
			return &targets[i];
	}
	give_up("there is no target called \"%s\"", name);
}
