/*
 * Weak cache consistency: whether a request's change had its file to itself.
 *
 * A client keeps what it has cached of a file only if it is told that nothing but its own change
 * lay between two readings of the attributes. On an exclusive export every change is one of ours,
 * so the inode's count of them settles that, and nobody waits.
 */
#include "nfs/fs/private.h"

int fs_read_before(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before)
{
	struct fs_inode *inode = node->info.inode;
	int err;

	before->request = caller->waiter;
	before->count = inode->changes.count;
	err = fs_getattr(caller, node, &before->attr);
	before->inode = caller->exclusive && caller->waiter && !err ? inode : NULL;
	return err;
}

/* Any change that showed in the second reading has been counted, if none is in progress now. */
bool fs_changed_alone(const struct fs_before *before)
{
	const struct fs_inode *inode = before->inode;
	uint32_t count;

	if (!inode || inode->changes.in_progress > 0)
		return false;
	count = inode->changes.count - before->count;
	return count == 0 || (count == 1 && inode->changes.last_request == before->request);
}
