/* The rights that a file's mode and access ACL give to a user, by the algorithm of acl(5). */
#pragma once

#include "nfs/fs/fs.h"

/*
 * Returns those of R_OK, W_OK and X_OK that @cred has, each taken alone, or a negative errno. @stx
 * is an earlier reading of @node. If the file has changed since, this may give -EAGAIN.
 */
int mode_rights(const struct fs_cred *cred, const struct fs_node *node, const struct statx *stx);
