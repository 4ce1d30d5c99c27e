/* Nodes: from a handle or a descriptor to an object held open, and back. */
#include <stdlib.h>

#include "nfs/fs/hidden.h"
#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

static atomic_size_t open_nodes, further_fds;

size_t node_count(void)
{
	return open_nodes;
}

size_t node_descriptors(void)
{
	return open_nodes + further_fds;
}

void node_count_descriptor(struct fs_node *node, enum node_fd which)
{
	if (atomic_fetch_or(&node->counted_fds, which) & which)
		return;
	further_fds++;
	fdcache_make_room(node);
}

struct fs_node *fs_node_get(struct fs_node *node)
{
	atomic_fetch_add_explicit(&node->refs, 1, memory_order_relaxed);
	return node;
}

bool node_try_get(struct fs_node *node)
{
	unsigned int refs = node->refs;

	while (refs > 0 && !atomic_compare_exchange_weak(&node->refs, &refs, refs + 1))
		continue;
	return refs > 0;
}

void node_free(struct fs_node *node)
{
	struct fs_inode *inode = node->info.inode;

	might_block();
	unstable_sync(node);
	local_changes_unwatch(node);
	mutex_lock(&inode->mutex);
	LIST_REMOVE(node, in_inode);
	mutex_unlock(&inode->mutex);
	fs_inode_put(inode);

	if (node->write_fd >= 0 && node->write_fd != node->fd)
		close(node->write_fd);
	if (node->read_fd >= 0 && node->read_fd != node->fd)
		close(node->read_fd);
	read_fds_free(node->read_fds);
	close(node->fd);
	mount_put(node->mnt);
	further_fds -= (size_t)__builtin_popcount(node->counted_fds);
	free(node);
	open_nodes--;
}

void fs_node_put(struct fs_node *node)
{
	if (node && unlikely(--node->refs == 0))
		sweeper_free_node(node);
}

void node_put_now(struct fs_node *node)
{
	if (node && --node->refs == 0)
		node_free(node);
}

struct fs_node *node_next_of_inode(struct fs_inode *inode, struct fs_node *node)
{
	struct fs_node *next;

	mutex_lock(&inode->mutex);
	next = node ? LIST_NEXT(node, in_inode) : LIST_FIRST(&inode->nodes);
	while (next && !node_try_get(next))
		next = LIST_NEXT(next, in_inode);
	mutex_unlock(&inode->mutex);
	node_put_now(node);
	return next;
}

struct fs_node *fs_node_pin(struct fs_node *node)
{
	/* In this order, there are never fewer references than pins. */
	fs_node_get(node)->pins++;
	return node;
}

void node_removed(struct fs_node *node)
{
	fdcache_forget(node);
	if (node->mnt->locator->removed)
		node->mnt->locator->removed(node->mnt, &node->info);
}

/* Whether the name that @node was opened by has been removed. */
static bool has_lost_its_name(const struct fs_node *node)
{
	static const char mark[] = " (deleted)";
	const ssize_t mark_len = sizeof(mark) - 1;
	char path[PATH_MAX];
	ssize_t len = fd_read_link(node->fd, path, sizeof(path) - 1);
	struct statx stx;

	if (len < mark_len || memcmp(path + len - mark_len, mark, mark_len) != 0)
		return false;
	/* A real name may also end in " (deleted)". */
	path[len] = '\0';
	return stat_at(AT_FDCWD, path, &stx) || !same_inode(fs_inode_id_of(&stx), node->info.id);
}

void node_check_removed(struct fs_node *node)
{
	struct statx stx;
	bool one_name;

	if (stat_at(node->fd, "", &stx))
		return;
	one_name =
		S_ISDIR(stx.stx_mode) || (stx.stx_nlink == 1 && identity_is_lower(node->mnt, &stx));
	if (stx.stx_nlink == 0 || (node->hides_removal && one_name && has_lost_its_name(node)))
		node_removed(node);
}

