/* Converting IPv4 and IPv6 socket addresses to and from text. */
#include "rpc/util/addr.h"

#include <netdb.h>
#include <stdio.h>

union net_addr addr_from(const struct sockaddr *from)
{
	union net_addr addr = { .in6 = { 0 } }, mapped = addr;

	memcpy(&addr, from, from->sa_family == AF_INET ? sizeof(addr.in) : sizeof(addr.in6));
	if (from->sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&addr.in6.sin6_addr))
		return addr;
	mapped.in.sin_family = AF_INET;
	mapped.in.sin_port = addr.in6.sin6_port;
	mapped.in.sin_addr.s_addr = addr.in6.sin6_addr.s6_addr32[3];
	return mapped;
}

bool addr_parse(const char *text, union net_addr *addr)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST }, *found;

	if (getaddrinfo(text, NULL, &hints, &found))
		return false;
	*addr = addr_from(found->ai_addr);
	freeaddrinfo(found);
	return true;
}

socklen_t addr_size(const union net_addr *addr)
{
	return addr->sa.sa_family == AF_INET ? sizeof(addr->in) : sizeof(addr->in6);
}

uint16_t addr_port(const union net_addr *addr)
{
	return ntohs(addr->sa.sa_family == AF_INET ? addr->in.sin_port : addr->in6.sin6_port);
}

void addr_set_port(union net_addr *addr, uint16_t port)
{
	if (addr->sa.sa_family == AF_INET)
		addr->in.sin_port = htons(port);
	else
		addr->in6.sin6_port = htons(port);
}

struct addr_text addr_host(const union net_addr *addr)
{
	struct addr_text host = { "?" };

	getnameinfo(&addr->sa, addr_size(addr), host.text, sizeof(host.text), NULL, 0,
		    NI_NUMERICHOST);
	return host;
}

struct addr_text addr_endpoint(const union net_addr *addr)
{
	bool brackets = addr->sa.sa_family == AF_INET6;
	struct addr_text endpoint;

	snprintf(endpoint.text, sizeof(endpoint.text), "%s%.*s%s:%u", brackets ? "[" : "",
		 (int)(sizeof(endpoint.text) - sizeof("[]:65535")), addr_host(addr).text,
		 brackets ? "]" : "", addr_port(addr));
	return endpoint;
}
