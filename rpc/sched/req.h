/*
 * A request: one call, its reply, and everything that either needs.
 *
 * A transport embeds it first in a structure of its own that holds the transport context (chunk
 * lists, a datagram's addresses). That whole object is what waits when a request is parked, so
 * nothing is ever copied out or restored. It has one owner at a time:
 *
 *   transport -> xprt_submit() -> scheduler ---> handler -> ops->send() -> rpc_req_free()
 *                                     ^             |
 *                                     +-- parked <--+
 */
#pragma once

#include <sys/types.h>

#include "rpc/mem/bufpool.h"
#include "rpc/sched/activity.h"
#include "rpc/sched/loop.h"
#include "rpc/sched/rate_limiter.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/addr.h"
#include "rpc/util/xdr.h"

enum {
	RPC_SYS_GROUPS = 16,	 /* RFC 5531, appendix A */
	RPC_MAX_DDP_RESULTS = 8, /* directly placed results in one reply */
	RPC_SMALL_CALL = 384,	 /* calls and replies up to these sizes */
	RPC_SMALL_REPLY = 768,	 /* need no buffer of their own */
	RPC_PROGRAM_STATE = 96,
	RPC_MAX_PROGRAMS = 12,
	RPC_MAX_PROCS = 24, /* of one program */
};

enum rpc_flavor {
	RPC_AUTH_NONE = 0,
	RPC_AUTH_SYS = 1,
	RPC_AUTH_GSS = 6,

	/* RPCSEC_GSS with Kerberos and each of its services: RFC 2623, section 2.2. */
	RPC_AUTH_KRB5 = 390003,
	RPC_AUTH_KRB5I = 390004,
	RPC_AUTH_KRB5P = 390005,
};

static inline bool rpc_is_kerberos(uint32_t flavor)
{
	return flavor == RPC_AUTH_KRB5 || flavor == RPC_AUTH_KRB5I || flavor == RPC_AUTH_KRB5P;
}

/* A digest of a principal's name, the same at every start. All zero stands for none. */
struct rpc_principal_id {
	uint8_t bytes[16];
};

struct rpc_principal {
	struct slice name; /* "alice@EXAMPLE.ORG", with a NUL after it */
	struct rpc_principal_id id;
	uint64_t context; /* tells this security context from every other */
};

/* Who the caller claims to be, before any squashing. */
struct rpc_cred {
	enum rpc_flavor flavor;
	uid_t uid;
	gid_t gid;
	uint32_t ngroups;
	gid_t groups[RPC_SYS_GROUPS];
	struct slice machine; /* the name in an AUTH_SYS credential, within the call */
	const struct rpc_principal *principal; /* under Kerberos, where the ids are -1; else NULL */
};

/* rpc/gss/'s part of a request. */
struct rpc_gss_call {
	struct rpcsec_context *context; /* a reference, until the reply is sealed */
	uint32_t proc, sequence, service;
};

/* What protects a connection: RFC 9289. The names are those of the export option. */
enum xprtsec {
	XPRTSEC_NONE,
	XPRTSEC_TLS,
	XPRTSEC_MTLS, /* TLS, and the client has shown a certificate that we trust */
	XPRTSEC_MODES,
};

struct rpc_peer {
	union net_addr addr;
	union net_addr called; /* our end, whatever its port; AF_UNSPEC over RDMA */
	bool reserved_port;    /* satisfies the "secure" export option */
	enum xprtsec xprtsec;
	const char
		*certificate; /* its subject under XPRTSEC_MTLS, for the life of the connection */
};

/*
 * A result that is eligible for direct data placement (RFC 8267, section 4). The transport offers
 * room in the caller's memory for each such result, in order. The result stays where it was
 * encoded, whole and padded; the transport cuts it out.
 */
struct rpc_ddp_result {
	uint32_t room;	 /* set by the transport; 0 means that this result goes inline */
	uint32_t offset; /* of the result's first byte in the reply */
	uint32_t len;	 /* without the pad; never more than room */
};

