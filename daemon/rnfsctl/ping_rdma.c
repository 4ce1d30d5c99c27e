/* `rnfsctl ping` over RDMA: the least of RFC 8166, one inline call at a time. */
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <stdlib.h>

#include "daemon/rnfsctl/ping.h"
#include "xprt/rdma/fabric.h"
#include "xprt/rdma/header.h"
#include "xprt/rdma/initiator.h"

enum {
	NFS_RDMA_PORT = 20049,
	RETRY_COUNT = 6,
	QUEUE_DEPTH = 2,
};

struct connection {
	struct rdma_event_channel *events;
	struct rdma_initiator initiator;
	struct ibv_mr *mr;
	struct {
		uint8_t send[RPCRDMA_MIN_HEADER + PING_MAX_MESSAGE];
		uint8_t receive[RPCRDMA_MAX_INLINE];
	} buffers;
};

static void close_rdma(void *connection)
{
	struct connection *conn = connection;
	struct rdma_cm_id *id = conn->initiator.id;

	if (id && id->qp) {
		rdma_disconnect(id);
		rdma_destroy_qp(id);
	}
	if (conn->mr)
		ibv_dereg_mr(conn->mr);
	if (id)
		rdma_destroy_id(id);
	if (conn->events)
		rdma_destroy_event_channel(conn->events);
	free(conn);
}

static bool fail(struct ping *ping, const char *step, const struct connection *conn, int err,
		 const char *advice)
{
	if (conn->initiator.attempts > 1)
		return ping_step(ping, step, false, "%s, after %u attempts; %s", strerror(-err),
				 conn->initiator.attempts, advice);
	return ping_step(ping, step, false, "%s; %s", strerror(-err), advice);
}

static bool find_address(struct ping *ping, struct connection *conn)
{
	struct rdma_cm_id *id;
	union net_addr source;
	int err;

	conn->events = rdma_create_event_channel();
	if (!conn->events || rdma_create_id(conn->events, &conn->initiator.id, NULL, RDMA_PS_TCP))
		return fail(ping, "address", conn, -errno,
			    "this machine needs an RDMA device (see `rdma link`) and the module "
			    "rdma_ucm; or try --proto tcp");
	err = rdma_initiator_resolve_addr(&conn->initiator, NULL, &ping->server.sa);
	if (err)
		return fail(ping, "address", conn, err,
			    err == -ETIMEDOUT ? "does the host answer ping(8) at this address?"
					      : "does the route to it leave by an RDMA interface?");
	id = conn->initiator.id;
	source = addr_from(rdma_get_local_addr(id));
	json_object_set_new(ping->result, "device", json_string(id->verbs->device->name));
	return ping_step(ping, "address", true, "%s from %s, by %s port %u (attempt %u)",
			 addr_endpoint(&ping->server).text, addr_host(&source).text,
			 id->verbs->device->name, id->port_num, conn->initiator.attempts);
}

static bool find_route(struct ping *ping, struct connection *conn)
{
	int err = rdma_initiator_resolve_route(&conn->initiator);

	if (err)
		return fail(ping, "route", conn, err,
			    "on InfiniBand, is a subnet manager running?");
	return ping_step(ping, "route", true, "resolved (attempt %u)", conn->initiator.attempts);
}

