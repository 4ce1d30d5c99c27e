/*
 * Stable WRITEs, which wait for their sync as parked requests rather than on a thread each.
 *
 * The first to park on a node has a syncer started: a thread that syncs the node for as long as
 * any WRITE is waiting. Each sync answers all who were waiting when it began. A small WRITE that
 * has its loop to itself has nobody to share with, and syncs on the spot.
 *
 * Parked WRITEs hold their client's slots, which a hung disk must not keep from other exports. So
 * one whose sync is overdue runs again from the start. Then, as past the limits, it blocks like any
 * other change, and so counts against its export's I/O limiter.
 */
#include "nfs/fs/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/settings.h"

#define MAX_PARKED_BYTES (16 * MiB) /* of one export */
#define REQUEST_BYTES	 (8 * KiB)  /* what a call holds besides its data */
#define MAX_BRIEF_BYTES	 (64 * KiB)

enum {
	OVERDUE_MS = 3000
};

/* Any sync that has failed since the data was written may have had its pages. */
static int outcome_locked(const struct fs_node *node, struct fs_write *write)
{
	if (node->syncs.failures != write->failures)
		write->result = node->syncs.error;
	return MIN(write->result, 0);
}

static bool has_room(const struct export_syncs *syncs)
{
	return syncs->parked_bytes <= MAX_PARKED_BYTES &&
	       syncs->syncers < thread_allowance(rpc_settings.max_blocked);
}

static int park_locked(struct fs_node *node, struct waiter *waiter, struct fs_write *write)
{
	struct export_syncs *of_export = &node->info.exp->syncs;
	size_t bytes = REQUEST_BYTES + (size_t)write->result;
	struct node_syncs *syncs = &node->syncs;

	write->was_parked = true;
	write->node_serial = node->serial;
	write->awaited_sync = syncs->wanted = syncs->begun + 1;
	write->needs_syncer = !syncs->has_syncer;
	syncs->has_syncer = true;
	syncs->parked_bytes += bytes;
	of_export->syncers += write->needs_syncer;
	of_export->parked_bytes += bytes;
	return waitq_park(commit_queue(syncs, syncs->wanted), waiter, OVERDUE_MS);
}

int stable_write_commit(const struct fs_caller *caller, struct fs_node *node,
			struct fs_write *write)
{
	bool is_brief = (size_t)write->result <= MAX_BRIEF_BYTES && rpc_may_keep_loop();
	bool parks = caller->waiter && !write->was_parked && !is_brief &&
		     has_room(&node->info.exp->syncs);
	struct mutex *mutex = &node->info.inode->mutex;
	int err;

	if (is_brief)
		rpc_will_block_briefly();
	else if (!parks)
		rpc_will_block();
	mutex_lock(mutex);
	if (parks) {
		err = park_locked(node, caller->waiter, write);
	} else {
		commit_await_locked(node, node->syncs.begun + 1);
		err = outcome_locked(node, write);
	}
	mutex_unlock(mutex);
	return err;
}

bool fs_write_resumes(struct fs_node *node, struct fs_write *write)
{
	struct mutex *mutex = &node->info.inode->mutex;
	bool synced;

	if (!write->awaited_sync)
		return false;
	mutex_lock(mutex);
	synced = node->serial == write->node_serial && node->syncs.ended >= write->awaited_sync;
	if (synced)
		outcome_locked(node, write);
	mutex_unlock(mutex);
	write->awaited_sync = 0;
	write->was_parked = !synced;
	return synced;
}

static void end_syncer_locked(struct fs_node *node)
{
	struct export_syncs *of_export = &node->info.exp->syncs;

	of_export->parked_bytes -= node->syncs.parked_bytes;
	of_export->syncers--;
	node->syncs.parked_bytes = 0;
	node->syncs.has_syncer = false;
}

static void run_syncer(void *arg)
{
	struct fs_node *node = arg;
	struct node_syncs *syncs = &node->syncs;

	mutex_lock(&node->info.inode->mutex);
	while (syncs->ended < syncs->wanted) {
		size_t bytes = syncs->parked_bytes;

		commit_await_locked(node, syncs->wanted);
		syncs->parked_bytes -= bytes;
		node->info.exp->syncs.parked_bytes -= bytes;
	}
	end_syncer_locked(node);
	mutex_unlock(&node->info.inode->mutex);
	node_put_now(node);
}

/* With no thread to be had, the WRITEs run again as if their sync were overdue. */
void fs_start_syncer(struct fs_node *node)
{
	struct node_syncs *syncs = &node->syncs;

	if (rpc_run_in_background(run_syncer, node) == 0)
		return;
	mutex_lock(&node->info.inode->mutex);
	end_syncer_locked(node);
	waitq_wake_all(commit_queue(syncs, syncs->wanted), -EAGAIN);
	mutex_unlock(&node->info.inode->mutex);
	fs_node_put(node);
}
