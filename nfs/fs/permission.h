/* Acting for a caller, and asking what it may do. */
#pragma once

#include "nfs/fs/fs.h"

/*
 * Makes the thread act for @caller, in a call for which the kernel will demand @needed of @node:
 * any of R_OK, W_OK and X_OK. A foreign caller is judged here instead. With 0, @node may be NULL.
 */
int caller_assume(const struct fs_caller *caller, const struct fs_node *node, int needed);

/* As caller_assume(), but only if the identity matters to reading from an open descriptor. */
int caller_assume_for_reading(const struct fs_caller *caller, const struct fs_node *node);

/* Acts for @caller, and gives -EACCES unless it has all of @wanted. */
int caller_may(const struct fs_caller *caller, struct fs_node *node, int wanted);
