/* Byte-range locks in a snapshot. Each protocol saves the holders that it has. */
#pragma once

#include "nfs/state/lock/lock.h"
#include "rpc/util/snapshot.h"

void lock_put_range(struct xdr_out *out, const struct lock_range *range);
struct lock_range lock_get_range(struct xdr_in *in);

/* Its ranges, and the descriptor through which the kernel goes on holding them. */
void lock_holder_save(struct snapshot_out *out, struct lock_holder *holder);

/* As lock_holder_get(). If @node is NULL, the locks are given up, and *@holder is NULL. */
int lock_holder_restore(struct snapshot_in *in, struct fs_node *node,
			const struct lock_owner *owner, struct lock_holder **holder);
