/* Pipes that carry file pages from a handler to a socket with no copy. Any thread. */
#pragma once

#include "rpc/mem/budget.h"

#define RPC_PIPE_SIZE RPC_MAX_PAYLOAD

struct rpc_pipe {
	int read_fd, write_fd; /* both non-blocking */
	size_t held;	       /* bytes inside; its users keep the count */
	struct rpc_pipe *next;
};

/* An empty pipe, or NULL if all are in use. */
struct rpc_pipe *rpc_pipe_get(void);
void rpc_pipe_put(struct rpc_pipe *pipe);
