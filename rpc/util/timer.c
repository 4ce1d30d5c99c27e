/* Timers on the main thread's event base. */
#include "rpc/util/timer.h"

static struct event_base *service_base;

void rpc_timers_start(struct event_base *service)
{
	service_base = service;
}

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
