/* RPC over TCP, with record marking: RFC 5531, section 11. */
#pragma once

#include "rpc/sched/xprt.h"

extern const struct xprt_ops tcp_ops;
