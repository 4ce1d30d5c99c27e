/* The operations that establish a client: RFC 7530, 16.33-34 and RFC 8881, 18.35, 18.50-51. */
#include <stdio.h>
#include <stdlib.h>

#include "nfs/base/statedir.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/protection.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/registry.h"

enum {
	EXCHGID_USE_NON_PNFS = 0x00010000,
	EXCHGID_UPDATE = 0x40000000,
	EXCHGID_CLIENT_FLAGS = 0x00000103 | 0x00070000 | EXCHGID_UPDATE,
};

#define EXCHGID_CONFIRMED UINT32_C(0x80000000)

enum state_protection {
	SP4_NONE = 0,
	SP4_MACH_CRED = 1,
	SP4_SSV = 2,
};

/* RFC 8881, 18.35.3: a server must enforce these if it is asked to. */
#define ENFORCEABLE_OPS                                                           \
	(NFS4_OP_BIT(OP_BACKCHANNEL_CTL) | NFS4_OP_BIT(OP_BIND_CONN_TO_SESSION) | \
	 NFS4_OP_BIT(OP_EXCHANGE_ID) | NFS4_OP_BIT(OP_CREATE_SESSION) |           \
	 NFS4_OP_BIT(OP_DESTROY_SESSION) | NFS4_OP_BIT(OP_DESTROY_CLIENTID))

/* With these a machine frees the state of a user whose ticket has expired. None reveals data. */
#define ALLOWABLE_OPS                                                                     \
	(NFS4_OP_BIT(OP_CLOSE) | NFS4_OP_BIT(OP_OPEN_DOWNGRADE) | NFS4_OP_BIT(OP_LOCKU) | \
	 NFS4_OP_BIT(OP_DELEGRETURN) | NFS4_OP_BIT(OP_TEST_STATEID) |                     \
	 NFS4_OP_BIT(OP_FREE_STATEID))

struct exchange_args {
	uint64_t verifier;
	struct slice name;
	uint32_t flags;
	struct nfs4_protection protection;
	struct nfs4_origin origin;
};

static uint64_t random_verifier(void)
{
	uint64_t verifier;

	arc4random_buf(&verifier, sizeof(verifier));
	return verifier;
}

/* Encodes the address of the client that has a name, or for NULL an empty one. */
static void put_client_address(struct xdr_out *out, const struct nfs4_client *client)
{
	char universal[sizeof(struct addr_text) + sizeof(".255.255")] = "";
	const union net_addr *addr = client ? &client->origin.addr : NULL;

	if (addr)
		snprintf(universal, sizeof(universal), "%s.%u.%u", addr_host(addr).text,
			 addr_port(addr) >> 8, addr_port(addr) & 0xff);
	xdr_put_string(out, addr && addr->sa.sa_family == AF_INET6 ? "tcp6" : "tcp");
	xdr_put_string(out, universal);
}

static nfs4_status_t set_client_id(struct compound *c, const struct nfs4_origin *origin,
				   struct slice name, uint64_t verifier)
{
	struct nfs4_client *client = nfs4_registry_find(c, name, true), *unconfirmed;
	nfs4_status_t status = nfs4_registry_check_name(c, origin, name);

	if (status == NFS4ERR_CLID_INUSE)
		put_client_address(c->out, origin->listed ? client : NULL);
	if (status)
		return status;
	if (client && client->verifier == verifier && nfs4_is_same_client(c, origin, client)) {
		/* Only its callback address changes, and 4.0 callbacks are for delegations. */
		unconfirmed = nfs4_registry_find(c, name, false);
		if (unconfirmed)
			nfs4_registry_drop(unconfirmed);
	} else {
		client = nfs4_registry_add(c, origin, name, verifier);
		if (!client)
			return NFSERR_DELAY;
	}
	client->pending_verifier = random_verifier();
	xdr_put_u64(c->out, client->id);
	xdr_put_u64(c->out, client->pending_verifier);
	return NFS_OK;
}

nfs4_status_t nfs4_setclientid(struct compound *c)
{
	uint64_t verifier = xdr_get_u64(c->in);
	struct slice name = xdr_get_opaque(c->in, NFS4_OPAQUE_MAX);
	struct nfs4_origin origin;
	nfs4_status_t status;

	xdr_get_u32(c->in); /* the callback's program, netid, address and ident */
	xdr_get_opaque(c->in, NFS4_OPAQUE_MAX);
	xdr_get_opaque(c->in, NFS4_OPAQUE_MAX);
	xdr_get_u32(c->in);
	status = c->in->bad ? NFS4ERR_BADXDR : nfs4_find_origin(c, &origin);
	if (status)
		return status;
	nfs4_registry_lock();
	status = set_client_id(c, &origin, name, verifier);
	nfs4_registry_unlock();
	return status;
}

