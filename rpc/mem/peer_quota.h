/*
 * What each client machine holds of the things that all of them share.
 *
 * One rule covers every resource: what lies above WATERMARK_RESERVE is kept for hosts that hold
 * little of it. So one machine can have nearly all of an idle server, but however many connections
 * or client ids it makes, it cannot shut another out. A host is an address.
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
	RPC_CALLOUTS,	/* calls to clients' lock managers */
	RPC_HANDSHAKES, /* of TLS, under way */
	RPC_RESOURCES,
};

/* The levels of use at which a resource's rules change, in eighths of its limit. */
enum rpc_watermark {
	WATERMARK_BUSY = 4,    /* Above it, hosts take turns, and what is only kept is let go. */
	WATERMARK_SCARCE = 6,  /* Above it, a host gets no more than its share of memory. */
	WATERMARK_RESERVE = 7, /* Above it, only hosts that hold little get any. */
	WATERMARK_LIMIT = 8,
};

struct peer_quota;

/* Gives a reference to the host at @addr, or if memory is out, to peer_quota_unlisted(). */
struct peer_quota *peer_quota_at(const union net_addr *addr);

/* Gives a reference to the one quota of all hosts that no export lists. It only gets a little. */
struct peer_quota *peer_quota_unlisted(void);

/* Visits the hosts that have a connection or any state. @visit runs under a mutex. */
void peer_quota_each_host(void (*visit)(const union net_addr *addr, void *arg), void *arg);

/* Every function that takes a host accepts NULL, as a host that holds nothing. */
struct peer_quota *peer_quota_get(struct peer_quota *host);
void peer_quota_put(struct peer_quota *host);

bool peer_quota_allows(const struct peer_quota *host, enum rpc_resource resource, size_t amount);

/* Allows everything for now, so that what a predecessor granted can be restored in any order. */
void peer_quota_waive(bool waive);

size_t peer_quota_held(const struct peer_quota *host, enum rpc_resource resource);
bool peer_quota_holds_little(const struct peer_quota *host, enum rpc_resource resource);

/* Records what is held, allowed or not. */
void peer_quota_charge(struct peer_quota *host, enum rpc_resource resource, size_t amount);
void peer_quota_credit(struct peer_quota *host, enum rpc_resource resource, size_t amount);

/* As peer_quota_allows(), with a log line for a refusal. */
bool peer_quota_asks(const struct peer_quota *host, enum rpc_resource resource, size_t amount);

/* As peer_quota_asks(), and charges @amount if it is allowed. */
bool peer_quota_take(struct peer_quota *host, enum rpc_resource resource, size_t amount);

size_t rpc_resource_used(enum rpc_resource resource);
size_t rpc_watermark(enum rpc_resource resource, enum rpc_watermark mark);
bool rpc_resource_is_above(enum rpc_resource resource, enum rpc_watermark mark);

/* An equal part, for each host that holds any, of what lies below WATERMARK_SCARCE. */
size_t peer_quota_fair_share(enum rpc_resource resource);
