/*
 * The verbs transport's connection: queues, credits and completions.
 *
 * Every Send is signalled and completes in order, so the send buffers form a ring. The Linux
 * profile keeps all its Receives posted; the Solaris profile posts one for each Send, none spare.
 */
#include "tests/client/verbs.h"

#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/client/transport.h"
#include "xprt/rdma/initiator.h"

enum {
	DEFAULT_DEPTH = 128,
	RECEIVE_SIZE = 4096,
	SOLARIS_RECEIVE_SIZE = 2048,
	DEFAULT_THRESHOLD = 1024,
	SEND_ID = INT32_MAX, /* a Receive's work request id is its buffer's index */
};

struct connection {
	struct verbs_link link;
	bool solaris;
	int epoll;
	struct rdma_event_channel *events;
	struct rdma_cm_id *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *region;
	uint64_t sends_posted, sends_done, receives_posted, receives_done;
	uint32_t sends, receives; /* the depths of the queues */
	uint8_t *buffers;	  /* for the Sends, and then for the Receives */
};

static uint8_t *send_buffer(const struct connection *conn, uint64_t index)
{
	return conn->buffers + index * VERBS_MAX_SEND;
}

static uint8_t *receive_buffer(const struct connection *conn, uint64_t index)
{
	return send_buffer(conn, conn->sends) + index * RECEIVE_SIZE;
}

struct verbs_link *verbs_link(const struct client *client)
{
	struct connection *conn = client->connection;

	expect(conn && client->options.transport == TRANSPORT_RDMA, "not connected over RDMA");
	return &conn->link;
}

static void post_receive(struct connection *conn)
{
	uint64_t index = conn->receives_posted % conn->receives;
	struct ibv_sge sge = { (uintptr_t)receive_buffer(conn, index),
			       conn->solaris ? SOLARIS_RECEIVE_SIZE : RECEIVE_SIZE,
			       conn->region->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (conn->receives_posted - conn->receives_done == conn->receives)
		return;
	expect(ibv_post_recv(conn->id->qp, &wr, &bad) == 0, "cannot post a Receive");
	conn->receives_posted++;
}

static void watch(struct connection *conn, int fd)
{
	must(fcntl(fd, F_SETFL, O_NONBLOCK));
	must(epoll_ctl(conn->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }));
}

