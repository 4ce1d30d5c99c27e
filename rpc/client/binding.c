/*
 * Calls on connections of our own. All of this runs on the main thread, whose credentials allow a
 * reserved port, and so needs no mutex.
 *
 * A binding joins the calls for one program on one host to a socket. It asks rpcbind for the port,
 * waits until a socket may be opened, connects, and then sends. Any failure ends the binding and
 * all its calls, so that a dead host costs one time-out and not one for each call.
 */
#include "rpc/client/message.h"
#include "rpc/client/portmap.h"
#include "rpc/client/socket.h"
#include "rpc/proto/wire.h"
#include "rpc/util/log.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	MAX_SOCKETS = 128,
	MAX_IN_FLIGHT = 8, /* on one socket */
	TIMEOUT_MS = 4000,
	LINGER_MS = 2000,
};

struct outgoing_call {
	TAILQ_ENTRY(outgoing_call) link;
	struct rpc_remote remote;
	struct call_message message;
	int64_t deadline; /* once it has been sent */
};

TAILQ_HEAD(call_queue, outgoing_call);

struct binding_key {
	uint8_t addr[16], source[16];
	uint32_t family, scope, port, program, version, datagram;
};

struct binding {
	struct binding_key key;
	struct table_node node;
	struct rpc_remote remote;
	struct call_queue unsent, in_flight;
	unsigned int in_flight_count;
	struct call_socket *sock;
	bool connected, broken;
	struct event *timer; /* ends the binding; set from the moment that it has a socket */
	TAILQ_ENTRY(binding) socket_link;
};

static struct table bindings;
static TAILQ_HEAD(, binding) awaiting_socket = TAILQ_HEAD_INITIALIZER(awaiting_socket);
static unsigned int sockets;

static void call_free(struct outgoing_call *call)
{
	call_message_fini(&call->message);
	free(call);
}

static void call_end(struct outgoing_call *call, enum rpc_outcome outcome)
{
	call_fail(&call->message, outcome);
	call_free(call);
}

static void end_calls(struct call_queue *queue, enum rpc_outcome outcome)
{
	struct outgoing_call *call;

	TAILQ_FOREACH_SAFE(call, queue, link)
		call_end(call, outcome);
}

static void binding_free(struct binding *binding)
{
	if (!TAILQ_EMPTY(&binding->unsent))
		log_debug("cannot reach RPC program %u on %s", binding->key.program,
			  addr_host(&binding->remote.addr).text);
	table_remove(&bindings, &binding->node);
	end_calls(&binding->in_flight, RPC_UNANSWERED);
	end_calls(&binding->unsent, RPC_UNSENT);
	if (binding->sock) {
		call_socket_close(binding->sock);
		sockets--;
	}
	event_free(binding->timer);
	free(binding);
}

static void end_after(struct binding *binding, int64_t ms)
{
	struct timeval delay = timeval_from_ms(MAX(ms, 0));

	evtimer_add(binding->timer, &delay);
}

static void send_first(struct binding *binding)
{
	struct outgoing_call *call = TAILQ_FIRST(&binding->unsent);
	const struct call_message *message = &call->message;

	TAILQ_REMOVE(&binding->unsent, call, link);
	if (!call_is_wanted(message)) {
		call_end(call, RPC_UNSENT);
	} else if (!call_socket_send(binding->sock, slice_make(message->bytes, message->len))) {
		binding->broken = true;
		call_end(call, RPC_UNSENT);
	} else if (message->call.one_way) {
		call_end(call, RPC_UNANSWERED);
	} else {
		call->deadline = clock_ms() + TIMEOUT_MS;
		TAILQ_INSERT_TAIL(&binding->in_flight, call, link);
		binding->in_flight_count++;
	}
}

static void send_calls(struct binding *binding)
{
	while (!binding->broken && !TAILQ_EMPTY(&binding->unsent) &&
	       binding->in_flight_count < MAX_IN_FLIGHT)
		send_first(binding);

	if (binding->broken)
		end_after(binding, 0);
	else if (binding->in_flight_count > 0)
		end_after(binding, TAILQ_FIRST(&binding->in_flight)->deadline - clock_ms());
	else
		end_after(binding, TAILQ_EMPTY(&awaiting_socket) ? LINGER_MS : 0);
}

static void on_connected(void *owner)
{
	struct binding *binding = owner;

	binding->connected = true;
	send_calls(binding);
}

/* Some peers answer one-way calls too. Such replies match nothing, and are dropped. */
static void on_received(void *owner, struct slice message)
{
	struct binding *binding = owner;
	struct xdr_in in = xdr_in_make(message);
	uint32_t xid = xdr_get_u32(&in);
	struct outgoing_call *call;

	TAILQ_FOREACH(call, &binding->in_flight, link) {
		if (call->message.xid == xid)
			break;
	}
	if (!call || xdr_get_u32(&in) != RPC_MSG_REPLY)
		return;
	TAILQ_REMOVE(&binding->in_flight, call, link);
	binding->in_flight_count--;
	call_take_reply(&call->message, &in);
	call_free(call);
	send_calls(binding);
}

