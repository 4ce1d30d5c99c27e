/*
 * Opening a node for I/O, which by then has been authorised.
 *
 * A file's owner may use it whatever its mode: a client may hold it open from before the mode was
 * set, or have created it read-only. A server that cannot override modes is that owner, and lends
 * itself the permission for as long as it takes to open the file. Meanwhile the change hook holds
 * back any client's change of mode, which would otherwise be undone.
 */
#include "nfs/fs/delegation.h"
#include "nfs/fs/private.h"

static int set_mode(const struct fs_node *node, mode_t mode)
{
	return errno_unless(chmod(fd_path(node->fd).text, mode & ALLPERMS));
}

/* With O_NONBLOCK, a local process's lease gives -EAGAIN rather than a long wait. */
static int open_again(const struct fs_node *node, int flags)
{
	int fd;

	if (unlikely(node->info.inode->delegated))
		delegations_make_way(node->info.inode, flags);
	fd = reopen_by_handle(node, flags | O_NONBLOCK);
	return fd >= 0 || fd == -EAGAIN ? fd : fd_reopen(node->fd, flags | O_NONBLOCK);
}

static int open_raised(const struct fs_node *node, int flags)
{
	CRED_RAISED_SCOPE();
	return open_again(node, flags);
}

static int open_with_lent_mode(const struct fs_node *node, int flags, bool *changed)
{
	int access = flags & O_ACCMODE, fd;
	struct statx before, after;
	mode_t lent;

	/* The set-group-id bit of another group could not be put back. */
	if (stat_at(node->fd, "", &before) || before.stx_uid != geteuid() ||
	    (before.stx_mode & S_ISGID && before.stx_gid != getegid()))
		return -EACCES;
	lent = before.stx_mode | (access == O_WRONLY ? 0 : S_IRUSR) |
	       (access == O_RDONLY ? 0 : S_IWUSR);
	if (lent == before.stx_mode)
		return open_again(node, flags);

	*changed = true;
	fd = set_mode(node, lent) ?: open_again(node, flags);
	/* If a local process has set the mode meanwhile, its choice stands. */
	if (stat_at(node->fd, "", &after) || after.stx_mode == lent)
		set_mode(node, before.stx_mode);
	return fd;
}

static int open_as_owner(const struct fs_node *node, int flags)
{
	const struct fs_caller server = { .cred = { .uid = geteuid(), .gid = getegid() } };
	struct change change = change_of_node(CHANGE_LEND_MODE, &server, node);
	int fd = change_begin(&change);
	bool changed = false;

	if (fd < 0)
		return fd;
	fd = open_with_lent_mode(node, flags, &changed);
	change_end(&change, changed, fd);
	return fd;
}

int node_reopen(const struct fs_node *node, int flags)
{
	int fd = open_again(node, flags);

	if (fd == -EACCES)
		fd = open_raised(node, flags);
	if (fd == -EACCES && node->info.type == S_IFREG && !cred_overrides_modes())
		fd = open_as_owner(node, flags);
	return fd;
}

int node_read_fd(struct fs_node *node)
{
	int fd = node->read_fd, none = -1;

	if (fd >= 0)
		return fd;
	assert(node->info.type == S_IFREG || node->info.type == S_IFDIR);

	node_count_descriptor(node, NODE_READ_FD);
	fd = node_reopen(node, O_RDONLY);
	if (fd < 0 || atomic_compare_exchange_strong(&node->read_fd, &none, fd))
		return fd;
	close(fd);
	return none;
}
