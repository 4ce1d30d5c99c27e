/*
 * Exports that are awaited: their directory is missing, or nothing is mounted where "mountpoint"
 * demands. Such an export is late and not gone, so clients that have its handles are told to retry.
 *
 * This keeps the list for the log and the status, and checks each second which have arrived.
 * Requests never go by the list, but look for themselves.
 */
#pragma once

#include "nfs/exports/exports.h"

/* @on_wait is called, on any thread, whenever a client is told to wait. Main thread. */
int nfs_awaited_start(void (*on_wait)(void));

/* @on_change is called, on any thread, after the list has changed. At start. */
void nfs_awaited_watch(void (*on_change)(void));

/* Makes the list that of @table, which has just come into service. One thread at a time. */
void nfs_awaited_survey(const struct exports_table *table);

/* A client must wait for the export of @path: for a mount on @mount_point, unless that is NULL. */
void nfs_awaited_note(const char *path, const char *mount_point);

/* Whether any export has been awaited since the start. */
bool nfs_awaited_ever(void);

unsigned int nfs_awaited_count(void);

/* @visit runs under a mutex, and must not block. */
void nfs_awaited_each(void (*visit)(void *context, const char *path, const char *mount_point),
		      void *context);
