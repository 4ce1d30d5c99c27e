/* The beginning and the end of a file's delegations. */
#include "nfs/fs/delegated.h"

enum {
	BACK_OFF_S = 30,
	BACK_OFF_BITS = 14,
};

/* A write delegation keeps its file open for writing, and such a file cannot be run. */
#define PROGRAM_BITS (S_IXUSR | S_IXGRP | S_IXOTH | S_ISUID | S_ISGID)

static struct wait_reason for_return = { .name = "delegation" };

/* Files that were lately recalled: a hash, and the second until which none is to be granted. */
static _Atomic uint64_t back_offs[1 << BACK_OFF_BITS];

/* It goes by the handle, since a new file soon has the number of one that was removed. */
static _Atomic uint64_t *back_off_of(const struct fs_node *node, uint32_t *tag)
{
	uint64_t hash = table_hash(fs_handle_bytes(&node->info.handle));

	*tag = (uint32_t)hash;
	return &back_offs[hash >> (64 - BACK_OFF_BITS)];
}

static void back_off(const struct fs_node *node)
{
	uint32_t tag;
	_Atomic uint64_t *entry = back_off_of(node, &tag);

	*entry = (uint64_t)tag << 32 | (uint32_t)(clock_ms() / 1000 + BACK_OFF_S);
}

static bool is_backing_off(const struct fs_node *node)
{
	uint32_t tag;
	uint64_t entry = *back_off_of(node, &tag);

	return entry >> 32 == tag && (uint32_t)entry > clock_ms() / 1000;
}

static void stop_writing(struct fs_delegated *file)
{
	if (!atomic_exchange(&file->is_writer, false))
		return;
	node_release_write_fd(file->node);
	fs_writer_remove(file->node);
}

static void put_file(struct fs_delegated *file)
{
	if (--file->refs > 0)
		return;
	fs_node_unpin(file->node);
	free(file);
}

/*
 * A process that waits to run the file would go on as the lease ends, a moment before the file is
 * closed, and would fail. So a file that becomes a program is let go before anyone waits for it.
 */
void delegations_check_mode(struct fs_inode *inode)
{
	struct fs_delegated *file;
	struct statx stx;

	mutex_lock(&inode->mutex);
	file = inode->write_holder ? inode->delegated : NULL;
	if (file)
		file->refs++;
	mutex_unlock(&inode->mutex);
	if (!file)
		return;
	if (stat_at(file->node->fd, "", &stx) == 0 && stx.stx_mode & PROGRAM_BITS) {
		mutex_lock(&inode->mutex);
		delegated_give_up_locked(file);
		mutex_unlock(&inode->mutex);
		stop_writing(file);
	}
	put_file(file);
}

static void act_on_notice(struct fs_work *work)
{
	struct fs_delegated *file = container_of(work, struct fs_delegated, notice);
	struct fs_inode *inode = fs_inode_of(file->node);

	file->has_notice = false;
	mutex_lock(&inode->mutex);
	delegated_recall_locked(file, 0);
	mutex_unlock(&inode->mutex);
	delegations_check_mode(inode);
	put_file(file);
}

static void on_local_change(struct watch *watch)
{
	struct fs_delegated *file = container_of(watch, struct fs_delegated, watch);

	if (atomic_exchange(&file->has_notice, true))
		return;
	file->refs++;
	fs_run_in_background(file->node->info.exp, &file->notice, act_on_notice);
}

/* Returns the descriptor that is to have the lease. The kernel counts the server's other opens. */
static int prepare_descriptor(struct fs_delegated *file)
{
	struct fs_node *node = file->node;
	int fd;

	if (!file->lease.writes) {
		if (node->write_fd >= 0)
			node_close_write_fd(node);
		return node_read_fd(node);
	}
	fd = node_hold_sole_fd(node);
	if (fd >= 0) {
		fs_writer_add(node);
		file->is_writer = true;
	}
	return fd;
}

struct fs_delegated *delegated_new(struct fs_node *node, bool writes)
{
	struct fs_delegated *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct fs_delegated){
		.node = fs_node_pin(node),
		.refs = 1,
		.watch = { .changed = on_local_change,
			   .queue = WATCH_PROMPT,
			   .hears_writes = true },
		.lease = { .inode = node->info.inode, .writes = writes },
	};
	waitq_init(&file->waiters, &for_return);
	return file;
}

static int open_file(struct fs_node *node, bool writes, struct fs_delegated **result)
{
	struct fs_delegated *file = delegated_new(node, writes);
	int err;

	if (!file)
		return -ENOMEM;
	err = watch_start(&file->watch, node);
	if (err) {
		put_file(file);
		return err;
	}
	file->lease.fd = prepare_descriptor(file);
	*result = file;
	return MIN(file->lease.fd, 0);
}

static struct fs_delegation *find_locked(const struct fs_delegated *file, uint64_t clientid)
{
	struct fs_delegation *delegation;

