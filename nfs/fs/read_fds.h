/*
 * A node's further descriptors for reading: one for each stream, and one for direct I/O.
 *
 * The kernel reads ahead for each open file description. Streams that share one look random to it,
 * and then cost eight times the processor time. So each stream gets a description of its own, and
 * the kernel does the rest. These descriptors last as long as their node, or until it is paused.
 */
#pragma once

#include "nfs/fs/fs.h"

struct read_fds;

/* The descriptor through which to read this range. The node's own must be open. It can block. */
int read_fd_for_range(struct fs_node *node, uint64_t offset, size_t len);

/* A descriptor with O_DIRECT, or a negative errno if the file cannot have one now. It can block. */
int read_fd_for_direct_io(struct fs_node *node);

/* Accepts NULL. */
void read_fds_free(struct read_fds *fds);
