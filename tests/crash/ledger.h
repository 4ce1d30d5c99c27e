/*
 * What a client knows about a small tree: what the server has promised, and what it has been asked.
 *
 * After a crash, each thing must be as one of the two has it. They differ by unstable writes and by
 * the one call in flight. Every value is made from a stamp, which is used once, so that an old
 * value cannot pass for a new one.
 */
#pragma once

#include "tests/client/nfs3.h"

#define LEDGER_XATTR "label"

enum {
	LEDGER_DIRS = 3,
	LEDGER_NAMES = 18,
	LEDGER_HOLDERS = 3,
	LEDGER_CELLS = 48,
	CELL_SIZE = 1024, /* within a page, so that no crash can tear one */
};

struct ledger_content {
	uint32_t ncells;
	uint32_t cells[LEDGER_CELLS]; /* stamps; 0 for zeros, and past the end */
};

struct ledger_object {
	enum file_type type; /* 0 if there is none: then the handle, if any, is stale */
	struct fh fh;	     /* empty until its creation is answered */
	uint32_t mode, uid;
	uint32_t mtime; /* 0 if the server chose it */
	uint32_t label; /* an extended attribute, or a symbolic link's text */
	struct ledger_content content;
};

struct ledger_tree {
	uint8_t names[LEDGER_NAMES]; /* each the index of an object, or 0 */
	struct ledger_object objects[1 + LEDGER_NAMES];
	bool holds_lock[LEDGER_HOLDERS]; /* each of these NFSv4 clients, on its own byte */
};

struct ledger {
	struct ledger_tree promised, asked;
	bool uncommitted[1 + LEDGER_NAMES];
	struct fh dirs[LEDGER_DIRS], lock_file;
	uint64_t verifier;
	uint64_t random;
	uint32_t stamp;
	uint32_t answered; /* steps, in all */
};

/* The journal is a file of whole ledgers, of which the last counts. It must outlive the crash. */
void ledger_append(const struct ledger *ledger, int journal);

/* False if the journal is empty. */
bool ledger_load(struct ledger *ledger, int journal);

/* The call in flight has succeeded. */
void ledger_promise(struct ledger *ledger);

static inline const struct fh *ledger_dir(const struct ledger *ledger, size_t name)
{
	return &ledger->dirs[name % LEDGER_DIRS];
}

static inline struct text ledger_name(size_t name)
{
	return text("name%zu", name);
}

unsigned int ledger_links(const struct ledger_tree *tree, size_t object);

/* A cell begins with its stamp. */
void ledger_fill_cell(uint8_t cell[CELL_SIZE], uint32_t stamp);
