/*
 * Nodes with unstable data: written, and not yet synced.
 *
 * Only the descriptor that wrote the data is sure to hear that it was lost. So such a node stays in
 * the descriptor cache with that descriptor open, where a COMMIT will find it, until it is synced.
 * Since the cache cannot evict these nodes, their number is limited here, and an export that
 * reaches the limit pays with syncs of its own files.
 */
#include "nfs/fs/private.h"

static atomic_size_t unstable_nodes;

void unstable_init_export(struct export_syncs *syncs)
{
	*syncs = (struct export_syncs){
		.mutex = MUTEX_INIT(RANK_EXPORT),
		.recent = TAILQ_HEAD_INITIALIZER(syncs->recent),
		.due = TAILQ_HEAD_INITIALIZER(syncs->due),
	};
}

/* Either the node's present list or @list may be NULL, which stands for having no unstable data. */
static void move_locked(struct fs_node *node, struct node_list *list)
{
	struct node_list *from = node->syncs.unstable;
	int added = (list != NULL) - (from != NULL);

	if (from)
		TAILQ_REMOVE(from, node, syncs.link);
	if (list)
		TAILQ_INSERT_TAIL(list, node, syncs.link);
	node->syncs.unstable = list;
	node->info.exp->syncs.unstable_nodes += added;
	unstable_nodes += added;
}

void unstable_mark(struct fs_node *node)
{
	struct export_syncs *syncs = &node->info.exp->syncs;

	if (node->syncs.unstable)
		return;
	mutex_lock(&syncs->mutex);
	if (!node->syncs.unstable)
		move_locked(node, &syncs->recent);
	mutex_unlock(&syncs->mutex);
}

void unstable_clear(struct fs_node *node)
{
	struct export_syncs *syncs = &node->info.exp->syncs;

	if (!node->syncs.unstable)
		return;
	mutex_lock(&syncs->mutex);
	move_locked(node, NULL);
	mutex_unlock(&syncs->mutex);
}

bool unstable_discard_if_removed(struct fs_node *node)
{
	struct statx stx;

	if (!node->syncs.unstable || stat_at(node->fd, "", &stx) || stx.stx_nlink > 0)
		return false;
	unstable_clear(node);
	return true;
}

void unstable_sync(struct fs_node *node)
{
	if (!unstable_discard_if_removed(node) && node->syncs.unstable)
		commit_node(node);
}

static struct fs_node *get_oldest_locked(struct node_list *list)
{
	struct fs_node *node;

	TAILQ_FOREACH(node, list, syncs.link) {
		if (node_try_get(node))
			break;
	}
	return node;
}

/* An export's own nodes count twice, so that it always leaves room for the others. */
static bool has_room(const struct export_syncs *syncs)
{
	size_t limit = fdcache_limit();

	return unstable_nodes + syncs->unstable_nodes < limit + limit / 4;
}

void unstable_admit(struct fs_node *node)
{
	struct export_syncs *syncs = &node->info.exp->syncs;
	bool must_sync = !node->syncs.unstable && !has_room(syncs);
	struct fs_node *victim = NULL;

	unstable_mark(node);
	if (unlikely(!node->cached)) {
		victim = fs_node_get(node); /* No COMMIT could find it. */
	} else if (unlikely(must_sync)) {
		mutex_lock(&syncs->mutex);
		victim = get_oldest_locked(&syncs->due) ?: get_oldest_locked(&syncs->recent);
		mutex_unlock(&syncs->mutex);
	}
	if (victim) {
		unstable_sync(victim);
		node_put_now(victim);
	}
}

static void sync_due_nodes(struct fs_work *work)
{
	struct fs_export *exp = container_of(work, struct fs_export, syncs.work);
	struct export_syncs *syncs = &exp->syncs;

	cred_assume_server();
	mutex_lock(&syncs->mutex);
	for (struct fs_node *node; (node = get_oldest_locked(&syncs->due));) {
		move_locked(node, &syncs->recent);
		mutex_unlock(&syncs->mutex);
		unstable_sync(node);
		node_put_now(node);
		mutex_lock(&syncs->mutex);
	}
	syncs->is_syncing_due = false;
	mutex_unlock(&syncs->mutex);
	fs_export_put(exp);
}

void unstable_sync_later(struct fs_node *node)
{
	struct fs_export *exp = node->info.exp;
	struct export_syncs *syncs = &exp->syncs;

	mutex_lock(&syncs->mutex);
	if (node->syncs.unstable == &syncs->recent)
		move_locked(node, &syncs->due);
	if (!syncs->is_syncing_due)
		fs_run_in_background(fs_export_get(exp), &syncs->work, sync_due_nodes);
	syncs->is_syncing_due = true;
	mutex_unlock(&syncs->mutex);
}
