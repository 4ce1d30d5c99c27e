/* Deriving from a file's attributes the values by which clients notice that it has changed. */
#pragma once

#include "nfs/fs/inode.h"

struct fs_mount;

/* Finds out whether the kernel has multigrain timestamps. */
void change_attr_start(void);

/* Whether all the changes to a file of @mnt in one clock tick get the same ctime. */
bool change_attr_is_coarse(const struct fs_mount *mnt);

/* Dates attributes that are about to be read. */
struct fs_instant change_attr_now(void);

/* As change_attr_now(), but cheaper. It is too early for a file that has changed during @batch. */
struct fs_instant change_attr_batch_time(struct rpc_batch_epoch batch);

/* Whether one of the server's own changes to @inode was under way at @since_ns, or later. */
static inline bool inode_changed_since(const struct fs_inode *inode, int64_t since_ns)
{
	return inode->changes.in_progress > 0 || inode->changes.last_ended_ns >= since_ns;
}

/* Sets *@time to @to, unless it is later already. */
static inline void advance_time(_Atomic int64_t *time, int64_t to)
{
	int64_t seen = *time;

	while (seen < to && !atomic_compare_exchange_weak(time, &seen, to))
		continue;
}

/* Records who is changing @inode. */
void change_attr_note_client(struct fs_inode *inode, uint64_t client);

/* Whether the changes of two clients may both have left @node with the ctime in @attr. */
bool change_attr_ctime_is_shared(const struct fs_node *node, const struct fs_attr *attr);

/* Makes change_attr_set() cheaper for @dir while it keeps this @ctime. It can block. */
void change_attr_settle(const struct fs_node *dir, struct statx_timestamp ctime,
			struct fs_instant read_at);

/* Completes @attr, whose stx was read after @read_at. @inode is NULL if the file has no object. */
void change_attr_set(struct fs_attr *attr, const struct fs_caller *caller,
		     const struct fs_mount *mnt, struct fs_inode *inode, struct fs_instant read_at);
