/* Making changes stable: commit.c, journal.c, unstable.c and stable_write.c. */
#pragma once

#include "nfs/fs/background.h"
#include "nfs/fs/fs.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/mutex.h"

struct fs_mount;

TAILQ_HEAD(node_list, fs_node);

struct export_syncs {
	/* The nodes with unstable data, oldest first. The lists hold no references. */
	struct mutex mutex; /* RANK_EXPORT */
	struct node_list recent, due;
	atomic_size_t unstable_nodes;
	bool is_syncing_due;
	struct fs_work work;

	/* What parked stable WRITEs are using. */
	atomic_uint syncers;
	atomic_size_t parked_bytes;
};

struct node_syncs {
	/* Under the export's mutex: the list that the node is in, if it has unstable data. */
	struct node_list *_Atomic unstable;
	TAILQ_ENTRY(fs_node) link;

	/* Under the inode's mutex. Syncs are numbered from 1. */
	uint64_t begun, ended;
	struct waitq waiters[2]; /* for the end of an even sync, and of an odd one */
	atomic_uint failures;
	int error;

	/* Under the inode's mutex, for parked stable WRITEs. */
	uint64_t wanted;
	size_t parked_bytes;
	bool has_syncer;
};

/* commit.c */
void commit_start(void);
void commit_init_node(struct node_syncs *syncs);
uint64_t commit_verifier(void);
void commit_set_verifier(uint64_t inherited);
void commit_note_failure(const struct fs_node *node, int err);
/* Makes all earlier changes to @node stable. Fails if any sync of it fails meanwhile. */
int commit_node(struct fs_node *node);
/* Calls commit_node(), unless the export is async for @caller. */
int commit_if_asked(const struct fs_caller *caller, struct fs_node *node);
/* The same for two nodes that one system call has changed. Only @first may have changed since. */
int commit_both_if_asked(const struct fs_caller *caller, struct fs_node *first,
			 struct fs_node *second);
/* Under the inode's mutex, which it drops meanwhile. Returns once sync @number has ended. */
void commit_await_locked(struct fs_node *node, uint64_t number);

static inline struct waitq *commit_queue(struct node_syncs *syncs, uint64_t number)
{
	return &syncs->waiters[number % ARRAY_SIZE(syncs->waiters)];
}

/* journal.c. Whether a sync of one inode also makes stable the rest of each change to it. */
bool journal_commits_whole_changes(struct fs_mount *mnt);

/* unstable.c */
void unstable_init_export(struct export_syncs *syncs);
/* Call it after a write, and before node_release_write_fd(). */
void unstable_mark(struct fs_node *node);
void unstable_clear(struct fs_node *node);
/* As unstable_mark(), but first syncs a file if the export has too many with unstable data. */
void unstable_admit(struct fs_node *node);
/* Returns whether @node had unstable data that is now of no use, since the file has no name. */
bool unstable_discard_if_removed(struct fs_node *node);
/* Syncs any unstable data. A descriptor must not be closed before this. */
void unstable_sync(struct fs_node *node);
void unstable_sync_later(struct fs_node *node);

/* stable_write.c. Makes @write's data stable. Returns 0, a negative errno or -EPARKED. */
int stable_write_commit(const struct fs_caller *caller, struct fs_node *node,
			struct fs_write *write);
