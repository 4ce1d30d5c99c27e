/* The lock manager's hosts and all that they hold, in a snapshot. */
#pragma once

#include "nfs/state/lock/snapshot.h"

/* It refers to nodes. */
extern const struct snapshot_section nlm_section;

/* Puts a restored block back among the waiters for its lock. */
int nlm_restore_waiter(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range);
