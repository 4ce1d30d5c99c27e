#include "rpc/rpc.h"

#include <malloc.h>
#include <sched.h>

#include "rpc/private.h"
#include "rpc/util/timer.h"

struct rpc_settings rpc_settings = RPC_DEFAULT_SETTINGS;

static struct event_base *service_base;

struct event_base *rpc_service_base(void)
{
	return service_base;
}

bool rpc_timer_once(int64_t ms, event_callback_fn fn, void *arg)
{
	struct timeval delay = timeval_from_ms(ms);

	return event_base_once(service_base, -1, EV_TIMEOUT, fn, arg, &delay) == 0;
}

int rpc_timer_every(int64_t ms, event_callback_fn fn, void *arg)
{
	struct event *timer = event_new(service_base, -1, EV_PERSIST, fn, arg);
	struct timeval period = timeval_from_ms(ms);

	return timer && event_add(timer, &period) == 0 ? 0 : -ENOMEM;
}

static unsigned int usable_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);
}

int rpc_start(const struct rpc_settings *settings, struct event_base *service)
{
	int err;

	rpc_settings = *settings;
	if (!rpc_settings.loops)
		rpc_settings.loops = usable_cpus();
	service_base = service;

	/* A fixed threshold makes a large buffer go back to the kernel when its pool frees it. */
	mallopt(M_MMAP_THRESHOLD, 128 * KiB);

	err = waitq_start(service) ?: memory_start();
	if (!err)
		err = drc_start();
	if (!err)
		err = io_limiters_start();
	if (!err)
		err = loops_start(rpc_settings.loops);
	return err ?: watchdog_start();
}

void rpc_stop(void)
{
	loops_stop();
}
