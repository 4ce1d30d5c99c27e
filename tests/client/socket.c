/* The test client's TCP and UDP transports. */
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/client/tls.h"
#include "tests/client/transport.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

enum {
	FIRST_RESERVED_PORT = 200,
	STAGE_SIZE = 128 * 1024, /* also more than any datagram */
	LARGE = 32 * 1024,	 /* a record worth a system call of its own, to save a copy */
	PEEK = 256,		 /* read this little where a large record is likely to start */
	RECORD_MAX = 16 << 20,
	UDP_RECEIVE_BUFFER = 32 << 20,
};

struct connection {
	int fd;
	SSL *ssl; /* or NULL */
	struct buffer out;
	size_t flushed; /* of out */

	struct buffer record; /* being assembled */
	uint32_t mark;
	size_t mark_len, fragment_left; /* reading the mark while fragment_left is 0 */
	bool large;			/* the latest fragment */
	uint8_t stage[STAGE_SIZE];
};

static int bind_source(int fd, const struct client *client)
{
	static atomic_uint turn;
	const unsigned int ports = IPPORT_RESERVED - FIRST_RESERVED_PORT;
	struct sockaddr_storage source = client->source;
	bool search = !client->options.unreserved && !client->options.source_port;

	for (unsigned int tries = search ? ports : 1; tries; tries--) {
		if (search)
			*sockaddr_port(&source) = htons(FIRST_RESERVED_PORT + turn++ % ports);
		if (bind(fd, (struct sockaddr *)&source, sizeof(source)) == 0)
			return 0;
	}
	return -errno;
}

static int open_socket(struct client *client, int type)
{
	struct connection *conn = must_allocate(sizeof(*conn));

	client->connection = conn;
	conn->fd = must(socket(client->server.ss_family, type | SOCK_CLOEXEC, 0));
	return conn->fd;
}

static void set_option(int fd, int level, int name, int value)
{
	must(setsockopt(fd, level, name, &value, sizeof(value)));
}

static void socket_disconnect(struct client *client)
{
	struct connection *conn = client->connection;

	SSL_free(conn->ssl);
	close(conn->fd);
	free(conn->out.data);
	free(conn->record.data);
	free(conn);
}

static struct pollfd socket_pollfd(const struct client *client)
{
	const struct connection *conn = client->connection;

	return (struct pollfd){ .fd = conn->fd, .events = POLLIN | (conn->out.len ? POLLOUT : 0) };
}

static int tcp_connect(struct client *client)
{
	/* Closing with a reset leaves no TIME_WAIT to use up the reserved ports. */
	const struct linger reset = { .l_onoff = 1 };
	int fd = open_socket(client, SOCK_STREAM);
	int err = bind_source(fd, client);
	struct connection *conn = client->connection;

	must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)));
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (client->options.receive_buffer)
		set_option(fd, SOL_SOCKET, SO_RCVBUF, client->options.receive_buffer);
	if (!err && connect(fd, (struct sockaddr *)&client->server, sizeof(client->server)) < 0)
		err = -errno;
	if (err || !client->options.certificates)
		return err;
	conn->ssl = client_tls_open(fd, &client->options);
	return conn->ssl ? 0 : -EPROTO;
}

/* A broken connection swallows everything; receiving will find out, after any last reply. */
static size_t tcp_write(struct connection *conn, const void *data, size_t len)
{
	ssize_t sent = conn->ssl ? client_tls_send(conn->ssl, data, len)
				 : send(conn->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0)
		return errno == EAGAIN ? 0 : len;
	return sent;
}

static bool tcp_flush(struct client *client)
{
	struct connection *conn = client->connection;
	struct buffer *out = &conn->out;

	if (!out->len)
		return true;
	conn->flushed += tcp_write(conn, out->data + conn->flushed, out->len - conn->flushed);
	if (conn->flushed > out->len / 2) {
		out->len -= conn->flushed;
		memmove(out->data, out->data + conn->flushed, out->len);
		conn->flushed = 0;
	}
	return !out->len;
}

static void tcp_send_raw(struct client *client, struct slice bytes)
{
	struct connection *conn = client->connection;
	size_t sent = 0;

	if (bytes.len >= LARGE && tcp_flush(client))
		sent = tcp_write(conn, bytes.data, bytes.len);
	buffer_append(&conn->out, bytes.data + sent, bytes.len - sent);
}

