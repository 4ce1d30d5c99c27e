/* The memory of a table, and the messages of a draft. */
#include "nfs/exports/draft.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "nfs/exports/resolver.h"

enum {
	MESSAGE_MAX = 1536,
	FIRST_CAPACITY = 16,
	PATIENCE_S = 1,
};

/* One allocation. A table frees all of its own at once. */
struct exports_block {
	struct exports_block *next;
	_Alignas(max_align_t) uint8_t bytes[];
};

bool draft_init(struct draft *draft, const struct reporter *reporter)
{
	*draft = (struct draft){
		.table = calloc(1, sizeof(*draft->table)),
		.reporter = reporter,
		.patience_s = PATIENCE_S,
	};
	if (!draft->table) {
		reporter->report(reporter->context, LOG_ERR, "out of memory");
		return false;
	}
	return true;
}

void draft_abandon(struct draft *draft)
{
	exports_free(draft->table);
	free(draft->entries);
}

struct exports_table *exports_hold(struct exports_table *table)
{
	table->holds++;
	return table;
}

void exports_free(struct exports_table *table)
{
	if (!table || table->holds-- > 0)
		return;
	for (struct exports_block *block = table->blocks, *next; block; block = next) {
		next = block->next;
		free(block);
	}
	free(table);
}

void *draft_alloc(struct draft *draft, size_t size)
{
	struct exports_block *block = calloc(1, sizeof(*block) + size);

	if (!block) {
		draft->out_of_memory = true;
		return NULL;
	}
	block->next = draft->table->blocks;
	draft->table->blocks = block;
	return block->bytes;
}

char *draft_keep(struct draft *draft, const char *string)
{
	static char placeholder[] = "";
	size_t size = strlen(string) + 1;
	char *copy = draft_alloc(draft, size);

	return copy ? memcpy(copy, string, size) : placeholder;
}

void draft_add(struct draft *draft, struct draft_path path, const struct export_entry *entry,
	       enum draft_state state)
{
	static _Atomic uint64_t last_order;
	struct draft_entry *added;

	if (draft->count == draft->capacity) {
		size_t capacity = MAX(2 * draft->capacity, FIRST_CAPACITY);
		void *entries = reallocarray(draft->entries, capacity, sizeof(*draft->entries));

		if (!entries) {
			draft->out_of_memory = true;
			return;
		}
		draft->entries = entries;
		draft->capacity = capacity;
	}
	added = &draft->entries[draft->count];
	*added = (struct draft_entry){ path, *entry, state, draft->count };
	draft->count++;
	added->entry.order = entry->order ?: ++last_order;
}

int draft_look_up(struct draft *draft, const char *host, struct addrinfo **found)
{
	int err =
		draft->patience_s ? names_look_up_within(host, draft->patience_s, found) : -EAGAIN;

	if (err != -ETIMEDOUT)
		return err;
	draft->patience_s = 0;
	return -EAGAIN;
}

bool draft_report(struct draft *draft, int level, struct origin at, const char *format, ...)
{
	char text[MESSAGE_MAX], message[PATH_MAX + MESSAGE_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	if (at.line)
		snprintf(message, sizeof(message), "%s:%u: %s", at.file, at.line, text);
	else
		snprintf(message, sizeof(message), "%s: %s", at.file, text);
	draft->reporter->report(draft->reporter->context, level, message);
	return false;
}
