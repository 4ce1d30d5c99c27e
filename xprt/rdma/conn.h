/*
 * A connection and its requests.
 *
 * The CM thread and the connection's loop each own a part of it, and tell each other of changes by
 * posting tasks. Nothing here is locked.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "rpc/sched/xprt.h"
#include "xprt/rdma/chunks.h"
#include "xprt/rdma/poller.h"

enum {
	RDMA_SEND_DEPTH = 63,  /* the send queue is most of what an idle connection costs */
	RDMA_SEND_SLOTS = 64,  /* positions in the send queue, modulo this, are distinct */
	RDMA_SMALL_SEND = 256, /* a Send up to this size needs no buffer and no completion */
	RDMA_XID_BUCKETS = 32,
};

enum rdma_stage {
	RDMA_RUNNING, /* with the core */
	RDMA_READING,
	RDMA_REPLYING,
};

struct rdma_req {
	struct rpc_req base;
	enum rdma_stage stage;
	enum rpcrdma_verdict error; /* if set, the answer is RDMA_ERROR */

	/* The call's header, in base.small_call or in @message; after a resend, in @resent. */
	struct rpcrdma_header header;
	struct rdma_message *message, *resent;
	LIST_ENTRY(rdma_req) by_xid; /* until its reply is planned */
	bool awaits_reply;

	/* Its work requests: the RW segments, and then the Send if it is replying. */
	struct rpcrdma_rw_segment *rws;
	size_t nrw, next_rw;
	bool begun;	/* the adapter has been given one of the RW segments */
	uint8_t *local; /* what the RW segments' offsets refer to */
	uint32_t local_key;
	struct ibv_sge send;	/* has no length until the reply is planned */
	struct rpc_buf *bounce; /* holds a Send that is not small, and a small reply's Writes */
	struct rpc_buf *sink;	/* on iWARP, what the Reads fill */
	uint32_t done_at;	/* the send queue's position after the last work request */
	uint8_t small_send[RDMA_SMALL_SEND];
};

static inline struct rdma_req *rdma_req_of(struct rpc_req *req)
{
	return container_of(req, struct rdma_req, base);
}

/* A Send, copied out of its Receive. */
struct rdma_message {
	TAILQ_ENTRY(rdma_message) link;
	struct rpc_account *account;
	struct rpcrdma_header header;
	enum rpcrdma_verdict verdict;
	uint8_t bytes[];
};

struct rdma_sendq {
	struct rpc_req_queue calls, replies; /* with work requests still to post */
	struct rpc_req_queue posted;	     /* in the order of their last work requests */

	/* Positions, which count work requests from 1. */
	uint32_t head;		   /* the last that was posted */
	uint32_t signalled;	   /* the last that asked for a completion */
	uint32_t reported;	   /* the furthest that has had one */
	uint32_t tail;		   /* the last of those that are all finished */
	uint64_t unfinished_reads; /* a bit for each slot */
	uint32_t unsignalled_bytes;
	unsigned int unreaped; /* replies since the last signal that still hold memory */
	struct event *reaper;

	uint32_t max_inline;
	struct rpc_buf *slots;	    /* for small Sends, if the adapter cannot take them inline */
	struct rpc_account account; /* for bounce buffers: its floor lets replies always leave */

	struct event *watchdog;
	bool watched_closely; /* every second, while the peer owes a completion */
	bool progressed;      /* since the watchdog was set */
	unsigned int stalled_s;
};

struct rdma_conn {
	struct xprt xprt;

	/* Fixed before the loop learns of it. */
	struct rdma_poller *poller;
	struct ibv_pd *pd;
	struct rpc_bufpool *pool;      /* registered in @pd */
	struct rpc_bufpool *sink_pool; /* on iWARP only */
	struct ibv_qp *qp;	       /* gone some time after xprt.closed is set */
	uint32_t qp_num;
	union net_addr peer;
	enum rdma_fabric fabric;
	struct rpcrdma_params params;
	struct rdma_recvq own; /* unused if the poller has a shared one */

	/* Each has a floor of its own, so that none can starve the others. */
	struct rpc_account receive_account; /* for @own and the backlog */
	struct rpc_account queue_account;   /* for sendq.slots */
	struct rpc_account sink_account;

