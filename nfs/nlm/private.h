/*
 * Shared by the files of nfs/nlm/.
 *
 * A host's mutex covers all that it owns, and is held for the whole of each of its requests, so
 * that they, its grants and its reboot happen one after another. Under it come the lock table's
 * mutexes, the shares', and that of the table of hosts.
 */
#pragma once

#include <pthread.h>

#include "nfs/common/access.h"
#include "nfs/nlm/callout.h"
#include "nfs/nlm/nlm.h"
#include "nfs/state/lock/lock.h"

enum {
	NLM_VERSION = 4,
	NLM_MAX_NETOBJ = 1024,
};

enum nlm_procedure {
	NLM_TEST = 1,
	NLM_LOCK = 2,
	NLM_CANCEL = 3,
	NLM_UNLOCK = 4,
	NLM_GRANTED = 5,
	NLM_TEST_MSG = 6,
	NLM_LOCK_MSG = 7,
	NLM_CANCEL_MSG = 8,
	NLM_UNLOCK_MSG = 9,
	NLM_GRANTED_MSG = 10,
	NLM_TEST_RES = 11,
	NLM_GRANTED_RES = 15,
	NLM_SHARE = 20,
	NLM_UNSHARE = 21,
	NLM_NM_LOCK = 22,
	NLM_FREE_ALL = 23,
};

enum nlm_status {
	NLM4_GRANTED = 0,
	NLM4_DENIED = 1,
	NLM4_DENIED_NOLOCKS = 2,
	NLM4_BLOCKED = 3,
	NLM4_DENIED_GRACE_PERIOD = 4,
	NLM4_ROFS = 6,
	NLM4_STALE_FH = 7,
	NLM4_FBIG = 8,
	NLM4_FAILED = 9,
};

/*
 * One client machine's dealings with one of our addresses. Linux numbers its lock owners afresh for
 * each server address, so those must be kept apart. So are the calls from unreserved ports, which
 * any user of that machine can make.
 */
struct nlm_host {
	uint64_t number; /* a keyed hash of the next four, and the same after a restart */
	union net_addr addr, called;
	bool reserved_port;
	struct slice name;
	struct peer_quota *machine; /* which pays for its locks and shares */

	/* Under the mutex of the table of hosts. */
	struct table_node in_table;
	unsigned int refs;

	pthread_mutex_t mutex;
	bool datagram;	  /* as it last called */
	uint32_t state;	  /* its status monitor's, or 0 */
	bool recorded;	  /* in the state directory */
	bool may_reclaim; /* it was on record at the start */
	bool awaited;	  /* and has not been heard from since */
	int64_t used_at;
	struct table claims;
	TAILQ_HEAD(, nlm_block) grants; /* the blocks that have their lock and are being told */
	size_t blocks, shares;

	uint8_t name_bytes[];
};

/* The arguments of TEST, LOCK, CANCEL and UNLOCK; and of SHARE, which has no range or svid. */
struct nlm_args {
	struct slice cookie, caller_name, handle;
	struct lock_owner owner; /* the client is filled in once the host is known */
	struct lock_range range;
	bool range_overflows;
	bool block, reclaim;
	bool by_message; /* and so is any grant */
	uint32_t state;
	uint32_t share_deny, share_access;
};

struct nlm_claim_key {
	struct fs_inode_id id;
	uint32_t svid;
	uint8_t oh[NLM_MAX_NETOBJ];
};

/* One owner's interest in one file. It lasts while it has a lock or a block. */
struct nlm_claim {
	struct nlm_host *host;
	struct table_node in_host;
	struct fs_node *node; /* pinned by the holder */
	struct lock_owner owner;
	struct lock_holder *holder;
	LIST_HEAD(, nlm_block) blocks;
	uint8_t key[]; /* the used part of an nlm_claim_key */
};

/* hosts.c. A host is returned with a reference and its mutex held, or else NULL. */
int nlm_hosts_start(void);
struct nlm_host *nlm_host_open(const struct rpc_req *req, struct slice name, bool create);
struct nlm_host *nlm_host_open_number(uint64_t number);
void nlm_host_close(struct nlm_host *host);
/* Makes sure that the host will be told if we restart. */
int nlm_host_record(struct nlm_host *host);
/* Frees what the host had before, if @state shows that it has restarted since. */
void nlm_host_note_state(struct nlm_host *host, uint32_t state);

/* lockowners.c. All are under the host's mutex. */
enum nlm_status nlm_status_from_errno(int err);
enum nlm_status nlm_lock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args);
enum nlm_status nlm_unlock(struct nlm_host *host, struct fs_node *node,
			   const struct nlm_args *args);
enum nlm_status nlm_cancel(struct nlm_host *host, struct fs_node *node,
			   const struct nlm_args *args);
struct nlm_claim *nlm_claim_find(struct nlm_host *host, struct fs_node *node,
				 const struct lock_owner *owner);
/* Frees @claim if nothing is left of it. */
void nlm_claim_settle(struct nlm_claim *claim);
void nlm_claims_drop(struct nlm_host *host, bool only_retired);

/* blocks.c. All but the last are under the host's mutex, and leave the claim to be settled. */
int nlm_block_add(struct nlm_claim *claim, struct fs_node *node, const struct nlm_args *args);
bool nlm_block_cancel(struct nlm_claim *claim, const struct lock_range *range);
/* The owner has just locked or unlocked @range by a request of its own. */
void nlm_blocks_note_lock(struct nlm_claim *claim, const struct lock_range *range);
void nlm_blocks_note_unlock(struct nlm_claim *claim, const struct lock_range *range);
void nlm_blocks_drop(struct nlm_claim *claim);
void nlm_grant_answered(struct slice cookie, uint32_t status);

/* shares.c. All are under the host's mutex. */
enum nlm_status nlm_share(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args);
enum nlm_status nlm_unshare(struct nlm_host *host, struct fs_node *node,
			    const struct nlm_args *args);
void nlm_shares_drop(struct nlm_host *host, bool only_retired);

/* An offset and a length, where 0 reaches to any end of file. */
static inline void nlm_put_range(struct xdr_out *out, const struct lock_range *range)
{
	xdr_put_u64(out, range->first);
	xdr_put_u64(out, range->last == UINT64_MAX ? 0 : range->last - range->first + 1);
}
