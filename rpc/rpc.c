/* Starts the parts of the RPC core in order, and stops its loops. */
#include "rpc/rpc.h"

#include <sched.h>

#include "rpc/client/client.h"
#include "rpc/mem/bufpool.h"
#include "rpc/proto/claimed_user.h"
#include "rpc/proto/dispatch.h"
#include "rpc/proto/drc.h"
#include "rpc/sched/loop.h"
#include "rpc/stats/trace.h"

static unsigned int usable_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

int rpc_start(const struct rpc_settings *settings, struct event_base *service)
{
	static const struct rpc_dispatcher dispatcher = { rpc_claimed_user, rpc_dispatch };
	int err;

	rpc_settings = *settings;
	if (!rpc_settings.loops)
		rpc_settings.loops = usable_cpus();
	rpc_timers_start(service);

	rpc_client_start();
	err = waitq_start(service) ?: rpc_bufpools_start() ?: drc_start();
	return err ?: rpc_loops_start(rpc_settings.loops, &dispatcher) ?: rpc_trace_start();
}

void rpc_stop(void)
{
	rpc_loops_stop();
}
