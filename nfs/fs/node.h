/* A node: one file of one export, held open. */
#pragma once

#include "nfs/fs/commit.h"
#include "nfs/fs/inode.h"
#include "nfs/fs/mount.h"
#include "nfs/fs/read_fds.h"
#include "nfs/fs/write_behind.h"

enum node_fd {
	NODE_READ_FD = 1 << 0,
	NODE_WRITE_FD = 1 << 1,
};

struct fs_node {
	struct fs_node_info info; /* first, for fs_info() */
	struct fs_mount *mnt;
	atomic_uint refs, pins;
	uint64_t serial;		/* fdcache_last_serial(), once the node was open */
	atomic_bool is_closed, is_lost; /* by a pause: see pause.h */
	bool hides_removal; /* It is on an overlay, and its link count may never fall to zero. */

	/* All three may be one descriptor. The last two are -1 until they are opened on demand. */
	int fd;
	atomic_int read_fd, write_fd;
	atomic_uchar counted_fds; /* the set of enum node_fd that it has ever needed */
	atomic_uchar miss_score;  /* how often its reads have lately missed the page cache */
	struct read_fds *_Atomic read_fds;
	atomic_uint write_fd_users;
	atomic_uint sweeps_since_write;

	/* Under the mutex of its shard of the descriptor cache. */
	struct table_node in_cache;
	uint64_t key;
	atomic_bool cached;
	uint8_t reuses;
	unsigned int idle_sweeps;

	atomic_bool awaits_sweeper;
	STAILQ_ENTRY(fs_node) in_sweeper;
	LIST_ENTRY(fs_node) in_inode;
	struct node_syncs syncs;
	struct write_behind write_behind;

	/* For local_changes.c. */
	struct watch *watch;
	atomic_bool is_unwatchable;
};

/* node.c. Takes @fd, even on failure. It is O_PATH unless @writable. */
int node_from_fd(struct fs_mount *mnt, enum fs_handle_form via, int fd, bool writable,
		 struct fs_node **node, struct statx *stx);
/* As node_from_fd(), for an O_PATH descriptor of @handle's file. -ESTALE if that has no name. */
int node_from_handle(struct fs_mount *mnt, int fd, struct slice handle, struct fs_node **node);
/* As node_from_fd(), for a file whose attributes and handle are known. It touches no file. */
int node_new(struct fs_mount *mnt, int fd, bool writable, const struct statx *stx,
	     const struct fs_handle *handle, struct fs_node **result);

/* Takes a reference to a node that was found in a list, unless it is about to be closed. */
bool node_try_get(struct fs_node *node);
/* As fs_node_put(), but closes the node on this thread, which must be working for its export. */
void node_put_now(struct fs_node *node);
/* Closes and frees a node that has no reference left. */
void node_free(struct fs_node *node);
/* The nodes that are open, whether in the descriptor cache or not. */
size_t node_count(void);
/* At most how many descriptors those have. */
size_t node_descriptors(void);
/* Call it before opening a further descriptor for @node to keep. It can block. */
void node_count_descriptor(struct fs_node *node, enum node_fd which);

/* Trades the reference to @node, or NULL, for one to the next node of @inode. It can block. */
struct fs_node *node_next_of_inode(struct fs_inode *inode, struct fs_node *node);

/* The body must not leave the loop early. */
#define INODE_FOREACH_NODE(node, inode) \
	for (struct fs_node * (node) = NULL; ((node) = node_next_of_inode(inode, node));)

/* Forgets a node whose file is known to have no name left. */
void node_removed(struct fs_node *node);
/* Forgets a node if its file turns out to have no name left. */
void node_check_removed(struct fs_node *node);

/* reopen.c. Opens a new description of the file, with the server's power. */
int node_reopen(const struct fs_node *node, int flags);
/* Returns a descriptor for reading, which lives as long as the node. */
int node_read_fd(struct fs_node *node);

/* write_fd.c. Returns a descriptor for writing, which lives until node_release_write_fd(). */
int node_hold_write_fd(struct fs_node *node);
/* As node_hold_write_fd(), and makes that the node's only description, as a write lease needs. */
int node_hold_sole_fd(struct fs_node *node);
/* As node_hold_write_fd(), but gives -EBADF instead of opening one. */
int node_hold_open_write_fd(struct fs_node *node);
void node_release_write_fd(struct fs_node *node);
/* Closes the descriptor for writing, unless it is in use or has unstable data. */
void node_close_write_fd(struct fs_node *node);

static inline bool is_found_by_name(const struct fs_node *node)
{
	return node->mnt->locator == &locate_by_name || fs_form(node) == FS_FORM_SHORT;
}

/* Every name through which a client gets a handle, or that it gives to a file, is reported. */
static inline void note_name(const struct fs_node *dir, const char *name, const struct statx *stx,
			     const struct fs_handle *handle)
{
	/* Hints spare a scan for the proof that a file of nfsd's mounts is inside its export. */
	if (unlikely(is_found_by_name(dir) ||
		     (dir->mnt->is_kernel_form && !dir->mnt->kernel.is_whole)))
		locate_by_name.named(dir, name, stx, handle);
}
