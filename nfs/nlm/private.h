/*
 * Shared by the files of nfs/nlm/.
 *
 * A host's mutex covers all that it owns. It is never held across a system call: whoever changes a
 * lock opens a transaction on the file, which orders the host's requests and grants for that file,
 * and lets go of the mutex while the kernel works. So a hung file holds up nothing else of its
 * host.
 */
#pragma once

#include "nfs/common/access.h"
#include "nfs/nlm/callback.h"
#include "nfs/nlm/nlm.h"
#include "nfs/state/file_list.h"
#include "nfs/state/lock/lock.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

enum {
	NLM_VERSION = 4,
	NLM_MAX_NETOBJ = 1024,
};

/* Returned negated: the request has joined the waiters for its lock. It never leaves NLM. */
enum {
	ELOCKBLOCKED = 2 * EPARKED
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
	uint64_t number; /* a keyed hash of the peer and the name, and the same after a restart */
	struct rpc_peer peer;
	struct slice name;
	struct peer_quota *quota; /* pays for its locks and shares */

	/* Under the mutex of the table of hosts. */
	struct table_node in_table;
	unsigned int refs;

	struct mutex mutex;
	bool datagram; /* as it last called */
	int64_t used_at;
	struct table lockowners, shares;
	TAILQ_HEAD(, nlm_block) grants; /* the blocks that have their lock and are being told */
	size_t blocks;

	uint32_t notified_state; /* that of its latest restart notice, or 0 */
	bool may_be_on_record;	 /* A record has been ordered, and its removal is not yet stable. */
	bool is_on_record;	 /* The record is stable, and no removal has been ordered. */
	bool reclaim_pending;	 /* It may reclaim, and has not been heard from yet. */
	struct file_list *files; /* while it may be on record */

	uint8_t name_bytes[];
};

/* The arguments of TEST, LOCK, CANCEL and UNLOCK; and of SHARE, which has no range or svid. */
struct nlm_args {
	struct slice cookie, caller_name, handle;
	struct lock_owner owner; /* the client is filled in once the host is known */
	struct lock_range range;
	bool range_overflows;
	bool block, reclaim;
	bool by_message; /* The call is a _MSG procedure, and so any grant must be. */
	uint32_t state;
	uint32_t share_deny, share_access;
};

/* One owner's locks on one file. It lasts while it has a lock, a block or a transaction. */
struct nlm_lockowner {
	struct nlm_host *host;
	struct table_node in_host;
	struct fs_node *node; /* pinned by the holder */
	struct lock_owner owner;
	struct lock_holder *holder;
	uint32_t state; /* the status monitor's number in its latest LOCK, or 0 */
	bool in_transaction;
	LIST_HEAD(, nlm_block) blocks;
	uint8_t key[];
};

/* An owner and a file as one run of bytes, the key of a host's lock owners and of its shares. */
struct nlm_owner_key {
	const struct fs_inode *inode;
	uint32_t svid;
	uint8_t oh[NLM_MAX_NETOBJ];
};

static inline struct slice nlm_owner_key(struct nlm_owner_key *key, const struct fs_node *node,
					 const struct lock_owner *owner)
{
	key->inode = fs_info(node)->inode;
	key->svid = owner->pid;
	memcpy(key->oh, owner->name.data, owner->name.len);
	return slice_make(key, offsetof(struct nlm_owner_key, oh) + owner->name.len);
}

/* Which of a host's locks and shares to drop. */
struct nlm_selection {
	bool only_unexported;
	uint32_t spared_state; /* Unless this is 0, locks that were taken under it stay. */
};

static inline bool nlm_selects(const struct nlm_selection *selection, const struct fs_node *node,
			       uint32_t state)
{
	return (!selection->only_unexported || fs_node_is_withdrawn(node)) &&
	       (!selection->spared_state || state != selection->spared_state);
}

/* hosts.c */

/* What identifies a host, in XDR. It is also the body of the host's record. */
struct nlm_identity {
	uint8_t bytes[2 * sizeof(struct addr_text) + NLM_MAX_NAME + 8 * XDR_UNIT];
	size_t len;
};

void nlm_hosts_start(void);
struct nlm_identity nlm_identify(const struct rpc_peer *peer, struct slice name);
uint64_t nlm_host_number(const struct rpc_peer *peer, struct slice name);

enum nlm_if_absent {
	NLM_FAIL,
	NLM_CREATE,  /* if the limits allow */
	NLM_RESTORE, /* from its record, whatever the limits say */
};

/* These give a reference to the host with its mutex held, or else NULL. */
struct nlm_host *nlm_host_open(const struct rpc_peer *peer, struct slice name,
			       enum nlm_if_absent if_absent);
