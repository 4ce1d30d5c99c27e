/* How many calls a client may have outstanding (RFC 8166, section 3.3.1). */
#include "rpc/util/settings.h"
#include "xprt/rdma/conn.h"

/* A request and the largest Send; bulk data is admitted separately. */
#define CREDIT_COST (sizeof(struct rdma_req) + RPCRDMA_MAX_INLINE)

enum {
	/*
	 * Linux uses a new grant before it has posted Receives for it, and allows no retry of a
	 * reply that finds none. It posts seven more than it needs, and a reply takes one of those.
	 */
	MAX_GRANT_STEP = 6
};

/* Any connection may use all its credits at any moment, so idle ones count too. */
unsigned int rdma_credits_affordable(void)
{
	size_t budget = rpc_settings.memory_budget;
	size_t unused = budget - MIN(rpc_budget_used(), budget);
	size_t credits = unused / (CREDIT_COST * MAX(rdma_connection_count(), 1));

	return (unsigned int)MAX(MIN(credits, RDMA_MAX_CREDITS), 1);
}

/* The calls that have a Receive behind them, when some are set aside for replies to callbacks. */
static unsigned int backed_by_receives(const struct rdma_conn *conn)
{
	const struct rdma_poller *poller = conn->poller;

	if (!poller->shared.srq)
		return conn->own.slots * 2 / 3;
	return poller->shared.slots / poller->nmembers * RDMA_MAX_CREDITS / RDMA_RECVQ_BLOCK;
}

uint32_t rdma_credits_grant(struct rdma_conn *conn)
{
	unsigned int affordable = rdma_credits_affordable(), backed = backed_by_receives(conn);

	conn->grant = MIN(MIN(affordable, MAX(backed, 1)), conn->grant + MAX_GRANT_STEP);
	conn->top_grant = MAX(conn->top_grant, conn->grant);
	return conn->grant;
}
