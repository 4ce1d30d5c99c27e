/*
 * Work on an export's files that no request waits for: closes, lock releases and grants.
 *
 * Each export has its own queue and its own few threads, so a file system that hangs holds up
 * neither the thread that asked nor the work of any other export.
 */
#pragma once

#include "rpc/util/base.h"

struct fs_export;

/* Embed it in the object that the work concerns. */
struct fs_work {
	STAILQ_ENTRY(fs_work) link;
	void (*run)(struct fs_work *work);
};

/*
 * Has a background thread call @run, which may block, and may free @work or queue it again. That
 * thread's credentials are unknown. This never blocks or fails, and may be called under any mutex
 * up to RANK_WAITQ. @exp only selects the queue, and need not outlast the call.
 */
void fs_run_in_background(const struct fs_export *exp, struct fs_work *work,
			  void (*run)(struct fs_work *work));