	LIST_FOREACH(delegation, &file->delegations, in_file) {
		if (delegation->clientid == clientid)
			break;
	}
	return delegation;
}

void delegated_add_locked(struct fs_delegated *file, struct fs_delegation *delegation)
{
	LIST_INSERT_HEAD(&file->delegations, delegation, in_file);
	file->lease.inode->delegated = file;
	file->lease.inode->holder_writes = 0;
	if (delegation->writes)
		file->lease.inode->write_holder = delegation->clientid;
}

static int join_locked(struct fs_delegated *file, struct fs_delegation *delegation)
{
	struct fs_delegation *own = find_locked(file, delegation->clientid);

	/* A holder has no need to open its file for writing, but for a mount with another cache. */
	if (own && delegation->writes)
		delegation_recall_locked(own);
	if (own || delegation->writes || file->lease.writes || file->is_contended ||
	    file->node != delegation->node || file->lease.inode->changes.in_progress > 0)
		return -EBUSY;
	delegated_add_locked(file, delegation);
	return 0;
}

/* Without F_SETDELEG a directory can have no lease, and its watch has to do. */
static int install_locked(struct fs_delegated *file, struct fs_delegation *delegation)
{
	struct fs_inode *inode = file->lease.inode;
	int err;

	inode->delegated = file;
	err = inode->changes.in_progress > 0 ? -EBUSY : lease_take(&file->lease);
	if (err && !(err == -EINVAL && file->node->info.type == S_IFDIR)) {
		inode->delegated = NULL;
		return err == -EBUSY || err == -EAGAIN ? -EBUSY : -EOPNOTSUPP;
	}
	delegated_add_locked(file, delegation);
	return 0;
}

int fs_delegation_begin(struct fs_delegation *delegation, struct fs_node *node)
{
	struct fs_inode *inode = node->info.inode;
	struct fs_delegated *file = NULL;
	int err;

	if (node->info.exp->pause || is_backing_off(node) ||
	    (!delegation->writes && inode->writers > 0))
		return -EBUSY;
	delegation->node = node;
	mutex_lock(&inode->mutex);
	err = inode->delegated ? join_locked(inode->delegated, delegation) : -ENOENT;
	mutex_unlock(&inode->mutex);
	if (err != -ENOENT)
		return err;

	err = open_file(node, delegation->writes, &file);
	if (!err) {
		mutex_lock(&inode->mutex);
		err = inode->delegated ? -EBUSY : install_locked(file, delegation);
		mutex_unlock(&inode->mutex);
	}
	if (err)
		fs_delegated_close(file);
	return err;
}

int fs_delegation_getattr(const struct fs_delegation *delegation, const struct fs_caller *caller,
			  struct fs_attr *attr)
{
	struct fs_caller afresh = *caller;
	int err;

	afresh.batch = (struct rpc_batch_epoch){ 0 };
	err = fs_getattr(&afresh, delegation->node, attr);
	if (err || attr->stx.stx_nlink == 0)
		return err ?: -ESTALE;
	return delegation->writes && attr->stx.stx_mode & PROGRAM_BITS ? -EOPNOTSUPP : 0;
}

struct fs_delegated *fs_delegation_end(struct fs_delegation *delegation)
{
	struct fs_inode *inode = fs_inode_of(delegation->node);
	struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	LIST_REMOVE(delegation, in_file);
	if (file->is_contended)
		back_off(file->node);
	/* A waiter may hold the one that is left, and waits for no other. */
	if (LIST_EMPTY(&file->delegations) || !LIST_NEXT(LIST_FIRST(&file->delegations), in_file))
		waitq_wake_all(&file->waiters, 0);
	if (LIST_EMPTY(&file->delegations)) {
		lease_drop(&file->lease);
		inode->write_holder = 0;
		inode->delegated = NULL;
	} else {
		file = NULL;
	}
	mutex_unlock(&inode->mutex);
	return file;
}

void fs_delegated_close(struct fs_delegated *file)
{
	if (!file)
		return;
	stop_writing(file);
	watch_stop(&file->watch);
	put_file(file);
}

static void close_in_background(struct fs_work *work)
{
	fs_delegated_close(container_of(work, struct fs_delegated, closing));
}

void fs_delegated_close_later(struct fs_delegated *file)
{
	if (file)
		fs_run_in_background(file->node->info.exp, &file->closing, close_in_background);
}

struct fs_delegation *fs_delegation_find(const struct fs_node *node, uint64_t clientid)
{
	struct fs_inode *inode = fs_inode_of(node);
	struct fs_delegation *delegation;

	mutex_lock(&inode->mutex);
	delegation = inode->delegated ? find_locked(inode->delegated, clientid) : NULL;
	mutex_unlock(&inode->mutex);
	return delegation;
}

int64_t fs_recall_ms(void)
{
	return lease_break_ms();
}

int fs_delegations_start(void)
{
	return leases_start(delegations_recall_all);
}