static void on_failed(void *owner);

static void open_sockets(void)
{
	static const struct call_socket_ops ops = { on_connected, on_received, on_failed };
	struct binding *binding;

	TAILQ_FOREACH_SAFE(binding, &awaiting_socket, socket_link) {
		if (sockets == MAX_SOCKETS)
			break;
		TAILQ_REMOVE(&awaiting_socket, binding, socket_link);
		binding->sock = call_socket_open(
			&binding->remote, binding->key.program != PORTMAP_PROGRAM, &ops, binding);
		if (binding->sock) {
			sockets++;
			end_after(binding, TIMEOUT_MS);
		} else {
			binding_free(binding);
		}
	}
}

static void on_failed(void *owner)
{
	binding_free(owner);
	open_sockets();
}

static void on_timer(evutil_socket_t fd, short events, void *binding)
{
	on_failed(binding);
}

static void await_socket(struct binding *binding)
{
	TAILQ_INSERT_TAIL(&awaiting_socket, binding, socket_link);
	open_sockets();
}

/* This runs inside the binding to rpcbind, so the next step is left to a turn of its own. */
static void on_port_known(evutil_socket_t fd, short events, void *binding)
{
	await_socket(binding);
}

static void on_portmap_answer(void *context, enum rpc_outcome outcome, struct xdr_in *results)
{
	struct binding *binding = context;
	uint16_t port = results ? portmap_answer(&binding->remote, results) : 0;

	addr_set_port(&binding->remote.addr, port);
	if (!port || !rpc_timer_once(0, on_port_known, binding))
		end_after(binding, 0);
}

static void ask_for_port(struct binding *binding)
{
	uint8_t args[PORTMAP_QUERY_MAX];
	struct rpc_remote rpcbind = binding->remote;
	struct rpc_call query =
		portmap_query(&rpcbind, binding->key.program, binding->key.version, args);

	addr_set_port(&rpcbind.addr, PORTMAP_PORT);
	query.done = on_portmap_answer;
	query.context = binding;
	if (rpc_call_out(&rpcbind, &query))
		binding_free(binding);
}

static struct binding_key key_for(const struct outgoing_call *call)
{
	const union net_addr *to = &call->remote.addr;
	struct slice addr = addr_bytes(to), source = addr_bytes(&call->remote.source);
	struct binding_key key = {
		.family = to->sa.sa_family,
		.scope = to->sa.sa_family == AF_INET6 ? to->in6.sin6_scope_id : 0,
		.port = addr_port(to),
		.program = call->message.call.program,
		.version = call->message.call.version,
		.datagram = call->remote.datagram,
	};

	memcpy(key.addr, addr.data, addr.len);
	if (call->remote.source.sa.sa_family != AF_UNSPEC)
		memcpy(key.source, source.data, source.len);
	return key;
}

static struct binding *binding_new(const struct binding_key *key, const struct rpc_remote *remote)
{
	struct binding *binding = malloc(sizeof(*binding));

	if (!binding)
		return NULL;
	*binding = (struct binding){
		.key = *key,
		.remote = *remote,
		.unsent = TAILQ_HEAD_INITIALIZER(binding->unsent),
		.in_flight = TAILQ_HEAD_INITIALIZER(binding->in_flight),
		.timer = evtimer_new(rpc_service_base(), on_timer, binding),
	};
	if (binding->timer && table_add(&bindings, &binding->node, TABLE_KEY(binding->key)))
		return binding;
	if (binding->timer)
		event_free(binding->timer);
	free(binding);
	return NULL;
}

static void enqueue(evutil_socket_t fd, short events, void *arg)
{
	struct outgoing_call *call = arg;
	struct binding_key key = key_for(call);
	struct binding *found =
		container_or_null(table_find(&bindings, TABLE_KEY(key)), struct binding, node);
	struct binding *binding = found ?: binding_new(&key, &call->remote);

	if (!binding) {
		call_end(call, RPC_UNSENT);
		return;
	}
	TAILQ_INSERT_TAIL(&binding->unsent, call, link);
	if (binding->connected)
		send_calls(binding);
	else if (!found && key.port)
		await_socket(binding);
	else if (!found)
		ask_for_port(binding);
}

int rpc_call_out(const struct rpc_remote *remote, const struct rpc_call *call)
{
	struct outgoing_call *outgoing = malloc(sizeof(*outgoing));
	int err = outgoing ? call_message_init(&outgoing->message, call) : -ENOMEM;

	if (err) {
		free(outgoing);
		return err;
	}
	outgoing->remote = *remote;
	if (rpc_timer_once(0, enqueue, outgoing))
		return 0;
	call_free(outgoing);
	return -ENOMEM;
}
