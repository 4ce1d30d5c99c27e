/*
 * Hash tables with byte-string keys, on uthash. They remember the order of insertion, which
 * caches use for eviction. The caller does the locking. A zeroed table is empty.
 */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* A half-full table grows when one chain reaches this. Every link is a likely cache miss. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 2U

#include "rpc/util/base.h"

struct table_node {
	UT_hash_handle hh;
};

struct table {
	struct table_node *head;
};

/* Keys the hash afresh, so that a peer cannot choose keys that collide. No table may exist yet. */
void tables_start(void);

uint64_t table_hash(struct slice bytes);

/* Inline, so that a key of fixed size is compared without a call. */
static inline struct table_node *table_find_hashed(const struct table *table, struct slice key,
						   uint32_t hash)
{
	struct table_node *node;

	HASH_FIND_BYHASHVALUE(hh, table->head, key.data, key.len, hash, node);
	return node;
}

/* @key must stay in place while @node is in the table. False if memory is out. */
bool table_add_hashed(struct table *table, struct table_node *node, struct slice key,
		      uint32_t hash);

void table_remove(struct table *table, struct table_node *node);

/* Empties @table, leaving its nodes to their owner. */
void table_clear(struct table *table);

static inline struct table_node *table_find(const struct table *table, struct slice key)
{
	return table_find_hashed(table, key, (uint32_t)table_hash(key));
}

static inline bool table_add(struct table *table, struct table_node *node, struct slice key)
{
	return table_add_hashed(table, node, key, (uint32_t)table_hash(key));
}

static inline size_t table_count(const struct table *table)
{
	return HASH_COUNT(table->head);
}

/* The node that was added first, or NULL. */
static inline struct table_node *table_oldest(const struct table *table)
{
	return table->head;
}

/* The node that was added after @node, or NULL. */
static inline struct table_node *table_next(const struct table_node *node)
{
	return node->hh.next;
}

/* In a table whose keys are not unique: the next node with @node's key, or NULL. */
static inline struct table_node *table_next_equal(const struct table_node *node)
{
	const UT_hash_handle *own = &node->hh;
	UT_hash_handle *next = own->hh_next;

	while (next &&
	       (next->hashv != own->hashv || !slice_equal(slice_make(next->key, next->keylen),
							  slice_make(own->key, own->keylen))))
		next = next->hh_next;
	return container_or_null(next, struct table_node, hh);
}

/* Oldest first. The body may remove @node, and no other. */
#define TABLE_FOREACH(node, table)                                    \
	for (struct table_node * following_, *(node) = (table)->head; \
	     (node) && (following_ = (node)->hh.next, true); (node) = following_)

/* The bytes of a fixed-size key. It may have no padding. */
#define TABLE_KEY(object) slice_make(&(object), sizeof(object))
