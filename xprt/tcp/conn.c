/* A connection's life, from the main thread's adopting it to its end on its loop. */
#include <netinet/tcp.h>
#include <unistd.h>

#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"
#include "xprt/socket/socket.h"
#include "xprt/tcp/private.h"

enum {
	/* A peer that has vanished is found within five minutes. */
	KEEPALIVE_IDLE_S = 120,
	KEEPALIVE_INTERVAL_S = 20,
	/* What the kernel may queue for a peer beyond its window, outside our budget. */
	MAX_UNSENT = 512 * KiB,
	LAST_REPLY_EXTRA_S = 3, /* so that the stall timer, which logs, comes first */
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static LIST_HEAD(, tcp_conn) connections; /* changed under the mutex */

void tcp_each_connection(void (*visit)(struct tcp_conn *conn, void *arg), void *arg)
{
	struct tcp_conn *next;

	/* A handshake may yet add one, but only at the head. */
	mutex_lock(&mutex);
	next = LIST_FIRST(&connections);
	mutex_unlock(&mutex);
	for (struct tcp_conn *conn; (conn = next);) {
		next = LIST_NEXT(conn, link);
		visit(conn, arg);
	}
}

static void end_connection(struct tcp_conn *conn, const char *reason, bool reset)
{
	struct rpc_req *req;

	if (!reason && conn->stream.ops->fault)
		reason = conn->stream.ops->fault(&conn->stream);
	if (reason)
		log_limited(LOG_NOTICE, "closed the connection from %s: %s",
			    addr_endpoint(&conn->xprt.peer.addr).text, reason);
	if (conn->readable)
		event_free(conn->readable);
	if (conn->writable)
		event_free(conn->writable);
	if (conn->read_again)
		event_free(conn->read_again);
	if (conn->stall.timer)
		event_free(conn->stall.timer);
	conn->stream.ops->close(&conn->stream, reset);

	mutex_lock(&mutex);
	LIST_REMOVE(conn, link);
	mutex_unlock(&mutex);
	xprt_close(&conn->xprt);
	tcp_input_discard(conn);
	TAILQ_FOREACH_SAFE(req, &conn->output, link)
		rpc_req_free(req);
}

void tcp_close(struct tcp_conn *conn, const char *reason)
{
	end_connection(conn, reason, false);
}

void tcp_reset(struct tcp_conn *conn, const char *reason)
{
	end_connection(conn, reason, true);
}

static void tcp_destroy(struct xprt *xprt)
{
	free((char *)xprt->peer.certificate);
	free(container_of(xprt, struct tcp_conn, xprt));
}

static void tcp_hang_up(struct xprt *xprt, const char *reason)
{
	tcp_close(container_of(xprt, struct tcp_conn, xprt), reason);
}

const struct xprt_ops tcp_ops = {
	.kind = XPRT_TCP,
	.req_size = sizeof(struct tcp_req),
	.max_payload = RPC_MAX_PAYLOAD,
	.listen = tcp_listen,
	.adopt = tcp_adopt,
	.stop = tcp_stop,
	.send = tcp_send,
	.flush = tcp_flush,
	.resume = tcp_resume,
	.hang_up = tcp_hang_up,
	.release = tcp_release,
	.destroy = tcp_destroy,
};

static void join_loop(struct rpc_task *task)
{
	struct tcp_conn *conn = container_of(task, struct tcp_conn, join_task);
	struct event_base *base = rpc_loop_base(conn->xprt.loop);

	conn->readable =
		event_new(base, conn->stream.fd, EV_READ | EV_PERSIST, tcp_on_readable, conn);
	conn->writable =
		event_new(base, conn->stream.fd, EV_WRITE | EV_PERSIST, tcp_on_writable, conn);
	conn->stall.timer = evtimer_new(base, tcp_on_stall_timer, conn);
	if (conn->stream.ops->has_input)
		conn->read_again = evtimer_new(base, tcp_on_readable, conn);
	if (!conn->readable || !conn->writable || !conn->stall.timer ||
	    (conn->stream.ops->has_input && !conn->read_again) || event_add(conn->readable, NULL))
		tcp_close(conn, "out of memory");
}

static void tune_socket(int fd)
{
	socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	socket_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	socket_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MAX_UNSENT);
	/* For a peer that stops reading once its last reply is with the kernel. */
	socket_set(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
		   (int)(rpc_settings.stall_timeout_s + LAST_REPLY_EXTRA_S) * 1000);
}

static int identify_peer(int fd, struct rpc_peer *peer)
{
	union net_addr addr = { .in6 = { 0 } };

	if (getpeername(fd, &addr.sa, &(socklen_t){ sizeof(addr) }))
		return -errno;
	*peer = socket_peer(&addr);
	getsockname(fd, &addr.sa, &(socklen_t){ sizeof(addr) });
	peer->called = addr_from(&addr.sa);
	return xprt_connection_allowed(&peer->addr) ? 0 : -ECONNREFUSED;
}

static struct tcp_conn *conn_new(struct stream stream, struct rpc_loop *loop,
				 const struct rpc_peer *peer)
{
	struct tcp_conn *conn = alloc_cacheline(sizeof(*conn));

	if (!conn)
		return NULL;
	xprt_init(&conn->xprt, &tcp_ops, loop, rpc_loop_pool(loop), peer);
	conn->stream = stream;
	conn->xprt.can_splice = conn->stream.ops->splice != NULL;
	TAILQ_INIT(&conn->output);
	mutex_lock(&mutex);
	LIST_INSERT_HEAD(&connections, conn, link);
	mutex_unlock(&mutex);
	rpc_loop_post(loop, &conn->join_task, join_loop);
	return conn;
}

struct tcp_conn *tcp_conn_new(int fd, const struct rpc_peer *peer)
{
	return conn_new(plain_stream(fd), rpc_loop_pick(), peer);
}

int tcp_adopt_stream(struct stream stream, struct rpc_loop *loop, char *certificate)
{
	struct rpc_peer peer;
	int err = identify_peer(stream.fd, &peer);

	if (stream.tls)
		peer.xprtsec = certificate ? XPRTSEC_MTLS : XPRTSEC_TLS;
	peer.certificate = certificate;
	if (!err && conn_new(stream, loop, &peer))
		return 0;
	stream.ops->close(&stream, false);
	free(certificate);
	return err ?: -ENOMEM;
}

int tcp_adopt_connection(int fd)
{
	tune_socket(fd);
	return tcp_adopt_stream(plain_stream(fd), rpc_loop_pick(), NULL);
}
