/*
 * RPCSEC_GSS (RFC 2203) with Kerberos 5, on MIT GSS-API and libcrypto.
 *
 * The dispatcher calls in here only for a call with that flavor. A call is verified, checked
 * against the sequence window and unwrapped once, before its handler first runs, and its reply is
 * sealed once, after the last run. Between the two, everything (handlers, parking, the reply cache,
 * session slots) sees plain arguments and plain results.
 */
#pragma once

#include "rpc/proto/dispatch.h"
#include "rpc/proto/wire.h"

/*
 * Until this is called the flavor is refused. The keytab is read afresh for each new context, so it
 * need not exist yet. Call it once, from a thread with the daemon's own credentials.
 */
int rpcsec_start(const char *keytab, unsigned int max_contexts);
bool rpcsec_is_started(void);

struct rpcsec_complaint {
	char text[768];
};

/* Whether a keytab has a key for an "nfs" principal. Needs the daemon's own credentials. */
bool rpcsec_check_keytab(const char *path, struct rpcsec_complaint *why_not);

/*
 * The name of the user that krb5.conf's auth_to_local rules make of @principal. -ENOENT if
 * they make none that fits, and -EIO if they cannot be read. For upcall threads.
 */
int rpcsec_local_name(const char *principal, char *user, size_t size);

size_t rpcsec_context_count(void);

/* The rest is for the dispatcher. */

/*
 * Checks the credential @body, which req->args has just passed, and the verifier that follows.
 * Sets req->cred and req->gss.
 */
enum rpc_auth_stat rpcsec_authenticate(struct rpc_req *req, struct xdr_in *body);

/* Leaves room for the verifier of an accepted reply. For a request with a context. */
void rpcsec_put_verifier(struct rpc_req *req);

/*
 * Narrows req->args to the plain arguments, and leaves room around the results for their wrapping.
 * Replaces req->proc for a control message. False if the arguments fail their check.
 */
bool rpcsec_open(struct rpc_req *req);

/* Signs and wraps the reply, if there is one, and lets go of the request's context. */
void rpcsec_seal(struct rpc_req *req);
