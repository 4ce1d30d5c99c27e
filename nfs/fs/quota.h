/* Disk quotas. */
#pragma once

#include "nfs/fs/fs.h"

/* A limit of 0 is none. */
struct fs_quota_use {
	uint64_t used, soft_limit, hard_limit;
	time_t grace_ends; /* or 0 */
};

struct fs_quota {
	struct fs_quota_use bytes, files;
};

/*
 * The quota of a user or @group on the file system of @node. -EPERM unless the caller is that user,
 * in that group, or root; -ESRCH if no such quotas are kept.
 */
int fs_quota_get(const struct fs_caller *caller, struct fs_node *node, bool group, uint32_t id,
		 struct fs_quota *quota);
