/* The exports in service, and the sweep that has their idle descriptors closed. */
#include <stdlib.h>

#include "nfs/fs/private.h"
#include "nfs/fs/watch.h"
#include "rpc/util/timer.h"
#include "rpc/util/xdr.h"

enum {
	SWEEP_EVERY_MS = 1000,
	DRAIN_POLL_US = 200,
};

static struct mutex exports_mutex = MUTEX_INIT(RANK_EXPORT_TABLE);
static LIST_HEAD(, fs_export) exports;
static atomic_bool sweeping;
static atomic_bool cache_has_retired; /* It may still hold nodes of a retired export. */

uint64_t fs_export_id_for(const char *path, struct slice fsid)
{
	if (fsid.len)
		return fs_stable_hash(slice_from_string("fsid"), fsid);
	return fs_stable_hash(slice_from_string("path"), slice_from_string(path));
}

struct fs_export *fs_export_new(const char *path, struct slice fsid)
{
	struct fs_export *exp = malloc(sizeof(*exp));
	char *path_copy = strdup(path);

	if (!exp || !path_copy) {
		free(exp);
		free(path_copy);
		return NULL;
	}
	*exp = (struct fs_export){
		.id = fs_export_id_for(path, fsid),
		.path = path_copy,
		.fsid_len = (uint8_t)fsid.len,
		.refs = 1,
		.mounts_mutex = MUTEX_INIT(RANK_EXPORT),
	};
	assert(fsid.len <= sizeof(exp->fsid_bytes));
	memcpy(exp->fsid_bytes, fsid.data, fsid.len);
	/* A number is reported as it is, and a UUID folded in half. */
	for (size_t at = 0; at < fsid.len; at += XDR_UNIT)
		exp->fsid = (exp->fsid << 32 | exp->fsid >> 32) ^ load_be32(fsid.data + at);
	submounts_init(&exp->submounts);
	io_limiter_init(&exp->limiter);
	unstable_init_export(&exp->syncs);
	sweeper_init(&exp->sweeper);
	read_ring_init(&exp->read_ring);

	mutex_lock(&exports_mutex);
	LIST_INSERT_HEAD(&exports, exp, link);
	mutex_unlock(&exports_mutex);
	return exp;
}

struct fs_export *fs_export_get(struct fs_export *exp)
{
	exp->refs++;
	return exp;
}

/* Only the sweep frees an export, so that its walk of the list needs no references. */
void fs_export_put(struct fs_export *exp)
{
	exp->refs--;
}

struct io_limiter *fs_export_limiter(struct fs_export *exp)
{
	return &exp->limiter;
}

/* Has the unused mounts of @exp closed and the others checked. Returns whether it has any. */
static bool sweep_mounts(struct fs_export *exp)
{
	bool busy = exp->sweeper.running, has_work = false, has_any;
	struct fs_mount *mnt;

	mutex_lock(&exp->mounts_mutex);
	has_any = !LIST_EMPTY(&exp->mounts);
	LIST_FOREACH(mnt, &exp->mounts, link)
		has_work |= mnt->refs == 1 || mnt->locked_byte;
	mutex_unlock(&exp->mounts_mutex);
	if (has_work || (has_any && busy))
		sweeper_drop_mounts(exp);
	return has_any;
}

void fs_export_retire(struct fs_export *exp)
{
	exp->retired = true;
	cache_has_retired = true;
}

bool fs_export_retired(const struct fs_export *exp)
{
	return exp->retired;
}

void fs_export_drain(struct fs_export *exp, int64_t deadline)
{
	if (atomic_exchange(&cache_has_retired, false))
		fdcache_drop_retired();
	while ((sweep_mounts(exp) || exp->sweeper.running || exp->searches) &&
	       clock_ms() < deadline)
		usleep(DRAIN_POLL_US);
}

/* This touches no file. It has a thread only because a large cache takes some time to walk. */
static void sweep(void *unused)
{
	struct fs_export *exp;

	fdcache_sweep();
	mutex_lock(&exports_mutex);
	LIST_FOREACH_SAFE(exp, &exports, link) {
		if (exp->refs > 0) {
			sweep_mounts(exp);
			continue;
		}
		LIST_REMOVE(exp, link);
		submounts_fini(&exp->submounts);
		free(exp->path);
		free(exp);
	}
	mutex_unlock(&exports_mutex);
	sweeping = false;
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *arg)
{
	if (!atomic_exchange(&sweeping, true) && rpc_run_in_background(sweep, NULL))
		sweeping = false;
}

int fs_start(const uint8_t handle_key[FS_HANDLE_KEY_SIZE], unsigned int loops)
{
	/* Clients apply their own umask. */
	umask(0);
	fs_handle_set_key(handle_key);
	fdcache_start(loops);
	commit_start();
	change_attr_start();
	return fds_start() ?: watches_start() ?: rpc_timer_every(SWEEP_EVERY_MS, on_sweep_timer, NULL);
}

/* Asks for nothing that a hung file system would have to answer. */
static bool identify_path(const char *path, struct statx *stx)
{
	CRED_RAISED_SCOPE();
	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_INO, stx) == 0;
}

bool fs_path_is_at(const char *path, const struct fs_attr *attr)
{
	struct statx stx;

	return identify_path(path, &stx) &&
	       same_inode(fs_inode_id_of(&stx), fs_inode_id_of(&attr->stx));
}

bool fs_is_mount_point(const char *path)
{
	struct statx stx;

	return identify_path(path, &stx) && stx.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

struct fs_inode_id fs_inode_id_of(const struct statx *stx)
{
	return (struct fs_inode_id){
		.dev = (uint64_t)stx->stx_dev_major << 32 | stx->stx_dev_minor,
		.ino = stx->stx_ino,
	};
}
