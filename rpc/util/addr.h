/* IPv4 and IPv6 socket addresses. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "rpc/util/base.h"

union net_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Returned by value, so that a call can stand in an argument list: addr_host(a).text. */
struct addr_text {
	char text[INET6_ADDRSTRLEN + sizeof("[%interface-name-]:65535")];
};

/* Copies @from, turning an IPv4-mapped IPv6 address into plain IPv4. */
union net_addr addr_from(const struct sockaddr *from);

/* Parses a numeric address. The port is left 0. */
bool addr_parse(const char *text, union net_addr *addr);

socklen_t addr_size(const union net_addr *addr);
uint16_t addr_port(const union net_addr *addr);
void addr_set_port(union net_addr *addr, uint16_t port);

/* The 4 or 16 bytes that name the host. */
static inline struct slice addr_bytes(const union net_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return slice_make(&addr->in.sin_addr, sizeof(addr->in.sin_addr));
	return slice_make(&addr->in6.sin6_addr, sizeof(addr->in6.sin6_addr));
}

/* "192.0.2.1" or "2001:db8::1" */
struct addr_text addr_host(const union net_addr *addr);

/* "192.0.2.1:2049" or "[2001:db8::1]:2049" */
struct addr_text addr_endpoint(const union net_addr *addr);
