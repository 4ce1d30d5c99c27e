/* See addresses.h. */
#include "xprt/rdma/addresses.h"

#include <ifaddrs.h>

bool rdma_addr_is_loopback(const union net_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return ntohl(addr->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&addr->in6.sin6_addr);
}

bool rdma_addr_is_wildcard(const union net_addr *addr)
{
	if (rdma_addr_is_loopback(addr))
		return true;
	if (addr->sa.sa_family == AF_INET)
		return addr->in.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&addr->in6.sin6_addr);
}

void rdma_each_local_addr(int family, void (*visit)(union net_addr addr, void *arg), void *arg)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		return;
	for (const struct ifaddrs *each = list; each; each = each->ifa_next) {
		union net_addr addr;

		if (!each->ifa_addr || each->ifa_addr->sa_family != family)
			continue;
		addr = addr_from(each->ifa_addr);
		if (!rdma_addr_is_loopback(&addr))
			visit(addr, arg);
	}
	freeifaddrs(list);
}