	/* The CM thread's. */
	struct rdma_cm_id *id;
	uint8_t read_depth;
	enum {
		RDMA_ADOPTING,
		RDMA_OPEN,
		RDMA_FLUSHING,
		RDMA_LEAVING
	} state;
	bool flushed;
	atomic_bool closing; /* the loop may set this too */
	struct event *flush_timer;
	LIST_ENTRY(rdma_conn) link;

	struct rpc_task step; /* the next step of its life, for the CM thread or the loop */
	struct rpc_task disconnect_task; /* posted by the loop, to have the CM thread disconnect */

	/* The loop's. */
	struct table_node by_qp;
	bool polled;	   /* it is in the poller's table */
	bool dropped_call; /* a call has ended unanswered, and its credit is lost */
	struct rdma_sendq sendq;
	TAILQ_HEAD(, rdma_message) backlog; /* received, and not yet admitted */
	unsigned int backlog_len;
	unsigned int grant, top_grant; /* the credits in the latest reply, and the most in any */
	size_t reading;		       /* bytes of calls whose Reads are unfinished */
	LIST_HEAD(, rdma_req) unanswered[RDMA_XID_BUCKETS];
};

static inline struct rdma_conn *rdma_conn_of(struct xprt *xprt)
{
	return container_of(xprt, struct rdma_conn, xprt);
}

static inline bool rdma_conn_invalidates(const struct rdma_conn *conn)
{
	return conn->params.invalidate && !conn->poller->device->lacks_send_with_inv;
}

/* conn.c, for the CM thread. */

struct rdma_conn_request {
	union net_addr peer;
	enum rdma_fabric fabric;
	struct rpcrdma_params params;
	uint8_t read_depth; /* the RDMA Reads that the client takes at once */
};

/* On success, owns @id and sets its context to the connection, which it accepts a little later. */
int rdma_conn_open(struct rdma_cm_id *id, const struct rdma_conn_request *request);
void rdma_conn_hang_up(struct rdma_conn *conn);
void rdma_conn_qp_event(struct rdma_conn *conn, enum ibv_event_type type);

/* qp.c, for the CM thread. rdma_qp_fini() is due even if rdma_qp_init() fails or is not called. */
int rdma_qp_init(struct rdma_conn *conn);
void rdma_qp_fini(struct rdma_conn *conn);

/* The rest is for the loop. Closes the connection if it is open, logging @why unless NULL. */
void rdma_conn_fail(struct rdma_conn *conn, const char *why);

/* listener.c, for the main thread. */
int rdma_listeners_add(const union net_addr *addr);
void rdma_listeners_close(void);

/* call.c */
void rdma_call_arrived(struct rdma_conn *conn, struct slice bytes);
void rdma_call_reads_done(struct rdma_conn *conn, struct rdma_req *req);
void rdma_call_resume(struct xprt *xprt);
void rdma_call_release(struct xprt *xprt, struct rpc_req *base);
void rdma_call_forget(struct rdma_req *req);
void rdma_call_drop_backlog(struct rdma_conn *conn);

/* credits.c. Any thread: how many calls the budget could back for each connection. At least 1. */
unsigned int rdma_credits_affordable(void);

/* The credits for the connection's next reply. */
uint32_t rdma_credits_grant(struct rdma_conn *conn);

/* reply.c. Fills in the Writes and the Send. Any error but -EAGAIN is fatal to the connection. */
int rdma_reply_plan(struct rdma_conn *conn, struct rdma_req *req);

/* sendq.c */
int rdma_sendq_init(struct rdma_conn *conn);
void rdma_sendq_fini(struct rdma_conn *conn); /* once the queue pair has been destroyed */
void rdma_sendq_add(struct rdma_conn *conn, struct rdma_req *req, enum rdma_stage stage);
void rdma_sendq_flush(struct xprt *xprt);
void rdma_sendq_completed(struct rdma_conn *conn, uint32_t position);

/* post_send.c: ibv_post_send() for a thread of any credentials. 0 or a negative errno. */
int rdma_post_chain(struct rdma_device *device, struct ibv_qp *qp, struct ibv_send_wr *chain);
