/* Connecting to a program on a client, and the record marking of that connection. */
#include "rpc/client/socket.h"

#include <netinet/tcp.h>
#include <rpc/rpc.h>
#include <unistd.h>

#include "rpc/util/timer.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

struct call_socket {
	int fd;
	bool datagram;
	const struct call_socket_ops *ops;
	void *owner;
	struct event *readable, *connected;

	/* The fragments of a record so far, and after them what has not been looked at yet. */
	size_t record_len, filled;
	uint8_t input[RPC_CALL_MAX + XDR_UNIT];
};

static void drop_input(struct call_socket *sock, size_t offset, size_t len)
{
	sock->filled -= len;
	memmove(sock->input + offset, sock->input + offset + len, sock->filled - offset);
}

/* Delivers each complete record: RFC 5531, section 11. False if one is too long. */
static bool deliver_records(struct call_socket *sock)
{
	while (sock->filled - sock->record_len >= XDR_UNIT) {
		uint32_t mark = load_be32(sock->input + sock->record_len);
		size_t end = sock->record_len + (mark & ~LAST_FRAGMENT);

		if (end > RPC_CALL_MAX)
			return false;
		if (sock->filled < end + XDR_UNIT)
			break;
		drop_input(sock, sock->record_len, XDR_UNIT);
		sock->record_len = end;
		if (mark & LAST_FRAGMENT) {
			sock->ops->received(sock->owner, slice_make(sock->input, end));
			drop_input(sock, 0, end);
			sock->record_len = 0;
		}
	}
	return true;
}

static bool receive(struct call_socket *sock)
{
	ssize_t got =
		recv(sock->fd, sock->input + sock->filled, sizeof(sock->input) - sock->filled, 0);

	if (got < 0)
		return errno == EAGAIN;
	if (sock->datagram) {
		sock->ops->received(sock->owner, slice_make(sock->input, (size_t)got));
		return true;
	}
	sock->filled += (size_t)got;
	return got > 0 && deliver_records(sock);
}

static void on_readable(evutil_socket_t fd, short events, void *arg)
{
	struct call_socket *sock = arg;

	if (!receive(sock))
		sock->ops->failed(sock->owner);
}

static void on_connected(evutil_socket_t fd, short events, void *arg)
{
	struct call_socket *sock = arg;
	int err = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
	if (err || event_add(sock->readable, NULL))
		sock->ops->failed(sock->owner);
	else
		sock->ops->connected(sock->owner);
}

/* Some lock managers insist on a reserved port. A server that may not have one goes without. */
static bool bind_source(int fd, const struct rpc_remote *remote, bool reserved_port)
{
	union net_addr source = remote->source;

	if (source.sa.sa_family == AF_UNSPEC)
		source = (union net_addr){ .in6.sin6_family = remote->addr.sa.sa_family };
	addr_set_port(&source, 0);
	if (reserved_port && bindresvport_sa(fd, &source.sa) == 0)
		return true;
	addr_set_port(&source, 0);
	return bind(fd, &source.sa, addr_size(&source)) == 0;
}

static bool start_connecting(struct call_socket *sock, const struct rpc_remote *remote,
			     bool reserved_port)
{
	struct event_base *base = rpc_service_base();

	if (!sock->datagram)
		setsockopt(sock->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (!bind_source(sock->fd, remote, reserved_port))
		return false;
	if (connect(sock->fd, &remote->addr.sa, addr_size(&remote->addr)) && errno != EINPROGRESS)
		return false;
	sock->readable = event_new(base, sock->fd, EV_READ | EV_PERSIST, on_readable, sock);
	sock->connected = event_new(base, sock->fd, EV_WRITE, on_connected, sock);
	return sock->readable && sock->connected && event_add(sock->connected, NULL) == 0;
}

struct call_socket *call_socket_open(const struct rpc_remote *remote, bool reserved_port,
				     const struct call_socket_ops *ops, void *owner)
{
	int type = (remote->datagram ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC | SOCK_NONBLOCK;
	struct call_socket *sock = malloc(sizeof(*sock));

	if (!sock)
		return NULL;
	*sock = (struct call_socket){
		.fd = socket(remote->addr.sa.sa_family, type, 0),
		.datagram = remote->datagram,
		.ops = ops,
		.owner = owner,
	};
	if (sock->fd >= 0 && start_connecting(sock, remote, reserved_port))
		return sock;
	call_socket_close(sock);
	return NULL;
}

/* Calls are small and few. A peer that has let the socket's buffer fill up counts as dead. */
bool call_socket_send(struct call_socket *sock, struct slice message)
{
	uint8_t mark[XDR_UNIT];
	struct iovec parts[] = {
		{ mark, sock->datagram ? 0 : sizeof(mark) },
		{ (void *)message.data, message.len },
	};
	struct msghdr header = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	store_be32(mark, LAST_FRAGMENT | (uint32_t)message.len);
	return sendmsg(sock->fd, &header, MSG_NOSIGNAL) ==
	       (ssize_t)(parts[0].iov_len + message.len);
}

void call_socket_close(struct call_socket *sock)
{
	if (sock->readable)
		event_free(sock->readable);
	if (sock->connected)
		event_free(sock->connected);
	if (sock->fd >= 0)
		close(sock->fd);
	free(sock);
}
