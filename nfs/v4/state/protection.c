#include "nfs/v4/state/protection.h"

#include "nfs/v4/pseudo.h"
#include "rpc/util/log.h"

nfs4_status_t nfs4_find_origin(struct compound *c, struct nfs4_origin *origin)
{
	int err = nfs4_pseudo_match_any(c);

	*origin = (struct nfs4_origin){
		.addr = c->req->peer->addr,
		.reserved_port = c->req->peer->reserved_port,
		.listed = !err,
		.undecided = err && err != -EACCES,
	};
	return err == -EPARKED ? NFS4_DEFER : NFS_OK;
}

struct peer_quota *nfs4_origin_quota(const struct nfs4_origin *origin)
{
	return origin->listed ? peer_quota_at(&origin->addr) : peer_quota_unlisted();
}

bool nfs4_is_same_host(const struct nfs4_origin *origin, const struct nfs4_client *client)
{
	return slice_equal(addr_bytes(&origin->addr), addr_bytes(&client->origin.addr));
}

static bool is_proven(const struct compound *c, const struct nfs4_client *client)
{
	return client->principal.flavor == RPC_AUTH_GSS && nfs4_same_principal(c, client);
}

static bool host_may_touch(const struct compound *c, const struct nfs4_origin *origin,
			   const struct nfs4_client *client)
{
	return origin->listed || nfs4_is_same_host(origin, client) || is_proven(c, client);
}

static bool port_may_touch(const struct compound *c, const struct nfs4_origin *origin,
			   const struct nfs4_client *client)
{
	return origin->reserved_port || !client->origin.reserved_port || is_proven(c, client);
}

static nfs4_status_t refuse(const struct compound *c, const struct nfs4_client *client,
			    const char *reason, nfs4_status_t refusal)
{
	log_limited(LOG_NOTICE, "refused %s from %s for NFSv4 client %s (%.*s): %s",
		    nfs4_op_for(c->opcode, c->minor)->name, addr_endpoint(&c->req->peer->addr).text,
		    addr_host(&client->origin.addr).text, (int)client->name.len,
		    (const char *)client->name.data, reason);
	return refusal;
}

static nfs4_status_t check_host(const struct compound *c, const struct nfs4_origin *origin,
				const struct nfs4_client *client, nfs4_status_t refusal)
{
	if (host_may_touch(c, origin, client))
		return NFS_OK;
	return origin->undecided ? NFSERR_DELAY : refuse(c, client, "unmatched host", refusal);
}

nfs4_status_t nfs4_check_origin(const struct compound *c, const struct nfs4_origin *origin,
				const struct nfs4_client *client, nfs4_status_t refusal)
{
	nfs4_status_t status = check_host(c, origin, client, refusal);

	if (status || port_may_touch(c, origin, client))
		return status;
	return refuse(c, client, "illegal port", refusal);
}

/* The exports are asked only about another address, so that renewals need no name service. */
nfs4_status_t nfs4_check_caller(struct compound *c, uint64_t id, enum nfs4_origin_rules rules,
				nfs4_status_t refusal)
{
	struct nfs4_origin origin = { .addr = c->req->peer->addr,
				      .reserved_port = c->req->peer->reserved_port };
	struct nfs4_client *client = nfs4_client_find(id);
	nfs4_status_t status = NFS_OK;

	if (!client)
		return NFS_OK;
	if (!host_may_touch(c, &origin, client))
		status = nfs4_find_origin(c, &origin);
	if (!status)
		status = rules == NFS4_HOST_ONLY ? check_host(c, &origin, client, refusal)
						 : nfs4_check_origin(c, &origin, client, refusal);
	nfs4_client_put(client);
	return status;
}

/* A client that has never had state cannot keep its name from a caller with a better origin. */
static bool outranks(const struct nfs4_origin *origin, const struct nfs4_client *client)
{
	if (!origin->listed || client->record != NFS4_RECORD_NONE ||
	    client->principal.flavor == RPC_AUTH_GSS)
		return false;
	if (origin->reserved_port != client->origin.reserved_port && client->origin.listed)
		return origin->reserved_port;
	return !client->origin.listed && !nfs4_is_same_host(origin, client);
}

bool nfs4_is_same_client(const struct compound *c, const struct nfs4_origin *origin,
			 const struct nfs4_client *client)
{
	return nfs4_same_principal(c, client) && host_may_touch(c, origin, client) &&
	       port_may_touch(c, origin, client) && !outranks(origin, client);
}

/* RFC 7530, 16.33.5 and RFC 8881, 18.35.4: a name is free once nothing depends on it. */
nfs4_status_t nfs4_check_takeover(const struct compound *c, const struct nfs4_origin *origin,
				  struct nfs4_client *holder)
{
	nfs4_status_t status = holder ? check_host(c, origin, holder, NFS4ERR_CLID_INUSE) : NFS_OK;

	if (status || !holder || nfs4_is_same_client(c, origin, holder) ||
	    outranks(origin, holder) || nfs4_lease_has_expired(holder))
		return status;
	if (!holder->confirmed)
		return nfs4_check_origin(c, origin, holder, NFS4ERR_CLID_INUSE);
	if (!nfs4_client_is_busy(holder))
		return NFS_OK;
	return nfs4_check_origin(c, origin, holder, NFS4ERR_CLID_INUSE)
		       ?: refuse(c, holder, "another principal", NFS4ERR_CLID_INUSE);
}

static bool is_machine(const struct compound *c, const struct nfs4_client *client)
{
	return nfs4_has_integrity(c) && nfs4_same_principal(c, client);
}

nfs4_status_t nfs4_check_must_enforce(const struct compound *c, const struct nfs4_client *client)
{
	bool enforced = client->protection.must_enforce & NFS4_OP_BIT(c->opcode);

	return !enforced || is_machine(c, client) ? NFS_OK : NFS4ERR_WRONG_CRED;
}

bool nfs4_must_allow(const struct compound *c, uint32_t opcode)
{
	return c->session && opcode < 64 &&
	       c->client->protection.must_allow & NFS4_OP_BIT(opcode) && is_machine(c, c->client);
}
