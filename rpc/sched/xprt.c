/* A connection as the core sees it: its queue of calls, its limits and its lifetime. */
#include "rpc/sched/xprt.h"

#include "rpc/sched/private.h"
#include "rpc/util/timer.h"

enum {
	/*
	 * Requests that are received and not yet answered. Those that have started do not count
	 * towards the first limit, so that calls to a hung export leave room for calls to others.
	 */
	MAX_UNSTARTED_REQUESTS = 512,
	MAX_REQUESTS = 2048,
	MAX_DATAGRAM_REQUESTS = 4096,

	/* The last eighth of a socket's room is kept for hosts with under 1/32 of its calls. */
	CROWDED_DATAGRAM_REQUESTS = MAX_DATAGRAM_REQUESTS / 8 * 7,
	LIGHT_HOST_PART = 32,

	REPLY_HEADROOM = RPC_ACCOUNT_FLOOR / 2,
	ROOM_RETRY_MS = 4,
};

static_assert(ARRAY_SIZE(((struct xprt *)NULL)->links) == LOOP_LISTS, "one link for each list");

static struct wait_reason short_of_memory = { .name = "memory" };
static const struct wait_reason backed_up = { .name = "connection", .is_limit = true };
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

uint64_t xprt_last_serial(void)
{
	return last_serial;
}

void xprt_skip_serials(uint64_t count)
{
	last_serial += count;
}

