/*
 * What the RPC core asks of a transport, and what it offers one.
 *
 * A struct xprt is one connection, or one datagram socket. It belongs to its loop: except where
 * noted, only the driver may call the functions here, and only the driver calls the ops. The
 * core never calls an op from inside one of these functions, other than release(), so a transport
 * need not fear re-entry.
 */
#pragma once

#include "rpc/sched/req.h"

enum xprt_kind {
	XPRT_TCP,
	XPRT_UDP,
	XPRT_RDMA,
	XPRT_KINDS,
};

const char *xprt_kind_name(enum xprt_kind kind);

enum xprt_flags {
	XPRT_DATAGRAM = 1 << 0, /* unconnected, unreliable and shared by many peers */
};

/* A transport. None of its operations may block. */
struct xprt_ops {
	enum xprt_kind kind;
	enum xprt_flags flags;
	size_t req_size; /* of the structure that embeds a struct rpc_req first; one for a kind */
	size_t max_payload; /* the largest READ or WRITE worth offering */

	/*
	 * The main thread calls these three, of which the last two are optional. listen() opens a
	 * listener, which on IPv6 takes IPv6 only. adopt() takes a non-blocking socket that is
	 * already listening or connected, even on failure. Both return 0 or a negative errno.
	 * stop() closes every listener, and leaves the connections.
	 */
	int (*listen)(const union net_addr *addr);
	int (*adopt)(int fd);
	void (*stop)(void);

	/* Queues the reply, and frees @req when the wire is done. Not called once closed. */
	void (*send)(struct xprt *xprt, struct rpc_req *req);
	/* Pushes out what send() has queued: after a batch of replies, or one large one. */
	void (*flush)(struct xprt *xprt);
	/* Answers xprt_wait_for_room(): try again to admit calls. Not called once closed. */
	void (*resume)(struct xprt *xprt);
	/* Optional. Ends the connection, so that the peer sends its calls again on another. */
	void (*hang_up)(struct xprt *xprt, const char *reason);
	/* Optional. Lets go of the transport context of a request, answered or not. */
	void (*release)(struct xprt *xprt, struct rpc_req *req);
	/* Runs once, after xprt_close(), when the last reference has gone. Frees @xprt. */
	void (*destroy)(struct xprt *xprt);
};

struct xprt {
	/* Fixed by xprt_init(); handlers may read these. */
	const struct xprt_ops *ops;
	struct rpc_loop *loop;
	struct rpc_bufpool *pool; /* where large replies are built */
	struct rpc_peer peer;
	uint64_t serial; /* never 0, and never used again */
	struct rpc_account account;
	atomic_bool closed;
	bool can_splice; /* The transport sets this if send() honours req->spliced. */

	/* Private to rpc/. */
	atomic_uint refs;
	unsigned int requests;
	unsigned int started; /* the requests that are running, blocked or parked */
	struct fair_flow *latest_stream;
	struct rpc_req_queue held_back; /* ready to run, but for congestion or a freeze */
	struct waitq memory_waits;	/* requests that found no room for their replies */
	bool congested, wants_resume;
	unsigned int lists; /* which of the loop's lists it is on */
	TAILQ_ENTRY(xprt) links[4];
	struct rpc_task destroy_task;
};

/* The connections of @kind that are open now. Any thread. */
uint64_t xprt_connections(enum xprt_kind kind);

/* For a successor, whose connections keep their serials: the last given, and not to give those. */
uint64_t xprt_last_serial(void);
void xprt_skip_serials(uint64_t count);

/* Whether there is room for another connection from @addr. Logs if not. Any thread. */
bool xprt_connection_allowed(const union net_addr *addr);

/* @peer is NULL for a datagram socket. The transport holds one reference, until xprt_close(). */
void xprt_init(struct xprt *xprt, const struct xprt_ops *ops, struct rpc_loop *loop,
	       struct rpc_bufpool *pool, const struct rpc_peer *peer);

/*
 * Ends the connection for the core, once: calls that have not started never will, and those that
 * have will finish and be freed unanswered. The transport frees the requests that it holds
 * itself, now or when the hardware has let go of them. destroy() runs later, as a task.
 */
void xprt_close(struct xprt *xprt);

/* Any thread. */
void xprt_get(struct xprt *xprt);
void xprt_put(struct xprt *xprt);

/* How many of the connection's requests have been made and not yet freed. */
static inline unsigned int xprt_requests(const struct xprt *xprt)
{
	return xprt->requests;
}

/* False while the connection has its fill of requests, or the budget has no room for one. */
bool xprt_may_admit(const struct xprt *xprt);

/*
 * After xprt_may_admit() or rpc_buf_get() has refused: asks for one ops->resume(), when this
 * connection next frees a request or a few milliseconds have passed.
 */
void xprt_wait_for_room(struct xprt *xprt);

/*
 * Hands over a complete message. If it needs no answer (it is not RPC, or it is a client's reply
 * to a callback), the core just frees it. So it does with a datagram from a host that is crowding
 * the socket.
 */
void xprt_submit(struct rpc_req *req);

/* Whether the connection holds memory that others are short of, and so may not stall for long. */
bool xprt_hogs_budget(const struct xprt *xprt);

/* While replies are backed up, the core runs no more of the connection's calls. */
void xprt_set_congested(struct xprt *xprt, bool congested);

/* Asks for ops->flush() at the end of this turn of the loop, as every send() does. */
void xprt_want_flush(struct xprt *xprt);
