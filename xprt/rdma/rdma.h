/* RPC over RDMA (RFC 8166, 8267, 8797), as the daemon sees it. Called by the main thread. */
#pragma once

#include "rpc/addr.h"

/* Whether this machine has an RDMA device now. */
bool xprt_rdma_device_present(void);

/* As tcp_listen(). Returns -ENODEV if there is no device to listen on. */
int xprt_rdma_listen(const union net_addr *addr);
