/* RPC over UDP. */
#pragma once

#include "rpc/sched/xprt.h"

extern const struct xprt_ops udp_ops;
