/* The identities of files that have been listed. Any thread may call, and no call blocks. */
#pragma once

#include "nfs/fs/handle/identity.h"

/* A recalled @identity is the file's only if the file still has this @ctime. */
bool fh_cache_recall(const struct fs_mount *mnt, struct fs_inode_id id, struct identity *identity,
		     int64_t *ctime);

/* @identity was taken before @stx, by the same name. */
void fh_cache_remember(const struct fs_mount *mnt, const struct statx *stx,
		       const struct identity *identity);
