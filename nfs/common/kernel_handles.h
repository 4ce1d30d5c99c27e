/*
 * The export option kernel_handles: from the fsid in a handle of nfsd's, to an export.
 *
 * Only the disk can tell an export's fsid. So when a client first presents one that is not known,
 * a background thread of each export that admits the client surveys it, and the request waits.
 * What they find lasts as long as the export set. The errors are those of nfs/common/access.h.
 */
#pragma once

#include "nfs/common/access.h"
#include "nfs/fs/handle/kernel_id.h"

/* Sets @exports->kernel_index, if any of its entries has the option. False if memory is out. */
bool kernel_index_new(struct nfs_export_set *exports);
void kernel_index_free(struct kernel_index *index); /* accepts NULL */

/* Sets the export, form and kernel_fs_id of @object. */
int nfs_kernel_find_export(struct rpc_req *req, struct slice handle, struct nfs_object *object);

/* Then, once the client has been admitted, sets its node. */
int nfs_kernel_find_node(struct rpc_req *req, struct slice handle, struct nfs_object *object);

/* Sets *@pseudo to the directory of the pseudo file system that @handle names, or to NULL. */
int nfs_kernel_find_pseudo(struct rpc_req *req, struct slice handle,
			   const struct nfs_pseudo_node **pseudo);
