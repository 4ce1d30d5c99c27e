/* Timers on the main thread's event base. Their callbacks must not block. */
#pragma once

#include <event2/event.h>

#include "rpc/util/base.h"

static inline struct timeval timeval_from_ms(int64_t ms)
{
	return (struct timeval){ .tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000 };
}

/* @service must accept events from any thread. */
void rpc_timers_start(struct event_base *service);

/* The main thread's event base. */
struct event_base *rpc_service_base(void);

/* Calls @fn(@arg) once after @ms. Any thread. False if memory is out. */
bool rpc_timer_once(int64_t ms, event_callback_fn fn, void *arg);

/* Calls @fn(@arg) every @ms, for as long as the process lives. */
int rpc_timer_every(int64_t ms, event_callback_fn fn, void *arg);
