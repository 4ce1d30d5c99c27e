#include "tests/crash/ledger.h"

#include <unistd.h>

#include "tests/client/local.h"

void ledger_append(const struct ledger *ledger, int journal)
{
	expect(write(journal, ledger, sizeof(*ledger)) == sizeof(*ledger), "the journal is full");
}

bool ledger_load(struct ledger *ledger, int journal)
{
	off_t whole = must(lseek(journal, 0, SEEK_END)) / (off_t)sizeof(*ledger);

	if (whole > 0)
		must(pread(journal, ledger, sizeof(*ledger), (whole - 1) * sizeof(*ledger)));
	return whole > 0;
}

void ledger_promise(struct ledger *ledger)
{
	struct ledger_tree promised = ledger->asked;

	for (size_t i = 0; i < ARRAY_SIZE(promised.objects); i++) {
		ledger->uncommitted[i] &= promised.objects[i].type == FT_REG;
		if (ledger->uncommitted[i])
			promised.objects[i].content = ledger->promised.objects[i].content;
	}
	ledger->promised = promised;
	ledger->answered++;
}

unsigned int ledger_links(const struct ledger_tree *tree, size_t object)
{
	unsigned int links = 0;

	for (size_t name = 0; name < LEDGER_NAMES; name++)
		links += tree->names[name] == object;
	return links;
}

void ledger_fill_cell(uint8_t cell[CELL_SIZE], uint32_t stamp)
{
	memset(cell, 0, CELL_SIZE);
	if (stamp)
		random_fill(&(uint64_t){ stamp }, cell, CELL_SIZE);
	memcpy(cell, &stamp, sizeof(stamp));
}
