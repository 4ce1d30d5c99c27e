/*
 * Weak cache consistency: whether a request's change had its file to itself.
 *
 * A client keeps what it has cached of a file only if it is told that nothing but its own change
 * lay between two readings of the attributes. The inode's count rules out the server's other
 * changes, and nobody waits. Local processes are ruled out in one of three ways:
 *
 *  - On an exclusive export there are none.
 *  - A directory is watched: see local_changes.h.
 *  - A file can be written through a mapping, of which no notice comes. So all that an NFSv3 client
 *    can cache of it is compared. That is worth its cost for a small file which was just created,
 *    as by tar or cp -p. A WRITE needs no proof, since clients assume that theirs was alone.
 */
#include <sys/xattr.h>

#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

#define MAX_COMPARED_DATA (128 * KiB)
#define MAX_COMPARED_ACL  (1 * KiB)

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
	/* A reading that the batch shares may be older than a local change that was just counted.
	 */
	if (watched)
		reader.batch = (struct rpc_batch_epoch){ 0 };
	err = fs_getattr(&reader, node, &before->attr);
	before->proof = err || !caller->waiter ? FS_PROOF_NONE
			: caller->exclusive    ? FS_PROOF_EXCLUSIVE
			: watched	       ? FS_PROOF_WATCH
					       : FS_PROOF_NONE;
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

/* Hashes the data and the ACL under a secret key. The node's own descriptor would set the atime. */
static bool digest_file(const struct fs_node *node, size_t size, uint64_t *digest)
{
	int fd = fd_reopen(node->fd, O_RDONLY | O_NOATIME | O_NONBLOCK), acl_len = -1;
	uint8_t *bytes;

	if (fd < 0)
		return false;
	bytes = malloc(size + MAX_COMPARED_ACL);
	if (bytes && pread(fd, bytes, size, 0) == (ssize_t)size)
		acl_len = errno_unless(
			fgetxattr(fd, "system.posix_acl_access", bytes + size, MAX_COMPARED_ACL));
	if (acl_len == -ENODATA || acl_len == -EOPNOTSUPP)
		acl_len = 0;
	if (acl_len >= 0)
		*digest = table_hash(slice_make(bytes, size + (size_t)acl_len));
	free(bytes);
	close(fd);
	return acl_len >= 0;
}

/* Opening a delegated file would break the server's own lease. */
static bool is_worth_comparing(const struct fs_node *node)
{
	bool was_just_created = node->write_fd == node->fd;

	return was_just_created && node->mnt->is_local && !fs_inode_of(node)->delegated;
}

/* The digest is of the state that @before describes only if the ctime has not moved meanwhile. */
static bool take_digest(const struct fs_caller *caller, struct fs_before *before)
{
	const struct statx *stx = &before->attr.stx;
	struct statx again;

	return stx->stx_size > 0 && stx->stx_size <= MAX_COMPARED_DATA &&
	       caller_assume(caller, NULL, 0) == 0 &&
	       digest_file(before->node, stx->stx_size, &before->digest) &&
	       stat_at(before->node->fd, "", &again) == 0 &&
	       timestamp_ns(again.stx_ctime) == timestamp_ns(stx->stx_ctime);
}

void fs_prepare_wcc(const struct fs_caller *caller, struct fs_node *node,
		    const struct fs_sattr *sattr, struct fs_before *before)
{
	before->proof = FS_PROOF_NONE;
	before->sattr = sattr;
	watch_if_needed(caller, node);
	if (caller->exclusive || inode_is_watched(fs_inode_of(node)))
		read_before(caller, node, before);
	else if (sattr && !(sattr->valid & FS_SET_SIZE) && is_worth_comparing(node) &&
		 read_before(caller, node, before) == 0 && take_digest(caller, before))
		before->proof = FS_PROOF_COMPARISON;
	if (before->proof && change_attr_ctime_is_shared(node, &before->attr))
		before->proof = FS_PROOF_NONE;
}

static bool differs_only_as_asked(const struct fs_before *before, const struct statx *now)
{
	const struct statx *was = &before->attr.stx;
	const struct fs_sattr *sattr = before->sattr;
	mode_t mode = sattr->valid & FS_SET_MODE ? sattr->mode : was->stx_mode;
	uint64_t digest;

	return (now->stx_mode & ALLPERMS) == (mode & ALLPERMS) &&
	       now->stx_uid == (sattr->valid & FS_SET_UID ? sattr->uid : was->stx_uid) &&
	       now->stx_gid == (sattr->valid & FS_SET_GID ? sattr->gid : was->stx_gid) &&
	       now->stx_nlink == was->stx_nlink && now->stx_size == was->stx_size &&
	       digest_file(before->node, now->stx_size, &digest) && digest == before->digest;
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

bool fs_changed_alone(const struct fs_before *before, const struct fs_attr *after)
{
	if (before->proof == FS_PROOF_NONE || !no_other_request(before))
		return false;
	if (before->proof == FS_PROOF_WATCH)
		return local_changes_none_since(before->node, before->local_count);
	return before->proof == FS_PROOF_EXCLUSIVE || differs_only_as_asked(before, &after->stx);
}
