/*
 * clnt_create() would consult the name service, wait a minute for a dead host and leave the source
 * address to routing; so the sockets are made here, and libtirpc is given them connected.
 */
#include "nfs/nlm/dial.h"

#include <rpc/rpc.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/fs/cred.h"
#include "rpc/util/log.h"

enum {
	MAX_ADDRESS_TEXT = 128,
};

static const struct timeval patience = { .tv_sec = 4 };

/* libtirpc makes its one null credential at first use, and threads that race there leak theirs. */
void dial_start(void)
{
	authnone_create();
}

void dial_hang_up(struct dialed *dialed)
{
	if (!dialed->client)
		return;
	clnt_destroy(dialed->client);
	close(dialed->fd);
	dialed->client = NULL;
}

/* Some lock managers insist on a reserved port. A server that may not have one goes without. */
static bool bind_source(int fd, const struct callout_target *target, bool reserved)
{
	union net_addr source = target->source;

	if (source.sa.sa_family == AF_UNSPEC)
		source = (union net_addr){ .in6.sin6_family = target->addr.sa.sa_family };
	addr_set_port(&source, 0);
	if (reserved && cred_assume_server() == 0) {
		CRED_RAISED_SCOPE();
		if (bindresvport_sa(fd, &source.sa) == 0)
			return true;
	}
	addr_set_port(&source, 0);
	return bind(fd, &source.sa, addr_size(&source)) == 0;
}

static bool connect_to(struct dialed *dialed, const struct callout_target *target, uint16_t port,
		       uint32_t program, uint32_t version)
{
	union net_addr addr = target->addr;
	struct netbuf name = { sizeof(addr), addr_size(&addr), &addr };
	int type = target->datagram ? SOCK_DGRAM : SOCK_STREAM;
	int fd = socket(addr.sa.sa_family, type | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return false;
	addr_set_port(&addr, port);
	/* This bounds connect() too. */
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (bind_source(fd, target, program != PMAPPROG) && connect(fd, &addr.sa, name.len) == 0)
		dialed->client = target->datagram
					 ? clnt_dg_create(fd, &name, program, version, 0, 0)
					 : clnt_vc_create(fd, &name, program, version, 0, 0);
	if (!dialed->client) {
		close(fd);
		return false;
	}
	/* Only our caller knows whether a call is still true enough to repeat. */
	clnt_control(dialed->client, CLSET_RETRY_TIMEOUT, (void *)&patience);
	dialed->fd = fd;
	return true;
}

/* RFC 1833, section 3: the version that every IPv4 host has. */
static uint16_t ask_portmap(CLIENT *client, const struct callout_target *target)
{
	struct pmap query = { target->program, target->version,
			      target->datagram ? IPPROTO_UDP : IPPROTO_TCP, 0 };
	u_short port = 0;

	clnt_call(client, PMAPPROC_GETPORT, (xdrproc_t)xdr_pmap, &query, (xdrproc_t)xdr_u_short,
		  &port, patience);
	return port;
}

static bool_t decode_address(XDR *xdrs, char *text)
{
	return xdr_string(xdrs, &text, MAX_ADDRESS_TEXT - 1);
}

/* RFC 1833, section 2. Only the port is taken, so that a client cannot point us at another host. */
static uint16_t ask_rpcbind(CLIENT *client, const struct callout_target *target)
{
	RPCB query = { target->program, target->version, target->datagram ? "udp6" : "tcp6", "",
		       "" };
	char text[MAX_ADDRESS_TEXT] = "", *low, *high;

	if (clnt_call(client, RPCBPROC_GETADDR, (xdrproc_t)xdr_rpcb, &query,
		      (xdrproc_t)decode_address, text, patience) != RPC_SUCCESS ||
	    !(low = strrchr(text, '.')) || !(high = memrchr(text, '.', (size_t)(low - text))))
		return 0;
	return (uint16_t)(strtoul(high + 1, NULL, 10) << 8 | strtoul(low + 1, NULL, 10));
}

static uint16_t find_port(const struct callout_target *target)
{
	bool ipv4 = target->addr.sa.sa_family == AF_INET;
	struct dialed rpcbind = { 0 };
	uint16_t port;

	if (!connect_to(&rpcbind, target, PMAPPORT, PMAPPROG, ipv4 ? PMAPVERS : RPCBVERS))
		return 0;
	port = ipv4 ? ask_portmap(rpcbind.client, target) : ask_rpcbind(rpcbind.client, target);
	dial_hang_up(&rpcbind);
	return port;
}

/* No reply is awaited between calls, so whatever has come is a reply to a one-way message. */
static bool still_open(const struct dialed *dialed)
{
	uint8_t unwanted[4 * KiB];
	ssize_t got = recv(dialed->fd, unwanted, sizeof(unwanted), MSG_DONTWAIT);

	return got > 0 || (got < 0 && errno == EAGAIN);
}

bool dial(struct dialed *dialed, const struct callout_target *target)
{
	uint16_t port;

	if (dialed->client && still_open(dialed))
		return true;
	dial_hang_up(dialed);
	port = find_port(target);
	if (port && connect_to(dialed, target, port, target->program, target->version))
		return true;
	log_debug("cannot reach RPC program %u on %s", target->program,
		  addr_host(&target->addr).text);
	return false;
}

static bool_t encode_args(XDR *xdrs, struct callout *callout)
{
	return xdr_opaque(xdrs, (char *)callout->args.base, (u_int)callout->args.len);
}

static bool_t decode_results(XDR *xdrs, struct callout *callout)
{
	char bytes[MAX_NETOBJ_SZ];
	struct netobj cookie = { .n_bytes = bytes };

	return !callout->ops->returns_status ||
	       (xdr_netobj(xdrs, &cookie) && xdr_uint32_t(xdrs, &callout->status));
}

enum callout_outcome dial_call(struct dialed *dialed, struct callout *callout)
{
	AUTH *none = dialed->client->cl_auth, *root = authunix_create("rnfsd", 0, 0, 0, NULL);
	bool one_way = callout->target.one_way;
	/* With no time at all, libtirpc does not send a datagram. */
	struct timeval no_wait = { .tv_usec = callout->target.datagram ? 1000 : 0 };
	enum clnt_stat stat;

	if (!root)
		return CALLOUT_UNSENT;
	dialed->client->cl_auth = root;
	stat = clnt_call(dialed->client, callout->procedure, (xdrproc_t)encode_args, callout,
			 (xdrproc_t)decode_results, callout, one_way ? no_wait : patience);
	dialed->client->cl_auth = none;
	auth_destroy(root);

	if (stat == RPC_SUCCESS && !one_way)
		return CALLOUT_ANSWERED;
	if (!one_way || (stat != RPC_TIMEDOUT && stat != RPC_SUCCESS))
		dial_hang_up(dialed);
	return CALLOUT_UNANSWERED;
}
