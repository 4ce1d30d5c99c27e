/*
 * Share reservations, for NFSv4's OPEN and NLM's SHARE alike: RFC 7530, 9.9.
 *
 * They bind each other, and NFSv4 I/O that names no open. As in the kernel's server they bind
 * neither NFSv3 I/O, which is how the holder of an NLM share reads and writes, nor removes and
 * renames. The inode's mutex covers them, and no call here blocks.
 */
#pragma once

#include "nfs/fs/inode.h"
#include "rpc/sched/waitq.h"

/* The bits of an access or deny mode, which are the same in both protocols. */
enum {
	SHARE_READ = 1,
	SHARE_WRITE = 2,
	SHARE_BOTH = SHARE_READ | SHARE_WRITE,
};

struct share;

/* For a protocol whose clients keep their shares past their lease, until someone needs them. */
struct share_ops {
	/* Whether the lease of @share's client has run out. Runs under the inode's mutex. */
	bool (*has_lapsed)(const struct share *share);

	/* Under no mutex. 0 once @client's shares are gone, -EBUSY if it is back, or an error. */
	int (*expire)(uint64_t client, struct waiter *waiter);
};

/* One owner's reservation of one file. Its owner serializes the changes to it. */
struct share {
	uint32_t access, deny;

	/* Private. */
	const struct share_ops *ops;
	uint64_t client;
	struct fs_inode *inode; /* NULL while it reserves nothing */
	LIST_ENTRY(share) in_inode;
};

/* The client whose expiry could end a conflict. With no ops, none could. */
struct share_blocker {
	const struct share_ops *ops;
	uint64_t client;
};

/* @ops is NULL if the client has no lease. */
static inline void share_init(struct share *share, const struct share_ops *ops, uint64_t client)
{
	*share = (struct share){ .ops = ops, .client = client };
}

/*
 * Adds to what @share holds, and returns 0, -ENOMEM, or -EBUSY with @blocker filled in. What it
 * already holds can be in its way, as NFSv4 demands. The caller must keep @node or another node of
 * the file until the share has been reduced to nothing.
 */
int share_extend(struct share *share, const struct fs_node *node, uint32_t access, uint32_t deny,
		 struct share_blocker *blocker);

/* As share_extend(), but in the place of what @share holds, as NLM demands. */
int share_replace(struct share *share, const struct fs_node *node, uint32_t access, uint32_t deny,
		  struct share_blocker *blocker);

/* Keeps only the bits given. */
void share_reduce(struct share *share, uint32_t access, uint32_t deny);

/* Whether any client but the NFSv4 @client has a share with some of @access or of @deny. */
bool share_is_held_by_other(const struct fs_node *node, uint64_t client, uint32_t access,
			    uint32_t deny);

/* Under no mutex, after -EBUSY. Returns 0 if another try may succeed, or as the expire() op. */
int share_expire_blocker(const struct share_blocker *blocker, struct waiter *waiter);

/* Under no mutex. -EBUSY if a share denies @access, once lapsed ones have been expired. */
int share_check_io(const struct fs_node *node, uint32_t access, struct waiter *waiter);
