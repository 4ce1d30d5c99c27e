/* Asking a host's rpcbind for a program's port: RFC 1833. Private to rpc/client/. */
#pragma once

#include "rpc/client/client.h"

enum {
	PORTMAP_PROGRAM = 100000,
	PORTMAP_PORT = 111,
	PORTMAP_QUERY_MAX = 32,
};

/* The query for @program on @remote, without its callbacks. Its arguments lie in @args. */
struct rpc_call portmap_query(const struct rpc_remote *remote, uint32_t program, uint32_t version,
			      uint8_t args[PORTMAP_QUERY_MAX]);

/* The port in the @results of that query, or 0. */
uint16_t portmap_answer(const struct rpc_remote *remote, struct xdr_in *results);
