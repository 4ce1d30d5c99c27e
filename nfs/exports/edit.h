/*
 * New tables from old, for exportfs. Each function leaves its arguments alone, may block, and
 * returns NULL, having reported why, unless all of the change can be made.
 */
#pragma once

#include "nfs/exports/exports.h"

/* For exports_remove(): every client of a path. No real client can have this name. */
#define EXPORT_ALL_CLIENTS "(all)"

/* What "client:/path" names. */
struct export_target {
	const char *client;
	const char *path; /* absolute, and shorter than PATH_MAX */
};

/* The entries of @first and, for other clients, those of @second. Either may be NULL. */
struct exports_table *exports_merge(const struct exports_table *first,
				    const struct exports_table *second,
				    const struct reporter *reporter);

/* A copy for listing, with hosts under their canonical names if those can be had at once. */
struct exports_table *exports_canonical(const struct exports_table *table);

/*
 * Adds or replaces the entry of each target. @options are applied over those that @files, unless
 * it is NULL, gives the client.
 */
struct exports_table *exports_add(const struct exports_table *table,
				  const struct exports_table *files,
				  const struct export_target *targets, size_t count,
				  const char *options, const struct reporter *reporter);

/* Unlike the others, goes on past a target that is not there, and counts it in ->warnings. */
struct exports_table *exports_remove(const struct exports_table *table,
				     const struct export_target *targets, size_t count,
				     const struct reporter *reporter);
