/* `rnfsctl ping` over TCP and UDP. */
#include "daemon/rnfsctl/ping_socket.h"

#include <stdlib.h>
#include <unistd.h>

#include "rpc/util/xdr.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

enum {
	UDP_ATTEMPTS = 3,
};

/* A time-out of a blocking socket has other names. */
int ping_socket_error(void)
{
	return errno == EAGAIN || errno == EINPROGRESS ? -ETIMEDOUT : -errno;
}

static int connect_socket(const struct ping *ping, int type)
{
	static const struct timeval timeout = { .tv_sec = PING_TIMEOUT_MS / 1000 };
	int err, fd = socket(ping->server.sa.sa_family, type | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
	    connect(fd, &ping->server.sa, addr_size(&ping->server)) == 0)
		return fd;
	err = ping_socket_error();
	close(fd);
	return err;
}

/* Connecting a datagram socket sends nothing, but finds the route. */
static bool find_route(struct ping *ping)
{
	union net_addr source = { 0 };
	socklen_t size = sizeof(source);
	int fd = connect_socket(ping, SOCK_DGRAM);

	if (fd < 0)
		return ping_step(ping, "route", false, "%s", strerror(-fd));
	getsockname(fd, &source.sa, &size);
	close(fd);
	return ping_step(ping, "route", true, "from %s", addr_host(&source).text);
}

static int send_all(struct ping *ping, struct ping_stream *stream, const void *data, size_t len)
{
	return send(stream->fd, data, len, MSG_NOSIGNAL) < 0 ? ping_socket_error() : 0;
}

static int receive_all(struct ping *ping, struct ping_stream *stream, void *to, size_t len)
{
	ssize_t got = len > 0 ? recv(stream->fd, to, len, MSG_WAITALL) : 0;

	return got < 0 ? ping_socket_error() : (size_t)got < len ? -ECONNRESET : 0;
}

static void *open_socket(struct ping *ping, int type)
{
	static struct ping_stream stream = { -1, send_all, receive_all };
	int fd;

	ping_step(ping, "address", true, "%s", addr_endpoint(&ping->server).text);
	if (!find_route(ping))
		return NULL;
	fd = connect_socket(ping, type);
	if (fd < 0) {
		ping_step(ping, "connect", false, "%s", strerror(-fd));
		return NULL;
	}
	ping_step(ping, "connect", true, type == SOCK_STREAM ? "tcp" : "udp, which needs none");
	stream.fd = fd;
	return &stream;
}

static void *open_tcp(struct ping *ping)
{
	return open_socket(ping, SOCK_STREAM);
}

static void *open_udp(struct ping *ping)
{
	return open_socket(ping, SOCK_DGRAM);
}

static void close_socket(void *connection)
{
	close(((struct ping_stream *)connection)->fd);
}

ssize_t ping_exchange_records(struct ping *ping, void *connection, struct slice call,
			      uint8_t reply[PING_MAX_MESSAGE])
{
	struct ping_stream *stream = connection;
	uint8_t record[XDR_UNIT + PING_MAX_MESSAGE], mark[XDR_UNIT];
	size_t len = 0;
	int err;

	store_be32(record, LAST_FRAGMENT | (uint32_t)call.len);
	memcpy(record + XDR_UNIT, call.data, call.len);
	err = stream->send(ping, stream, record, XDR_UNIT + call.len);
	for (bool last = false; !err && !last;) {
		size_t fragment;

		err = stream->receive(ping, stream, mark, sizeof(mark));
		if (err)
			break;
		last = load_be32(mark) & LAST_FRAGMENT;
		fragment = load_be32(mark) & ~LAST_FRAGMENT;
		if (fragment == 0 || fragment > PING_MAX_MESSAGE - len)
			return -EPROTO;
		err = stream->receive(ping, stream, reply + len, fragment);
		len += fragment;
	}
	return err ?: (ssize_t)len;
}

static ssize_t exchange_udp(struct ping *ping, void *connection, struct slice call,
			    uint8_t reply[PING_MAX_MESSAGE])
{
	int fd = ((struct ping_stream *)connection)->fd;
	ssize_t len = -ETIMEDOUT;

	for (int i = 0; i < UDP_ATTEMPTS && len == -ETIMEDOUT; i++) {
		len = send(fd, call.data, call.len, 0);
		if (len >= 0)
			len = recv(fd, reply, PING_MAX_MESSAGE, 0);
		if (len < 0)
			len = ping_socket_error();
	}
	return len;
}

const struct ping_transport ping_tcp = { "tcp", NFS_PORT, open_tcp, ping_exchange_records,
					 close_socket };
const struct ping_transport ping_udp = { "udp", NFS_PORT, open_udp, exchange_udp, close_socket };
