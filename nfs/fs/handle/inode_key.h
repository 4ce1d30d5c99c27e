/*
 * Tables keyed by what a handle tells of an inode: its file system's id, and the low half of its
 * number. Several entries may have one key.
 */
#pragma once

#include "rpc/util/table.h"

static inline uint64_t inode_key(uint32_t fs_id, uint64_t ino)
{
	return (uint64_t)fs_id << 32 | (uint32_t)ino;
}

/* Inode numbers are not a peer's to choose, so Fibonacci hashing is enough. */
static inline uint32_t inode_key_hash(uint64_t key)
{
	return (uint32_t)(key * HASH_GOLDEN >> 32);
}

/* @count is a power of two, up to 256. The table itself goes by the low bits. */
static inline size_t inode_key_shard(uint64_t key, size_t count)
{
	return (inode_key_hash(key) >> 24) & (count - 1);
}

static inline bool inode_key_add(struct table *table, struct table_node *entry, const uint64_t *key)
{
	return table_add_hashed(table, entry, TABLE_KEY(*key), inode_key_hash(*key));
}

static inline struct table_node *inode_key_first(const struct table *table, uint64_t key)
{
	return table_find_hashed(table, TABLE_KEY(key), inode_key_hash(key));
}

#define INODE_KEY_FOREACH(entry, table, key)                                     \
	for (struct table_node * (entry) = inode_key_first(table, key); (entry); \
	     (entry) = table_next_equal(entry))
