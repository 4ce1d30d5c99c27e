/* See device.h. */
#include "xprt/rdma/device.h"

#include <stdlib.h>

#include "rpc/util/log.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/rdma.h"

static LIST_HEAD(, rdma_device) devices;

int rdma_verb_failed(struct ibv_context *verbs, const char *verb, int err)
{
	const char *remedy = "";

	if (err <= 0)
		err = EIO; /* some providers fail without setting errno */
	if (err == ENOMEM)
		remedy = "; if memory is free, raise the limit on locked memory (LimitMEMLOCK=)";
	else if (err == EOPNOTSUPP || err == ENOSYS)
		remedy = "; its driver lacks this verb";
	log_limited(LOG_ERR, "rdma: %s: %s failed: %s%s", verbs->device->name, verb, strerror(err),
		    remedy);
	return -err;
}

struct rpc_bufpool *rdma_device_pool(struct rdma_device *device, const struct rpc_loop *loop)
{
	struct rpc_bufpool **pool = &device->pools[rpc_loop_index(loop)];

	if (!*pool)
		*pool = rdma_local_pool_new(device->pd);
	return *pool;
}

/* Clients reconnect, and find new queues or another adapter. */
static void abandon(struct rdma_device *device, const char *why)
{
	log_limited(LOG_WARNING, "rdma: %s: %s; closing its connections",
		    device->verbs->device->name, why);
	for (struct rdma_poller *poller = LIST_FIRST(&device->pollers); poller;
	     poller = LIST_NEXT(poller, link))
		rdma_poller_abandon(poller);
}

static void handle_async(struct rdma_device *device, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		rdma_conn_qp_event(event->element.qp->qp_context, event->event_type);
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_DEVICE_FATAL:
		abandon(device, ibv_event_type_str(event->event_type));
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
		log_info("rdma: %s: port %d is %s", device->verbs->device->name,
			 event->element.port_num,
			 event->event_type == IBV_EVENT_PORT_ACTIVE ? "up" : "down");
		break;
	default:
		break;
	}
}

static void on_async(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_device *device = arg;
	struct ibv_async_event event;

	while (ibv_get_async_event(device->verbs, &event) == 0) {
		handle_async(device, &event);
		ibv_ack_async_event(&event);
	}
	if (errno != EAGAIN) {
		event_del(device->async); /* it would stay readable for ever */
		abandon(device, strerror(errno));
	}
}

static int query_limits(struct rdma_device *device)
{
	int err = ibv_query_device(device->verbs, &device->limits);

	if (err)
		return rdma_verb_failed(device->verbs, "ibv_query_device", err);
	device->iwarp = device->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
	device->lacks_send_with_inv =
		!(device->limits.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS);
	device->max_message = UINT32_MAX;
	for (unsigned int i = 1; i <= device->limits.phys_port_cnt; i++) {
		struct ibv_port_attr port;

		err = ibv_query_port(device->verbs, (uint8_t)i, &port);
		if (err)
			return rdma_verb_failed(device->verbs, "ibv_query_port", err);
		if (port.max_msg_sz > 0)
			device->max_message = MIN(device->max_message, port.max_msg_sz);
	}
	return 0;
}

static int set_up(struct rdma_device *device)
{
	int err = query_limits(device);

	if (err)
		return err;
	if (!device->iwarp) {
		device->pd = RDMA_VERB(ibv_alloc_pd(device->verbs));
		if (!device->pd)
			return rdma_verb_failed(device->verbs, "ibv_alloc_pd", errno);
	}
	device->async =
		rdma_watch(rdma_cm_thread_base(), device->verbs->async_fd, on_async, device);
	if (!device->async)
		return rdma_verb_failed(device->verbs, "watching for events", errno);
	return 0;
}

struct rdma_device *rdma_device_get(struct ibv_context *verbs)
{
	struct rdma_device *device;

	LIST_FOREACH(device, &devices, link) {
		if (device->verbs == verbs) {
			device->refs++;
			return device;
		}
	}
	device = calloc(1, sizeof(*device) + rpc_loop_count() * sizeof(*device->pools));
	if (!device)
		return NULL;
	device->verbs = verbs;
	device->refs = 1;
	LIST_INSERT_HEAD(&devices, device, link);
	rdma_count(&rdma_counters.devices, 1);
	if (set_up(device)) {
		rdma_device_put(device);
		return NULL;
	}
	return device;
}

void rdma_device_put(struct rdma_device *device)
{
	if (--device->refs > 0)
		return;
	LIST_REMOVE(device, link);
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		rpc_bufpool_free(device->pools[i]);
	if (device->async)
		event_free(device->async);
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	free(device);
	rdma_count(&rdma_counters.devices, -1);
}

bool rdma_device_listed(struct ibv_device *const *list, const struct ibv_device *wanted)
{
	while (*list && *list != wanted)
		list++;
	return *list;
}

bool rdma_device_abandon_missing(struct ibv_device *const *present)
{
	struct rdma_device *device;
	bool any = false;

	LIST_FOREACH(device, &devices, link) {
		if (rdma_device_listed(present, device->verbs->device))
			continue;
		if (!device->departed)
			abandon(device, "it is being removed");
		any = device->departed = true;
	}
	return any;
}

struct visitor {
	void (*visit)(const struct xprt_rdma_connection *, void *arg);
	void *arg;
};

static void visit_poller(const struct visitor *visitor, const struct rdma_poller *poller)
{
	const struct rdma_conn *conn;

	LIST_FOREACH(conn, &poller->members, link) {
		struct xprt_rdma_connection facts = {
			.client = conn->peer,
			.device = poller->device->verbs->device->name,
			.fabric = conn->fabric,
			.inline_reply = conn->params.send_limit,
			.remote_invalidation = rdma_conn_invalidates(conn),
			.legacy = conn->params.count_pad,
		};

		if (conn->state == RDMA_OPEN)
			visitor->visit(&facts, visitor->arg);
	}
}

static void visit_devices(void *visitor)
{
	const struct rdma_device *device;
	const struct rdma_poller *poller;

	LIST_FOREACH(device, &devices, link) {
		LIST_FOREACH(poller, &device->pollers, link)
			visit_poller(visitor, poller);
	}
}

void xprt_rdma_each_connection(void (*visit)(const struct xprt_rdma_connection *, void *arg),
			       void *arg)
{
	rdma_cm_thread_call(visit_devices, &(struct visitor){ visit, arg });
}
