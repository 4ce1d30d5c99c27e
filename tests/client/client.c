/* Connections, and the matching of replies to calls. Every call is on one of its client's queues.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "tests/client/kerberos.h"
#include "tests/client/transport.h"

enum {
	UDP_RETRANSMIT_MS = 5000,
};

static const struct {
	const char *name;
	const struct transport_ops *ops;
} transports[] = {
	[TRANSPORT_TCP] = { "tcp", &tcp_transport },
	[TRANSPORT_UDP] = { "udp", &udp_transport },
	[TRANSPORT_RDMA] = { "rdma", &verbs_transport },
};

const char *transport_name(enum transport transport)
{
	return transports[transport].name;
}

enum transport transport_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		if (strcmp(name, transports[i].name) == 0)
			return (enum transport)i;
	give_up("\"%s\" is not tcp, udp or rdma", name);
}

in_port_t *sockaddr_port(struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET)
		return &((struct sockaddr_in *)address)->sin_port;
	return &((struct sockaddr_in6 *)address)->sin6_port;
}

static void parse_address(const char *host, uint16_t port, struct sockaddr_storage *address)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;

	expect(getaddrinfo(host, NULL, &hints, &found) == 0, "%s is not an address", host);
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	*sockaddr_port(address) = htons(port);
}

struct client *client_try_open(const struct client_options *options)
{
	struct client *client = must_allocate(sizeof(*client));
	const char *any = strchr(options->address, ':') ? "::" : "0.0.0.0";
	int err;

	client->options = *options;
	client->ops = transports[options->transport].ops;
	client->cred = cred_sys(0, 0);
	must(getrandom(&client->next_xid, sizeof(client->next_xid), 0));
	parse_address(options->address, options->port, &client->server);
	parse_address(options->source ?: any, options->source_port, &client->source);
	TAILQ_INIT(&client->idle);
	TAILQ_INIT(&client->pending);
	TAILQ_INIT(&client->answered);
	TAILQ_INIT(&client->callbacks);
	client->scratch = call_new(client);

	err = client->ops->connect(client);
	if (err) {
		client_close(client);
		errno = -err;
		return NULL;
	}
	return client;
}

struct client *client_open(const struct client_options *options)
{
	struct client *client = client_try_open(options);

	expect(client, "cannot connect to %s port %u over %s: %s", options->address, options->port,
	       transport_name(options->transport), strerror(errno));
	return client;
}

void client_disconnect(struct client *client)
{
	struct call *call;

	if (!client->connection)
		return;
	while ((call = TAILQ_FIRST(&client->pending)))
		call_move(call, &client->idle);
	client->ops->disconnect(client);
	client->connection = NULL;
	client->closed = true;
}

void client_reconnect(struct client *client)
{
	int err;

	client_disconnect(client);
	client->closed = false;
	err = client->ops->connect(client);
	expect(!err, "cannot reconnect: %s", strerror(-err));
}

static void free_calls(struct call_queue *queue)
{
	struct call *call;

	TAILQ_FOREACH_SAFE(call, queue, link)
		call_free(call);
}

void client_close(struct client *client)
{
	if (!client)
		return;
	client_disconnect(client);
	free_calls(&client->idle);
	free_calls(&client->answered);
	free_calls(&client->callbacks);
	free(client);
}

void call_move(struct call *call, struct call_queue *queue)
{
	if (call->queue)
		TAILQ_REMOVE(call->queue, call, link);
	call->queue = queue;
	if (queue)
		TAILQ_INSERT_TAIL(queue, call, link);
}

struct call *client_find(struct client *client, uint32_t xid)
{
	struct call *call;

	TAILQ_FOREACH(call, &client->pending, link)
		if (call->xid == xid)
			break;
	return call;
}

void client_deliver(struct client *client, struct buffer *message)
{
	struct buffer spare;
	struct call *call;
	uint32_t head[2];

	expect(message->len >= sizeof(head), "a message of only %zu bytes", message->len);
	memcpy(head, message->data, sizeof(head));
	if (ntohl(head[1]) == CALL) {
		call = call_new(client);
		call->is_callback = true;
	} else {
		call = client_find(client, ntohl(head[0]));
	}
	if (call) {
		spare = call->in;
		call->in = *message;
		*message = spare;
		call_move(call, call->is_callback ? &client->callbacks : &client->answered);
		call_decode_header(call);
	} else {
		client->strays++;
	}
	message->len = 0;
}

void call_expect(struct call *call)
{
	call->error.re_status = RPC_INPROGRESS;
	call_move(call, &call->client->pending);
}

void call_send(struct call *call)
{
	struct client *client = call->client;

	if (!call->is_callback)
		call_expect(call);
	if (client->closed)
		return;
	if (call->gss.context)
		kerberos_send(call);
	else
		client->ops->send(call);
}

void client_send_raw(struct client *client, const void *data, size_t len)
{
	client->ops->send_raw(client, slice_make(data, len));
}

struct pollfd client_pollfd(const struct client *client)
{
	return client->ops->pollfd(client);
}

void client_step(struct client *client)
{
	client->ops->receive(client);
}

static bool poll_until(struct pollfd fd, int64_t deadline)
{
	int64_t left = deadline - clock_ms();

	return must(TEMP_FAILURE_RETRY(poll(&fd, 1, (int)MAX(left, 0)))) > 0;
}

bool client_flush(struct client *client, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (!client->closed && !client->ops->flush(client)) {
		struct pollfd fd = client_pollfd(client);

		/* A stream waits for room; RDMA waits for credits, which come with replies. */
		if (fd.events & POLLOUT)
			fd.events = POLLOUT;
		if (!timeout_ms || !poll_until(fd, deadline))
			return false;
		if (fd.events == POLLIN)
			client_step(client);
	}
	return !client->closed;
}

