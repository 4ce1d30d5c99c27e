/* A connection as the core sees it: its queue of calls, its limits and its lifetime. */
#include "rpc/sched/xprt.h"

#include "rpc/sched/private.h"
#include "rpc/util/timer.h"

enum {
	MAX_REQUESTS = 512, /* received and not yet answered, on one connection */
	MAX_DATAGRAM_REQUESTS = 4096,
	ROOM_RETRY_MS = 4,
};

static_assert(ARRAY_SIZE(((struct xprt *)NULL)->links) == LOOP_LISTS, "one link for each list");

static atomic_uint connections[XPRT_KINDS];
static _Atomic uint64_t last_serial;

const char *xprt_kind_name(enum xprt_kind kind)
{
	static const char *const names[] = {
		[XPRT_TCP] = "tcp",
		[XPRT_UDP] = "udp",
		[XPRT_RDMA] = "rdma",
	};

	return names[kind];
}

uint64_t xprt_connections(enum xprt_kind kind)
{
	return connections[kind];
}

bool xprt_connection_allowed(const union net_addr *addr)
{
	struct peer_quota *host = peer_quota_at(addr);
	/* A host whose opens have taken its descriptors must be able to come back and close them.
	 */
	bool favored = peer_quota_holds_little(host, RPC_CONNECTIONS) &&
		       peer_quota_allows(NULL, RPC_DESCRIPTORS, 1);
	bool allowed = peer_quota_asks(host, RPC_CONNECTIONS, 1) &&
		       (favored || peer_quota_asks(host, RPC_DESCRIPTORS, 1));

	peer_quota_put(host);
	return allowed;
}

/* Returns whether @xprt is new to @list. */
bool xprt_list_add(struct xprt *xprt, enum loop_list list)
{
	if (xprt->lists & 1U << list)
		return false;
	xprt->lists |= 1U << list;
	TAILQ_INSERT_TAIL(&xprt->loop->lists[list], xprt, links[list]);
	return true;
}

void xprt_list_remove(struct xprt *xprt, enum loop_list list)
{
	if (!(xprt->lists & 1U << list))
		return;
	xprt->lists &= ~(1U << list);
	TAILQ_REMOVE(&xprt->loop->lists[list], xprt, links[list]);
}

struct xprt *xprt_list_pop(struct rpc_loop *loop, enum loop_list list)
{
	struct xprt *xprt = TAILQ_FIRST(&loop->lists[list]);

	if (xprt)
		xprt_list_remove(xprt, list);
	return xprt;
}

static void update_runnable(struct xprt *xprt)
{
	if (TAILQ_EMPTY(&xprt->ready) || xprt->starved || (xprt->congested && !xprt->closed))
		xprt_list_remove(xprt, LOOP_RUNNABLE);
	else
		xprt_list_add(xprt, LOOP_RUNNABLE);
}

void xprt_init(struct xprt *xprt, const struct xprt_ops *ops, struct rpc_loop *loop,
	       struct rpc_bufpool *pool, const struct rpc_peer *peer)
{
	*xprt = (struct xprt){
		.ops = ops,
		.loop = loop,
		.pool = pool,
		.serial = ++last_serial,
		.refs = 1,
		.ready = TAILQ_HEAD_INITIALIZER(xprt->ready),
	};
	if (peer)
		xprt->peer = *peer;
	if (ops->flags & XPRT_DATAGRAM)
		return;
	connections[ops->kind]++;
	xprt->account.host = peer_quota_at(&xprt->peer.addr);
	peer_quota_charge(xprt->account.host, RPC_CONNECTIONS, 1);
	peer_quota_charge(xprt->account.host, RPC_DESCRIPTORS, 1);
}

