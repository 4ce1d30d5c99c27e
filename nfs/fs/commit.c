/*
 * Syncing a node.
 *
 * One sync of a node runs at a time, because of two that run together only one hears of an
 * error. Those who arrive meanwhile share the next: group commit, with no timer. A failed sync is
 * never retried, since the kernel has already dropped the pages; it changes the write verifier,
 * so that clients send their unstable writes again.
 */
#include <stdlib.h>

#include "nfs/fs/eviction.h"
#include "nfs/fs/private.h"
#include "rpc/util/log.h"

static _Atomic uint64_t verifier, sync_count, sync_errors;
static struct wait_reason for_sync = { .name = "sync" };

void commit_start(void)
{
	uint64_t random;

	arc4random_buf(&random, sizeof(random));
	verifier = random;
}

void commit_init_node(struct node_syncs *syncs)
{
	for (size_t i = 0; i < ARRAY_SIZE(syncs->waiters); i++)
		waitq_init(&syncs->waiters[i], &for_sync);
}

uint64_t commit_verifier(void)
{
	return verifier;
}

void commit_set_verifier(uint64_t inherited)
{
	verifier = inherited;
}

void fs_stats_read(struct fs_stats *stats)
{
	*stats = (struct fs_stats){ node_count(), sync_count, sync_errors, reconnect_scan_count() };
}

void commit_note_failure(const struct fs_node *node, int err)
{
	verifier++;
	sync_errors++;
	log_limited(LOG_ERR, "cannot write inode %ju of %s to disk: %s",
		    (uintmax_t)node->info.id.ino, node->info.exp->path, strerror(-err));
}

static int sync_now(struct fs_node *node)
{
	int write_fd = node_hold_open_write_fd(node), fd = write_fd, err;

	if (fd < 0 && (node->info.type == S_IFREG || node->info.type == S_IFDIR))
		fd = node_read_fd(node);
	/* A writer that has opened a descriptor since we looked needs a sync through that one. */
	if (write_fd >= 0)
		unstable_clear(node);
	/* Links and devices are never opened, and a local process's lease can keep a file shut. */
	err = errno_unless(fd >= 0 ? fsync(fd) : syncfs(node->mnt->fd));
	sync_count++;
	if (write_fd >= 0)
		node_release_write_fd(node);

	/* A file system with no fsync has nothing to make stable. */
	if (err == -EINVAL)
		return 0;
	err = eviction_check(node->mnt) ?: err;
	if (err)
		commit_note_failure(node, err);
	return err;
}

static void run_sync_locked(struct fs_node *node)
{
	struct mutex *mutex = &node->info.inode->mutex;
	struct node_syncs *syncs = &node->syncs;
	int err;

	syncs->begun++;
	mutex_unlock(mutex);
	err = sync_now(node);
	mutex_lock(mutex);
	if (err) {
		/* "Try again" would have the client repeat a change that has been made. */
		syncs->error = err == -ENOSPC || err == -EDQUOT ? err : -EIO;
		syncs->failures++;
	}
	waitq_wake_all(commit_queue(syncs, ++syncs->ended), 0);
}

void commit_await_locked(struct fs_node *node, uint64_t number)
{
	struct node_syncs *syncs = &node->syncs;

	while (syncs->ended < number) {
		if (syncs->begun > syncs->ended)
			inode_sleep(node->info.inode, commit_queue(syncs, syncs->begun));
		else
			run_sync_locked(node);
	}
}

int commit_node(struct fs_node *node)
{
	struct mutex *mutex = &node->info.inode->mutex;
	struct node_syncs *syncs = &node->syncs;
	unsigned int failures = syncs->failures;
	int err;

	if (syncs->unstable)
		rpc_will_block();
	else
		rpc_will_block_briefly();
	mutex_lock(mutex);
	commit_await_locked(node, syncs->begun + 1);
	err = syncs->failures == failures ? 0 : syncs->error;
	mutex_unlock(mutex);
	return err;
}

int commit_if_asked(const struct fs_caller *caller, struct fs_node *node)
{
	return caller->sync ? commit_node(node) : 0;
}

/* On a busy journal, a second sync would wait for a commit of other changes. */
int commit_both_if_asked(const struct fs_caller *caller, struct fs_node *first,
			 struct fs_node *second)
{
	int err = commit_if_asked(caller, first);

	if (err || !caller->sync || first == second || journal_commits_whole_changes(first->mnt))
		return err;
	return commit_node(second);
}
