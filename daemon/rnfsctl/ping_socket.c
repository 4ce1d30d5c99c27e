/* `rnfsctl ping` over TCP and UDP. */
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/rnfsctl/ping.h"
#include "rpc/util/xdr.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

enum {
	NFS_PORT = 2049,
	UDP_ATTEMPTS = 3,
};

/* A time-out of a blocking socket has other names. */
static int socket_error(void)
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
	err = socket_error();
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

static void *open_socket(struct ping *ping, int type)
{
	static int fd;

	ping_step(ping, "address", true, "%s", addr_endpoint(&ping->server).text);
	if (!find_route(ping))
		return NULL;
	fd = connect_socket(ping, type);
	if (fd < 0) {
		ping_step(ping, "connect", false, "%s", strerror(-fd));
		return NULL;
	}
	ping_step(ping, "connect", true, type == SOCK_STREAM ? "tcp" : "udp, which needs none");
	return &fd;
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
	close(*(int *)connection);
}

static int receive_all(int fd, void *to, size_t len)
{
	ssize_t got = len > 0 ? recv(fd, to, len, MSG_WAITALL) : 0;

	return got < 0 ? socket_error() : (size_t)got < len ? -ECONNRESET : 0;
}

static ssize_t exchange_tcp(struct ping *ping, void *connection, struct slice call,
			    uint8_t reply[PING_MAX_MESSAGE])
{
	uint8_t mark[XDR_UNIT];
	struct iovec parts[] = { { mark, sizeof(mark) }, { (void *)call.data, call.len } };
	int fd = *(int *)connection;
	size_t len = 0;

	store_be32(mark, LAST_FRAGMENT | (uint32_t)call.len);
	if (sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, MSG_NOSIGNAL) < 0)
		return socket_error();
	do {
		int err = receive_all(fd, mark, sizeof(mark));
		size_t fragment = load_be32(mark) & ~LAST_FRAGMENT;

		if (!err && (fragment == 0 || fragment > PING_MAX_MESSAGE - len))
			err = -EPROTO;
		if (!err)
			err = receive_all(fd, reply + len, fragment);
		if (err)
			return err;
		len += fragment;
	} while (!(load_be32(mark) & LAST_FRAGMENT));
	return (ssize_t)len;
}

static ssize_t exchange_udp(struct ping *ping, void *connection, struct slice call,
			    uint8_t reply[PING_MAX_MESSAGE])
{
	int fd = *(int *)connection;
	ssize_t len = -ETIMEDOUT;

	for (int i = 0; i < UDP_ATTEMPTS && len == -ETIMEDOUT; i++) {
		len = send(fd, call.data, call.len, 0);
		if (len >= 0)
			len = recv(fd, reply, PING_MAX_MESSAGE, 0);
		if (len < 0)
			len = socket_error();
	}
	return len;
}

const struct ping_transport ping_tcp = { "tcp", NFS_PORT, open_tcp, exchange_tcp, close_socket };
const struct ping_transport ping_udp = { "udp", NFS_PORT, open_udp, exchange_udp, close_socket };
