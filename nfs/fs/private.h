/*
 * Everything that the files of nfs/fs share, by subject.
 *
 * References run from a node to its inode and its mount, and from a mount to its export. The
 * descriptor cache and an export's list of mounts hold references the other way, and the sweep
 * breaks those cycles when they are idle. No mutex is held across a call that touches a file.
 */
#pragma once

#include "nfs/fs/attr_batch.h"
#include "nfs/fs/change.h"
#include "nfs/fs/change_attr.h"
#include "nfs/fs/commit.h"
#include "nfs/fs/export.h"
#include "nfs/fs/fd.h"
#include "nfs/fs/fdcache.h"
#include "nfs/fs/handle/inode_key.h"
#include "nfs/fs/node.h"
#include "nfs/fs/permission.h"
#include "rpc/sched/thread.h"

/* attr.c. As fs_setattr(), with no sync. */
int attr_apply(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
	       bool opened);

/* inode.c. Drops the inode's mutex, blocks the thread until @queue is woken, and takes it again. */
void inode_sleep(struct fs_inode *inode, struct waitq *queue);

/* inode.c. The change hook calls this before each change to @inode. */
void inode_note_changed(struct fs_inode *inode);

/* inode.c. Gives a reference, or NULL. It may overlook an inode that the server has not changed. */
struct fs_inode *inode_find_changed(struct fs_inode_id id);

/* inode.c. Keeps the object of @inode after its last node, until many others have been retained. */
void inode_retain(struct fs_inode *inode);

/* inode.c. For a pause: no file leads to @inode, and then the file @id does, and to no other. */
void inode_detach(struct fs_inode *inode);
int inode_attach(struct fs_inode *inode, struct fs_inode_id id);
