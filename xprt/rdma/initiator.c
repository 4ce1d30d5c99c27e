/* See initiator.h. */
#include "xprt/rdma/initiator.h"

#include <poll.h>

enum {
	FIRST_PAUSE_MS = 100,
	/* The kernel reports its own time-outs; ours is for a kernel that does not. */
	EVENT_GRACE_MS = 10000,
};

/*
 * The drivers of iWARP disagree on which field is which. The client issues no more Reads than it
 * takes, so the larger is the server's.
 */
static unsigned int server_read_depth(const struct rdma_cm_id *id,
				      const struct rdma_conn_param *agreed)
{
	if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return MAX(agreed->responder_resources, agreed->initiator_depth);
	return agreed->responder_resources;
}

static int await_event(struct rdma_initiator *initiator, enum rdma_cm_event_type wanted)
{
	struct pollfd fd = { .fd = initiator->id->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;
	int err = 0, ready = poll(&fd, 1, initiator->timeout_ms + EVENT_GRACE_MS);

	if (ready == 0)
		return -EHOSTUNREACH; /* not -ETIMEDOUT: the id has not stepped back */
	if (ready < 0 || rdma_get_cm_event(initiator->id->channel, &event))
		return -errno;

	if (event->event == RDMA_CM_EVENT_REJECTED) {
		err = -ECONNREFUSED;
	} else if (event->event != wanted) {
		err = event->status < 0 ? event->status : -EHOSTUNREACH;
	} else if (wanted == RDMA_CM_EVENT_ESTABLISHED) {
		const struct rdma_conn_param *agreed = &event->param.conn;

		initiator->read_depth = server_read_depth(initiator->id, agreed);
		if (agreed->private_data) {
			initiator->private_len = agreed->private_data_len;
			memcpy(initiator->private_data, agreed->private_data,
			       initiator->private_len);
		}
	}
	rdma_ack_cm_event(event);
	return err;
}

/* Counts an attempt that ended with @err, and pauses if another is worth making. */
static bool try_again(struct rdma_initiator *initiator, int err)
{
	if (++initiator->attempts == RDMA_INITIATOR_ATTEMPTS || err != -ETIMEDOUT)
		return false;
	poll(NULL, 0, FIRST_PAUSE_MS << (initiator->attempts - 1));
	return true;
}

int rdma_initiator_resolve_addr(struct rdma_initiator *initiator, struct sockaddr *source,
				struct sockaddr *server)
{
	int err;

	initiator->attempts = 0;
	do {
		err = rdma_resolve_addr(initiator->id, source, server, initiator->timeout_ms)
			      ? -errno
			      : await_event(initiator, RDMA_CM_EVENT_ADDR_RESOLVED);
	} while (try_again(initiator, err));
	return err;
}

int rdma_initiator_resolve_route(struct rdma_initiator *initiator)
{
	int err;

	initiator->attempts = 0;
	do {
		err = rdma_resolve_route(initiator->id, initiator->timeout_ms)
			      ? -errno
			      : await_event(initiator, RDMA_CM_EVENT_ROUTE_RESOLVED);
	} while (try_again(initiator, err));
	return err;
}

int rdma_initiator_connect(struct rdma_initiator *initiator, struct rdma_conn_param *param)
{
	initiator->attempts = 1;
	initiator->private_len = 0;
	if (rdma_connect(initiator->id, param))
		return -errno;
	return await_event(initiator, RDMA_CM_EVENT_ESTABLISHED);
}