static int create_queues(struct connection *conn)
{
	struct ibv_qp_init_attr attr = { .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	if (rdma_create_qp(conn->initiator.id, NULL, &attr))
		return -errno;
	conn->mr = rdma_reg_msgs(conn->initiator.id, &conn->buffers, sizeof(conn->buffers));
	return conn->mr ? 0 : -errno;
}

static bool report_params(struct ping *ping, const struct connection *conn)
{
	const struct rdma_initiator *initiator = &conn->initiator;
	int fabric = rdma_fabric_of(initiator->id);
	const char *name = fabric < 0 ? "unknown" : rdma_fabric_name(fabric);
	struct rpcrdma_private server;
	bool negotiated = rpcrdma_parse_private(
		slice_make(initiator->private_data, initiator->private_len), &server);
	int calls = (int)MIN(server.receive_size, RPCRDMA_MAX_INLINE);
	int replies = (int)MIN(server.send_size, RPCRDMA_MAX_INLINE);

	json_object_update_new(ping->result,
			       json_pack("{ss sb si si sb si}", "fabric", name, "negotiated",
					 negotiated, "inline_call", calls, "inline_reply", replies,
					 "remote_invalidation", server.remote_invalidation,
					 "read_depth", initiator->read_depth));
	return ping_step(ping, "connect", true,
			 "%s; inline calls %d, replies %d bytes%s; %u Reads at once%s", name, calls,
			 replies, negotiated ? "" : " (not negotiated)", initiator->read_depth,
			 server.remote_invalidation ? "; remote invalidation" : "");
}

static bool establish(struct ping *ping, struct connection *conn)
{
	static const struct rpcrdma_private own = { RPCRDMA_MAX_INLINE, RPCRDMA_MAX_INLINE, true };
	uint8_t private_data[RPCRDMA_PRIVATE_SIZE];
	struct rdma_conn_param param = { .private_data = private_data,
					 .private_data_len = sizeof(private_data),
					 .responder_resources = RDMA_MAX_RESP_RES,
					 .retry_count = RETRY_COUNT };
	int err = create_queues(conn);

	if (err)
		return fail(ping, "connect", conn, err, "cannot make queues here; see `ulimit -l`");
	rpcrdma_store_private(private_data, &own);
	err = rdma_initiator_connect(&conn->initiator, &param);
	if (err)
		return fail(
			ping, "connect", conn, err,
			err == -ECONNREFUSED
				? "is RDMA turned on there, at this port? If so, its log says why"
				: "has it an RDMA device, and do both use one RoCE version and "
				  "MTU?");
	return report_params(ping, conn);
}

static void *open_rdma(struct ping *ping)
{
	struct connection *conn = calloc(1, sizeof(*conn));

	if (!conn) {
		ping_step(ping, "address", false, "%s", strerror(ENOMEM));
		return NULL;
	}
	conn->initiator.timeout_ms = PING_TIMEOUT_MS;
	if (find_address(ping, conn) && find_route(ping, conn) && establish(ping, conn))
		return conn;
	close_rdma(conn);
	return NULL;
}

/* Returns the length of the message that @cq's next completion reports, or a negative errno. */
static ssize_t await_completion(struct ibv_cq *cq)
{
	struct pollfd fd = { .fd = cq->channel->fd, .events = POLLIN };
	struct ibv_wc wc;
	void *context;

	for (;;) {
		int count = ibv_req_notify_cq(cq, 0) ? -1 : ibv_poll_cq(cq, 1, &wc);

		if (count != 0)
			return count < 0 || wc.status != IBV_WC_SUCCESS ? -ECONNRESET
									: (ssize_t)wc.byte_len;
		if (poll(&fd, 1, PING_TIMEOUT_MS) <= 0 ||
		    ibv_get_cq_event(cq->channel, &cq, &context))
			return -ETIMEDOUT;
		ibv_ack_cq_events(cq, 1);
	}
}

static ssize_t exchange_rdma(struct ping *ping, void *connection, struct slice call,
			     uint8_t reply[PING_MAX_MESSAGE])
{
	struct connection *conn = connection;
	struct rdma_cm_id *id = conn->initiator.id;
	uint8_t *send = conn->buffers.send, *receive = conn->buffers.receive;
	struct rpcrdma_header header;
	struct slice payload;
	ssize_t len;

	memcpy(rpcrdma_store_chunkless(send, load_be32(call.data), 1), call.data, call.len);
	if (rdma_post_recv(id, NULL, receive, sizeof(conn->buffers.receive), conn->mr) ||
	    rdma_post_send(id, NULL, send, RPCRDMA_MIN_HEADER + call.len, conn->mr, 0))
		return -errno;
	len = await_completion(id->send_cq);
	if (len >= 0)
		len = await_completion(id->recv_cq);
	if (len < 0)
		return len;

	if (rpcrdma_parse(slice_make(receive, (size_t)len), &header) != RPCRDMA_OK)
		return -EPROTO;
	payload = rpcrdma_payload(&header);
	if (payload.len > PING_MAX_MESSAGE)
		return -EPROTO;
	memcpy(reply, payload.data, payload.len);
	snprintf(ping->detail, sizeof(ping->detail), "; %u credits", header.credits);
	json_object_set_new(ping->result, "credits", json_integer(header.credits));
	return (ssize_t)payload.len;
}

const struct ping_transport ping_rdma = { "rdma", NFS_RDMA_PORT, open_rdma, exchange_rdma,
					  close_rdma };