bool xprt_connection_allowed(const union net_addr *addr)
{
	struct peer_quota *host = peer_quota_at(addr);
	/* A host whose opens have taken its descriptors must be able to connect to close them. */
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

void xprt_init(struct xprt *xprt, const struct xprt_ops *ops, struct rpc_loop *loop,
	       struct rpc_bufpool *pool, const struct rpc_peer *peer)
{
	*xprt = (struct xprt){
		.ops = ops,
		.loop = loop,
		.pool = pool,
		.serial = ++last_serial,
		.refs = 1,
		.held_back = TAILQ_HEAD_INITIALIZER(xprt->held_back),
		.memory_waits = WAITQ_INIT(xprt->memory_waits, &short_of_memory),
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
	assert(!xprt->closed);
	xprt->closed = true;
	xprt->wants_resume = false;
	xprt_set_congested(xprt, false);
	waitq_wake_all(&xprt->memory_waits, 0);
	xprt_list_remove(xprt, LOOP_TO_FLUSH);
	xprt_list_remove(xprt, LOOP_TO_RESUME);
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

	xprt_list_remove(xprt, LOOP_SHORT_OF_ROOM);
	assert(xprt->lists == 0);
	scheduler_put_stream(&xprt->loop->scheduler, xprt->latest_stream);
	xprt->ops->destroy(xprt);
	peer_quota_put(host);
}

void xprt_put(struct xprt *xprt)
{
	if (--xprt->refs == 0)
		rpc_loop_post(xprt->loop, &xprt->destroy_task, destroy);
}

static bool has_its_fill(const struct xprt *xprt)
{
	if (xprt->ops->flags & XPRT_DATAGRAM)
		return xprt->requests >= MAX_DATAGRAM_REQUESTS;
	return xprt->requests >= MAX_REQUESTS ||
	       xprt->requests - xprt->started >= MAX_UNSTARTED_REQUESTS;
}

static bool requests_fill_half_the_budget(const struct xprt *xprt)
{
	size_t requests = 0;

	if (!rpc_resource_is_above(RPC_BUFFERS, WATERMARK_BUSY))
		return false;
	for (unsigned int i = 0; i < rpc_loop_count(); i++)
		requests += rpc_loop_at(i)->stats.requests;
	return requests * xprt->ops->req_size > rpc_watermark(RPC_BUFFERS, WATERMARK_BUSY);
}

/* Calls that took all of an account or of the budget would leave no room for their replies. */
bool xprt_may_admit(const struct xprt *xprt)
{
	size_t needed = xprt->ops->req_size + (xprt->requests > 0 ? REPLY_HEADROOM : 0);
	bool within_floor = xprt->requests * xprt->ops->req_size + needed <= RPC_ACCOUNT_FLOOR;

	return !xprt->loop->freeze.draining && !has_its_fill(xprt) &&
	       rpc_account_allows(&xprt->account, needed) &&
	       (within_floor || !requests_fill_half_the_budget(xprt));
}

static void set_room_timer(struct rpc_loop *loop)
{
	struct timeval delay = timeval_from_ms(ROOM_RETRY_MS);

	if (!evtimer_pending(loop->room_timer, NULL))
		evtimer_add(loop->room_timer, &delay);
}

/* Room made by other connections, on any loop, is found by looking again after a while. */
void xprt_await_room(struct xprt *xprt)
{
	if (xprt_list_add(xprt, LOOP_SHORT_OF_ROOM))
		set_room_timer(xprt->loop);
}

void xprt_offer_room(struct rpc_loop *loop)
{
	const struct xprt *first_moved = NULL;
	size_t promised = 0;
	struct xprt *xprt;

	TAILQ_FOREACH_SAFE(xprt, &loop->lists[LOOP_SHORT_OF_ROOM], links[LOOP_SHORT_OF_ROOM]) {
		if (xprt == first_moved)
			break;
		if (!xprt->closed && !rpc_account_offer_turn(&xprt->account, &promised))
			continue;
		xprt_list_remove(xprt, LOOP_SHORT_OF_ROOM);
		xprt_room_made(xprt);

		/* The request that was woken may hang before it wakes the next. */
		if (!waitq_is_empty(&xprt->memory_waits)) {
			xprt_list_add(xprt, LOOP_SHORT_OF_ROOM);
			first_moved = first_moved ?: xprt;
		}
	}
	if (!TAILQ_EMPTY(&loop->lists[LOOP_SHORT_OF_ROOM]))
		set_room_timer(loop);
}

void xprt_wait_for_room(struct xprt *xprt)
{
	if (xprt->closed)
		return;
	xprt->wants_resume = true;
	xprt_await_room(xprt);
}

/* The connection keeps its place among those that are short of room, in case this is not enough. */
void xprt_room_made(struct xprt *xprt)
{
	if (xprt->wants_resume)
		xprt_list_add(xprt, LOOP_TO_RESUME);
	xprt->wants_resume = false;
	waitq_wake_one(&xprt->memory_waits, 0);
}

/* A request that an I/O limiter has woken goes first, since its slot is idle until it runs. */
void xprt_enqueue(struct rpc_req *req)
{
	rpc_end_batch_epoch();
	if (unlikely(req->io_flow))
		scheduler_prepend(&req->xprt->loop->scheduler, req);
	else
		scheduler_append(&req->xprt->loop->scheduler, req);
}

static void discard(struct rpc_req *req)
{
	scheduler_forget(&req->xprt->loop->scheduler, req);
	rpc_req_free(req);
}

static void hold_back(struct rpc_req *req)
{
	if (req->io_flow)
		io_limiter_give_up_slot(req);
	latency_enter(req, RPC_PARKED, req->xprt->loop->batch.now_ns);
	atomic_store_explicit(&req->waiter.reason, &backed_up, memory_order_relaxed);
	TAILQ_INSERT_TAIL(&req->xprt->held_back, req, link);
	xprt_list_add(req->xprt, LOOP_HOLDING_BACK);
}

/* While the loop drains, a call that has started must finish, even if its peer reads no reply. */
static bool must_hold_back(const struct rpc_loop *loop, const struct rpc_req *req)
{
	if (unlikely(loop->freeze.draining))
		return req->runs == 0 && !req->xprt->closed;
	return req->xprt->congested;
}

static void release_held_back(struct xprt *xprt)
{
	int64_t now_ns = TAILQ_EMPTY(&xprt->held_back) ? 0 : clock_ns();
	struct rpc_req *req;

	xprt_list_remove(xprt, LOOP_HOLDING_BACK);
	while ((req = TAILQ_LAST(&xprt->held_back, rpc_req_queue))) {
		TAILQ_REMOVE(&xprt->held_back, req, link);
		latency_enter(req, RPC_QUEUED, now_ns);
		scheduler_prepend(&xprt->loop->scheduler, req);
	}
}

void xprt_reconsider_held_back(struct rpc_loop *loop)
{
	struct xprt *xprt;

	while ((xprt = TAILQ_FIRST(&loop->lists[LOOP_HOLDING_BACK])))
		release_held_back(xprt);
}

/* The next request of the turn under way that its connection lets run, or NULL. */
struct rpc_req *xprt_next_request(struct rpc_loop *loop)
{
	struct rpc_req *req;

	while ((req = scheduler_take(&loop->scheduler))) {
		if (unlikely(must_hold_back(loop, req)))
			hold_back(req);
		else if (unlikely(req->xprt->closed) && req->runs == 0)
			discard(req);
		else
			break;
	}
	return req;
}

/* All hosts share a datagram socket's limits, and none of them can be made to stop sending. */
static bool crowds_socket(const struct rpc_req *req)
{
	const struct xprt *xprt = req->xprt;

	return xprt->ops->flags & XPRT_DATAGRAM &&
	       scheduler_host_requests(req) > 1 + xprt->requests / LIGHT_HOST_PART &&
	       (xprt->requests > CROWDED_DATAGRAM_REQUESTS ||
		(xprt->account.held > RPC_MAX_MESSAGE &&
		 !rpc_account_allows(&xprt->account, xprt->account.held / 7)));
}

void xprt_submit(struct rpc_req *req)
{
	struct xprt *xprt = req->xprt;
	struct rpc_loop *loop = xprt->loop;
	struct fair_key key = fair_stream_key(&req->peer->addr,
					      loop->dispatcher->user_of(req->call), xprt->serial);

	counter_add(&loop->stats.calls[xprt->ops->kind], 1);
	counter_add(&loop->stats.bytes_in[xprt->ops->kind], (int64_t)req->call.len);
	latency_arrive(req);
	scheduler_classify(&loop->scheduler, req, &key, &xprt->latest_stream);
	if (unlikely(crowds_socket(req)))
		discard(req);
	else
		xprt_enqueue(req);
}

bool xprt_hogs_budget(const struct xprt *xprt)
{
	return rpc_account_holds_scarce_memory(&xprt->account);
}

void xprt_set_congested(struct xprt *xprt, bool congested)
{
	xprt->congested = congested && !xprt->closed;
	if (!xprt->congested)
		release_held_back(xprt);
}

void xprt_want_flush(struct xprt *xprt)
{
	if (!xprt->closed)
		xprt_list_add(xprt, LOOP_TO_FLUSH);
}
