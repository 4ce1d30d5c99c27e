/*
 * The active side of RDMA-CM, for `rnfsctl ping` and the test client. These functions block.
 *
 * Resolving an address or a route times out now and then on a healthy fabric that is busy. The id
 * then steps back by one state, so only the step that failed is repeated, after a growing pause.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "rpc/util/base.h"

enum {
	RDMA_DIAL_ATTEMPTS = 4,
	RDMA_DIAL_MAX_PRIVATE = UINT8_MAX,
};

struct rdma_dial {
	struct rdma_cm_id *id; /* has an event channel to itself */
	int timeout_ms;	       /* of one attempt */

	/* Results of the latest step. */
	unsigned int attempts;
	uint8_t private_data[RDMA_DIAL_MAX_PRIVATE]; /* the server's */
	size_t private_len;
	unsigned int read_depth; /* the RDMA Reads that the server will have in flight at most */
};

/* The steps, in order. Each returns 0 or a negative errno. @source may be NULL. */
int rdma_dial_address(struct rdma_dial *dial, struct sockaddr *source, struct sockaddr *server);
int rdma_dial_route(struct rdma_dial *dial);

/* Needs a queue pair. Never repeated, since an id is spent by a failed attempt. */
int rdma_dial_connect(struct rdma_dial *dial, struct rdma_conn_param *param);
