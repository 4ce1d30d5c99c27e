/*
 * What exportfs has changed since the last reload. The files do not have it, so an upgrade makes
 * the same changes again. All of this is for use within a change of the service.
 */
#pragma once

#include "nfs/exports/edit.h"
#include "rpc/util/snapshot.h"

struct export_edit {
	const char *flags, *options;
	struct export_target *targets;
	size_t count;
};

void export_edits_note(const struct export_edit *edit);

extern const struct snapshot_section export_edits_section;

/* exportfs.c. Makes a change that a predecessor has made. It begins its own change. */
bool exportfs_repeat(const struct export_edit *edit);
