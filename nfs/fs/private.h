/*
 * Shared by the files of nfs/fs/.
 *
 * References run node -> tree -> volume. The volume's cache and its list of trees hold references
 * back; the sweeper breaks those cycles when they are idle. No lock is held across a call that
 * touches a file, except in reopen.c.
 */
#pragma once

#include <linux/openat2.h>
#include <pthread.h>
#include <unistd.h>

#include "nfs/fs/fs.h"
#include "nfs/fs/handle/inode_key.h"
#include "nfs/fs/inode.h"
#include "nfs/fs/mount.h"

#define FS_STATX_MASK (STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID)

struct fs_shard {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct table nodes;
};

/* stable_write.c's. */
struct stable_export {
	pthread_mutex_t lock;
	LIST_HEAD(, fs_node) syncing; /* those that have a syncer */
	unsigned int syncers;
	bool overdue; /* one of them is */
	atomic_size_t parked_bytes;
};

struct fs_export {
	struct fs_shard *_Atomic shards; /* from its first tree on */
	struct io_limiter limiter;
	uint64_t id;
	char *path;
	bool has_fsid;
	uint64_t fsid;
	atomic_uint refs;
	atomic_bool retired, sweeping;
	atomic_uint searches; /* threads that hold a tree */
	struct stable_export stable;

	struct mutex mounts_mutex; /* RANK_EXPORT */
	LIST_HEAD(, fs_mount) mounts;
	struct submounts submounts;

	LIST_ENTRY(fs_export) link; /* under export.c's lock */
};

struct fs_node {
	struct fs_node_info info; /* first, for fs_info() */
	struct fs_mount *mnt;
	LIST_ENTRY(fs_node) in_inode;
	atomic_uint refs, pins;
	uint64_t serial;    /* cache_last_serial(), once it was open */
	bool hides_removal; /* an overlay's: its link count may never fall to zero */

	/* All may be the same descriptor. The last two are opened on demand and -1 until then. */
	int fd;
	atomic_int read_fd, write_fd;

	/* Under the shard's lock. */
	struct table_node in_cache;
	uint64_t key;
	bool cached;
	unsigned int idle_sweeps;
	struct fs_node *next_idle;

	/* commit.c's. */
	atomic_bool dirty; /* has unstable writes */
	atomic_uint sync_failures;
	pthread_mutex_t sync_lock;
	pthread_cond_t sync_done;
	uint64_t syncs_begun, syncs_ended;
	int sync_error;

	/* stable_write.c's, under its lock in the volume. */
	bool has_syncer;
	unsigned int sync_ticks;
	struct fs_write *covered, *parked; /* by the sync that is running, and for the next */
	LIST_ENTRY(fs_node) in_syncing;
	struct rpc_task syncer_task;
};

static inline int errno_unless(long result)
{
	return result < 0 ? -errno : (int)result;
}

/* Whether @err says nothing about the file, only about the moment. */
static inline bool is_transient(int err)
{
	return err == -ENOMEM || err == -EMFILE || err == -ENFILE || err == -EAGAIN;
}

static inline int64_t timestamp_ns(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

static inline int stat_at(int fd, const char *name, struct statx *stx)
{
	int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;

	return errno_unless(statx(fd, name, flags, FS_STATX_MASK, stx));
}

static inline bool same_inode(struct fs_inode_id a, struct fs_inode_id b)
{
	return a.ino == b.ino && a.dev == b.dev;
}

/* For the calls that take no O_PATH descriptor: a path that leads to exactly this object. */
struct fd_path {
	char text[sizeof("/proc/self/fd/2147483647")];
};

struct fd_path fd_path(int fd);

/* open() and readlink() of that path, but faster. */
int fd_reopen(int fd, int flags);
ssize_t fd_read_link(int fd, char *text, size_t size);
int fds_start(void);

/* openat2() with O_CLOEXEC. Returns the descriptor, or a negative errno. */
int open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve);

