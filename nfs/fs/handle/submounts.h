/* Finding, by its fs_id, a mount below the root of an export that has `crossmnt`. */
#pragma once

#include "nfs/fs/fs.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

struct fs_mount;

/* Where an export's submounts are. It is private to submounts.c, and under the mutex. */
struct submounts {
	struct mutex mutex; /* RANK_EXPORT */
	struct table paths;
	uint64_t scans;
	uint64_t generation; /* The mount table's, when the latest scan began. */
	bool scanning;
	bool complete;		 /* The latest scan ended, and no path has since proved wrong. */
	struct waitq this_scan;	 /* The requests that the running scan will answer. */
	struct waitq later_scan; /* The requests that came after the mount table changed again. */
};

void submounts_init(struct submounts *submounts);
void submounts_fini(struct submounts *submounts);

/* Remembers where @mnt is, so that its handles need no scan after it has been closed. */
void submounts_note(const struct fs_mount *mnt);

/* Gives a reference, or -ESTALE. While the mounts are being scanned, -EPARKED or -EAGAIN. */
int submounts_find(struct fs_export *exp, uint32_t fs_id, enum fs_handle_form form,
		   struct waiter *waiter, struct fs_mount **mnt);

/* A number that grows whenever anything is mounted or unmounted. 0 if there is no descriptor. */
uint64_t mount_table_generation(void);

/* Calls @visit for each mount below the directory @top, until it returns an error. */
int mount_table_each_below(const char *top, int (*visit)(void *context, const char *path),
			   void *context);
