/* A blocked lock, as blocks.c and the snapshot see it. All of it is under the host's mutex. */
#pragma once

#include "nfs/nlm/private.h"

enum block_state {
	BLOCK_WAITING,	/* among the lock table's waiters */
	BLOCK_GRANTING, /* among the host's grants */
	BLOCK_REFUSED,	/* among the waiters again, for its turn to give the lock back */
};

struct nlm_block {
	struct nlm_lockowner *lockowner;
	LIST_ENTRY(nlm_block) in_lockowner;
	enum block_state state;
	struct lock_range range;
	struct fs_handle handle; /* as the client knows the file */
	bool by_message;

	/* These are set once it has the lock. */
	uint64_t id;
	TAILQ_ENTRY(nlm_block) in_grants;
	unsigned int copies;	   /* of the grant that have been sent, or are about to be */
	bool relied_on;		   /* by a later lock of the same owner */
	struct lock_range *before; /* what the owner had of the range */
	size_t nbefore;
};

/* A block that is not yet waiting. NULL if the host has too many. */
struct nlm_block *nlm_block_new(struct nlm_lockowner *lockowner, const struct lock_range *range);
struct nlm_block *nlm_block_find(struct nlm_lockowner *lockowner, const struct lock_range *range);

/* Puts @block among the lock table's waiters. */
int nlm_block_wait(const struct nlm_block *block);

/* For a block that a predecessor was granting. */
void nlm_block_grant_again(struct nlm_block *block);