static void create_queues(struct connection *conn)
{
	struct ibv_context *device = conn->id->verbs;
	size_t size = conn->sends * VERBS_MAX_SEND + conn->receives * RECEIVE_SIZE;
	struct ibv_qp_init_attr queues = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
		.cap = { conn->sends, conn->receives, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	conn->link.pd = ibv_alloc_pd(device);
	conn->channel = ibv_create_comp_channel(device);
	expect(conn->link.pd && conn->channel, "cannot use the RDMA device: %s", strerror(errno));
	conn->cq = ibv_create_cq(device, conn->sends + conn->receives, NULL, conn->channel, 0);
	conn->buffers = must_allocate(size);
	conn->region = ibv_reg_mr(conn->link.pd, conn->buffers, size, IBV_ACCESS_LOCAL_WRITE);
	expect(conn->cq && conn->region, "cannot make the RDMA queues: %s", strerror(errno));
	queues.send_cq = queues.recv_cq = conn->cq;
	must(rdma_create_qp(conn->id, conn->link.pd, &queues));
	watch(conn, conn->channel->fd);
	ibv_req_notify_cq(conn->cq, 0);
	for (uint32_t i = 0; i < conn->receives && !conn->solaris; i++)
		post_receive(conn);
}

static int establish(struct connection *conn, struct rdma_initiator *initiator, bool invalidation)
{
	/* RFC 8797: 4096 bytes each way. */
	const uint8_t linux_private_data[] = { 0xf6, 0xab, 0x0e, 0x18, 1, invalidation, 3, 3 };
	struct verbs_link *link = &conn->link;
	struct rdma_conn_param solaris = {
		.responder_resources = 4,
		.initiator_depth = 4,
		.retry_count = 2,
		.rnr_retry_count = 1,
	};
	struct rdma_conn_param modern = {
		.private_data = linux_private_data,
		.private_data_len = sizeof(linux_private_data),
		.responder_resources = RDMA_MAX_RESP_RES,
		.retry_count = 6,
	};
	int err = rdma_initiator_connect(initiator, conn->solaris ? &solaris : &modern);

	memcpy(link->private_data, initiator->private_data, sizeof(link->private_data));
	link->read_depth = initiator->read_depth;
	link->send_max = link->receive_max = DEFAULT_THRESHOLD;
	if (!conn->solaris && memcmp(link->private_data, linux_private_data, 5) == 0) {
		link->receive_max = MIN((link->private_data[6] + 1) * KiB, RECEIVE_SIZE);
		link->send_max = MIN((link->private_data[7] + 1) * KiB, RECEIVE_SIZE);
	}
	return err;
}

static int verbs_connect(struct client *client)
{
	struct connection *conn = must_allocate(sizeof(*conn));
	bool bound = client->options.source || client->options.source_port;
	struct rdma_initiator initiator = { .timeout_ms = PATIENCE_MS };
	int err;

	client->connection = conn;
	conn->sends = client->options.depth ?: DEFAULT_DEPTH;
	conn->receives = conn->sends + conn->sends / 4;
	conn->solaris = client->options.profile == VERBS_SOLARIS;
	TAILQ_INIT(&conn->link.calls);
	TAILQ_INIT(&conn->link.waiting);
	conn->epoll = must(epoll_create1(EPOLL_CLOEXEC));
	conn->events = rdma_create_event_channel();
	expect(conn->events, "this machine has no RDMA: %s", strerror(errno));
	watch(conn, conn->events->fd);
	must(rdma_create_id(conn->events, &conn->id, NULL, RDMA_PS_TCP));

	initiator.id = conn->id;
	err = rdma_initiator_resolve_addr(&initiator,
					  bound ? (struct sockaddr *)&client->source : NULL,
					  (struct sockaddr *)&client->server);
	if (!err)
		err = rdma_initiator_resolve_route(&initiator);
	if (err)
		return err;
	create_queues(conn);
	return establish(conn, &initiator, client->options.invalidation);
}

static void verbs_disconnect(struct client *client)
{
	struct connection *conn = client->connection;
	struct verbs_call *shape;

	if (conn->id->qp) {
		if (!conn->link.vanish)
			rdma_disconnect(conn->id);
		rdma_destroy_qp(conn->id);
		TAILQ_FOREACH_SAFE(shape, &conn->link.calls, link)
			verbs_forget(shape->call);
		ibv_dereg_mr(conn->region);
		ibv_destroy_cq(conn->cq);
		ibv_destroy_comp_channel(conn->channel);
		ibv_dealloc_pd(conn->link.pd);
	}
	rdma_destroy_id(conn->id);
	rdma_destroy_event_channel(conn->events);
	close(conn->epoll);
	free(conn->buffers);
	free(conn);
}

static void verbs_receive(struct client *client)
{
	struct connection *conn = client->connection;
	struct rdma_cm_event *event;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	while (rdma_get_cm_event(conn->events, &event) == 0) {
		if (event->event == RDMA_CM_EVENT_DISCONNECTED)
			client->closed = true;
		rdma_ack_cm_event(event);
	}
	while (ibv_get_cq_event(conn->channel, &cq, &context) == 0) {
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	while (ibv_poll_cq(conn->cq, 1, &wc) > 0) {
		if (wc.status != IBV_WC_SUCCESS) {
			expect(wc.status != IBV_WC_LOC_LEN_ERR, "a Send overran our Receive");
			client->closed = true;
		} else if (wc.wr_id == SEND_ID) {
			conn->sends_done++;
		} else {
			conn->receives_done++;
			conn->link.invalidated =
				wc.wc_flags & IBV_WC_WITH_INV ? wc.invalidated_rkey : 0;
			verbs_deliver(client,
				      slice_make(receive_buffer(conn, wc.wr_id), wc.byte_len));
			if (!conn->solaris && !client->closed)
				post_receive(conn);
		}
	}
}

static struct pollfd verbs_pollfd(const struct client *client)
{
	const struct connection *conn = client->connection;

	return (struct pollfd){ .fd = conn->epoll, .events = POLLIN };
}

static bool send_queue_full(const struct connection *conn)
{
	return conn->sends_posted - conn->sends_done == conn->sends;
}

static void await_sends(struct client *client, uint32_t unfinished)
{
	struct connection *conn = client->connection;

	while (conn->sends_posted - conn->sends_done > unfinished && !client->closed) {
		struct pollfd fd = verbs_pollfd(client);

		expect(poll(&fd, 1, PATIENCE_MS) == 1, "Sends do not complete");
		verbs_receive(client);
	}
}

void verbs_await_sends(struct client *client)
{
	await_sends(client, 0);
}

uint32_t verbs_earn_credits(struct client *client, uint32_t program, uint32_t version)
{
	bool rdma = client->options.transport == TRANSPORT_RDMA;
	uint32_t before, grant = 0;

	do {
		before = grant;
		call_run(call_start(call_scratch(client), program, version, 0));
		grant = rdma ? verbs_link(client)->credits : 0;
	} while (grant != before);
	return grant;
}

static void verbs_send_raw(struct client *client, struct slice bytes)
{
	struct connection *conn = client->connection;
	uint8_t *buffer = send_buffer(conn, conn->sends_posted % conn->sends);
	struct ibv_sge sge = { (uintptr_t)buffer, bytes.len, conn->region->lkey };
	struct ibv_send_wr wr = { .wr_id = SEND_ID, .sg_list = &sge, .opcode = IBV_WR_SEND }, *bad;

	expect(bytes.len <= VERBS_MAX_SEND, "a Send of %zu bytes is too long", bytes.len);
	await_sends(client, conn->sends - 1);
	if (client->closed)
		return;
	if (conn->solaris)
		post_receive(conn);
	memcpy(buffer, bytes.data, bytes.len);
	wr.num_sge = bytes.len > 0;
	if (ibv_post_send(conn->id->qp, &wr, &bad) == 0)
		conn->sends_posted++;
	else
		client->closed = true;
}

static void post(struct client *client, const struct verbs_call *shape)
{
	uint8_t send[VERBS_MAX_SEND];

	verbs_send_raw(client, slice_make(send, verbs_encode(shape, send)));
}

static bool verbs_flush(struct client *client)
{
	struct connection *conn = client->connection;
	struct verbs_link *link = &conn->link;
	/* Solaris knows no limit until the first reply. */
	uint32_t credits = link->credits ?: (conn->solaris ? UINT32_MAX : 1);
	struct verbs_call *shape;

	while ((shape = TAILQ_FIRST(&link->waiting)) && link->in_flight < credits &&
	       link->in_flight < conn->sends && !send_queue_full(conn)) {
		TAILQ_REMOVE(&link->waiting, shape, waiting_link);
		shape->state = VERBS_POSTED;
		link->in_flight++;
		post(client, shape);
	}
	return !shape;
}

static void verbs_send(struct call *call)
{
	struct client *client = call->client;

	if (!call->verbs || call->verbs->state != VERBS_SHAPED)
		verbs_shape_by_profile(call);
	if (call->is_callback) {
		/* The backchannel has credits of its own (RFC 8167, section 4.1). */
		call->verbs->state = VERBS_SPENT;
		post(client, call->verbs);
		return;
	}
	call->verbs->state = VERBS_WAITING;
	TAILQ_INSERT_TAIL(&verbs_link(client)->waiting, call->verbs, waiting_link);
	verbs_flush(client);
}

const struct transport_ops verbs_transport = {
	.connect = verbs_connect,
	.disconnect = verbs_disconnect,
	.send = verbs_send,
	.send_raw = verbs_send_raw,
	.flush = verbs_flush,
	.receive = verbs_receive,
	.pollfd = verbs_pollfd,
	.forget = verbs_forget,
	.placed = verbs_placed,
};
