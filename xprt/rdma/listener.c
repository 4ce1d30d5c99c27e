/*
 * Listeners, the connection manager's events, and the decision on each connection request.
 *
 * All but xprt_rdma_*() runs on the CM thread. A listener lacks an id while there is no device for
 * its address, and the CM thread keeps trying to give it one.
 *
 * The kernel refuses to listen on every device if any one cannot, as when an iWARP adapter's TCP
 * port is taken. Such a listener is split: each local address that works gets one of its own.
 */
#include <stdlib.h>

#include "rpc/util/log.h"
#include "xprt/rdma/addresses.h"
#include "xprt/rdma/cm_thread.h"
#include "xprt/rdma/conn.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/rdma.h"

enum {
	BACKLOG = 1024, /* the kernel's default limit */
	RESCAN_INTERVAL_S = 1,
};

struct listener {
	union net_addr addr;
	bool local_only; /* it was asked for on loopback */
	bool split;
	struct rdma_cm_id *id;
	LIST_ENTRY(listener) link;
};

static struct {
	atomic_uint fabrics;
	_Atomic enum rdma_legacy legacy;
	atomic_bool remote_invalidation;
} settings = { .fabrics = RDMA_ALL_FABRICS, .remote_invalidation = true };
static LIST_HEAD(, listener) listeners;
static struct rdma_event_channel *channel;
static struct event *channel_event, *rescan_timer;

static struct rpcrdma_params agree_params(const struct listener *listener,
					  const struct rdma_conn_param *param)
{
	enum rdma_legacy legacy = settings.legacy;
	struct rpcrdma_private peer;
	bool negotiated = rpcrdma_parse_private(
		slice_make(param->private_data, param->private_data ? param->private_data_len : 0),
		&peer);

	return (struct rpcrdma_params){
		.send_limit = MIN(peer.receive_size, RPCRDMA_MAX_INLINE),
		.negotiated = negotiated,
		.count_pad =
			legacy == RDMA_LEGACY_AUTO ? !negotiated : legacy == RDMA_LEGACY_ALWAYS,
		.invalidate = peer.remote_invalidation && settings.remote_invalidation,
	};
}

/* Returns the reason for refusing, or NULL. */
static const char *admit(const struct listener *listener, struct rdma_cm_id *id,
			 struct rdma_conn_request *request)
{
	union net_addr local = addr_from(rdma_get_local_addr(id));
	int fabric;

	if (listener->local_only && !rdma_addr_is_loopback(&request->peer) &&
	    !slice_equal(addr_bytes(&local), addr_bytes(&request->peer)))
		return "the listener is for this machine only";
	if (request->read_depth == 0)
		return "it allows no RDMA Read";
	if (!xprt_connection_allowed(&request->peer))
		return "max_connections is reached";

	fabric = rdma_fabric_of(id);
	if (fabric < 0) {
		rdma_verb_failed(id->verbs, "finding out the fabric", -fabric);
		return "its fabric is unknown";
	}
	request->fabric = fabric;
	if (!(settings.fabrics & 1U << fabric)) {
		log_limited(LOG_WARNING, "rdma: %s is not among rdma_fabrics",
			    rdma_fabric_name(fabric));
		return "its fabric is not allowed";
	}
	return rdma_conn_open(id, request) ? "its queues could not be set up" : NULL;
}

static void handle_request(struct rdma_cm_event *event)
{
	const struct listener *listener = event->listen_id->context;
	struct rdma_cm_id *id = event->id;
	struct rdma_conn_request request = {
		.peer = addr_from(rdma_get_peer_addr(id)),
		.params = agree_params(listener, &event->param.conn),
		.read_depth = event->param.conn.initiator_depth,
	};
	const char *refusal;

	rdma_ack_cm_event(event);
	rdma_device_opened(id->verbs);
	refusal = admit(listener, id, &request);
	if (!refusal)
		return;
	log_limited(LOG_WARNING, "rdma: refused %s: %s", addr_endpoint(&request.peer).text,
		    refusal);
	rdma_count(&rdma_counters.refused, 1);
	rdma_reject(id, NULL, 0);
	rdma_destroy_id(id);
}