/* Moves bytes both ways. False once there is no point in going on. */
static bool pump(struct client *client, int64_t deadline)
{
	if (client->closed)
		return false;
	client->ops->flush(client);
	if (!poll_until(client_pollfd(client), deadline))
		return false;
	client_step(client);
	return true;
}

static struct call *take(struct client *client, struct call_queue *queue)
{
	struct call *call = TAILQ_FIRST(queue);

	if (call)
		call_move(call, &client->idle);
	return call;
}

struct call *client_take(struct client *client)
{
	return take(client, &client->answered);
}

static struct call *await(struct client *client, struct call_queue *queue, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (TAILQ_EMPTY(queue) && pump(client, deadline))
		continue;
	return take(client, queue);
}

struct call *client_receive(struct client *client, int timeout_ms)
{
	return await(client, &client->answered, timeout_ms);
}

struct call *client_receive_callback(struct client *client, int timeout_ms)
{
	return await(client, &client->callbacks, timeout_ms);
}

bool client_await_close(struct client *client, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (pump(client, deadline))
		continue;
	return client->closed;
}

enum clnt_stat call_wait(struct call *call, int timeout_ms)
{
	struct client *client = call->client;
	int64_t deadline = clock_ms() + timeout_ms;

	while (call->error.re_status == RPC_INPROGRESS) {
		if (pump(client, MIN(deadline, clock_ms() + UDP_RETRANSMIT_MS)))
			continue;
		if (client->closed)
			return RPC_CANTRECV;
		if (clock_ms() >= deadline)
			return RPC_TIMEDOUT;
		if (client->options.transport == TRANSPORT_UDP)
			call_send(call);
	}
	call_move(call, &client->idle);
	return call->error.re_status;
}

enum clnt_stat call_try(struct call *call)
{
	call_send(call);
	return call_wait(call, PATIENCE_MS);
}

struct call *call_finish(struct call *call)
{
	enum clnt_stat status = call_wait(call, PATIENCE_MS);

	expect(status == RPC_SUCCESS, "program %u version %u procedure %u: %s", call->program,
	       call->version, call->procedure, clnt_sperrno(status));
	return call;
}

struct call *call_run(struct call *call)
{
	call_send(call);
	return call_finish(call);
}
