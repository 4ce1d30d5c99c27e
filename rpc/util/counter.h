/* A counter that one thread at a time adds to, and any thread reads. */
#pragma once

#include "rpc/util/base.h"

typedef _Atomic uint64_t counter_t;

static inline void counter_add(counter_t *counter, int64_t delta)
{
	uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);

	atomic_store_explicit(counter, value + (uint64_t)delta, memory_order_relaxed);
}
