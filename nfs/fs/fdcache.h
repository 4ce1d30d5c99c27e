/* The descriptor cache: the nodes of all exports, by file system and inode number. */
#pragma once

#include "nfs/fs/mount.h"

/* @loops is how many threads will be using the cache at once. */
void fdcache_start(unsigned int loops);

/* Each of these gives a reference, or NULL. */
struct fs_node *fdcache_find(struct fs_export *exp, struct slice handle);
struct fs_node *fdcache_find_inode(const struct fs_mount *mnt, struct fs_inode_id id);

/* Takes a new node, and returns the one to use: that node, or an equal one that came first. */
struct fs_node *fdcache_add(struct fs_node *node);

/* Makes room for a further descriptor of @node. It can block. */
void fdcache_make_room(const struct fs_node *node);

/* The caller holds a reference. A pinned node stays, since no handle can reopen a removed file. */
void fdcache_forget(struct fs_node *node);

/* As fdcache_forget(), unless the node has unstable data or a user besides the caller. */
void fdcache_forget_unused(struct fs_node *node);

/* Passes idle nodes to their exports' sweepers. Call it once a second. It never blocks. */
void fdcache_sweep(void);

/* Drops all the nodes of exports that are retired or closing. It never blocks. */
void fdcache_drop_retired(void);

/* How many nodes the cache has room for at present, even if each has all its descriptors. */
size_t fdcache_limit(void);

/* Nodes are numbered in the order in which they were opened. */
uint64_t fdcache_last_serial(void);
