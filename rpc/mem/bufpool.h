/* The pools that recycle the buffers of calls and replies. Any thread may call anything here. */
#pragma once

#include "rpc/mem/budget.h"

struct rpc_bufpool;

struct rpc_buf {
	uint8_t *data; /* page-aligned */
	size_t size;
	void *tag; /* for the pool's hooks: a memory registration, say */

	/* Private. */
	struct rpc_bufpool *pool;
	struct rpc_account *account;
	int64_t taken_at;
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

/* Starts the timer that gives unused buffers and free heap back to the kernel. */
int rpc_bufpools_start(void);
