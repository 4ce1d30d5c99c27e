/*
 * Calls from us to a client's lock manager or status monitor, which may be tried again and again.
 * The RPC client makes each try; this keeps the arguments in between, and charges the client's host
 * for them. Any thread may call, and nothing blocks.
 */
#pragma once

#include "rpc/client/client.h"
#include "rpc/mem/peer_quota.h"

enum {
	NLM_CALLBACK_FINISHED = -1,
};

struct nlm_callback;

/* Both are optional. They run under no mutex, and must not block. */
struct nlm_callback_ops {
	/* Asked just before each try leaves. If it is false, the outcome is RPC_UNSENT. */
	bool (*wanted)(struct nlm_callback *callback);

	/* Returns the milliseconds until another try, or NLM_CALLBACK_FINISHED. */
	int64_t (*done)(struct nlm_callback *callback, enum rpc_outcome outcome,
			struct xdr_in *results);
};

struct nlm_callback {
	/* The owner sets these, and done() may change them. */
	const struct nlm_callback_ops *ops;
	struct rpc_remote remote; /* The port is ignored: the client's rpcbind gives it. */
	uint32_t program, version, procedure;
	bool one_way;
	struct xdr_out args;
	uint64_t context[2];
	SLIST_ENTRY(nlm_callback) link;

	unsigned int tries; /* that have ended */

	/* Private. */
	struct peer_quota *payer;
	uint8_t bytes[];
};

/* A copy of @head, with room for @size bytes of arguments. NULL if @payer has too many. */
struct nlm_callback *nlm_callback_new(const struct nlm_callback *head, size_t size,
				      struct peer_quota *payer);

/* Takes @callback. */
void nlm_callback_send(struct nlm_callback *callback);

/* Frees a callback that will not be sent after all. */
void nlm_callback_free(struct nlm_callback *callback);
