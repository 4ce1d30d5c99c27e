/*
 * The changes that local processes make to a directory which clients are changing too.
 *
 * A directory is watched from a client's first change until the node through which that came is
 * closed. Meanwhile the server knows of every change to it, as it does on an exclusive export.
 */
#pragma once

#include "nfs/fs/inode.h"

/* Starts to watch @dir, unless its inode is watched already or cannot be. It can block. */
void local_changes_watch(struct fs_node *dir);

/* Ends the watch that @node has started, if any. It can block. */
void local_changes_unwatch(struct fs_node *node);

static inline bool inode_is_watched(const struct fs_inode *inode)
{
	return inode->local.watched_until_ns == INT64_MAX;
}

/*
 * Whether @dir has been watched since its inode's local.count was @count, and no local change has
 * so much as begun to show in that time. It can block.
 */
bool local_changes_none_since(const struct fs_node *dir, uint32_t count);

/* Once the tick of @ctime_ns is over: spares the call below its system call. It can block. */
void local_changes_settle(const struct fs_node *dir, int64_t ctime_ns);

/*
 * For coarse timestamps: a time on clock_ns() that tells the present state of @inode from all the
 * others that have had @ctime_ns, or 0 if there is none. With @may_recur, its tick is not over.
 */
int64_t local_changes_name_state(struct fs_inode *inode, int64_t ctime_ns, bool may_recur);
