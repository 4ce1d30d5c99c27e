/* Extended attributes and POSIX ACLs, on the terms of fs.h. */
#pragma once

#include <linux/limits.h>
#include <sys/acl.h>

#include "nfs/fs/fs.h"

/* Clients see only the "user." attributes, without that prefix. */
#define FS_XATTR_PREFIX "user."

bool fs_xattrs_supported(struct fs_node *node);

/* Returns the length; with a @size of 0, only that. -ENODATA if there is no such attribute. */
ssize_t fs_xattr_get(const struct fs_caller *caller, struct fs_node *node, struct slice name,
		     void *value, size_t size);

/* Returns the length of the NUL-terminated names of every namespace, with their prefixes. */
ssize_t fs_xattr_list(const struct fs_caller *caller, struct fs_node *node,
		      char names[XATTR_LIST_MAX]);

/* @flags are setxattr()'s. */
int fs_xattr_set(const struct fs_caller *caller, struct fs_node *node, struct slice name,
		 struct slice value, int flags);
int fs_xattr_remove(const struct fs_caller *caller, struct fs_node *node, struct slice name);

bool fs_acls_supported(struct fs_node *node);

/*
 * The caller frees *@acl with acl_free(). With no ACL stored, the access ACL is the mode's three
 * entries, and the default ACL is empty.
 */
int fs_acl_get(const struct fs_caller *caller, struct fs_node *node, acl_type_t type, acl_t *acl);

/* NULL leaves that ACL as it is. An empty default ACL removes it. */
int fs_acl_set(const struct fs_caller *caller, struct fs_node *node, acl_t access, acl_t inherited);
