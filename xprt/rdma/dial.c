/* See dial.h. */
#include "xprt/rdma/dial.h"

#include <poll.h>

enum {
	FIRST_PAUSE_MS = 100,
	/* The kernel reports its own time-outs; ours is for a kernel that does not. */
	EVENT_GRACE_MS = 10000,
};

static int await_event(struct rdma_dial *dial, enum rdma_cm_event_type wanted)
{
	struct pollfd fd = { .fd = dial->id->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;
	int err = 0, ready = poll(&fd, 1, dial->timeout_ms + EVENT_GRACE_MS);

	if (ready == 0)
		return -EHOSTUNREACH; /* not -ETIMEDOUT: the id has not stepped back */
	if (ready < 0 || rdma_get_cm_event(dial->id->channel, &event))
		return -errno;

	if (event->event == RDMA_CM_EVENT_REJECTED) {
		err = -ECONNREFUSED;
	} else if (event->event != wanted) {
		err = event->status < 0 ? event->status : -EHOSTUNREACH;
	} else if (wanted == RDMA_CM_EVENT_ESTABLISHED) {
		const struct rdma_conn_param *agreed = &event->param.conn;

		dial->read_depth = agreed->responder_resources;
		if (agreed->private_data) {
			dial->private_len = agreed->private_data_len;
			memcpy(dial->private_data, agreed->private_data, dial->private_len);
		}
	}
	rdma_ack_cm_event(event);
	return err;
}

/* Counts an attempt that ended with @err, and pauses if another is worth making. */
static bool try_again(struct rdma_dial *dial, int err)
{
	if (++dial->attempts == RDMA_DIAL_ATTEMPTS || err != -ETIMEDOUT)
		return false;
	poll(NULL, 0, FIRST_PAUSE_MS << (dial->attempts - 1));
	return true;
}

int rdma_dial_address(struct rdma_dial *dial, struct sockaddr *source, struct sockaddr *server)
{
	int err;

	dial->attempts = 0;
	do {
		err = rdma_resolve_addr(dial->id, source, server, dial->timeout_ms)
			      ? -errno
			      : await_event(dial, RDMA_CM_EVENT_ADDR_RESOLVED);
	} while (try_again(dial, err));
	return err;
}

int rdma_dial_route(struct rdma_dial *dial)
{
	int err;

	dial->attempts = 0;
	do {
		err = rdma_resolve_route(dial->id, dial->timeout_ms)
			      ? -errno
			      : await_event(dial, RDMA_CM_EVENT_ROUTE_RESOLVED);
	} while (try_again(dial, err));
	return err;
}

int rdma_dial_connect(struct rdma_dial *dial, struct rdma_conn_param *param)
{
	dial->attempts = 1;
	dial->private_len = 0;
	if (rdma_connect(dial->id, param))
		return -errno;
	return await_event(dial, RDMA_CM_EVENT_ESTABLISHED);
}
