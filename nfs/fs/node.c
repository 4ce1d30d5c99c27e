/* Nodes: from a handle or a descriptor to an object held open, and back. */
#include <stdlib.h>

#include "nfs/fs/private.h"

struct fs_node *fs_node_get(struct fs_node *node)
{
	atomic_fetch_add_explicit(&node->refs, 1, memory_order_relaxed);
	return node;
}

static void node_free(struct fs_node *node)
{
	struct statx stx;

	/* A writeback error is reported to open descriptors; after that it can be lost. */
	if (node->dirty && stat_at(node->fd, "", &stx) == 0 && stx.stx_nlink > 0)
		sync_node(node);

	if (node->write_fd >= 0 && node->write_fd != node->fd)
		close(node->write_fd);
	if (node->read_fd >= 0 && node->read_fd != node->fd)
		close(node->read_fd);
	close(node->fd);
	tree_put(node->tree);
	free(node);
}

void fs_node_put(struct fs_node *node)
{
	if (node && --node->refs == 0)
		node_free(node);
}

struct fs_node *fs_node_pin(struct fs_node *node)
{
	node->pins++;
	return fs_node_get(node);
}

void fs_node_unpin(struct fs_node *node)
{
	struct statx stx;

	if (--node->pins == 0 && stat_at(node->fd, "", &stx) == 0 && stx.stx_nlink == 0)
		cache_forget(node);
	fs_node_put(node);
}

/* Takes @fd, even on failure. */
static int node_new(struct fs_tree *tree, int fd, bool writable, const struct statx *stx,
		    const struct fs_handle *handle, struct fs_node **result)
{
	struct fs_node *node = malloc(sizeof(*node));

	if (!node) {
		close(fd);
		return -ENOMEM;
	}
	*node = (struct fs_node){
		.info = {
			.volume = tree->volume,
			.handle = *handle,
			.id = fs_inode_id_of(stx),
			.fsid = tree->fsid,
			.type = stx->stx_mode & S_IFMT,
			.is_root = !tree->is_submount && same_inode(tree->top, fs_inode_id_of(stx)),
		},
		.tree = tree_get(tree),
		.refs = 1,
		.fd = fd,
		.read_fd = writable ? fd : -1,
		.write_fd = writable ? fd : -1,
		.sync_lock = PTHREAD_MUTEX_INITIALIZER,
		.sync_done = PTHREAD_COND_INITIALIZER,
	};
	*result = cache_add(node);
	return 0;
}

int node_from_fd(struct fs_tree *tree, int fd, bool writable, struct fs_node **node,
		 struct statx *stx)
{
	struct fs_handle handle;
	int err = stat_at(fd, "", stx) ?: tree_make_handle(tree, fd, "", stx->stx_ino, &handle);

	if (err) {
		close(fd);
		return err;
	}
	return node_new(tree, fd, writable, stx, &handle, node);
}

static int open_by_handle(struct fs_tree *tree, struct slice bytes, struct fs_node **node)
{
	struct fs_handle handle = { .len = (uint8_t)bytes.len };
	int fd = tree_open_handle(tree, bytes, O_PATH), err;
	struct statx stx;

	if (fd < 0)
		return fd;
	err = stat_at(fd, "", &stx);
	if (err || stx.stx_nlink == 0) {
		close(fd);
		return err ?: -ESTALE;
	}
	memcpy(handle.bytes, bytes.data, bytes.len);
	return node_new(tree, fd, false, &stx, &handle, node);
}

int fs_resolve(struct fs_volume *volume, struct slice handle, bool submounts,
	       struct fs_node **result)
{
	struct fs_node *node = cache_find(volume, handle);

	if (unlikely(!node)) {
		struct fs_tree *tree;
		int err = tree_by_fs_id(volume, fs_handle_parse(handle).fs_id, submounts, &tree);

		if (err)
			return err;
		err = open_by_handle(tree, handle, &node);
		tree_put(tree);
		if (err)
			return err;
	}
	if (node->tree->is_submount && !submounts) {
		fs_node_put(node);
		return -ESTALE;
	}
	*result = node;
	return 0;
}

int node_reopen(const struct fs_node *node, int flags)
{
	cred_raise();
	/* O_NONBLOCK: a local process's lease gives -EAGAIN rather than a long wait. */
	return open_resolving(AT_FDCWD, fd_path(node->fd).text, flags | O_NONBLOCK, 0);
}

/* Opening one leaves the thread with the server's power. */
int node_io_fd(struct fs_node *node, int access)
{
	atomic_int *slot = access == W_OK ? &node->write_fd : &node->read_fd;
	int fd = *slot, none = -1;

	if (fd >= 0)
		return fd;
	assert(node->info.type == S_IFREG || node->info.type == S_IFDIR);

	fd = node_reopen(node, access == W_OK ? O_RDWR : O_RDONLY);
	if (fd < 0 || atomic_compare_exchange_strong(slot, &none, fd))
		return fd;
	close(fd);
	return none;
}
