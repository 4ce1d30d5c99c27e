/* File systems for the host's tests, mounted in the scratch directory. */
#pragma once

#include "tests/unpriv/common.h"

/* Mounts a new Btrfs on "disk", with "disk/file", the subvolume "disk/sub" and its snapshot. */
void btrfs_mount(void);

/* Stops the daemon, so that it holds nothing, and unmounts @dir. */
void stop_and_unmount(const char *dir);

/* MNT by version 1 or 2, of a path in the scratch directory. */
uint32_t old_mount(enum host host, uint32_t version, const char *relative, struct fh *fh);

uint64_t fsid_of(const struct fh *fh);
uint64_t fsid4_of(struct session *session, const struct fh *fh);
