/*
 * The one state object for each inode.
 *
 * Every node refers to its inode's, and nodes of different exports share it, so whatever is kept
 * here binds all clients of the file. State that outlasts a request holds a node, which keeps the
 * file open, so that its number cannot come to mean another file.
 *
 * A descriptor belongs to the mount through which it was opened: it has that mount's flags, and
 * keeps it busy. So descriptors are not shared between nodes, and the inode reaches them through
 * its list of nodes.
 *
 * No call here blocks. All but fs_inode_of() and fs_inode_get() take a RANK_INODE_TABLE mutex, and
 * so must not be made under any inode's mutex.
 */
#pragma once

#include "nfs/fs/fs.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

/* The server's own changes to an inode, as the change hook publishes them. It takes no mutex. */
struct inode_changes {
	atomic_uint in_progress;
	_Atomic uint32_t count;
	_Atomic int64_t last_ended_ns; /* on clock_ns(), or 0 */
	_Atomic uint64_t last_client;
	_Atomic int64_t last_client_since_ns;	   /* when it took over from another, or 0 */
	const struct waiter *_Atomic last_request; /* only to compare */
};

/* What is known of local processes' changes to a directory: see local_changes.h. */
struct inode_local_changes {
	_Atomic uint32_t count;				    /* The end of a watch counts as one. */
	_Atomic int64_t watched_since_ns, watched_until_ns; /* INT64_MAX while a watch lasts */
	_Atomic int64_t last_heard_ns;			    /* of anyone's change, while watched */
	_Atomic int64_t settled_ctime_ns; /* The queue has been drained since this one's tick. */
};

struct fs_inode {
	struct fs_inode_id id;
	struct mutex mutex; /* RANK_INODE */

	/*
	 * These belong to nfs/state, which sets them under the mutex and clears them before it
	 * drops its last reference. A test for NULL needs no mutex.
	 */
	struct share_file *_Atomic shares; /* NFSv4 opens, and NLM share reservations */
	struct lock_file *_Atomic locks;   /* byte-range locks, and those who wait for them */

	/* These change under the mutex: see delegation.h. A test needs none. */
	struct fs_delegated *_Atomic delegated;
	_Atomic uint64_t write_holder; /* the client that has a write delegation, or 0 */
	atomic_uint holder_writes;     /* since its grant; these are counted under no mutex */

	atomic_bool is_new; /* This process is known to have made the file. */

	/* The rest is private to nfs/fs. */
	atomic_uint refs;
	struct table_node in_table;
	bool is_in_table; /* unless memory ran out when it got another id */
	struct inode_changes changes;
	struct inode_local_changes local;
	atomic_uint writers; /* see fs_writer_add() */
	atomic_bool was_changed, retained;

	/* Under the mutex, which also covers the nodes' writable descriptors and syncs. */
	LIST_HEAD(, fs_node) nodes;
	bool mode_is_changing;
	struct waitq mode_waiters;
};

/* Gives no reference: the inode lasts as long as @node. */
static inline struct fs_inode *fs_inode_of(const struct fs_node *node)
{
	return fs_info(node)->inode;
}

static inline struct fs_inode *fs_inode_get(struct fs_inode *inode)
{
	atomic_fetch_add_explicit(&inode->refs, 1, memory_order_relaxed);
	return inode;
}

void fs_inode_put(struct fs_inode *inode); /* accepts NULL */

/* Gives a reference, and makes the object if there is none. NULL if memory is out. */
struct fs_inode *fs_inode_obtain(struct fs_inode_id id);

/* Calls @visit, with no mutex held, for every inode that exists throughout. Can give -ENOMEM. */
int fs_inode_for_each(void (*visit)(struct fs_inode *inode, void *arg), void *arg);
