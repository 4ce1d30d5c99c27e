/* manage-gids: a user's groups as the server knows them, in place of the 16 that a call carries. */
#pragma once

#include "nfs/fs/cred.h"
#include "rpc/sched/req.h"

/* Does nothing the second time. Needs the daemon's own credentials. */
int nfs_groups_start(void);

/* Replaces the group list of @cred, unless the user is unknown here. Errors are upcall_get()'s. */
int nfs_groups_replace(struct rpc_req *req, struct fs_cred *cred);
