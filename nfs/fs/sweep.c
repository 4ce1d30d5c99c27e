#include "nfs/fs/eviction.h"
#include "nfs/fs/private.h"

void sweeper_init(struct sweeper *sweeper)
{
	*sweeper = (struct sweeper){ .mutex = MUTEX_INIT(RANK_LEAF),
				     .nodes = STAILQ_HEAD_INITIALIZER(sweeper->nodes) };
}

/* Syncs are left to another thread, so that no close waits behind thousands of them. */
static void end_writing(struct fs_node *node)
{
	if (unstable_discard_if_removed(node))
		fdcache_forget_unused(node);
	else if (node->syncs.unstable)
		unstable_sync_later(node);
	else if (node->info.inode->writers == 0)
		node_close_write_fd(node);
	node->awaits_sweeper = false;
	node_put_now(node);
}

static void sweep_nodes_locked(struct sweeper *sweeper)
{
	for (struct fs_node *node; (node = STAILQ_FIRST(&sweeper->nodes));) {
		STAILQ_REMOVE_HEAD(&sweeper->nodes, in_sweeper);
		sweeper->backlog--;
		mutex_unlock(&sweeper->mutex);
		if (node->refs == 0)
			node_free(node);
		else
			end_writing(node);
		mutex_lock(&sweeper->mutex);
	}
}

static void run(struct fs_work *work)
{
	struct fs_export *exp = container_of(work, struct fs_export, sweeper.work);
	struct sweeper *sweeper = &exp->sweeper;

	/* FUSE, NFS and the like ask who is calling, and the thread may have been anyone. */
	cred_assume_server();
	mutex_lock(&sweeper->mutex);
	for (sweep_nodes_locked(sweeper); sweeper->drops_mounts; sweep_nodes_locked(sweeper)) {
		sweeper->drops_mounts = false;
		mutex_unlock(&sweeper->mutex);
		mounts_drop_unused(exp);
		eviction_check_export(exp);
		mutex_lock(&sweeper->mutex);
	}
	sweeper->running = false;
	mutex_unlock(&sweeper->mutex);
	fs_export_put(exp);
}

/* Queues @node, or if that is NULL, the dropping of mounts. */
static void submit(struct fs_export *exp, struct fs_node *node)
{
	struct sweeper *sweeper = &exp->sweeper;
	bool was_running;

	mutex_lock(&sweeper->mutex);
	if (node) {
		STAILQ_INSERT_TAIL(&sweeper->nodes, node, in_sweeper);
		sweeper->backlog++;
	} else {
		sweeper->drops_mounts = true;
	}
	was_running = atomic_exchange(&sweeper->running, true);
	mutex_unlock(&sweeper->mutex);
	if (!was_running)
		fs_run_in_background(fs_export_get(exp), &sweeper->work, run);
}

void sweeper_free_node(struct fs_node *node)
{
	/* Once the node is queued, it may no longer keep its export alive. */
	struct fs_export *exp = fs_export_get(node->info.exp);

	submit(exp, node);
	fs_export_put(exp);
}

void sweeper_end_writing(struct fs_node *node)
{
	if (!atomic_exchange(&node->awaits_sweeper, true))
		submit(node->info.exp, fs_node_get(node));
}

void sweeper_drop_mounts(struct fs_export *exp)
{
	submit(exp, NULL);
}