void xprt_close(struct xprt *xprt)
{
	struct rpc_req *req;

	assert(!xprt->closed);
	xprt->closed = true;
	xprt->wants_resume = false;
	TAILQ_FOREACH_SAFE(req, &xprt->ready, link) {
		if (req->runs == 0) {
			TAILQ_REMOVE(&xprt->ready, req, link);
			rpc_req_free(req);
		}
	}
	xprt_list_remove(xprt, LOOP_TO_FLUSH);
	xprt_list_remove(xprt, LOOP_TO_RESUME);
	xprt_room_made(xprt);
	if (!(xprt->ops->flags & XPRT_DATAGRAM)) {
		peer_quota_credit(xprt->account.host, RPC_CONNECTIONS, 1);
		peer_quota_credit(xprt->account.host, RPC_DESCRIPTORS, 1);
		connections[xprt->ops->kind]--;
	}
	xprt_put(xprt);
}

void xprt_get(struct xprt *xprt)
{
	atomic_fetch_add_explicit(&xprt->refs, 1, memory_order_relaxed);
}

static void destroy(struct rpc_task *task)
{
	struct xprt *xprt = container_of(task, struct xprt, destroy_task);
	struct peer_quota *host = xprt->account.host;

	assert(xprt->lists == 0);
	xprt->ops->destroy(xprt);
	peer_quota_put(host);
}

void xprt_put(struct xprt *xprt)
{
	if (--xprt->refs == 0)
		rpc_loop_post(xprt->loop, &xprt->destroy_task, destroy);
}

bool xprt_may_admit(const struct xprt *xprt)
{
	unsigned int limit =
		xprt->ops->flags & XPRT_DATAGRAM ? MAX_DATAGRAM_REQUESTS : MAX_REQUESTS;

	return xprt->requests < limit && rpc_account_allows(&xprt->account, xprt->ops->req_size);
}

/* Room made by other connections, on any loop, is found by looking again after a while. */
static void await_room(struct xprt *xprt)
{
	struct timeval delay = timeval_from_ms(ROOM_RETRY_MS);

	if (xprt_list_add(xprt, LOOP_SHORT_OF_ROOM) &&
	    !evtimer_pending(xprt->loop->room_timer, NULL))
		evtimer_add(xprt->loop->room_timer, &delay);
}

void xprt_wait_for_room(struct xprt *xprt)
{
	if (xprt->closed)
		return;
	xprt->wants_resume = true;
	await_room(xprt);
}

/* A handler found no memory for its reply: the connection sits out until there may be some. */
void xprt_starve(struct xprt *xprt)
{
	xprt->starved = true;
	update_runnable(xprt);
	await_room(xprt);
}

void xprt_room_made(struct xprt *xprt)
{
	xprt_list_remove(xprt, LOOP_SHORT_OF_ROOM);
	if (xprt->wants_resume)
		xprt_list_add(xprt, LOOP_TO_RESUME);
	xprt->wants_resume = xprt->starved = false;
	update_runnable(xprt);
}

void xprt_enqueue(struct rpc_req *req)
{
	rpc_end_batch_epoch();
	TAILQ_INSERT_TAIL(&req->xprt->ready, req, link);
	update_runnable(req->xprt);
}

struct rpc_req *xprt_dequeue(struct xprt *xprt)
{
	struct rpc_req *req = TAILQ_FIRST(&xprt->ready);

	TAILQ_REMOVE(&xprt->ready, req, link);
	update_runnable(xprt);
	return req;
}

void xprt_submit(struct rpc_req *req)
{
	struct loop_stats *stats = &req->xprt->loop->stats;
	enum xprt_kind kind = req->xprt->ops->kind;

	counter_add(&stats->calls[kind], 1);
	counter_add(&stats->bytes_in[kind], (int64_t)req->call.len);
	latency_arrive(req);
	xprt_enqueue(req);
}

bool xprt_hogs_budget(const struct xprt *xprt)
{
	return rpc_budget_is_tight() && xprt->account.held > RPC_ACCOUNT_FLOOR;
}

void xprt_set_congested(struct xprt *xprt, bool congested)
{
	xprt->congested = congested;
	update_runnable(xprt);
}

void xprt_want_flush(struct xprt *xprt)
{
	if (!xprt->closed)
		xprt_list_add(xprt, LOOP_TO_FLUSH);
}
