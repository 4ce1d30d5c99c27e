/*
 * Pausing the exports of a disk: their clients are told to retry and keep their state, while the
 * server holds nothing open there. Paths are absolute and tidy. Failures are reported.
 */
#pragma once

#include "nfs/fs/pause.h"
#include "rpc/util/report.h"

/*
 * Begins to pause every export that leads to files at or below @path, and calls @on_export
 * for each. The exports must not change meanwhile. If it succeeds, nfs_pause_close() must follow.
 */
struct fs_pause *nfs_pause_begin(const char *path,
				 void (*on_export)(void *context, const char *path), void *context,
				 const struct reporter *reporter);

/* Closes the files, or else ends the pause. It can block for as long as the disk does. */
bool nfs_pause_close(struct fs_pause *pause, const struct reporter *reporter);

/* Ends @pause, or else leaves it as it was. With @force, another file system will do. */
bool nfs_resume(struct fs_pause *pause, bool force, const struct reporter *reporter);
