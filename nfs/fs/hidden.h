/*
 * The one directory that no export serves: the server's own state, with the key that signs handles.
 *
 * Files are recognised by inode, so it does not matter by which name, mount or handle a client
 * comes to one. The tests take no lock and make no system call.
 */
#pragma once

#include "nfs/fs/fs.h"

/* Hides the directory @path, which must last, and its files. Call it before any request runs. */
int fs_hide_directory(const char *path);

/* Whether @stx is of the hidden directory or a file in it. No node may be made for either. */
bool fs_is_hidden(const struct statx *stx);

/*
 * For a file that a client may have reached without a handle of ours: -EACCES if it is in the
 * hidden directory now, even if it was made after the start. This one does make system calls.
 */
int fs_check_not_hidden(const struct statx *stx);

/* For listings, which leave the hidden directory out. */
bool fs_is_hidden_directory(struct fs_inode_id id);

/*
 * Whether @id is a directory or symbolic link on the path to the hidden directory. A client that
 * moved or removed one could put a directory of its own in that place, for the next start.
 */
bool fs_leads_to_hidden(struct fs_inode_id id);
