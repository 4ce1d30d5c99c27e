/* Calls from the server to a client, on the client's own connection: RFC 8167. */
#pragma once

#include "rpc/sched/req.h"

enum {
	RPC_CALLBACK_MAX = 2 * KiB
};

struct rpc_callback_target {
	uint32_t program, version, procedure;
	uint32_t flavor;
	struct slice cred; /* the credential's body */
};

/*
 * Any thread. Unless this fails, @done is called once, on any thread, and must not block. Its
 * @results are NULL if the call was refused, or not answered in ten seconds.
 */
int rpc_call_back(struct xprt *xprt, const struct rpc_callback_target *target, struct slice args,
		  void (*done)(void *context, struct xdr_in *results), void *context);

/* For the dispatcher: whether @req, whose arguments follow the message type, answers a callback. */
bool callback_take_reply(struct rpc_req *req);
