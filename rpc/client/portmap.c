/* IPv4 hosts are asked with version 2, which all of them have. IPv6 needs version 3. */
#include "rpc/client/portmap.h"

enum {
	PORTMAP_VERSION = 2,
	RPCBIND_VERSION = 3,
	PROC_GETPORT = 3, /* Version 3 calls it GETADDR. */
	MAX_ADDRESS = 127,
};

static bool is_ipv4(const struct rpc_remote *remote)
{
	return remote->addr.sa.sa_family == AF_INET;
}

struct rpc_call portmap_query(const struct rpc_remote *remote, uint32_t program, uint32_t version,
			      uint8_t args[PORTMAP_QUERY_MAX])
{
	struct xdr_out out = xdr_out_make(args, PORTMAP_QUERY_MAX);

	xdr_put_u32(&out, program);
	xdr_put_u32(&out, version);
	if (is_ipv4(remote)) {
		xdr_put_u32(&out, remote->datagram ? IPPROTO_UDP : IPPROTO_TCP);
		xdr_put_u32(&out, 0); /* the port */
	} else {
		xdr_put_string(&out, remote->datagram ? "udp6" : "tcp6");
		xdr_put_string(&out, ""); /* the address and the owner */
		xdr_put_string(&out, "");
	}
	return (struct rpc_call){
		.program = PORTMAP_PROGRAM,
		.version = is_ipv4(remote) ? PORTMAP_VERSION : RPCBIND_VERSION,
		.procedure = PROC_GETPORT,
		.args = xdr_written(&out),
	};
}

/* Only the port is taken, so that a client cannot point us at another host. */
static uint16_t port_of_universal_address(struct slice address)
{
	char text[MAX_ADDRESS + 1] = "";
	const char *low, *high;

	memcpy(text, address.data, address.len);
	low = strrchr(text, '.');
	high = low ? memrchr(text, '.', (size_t)(low - text)) : NULL;
	if (!high)
		return 0;
	return (uint16_t)(strtoul(high + 1, NULL, 10) << 8 | strtoul(low + 1, NULL, 10));
}

uint16_t portmap_answer(const struct rpc_remote *remote, struct xdr_in *results)
{
	if (is_ipv4(remote))
		return (uint16_t)xdr_get_bounded(results, UINT16_MAX);
	return port_of_universal_address(xdr_get_opaque(results, MAX_ADDRESS));
}
