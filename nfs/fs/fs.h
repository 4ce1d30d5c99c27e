/*
 * All access to exported files. Every NFS version goes through here.
 *
 * A node is one file of one export, held open. Operations run under the caller's credentials, so
 * the kernel checks permissions, quotas and ACLs; they follow no symbolic link and open no device
 * or FIFO. Nothing caches attributes or names. Each returns 0 or a negative errno; any thread may
 * call, with no mutex held, and any call may block unless it says otherwise.
 *
 * A call that changes something may instead park the caller's waiter and return -EPARKED. Nothing
 * has then changed, and the call is to be made again. Only a stable fs_write() parks afterwards.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "nfs/fs/cred.h"
#include "nfs/fs/handle/handle.h"
#include "rpc/sched/io_limiter.h"
#include "rpc/sched/thread.h"

struct fs_export;
struct fs_inode;
struct fs_node;
struct rpc_pipe;
struct sorted_dir;
struct waiter;

/* The context of a call: who is asking, and what the export lets them do. */
struct fs_caller {
	struct fs_cred cred;
	uint64_t client;   /* tells the calling hosts apart; 0 is the server itself */
	uint64_t clientid; /* of an NFSv4.1 session, whose own delegations are no conflict; or 0 */
	struct waiter *waiter; /* the request's; with NULL, a call blocks instead of parking */
	struct rpc_batch_epoch batch;		/* whose calls may share a reading of attributes */
	const struct change_observer *observer; /* or NULL; see change.h */
	void *observer_arg;
	bool read_only;
	bool sync;	/* Changes must be stable before they are reported. */
	bool exclusive; /* Nothing but this server changes the files. */
};

/* For a step that must not park, because its request has made a change that it cannot repeat. */
static inline struct fs_caller fs_caller_without_waiter(const struct fs_caller *caller)
{
	struct fs_caller copy = *caller;

	copy.waiter = NULL;
	return copy;
}

/* The clocks at an instant, or a little before it. */
struct fs_instant {
	int64_t monotonic_ns;
	int64_t coarse_real_ns; /* the clock from which the kernel stamps files */
};

struct fs_attr {
	struct statx stx;
	uint64_t change;       /* NFSv4's change attribute */
	uint32_t ctime_offset; /* for fs_attr_ctime() */
};

/* NFSv3's ctime. It is slightly off while the true one could hide a change. */
struct statx_timestamp fs_attr_ctime(const struct fs_attr *attr);

/* Whether fs_attr_ctime() could have given this time, in 32-bit seconds, for the present ctime. */
bool fs_attr_had_ctime(const struct fs_attr *attr, struct timespec given);

/* Attributes to set. */
struct fs_sattr {
	enum {
		FS_SET_MODE = 1 << 0,
		FS_SET_UID = 1 << 1,
		FS_SET_GID = 1 << 2,
		FS_SET_SIZE = 1 << 3,
		FS_SET_ATIME = 1 << 4,
		FS_SET_MTIME = 1 << 5,
	} valid;
	mode_t mode;
	mode_t umask; /* for creation, where no default ACL applies */
	uid_t uid;
	gid_t gid;
	uint64_t size;
	struct timespec atime, mtime; /* tv_nsec may be UTIME_NOW */
};

/* One component of a path. */
struct fs_name {
	char text[NAME_MAX + 1];
};

/* -ENAMETOOLONG, or -EINVAL if @bytes is empty or has a slash or a NUL. */
int fs_name_make(struct fs_name *name, struct slice bytes);

