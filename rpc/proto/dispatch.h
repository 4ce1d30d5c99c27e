/* RPC programs, and the dispatcher that every transport feeds. */
#pragma once

#include "rpc/sched/req.h"

enum rpc_verdict {
	RPC_REPLY,	/* req->reply holds the results */
	RPC_DEFER,	/* parked, with nothing changed yet: the handler will run again */
	RPC_GARBAGE,	/* the arguments do not decode */
	RPC_SYSTEM_ERR, /* no memory, or results that the transport cannot carry */
	RPC_TOO_WEAK,	/* the program does not take this authentication flavor */
	RPC_DROP,	/* no reply */
};

enum rpc_proc_flags {
	/* Not idempotent: a retransmission gets the first reply. */
	RPC_PROC_CACHED = 1 << 0,
	/* Cached apart, so that a stream of these cannot push the others out. */
	RPC_PROC_BULK = 1 << 1,
	/*
	 * A replay keeps the decode and encode positions. The handler itself calls
	 * rpc_req_force_park() and, if it wants the reply cache, drc_begin().
	 */
	RPC_PROC_RESUMES = 1 << 2,
};

/*
 * A handler is straight-line code and may block. It runs while its loop is lent out, so it may
 * touch its request and thread-safe state, and never loop-owned state.
 */
struct rpc_proc {
	const char *name;
	enum rpc_verdict (*handler)(struct rpc_req *req);
	enum rpc_proc_flags flags;
};

struct rpc_program {
	const char *name; /* "nfs3" */
	uint32_t number, version;
	const struct rpc_proc *procs;
	uint32_t nprocs;
	bool needs_stream;  /* not offered on datagram transports */
	bool not_under_tls; /* Its state can be reached by messages that TLS does not carry. */
	bool has_status;    /* All its results begin with one, and 0 is success. */
};

/* Before any listener opens. Every program is served on every listener. */
void rpc_program_add(const struct rpc_program *program);

/* NULL past the last. */
const struct rpc_program *rpc_program_at(unsigned int index);

/*
 * Names the function that takes a client's reply to a callback, which has been read up to and
 * including the message type. It returns whether such a reply was awaited.
 */
void rpc_set_reply_handler(bool (*handler)(struct rpc_req *req));

/* Procedure 0 of any program. */
enum rpc_verdict rpc_null(struct rpc_req *req);

/* For the loops: see struct rpc_dispatcher. Sets req->answered if there is a reply. */
bool rpc_dispatch(struct rpc_req *req);
