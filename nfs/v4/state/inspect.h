/* NFSv4's clients and opens, for the administrator. Any thread that may block. */
#pragma once

#include "nfs/fs/fs.h"
#include "rpc/sched/xprt.h"

struct nfs4_client_info {
	uint64_t id;
	union net_addr addr;
	struct slice name;
	uint32_t minor;
	enum xprt_kind transport;
	int64_t lease_left_ms; /* negative once it has run out */
};

struct nfs4_open_info {
	uint64_t client;
	struct fs_node *node;
	uint32_t access, deny; /* 1 for reading, 2 for writing */
};

struct nfs4_delegation_info {
	uint64_t client;
	struct fs_node *node;
	bool writes, recalled;
};

/* Visits the confirmed clients. */
void nfs4_inspect_clients(void (*visit)(const struct nfs4_client_info *client, void *arg),
			  void *arg);

/* In these two, @visit runs under the client's mutex, and must not block. */
void nfs4_inspect_opens(void (*visit)(const struct nfs4_open_info *open, void *arg), void *arg);
void nfs4_inspect_delegations(void (*visit)(const struct nfs4_delegation_info *held, void *arg),
			      void *arg);

/* False if there is no such client, or its record stays. */
bool nfs4_evict(uint64_t id);
