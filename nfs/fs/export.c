/* Volumes, and the sweeper that closes their idle descriptors. */
#include <stdlib.h>

#include "nfs/fs/private.h"
#include "rpc/rpc.h"
#include "rpc/util/timer.h"
#include "rpc/util/xdr.h"

enum {
	SWEEP_EVERY_MS = 1000
};

static pthread_mutex_t exports_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, fs_export) exports;

int fs_start(const uint8_t handle_key[FS_HANDLE_KEY_SIZE])
{
	/* Clients apply their own. */
	umask(0);
	fs_handle_set_key(handle_key);
	cache_start();
	sync_start();
	return fds_start() ?: fs_exports_start();
}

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
		.has_fsid = fsid.len > 0,
		.refs = 1,
		.stable.lock = PTHREAD_MUTEX_INITIALIZER,
		.mounts_mutex = MUTEX_INIT(RANK_EXPORT),
	};
	/* A number is reported as it is, and a UUID folded in half. */
	for (size_t at = 0; at < fsid.len; at += XDR_UNIT)
		exp->fsid = (exp->fsid << 32 | exp->fsid >> 32) ^ load_be32(fsid.data + at);
	submounts_init(&exp->submounts);
	io_limiter_init(&exp->limiter);

	pthread_mutex_lock(&exports_lock);
	LIST_INSERT_HEAD(&exports, exp, link);
	pthread_mutex_unlock(&exports_lock);
	return exp;
}

struct fs_export *fs_export_get(struct fs_export *exp)
{
	exp->refs++;
	return exp;
}

/* The sweeper's timer frees a volume, so that its walk of the list needs no references. */
void fs_export_put(struct fs_export *exp)
{
	exp->refs--;
}

struct io_limiter *fs_export_limiter(struct fs_export *exp)
{
	return &exp->limiter;
}

static void sweep(void *arg)
{
	struct fs_export *exp = arg;

	cache_sweep(exp);
	mounts_drop_unused(exp);
	exp->sweeping = false;
	fs_export_put(exp);
}

/* Closing a file can hang, so each volume is swept on a thread of its own, one sweep at a time. */
static bool start_sweep(struct fs_export *exp)
{
	bool in_use;

	mutex_lock(&exp->mounts_mutex);
	in_use = !LIST_EMPTY(&exp->mounts);
	mutex_unlock(&exp->mounts_mutex);
	if (!in_use)
		return true;
	if (atomic_exchange(&exp->sweeping, true))
		return false;
	if (rpc_run_in_background(sweep, fs_export_get(exp))) {
		exp->sweeping = false;
		fs_export_put(exp);
	}
	return true;
}

void fs_export_retire(struct fs_export *exp)
{
	exp->retired = true;
}

void fs_export_drain(struct fs_export *exp, int64_t deadline)
{
	bool started = false;

	while (exp->searches || !(started = started || start_sweep(exp)) || exp->sweeping) {
		if (clock_ms() >= deadline)
			return;
		usleep(200);
	}
}

bool fs_export_retired(const struct fs_export *exp)
{
	return exp->retired;
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *arg)
{
	struct fs_export *exp;

	pthread_mutex_lock(&exports_lock);
	LIST_FOREACH_SAFE(exp, &exports, link) {
		if (exp->refs > 0) {
			stable_tick(exp);
			start_sweep(exp);
			continue;
		}
		LIST_REMOVE(exp, link);
		submounts_fini(&exp->submounts);
		free(exp->shards);
		free(exp->path);
		free(exp);
	}
	pthread_mutex_unlock(&exports_lock);
}

int fs_exports_start(void)
{
	return rpc_timer_every(SWEEP_EVERY_MS, on_sweep_timer, NULL);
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
