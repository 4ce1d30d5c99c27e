/*
 * Hierarchical start-time fair queueing: the order in which callers get a loop, or an export's
 * threads.
 *
 * Flows form a tree. Hosts share the whole, a host's users share its part, and a user's streams
 * share that. Among siblings that have a backlog, the one with the fewest calls running goes first,
 * and then the one with the earliest start tag. A flow's tag advances by the time that it is
 * charged. A flow that has been idle starts at the tag of the sibling served last, so it goes ahead
 * of a busy one, but has saved nothing up.
 *
 * The queue holds no calls. Its owner keeps them in a structure that embeds each flow, says which
 * streams have a backlog, and does the locking.
 */
#pragma once

#include "rpc/util/addr.h"
#include "rpc/util/heap.h"
#include "rpc/util/table.h"

enum fair_level {
	FAIR_HOST = 1,
	FAIR_USER,
	FAIR_STREAM,
};

/* The fields below a key's level are zero. */
struct fair_key {
	struct in6_addr host; /* an IPv4 address is mapped */
	uint64_t user;
	uint64_t stream;
	uint64_t level; /* an enum fair_level, as wide as leaves no padding */
};

struct fair_flow {
	struct fair_key key;
	struct fair_flow *parent;

	/* Private. */
	unsigned int refs, running;
	bool backlogged;
	uint64_t start_tag;
	uint64_t serial; /* orders flows that are otherwise equal: first come, first served */
	struct heap_node among_siblings;
	struct heap children; /* those with a backlog */
	unsigned int backlogged_children;
	uint64_t virtual_time; /* the least start tag that a child can take */
	struct table_node in_table;
	TAILQ_ENTRY(fair_flow) in_idle;
};

struct fair_queue;

struct fair_queue_ops {
	size_t flow_size;      /* of the structure that embeds a struct fair_flow first */
	unsigned int max_idle; /* flows that are remembered after their last reference has gone */

	/* Prepares the zeroed remainder of a new flow, of any level. False if memory is out. */
	bool (*init)(struct fair_queue *queue, struct fair_flow *flow);
	/* Optional. Undoes init(). */
	void (*fini)(struct fair_flow *flow);
};

struct fair_queue {
	const struct fair_queue_ops *ops;
	struct fair_flow root;
	struct table flows;
	TAILQ_HEAD(, fair_flow) idle; /* oldest first */
	unsigned int idle_count;
	uint64_t last_serial;
};

struct fair_key fair_stream_key(const union net_addr *host, uint64_t user, uint64_t stream);

/* The key of the user or host that @key belongs to. */
struct fair_key fair_key_at(struct fair_key key, enum fair_level level);

void fair_queue_init(struct fair_queue *queue, const struct fair_queue_ops *ops);

/* The flow for @key if it exists, with no new reference. */
struct fair_flow *fair_queue_find(const struct fair_queue *queue, const struct fair_key *key);

/* A reference to the flow for @key, which is made if need be. NULL if memory is out. */
struct fair_flow *fair_queue_get(struct fair_queue *queue, const struct fair_key *key);

/* Another reference, for a caller that has one. */
static inline void fair_flow_get(struct fair_flow *flow)
{
	flow->refs++;
}

/* A flow must have no backlog, and nothing running, when its last reference goes. */
void fair_queue_put(struct fair_queue *queue, struct fair_flow *flow);

static inline struct fair_flow *fair_flow_host(struct fair_flow *flow)
{
	while (flow->key.level > FAIR_HOST)
		flow = flow->parent;
	return flow;
}

/* Says whether @stream has calls waiting. */
void fair_queue_set_backlogged(struct fair_queue *queue, struct fair_flow *stream, bool backlogged);

static inline bool fair_queue_is_empty(const struct fair_queue *queue)
{
	return !queue->root.children.first;
}

/* The stream to serve now, or NULL if none has a backlog. */
struct fair_flow *fair_queue_pick(struct fair_queue *queue);

/* Charges @flow and its ancestors for @ns of service. */
void fair_queue_charge(struct fair_queue *queue, struct fair_flow *flow, uint64_t ns);

/* For a resource that serves many calls at once: a call of @flow begins, or ends after @ns. */
void fair_queue_begin_call(struct fair_queue *queue, struct fair_flow *flow);
void fair_queue_end_call(struct fair_queue *queue, struct fair_flow *flow, uint64_t ns);
