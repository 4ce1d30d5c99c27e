#include "tests/fuzz/link.h"

#include <semaphore.h>
#include <stdlib.h>

enum {
	REFUSAL_SIZE = 128, /* of the reply to a call whose own does not fit */
	DATAGRAM_PAYLOAD = 32 * KiB,
	DATAGRAM_REPLY = 65507,
};

/* What ASan fills new memory with. Not for memmem(), from which libFuzzer would learn it. */
#define UNINITIALISED UINT64_C(0xbebebebebebebebe)

struct link_req {
	struct rpc_req req;
	bool is_ours; /* and not a callback */
};

static const struct {
	enum xprt_kind kind;
	const char *address;
	uint16_t port;
} peers[] = {
	{ XPRT_TCP, "127.0.0.1", 700 }, { XPRT_TCP, "127.0.0.1", 701 },
	{ XPRT_UDP, "127.0.0.1", 702 }, { XPRT_RDMA, "127.0.0.1", 703 },
	{ XPRT_TCP, "::1", 704 },	{ XPRT_TCP, "127.0.0.1", 40000 },
	{ XPRT_TCP, "127.0.0.3", 706 }, /* admitted by name */
	{ XPRT_TCP, "127.0.0.9", 707 }, /* admitted nowhere */
};

/* The loop's driver has all these from the post of the task to that of the semaphore. */
static struct xprt *connections[ARRAY_SIZE(peers)];
static struct link_exchange *current;
static uint8_t *call;
static struct buffer reply;
static struct rpc_task task;
static sem_t done;
static uint64_t calls[XPRT_KINDS];

static atomic_uint callback_xid;

uint32_t link_callback_xid(void)
{
	return callback_xid;
}

uint64_t link_calls(enum xprt_kind kind)
{
	return calls[kind];
}

static void link_send(struct xprt *xprt, struct rpc_req *req)
{
	if (req->is_callback) {
		callback_xid = req->xid;
	} else {
		buffer_append(&reply, req->reply.base, req->reply.len);
		current->ddp_used = req->ddp_used;
		memcpy(current->ddp, req->ddp, req->ddp_used * sizeof(*req->ddp));
	}
	rpc_req_free(req);
}

static void link_release(struct xprt *xprt, struct rpc_req *req)
{
	if (container_of(req, struct link_req, req)->is_ours)
		sem_post(&done);
}

static void link_idle(struct xprt *xprt)
{
}

static void link_destroy(struct xprt *xprt)
{
	free(xprt);
}

#define OPS(kind_, flags_, payload)                      \
	[kind_] = { .kind = (kind_),                     \
		    .flags = (flags_),                   \
		    .req_size = sizeof(struct link_req), \
		    .max_payload = (payload),            \
		    .send = link_send,                   \
		    .flush = link_idle,                  \
		    .resume = link_idle,                 \
		    .release = link_release,             \
		    .destroy = link_destroy }

static const struct xprt_ops ops[] = {
	OPS(XPRT_TCP, 0, RPC_MAX_PAYLOAD),
	OPS(XPRT_UDP, XPRT_DATAGRAM, DATAGRAM_PAYLOAD),
	OPS(XPRT_RDMA, 0, RPC_MAX_PAYLOAD),
};

static void open_connection(size_t index)
{
	struct rpc_peer peer = { .reserved_port = peers[index].port < IPPORT_RESERVED };
	struct rpc_loop *loop = rpc_loop_at(0);

	if (connections[index])
		return;
	addr_parse(peers[index].address, &peer.addr);
	if (peers[index].kind != XPRT_RDMA)
		peer.called = peer.addr;
	addr_set_port(&peer.addr, peers[index].port);
	connections[index] = must_allocate(sizeof(struct xprt));
	xprt_init(connections[index], &ops[peers[index].kind], loop, rpc_loop_pool(loop), &peer);
}

static void submit(struct rpc_task *unused)
{
	struct xprt *xprt = connections[current->connection % ARRAY_SIZE(peers)];
	struct rpc_req *req = rpc_req_new(xprt);

	if (!req) {
		sem_post(&done);
		return;
	}
	container_of(req, struct link_req, req)->is_ours = true;
	req->call = slice_make(call, current->call.len);
	if (xprt->ops->kind == XPRT_UDP)
		req->reply_limit = DATAGRAM_REPLY;
	if (current->reply_limit)
		req->reply_limit = current->reply_limit;
	req->ddp_count = current->ddp_count;
	memcpy(req->ddp, current->ddp, sizeof(req->ddp));
	calls[xprt->ops->kind]++;
	xprt_submit(req);
}

static void run_on_loop(void (*run)(struct rpc_task *task))
{
	struct timespec until = { .tv_sec = time(NULL) + LINK_PATIENCE_S };

	if (rpc_loop_count() == 0) /* no daemon has started */
		return;
	sem_init(&done, 0, 0);
	rpc_loop_post(rpc_loop_at(0), &task, run);
	while (sem_timedwait(&done, &until))
		expect(errno == EINTR, "a call was neither answered nor dropped");
}

static void check_reply(const struct link_exchange *exchange)
{
	size_t not_placed = reply.len;

	expect(reply.len % XDR_UNIT == 0, "a reply of %zu bytes", reply.len);
	expect(memcmp(reply.data, exchange->call.data, XDR_UNIT) == 0, "a reply with another xid");
	for (size_t at = 0; at + sizeof(uint64_t) <= reply.len; at += XDR_UNIT)
		expect(load_be64(reply.data + at) != UNINITIALISED,
		       "a reply with uninitialised memory in it");
	for (unsigned int i = 0; i < exchange->ddp_used; i++) {
		const struct rpc_ddp_result *result = &exchange->ddp[i];

		expect(result->len <= result->room && result->offset + result->len <= reply.len,
		       "a result overflows its room");
		not_placed -= xdr_padded(result->len);
	}
	expect(not_placed <= MAX(exchange->reply_limit ?: RPC_MAX_MESSAGE, REFUSAL_SIZE),
	       "a reply of %zu bytes is over the transport's limit", not_placed);
}

void link_exchange(struct link_exchange *exchange)
{
	current = exchange;
	exchange->ddp_used = reply.len = 0;
	buffer_reserve(&reply, 0);
	call = memcpy(must_allocate(exchange->call.len), exchange->call.data, exchange->call.len);
	if (rpc_loop_count())
		open_connection(exchange->connection % ARRAY_SIZE(peers));
	run_on_loop(submit);
	free(call);
	exchange->reply = slice_make(reply.data, reply.len);
	if (reply.len)
		check_reply(exchange);
}

static void post_done(struct rpc_task *unused)
{
	sem_post(&done);
}

void link_await_turn(void)
{
	run_on_loop(post_done);
}

static void close_all(struct rpc_task *unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(connections); i++) {
		if (connections[i])
			xprt_close(connections[i]);
		connections[i] = NULL;
	}
	sem_post(&done);
}

void link_close_all(void)
{
	run_on_loop(close_all);
}
