/* Between nodes and local paths, for the administrator's eyes. Nothing is decided by these. */
#pragma once

#include "nfs/fs/fs.h"

/*
 * The path that @node was last known by. The kernel knows none for a file that has been reached
 * only by its handle; then this gives its export's path, and returns false. Does not block.
 */
bool fs_node_path(const struct fs_node *node, char path[PATH_MAX]);

/* The same for any file that the server holds open. After false, @path may hold anything. */
bool fs_inode_path(struct fs_inode_id id, char path[PATH_MAX]);

/* As fs_node_path(), but also false if the file has lost that name. It can block. */
bool fs_node_live_path(const struct fs_node *node, char path[PATH_MAX]);

const char *fs_export_path(const struct fs_export *exp);

/* What @path leads to for the calling thread, and that path without symbolic links. */
int fs_identify(const char *path, struct statx *stx, char real_path[PATH_MAX]);
