/*
 * Who may act on a client's id, name and sessions. The operations that do so carry no file handle,
 * so no export checks them. These rules stand in for that: a host that no export admits may touch
 * only the clients that it made, and an unreserved port none that was made from a reserved one.
 * A Kerberos principal may touch its own clients from anywhere.
 */
#pragma once

#include "nfs/v4/state/client.h"

/* It may defer. No mutex may be held. */
nfs4_status_t nfs4_find_origin(struct compound *c, struct nfs4_origin *origin);

/*
 * A reference to the quota that is charged for a client id or a session. The hosts that no export
 * admits share a small one, since they need an id only to learn that they may mount nothing.
 */
struct peer_quota *nfs4_origin_quota(const struct nfs4_origin *origin);

bool nfs4_is_same_host(const struct nfs4_origin *origin, const struct nfs4_client *client);

/* Applies the rules for hosts and for ports. Returns @refusal, NFSERR_DELAY or NFS_OK. */
nfs4_status_t nfs4_check_origin(const struct compound *c, const struct nfs4_origin *origin,
				const struct nfs4_client *client, nfs4_status_t refusal);

enum nfs4_origin_rules {
	NFS4_HOST_AND_PORT,
	NFS4_HOST_ONLY, /* for what a mount must go on doing after NAT has given it another port */
};

/* As nfs4_check_origin(), for the client @id if there is one. It may defer, under no mutex. */
nfs4_status_t nfs4_check_caller(struct compound *c, uint64_t id, enum nfs4_origin_rules rules,
				nfs4_status_t refusal);

/* Whether a caller that uses the name of @client is taken to be that client. */
bool nfs4_is_same_client(const struct compound *c, const struct nfs4_origin *origin,
			 const struct nfs4_client *client);

/* Whether the caller may have the name of @holder, which can be NULL. Under no client's mutex. */
nfs4_status_t nfs4_check_takeover(const struct compound *c, const struct nfs4_origin *origin,
				  struct nfs4_client *holder);

static inline bool nfs4_has_integrity(const struct compound *c)
{
	return c->req->cred.flavor == RPC_AUTH_KRB5I || c->req->cred.flavor == RPC_AUTH_KRB5P;
}

/* Whether spo_must_enforce lets the caller apply the present operation to @client. */
nfs4_status_t nfs4_check_must_enforce(const struct compound *c, const struct nfs4_client *client);

/* Whether spo_must_allow lets the caller send @opcode, whatever flavors the export allows. */
bool nfs4_must_allow(const struct compound *c, uint32_t opcode);