static nfs4_status_t confirm_client_id(struct compound *c, const struct nfs4_origin *origin,
				       struct nfs4_client *client, uint64_t verifier)
{
	nfs4_status_t status;

	if (!client)
		return NFS4ERR_STALE_CLIENTID;
	if (!nfs4_same_principal(c, client))
		return NFS4ERR_CLID_INUSE;
	status = nfs4_check_origin(c, origin, client, NFS4ERR_CLID_INUSE);
	if (status)
		return status;
	if (verifier != client->pending_verifier &&
	    (!client->confirmed || verifier != client->confirm_verifier))
		return NFS4ERR_STALE_CLIENTID;
	client->confirm_verifier = verifier;
	if (client->confirmed)
		return NFS_OK;
	status = nfs4_registry_displace(c, origin, client->name);
	if (status)
		return status;
	nfs4_forget_use_of_names(&client->origin.addr);
	return nfs4_registry_confirm(client) ? NFS_OK : NFSERR_DELAY;
}

nfs4_status_t nfs4_setclientid_confirm(struct compound *c)
{
	uint64_t id = xdr_get_u64(c->in);
	uint64_t verifier = xdr_get_u64(c->in);
	struct nfs4_origin origin;
	nfs4_status_t status = c->in->bad ? NFS4ERR_BADXDR : nfs4_find_origin(c, &origin);

	if (status)
		return status;
	nfs4_registry_lock();
	status = confirm_client_id(c, &origin, nfs4_registry_find_id(c, id), verifier);
	nfs4_registry_unlock();

	/* 4.0 cannot say that it has finished reclaiming, but a rebooted client never starts. */
	if (!status && nfs4_enter_client(c, id))
		status = nfs4_record_reclaimed(c, true);
	return status;
}

nfs4_status_t nfs4_renew(struct compound *c)
{
	uint64_t id = xdr_get_u64(c->in);

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	return nfs4_check_caller(c, id, NFS4_HOST_ONLY, NFSERR_ACCES) ?: nfs4_use_clientid(c, id);
}

static void skip_array(struct xdr_in *in)
{
	for (uint32_t count = xdr_get_u32(in); count > 0 && !in->bad; count--)
		xdr_get_opaque(in, NFS4_OPAQUE_MAX);
}

static nfs4_status_t get_state_protection(struct compound *c, struct exchange_args *args)
{
	struct xdr_in *in = c->in;
	enum state_protection how = xdr_get_bounded(in, SP4_SSV);

	if (how == SP4_NONE)
		return NFS_OK;
	args->protection.must_enforce = (uint64_t)nfs4_get_bitmap(in) & ENFORCEABLE_OPS;
	args->protection.must_allow = (uint64_t)nfs4_get_bitmap(in) & ALLOWABLE_OPS;
	args->protection.machine_cred = how == SP4_MACH_CRED;
	if (args->protection.machine_cred)
		return nfs4_has_integrity(c) ? NFS_OK : NFSERR_INVAL;
	skip_array(in);
	skip_array(in);
	xdr_get_u64(in);
	return NFS4ERR_ENCR_ALG_UNSUPP;
}

static void skip_implementation_id(struct xdr_in *in)
{
	if (xdr_get_bounded(in, 1)) {
		xdr_get_opaque(in, NFS4_OPAQUE_MAX);
		xdr_get_opaque(in, NFS4_OPAQUE_MAX);
		xdr_get_fixed(in, 3 * XDR_UNIT);
	}
}

/* Cases 6 to 9 of RFC 8881, 18.35.4. */
static nfs4_status_t update(struct compound *c, const struct exchange_args *args,
			    const struct nfs4_client *client)
{
	nfs4_status_t status;

	if (!client)
		return NFSERR_NOENT;
	if (!nfs4_same_principal(c, client))
		return NFSERR_PERM;
	status = nfs4_check_origin(c, &args->origin, client, NFSERR_PERM)
			 ?: nfs4_check_must_enforce(c, client);
	if (status)
		return status;
	return client->verifier == args->verifier ? NFS_OK : NFS4ERR_NOT_SAME;
}

/* The numbers are those of the cases in RFC 8881, 18.35.4. */
static nfs4_status_t exchange(struct compound *c, const struct exchange_args *args,
			      struct nfs4_client **result)
{
	struct nfs4_client *client = nfs4_registry_find(c, args->name, true);
	bool same = client && nfs4_is_same_client(c, &args->origin, client);
	nfs4_status_t status;

