/*
 * Noticing that a Ceph cluster has evicted this machine.
 *
 * The kernel's client then drops unwritten data and all locks, and yet fsync() succeeds. So the
 * server locks one byte of each such mount's top directory, and asks the cluster whether that lock
 * is still there. If it is not, the server exits: the next one has a new write verifier, and its
 * clients send their data again and reclaim their locks. Every call here can block.
 */
#pragma once

#include "nfs/fs/mount.h"

/* For a new mount. Does nothing unless it is of CephFS. */
int eviction_watch(struct fs_mount *mnt);

/* Returns 0 if @mnt has not been evicted since it was made, or a transient error. */
int eviction_check(const struct fs_mount *mnt);

/* Checks each mount of @exp that is watched. */
void eviction_check_export(struct fs_export *exp);
