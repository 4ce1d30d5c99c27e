/*
 * The RPC client, for every call that this server makes: on a client's own connection (RFC 8167),
 * or on a connection that it opens to a program on the client. Any thread may call, under any mutex
 * of an earlier rank than RANK_LEAF, and nothing here blocks.
 */
#pragma once

#include "rpc/util/addr.h"
#include "rpc/util/xdr.h"

struct xprt;

enum {
	RPC_CALL_MAX = 4 * KiB /* bytes of a call, and of a reply on a connection of ours */
};

enum rpc_outcome {
	RPC_ANSWERED,	/* The procedure ran, and there are results. */
	RPC_UNANSWERED, /* The call may have arrived, and was refused or got no reply in time. */
	RPC_UNSENT,	/* The call cannot have arrived. */
};

/* A call to make. All that it points to is copied, but for the context. */
struct rpc_call {
	uint32_t program, version, procedure;
	uint32_t flavor;
	struct slice cred; /* the credential's body */
	struct slice args;

	/* The procedure sends no reply, so the outcome is known once the call has left. */
	bool one_way;

	/*
	 * Both are optional. They run on any thread and under no mutex, never inside the function
	 * that started the call, and must not block. If wanted() is false just before the call
	 * would leave, the outcome is RPC_UNSENT. done() runs exactly once; its @results are NULL
	 * unless the outcome is RPC_ANSWERED, and last until it returns.
	 */
	bool (*wanted)(void *context);
	void (*done)(void *context, enum rpc_outcome outcome, struct xdr_in *results);
	void *context;
};

/* Where a program listens. */
struct rpc_remote {
	union net_addr addr;   /* with port 0, the host's rpcbind is asked for the port */
	union net_addr source; /* our end, whose port is ignored; it may be AF_UNSPEC */
	bool datagram;
};

/* Main thread, before any listener opens. */
void rpc_client_start(void);

/* The body of an AUTH_SYS credential for root. */
struct slice rpc_root_cred(void);

/*
 * Sends @call on the backchannel of @xprt, and gives the client ten seconds to answer. Returns 0,
 * or else -ENOMEM or -EMSGSIZE, in which case done() does not run.
 */
int rpc_call_back(struct xprt *xprt, const struct rpc_call *call);

/*
 * Sends @call to @remote, from a reserved port if one can be had. The calls to one program on one
 * host leave in order and share a connection. Each is sent at most once, and has four seconds for
 * each step: rpcbind's answer, the connection and the reply. Returns as rpc_call_back() does.
 */
int rpc_call_out(const struct rpc_remote *remote, const struct rpc_call *call);