static inline bool fs_name_is_dots(const char *name)
{
	return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* Whether files of @type are opened by the client alone, and hold no data on the server. */
static inline bool fs_type_is_special(mode_t type)
{
	return type == S_IFCHR || type == S_IFBLK || type == S_IFIFO || type == S_IFSOCK;
}

/* Call it on the main thread, after cred_start(). @loops threads will usually call at once. */
int fs_start(const uint8_t handle_key[FS_HANDLE_KEY_SIZE], unsigned int loops);

struct fs_stats {
	uint64_t nodes, syncs, sync_errors, scans;
};

void fs_stats_read(struct fs_stats *stats);

/* Exports. */

/* The id that handles carry for the export of @path, or for that @fsid if it is not empty. */
uint64_t fs_export_id_for(const char *path, struct slice fsid);

/* Touches no file: the directory is opened when it is used, and closed when it is idle. */
struct fs_export *fs_export_new(const char *path, struct slice fsid);
struct fs_export *fs_export_get(struct fs_export *exp);
void fs_export_put(struct fs_export *exp);
struct io_limiter *fs_export_limiter(struct fs_export *exp);

/* Ends service. Whoever holds a node of a retired export should let go of it. */
void fs_export_retire(struct fs_export *exp);
bool fs_export_retired(const struct fs_export *exp);

/* Waits for the files of a retired export to be closed, at most until @deadline on clock_ms(). */
void fs_export_drain(struct fs_export *exp, int64_t deadline);

/* The directory that is at the export's path now. */
int fs_root(struct fs_export *exp, enum fs_handle_form form, struct fs_node **node);

/* Whether @attr is of the directory at @path. */
bool fs_path_is_at(const char *path, const struct fs_attr *attr);

/* Whether a file system is mounted on @path. */
bool fs_is_mount_point(const char *path);

/* Nodes. */

enum {
	FS_NODE_DESCRIPTORS = 3, /* the most that a node keeps open */
};

/*
 * @handle has passed fs_handle_check(). With @submounts, it may be on a mount below the root.
 * While the file is being searched for, this parks @waiter, which may be NULL, or gives -EAGAIN.
 */
int fs_resolve(struct fs_export *exp, struct slice handle, bool submounts, struct waiter *waiter,
	       struct fs_node **node);

/* -ESTALE if @node has left its export, and -EACCES if the caller may not search the way to it. */
int fs_check_subtree(const struct fs_caller *caller, const struct fs_node *node,
		     struct waiter *waiter);

/* Its export is retired, or its file did not come back from a pause. Holders should let go. */
bool fs_node_is_withdrawn(const struct fs_node *node);

struct fs_node *fs_node_get(struct fs_node *node);

/* Accepts NULL. It never blocks, and may be called under any mutex up to RANK_WAITQ. */
void fs_node_put(struct fs_node *node);

/* A pin is a reference that keeps the file usable once it is removed. Unpinning can block. */
struct fs_node *fs_node_pin(struct fs_node *node);
void fs_node_unpin(struct fs_node *node);

/*
 * Count an NFSv4 open that allows writing, for which the caller holds @node. Removing the inode's
 * last one closes its writable descriptors, which can block, so that the file can be run at once.
 */
void fs_writer_add(struct fs_node *node);
void fs_writer_remove(struct fs_node *node);

/* Names an inode, whichever export it is reached through, for as long as a node of it is held. */
struct fs_inode_id {
	uint64_t dev, ino;
};

struct fs_inode_id fs_inode_id_of(const struct statx *stx);

/* What never changes about a node. */
struct fs_node_info {
	struct fs_export *exp;
	struct fs_inode *inode;
	struct fs_handle handle;
	struct fs_inode_id id;
	uint32_t volume; /* its file system, whatever the export and across restarts; 0 if not known
			  */
	uint64_t fsid;	 /* to report: stable across restarts */
	mode_t type;	 /* S_IFREG, S_IFDIR and so on */
	bool is_root;	 /* of its export */

	/* For the top of a submount or subvolume, its fileid in the outer file system; else 0. */
	uint64_t mounted_on;
	bool is_subvolume; /* It is the top of a Btrfs subvolume that has an fsid of its own. */
};

static inline const struct fs_node_info *fs_info(const struct fs_node *node)
{
	return (const struct fs_node_info *)(const void *)node;
}

static inline enum fs_handle_form fs_form(const struct fs_node *node)
{
	return fs_handle_form(fs_handle_bytes(&fs_info(node)->handle));
}

/* These two are only for the two that follow. */
struct fs_handle fs_kernel_handle(const struct fs_node *node);
struct fs_fsid4 fs_kernel_fsid4(const struct fs_node *node);

/* The handle by which clients know @node. Nothing else may be sent to them. */
static inline struct fs_handle fs_client_handle(const struct fs_node *node)
{
	if (unlikely(fs_form(node) == FS_FORM_KERNEL))
		return fs_kernel_handle(node);
	return fs_info(node)->handle;
}

static inline struct fs_fsid4 fs_fsid4(const struct fs_node *node)
{
	if (unlikely(fs_form(node) == FS_FORM_KERNEL))
		return fs_kernel_fsid4(node);
	return (struct fs_fsid4){ .major = fs_info(node)->fsid };
}

/* Attributes. */

/* -ESTALE once the last name is gone, unless the node is pinned. */
int fs_getattr(const struct fs_caller *caller, struct fs_node *node, struct fs_attr *attr);

/* Attributes from before a change that the same request goes on to make. */
struct fs_before {
	struct fs_attr attr;
	/* What will rule out a change by a local process. */
	enum {
		FS_PROOF_NONE,
		FS_PROOF_EXCLUSIVE,
		FS_PROOF_WATCH,
	} proof;

	/* Private. */
	struct fs_node *node;
	const struct waiter *request;
	uint32_t count, local_count;
};

/* The caller holds @node for as long as it uses @before. */
int fs_read_before(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before);

/* The same for NFSv3, whose clients go by the ctime. It reads nothing if there can be no proof. */
void fs_prepare_wcc(const struct fs_caller *caller, struct fs_node *node, struct fs_before *before);

/* Once the attributes have been read again: whether no other change can lie in between. */
bool fs_changed_alone(const struct fs_before *before);

/* @opened says that the caller holds the file open for writing, which allows a change of size. */
int fs_setattr(const struct fs_caller *caller, struct fs_node *node, const struct fs_sattr *sattr,
	       bool opened);

/* Returns those of R_OK, W_OK and X_OK in @wanted that the caller has, or a negative errno. */
int fs_access(const struct fs_caller *caller, struct fs_node *node, int wanted);

/* Returns the length of the text, which is not NUL-terminated. */
ssize_t fs_readlink(const struct fs_caller *caller, struct fs_node *node, char text[PATH_MAX]);

int fs_statvfs(const struct fs_caller *caller, struct fs_node *node, struct statvfs *stats);

struct fs_limits {
	uint64_t max_size;
	uint32_t max_links, max_name;
};

void fs_limits(const struct fs_node *node, struct fs_limits *limits);

/* Names. */

/*
 * ".." never leaves the export: at the root it is the root, and in a directory that has been
 * moved out it is -ESTALE. A mount point is -EXDEV, with the mounted root's attributes in @attr.
 */
int fs_lookup(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      struct fs_node **node, struct fs_attr *attr);

/* After -EXDEV: the root of what is mounted there, or the directory that it covers. */
int fs_lookup_mounted(struct fs_node *dir, const char *name, struct fs_node **node);
int fs_lookup_covered(struct fs_node *dir, const char *name, struct fs_node **node);

/* The directory at the relative @path, as the server sees it. A symbolic link is -ELOOP. */
int fs_lookup_path(struct fs_node *dir, const char *path, bool submounts, struct fs_node **node);

/* Follows every symbolic link in the absolute @path, as the server. It may lead anywhere. */
int fs_real_path(const char *path, char real[PATH_MAX]);

enum fs_create_mode {
	FS_CREATE_GUARDED,
	FS_CREATE_UNCHECKED, /* an existing object is returned as it is */
	FS_CREATE_EXCLUSIVE, /* an existing file is returned if this verifier made it */
};

struct fs_create {
	mode_t type;
	struct fs_sattr sattr;
	enum fs_create_mode mode; /* S_IFREG */
	uint64_t verifier;	  /* FS_CREATE_EXCLUSIVE; it is kept in the file's times */
	dev_t device;		  /* S_IFBLK, S_IFCHR */
	struct slice link_text;	  /* S_IFLNK */
};

/* On success, @created says whether the object is the caller's own new one, or existed before. */
int fs_create(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      const struct fs_create *how, struct fs_node **node, bool *created);

enum fs_remove_kind {
	FS_REMOVE_FILE,
	FS_REMOVE_DIR,
	FS_REMOVE_ANY,
};

/* Has the chance to pin each regular file that a caller removes, but for those that are new. */
struct fs_removal_keeper {
	bool (*is_wanted)(void);
	void (*keep)(struct fs_node *node);
};

/* At start. */
void fs_keep_removals(const struct fs_removal_keeper *keeper);

int fs_remove(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      enum fs_remove_kind kind);
int fs_rename(const struct fs_caller *caller, struct fs_node *from_dir, const char *from,
	      struct fs_node *to_dir, const char *to);
int fs_link(const struct fs_caller *caller, struct fs_node *node, struct fs_node *dir,
	    const char *name);

/* Listing. */

struct fs_dir {
	const struct fs_caller *caller;
	struct fs_node *node;
	int fd;
	bool may_search; /* The caller is known to have that right. */
	struct fs_instant opened_at;
	struct sorted_dir *sorted; /* NULL where the file system's offsets serve as cookies */
	size_t used, filled;
	_Alignas(uint64_t) uint8_t buffer[2 * KiB]; /* what a reply leaves of it is wasted */
};

struct fs_dirent {
	const char *name; /* until the next call */
	uint64_t ino;
	uint64_t cookie; /* resumes after this entry, whatever is added or removed meanwhile */
};

/* -EBADCOOKIE if @cookie is not a position. @caller and @node must last until fs_dir_close(). */
int fs_dir_open(struct fs_dir *dir, const struct fs_caller *caller, struct fs_node *node,
		uint64_t cookie);

/* Returns 1, or 0 at the end. */
int fs_dir_next(struct fs_dir *dir, struct fs_dirent *entry);

/*
 * As fs_lookup(), but opening nothing, and not for "." or "..". @handle may be NULL. A subvolume
 * with its own fsid is -EXDEV too.
 */
int fs_dir_describe(struct fs_dir *dir, const struct fs_dirent *entry, struct fs_attr *attr,
		    struct fs_handle *handle);
void fs_dir_close(struct fs_dir *dir);

/* Data. */

/*
 * Must come before each use of the calls below: descriptors are shared and check nothing.
 * @access is R_OK or W_OK. As for a file that is already open, the owner always passes, and
 * execute permission allows reading. With @opened, the permission was checked when it was opened.
 * It parks the caller while a delegation is in the way.
 */
int fs_authorise_io(const struct fs_caller *caller, struct fs_node *node, int access, bool opened,
		    struct fs_attr *attr);

/* The state of a read. It starts zeroed, and must last while its request is parked. */
struct fs_read {
	bool needs_start; /* After -EPARKED: the caller must see to fs_start_reads(). */

	/* Private. */
	bool has_waited; /* A request is parked for one read at most. */
	int result;
	const void *buffer;
	uint64_t source; /* a digest of what the buffer was filled from */
};

/*
 * These return the count, which is short only at the end of the file. The first two may park the
 * caller until the disk has answered, and are then to be called again.
 */
ssize_t fs_read(const struct fs_caller *caller, struct fs_node *node, uint64_t offset, void *buffer,
		size_t len, struct fs_read *read);

/*
 * Bypasses the page cache where the file system can. @offset and @buffer are aligned, and @buffer
 * has room for @len rounded up. It must stay while the caller is parked. @attr is from this run.
 */
ssize_t fs_read_direct(const struct fs_caller *caller, struct fs_node *node,
		       const struct fs_attr *attr, uint64_t offset, void *buffer, size_t len,
		       struct fs_read *read);
ssize_t fs_read_to_pipe(struct fs_node *node, uint64_t offset, struct rpc_pipe *pipe, size_t len);

enum {
	FS_DIRECT_ALIGNMENT = 4 * KiB,
};

/* Submits the parked reads of @node's export. It takes a reference, and never blocks. */
void fs_start_reads(struct fs_node *node);

/* At start: lets reads wait in an io_uring, if the kernel allows one. Otherwise they block. */
void fs_use_io_uring(void);
bool fs_uses_io_uring(void);

/* Whether fs_read_to_pipe() can take this range. */
bool fs_fits_pipe(uint64_t offset, size_t len);

/* A write's outcome. It starts zeroed, and must last while its request is parked. */
struct fs_write {
	uint64_t verifier; /* A client that later sees another must write again. */
	int result;	   /* the count, or a negative errno */
	bool needs_syncer; /* After -EPARKED: the caller must see to fs_start_syncer(). */

	/* Private. */
	bool was_parked;
	unsigned int failures;
	uint64_t node_serial, awaited_sync;
};

/* A @stable write may return -EPARKED with its data written, to wait for a sync. */
int fs_write(const struct fs_caller *caller, struct fs_node *node, uint64_t offset,
	     struct slice data, bool stable, struct fs_write *write);

/* Starts the thread that syncs @node for parked writes. It takes a reference, and never blocks. */
void fs_start_syncer(struct fs_node *node);

/* True, once, when a parked write has its outcome. If it has none, it must be made anew. */
bool fs_write_resumes(struct fs_node *node, struct fs_write *write);

/* Makes all earlier writes stable. It needs no authorisation. */
int fs_commit(const struct fs_caller *caller, struct fs_node *node, uint64_t *verifier);
