/*
 * A node's descriptor for writing.
 *
 * While it is open, the file cannot be run on the server, and no one there sees IN_CLOSE_WRITE. So
 * it does not live as long as the node. It ends with the inode's last NFSv4 writer, or where there
 * is none, a few sweeps after the last write.
 *
 * It is installed and taken away under the inode's mutex. A user counts itself first and then
 * reads it, and the closer takes it away first and then reads the count, so one sees the other.
 */
#include "nfs/fs/private.h"

/* Takes @fd, and returns the descriptor to use. */
static int install(struct fs_node *node, int fd)
{
	int present;

	mutex_lock(&node->info.inode->mutex);
	present = node->write_fd;
	if (present < 0)
		node->write_fd = fd;
	mutex_unlock(&node->info.inode->mutex);
	if (present < 0)
		return fd;
	close(fd);
	return present;
}

int node_hold_write_fd(struct fs_node *node)
{
	int fd;

	assert(node->info.type == S_IFREG);
	atomic_store_explicit(&node->sweeps_since_write, 0, memory_order_relaxed);
	node->write_fd_users++;
	fd = node->write_fd;
	if (fd >= 0)
		return fd;
	node_count_descriptor(node, NODE_WRITE_FD);
	fd = node_reopen(node, O_WRONLY);
	if (fd >= 0)
		return install(node, fd);
	node_release_write_fd(node);
	return fd;
}

static int access_mode_of(int fd)
{
	return fcntl(fd, F_GETFL) & O_ACCMODE;
}

/* A description hears of every error from its opening on, so it may replace one with no data. */
static int make_readable(struct fs_node *node, int write_fd)
{
	int both = node_reopen(node, O_RDWR), err;

	if (both < 0)
		return both;
	err = node->syncs.unstable ? -EBUSY : errno_unless(dup3(both, write_fd, O_CLOEXEC));
	close(both);
	return MIN(err, 0);
}

static int read_through(struct fs_node *node, int write_fd)
{
	int present = node->read_fd;

	if (present < 0) {
		int copy = errno_unless(fcntl(write_fd, F_DUPFD_CLOEXEC, 0));

		if (copy < 0 || atomic_compare_exchange_strong(&node->read_fd, &present, copy))
			return MIN(copy, 0);
		close(copy);
	}
	return errno_unless(dup3(write_fd, present, O_CLOEXEC)) < 0 ? -EBUSY : 0;
}

int node_hold_sole_fd(struct fs_node *node)
{
	int fd = node_hold_write_fd(node), err;

	if (fd < 0 || fd == node->read_fd)
		return fd;
	node_count_descriptor(node, NODE_READ_FD);
	err = access_mode_of(fd) == O_RDWR ? 0 : make_readable(node, fd);
	err = err ?: read_through(node, fd);
	if (err)
		node_release_write_fd(node);
	return err ?: fd;
}

int node_hold_open_write_fd(struct fs_node *node)
{
	int fd;

	mutex_lock(&node->info.inode->mutex);
	fd = node->write_fd;
	node->write_fd_users += fd >= 0;
	mutex_unlock(&node->info.inode->mutex);
	return fd >= 0 ? fd : -EBADF;
}

void node_release_write_fd(struct fs_node *node)
{
	node->write_fd_users--;
}

/* Returns whether the descriptor was @fd, and is now the caller's to close. */
static bool take_away(struct fs_node *node, int fd)
{
	bool taken;

	mutex_lock(&node->info.inode->mutex);
	taken = atomic_compare_exchange_strong(&node->write_fd, &fd, -1);
	if (taken && (node->write_fd_users > 0 || node->syncs.unstable)) {
		node->write_fd = fd;
		taken = false;
	}
	mutex_unlock(&node->info.inode->mutex);
	return taken;
}

/* A file that we created or delegated is read through @fd's description, by a number that stays. */
static void make_read_only(struct fs_node *node, int fd)
{
	int read_only = node_reopen(node, O_RDONLY);

	if (read_only < 0)
		return;
	if (take_away(node, fd)) {
		dup3(read_only, node->read_fd, O_CLOEXEC);
		if (fd != node->read_fd)
			close(fd);
	}
	close(read_only);
}

void node_close_write_fd(struct fs_node *node)
{
	int fd = node->write_fd, read_fd = node->read_fd;

	might_block();
	if (fd < 0)
		return;
	if (fd == read_fd || (read_fd >= 0 && access_mode_of(read_fd) == O_RDWR))
		make_read_only(node, fd);
	else if (take_away(node, fd))
		close(fd);
}

void fs_writer_add(struct fs_node *node)
{
	node->info.inode->writers++;
}

void fs_writer_remove(struct fs_node *node)
{
	struct fs_inode *inode = node->info.inode;

	if (--inode->writers > 0)
		return;
	INODE_FOREACH_NODE(each, inode) {
		unstable_sync(each);
		node_close_write_fd(each);
	}
}
