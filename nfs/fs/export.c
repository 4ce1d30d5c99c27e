/* Volumes, and the sweeper that closes their idle descriptors. */
#include <stdlib.h>

#include "nfs/fs/private.h"
#include "rpc/rpc.h"
#include "rpc/util/timer.h"
#include "rpc/util/xdr.h"

enum {
	SWEEP_EVERY_MS = 1000
};

static pthread_mutex_t volumes_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, fs_volume) volumes;

int fs_start(const uint8_t handle_key[FS_HANDLE_KEY_SIZE])
{
	/* Clients apply their own. */
	umask(0);
	fs_handle_set_key(handle_key);
	cache_start();
	sync_start();
	return fds_start() ?: volumes_start();
}

uint64_t fs_volume_id_for(const char *path, struct slice fsid)
{
	if (fsid.len)
		return fs_stable_hash(slice_from_string("fsid"), fsid);
	return fs_stable_hash(slice_from_string("path"), slice_from_string(path));
}

struct fs_volume *fs_volume_new(const char *path, struct slice fsid)
{
	struct fs_volume *volume = malloc(sizeof(*volume));
	char *path_copy = strdup(path);

	if (!volume || !path_copy) {
		free(volume);
		free(path_copy);
		return NULL;
	}
	*volume = (struct fs_volume){
		.id = fs_volume_id_for(path, fsid),
		.path = path_copy,
		.has_fsid = fsid.len > 0,
		.refs = 1,
		.stable.lock = PTHREAD_MUTEX_INITIALIZER,
		.trees_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	/* A number is reported as it is, and a UUID folded in half. */
	for (size_t at = 0; at < fsid.len; at += XDR_UNIT)
		volume->fsid =
			(volume->fsid << 32 | volume->fsid >> 32) ^ load_be32(fsid.data + at);
	rpc_gate_init(&volume->gate);

	pthread_mutex_lock(&volumes_lock);
	LIST_INSERT_HEAD(&volumes, volume, link);
	pthread_mutex_unlock(&volumes_lock);
	return volume;
}

struct fs_volume *fs_volume_get(struct fs_volume *volume)
{
	volume->refs++;
	return volume;
}

/* The sweeper's timer frees a volume, so that its walk of the list needs no references. */
void fs_volume_put(struct fs_volume *volume)
{
	volume->refs--;
}

struct rpc_gate *fs_volume_gate(struct fs_volume *volume)
{
	return &volume->gate;
}

static void sweep(void *arg)
{
	struct fs_volume *volume = arg;

	cache_sweep(volume);
	trees_drop_unused(volume);
	volume->sweeping = false;
	fs_volume_put(volume);
}

/* Closing a file can hang, so each volume is swept on a thread of its own, one sweep at a time. */
static bool start_sweep(struct fs_volume *volume)
{
	bool in_use;

	pthread_mutex_lock(&volume->trees_lock);
	in_use = !LIST_EMPTY(&volume->trees);
	pthread_mutex_unlock(&volume->trees_lock);
	if (!in_use)
		return true;
	if (atomic_exchange(&volume->sweeping, true))
		return false;
	if (rpc_run_in_background(sweep, fs_volume_get(volume))) {
		volume->sweeping = false;
		fs_volume_put(volume);
	}
	return true;
}

void fs_volume_retire(struct fs_volume *volume)
{
	volume->retired = true;
}

void fs_volume_drain(struct fs_volume *volume, int64_t deadline)
{
	bool started = false;

	while (volume->searches || !(started = started || start_sweep(volume)) ||
	       volume->sweeping) {
		if (clock_ms() >= deadline)
			return;
		usleep(200);
	}
}

bool fs_volume_retired(const struct fs_volume *volume)
{
	return volume->retired;
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *arg)
{
	struct fs_volume *volume;

	pthread_mutex_lock(&volumes_lock);
	LIST_FOREACH_SAFE(volume, &volumes, link) {
		if (volume->refs > 0) {
			stable_tick(volume);
			start_sweep(volume);
			continue;
		}
		LIST_REMOVE(volume, link);
		free(volume->shards);
		free(volume->path);
		free(volume);
	}
	pthread_mutex_unlock(&volumes_lock);
}

int volumes_start(void)
{
	return rpc_timer_every(SWEEP_EVERY_MS, on_sweep_timer, NULL);
}

int fs_root(struct fs_volume *volume, struct fs_node **node)
{
	struct fs_tree *tree;
	struct statx stx;
	int err = tree_of_root(volume, &tree);

	if (err)
		return err;
	*node = cache_find_inode(tree, tree->top);
	if (!*node) {
		int fd = errno_unless(fcntl(tree->fd, F_DUPFD_CLOEXEC, 0));

		err = fd < 0 ? fd : node_from_fd(tree, fd, false, node, &stx);
	}
	tree_put(tree);
	return err;
}

/* Asks for nothing that a hung file system would have to answer. */
static bool identify_path(const char *path, struct statx *stx)
{
	cred_raise();
	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_INO, stx) == 0;
}

bool fs_volume_is_at(const struct fs_volume *volume, const struct fs_attr *attr)
{
	struct statx stx;

	return identify_path(volume->path, &stx) &&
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
