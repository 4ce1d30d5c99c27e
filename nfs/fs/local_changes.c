#include "nfs/fs/local_changes.h"

#include "nfs/fs/private.h"
#include "nfs/fs/watch.h"

/* By when the coarsest of timestamps is in the past. */
#define SETTLING_NS INT64_C(2020000000)

/* Stands for all local processes, where a client is named. */
#define LOCAL_CLIENT UINT64_MAX

static void on_change(struct watch *watch)
{
	struct fs_inode *inode = fs_inode_of(watch->node);

	inode->local.count++;
	advance_time(&inode->local.last_heard_ns, clock_ns());
	change_attr_note_client(inode, LOCAL_CLIENT);
}

/* Whether the watch has outlasted the tick of the last change that it heard of. */
static bool heard_whole_tick(const struct inode_local_changes *local)
{
	return local->last_heard_ns <= local->watched_until_ns - SETTLING_NS;
}

void local_changes_watch(struct fs_node *dir)
{
	struct fs_inode *inode = fs_inode_of(dir);
	struct watch *watch;
	int err;

	if (inode_is_watched(inode) || dir->is_unwatchable)
		return;
	watch = malloc(sizeof(*watch));
	if (!watch)
		return;
	*watch = (struct watch){ .changed = on_change,
				 .queue = WATCH_ON_DEMAND,
				 .hears_writes = true };
	err = watch_start(watch, dir);
	if (err) {
		dir->is_unwatchable = err != -EBUSY && !is_transient(err);
		free(watch);
		return;
	}
	dir->watch = watch;
	inode_note_changed(inode);
	if (!heard_whole_tick(&inode->local))
		inode->local.last_heard_ns = 0;
	inode->local.watched_since_ns = clock_ns();
	inode->local.watched_until_ns = INT64_MAX;
}

/*
 * Delivers the notice of every change that has begun to show. The kernel makes a change and queues
 * its notice under the directory's lock, so it is enough to pass through that lock first. Looking
 * up a name that is too long does so with no other effect, and is never answered from a cache.
 */
static bool hear_all(const struct fs_node *dir)
{
	static const char too_long[NAME_MAX + 2] = { [0 ... NAME_MAX] = 'x' };
	struct statx stx;

	if (stat_at(dir->fd, too_long, &stx) != -ENAMETOOLONG)
		return false;
	watch_drain(WATCH_ON_DEMAND);
	return true;
}

void local_changes_unwatch(struct fs_node *node)
{
	struct inode_local_changes *local = &fs_inode_of(node)->local;
	int64_t now;

	if (!node->watch)
		return;
	now = clock_ns();
	local->watched_until_ns = local->last_heard_ns && hear_all(node) ? now : 0;
	local->count++;
	watch_stop(node->watch);
	free(node->watch);
}

bool local_changes_none_since(const struct fs_node *dir, uint32_t count)
{
	const struct fs_inode *inode = fs_inode_of(dir);

	return hear_all(dir) && inode_is_watched(inode) && inode->local.count == count;
}

void local_changes_settle(const struct fs_node *dir, int64_t ctime_ns)
{
	struct fs_inode *inode = fs_inode_of(dir);

	/* A change of ours may hold the lock for as long as the disk hangs. */
	if (inode_is_watched(inode) && inode->local.settled_ctime_ns != ctime_ns &&
	    inode->changes.in_progress == 0 && hear_all(dir))
		inode->local.settled_ctime_ns = ctime_ns;
}

/* A change whose notice is yet to come has not returned, so it may count as later than this. */
static void catch_up(struct fs_inode *inode, int64_t ctime_ns)
{
	struct inode_local_changes *local = &inode->local;
	int64_t own_change = inode->changes.last_ended_ns;

	if (own_change >= local->watched_since_ns)
		advance_time(&local->last_heard_ns, own_change);
	if (local->settled_ctime_ns != ctime_ns)
		watch_drain(WATCH_ON_DEMAND);
}

int64_t local_changes_name_state(struct fs_inode *inode, int64_t ctime_ns, bool may_recur)
{
	const struct inode_local_changes *local = &inode->local;
	bool watched = inode_is_watched(inode);
	int64_t last_heard;

	if (watched)
		catch_up(inode, ctime_ns);
	last_heard = local->last_heard_ns;
	if (may_recur)
		return watched && last_heard >= local->watched_since_ns ? last_heard : 0;
	return heard_whole_tick(local) ? last_heard : 0;
}
