/* manage-gids: a user's groups as the server knows them, in place of the 16 that a call carries. */
#pragma once

#include <pwd.h>

#include "nfs/fs/cred.h"
#include "rpc/sched/req.h"

enum {
	PASSWD_ENTRY_MAX = 16 * KiB
};

int nfs_groups_start(void);

/* For upcall threads. Returns the size of the malloc()ed array of gid_t in *@value, or -ENOMEM. */
ssize_t nfs_groups_list(const struct passwd *user, void **value);

/* Replaces the group list of @cred, unless the user is unknown here. Errors are upcall_get()'s. */
int nfs_groups_replace(struct rpc_req *req, struct fs_cred *cred);
