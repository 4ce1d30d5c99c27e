/* Listening, accepting and closing. The main thread accepts; each connection then joins a loop. */
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/rpc.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"
#include "xprt/socket/listen.h"
#include "xprt/socket/socket.h"
#include "xprt/tcp/tcp.h"

enum {
	ACCEPTS_PER_TURN = 64,
	ACCEPT_PAUSE_MS = 100,
	/* A peer that has vanished is found within five minutes. */
	KEEPALIVE_IDLE_S = 120,
	KEEPALIVE_INTERVAL_S = 20,
	/* What the kernel may queue for a peer beyond its window, outside our budget. */
	MAX_UNSENT = 512 * KiB,
	TRICKLE = 32 * KiB,	/* a second */
	LAST_REPLY_EXTRA_S = 3, /* so that the stall timer, which logs, comes first */
};

void tcp_close(struct tcp_conn *conn, const char *reason)
{
	struct rpc_req *req;

	if (reason)
		log_limited(LOG_NOTICE, "closed the connection from %s: %s",
			    addr_endpoint(&conn->xprt.peer.addr).text, reason);
	if (conn->readable)
		event_free(conn->readable);
	if (conn->writable)
		event_free(conn->writable);
	if (conn->stall_timer)
		event_free(conn->stall_timer);
	close(conn->fd);

	xprt_close(&conn->xprt);
	tcp_input_discard(conn);
	TAILQ_FOREACH_SAFE(req, &conn->output, link)
		rpc_req_free(req);
}

static void tcp_destroy(struct xprt *xprt)
{
	free(container_of(xprt, struct tcp_conn, xprt));
}

static void tcp_hang_up(struct xprt *xprt, const char *reason)
{
	tcp_close(container_of(xprt, struct tcp_conn, xprt), reason);
}

static const struct xprt_ops tcp_ops = {
	.kind = XPRT_TCP,
	.flags = XPRT_CAN_SPLICE,
	.req_size = sizeof(struct tcp_req),
	.max_payload = RPC_MAX_PAYLOAD,
	.send = tcp_send,
	.flush = tcp_flush,
	.resume = tcp_resume,
	.hang_up = tcp_hang_up,
	.destroy = tcp_destroy,
};

void tcp_watch_for_stall(struct tcp_conn *conn)
{
	if (!evtimer_pending(conn->stall_timer, NULL))
		evtimer_add(conn->stall_timer, &(struct timeval){ .tv_sec = 1 });
}

/* While the budget is tight, a peer that sits on part of it gets a second, and may not trickle. */
static void on_stall_timer(evutil_socket_t fd, short events, void *arg)
{
	struct tcp_conn *conn = arg;
	bool in_the_way = xprt_hogs_budget(&conn->xprt);
	const struct rpc_req *req = conn->input.req;
	/* Calls that hold some fragments and wait for room could wait on each other for ever. */
	bool owes_bytes = req && (!conn->paused || (in_the_way && req->call.len > 0));
	bool slow = conn->received < (in_the_way ? TRICKLE : 1);
	bool unread = conn->blocked && !conn->sent;

	conn->stalled_s = unread || (owes_bytes && slow) ? conn->stalled_s + 1 : 0;
	conn->received = 0;
	conn->sent = false;
	if (conn->stalled_s >= (in_the_way ? 1 : rpc_settings.stall_timeout_s)) {
		/* A reset, so that the kernel does not keep megabytes for a peer that takes none.
		 */
		struct linger reset = { .l_onoff = unread };

		setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
		tcp_close(conn, unread ? "it has stopped reading replies"
				       : "it stopped in the middle of a call");
	} else if (conn->blocked || req) {
		tcp_watch_for_stall(conn);
	}
}

static void join_loop(struct rpc_task *task)
{
	struct tcp_conn *conn = container_of(task, struct tcp_conn, join_task);
	struct event_base *base = rpc_loop_base(conn->xprt.loop);

	conn->readable = event_new(base, conn->fd, EV_READ | EV_PERSIST, tcp_on_readable, conn);
	conn->writable = event_new(base, conn->fd, EV_WRITE | EV_PERSIST, tcp_on_writable, conn);
	conn->stall_timer = evtimer_new(base, on_stall_timer, conn);
	if (!conn->readable || !conn->writable || !conn->stall_timer ||
	    event_add(conn->readable, NULL))
		tcp_close(conn, "out of memory");
}

static void admit(int fd, const union net_addr *addr)
{
	struct tcp_conn *conn =
		xprt_connection_allowed(addr) ? alloc_cacheline(sizeof(*conn)) : NULL;
	struct rpc_peer peer = socket_peer(addr);
	struct rpc_loop *loop = rpc_loop_pick();

	if (!conn) {
		close(fd);
		return;
	}
	getsockname(fd, &peer.called.sa, &(socklen_t){ sizeof(peer.called) });
	xprt_init(&conn->xprt, &tcp_ops, loop, rpc_loop_pool(loop), &peer);
	conn->fd = fd;
	TAILQ_INIT(&conn->output);
	rpc_loop_post(loop, &conn->join_task, join_loop);
}

static void resume_accepting(evutil_socket_t fd, short events, void *listener)
{
	event_add(listener, NULL);
}

static void on_connection(evutil_socket_t listen_fd, short events, void *listener)
{
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		union net_addr addr = { .in6 = { 0 } };
		socklen_t len = sizeof(addr);
		int fd = accept4(listen_fd, &addr.sa, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			admit(fd, &addr);
			continue;
		}
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
			log_limited(LOG_WARNING, "cannot accept a connection: %m");
			if (rpc_timer_once(ACCEPT_PAUSE_MS, resume_accepting, listener))
				event_del(listener);
		}
		return;
	}
}

int tcp_listen(const union net_addr *addr)
{
	int fd = socket_bind(addr, SOCK_STREAM), err;
	struct event *listener;

	if (fd < 0)
		return fd;
	/* Accepted sockets inherit these. */
	socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	socket_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT);
	/* For a peer that stops reading once its last reply is with the kernel. */
	socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   (int)(rpc_settings.stall_timeout_s + LAST_REPLY_EXTRA_S) * 1000);
	if (listen(fd, SOMAXCONN)) {
		err = -errno;
		close(fd);
		return err;
	}
	listener = event_new(rpc_service_base(), fd, EV_READ | EV_PERSIST, on_connection,
			     event_self_cbarg());
	return listener && event_add(listener, NULL) == 0 ? 0 : -ENOMEM;
}
