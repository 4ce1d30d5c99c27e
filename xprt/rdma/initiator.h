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
	RDMA_INITIATOR_ATTEMPTS = 4,
	RDMA_INITIATOR_MAX_PRIVATE = UINT8_MAX,
};

struct rdma_initiator {
	struct rdma_cm_id *id; /* has an event channel to itself */
	int timeout_ms;	       /* of one attempt */

	/* Results of the latest step. */
	unsigned int attempts;
	uint8_t private_data[RDMA_INITIATOR_MAX_PRIVATE]; /* the server's */
	size_t private_len;
	unsigned int read_depth; /* the RDMA Reads that the server will have in flight at most */
};

/* The steps, in order. Each returns 0 or a negative errno. @source may be NULL. */
int rdma_initiator_resolve_addr(struct rdma_initiator *initiator, struct sockaddr *source,
				struct sockaddr *server);
int rdma_initiator_resolve_route(struct rdma_initiator *initiator);

/* Needs a queue pair. Never repeated, since an id is spent by a failed attempt. */
int rdma_initiator_connect(struct rdma_initiator *initiator, struct rdma_conn_param *param);
