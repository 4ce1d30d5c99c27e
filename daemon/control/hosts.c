#include "daemon/control/hosts.h"

#include <arpa/inet.h>
#include <netdb.h>

bool host_look_up(const char *host, struct host_addresses *found, const struct reporter *reporter)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *list;
	struct in_addr unused;
	int err;

	found->count = 0;
	/* The resolver would take "192.0.2" for 192.0.0.2. */
	if (!host[strspn(host, "0123456789.")] && inet_pton(AF_INET, host, &unused) != 1)
		return report(reporter, LOG_ERR,
			      "\"%s\" is not an address; write it in full, as in 192.0.2.1", host);
	err = getaddrinfo(host, NULL, &hints, &list);
	if (err)
		return report(reporter, LOG_ERR,
			      "cannot find the host \"%s\": %s; give its name or address", host,
			      gai_strerror(err));
	for (const struct addrinfo *each = list; each && found->count < HOST_MAX_ADDRESSES;
	     each = each->ai_next) {
		union net_addr addr = addr_from(each->ai_addr);

		if (!host_has_address(found, addr_host(&addr).text))
			found->at[found->count++] = addr;
	}
	freeaddrinfo(list);
	return true;
}

bool host_has_address(const struct host_addresses *host, const char *address)
{
	for (unsigned int i = 0; i < host->count; i++)
		if (strcmp(addr_host(&host->at[i]).text, address) == 0)
			return true;
	return false;
}
