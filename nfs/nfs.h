/* The NFS service, as the daemon sees it. */
#pragma once

#include "nfs/base/settings.h"

/*
 * Opens and locks the state directory, and adds the RPC programs. Main thread, after rpc_start()
 * and before any listener opens. Logs the reason for a failure.
 */
int nfs_start(const struct nfs_settings *settings);

/* The first step of nfs_start(), for a process that takes no other. */
int nfs_open_state(const char *path);

/* Tells NFSv3 clients to reclaim their locks. Main thread, once rpcbind knows the listeners. */
void nfs_announce(void);

struct nfs_stats {
	uint64_t exports;
	uint64_t awaited_exports; /* now: their directory or disk is missing */
	uint64_t cached_files;	  /* now */
	uint64_t scans;		  /* of an export, for files that could not be found by name */
	uint64_t syncs;
	uint64_t sync_errors;
	uint64_t refusals;    /* by an export's client list, flavors or port rule */
	uint64_t delegations; /* now */
	uint64_t delegation_grants, delegation_recalls, delegation_revocations;
	uint64_t grace_seconds; /* now: the most that is left of the grace period */
};

/* Any thread. */
void nfs_stats_read(struct nfs_stats *stats);

/* The part of nfs_stats_read() that counts delegations. */
void nfs4_delegation_stats_read(struct nfs_stats *stats);

struct nfs4_op_stats {
	const char *name;
	uint64_t runs;
};

/* Fills @stats for one NFSv4 operation; false past the last. Any thread. */
bool nfs4_op_stats_read(unsigned int index, struct nfs4_op_stats *stats);
