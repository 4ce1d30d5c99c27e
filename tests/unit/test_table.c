/*
 * The memory that rpc/util/table.h takes.
 *
 * Run: cell check host asan
 */
#include "rpc/util/table.h"
#include "tests/client/test.h"

enum {
	ENTRIES = 250,
	TURNOVERS = 1000,
};

/* As a cache does. Sooner or later some chain is long by chance, however empty the table is. */
static void turnover_does_not_grow_a_table(void **state)
{
	static struct entry {
		struct table_node node;
		uint32_t key;
	} entries[ENTRIES];
	struct table table = { 0 };

	for (uint32_t key = 0; key < ENTRIES * TURNOVERS; key++) {
		struct entry *entry = &entries[key % ENTRIES];

		if (key >= ENTRIES)
			table_remove(&table, &entry->node);
		entry->key = key;
		assert_true(table_add(&table, &entry->node, TABLE_KEY(entry->key)));
	}
	for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
		assert_ptr_equal(table_find(&table, TABLE_KEY(entry->key)), &entry->node);
	assert_in_range(table.head->hh.tbl->num_buckets, ENTRIES, 4 * ENTRIES);
	table_clear(&table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(turnover_does_not_grow_a_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
