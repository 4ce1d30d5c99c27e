/*
 * The memory budget for calls and replies, and the pools that recycle their buffers.
 *
 * Each connection has an account. It may always hold RPC_ACCOUNT_FLOOR; beyond that it draws on
 * the one budget, up to a quarter of it. The budget's second half is kept for accounts that hold
 * less than one large buffer, so that busy or stuck peers cannot shut out a newcomer. Its last
 * eighth is kept for hosts that hold little, so that many connections of one host cannot either.
 *
 * Any thread may call anything here.
 */
#pragma once

#include "rpc/mem/peer_quota.h"

#define RPC_MAX_PAYLOAD	  (1 * MiB)		      /* the largest READ or WRITE */
#define RPC_MAX_MESSAGE	  (RPC_MAX_PAYLOAD + 4 * KiB) /* the largest call or reply */
#define RPC_ACCOUNT_FLOOR (32 * KiB)

struct rpc_account {
	atomic_size_t held;
	struct peer_quota *host; /* NULL if it is shared by many */
};

/* Whether the budget would let @account hold @size more. */
bool rpc_account_allows(const struct rpc_account *account, size_t size);

/* Records memory that is already held, allowed or not. */
void rpc_account_charge(struct rpc_account *account, size_t size);
void rpc_account_credit(struct rpc_account *account, size_t size);

/* Bytes drawn from the budget now. */
size_t rpc_budget_used(void);

/* Whether five eighths are drawn: the time to shed peers that have stalled. */
bool rpc_budget_is_tight(void);

struct rpc_bufpool;

struct rpc_buf {
	uint8_t *data; /* page-aligned */
	size_t size;
	void *tag; /* for the pool's hooks: a memory registration, say */

	/* Private. */
	struct rpc_bufpool *pool;
	struct rpc_account *account;
	struct rpc_buf *next;
};

/* Called once for each buffer, when it is first made and when it is finally freed. */
struct rpc_bufpool_hooks {
	int (*attach)(void *context, struct rpc_buf *buf); /* 0 or negative errno */
	void (*detach)(void *context, struct rpc_buf *buf);
};

/* @hooks may be NULL. Buffers that stay unused for some seconds are freed. */
struct rpc_bufpool *rpc_bufpool_new(const struct rpc_bufpool_hooks *hooks, void *context);

/* Every buffer must have been put. Waits for a hook that is running. Accepts NULL. */
void rpc_bufpool_free(struct rpc_bufpool *pool);

/*
 * Gets a buffer of at least @size, which is at most RPC_MAX_MESSAGE, charged to @account.
 * Returns -EAGAIN if the budget has no room for now, -ENOMEM, or the error of the attach hook.
 */
int rpc_buf_get(struct rpc_bufpool *pool, struct rpc_account *account, size_t size,
		struct rpc_buf **buf);

/* Accepts NULL. */
void rpc_buf_put(struct rpc_buf *buf);

/* Starts the timer that frees unused buffers. */
int memory_start(void);
