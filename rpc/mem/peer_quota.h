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

struct peer_quota;

/* A reference. If memory is out, it is to peer_quota_unlisted(). */
struct peer_quota *peer_quota_at(const union net_addr *addr);

/* A reference to the one host that stands for all who have no claim. It never gets much. */
struct peer_quota *peer_quota_unlisted(void);

/* These accept NULL, as do those below, for which it is a host that holds nothing. */
struct peer_quota *peer_quota_get(struct peer_quota *host);
void peer_quota_put(struct peer_quota *host);

bool peer_quota_allows(const struct peer_quota *host, enum rpc_resource resource, size_t amount);

bool peer_quota_holds_little(const struct peer_quota *host, enum rpc_resource resource);

/* Records what is held, allowed or not. */
void peer_quota_charge(struct peer_quota *host, enum rpc_resource resource, size_t amount);
void peer_quota_credit(struct peer_quota *host, enum rpc_resource resource, size_t amount);

/* As peer_quota_allows(), with a log line for a refusal. */
bool peer_quota_asks(const struct peer_quota *host, enum rpc_resource resource, size_t amount);

/* Asks, and charges what is allowed. */
bool peer_quota_take(struct peer_quota *host, enum rpc_resource resource, size_t amount);

size_t rpc_resource_used(enum rpc_resource resource);
bool rpc_resource_is_half_used(enum rpc_resource resource);
