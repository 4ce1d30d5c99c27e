/* RPC over TCP, with record marking: RFC 5531, section 11. */
#pragma once

#include "rpc/sched/xprt.h"
#include "rpc/util/snapshot.h"

extern const struct xprt_ops tcp_ops;
extern const struct snapshot_section tcp_section;
