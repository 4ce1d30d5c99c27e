/*
 * An adapter, for as long as it has connections: its protection domain, its limits, and
 * registered buffers for each loop.
 *
 * The CM thread makes and frees devices. The public fields never change, so any thread that holds
 * a connection may read them and register memory.
 */
#pragma once

#include <infiniband/verbs.h>

#include "rpc/mem/bufpool.h"
#include "rpc/sched/loop.h"

struct rdma_device {
	struct ibv_context *verbs;
	struct ibv_pd *pd; /* NULL on iWARP, where each connection has its own */
	struct ibv_device_attr limits;
	uint32_t max_message; /* the longest Read or Write that every port takes */
	bool iwarp;

	/* Set by whoever finds it out: the kernel may claim what the provider's library lacks. */
	atomic_bool lacks_send_with_inv;

	/* The CM thread's. */
	unsigned int refs;
	bool departed;
	struct event *async;
	LIST_HEAD(, rdma_poller) pollers;
	LIST_ENTRY(rdma_device) link;
	struct rpc_bufpool *pools[]; /* by loop */
};

/* CM thread. Returns NULL, having logged why. */
struct rdma_device *rdma_device_get(struct ibv_context *verbs);
void rdma_device_put(struct rdma_device *device);

/* CM thread, now and then. Lets go of adapters that are being removed. */
void rdma_device_rescan(void);

/* CM thread. Tells the next rescan of the device, if any, that librdmacm has given an id. */
void rdma_device_opened(const struct ibv_context *verbs);

/* CM thread. Hangs up on every device that is not in @present, and returns whether any is left. */
bool rdma_device_abandon_missing(struct ibv_device *const *present);
bool rdma_device_listed(struct ibv_device *const *list, const struct ibv_device *wanted);

/* Calls a verb. Some providers fail without setting errno, and an old one would mislead. */
#define RDMA_VERB(call) (errno = 0, (call))

/* Logs that @verb failed with @err, with the remedy if one is known. Returns -@err. */
int rdma_verb_failed(struct ibv_context *verbs, const char *verb, int err);

/* CM thread. The registered buffers that @loop's connections share. NULL if memory is out. */
struct rpc_bufpool *rdma_device_pool(struct rdma_device *device, const struct rpc_loop *loop);
