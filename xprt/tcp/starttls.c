/*
 * The switch to TLS: RFC 9289, 4.1.
 *
 * The probe ends the connection as the core knows it, and whatever else has been read from it is
 * discarded. After the handshake the socket becomes a new connection. So a peer's security never
 * changes, and nothing that began in clear text can count as protected.
 */
#include <fcntl.h>
#include <unistd.h>

#include "rpc/proto/auth.h"
#include "xprt/tcp/private.h"
#include "xprt/tls/handshake.h"

static ssize_t tls_readv(struct stream *stream, const struct iovec *iov, size_t count)
{
	return tls_session_readv(stream->tls, iov, count);
}

static ssize_t tls_writev(struct stream *stream, const struct iovec *iov, size_t count, bool more)
{
	return tls_session_writev(stream->tls, iov, count);
}

static bool tls_has_input(const struct stream *stream)
{
	return tls_session_has_input(stream->tls);
}

static const char *tls_fault(const struct stream *stream)
{
	return tls_session_fault(stream->tls);
}

static void tls_close(struct stream *stream, bool reset)
{
	tls_session_free(stream->tls);
	stream->tls = NULL;
	plain_stream_ops.close(stream, reset);
}

static const struct stream_ops tls_stream_ops = {
	.readv = tls_readv,
	.writev = tls_writev,
	.has_input = tls_has_input,
	.fault = tls_fault,
	.close = tls_close,
};

static void on_established(int fd, struct tls_session *session, void *loop)
{
	tcp_adopt_stream((struct stream){ &tls_stream_ops, fd, session }, loop,
			 tls_session_client(session));
}

static bool accept_probe(int fd, struct slice probe)
{
	uint8_t record[XDR_UNIT + RPC_STARTTLS_SIZE];
	struct xdr_out out = xdr_out_make(record, sizeof(record));

	xdr_put_u32(&out, TCP_LAST_FRAGMENT | RPC_STARTTLS_SIZE);
	rpc_put_starttls(&out, probe);
	return send(fd, record, sizeof(record), MSG_NOSIGNAL) == sizeof(record);
}

bool tcp_offers_tls(const struct tcp_conn *conn)
{
	return conn->xprt.peer.xprtsec == XPRTSEC_NONE && tls_is_offered(&conn->xprt.peer.addr);
}

void tcp_start_tls(struct tcp_conn *conn)
{
	const struct rpc_peer peer = conn->xprt.peer;
	struct rpc_loop *loop = conn->xprt.loop;
	int fd;

	if (xprt_requests(&conn->xprt) > 1) {
		tcp_close(conn, "it asked for TLS while it had calls outstanding");
		return;
	}
	if (!accept_probe(conn->stream.fd, conn->input.req->call)) {
		tcp_close(conn, NULL);
		return;
	}
	fd = fcntl(conn->stream.fd, F_DUPFD_CLOEXEC, 0);
	tcp_close(conn, fd < 0 ? "there is no descriptor to start TLS with" : NULL);
	if (fd >= 0)
		tls_handshake(fd, &peer.addr, on_established, loop);
}
