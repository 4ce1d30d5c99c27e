/*
 * Opening listeners. Called by the main thread, after rpc_start(). An IPv6 listener takes IPv6
 * only. Each returns 0 or a negative errno, and stays open until the process exits.
 */
#pragma once

#include "rpc/util/addr.h"

int tcp_listen(const union net_addr *addr);
