/* The reply cache, which makes a retransmitted change run once. */
#pragma once

#include "rpc/proto/dispatch.h"

/*
 * Returns true if @req should run; its reply will be cached. A replayed request recognises its
 * own entry. Otherwise the handler must return *@verdict: the first reply has been copied in, or
 * @req is parked until that exists. For @bulk, see RPC_PROC_BULK.
 */
bool drc_begin(struct rpc_req *req, bool bulk, enum rpc_verdict *verdict);