static struct listener *listener_of(const struct rdma_cm_id *id)
{
	struct listener *listener;

	LIST_FOREACH(listener, &listeners, link) {
		if (listener->id == id)
			break;
	}
	return listener;
}

static void handle_change(struct rdma_cm_event *event)
{
	enum rdma_cm_event_type type = event->event;
	struct rdma_cm_id *id = event->id;
	struct listener *listener = listener_of(id);

	rdma_ack_cm_event(event);
	if (type == RDMA_CM_EVENT_ESTABLISHED || type == RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return;
	if (!listener) {
		if (type != RDMA_CM_EVENT_DISCONNECTED)
			log_limited(LOG_WARNING, "rdma: %s: %s",
				    addr_endpoint(&((struct rdma_conn *)id->context)->peer).text,
				    rdma_event_str(type));
		rdma_conn_hang_up(id->context);
		return;
	}
	log_warn("rdma: %s: %s; will listen again when possible",
		 addr_endpoint(&listener->addr).text, rdma_event_str(type));
	rdma_destroy_id(id);
	listener->id = NULL;
}

/* One event at a time, so that a storm of requests takes turns with the steps that finish them. */
static void on_event(evutil_socket_t fd, short what, void *arg)
{
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(channel, &event))
		return;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		handle_request(event);
	else
		handle_change(event);
}

static int open_channel(void)
{
	if (!channel)
		channel = rdma_create_event_channel();
	if (!channel)
		return errno == ENOENT ? -ENODEV : -errno;
	if (!channel_event)
		channel_event = rdma_watch(rdma_cm_thread_base(), channel->fd, on_event, NULL);
	return channel_event ? 0 : -ENOMEM;
}

/* Returns -ENODEV if no device has @addr. */
static int bind_id(union net_addr *addr, struct listener *listener, struct rdma_cm_id **id)
{
	int one_family = 1, err = open_channel();

	if (err)
		return err;
	if (rdma_create_id(channel, id, listener, RDMA_PS_TCP))
		return -errno;
	if (rdma_set_option(*id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_family,
			    sizeof(one_family)) ||
	    rdma_bind_addr(*id, &addr->sa)) {
		err = errno == EADDRNOTAVAIL ? -ENODEV : -errno;
		rdma_destroy_id(*id);
		return err;
	}
	rdma_device_opened((*id)->verbs);
	return 0;
}

/* On success the listener has an id, or is split. */
static int open_listener(struct listener *listener)
{
	struct rdma_cm_id *id;
	int err = bind_id(&listener->addr, listener, &id);

	if (err)
		return err;
	if (rdma_listen(id, BACKLOG) == 0) {
		listener->id = id;
		return 0;
	}
	err = errno == EADDRNOTAVAIL ? -ENODEV : -errno;
	rdma_destroy_id(id);
	if (!rdma_addr_is_wildcard(&listener->addr))
		return err;
	log_warn("rdma: %s: a device cannot listen: %s; listening on each address that can",
		 addr_endpoint(&listener->addr).text, strerror(-err));
	listener->split = true;
	return 0;
}

static bool has_listener(const union net_addr *addr)
{
	const struct listener *listener;

	LIST_FOREACH(listener, &listeners, link) {
		if (addr_port(&listener->addr) == addr_port(addr) &&
		    slice_equal(addr_bytes(&listener->addr), addr_bytes(addr)))
			return true;
	}
	return false;
}

static void open_part(union net_addr addr, void *arg)
{
	const struct listener *whole = arg;
	struct listener *part;

	addr_set_port(&addr, addr_port(&whole->addr));
	if (has_listener(&addr))
		return;
	part = malloc(sizeof(*part));
	if (!part)
		return;
	*part = (struct listener){ .addr = addr, .local_only = whole->local_only };
	if (open_listener(part)) {
		free(part);
		return;
	}
	LIST_INSERT_HEAD(&listeners, part, link);
	log_info("rdma: now listening on %s", addr_endpoint(&addr).text);
}

static void open_parts(struct listener *whole)
{
	rdma_each_local_addr(whole->addr.sa.sa_family, open_part, whole);
}

