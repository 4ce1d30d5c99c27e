/* The network lock manager, version 4: RFC 1813, appendix II; X/Open XNFS, chapters 9 and 10. */
#pragma once

#include "rpc/util/addr.h"

struct fs_node;
struct rpc_peer;

enum {
	NLM_MAX_NAME = 1024,
};

/* Loads the hosts on record and adds the program. Main thread, before grace_start(). */
int nlm_start(void);

/* A client, as the lock manager knows it. */
struct nlm_host_info {
	uint64_t number; /* a lock_owner's client */
	union net_addr addr;
	struct slice name;
	bool datagram;
	bool awaited; /* on record from before the restart, and not back yet */
};

/* @visit runs under the host's mutex, and must not block. */
void nlm_each_host(void (*visit)(const struct nlm_host_info *host, void *arg), void *arg);

struct nlm_share_info {
	uint64_t host;
	struct fs_node *node;
	uint32_t access, deny; /* 1 for reading, 2 for writing */
};

/* @visit runs under the mutex of the share's host, and must not block. */
void nlm_each_share(void (*visit)(const struct nlm_share_info *share, void *arg), void *arg);

/*
 * Frees all that the host has. It blocks until the host's record is stably gone. False if there is
 * no such host, or its record stays.
 */
bool nlm_evict(uint64_t number);

/* The machine at @peer that calls itself @name has restarted. Its new @state is 0 if unknown. */
void nlm_host_restarted(const struct rpc_peer *peer, struct slice name, uint32_t state);

/* These two are for a change of servers, while none runs. */

/* Orders a record that lets any host at @addr reclaim. The kernel's server records no more. */
int nlm_record_import(const union net_addr *addr);

/* Calls @visit with the address of each host on record, until it returns an error. */
int nlm_records_each_address(int (*visit)(const union net_addr *addr));
