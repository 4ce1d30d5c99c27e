/* What differs between two tables of exports, and what that takes away from a client. */
#pragma once

#include "nfs/exports/exports.h"

/* An entry that only one table has, or that the two give different options. */
struct entry_change {
	const struct export_config *old_export, *new_export; /* NULL where the path is missing */
	const struct export_entry *old_entry, *new_entry;    /* NULL where the client is */
};

/* Visits the changes in the order of their paths. */
void exports_each_change(const struct exports_table *old, const struct exports_table *new,
			 void (*visit)(const struct entry_change *change, void *arg), void *arg);

/*
 * What the client at @addr has under @old and would not have under @new, which may be NULL, in
 * words that follow "would lose". NULL if nothing. It waits for the name service.
 */
const char *export_loss(const struct export_config *old, const struct export_config *new,
			const union net_addr *addr);
