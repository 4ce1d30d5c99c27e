/* A host that an administrator names in a command. */
#pragma once

#include "rpc/util/addr.h"
#include "rpc/util/report.h"

enum {
	HOST_MAX_ADDRESSES = 64,
};

struct host_addresses {
	union net_addr at[HOST_MAX_ADDRESSES];
	unsigned int count;
};

/* Finds the addresses of @host, a name or an address, or reports why it has none. May block. */
bool host_look_up(const char *host, struct host_addresses *found, const struct reporter *reporter);

/* Whether one of them is @address, as addr_host() spells it. */
bool host_has_address(const struct host_addresses *host, const char *address);
