#include "daemon/service/counters.h"

#include "nfs/nlm/nlm.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/state/inspect.h"

#define CENSUS(field) #field, offsetof(struct counters, census.field)
#define RPC(field)    #field, offsetof(struct counters, rpc.field)
#define NFS(field)    #field, offsetof(struct counters, nfs.field)
#define RDMA(field)   "rdma_" #field, offsetof(struct counters, rdma.field)
#define TLS(field)    "tls_" #field, offsetof(struct counters, tls.field)
#define AUDIT(field)  "audit_" #field, offsetof(struct counters, audit.field)

static const struct counter table[] = {
	{ RPC(calls), COUNTER_BY_TRANSPORT, "RPC calls received" },
	{ RPC(deferred), COUNTER_BY_TRANSPORT, "Times that a request was parked" },
	{ RPC(bytes_in), COUNTER_BY_TRANSPORT, "Bytes received" },
	{ RPC(bytes_out), COUNTER_BY_TRANSPORT, "Bytes sent" },
	{ RPC(connections), COUNTER_BY_TRANSPORT | COUNTER_GAUGE, "Open connections" },
	{ RPC(requests), COUNTER_GAUGE, "Requests received and not yet finished" },
	{ RPC(bad_calls), 0, "Messages that were not RPC, or drew an RPC error" },
	{ RPC(hand_offs), 0, "Times that a loop changed thread" },
	{ RPC(threads), COUNTER_GAUGE, "Threads that drive a loop, are blocked or are spare" },
	{ RPC(busy_threads), COUNTER_GAUGE,
	  "Threads that are running a request, or blocked in one" },
	{ RPC(memory_used), COUNTER_GAUGE, "Bytes drawn from the memory budget" },
	{ RPC(reply_cache_hits), 0, "Retransmissions answered from the reply cache" },
	{ RPC(reply_cache_entries), COUNTER_GAUGE, "Replies in the reply cache" },
	{ RPC(gss_contexts), COUNTER_GAUGE, "Kerberos security contexts" },
	{ RDMA(devices), COUNTER_GAUGE, "RDMA devices that have connections" },
	{ RDMA(legacy_connections), COUNTER_GAUGE, "RDMA connections that get rounded lengths" },
	{ RDMA(registrations), COUNTER_GAUGE, "Registered memory regions" },
	{ RDMA(registrations_made), 0, "Memory registrations, which steady work does not need" },
	{ RDMA(registered_bytes), COUNTER_GAUGE, "Bytes in registered memory regions" },
	{ RDMA(refused), 0, "RDMA connection requests refused" },
	{ RDMA(posts), 0, "Chains of work requests posted" },
	{ RDMA(work_requests), 0, "RDMA Sends, Reads and Writes posted" },
	{ RDMA(completions), 0, "Completions polled, of Receives too" },
	{ RDMA(wakeups), 0, "Completion events taken" },
	{ RDMA(header_errors), 0, "Calls answered with RDMA_ERROR" },
	{ RDMA(resent_calls), 0, "RDMA calls that came again before they were answered" },
	{ TLS(connections), COUNTER_GAUGE, "Open connections that are under TLS" },
	{ TLS(handshakes), 0, "TLS handshakes that succeeded" },
	{ TLS(failed_handshakes), 0, "TLS handshakes that failed or were refused" },
	{ TLS(certificate_expiry_seconds), COUNTER_GAUGE,
	  "When tls_certificate expires, in seconds since 1970, or 0" },
	{ TLS(crl_expiry_seconds), COUNTER_GAUGE,
	  "When tls_crl expires, in seconds since 1970, or 0" },
	{ AUDIT(lines), 0, "Lines made for the audit log" },
	{ AUDIT(lost_lines), 0, "Lines left out of the audit log, which says so" },
	{ AUDIT(backlog_bytes), COUNTER_GAUGE, "Bytes of the audit log that are not written yet" },
	{ NFS(exports), COUNTER_GAUGE, "Exported paths" },
	{ NFS(awaited_exports), COUNTER_GAUGE, "Exports whose directory or disk is missing" },
	{ NFS(cached_files), COUNTER_GAUGE, "Files held open by the descriptor cache" },
	{ NFS(syncs), 0, "Syncs to stable storage" },
	{ NFS(sync_errors), 0, "Syncs that failed" },
	{ NFS(scans), 0, "Scans of an export for files that had moved" },
	{ NFS(refusals), 0, "Requests refused by an export's clients, flavors or port rule" },
	{ NFS(delegations), COUNTER_GAUGE, "Delegations that clients hold" },
	{ NFS(delegation_grants), 0, "Delegations granted" },
	{ NFS(delegation_recalls), 0, "Delegations recalled" },
	{ NFS(delegation_revocations), 0,
	  "Delegations taken from clients that did not return them" },
	{ CENSUS(clients), COUNTER_GAUGE, "NFSv4 clients, and NFSv3 clients that lock" },
	{ CENSUS(opens), COUNTER_GAUGE, "NFSv4 opens" },
	{ CENSUS(locks), COUNTER_GAUGE, "Locked byte ranges" },
	{ NFS(grace_seconds), COUNTER_GAUGE, "The most that is left of the grace period" },
};

void counters_read(struct counters *counters)
{
	rpc_stats_read(&counters->rpc);
	nfs_stats_read(&counters->nfs);
	xprt_rdma_stats_read(&counters->rdma);
	tls_stats_read(&counters->tls);
	audit_stats_read(&counters->audit);
}

static void count_client(const struct nfs4_client_info *client, void *count)
{
	++*(uint64_t *)count;
}

static void count_host(const struct nlm_host_info *host, void *count)
{
	*(uint64_t *)count += !host->awaited;
}

static void count_open(const struct nfs4_open_info *open, void *count)
{
	++*(uint64_t *)count;
}

static void count_lock(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range, bool held, void *count)
{
	*(uint64_t *)count += held;
}

void counters_take_census(struct counters *counters)
{
	memset(&counters->census, 0, sizeof(counters->census));
	nfs4_inspect_clients(count_client, &counters->census.clients);
	nlm_each_host(count_host, &counters->census.clients);
	nfs4_inspect_opens(count_open, &counters->census.opens);
	lock_each(count_lock, &counters->census.locks);
}

const struct counter *counter_at(unsigned int index)
{
	return index < ARRAY_SIZE(table) ? &table[index] : NULL;
}
