/*
 * Opening a node for I/O, which by then has been authorised.
 *
 * A file's owner may use it whatever its mode: a client may hold it open from before the mode was
 * set, or have created it read-only. A server that cannot override modes is that owner, and gives
 * itself the permission for as long as it takes to open the file.
 */
#include "nfs/fs/private.h"

enum {
	MODE_LOCKS = 64
};

/* Keeps a client's change of mode from being undone. The one lock held across file calls. */
static pthread_mutex_t mode_locks[MODE_LOCKS] = { [0 ... MODE_LOCKS - 1] =
							  PTHREAD_MUTEX_INITIALIZER };

static pthread_mutex_t *mode_lock(const struct fs_node *node)
{
	return &mode_locks[node->info.id.ino % MODE_LOCKS];
}

static int set_mode(const struct fs_node *node, mode_t mode)
{
	return errno_unless(chmod(fd_path(node->fd).text, mode & ALLPERMS));
}

int node_chmod(const struct fs_node *node, mode_t mode)
{
	int err;

	if (cred_overrides_modes())
		return set_mode(node, mode);
	pthread_mutex_lock(mode_lock(node));
	err = set_mode(node, mode);
	pthread_mutex_unlock(mode_lock(node));
	return err;
}

/* O_NONBLOCK: a local process's lease gives -EAGAIN rather than a long wait. */
static int open_again(const struct fs_node *node, int flags)
{
	return fd_reopen(node->fd, flags | O_NONBLOCK);
}

static int open_as_owner(const struct fs_node *node, int flags)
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

	change_begin(node->info.id);
	fd = set_mode(node, lent) ?: open_again(node, flags);
	/* If a local process has set the mode meanwhile, its choice stands. */
	if (stat_at(node->fd, "", &after) || after.stx_mode == lent)
		set_mode(node, before.stx_mode);
	change_end(node->info.id);
	return fd;
}

static int open_raised(const struct fs_node *node, int flags)
{
	CRED_RAISED_SCOPE();
	return open_again(node, flags);
}

int node_reopen(const struct fs_node *node, int flags)
{
	int fd = open_again(node, flags);

	if (fd == -EACCES)
		fd = open_raised(node, flags);
	if (fd != -EACCES || node->info.type != S_IFREG || cred_overrides_modes())
		return fd;
	pthread_mutex_lock(mode_lock(node));
	fd = open_as_owner(node, flags);
	pthread_mutex_unlock(mode_lock(node));
	return fd;
}

int node_io_fd(struct fs_node *node, int access)
{
	atomic_int *slot = access == W_OK ? &node->write_fd : &node->read_fd;
	int fd = *slot, none = -1;

	if (fd >= 0)
		return fd;
	assert(node->info.type == S_IFREG || node->info.type == S_IFDIR);

	fd = node_reopen(node, access == W_OK ? O_WRONLY : O_RDONLY);
	if (fd < 0 || atomic_compare_exchange_strong(slot, &none, fd))
		return fd;
	close(fd);
	return none;
}
