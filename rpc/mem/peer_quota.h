/*
 * What each client machine holds of the things that all of them share.
 *
 * One rule covers every resource: its last eighth is kept for hosts that hold little of it. So one
 * machine can have nearly all of an idle server, but however many connections or client ids it
 * makes, it cannot shut another out. A host is an address.
 *
 * Any thread may call anything here. Threads that ask at once may pass a limit by what they ask.
 */
#pragma once

#include "rpc/util/addr.h"

enum rpc_resource {
	RPC_CONNECTIONS,
	RPC_DESCRIPTORS, /* the most that connections, opens and locks can keep open */
	RPC_BUFFERS,	 /* bytes of calls and replies: rpc/mem/budget.h */
	RPC_STATE,	 /* bytes of sessions, kept replies, owners and locked ranges */
	RPC_CLIENT_IDS,
	RPC_CALLOUTS, /* calls to clients' lock managers */
	RPC_RESOURCES,
};

struct rpc_host;

/* A reference. If memory is out, it is to rpc_strangers(). */
struct rpc_host *rpc_host_at(const union net_addr *addr);

/* A reference to the one host that stands for all who have no claim. It never gets much. */
struct rpc_host *rpc_strangers(void);

/* These accept NULL, as do those below, for which it is a host that holds nothing. */
struct rpc_host *rpc_host_get(struct rpc_host *host);
void rpc_host_put(struct rpc_host *host);

bool rpc_host_allows(const struct rpc_host *host, enum rpc_resource resource, size_t amount);

bool rpc_host_holds_little(const struct rpc_host *host, enum rpc_resource resource);

/* Records what is held, allowed or not. */
void rpc_host_charge(struct rpc_host *host, enum rpc_resource resource, size_t amount);
void rpc_host_credit(struct rpc_host *host, enum rpc_resource resource, size_t amount);

/* As rpc_host_allows(), with a log line for a refusal. */
bool rpc_host_asks(const struct rpc_host *host, enum rpc_resource resource, size_t amount);

/* Asks, and charges what is allowed. */
bool rpc_host_take(struct rpc_host *host, enum rpc_resource resource, size_t amount);

size_t rpc_resource_used(enum rpc_resource resource);
bool rpc_resource_is_half_used(enum rpc_resource resource);
