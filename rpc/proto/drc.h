/* The reply cache, which makes a retransmitted change run once. */
#pragma once

#include "rpc/proto/dispatch.h"
#include "rpc/util/snapshot.h"

/*
 * Returns true if @req should run; its reply will be cached. A replayed request recognises its
 * own entry. Otherwise the handler must return *@verdict: the first reply has been copied in, or
 * @req is parked until that exists. For @bulk, see RPC_PROC_BULK.
 */
bool drc_begin(struct rpc_req *req, bool bulk, enum rpc_verdict *verdict);

/* Ends the entry that drc_begin() made. With @keep, retransmissions get @req's reply. */
void drc_end(struct rpc_req *req, bool keep);

int drc_start(void);

extern const struct snapshot_section drc_bulk_section, drc_latest_section;

struct drc_stats {
	uint64_t hits, entries;
};

struct drc_stats drc_stats_read(void);
