/* Loading exports from a string. Paths that do not exist cost only a warning. */
#pragma once

#include "nfs/exports/exports.h"
#include "tests/client/local.h"

struct loaded {
	struct exports_table *table; /* NULL if the file could not be read */
	char *printed;		     /* the table */
	char *errors;		     /* messages of level LOG_ERR, a line each */
};

struct loaded load_bytes(struct slice content);
struct loaded load(const char *content);
void unload(struct loaded *loaded);
