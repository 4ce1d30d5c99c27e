/* What recalls a file's delegations, and how the server keeps clear of its own lease. */
#include "nfs/fs/delegated.h"
#include "rpc/sched/rate_limiter.h"

enum {
	/* A parked call keeps one of its client's slots, which a return of its own may need. */
	MAX_PARKED_MS = 5000,

	/* Each wakes the reader of the watch, which soon costs more than the delegation saves. */
	MAX_HOLDER_WRITES = 1024,
};

void delegation_recall_locked(struct fs_delegation *delegation)
{
	struct fs_inode_id id = fs_info(delegation->node)->id;

	if (atomic_exchange(&delegation->recalled, true))
		return;
	delegation->recall(delegation);
	/* The holder will wait for its WRITEs before it returns the delegation. */
	rate_limits_exempt_file(id.dev, id.ino);
}

bool delegated_recall_locked(struct fs_delegated *file, uint64_t clientid)
{
	struct fs_delegation *delegation;
	bool any = false;

	LIST_FOREACH(delegation, &file->delegations, in_file) {
		if (delegation->clientid == clientid)
			continue;
		delegation_recall_locked(delegation);
		any = true;
	}
	file->is_contended |= any;
	return any;
}

void delegations_recall_all(struct fs_inode *inode)
{
	if (!inode || !inode->delegated)
		return;
	mutex_lock(&inode->mutex);
	if (inode->delegated)
		delegated_recall_locked(inode->delegated, 0);
	mutex_unlock(&inode->mutex);
}

void delegated_give_up_locked(struct fs_delegated *file)
{
	lease_drop(&file->lease);
	file->lease_is_paused = false;
	delegated_recall_locked(file, 0);
}

void fs_delegation_recall(struct fs_delegation *delegation)
{
	struct fs_inode *inode = fs_inode_of(delegation->node);

	mutex_lock(&inode->mutex);
	delegation_recall_locked(delegation);
	mutex_unlock(&inode->mutex);
}

bool fs_is_being_recalled(const struct fs_node *node)
{
	struct fs_inode *inode = fs_inode_of(node);
	bool recalled;

	if (!inode->delegated)
		return false;
	mutex_lock(&inode->mutex);
	recalled = inode->delegated && inode->delegated->is_contended;
	mutex_unlock(&inode->mutex);
	return recalled;
}

static int await_return(const struct fs_caller *caller, struct fs_inode *inode, int access)
{
	struct fs_delegated *file;
	int err = 0;

	mutex_lock(&inode->mutex);
	while (!err && (file = inode->delegated) && (access == W_OK || file->lease.writes) &&
	       delegated_recall_locked(file, caller->clientid)) {
		if (!caller->waiter)
			inode_sleep(inode, &file->waiters);
		else if (waitq_take_result(&file->waiters, caller->waiter) == -ETIMEDOUT)
			err = -EAGAIN;
		else
			err = waitq_park(&file->waiters, caller->waiter, MAX_PARKED_MS);
	}
	mutex_unlock(&inode->mutex);
	return err;
}

int delegations_admit_change(const struct fs_caller *caller, struct fs_inode *inode)
{
	if (caller->clientid && inode->write_holder == caller->clientid)
		return 0;
	return inode->delegated ? await_return(caller, inode, W_OK) : 0;
}

int fs_recall_conflicts(const struct fs_caller *caller, const struct fs_node *node, int access)
{
	if (access == W_OK)
		return delegations_admit_change(caller, fs_inode_of(node));
	return fs_other_write_holder(caller, node) ? await_return(caller, fs_inode_of(node), R_OK)
						   : 0;
}

/*
 * Linux returns a delegation before it removes the file, or changes one that it only reads. If it
 * has not, the change comes from another of its mounts, which has a cache of its own.
 */
static bool bypasses_holders_cache(const struct fs_delegated *file, bool unlinks)
{
	return unlinks || (!file->lease.writes && file->node->info.type == S_IFREG);
}

void delegations_pause(struct fs_inode *inode, bool unlinks)
{
	struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	if (file && bypasses_holders_cache(file, unlinks))
		delegation_recall_locked(LIST_FIRST(&file->delegations));
	if (file && file->own_changes++ == 0 && file->lease.kind == LEASE_ON_ALL) {
		lease_drop(&file->lease);
		file->lease_is_paused = true;
	}
	mutex_unlock(&inode->mutex);
}

/* The watch has heard of whatever a local process did meanwhile. */
void delegations_resume(struct fs_inode *inode)
{
	struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	if (file && file->own_changes > 0 && --file->own_changes == 0 && file->lease_is_paused) {
		file->lease_is_paused = false;
		if (lease_take(&file->lease))
			delegated_give_up_locked(file);
	}
	mutex_unlock(&inode->mutex);
}

void delegations_count_write(struct fs_inode *inode)
{
	if (++inode->holder_writes != MAX_HOLDER_WRITES)
		return;
	mutex_lock(&inode->mutex);
	if (inode->write_holder)
		delegation_recall_locked(LIST_FIRST(&inode->delegated->delegations));
	mutex_unlock(&inode->mutex);
}

void delegations_make_way(struct fs_inode *inode, int flags)
{
	struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	if (file && (file->lease.writes || (flags & O_ACCMODE) != O_RDONLY))
		delegated_give_up_locked(file);
	mutex_unlock(&inode->mutex);
}

int delegations_dup(struct fs_inode *inode)
{
	struct fs_delegated *file;
	int fd = -ENOENT;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	if (file && file->lease.writes && (file->lease.kind || file->lease_is_paused)) {
		fd = fcntl(file->lease.fd, F_DUPFD_CLOEXEC, 0);
		fd = fd < 0 ? -errno : fd;
	}
	mutex_unlock(&inode->mutex);
	return fd;
}
