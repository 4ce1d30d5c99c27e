/*
 * What the connections of one device share on one loop: a completion queue, and a shared receive
 * queue if the device can have one.
 *
 * A completion queue that overflows is lost, so a lane takes only as many connections as could
 * all flush their queues into it at once; more connections get more lanes. A lane goes with its
 * last connection, which makes the removal of a device nothing special.
 */
#pragma once

#include <uthash.h>

#include "xprt/rdma/counters.h"
#include "xprt/rdma/recvq.h"

struct rdma_conn;

struct rdma_lane {
	/* Fixed. */
	struct rdma_device *device;
	struct rpc_loop *loop;
	struct rpc_bufpool *pool;
	struct rdma_traffic *traffic;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct rdma_ring shared;    /* unused if it has no srq */
	unsigned int send_depth;    /* of each connection */
	unsigned int receive_depth; /* the most for each connection; 0 if they share */

	/* The manager's. */
	unsigned int vacancies;
	bool abandoned;
	LIST_HEAD(, rdma_conn) members;
	LIST_ENTRY(rdma_lane) link;

	/* The loop's. */
	struct rdma_conn *by_qp;
	struct event *notified, *next_turn;
	bool armed;
};

/* Manager. Sets conn->lane, or logs why not. */
int rdma_lane_join(struct rdma_conn *conn, struct ibv_context *verbs, struct rpc_loop *loop);
void rdma_lane_leave(struct rdma_conn *conn);

/* Manager. Hangs up on its connections, and takes no more. */
void rdma_lane_abandon(struct rdma_lane *lane);

/* Driver. Starts and stops delivering the completions of @conn. Both are due even if this fails. */
int rdma_poll_add(struct rdma_conn *conn);
void rdma_poll_remove(struct rdma_conn *conn);

/* Driver. Delivers at least every completion that is in the queue now. */
void rdma_poll_drain(struct rdma_lane *lane);