void fs_node_unpin(struct fs_node *node)
{
	if (--node->pins == 0)
		node_check_removed(node);
	node_put_now(node);
}

/* An overlay only covers up what its lower layers hold. A directory in both has one link. */
static bool hides_removal(const struct fs_mount *mnt, const struct statx *stx)
{
	return mnt->is_overlay && mnt->locator == &locate_by_name &&
	       !same_inode(mnt->top, fs_inode_id_of(stx)) &&
	       (identity_is_lower(mnt, stx) || (S_ISDIR(stx->stx_mode) && stx->stx_nlink == 1));
}

int node_new(struct fs_mount *mnt, int fd, bool writable, const struct statx *stx,
	     const struct fs_handle *handle, struct fs_node **result)
{
	bool hidden = fs_is_hidden(stx);
	struct fs_inode *inode = hidden ? NULL : fs_inode_obtain(fs_inode_id_of(stx));
	struct fs_node *node = inode ? malloc(sizeof(*node)) : NULL;

	if (!node) {
		fs_inode_put(inode);
		close(fd);
		return hidden ? -EACCES : -ENOMEM;
	}
	*node = (struct fs_node){
		.info = {
			.exp = mnt->exp,
			.inode = inode,
			.handle = *handle,
			.id = fs_inode_id_of(stx),
			.type = stx->stx_mode & S_IFMT,
			.is_root = !mnt->is_submount && same_inode(mnt->top, fs_inode_id_of(stx)),
		},
		.mnt = mount_get(mnt),
		.refs = 1,
		.hides_removal = hides_removal(mnt, stx),
		.fd = fd,
		.read_fd = writable ? fd : -1,
		.write_fd = writable ? fd : -1,
	};
	open_nodes++;
	commit_init_node(&node->syncs);
	mount_set_fsid(mnt, &node->info);
	mutex_lock(&inode->mutex);
	LIST_INSERT_HEAD(&inode->nodes, node, in_inode);
	mutex_unlock(&inode->mutex);
	*result = fdcache_add(node);
	return 0;
}

int node_from_fd(struct fs_mount *mnt, enum fs_handle_form via, int fd, bool writable,
		 struct fs_node **node, struct statx *stx)
{
	struct fs_handle handle;
	int err = stat_at(fd, "", stx) ?: mount_make_handle(mnt, via, fd, "", stx, &handle);

	if (err) {
		close(fd);
		return err;
	}
	return node_new(mnt, fd, writable, stx, &handle, node);
}

int node_from_handle(struct fs_mount *mnt, int fd, struct slice bytes, struct fs_node **node)
{
	struct fs_handle handle = fs_handle_from_bytes(bytes);
	struct rpc_batch_epoch batch = rpc_batch_epoch();
	struct fs_instant read_at = change_attr_batch_time(batch);
	struct statx stx;
	int err = stat_at(fd, "", &stx);

	if (err || stx.stx_nlink == 0) {
		close(fd);
		return err ?: -ESTALE;
	}
	err = node_new(mnt, fd, false, &stx, &handle, node);
	if (!err)
		attr_batch_add(batch, *node, read_at, &stx);
	return err;
}

int fs_resolve(struct fs_export *exp, struct slice handle, bool submounts, struct waiter *waiter,
	       struct fs_node **result)
{
	struct fs_node *node = fdcache_find(exp, handle);

	/* A file that has been opened for writing is in the upper layer. */
	if (node && unlikely(node->hides_removal) && node->write_fd < 0 && !node->pins &&
	    !locate_by_name_confirms(node) && has_lost_its_name(node)) {
		fdcache_forget(node);
		fs_node_put(node);
		node = NULL;
	}
	if (unlikely(!node)) {
		int err = mount_locate(exp, handle, submounts, waiter, &node);

		if (err)
			return err;
	}
	if (node->mnt->is_submount && !submounts) {
		fs_node_put(node);
		return -ESTALE;
	}
	*result = node;
	return 0;
}
