/*
 * Weak cache consistency: whether a request's change had its file to itself.
 *
 * A client keeps what it has cached of a file only if it is told that nothing but its own change
 * lay between two readings of the attributes. The inode's count rules out the server's other
 * changes, and nobody waits. An exclusive export has no local changes, and on others a directory
 * is watched for them: see local_changes.h.
 *
 * A file has no such proof, since it can be written through a mapping with no notice. Linux clients
 * would gain little by one: they assume that a WRITE was alone, and read a file again after a
 * SETATTR whatever its reply says.
 */
#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

static int read_before(const struct fs_caller *caller, struct fs_node *node,
		       struct fs_before *before)
{
	const struct fs_inode *inode = fs_inode_of(node);
	struct fs_caller reader = *caller;
	bool watched;
	int err;

	before->node = node;
	before->request = caller->waiter;
	before->count = inode->changes.count;
	before->local_count = inode->local.count;
	watched = inode_is_watched(inode);
	/* The batch's reading may be older than a local change that has been counted. */
	if (watched)
		reader.batch = (struct rpc_batch_epoch){ 0 };
	err = fs_getattr(&reader, node, &before->attr);
	if (err || !caller->waiter || !(caller->exclusive || watched))
		before->proof = FS_PROOF_NONE;
	else
		before->proof = caller->exclusive ? FS_PROOF_EXCLUSIVE : FS_PROOF_WATCH;
	return err;
}

static void watch_if_needed(const struct fs_caller *caller, struct fs_node *node)
{
	if (node->info.type == S_IFDIR && !caller->exclusive && !caller->read_only)
		local_changes_watch(node);
}

int fs_read_before(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before)
{
	watch_if_needed(caller, node);
	return read_before(caller, node, before);
}

void fs_prepare_wcc(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before)
{
	before->proof = FS_PROOF_NONE;
	watch_if_needed(caller, node);
	if (caller->exclusive || inode_is_watched(fs_inode_of(node)))
		read_before(caller, node, before);
	if (before->proof && change_attr_ctime_is_shared(node, &before->attr))
		before->proof = FS_PROOF_NONE;
}

/* Any change that showed in the second reading has been counted, if none is in progress now. */
static bool no_other_request(const struct fs_before *before)
{
	const struct inode_changes *changes = &fs_inode_of(before->node)->changes;
	uint32_t count;

	if (changes->in_progress > 0)
		return false;
	count = changes->count - before->count;
	return count == 0 || (count == 1 && changes->last_request == before->request);
}

bool fs_changed_alone(const struct fs_before *before)
{
	if (before->proof == FS_PROOF_NONE || !no_other_request(before))
		return false;
	return before->proof == FS_PROOF_EXCLUSIVE ||
	       local_changes_none_since(before->node, before->local_count);
}