/* File pages that stand in for a run of reply bytes. Only if the connection can_splice. */
struct rpc_spliced {
	struct rpc_pipe *pipe;
	uint32_t offset; /* in the reply, where the transport inserts the bytes and their pad */
	uint32_t len;
};

struct rpc_req {
	/* Set by rpc_req_new(). */
	struct xprt *xprt;
	TAILQ_ENTRY(rpc_req) link; /* for the current owner's queue */

	/* Set by the transport before xprt_submit(). */
	const struct rpc_peer *peer; /* default: the connection's */
	struct slice call;	     /* the whole RPC message, reassembled; any alignment */
	struct rpc_buf *call_buf;    /* put with the request; NULL if the bytes lie elsewhere */
	size_t reply_limit;	     /* bytes not placed directly; default RPC_MAX_MESSAGE */
	unsigned int ddp_count;

	/* For the transport's send(). */
	struct xdr_out reply;	   /* the whole RPC message, in small_reply or reply_buf */
	struct rpc_buf *reply_buf; /* from xprt->pool, or NULL */
	unsigned int ddp_used;	   /* the rest received nothing */
	struct rpc_spliced spliced;
	bool is_callback; /* "reply" holds a call from us to the client (RFC 8167) */

	/* Set by the dispatcher, for handlers. */
	uint32_t xid;
	uint32_t version, procedure;
	const struct rpc_program *program;
	struct xdr_in args;

	/* Whether the call may change a file, for the I/O limiter. A handler may set it too. */
	bool changes;

	/* Set by a handler whose reply says "try again": the reply cache must not keep it. */
	bool changed_nothing;

	/* Set by a handler: the audit log has been told that the present operation is refused. */
	bool refusal_audited;

	/* Set by a handler whose "no space" is about the client's state, and not about a disk. */
	bool out_of_state;

	struct rpc_activity activity;
	struct rate_progress rate;

	/* The program's own: survives parking, and is cleaned up once the handler has finished. */
	void (*cleanup)(struct rpc_req *req);

	/* What a handler passes to whatever may have to park the request: see waitq.h. */
	struct waiter waiter;

	/* Private to rpc/. */
	struct rpc_task task;
	unsigned int runs, forced_parks;
	int64_t arrived_ns;
	struct rpc_timeline timeline;
	uint32_t status;	 /* from the reply, if the program has_status */
	int64_t memory_deadline; /* 0 unless it has had to wait for room for its reply */
	bool deferred, answered, rejected, hang_up;
	const struct rpc_proc *proc;
	unsigned int program_index;
	struct slice all_args; /* within the call, and unwrapped */
	size_t results_offset;
	size_t reply_tail; /* kept free after the results, if they are to be wrapped */
	const struct rpc_auth_ops *auth;
	struct rpc_gss_call gss;
	struct fair_flow *stream; /* in its loop's scheduler */
	struct io_flow *io_flow; /* in an I/O limiter, from joining the queue until it runs again */
	struct drc_entry *drc;
	struct upcall_pin *pins, *awaited_pins;

	/* Nothing from here on is zeroed. */
	struct rpc_cred cred;
	struct rpc_ddp_result ddp[RPC_MAX_DDP_RESULTS];
	_Alignas(max_align_t) uint8_t program_state[RPC_PROGRAM_STATE];
	uint8_t small_call[RPC_SMALL_CALL]; /* the transport may keep the call here */
	uint8_t small_reply[RPC_SMALL_REPLY];
};

TAILQ_HEAD(rpc_req_queue, rpc_req);

/*
 * Makes a request of ops->req_size bytes, with the transport's part zeroed. It holds a reference
 * to @xprt and is charged to its account. NULL if memory is out. Driver only.
 */
struct rpc_req *rpc_req_new(struct xprt *xprt);

/* The one end of every request. Calls ops->release() first. Driver only. */
void rpc_req_free(struct rpc_req *req);

/* The index of the loop that @req belongs to. Any thread. */
unsigned int rpc_req_loop_index(const struct rpc_req *req);

/* Under --force-defer, parks @req and returns true, as many times as the settings ask. */
bool rpc_req_force_park(struct rpc_req *req);
