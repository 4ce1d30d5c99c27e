/*
 * Telling a peer that has stopped from one that is slow.
 *
 * A peer makes progress when it sends bytes of a call or acknowledges bytes of a reply, however few
 * system calls of ours that completes. Time that it spends waiting for our memory is not its fault.
 */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "rpc/util/settings.h"
#include "xprt/tcp/private.h"

enum {
	/* A receiver opens its window in large steps, so a slow one is silent for seconds. */
	SCARCE_PATIENCE_S = 8,

	/* With less than this in that time, a large call would take over a quarter of an hour. */
	SCARCE_LEAST_BYTES = 8 * KiB,
};

void tcp_watch_for_stall(struct tcp_conn *conn)
{
	if (!evtimer_pending(conn->stall.timer, NULL))
		evtimer_add(conn->stall.timer, &(struct timeval){ .tv_sec = 1 });
}

static uint64_t bytes_acknowledged(const struct tcp_conn *conn)
{
	int unacknowledged = 0;

	ioctl(conn->stream.fd, SIOCOUTQ, &unacknowledged);
	return conn->bytes_sent - (uint64_t)unacknowledged;
}

/* Returns for how many seconds the peer has owed bytes, and @total has not risen by @least. */
static unsigned int seconds_stalled(struct tcp_progress *progress, bool owed, uint64_t total,
				    size_t least)
{
	if (!owed || total - progress->total >= least)
		*progress = (struct tcp_progress){ .total = total };
	else
		progress->stalled_s++;
	return progress->stalled_s;
}

void tcp_on_stall_timer(evutil_socket_t fd, short events, void *arg)
{
	struct tcp_conn *conn = arg;
	struct tcp_stall *stall = &conn->stall;
	const struct rpc_req *req = conn->input.req;
	bool scarce = xprt_hogs_budget(&conn->xprt);
	size_t least = scarce ? SCARCE_LEAST_BYTES : 1;
	unsigned int patience = rpc_settings.stall_timeout_s;

	/* Calls that hold some fragments and wait for room could wait on each other for ever. */
	bool owes_call = req && (!conn->paused || (scarce && req->call.len > 0));

	if (scarce)
		patience = MIN(patience, SCARCE_PATIENCE_S);
	if (seconds_stalled(&stall->output, conn->blocked, bytes_acknowledged(conn), least) >=
	    patience)
		tcp_reset(conn, "it has stopped reading replies");
	else if (seconds_stalled(&stall->input, owes_call, conn->bytes_received, least) >= patience)
		tcp_close(conn, "it stopped in the middle of a call");
	else if (conn->blocked || req)
		tcp_watch_for_stall(conn);
}