/* With O_PATH, and through no link or mount. */
static inline int open_beneath(int dir_fd, const char *path)
{
	return open_resolving(dir_fd, path, O_PATH | O_NOFOLLOW,
			      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static inline bool is_found_by_name(const struct fs_node *node)
{
	return node->mnt->locator == &locate_by_name || fs_form(node) == FS_FORM_SHORT;
}

/* Every name through which a client gets a handle, or that it gives to a file, is reported. */
static inline void note_name(const struct fs_node *dir, const char *name, const struct statx *stx,
			     const struct fs_handle *handle)
{
	if (unlikely(is_found_by_name(dir)))
		locate_by_name.named(dir, name, stx, handle);
}

/* node.c. Takes @fd, even on failure. It is O_PATH unless @writable. */
int node_from_fd(struct fs_mount *mnt, enum fs_handle_form via, int fd, bool writable,
		 struct fs_node **node, struct statx *stx);
/* The same for an O_PATH descriptor that is known to be @handle's. -ESTALE if it has no name. */
int node_from_handle(struct fs_mount *mnt, int fd, struct slice handle, struct fs_node **node);
/* The caller has seen that the file has no name left. */
void node_removed(struct fs_node *node);
/* Calls that, if it is so. */
void node_check_removed(struct fs_node *node);

/* reopen.c */
int node_chmod(const struct fs_node *node, mode_t mode);
/* A new open description, made with the server's power. */
int node_reopen(const struct fs_node *node, int flags);
/* @access is R_OK or W_OK. Returns a descriptor that lives as long as the node. */
int node_io_fd(struct fs_node *node, int access);

/* fdcache.c */
void cache_start(void);
int cache_prepare(struct fs_export *exp);
struct fs_node *cache_find(struct fs_export *exp, struct slice handle);
struct fs_node *cache_find_inode(const struct fs_mount *mnt, struct fs_inode_id id);
struct fs_node *cache_add(struct fs_node *node);
void cache_forget(struct fs_node *node);
bool cache_forget_unused(struct fs_node *node);
void cache_sweep(struct fs_export *exp);
size_t cache_count(void);
uint64_t cache_last_serial(void);

/* export.c */
int fs_exports_start(void);

/* commit.c */
void sync_start(void);
uint64_t sync_verifier(void);
void sync_note_failure(const struct fs_node *node, int err);
int sync_node(struct fs_node *node);
void sync_unstable(struct fs_node *node);
int sync_if_asked(const struct fs_caller *caller, struct fs_node *node);

/* The result of a stable @write, after a sync that gave @err. */
static inline int write_outcome(const struct fs_node *node, const struct fs_write *write, int err)
{
	return err ?: node->sync_failures == write->failures ? write->result : -EIO;
}

/* stable_write.c. False if the caller has to sync the node itself. */
bool stable_park(struct fs_node *node, struct rpc_req *req, struct fs_write *write);
/* Once a second. */
void stable_tick(struct fs_export *exp);

/* change.c: each attempt to change an inode lies between one begin and one end. */
void change_begin(struct fs_inode_id id);
void change_end_if(struct fs_inode_id id, bool changed);
uint64_t change_hash(struct fs_inode_id id);
uint32_t change_count(struct fs_inode_id id);
uint64_t change_value(const struct statx *stx, uint32_t count);

static inline void change_end(struct fs_inode_id id)
{
	change_end_if(id, true);
}

/* wcc.c. A watch begins before the attributes are read. */
void alone_watch(struct fs_inode_id id, struct fs_before *before);
void alone_note_begun(struct fs_inode_id id);
void alone_note_ended(struct fs_inode_id id);

/* attr_batch.c: what this thread has seen of @node in the present moment, or NULL. */
const struct statx *sighting_of(const struct fs_node *node, uint32_t count);
void sighting_note(const struct fs_node *node, const struct statx *stx, uint32_t count);

/*
 * permission.c. Makes the thread act for @caller, in a call for which the kernel will demand
 * @needed of @node: any of R_OK, W_OK and X_OK, or 0. A foreign caller is judged here instead.
 */
int caller_assume(const struct fs_caller *caller, const struct fs_node *node, int needed);
/* As caller_assume(), but only if the identity matters to reading from an open descriptor. */
int caller_assume_for_reading(const struct fs_caller *caller, const struct fs_node *node);
/* Acts for @caller, and gives -EACCES unless it has all of @wanted. */
int caller_may(const struct fs_caller *caller, struct fs_node *node, int wanted);

/* attr.c */
/* Checks read_only, and becomes the caller. */
int begin_modifying(const struct fs_caller *caller);
int apply_sattr(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
		bool opened);
