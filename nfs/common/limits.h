/*
 * The rate limits that bind a call: those of its export entry, and the temporary ones.
 *
 * A request is charged once in each unit, however often it is replayed. An NFSv4 COMPOUND starts
 * afresh at each operation.
 */
#pragma once

#include "nfs/common/access.h"
#include "nfs/common/temporary_limits.h"

/* The quick test that keeps limits from costing anything while there are none. */
static inline bool nfs_may_be_limited(const struct nfs_object *object)
{
	return unlikely(object->entry->has_limits |
			atomic_load_explicit(&temporary_limit_count, memory_order_relaxed));
}

bool nfs_has_limit(const struct rpc_req *req, const struct nfs_object *object,
		   enum limit_unit unit);
int nfs_pass_limits(struct rpc_req *req, const struct nfs_object *object, enum limit_unit unit,
		    uint32_t amount);

/* These charge for an operation, or for file data. They return 0, -EPARKED or -EAGAIN. */
static inline int nfs_limit_operation(struct rpc_req *req, const struct nfs_object *object)
{
	return nfs_may_be_limited(object) ? nfs_pass_limits(req, object, LIMIT_IOPS, 1) : 0;
}

static inline int nfs_limit_data(struct rpc_req *req, const struct nfs_object *file, uint64_t bytes)
{
	if (!nfs_may_be_limited(file) || bytes == 0)
		return 0;
	return nfs_pass_limits(req, file, LIMIT_BANDWIDTH, MIN(bytes, RPC_MAX_MESSAGE));
}

/* Lets go the calls that are held by options which @exports, now in service, no longer has. */
void nfs_limits_reloaded(const struct nfs_export_set *exports);
