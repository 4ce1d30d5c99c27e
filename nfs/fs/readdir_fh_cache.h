/* The identities of files that have been listed. Any thread may call, and no call blocks. */
#pragma once

#include "nfs/fs/handle/identity.h"

/* A recalled @identity is the file's only if fh_cache_stamp() still gives this @stamp. */
bool fh_cache_recall(const struct fs_mount *mnt, struct fs_inode_id id, struct identity *identity,
		     int64_t *stamp);

/* Starts to load what fh_cache_recall() will read. */
void fh_cache_prefetch(const struct fs_mount *mnt, uint64_t ino);

/* The time that tells a file from a later one with its inode number. */
int64_t fh_cache_stamp(const struct statx *stx);

/* @identity was taken before @stx, by the same name. */
void fh_cache_remember(const struct fs_mount *mnt, const struct statx *stx,
		       const struct identity *identity);