static void on_rescan(evutil_socket_t fd, short what, void *arg)
{
	struct listener *listener;

	rdma_device_rescan();
	LIST_FOREACH(listener, &listeners, link) {
		if (listener->split)
			open_parts(listener);
		else if (!listener->id && open_listener(listener) == 0 && listener->id)
			log_info("rdma: now listening on %s", addr_endpoint(&listener->addr).text);
	}
}

static int add_listener(const union net_addr *addr)
{
	static const struct timeval interval = { .tv_sec = RESCAN_INTERVAL_S };
	struct listener *listener;
	int err;

	if (!rescan_timer)
		rescan_timer = event_new(rdma_cm_thread_base(), -1, EV_PERSIST, on_rescan, NULL);
	if (!rescan_timer || event_add(rescan_timer, &interval))
		return -ENOMEM;
	listener = malloc(sizeof(*listener));
	if (!listener)
		return -ENOMEM;
	*listener = (struct listener){ .addr = *addr, .local_only = rdma_addr_is_loopback(addr) };
	err = open_listener(listener);
	if (err && err != -ENODEV)
		free(listener);
	else
		LIST_INSERT_HEAD(&listeners, listener, link);
	if (!err && listener->split)
		open_parts(listener);
	return err;
}

struct listen_args {
	const union net_addr *addr;
	int result;
};

static void run_listen(void *arg)
{
	struct listen_args *args = arg;

	args->result = add_listener(args->addr);
}

int rdma_listeners_add(const union net_addr *addr)
{
	struct listen_args args = { addr, rdma_cm_thread_start() };

	if (args.result == 0)
		rdma_cm_thread_call(run_listen, &args);
	return args.result;
}

static void close_listeners(void *arg)
{
	struct listener *listener;

	event_del(rescan_timer);
	LIST_FOREACH(listener, &listeners, link) {
		if (listener->id)
			rdma_destroy_id(listener->id);
		listener->id = NULL;
	}
}

void rdma_listeners_close(void)
{
	if (rescan_timer)
		rdma_cm_thread_call(close_listeners, NULL);
}

struct address_search {
	int family;
	union net_addr *addr;
	bool found;
};

/* Binding an id tells whether an address has a device. A link-local one would need a scope. */
static void try_address(union net_addr addr, void *arg)
{
	struct address_search *search = arg;
	struct rdma_cm_id *id;

	if (search->found || (addr.sa.sa_family == AF_INET6 && addr.in6.sin6_scope_id) ||
	    bind_id(&addr, NULL, &id))
		return;
	search->found = id->verbs;
	*search->addr = addr;
	rdma_destroy_id(id);
}

static void run_address_search(void *arg)
{
	struct address_search *search = arg;

	rdma_each_local_addr(search->family, try_address, search);
}

bool xprt_rdma_device_address(int family, union net_addr *addr)
{
	struct address_search search = { .family = family, .addr = addr };

	rdma_cm_thread_call(run_address_search, &search);
	return search.found;
}

static const char *const legacy_names[] = {
	[RDMA_LEGACY_AUTO] = "auto",
	[RDMA_LEGACY_ALWAYS] = "always",
	[RDMA_LEGACY_NEVER] = "never",
};

const char *rdma_legacy_name(enum rdma_legacy legacy)
{
	return legacy_names[legacy];
}

bool rdma_legacy_parse(const char *text, enum rdma_legacy *legacy)
{
	for (*legacy = 0; *legacy < ARRAY_SIZE(legacy_names); ++*legacy) {
		if (strcmp(text, legacy_names[*legacy]) == 0)
			return true;
	}
	return false;
}

void xprt_rdma_configure(const struct xprt_rdma_settings *fresh)
{
	settings.fabrics = fresh->fabrics;
	settings.legacy = fresh->legacy;
	settings.remote_invalidation = fresh->remote_invalidation;
	rdma_mr_relax_ordering(fresh->relaxed_ordering);
}

bool xprt_rdma_device_present(void)
{
	int count = 0;
	struct ibv_device **list = ibv_get_device_list(&count);

	if (list)
		ibv_free_device_list(list);
	return count > 0;
}