static void tcp_send(struct call *call)
{
	uint32_t mark = htonl(LAST_FRAGMENT | call->out.len);

	tcp_send_raw(call->client, slice_make(&mark, sizeof(mark)));
	tcp_send_raw(call->client, slice_make(call->out.data, call->out.len));
}

/* Accounts for @len more bytes of the fragment, which are in conn->record already. */
static void tcp_advance(struct client *client, size_t len)
{
	struct connection *conn = client->connection;

	conn->fragment_left -= len;
	if (!conn->fragment_left && (ntohl(conn->mark) & LAST_FRAGMENT))
		client_deliver(client, &conn->record);
}

static void tcp_consume(struct client *client, const uint8_t *data, size_t len)
{
	struct connection *conn = client->connection;

	for (size_t n; len; data += n, len -= n) {
		if (conn->fragment_left) {
			n = MIN(len, conn->fragment_left);
			buffer_append(&conn->record, data, n);
			tcp_advance(client, n);
			continue;
		}
		n = MIN(len, sizeof(conn->mark) - conn->mark_len);
		memcpy((uint8_t *)&conn->mark + conn->mark_len, data, n);
		conn->mark_len = (conn->mark_len + n) % sizeof(conn->mark);
		if (conn->mark_len)
			continue;
		conn->fragment_left = ntohl(conn->mark) & ~LAST_FRAGMENT;
		conn->large = conn->fragment_left >= LARGE;
		expect(conn->fragment_left <= RECORD_MAX, "record mark %#x", ntohl(conn->mark));
		tcp_advance(client, 0);
	}
}

static void tcp_receive(struct client *client)
{
	struct connection *conn = client->connection;
	size_t direct = conn->large && !conn->ssl ? conn->fragment_left : 0;
	struct iovec parts[] = {
		{ buffer_reserve(&conn->record, direct), direct },
		{ conn->stage, conn->large ? PEEK : sizeof(conn->stage) },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	ssize_t got = conn->ssl ? client_tls_recv(conn->ssl, conn->stage, sizeof(conn->stage))
				: recvmsg(conn->fd, &message, MSG_DONTWAIT);

	if (got <= 0) {
		client->closed = got == 0 || errno != EAGAIN;
		return;
	}
	direct = MIN(direct, (size_t)got);
	if (direct) {
		conn->record.len += direct;
		tcp_advance(client, direct);
	}
	tcp_consume(client, conn->stage, got - direct);
}

const struct transport_ops tcp_transport = {
	.connect = tcp_connect,
	.disconnect = socket_disconnect,
	.send = tcp_send,
	.send_raw = tcp_send_raw,
	.flush = tcp_flush,
	.receive = tcp_receive,
	.pollfd = socket_pollfd,
};

/* The socket stays unconnected, so that a reply from the wrong address is seen and not lost. */
static int udp_connect(struct client *client)
{
	int fd = open_socket(client, SOCK_DGRAM);

	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, UDP_RECEIVE_BUFFER);
	return bind_source(fd, client);
}

static void udp_send_raw(struct client *client, struct slice bytes)
{
	const struct connection *conn = client->connection;

	must(sendto(conn->fd, bytes.data, bytes.len, 0, (struct sockaddr *)&client->server,
		    sizeof(client->server)));
}

static void udp_send(struct call *call)
{
	udp_send_raw(call->client, slice_make(call->out.data, call->out.len));
}

static bool udp_flush(struct client *client)
{
	return true;
}

static void udp_receive(struct client *client)
{
	struct connection *conn = client->connection;

	for (;;) {
		struct sockaddr_storage from;
		socklen_t from_len = sizeof(from);
		ssize_t got = recvfrom(conn->fd, conn->stage, sizeof(conn->stage), MSG_DONTWAIT,
				       (struct sockaddr *)&from, &from_len);

		if (got < 0)
			return;
		expect(memcmp(&from, &client->server, from_len) == 0,
		       "a reply did not come from the address that was called");
		buffer_append(&conn->record, conn->stage, got);
		client_deliver(client, &conn->record);
	}
}

const struct transport_ops udp_transport = {
	.connect = udp_connect,
	.disconnect = socket_disconnect,
	.send = udp_send,
	.send_raw = udp_send_raw,
	.flush = udp_flush,
	.receive = udp_receive,
	.pollfd = socket_pollfd,
};
