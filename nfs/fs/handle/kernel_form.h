/*
 * Serving the mounts that were made under Linux's own server.
 *
 * Their nodes have signed handles like any other, of FS_FORM_KERNEL. Only what passes to and from
 * the client is in nfsd's layout: fs_client_handle() translates one way, and this the other.
 */
#pragma once

#include "nfs/fs/fs.h"
#include "nfs/fs/handle/kernel_id.h"

/*
 * Identifies the root of @exp, or the mount at the absolute path @submount if that is not NULL.
 * -EOPNOTSUPP if the kernel cannot open its files by handle for this server.
 */
int fs_kernel_identify(struct fs_export *exp, const char *submount, struct kernel_id *id,
		       uint32_t *fs_id);

/*
 * As fs_resolve(), for a @handle in nfsd's layout, which has passed kernel_root_of() and may be
 * forged. @fs_id is from fs_kernel_identify(), and -ENODEV means that it is out of date.
 */
int fs_kernel_resolve(struct fs_export *exp, uint32_t fs_id, struct slice handle, bool submounts,
		      struct waiter *waiter, struct fs_node **node);

/* NFSv4's mounted_on_fileid, for a node of FS_FORM_KERNEL. */
uint64_t fs_kernel_mounted_on(const struct fs_node *node);
