/*
 * Making changes stable.
 *
 * One sync of a node runs at a time, because of two that run together only one hears of an
 * error. Those who arrive meanwhile share the next: group commit, with no timer. A failed sync is
 * never retried, since the kernel has already dropped the pages; it changes the write verifier,
 * so that clients send their unstable writes again.
 */
#include <stdlib.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"

static _Atomic uint64_t verifier, syncs, sync_errors;

void sync_start(void)
{
	uint64_t random;

	arc4random_buf(&random, sizeof(random));
	verifier = random;
}

uint64_t sync_verifier(void)
{
	return verifier;
}

void fs_stats_read(struct fs_stats *stats)
{
	*stats = (struct fs_stats){ cache_count(), syncs, sync_errors, search_scan_count() };
}

void sync_note_failure(const struct fs_node *node, int err)
{
	verifier++;
	sync_errors++;
	log_limited(LOG_ERR, "cannot write inode %ju of %s to disk: %s",
		    (uintmax_t)node->info.id.ino, node->info.exp->path, strerror(-err));
}

static int sync_now(struct fs_node *node)
{
	bool can_open = node->info.type == S_IFREG || node->info.type == S_IFDIR;
	int fd = node->write_fd, err;

	if (fd < 0 && can_open)
		fd = node_io_fd(node, R_OK);
	node->dirty = false;
	/* Links and devices are never opened, and a local process's lease can keep a file shut. */
	err = errno_unless(fd >= 0 ? fsync(fd) : syncfs(node->mnt->fd));
	syncs++;
	/* A file system with no fsync has nothing to make stable. */
	if (err == -EINVAL)
		return 0;
	if (err)
		sync_note_failure(node, err);
	return err;
}

/* Fails if any sync of the node fails meanwhile: that one may have had our pages. */
int sync_node(struct fs_node *node)
{
	unsigned int failures = node->sync_failures;
	uint64_t needed;
	int err;

	rpc_will_block();
	pthread_mutex_lock(&node->sync_lock);
	for (needed = node->syncs_begun + 1; node->syncs_ended < needed;) {
		if (node->syncs_begun > node->syncs_ended) {
			pthread_cond_wait(&node->sync_done, &node->sync_lock);
			continue;
		}
		node->syncs_begun++;
		pthread_mutex_unlock(&node->sync_lock);
		err = sync_now(node);
		pthread_mutex_lock(&node->sync_lock);
		if (err) {
			/* "Try again" would have the client repeat a change that has been made. */
			node->sync_error = err == -ENOSPC || err == -EDQUOT ? err : -EIO;
			node->sync_failures++;
		}
		node->syncs_ended++;
		pthread_cond_broadcast(&node->sync_done);
	}
	err = node->sync_failures == failures ? 0 : node->sync_error;
	pthread_mutex_unlock(&node->sync_lock);
	return err;
}

/* Before it is closed: a writeback error is reported to open descriptors, and then can be lost. */
void sync_unstable(struct fs_node *node)
{
	struct statx stx;

	if (!node->dirty)
		return;
	if (stat_at(node->fd, "", &stx) == 0 && stx.stx_nlink == 0)
		node->dirty = false;
	else
		sync_node(node);
}

int sync_if_asked(const struct fs_caller *caller, struct fs_node *node)
{
	return caller->sync ? sync_node(node) : 0;
}
