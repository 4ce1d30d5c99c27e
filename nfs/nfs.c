#include "nfs/nfs.h"

#include <sodium.h>

#include "nfs/base/statedir.h"
#include "nfs/common/access.h"
#include "nfs/common/awaited.h"
#include "nfs/fs/hidden.h"
#include "nfs/idmap/groups.h"
#include "nfs/nlm/nlm.h"
#include "nfs/nlm/nsm.h"
#include "nfs/programs.h"
#include "nfs/state/grace.h"
#include "nfs/state/lock/lock.h"
#include "nfs/state/records.h"
#include "rpc/util/log.h"

int nfs_open_state(const char *path)
{
	if (sodium_init() < 0) {
		log_error("cannot start libsodium");
		return -EIO;
	}
	cred_start();
	return statedir_open(path);
}

int nfs_start(const struct nfs_settings *settings)
{
	int err;

	nfs_settings = *settings;
	err = nfs_open_state(settings->state_dir);
	if (!err && !statedir_is_inherited())
		err = records_start();
	if (err)
		return err;

	if (settings->io_uring)
		fs_use_io_uring();
	err = fs_hide_directory(settings->state_dir)
		      ?: fs_start(server_identity.handle_key, rpc_loop_count());
	err = err ?: nfs_awaited_start(grace_prolong) ?: nfs_exports_start() ?: lock_start();
	if (!err && settings->manage_gids)
		err = nfs_groups_start();
	if (err) {
		log_error("cannot start the NFS service: %s", strerror(-err));
		return err;
	}
	if (settings->v3) {
		nfs3_start();
		nfs3_acl_start();
		mount_start();
		rquota_start();
	}
	if (settings->v3 && settings->nlm)
		err = nlm_start() ?: nsm_start();
	if (!err && settings->v4)
		err = nfs4_start();
	return err || statedir_is_inherited() ? err : grace_start();
}

void nfs_announce(void)
{
	nsm_send_notices();
}

void nfs_stats_read(struct nfs_stats *stats)
{
	struct fs_stats fs;

	fs_stats_read(&fs);
	*stats = (struct nfs_stats){
		.exports = nfs_export_count(),
		.awaited_exports = nfs_awaited_count(),
		.cached_files = fs.nodes,
		.scans = fs.scans,
		.syncs = fs.syncs,
		.sync_errors = fs.sync_errors,
		.refusals = nfs_refusal_count(),
		.grace_seconds = grace_seconds_left(),
	};
	nfs4_delegation_stats_read(stats);
}