struct nlm_host *nlm_host_open_number(uint64_t number);
void nlm_host_close(struct nlm_host *host);

/* Calls @visit under each host's mutex. With an @addr, only for the hosts at that address. */
void nlm_hosts_each(const union net_addr *addr, void (*visit)(struct nlm_host *host, void *arg),
		    void *arg);

/* Whether a call from @peer can speak for @host: the same address, and as trusted a port. */
bool nlm_host_trusts(const struct nlm_host *host, const struct rpc_peer *peer);

/* Under the host's mutex. Logs the @reason, unless that is NULL or nothing was selected. */
void nlm_host_drop(struct nlm_host *host, const struct nlm_selection *selection,
		   const char *reason);

/* records.c */

/* With no host open: whether nlm_record_import() lets the hosts at @addr reclaim on @node. */
bool nlm_address_may_reclaim(const union net_addr *addr, const struct fs_node *node);

int nlm_records_start(void);

/* These three are under the host's mutex. */

/* 0 once it is sure to be told if we restart, and may reclaim @holding; else as records_put(). */
int nlm_host_record(struct nlm_host *host, struct holding holding, struct waiter *waiter);

/* -EPARKED, behind any LOCK of @node that waits for the host's record; or else 0. */
int nlm_host_await_record(struct nlm_host *host, const struct fs_node *node, struct waiter *waiter);

int nlm_host_restore_files(struct snapshot_in *in, struct nlm_host *host);

/* lockowners.c: all under the host's mutex. Those that take a waiter let go of it meanwhile. */

/* These return as the lock table does, or -ELOCKBLOCKED. */
int nlm_lock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	     struct waiter *waiter);
int nlm_unlock(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	       struct waiter *waiter);

/* -EBUSY if there was nothing to cancel. The lock may then be held, and the client unlocks it. */
int nlm_cancel(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	       struct waiter *waiter);

struct nlm_lockowner *nlm_lockowner_find(struct nlm_host *host, struct fs_node *node,
					 const struct lock_owner *owner);
int nlm_lockowner_add(struct nlm_host *host, struct fs_node *node, const struct lock_owner *owner,
		      struct nlm_lockowner **result);
void nlm_lockowner_free_if_idle(struct nlm_lockowner *lockowner);

/* Returns how many were selected. */
size_t nlm_lockowners_drop(struct nlm_host *host, const struct nlm_selection *selection);

/*
 * A lock table transaction on behalf of a lock owner. The owner can be dropped whenever the host's
 * mutex is not held, so each step that lets go of the mutex returns -ESTALE if that has happened.
 */
struct nlm_transaction {
	struct nlm_host *host;
	struct nlm_lockowner *lockowner; /* NULL once it has been dropped */
	struct lock_holder *holder;
};

int nlm_transaction_begin(struct nlm_transaction *transaction, struct nlm_lockowner *lockowner,
			  struct waiter *waiter);

/* Makes @range @held or free. Blocks, with the host's mutex released. */
int nlm_transaction_change(struct nlm_transaction *transaction, struct lock_range range, bool held);

/* Frees the lock owner if it is idle, which blocks, with the host's mutex released. */
void nlm_transaction_end(struct nlm_transaction *transaction);

/* blocks.c: all but the last are under the host's mutex, and none frees the lock owner. */

int nlm_block_add(struct nlm_lockowner *lockowner, struct fs_node *node,
		  const struct nlm_args *args);
bool nlm_block_cancel(struct nlm_transaction *transaction, const struct lock_range *range);

/* The owner has just locked or unlocked @range by a request of its own. */
void nlm_blocks_note_lock(struct nlm_lockowner *lockowner, const struct lock_range *range);
void nlm_blocks_note_unlock(struct nlm_lockowner *lockowner, const struct lock_range *range);
void nlm_blocks_drop(struct nlm_lockowner *lockowner);

/* For a GRANTED_RES from @peer. */
void nlm_grant_answered(const struct rpc_peer *peer, struct slice cookie, uint32_t status);

/* shares.c: all under the host's mutex, which nlm_share() may let go of meanwhile. */

int nlm_share(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args,
	      struct waiter *waiter);
void nlm_unshare(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args);
void nlm_host_each_share(struct nlm_host *host,
			 void (*visit)(const struct nlm_share_info *share,
				       const struct lock_owner *owner, void *arg),
			 void *arg);

/* Returns how many were selected. */
size_t nlm_shares_drop(struct nlm_host *host, const struct nlm_selection *selection);

/* Encodes an offset and a length. A length of 0 reaches to any end of file. */
static inline void nlm_put_range(struct xdr_out *out, const struct lock_range *range)
{
	xdr_put_u64(out, range->first);
	xdr_put_u64(out, range->last == UINT64_MAX ? 0 : range->last - range->first + 1);
}
