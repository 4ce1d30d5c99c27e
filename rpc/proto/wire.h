/* The words of an RPC message: RFC 5531, section 9. */
#pragma once

#include "rpc/sched/req.h"

enum {
	RPC_PROTOCOL_VERSION = 2,
	RPC_MAX_AUTH_BODY = 400,
	RPC_REPLY_HEAD = 3 * XDR_UNIT, /* the xid, the message type and the reply_stat */
};

enum rpc_msg_type {
	RPC_MSG_CALL = 0,
	RPC_MSG_REPLY = 1,
};

enum rpc_reply_stat {
	RPC_MSG_ACCEPTED = 0,
	RPC_MSG_DENIED = 1,
};

enum rpc_accept_stat {
	RPC_ACCEPT_SUCCESS = 0,
	RPC_ACCEPT_PROG_UNAVAIL = 1,
	RPC_ACCEPT_PROG_MISMATCH = 2,
	RPC_ACCEPT_PROC_UNAVAIL = 3,
	RPC_ACCEPT_GARBAGE_ARGS = 4,
	RPC_ACCEPT_SYSTEM_ERR = 5,
};

enum rpc_reject_stat {
	RPC_REJECT_MISMATCH = 0,
	RPC_REJECT_AUTH_ERROR = 1,
};

enum rpc_auth_stat {
	RPC_AUTH_OK = 0,
	RPC_AUTH_BADCRED = 1,
	RPC_AUTH_REJECTEDCRED = 2,
	RPC_AUTH_BADVERF = 3,
	RPC_AUTH_TOOWEAK = 5,
	RPC_AUTH_GSS_CREDPROBLEM = 13,
	RPC_AUTH_GSS_CTXPROBLEM = 14,
	RPC_AUTH_DISCARD = 1 << 20, /* never on the wire: the call gets no reply */
};

/* Decodes authsys_parms. */
bool auth_sys_decode(struct xdr_in *in, struct rpc_cred *cred);
