/* What the TCP and UDP transports share. */
#pragma once

#include "rpc/sched/req.h"

/*
 * A non-blocking socket of @type, bound to @addr: the predecessor's, if it had one. Returns it, or
 * a negative errno. It is left to the successor in turn.
 */
int socket_bind(const union net_addr *addr, int type);

/* Leaves to the successor a socket that came from elsewhere. */
int socket_leave(int fd, const union net_addr *addr, int type);

static inline int socket_set(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value));
}

static inline struct rpc_peer socket_peer(const union net_addr *addr)
{
	return (struct rpc_peer){
		.addr = addr_from(&addr->sa),
		.reserved_port = addr_port(addr) < IPPORT_RESERVED,
	};
}
