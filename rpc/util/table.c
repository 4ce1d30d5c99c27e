/* The keyed hash of the tables, and those of uthash's macros that change one. */
#include "rpc/util/table.h"

#include <sodium.h>

static uint8_t hash_key[crypto_shorthash_KEYBYTES];

void tables_start(void)
{
	arc4random_buf(hash_key, sizeof(hash_key));
}

uint64_t table_hash(struct slice bytes)
{
	uint64_t hash;

	crypto_shorthash((uint8_t *)&hash, bytes.data, bytes.len, hash_key);
	return hash;
}

bool table_add_hashed(struct table *table, struct table_node *node, struct slice key, uint32_t hash)
{
	/* Where entries come and go, a long chain turns up now and then however large the table. */
	if (table->head) {
		UT_hash_table *shape = table->head->hh.tbl;

		shape->noexpand = shape->num_items < shape->num_buckets / 2;
	}
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->head, key.data, key.len, hash, node);
	return node->hh.tbl != NULL;
}

void table_remove(struct table *table, struct table_node *node)
{
	HASH_DELETE(hh, table->head, node);
}

void table_clear(struct table *table)
{
	HASH_CLEAR(hh, table->head);
}