	*result = client;
	if (args->flags & EXCHGID_UPDATE)
		return update(c, args, client);
	status = same ? nfs4_check_must_enforce(c, client) : NFS_OK;
	if (status || (same && client->verifier == args->verifier))
		return status; /* 2 */
	status = nfs4_registry_check_name(c, &args->origin, args->name);
	if (!status && !same)
		status = nfs4_registry_displace(c, &args->origin, args->name); /* 3 */
	if (status)
		return status;
	*result = nfs4_registry_add(c, &args->origin, args->name, args->verifier); /* 1, 4, 5 */
	if (!*result)
		return NFSERR_DELAY;
	(*result)->protection = args->protection;
	return NFS_OK;
}

static void put_exchange_results(struct xdr_out *out, const struct nfs4_client *client)
{
	struct slice server = slice_make(server_owner.bytes, server_owner.len);

	xdr_put_u64(out, client->id);
	xdr_put_u32(out, client->create_sequence + 1);
	xdr_put_u32(out, EXCHGID_USE_NON_PNFS | (client->confirmed ? EXCHGID_CONFIRMED : 0));
	xdr_put_u32(out, client->protection.machine_cred ? SP4_MACH_CRED : SP4_NONE);
	if (client->protection.machine_cred) {
		nfs4_put_bitmap(out, client->protection.must_enforce);
		nfs4_put_bitmap(out, client->protection.must_allow);
	}
	xdr_put_u64(out, 0); /* the owner's minor and major ids, and the scope */
	xdr_put_opaque(out, server);
	xdr_put_opaque(out, server);
	xdr_put_u32(out, 0); /* no implementation id */
}

nfs4_status_t nfs4_exchange_id(struct compound *c)
{
	struct exchange_args args = { 0 };
	struct nfs4_client *client;
	nfs4_status_t status;

	args.verifier = xdr_get_u64(c->in);
	args.name = xdr_get_opaque(c->in, NFS4_OPAQUE_MAX);
	args.flags = xdr_get_u32(c->in);
	status = get_state_protection(c, &args);
	skip_implementation_id(c->in);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (status || args.flags & ~EXCHGID_CLIENT_FLAGS)
		return status ?: NFSERR_INVAL;
	status = nfs4_find_origin(c, &args.origin);
	if (status)
		return status;
	nfs4_registry_lock();
	status = exchange(c, &args, &client);
	if (!status)
		put_exchange_results(c->out, client);
	nfs4_registry_unlock();
	return status;
}

/*
 * A record that outlived an unmount would cost the next start a whole grace period, so the reply
 * waits for its removal. If the state directory fails or hangs, the client goes all the same.
 */
static nfs4_status_t log_out(struct compound *c, struct nfs4_client *client)
{
	if (nfs4_record_withdraw(client, NFS4_RECORD_EXPIRING, &c->req->waiter) == -EPARKED)
		return NFS4_DEFER;
	nfs4_registry_drop(client);
	return NFS_OK;
}

nfs4_status_t nfs4_destroy_clientid(struct compound *c)
{
	uint64_t id = xdr_get_u64(c->in);
	struct nfs4_client *client;
	nfs4_status_t status;

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	status = nfs4_check_caller(c, id, NFS4_HOST_AND_PORT, NFS4ERR_WRONG_CRED);
	if (status)
		return status;
	nfs4_registry_lock();
	client = nfs4_registry_find_id(c, id);
	if (!client)
		status = NFS4ERR_STALE_CLIENTID;
	else if (nfs4_check_must_enforce(c, client))
		status = NFS4ERR_WRONG_CRED;
	else if (client == c->client || nfs4_client_is_busy(client))
		status = NFS4ERR_CLIENTID_BUSY;
	else
		status = log_out(c, client);
	nfs4_registry_unlock();
	return status;
}

nfs4_status_t nfs4_reclaim_complete(struct compound *c)
{
	bool one_fs = xdr_get_bool(c->in);
	nfs4_status_t status;

	if (c->in->bad)
		return NFS4ERR_BADXDR;
	/* The form for one file system follows a migration, which never happens here. */
	if (one_fs)
		return nfs4_is_set(&c->current) ? NFS_OK : NFS4ERR_NOFILEHANDLE;
	if (c->client->reclaim_complete)
		return NFS4ERR_COMPLETE_ALREADY;
	status = nfs4_record_reclaimed(c, false);
	if (!status)
		c->client->reclaim_complete = true;
	return status;
}
