/* Which hosts have used the kernel server's handles since the start, and for which exports. */
#pragma once

#include "nfs/common/export_set.h"
#include "rpc/util/snapshot.h"

/* It never blocks. */
void nfs_kernel_user_note(const union net_addr *addr, const struct nfs_export *exp);

/* @visit runs under a mutex, and must not block. */
void nfs_kernel_users_each(void (*visit)(void *context, const union net_addr *addr,
					 const char *path, int64_t idle_ms),
			   void *context);

extern const struct snapshot_section kernel_users_section;
