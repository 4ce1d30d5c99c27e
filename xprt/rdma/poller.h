/*
 * What the connections of one device share on one loop: a completion queue, and a shared receive
 * queue if the device can have one.
 *
 * A completion queue that overflows is lost, so a poller takes only as many connections as could
 * all flush their queues into it at once; more connections get more pollers. A poller goes with its
 * last connection, which makes the removal of a device nothing special.
 */
#pragma once

#include "rpc/util/table.h"
#include "xprt/rdma/counters.h"
#include "xprt/rdma/recvq.h"

struct rdma_conn;

struct rdma_poller {
	/* Fixed. */
	struct rdma_device *device;
	struct rpc_loop *loop;
	struct rdma_traffic *traffic;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct rdma_recvq shared;   /* unused if it has no srq */
	unsigned int send_depth;    /* of each connection */
	unsigned int receive_depth; /* the most for each connection; 0 if they share */

	/* The CM thread's. */
	unsigned int max_members;
	atomic_uint nmembers; /* the loop reads this too */
	bool abandoned;
	LIST_HEAD(, rdma_conn) members;
	LIST_ENTRY(rdma_poller) link;

	/* The loop's. */
	struct table by_qp;
	struct rpc_poller on_loop; /* while it has a connection */
	struct event *notified;
	bool armed;
};

/* CM thread. Logs a failure. If it sets conn->poller, rdma_poller_leave() is due. */
int rdma_poller_join(struct rdma_conn *conn, struct ibv_context *verbs, struct rpc_loop *loop);
void rdma_poller_leave(struct rdma_conn *conn);

/* CM thread. Hangs up on its connections, and takes no more. */
void rdma_poller_abandon(struct rdma_poller *poller);

/* Loop. Starts and stops delivering the completions of @conn. Both are due even if this fails. */
int rdma_poll_add(struct rdma_conn *conn);
void rdma_poll_remove(struct rdma_conn *conn);

/* Loop. Delivers at least every completion that is in the queue now. */
void rdma_poll_drain(struct rdma_poller *poller);
