/* The table of authentication flavors: RFC 5531, section 8.2. */
#pragma once

#include "rpc/proto/wire.h"

/*
 * A call is authenticated and unwrapped once, before its handler first runs, and its reply is
 * wrapped once, after the last run. Between the two, handlers, parking, the reply cache and session
 * slots see plain arguments and plain results. All but authenticate() are optional.
 */
struct rpc_auth_ops {
	enum rpc_flavor flavor; /* as it stands in a credential */

	/* Checks the credential @body and the verifier at req->args, and sets req->cred. */
	enum rpc_auth_stat (*authenticate)(struct rpc_req *req, struct xdr_in *body);

	/* Encodes the verifier of an accepted reply, or leaves room for wrap() to fill. */
	void (*put_verifier)(struct rpc_req *req);

	/*
	 * Narrows req->args to the plain arguments, and may replace req->proc with a control
	 * procedure of the flavor's. Returns false if the arguments fail their check.
	 */
	bool (*unwrap)(struct rpc_req *req);

	/* Protects the reply, if there is one, and releases what authenticate() has taken. */
	void (*wrap)(struct rpc_req *req);
};

/* AUTH_NONE and AUTH_SYS are there from the start. Any thread may add another, at any time. */
void rpc_auth_add(const struct rpc_auth_ops *ops);

/* Decodes the credential and the verifier. Sets req->auth if the flavor is known. */
enum rpc_auth_stat rpc_authenticate(struct rpc_req *req);

/* The probe by which a client asks for TLS, and the reply that agrees: RFC 9289, 4.1. */
enum {
	RPC_AUTH_TLS = 7,
	RPC_TLS_PROBE_SIZE = 10 * XDR_UNIT,
	RPC_STARTTLS_SIZE = 8 * XDR_UNIT,
};

#define RPC_STARTTLS "STARTTLS"

/* A transport that has TLS answers the probe itself. To the dispatcher it is a bad credential. */
bool rpc_is_tls_probe(struct slice call);
void rpc_put_starttls(struct xdr_out *out, struct slice probe);

/* Encodes an AUTH_NONE verifier. */
void rpc_put_null_verifier(struct rpc_req *req);
