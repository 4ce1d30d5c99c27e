/* The connection manager. */
#include "tests/fabric/fake/private.h"

struct events {
	struct rdma_event_channel channel;
	struct mailbox mailbox;
};

struct endpoint {
	struct rdma_cm_id id;
	struct endpoint *peer;
	enum {
		IDLE,
		ADDRESSED,
		ROUTED,
		LISTENING,
		CONNECTED
	} state;
	int unacknowledged;
	LIST_ENTRY(endpoint) link;
};

static LIST_HEAD(, endpoint) endpoints;

static struct endpoint *endpoint_of(const struct rdma_cm_id *id)
{
	return container_of(id, struct endpoint, id);
}

static struct mailbox *events_of(const struct rdma_event_channel *channel)
{
	return &container_of(channel, struct events, channel)->mailbox;
}

static struct letter *tell(struct endpoint *endpoint, enum rdma_cm_event_type type, int status)
{
	struct letter *letter = mailbox_put(events_of(endpoint->id.channel), endpoint);

	letter->cm = (struct rdma_cm_event){ .id = &endpoint->id, .event = type, .status = status };
	return letter;
}

/* As on InfiniBand, private data arrives padded, whether or not any was sent. */
static void enclose(struct letter *letter, const struct rdma_conn_param *param)
{
	if (param->private_data)
		memcpy(letter->private_data, param->private_data, param->private_data_len);
	letter->cm.param.conn = (struct rdma_conn_param){
		.private_data = letter->private_data,
		.private_data_len = sizeof(letter->private_data),
		.initiator_depth = param->responder_resources,
		.responder_resources = param->initiator_depth,
	};
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct events *events;
	LOCKED;

	errno = ENODEV;
	if (LIST_EMPTY(&fake.links) || fake_fault(__func__))
		return NULL;
	events = fake_new(sizeof(*events));
	mailbox_init(&events->mailbox);
	events->channel.fd = events->mailbox.fd;
	return &events->channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	LOCKED;
	mailbox_fini(events_of(channel));
	fake_free(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	LOCKED;
	struct letter *letter = fake_fault(__func__) ? NULL : mailbox_take(events_of(channel));

	if (!letter)
		return -1;
	*event = &letter->cm;
	endpoint_of(letter->cm.id)->unacknowledged++;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	LOCKED;
	endpoint_of(event->id)->unacknowledged--;
	free(container_of(event, struct letter, cm));
	return 0;
}

static struct endpoint *endpoint_new(struct rdma_event_channel *channel, void *context)
{
	struct endpoint *endpoint = fake_new(sizeof(*endpoint));

	endpoint->id.channel = channel;
	endpoint->id.context = context;
	LIST_INSERT_HEAD(&endpoints, endpoint, link);
	return endpoint;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	LOCKED;
	if (fake_fault(__func__))
		return -1;
	*id = &endpoint_new(channel, context)->id;
	return 0;
}

static void part(struct endpoint *endpoint)
{
	struct endpoint *peer = endpoint->peer;

	if (!peer)
		return;
	tell(peer, peer->state == CONNECTED ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_REJECTED,
	     0);
	peer->peer = endpoint->peer = NULL;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	struct endpoint *endpoint = endpoint_of(id);
	LOCKED;

	rule(endpoint->unacknowledged == 0 && !id->qp);
	part(endpoint);
	mailbox_purge(events_of(id->channel), endpoint);
	LIST_REMOVE(endpoint, link);
	fake_free(endpoint);
	return 0;
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
	LOCKED;
	return fake_fault(__func__) ? -1 : 0;
}

/* Like the kernel, this takes a loopback address to mean any. */
int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	union net_addr address = addr_from(addr);
	in_addr_t host = ntohl(address.in.sin_addr.s_addr);
	LOCKED;
	struct link *link = fake_link(&address);

	errno = ENODEV;
	if ((!link && host != INADDR_ANY && host != INADDR_LOOPBACK) || fake_fault(__func__))
		return -1;
	id->verbs = link ? &link->server.verbs : NULL;
	id->route.addr.src_sin = address.in;
	return 0;
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	const struct link *link;
	LOCKED;

	errno = EADDRINUSE;
	LIST_FOREACH(link, &fake.links, link) {
		if (link->server.spec.cannot_listen &&
		    (!id->verbs || id->verbs == &link->server.verbs))
			return -1;
	}
	if (fake_fault(__func__))
		return -1;
	endpoint_of(id)->state = LISTENING;
	return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	struct endpoint *endpoint = endpoint_of(id);
	union net_addr server = addr_from(dst_addr);
	LOCKED;
	struct link *link = fake_link(&server);

	rule(endpoint->state == IDLE);
	fake.census.address_resolutions++;
	if (fake.address_time_outs > 0) {
		fake.address_time_outs--;
		tell(endpoint, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	} else if (!link) {
		tell(endpoint, RDMA_CM_EVENT_ADDR_ERROR, -ENODEV);
	} else {
		endpoint->state = ADDRESSED;
		id->verbs = &link->client.verbs;
		id->route.addr.src_sin = addr_from(src_addr ?: dst_addr).in;
		id->route.addr.dst_sin = server.in;
		tell(endpoint, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	}
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	struct endpoint *endpoint = endpoint_of(id);
	LOCKED;

	rule(endpoint->state == ADDRESSED);
	fake.census.route_resolutions++;
	if (fake.route_time_outs > 0) {
		fake.route_time_outs--;
		tell(endpoint, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
	} else {
		endpoint->state = ROUTED;
		tell(endpoint, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	}
	return 0;
}

static struct endpoint *find_listener(const struct link *link, in_port_t port)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &endpoints, link) {
		if (endpoint->state == LISTENING && rdma_get_src_port(&endpoint->id) == port &&
		    (!endpoint->id.verbs || endpoint->id.verbs == &link->server.verbs))
			break;
	}
	return endpoint;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct link *link = container_of(adapter_of(id->verbs), struct link, client);
	struct endpoint *client = endpoint_of(id), *listener, *server;
	struct letter *request;
	LOCKED;

	rule(client->state == ROUTED && id->qp);
	listener = find_listener(link, rdma_get_dst_port(id));
	if (!listener) {
		tell(client, RDMA_CM_EVENT_REJECTED, 0);
		return 0;
	}
	server = endpoint_new(listener->id.channel, listener->id.context);
	fake.census.objects++; /* the server's, though made by this thread */
	server->id.verbs = &link->server.verbs;
	server->id.route.addr.src_sin = id->route.addr.dst_sin;
	server->id.route.addr.dst_sin = id->route.addr.src_sin;
	server->peer = client;
	client->peer = server;
	request = tell(server, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	request->cm.listen_id = &listener->id;
	enclose(request, conn_param);
	return 0;
}

int rdma_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	LOCKED;
	qp_attr->ah_attr.is_global = adapter_of(id->verbs)->spec.fabric != RDMA_FABRIC_INFINIBAND;
	return fake_fault(__func__) ? -1 : 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	struct endpoint *server = endpoint_of(id), *client;
	struct rdma_conn_param agreed = *conn_param;
	LOCKED;

	rule(conn_param->initiator_depth <= adapter_of(id->verbs)->spec.max_reads);
	client = server->peer;
	errno = EINVAL;
	if (!client || !client->id.qp || fake_fault(__func__))
		return -1;
	fake.census.read_depth = conn_param->initiator_depth;
	pair_of(id->qp)->peer = pair_of(client->id.qp);
	pair_of(client->id.qp)->peer = pair_of(id->qp);
	id->qp->state = client->id.qp->state = IBV_QPS_RTS;
	server->state = client->state = CONNECTED;
	if (has_habit(id->verbs, FAKE_SWAPS_READ_DEPTHS)) {
		agreed.initiator_depth = conn_param->responder_resources;
		agreed.responder_resources = conn_param->initiator_depth;
	}
	enclose(tell(client, RDMA_CM_EVENT_ESTABLISHED, 0), &agreed);
	tell(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	LOCKED;
	if (fake_fault(__func__))
		return -1;
	part(endpoint_of(id));
	return 0;
}

int rdma_disconnect(struct rdma_cm_id *id)
{
	LOCKED;
	if (fake_fault(__func__))
		return -1;
	fake_fail_pair(pair_of(id->qp));
	part(endpoint_of(id));
	return 0;
}

/* The fake keeps no device open, so there is nothing for this to close. */
struct ibv_context **rdma_get_devices(int *num_devices)
{
	return NULL;
}

void fake_announce_removal(const struct link *link)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &endpoints, link) {
		if (endpoint->id.verbs == &link->server.verbs)
			tell(endpoint, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	}
}
