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

/*
 * For a call that changes nothing. If true, the caller has @needed of @node, and the thread
 * overrides modes. False proves nothing, and caller_assume() must follow.
 */
bool caller_is_known_to_have(const struct fs_caller *caller, struct fs_node *node, int needed);

/* Makes node_reopen() succeed at its first try, for a caller who has been authorised. */
void caller_prepare_to_open(const struct fs_caller *caller, const struct fs_node *node);

/* Gives -EACCES unless @caller has the one right @wanted. The thread may be left as anyone. */
int caller_may(const struct fs_caller *caller, struct fs_node *node, int wanted);
