/* The parts of a snapshot that concern the NFS service as a whole. */
#pragma once

#include "rpc/util/report.h"
#include "rpc/util/snapshot.h"

/* Whether the service is in a state that a snapshot can describe. If not, it reports why. */
bool nfs_can_hand_over(const struct reporter *reporter);

/* Between these two it is not, since a client may be half gone. */
void nfs_begin_eviction(void);
void nfs_end_eviction(void);

/* The server's identity and lease. Restoring it loads the client records, and so it comes first. */
extern const struct snapshot_section nfs_server_section;

/* Defines each struct fs_export. */
extern const struct snapshot_section nfs_exports_section;

/* The line for each lock, in which both protocols stand. It comes after their sections. */
extern const struct snapshot_section nfs_lock_waiters_section;
