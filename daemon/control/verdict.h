/*
 * What a client would get if it mounted a path, for `rnfsctl explain`. The name service is asked
 * afresh, and a file system that hangs is waited for only briefly.
 */
#pragma once

#include "nfs/exports/exports.h"

struct question {
	const struct exports_table *table;
	union net_addr addr;
	const char *path;   /* as the client gives it: absolute, and shorter than PATH_MAX */
	const char *flavor; /* NULL for the first that works */
};

struct verdict {
	const struct export_config *exp;
	const struct export_entry *entry;   /* the one that decided, if any did */
	const struct export_flavor *flavor; /* the one that an admitted client uses */
	const char *root; /* where this client's NFSv4 paths start, if that is known */
	bool admitted;
	char reason[3 * PATH_MAX];
};

/* Takes the steps of MOUNT, where the deepest export around the path applies. */
void verdict_for_nfs3(const struct question *question, struct verdict *verdict);

/* Takes the steps of NFSv4, which walks down from the client's own root. */
void verdict_for_nfs4(const struct question *question, struct verdict *verdict);
