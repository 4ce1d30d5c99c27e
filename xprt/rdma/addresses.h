/* This machine's IP addresses, by which the connection manager knows its adapters. */
#pragma once

#include "rpc/util/addr.h"

bool rdma_addr_is_loopback(const union net_addr *addr);

/* Whether a listener on @addr is on every device. To the kernel, loopback means that too. */
bool rdma_addr_is_wildcard(const union net_addr *addr);

/* Calls @visit for each address of @family but those of loopback. Each has port 0. */
void rdma_each_local_addr(int family, void (*visit)(union net_addr addr, void *arg), void *arg);
