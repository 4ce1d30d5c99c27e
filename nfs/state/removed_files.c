#include "nfs/state/removed_files.h"

#include "nfs/common/export_set.h"
#include "nfs/fs/background.h"
#include "nfs/state/grace.h"
#include "rpc/mem/peer_quota.h"
#include "rpc/util/mutex.h"

enum {
	MAX_KEPT = 16384,
};

struct kept_file {
	LIST_ENTRY(kept_file) link;
	struct fs_node *node; /* pinned */
	struct fs_work disposal;
};

static struct mutex mutex = MUTEX_INIT(RANK_SERVICE);
static LIST_HEAD(, kept_file) kept;
static atomic_uint count;

static bool is_wanted(void)
{
	return grace_awaits_opens() && count < MAX_KEPT &&
	       !rpc_resource_is_above(RPC_DESCRIPTORS, WATERMARK_BUSY);
}

static void keep(struct fs_node *node)
{
	struct kept_file *file;

	mutex_lock(&mutex);
	if (is_wanted() && !fs_export_retired(fs_info(node)->exp) &&
	    (file = malloc(sizeof(*file)))) {
		file->node = fs_node_pin(node);
		LIST_INSERT_HEAD(&kept, file, link);
		peer_quota_charge(NULL, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
		count++;
	}
	mutex_unlock(&mutex);
}

static void dispose(struct fs_work *work)
{
	struct kept_file *file = container_of(work, struct kept_file, disposal);

	fs_node_unpin(file->node);
	peer_quota_credit(NULL, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	free(file);
}

/* It also runs after an unexport, when it closes only the files of that export. */
void removed_files_release(void)
{
	struct kept_file *file;

	mutex_lock(&mutex);
	LIST_FOREACH_SAFE(file, &kept, link) {
		struct fs_export *exp = fs_info(file->node)->exp;

		if (grace_awaits_opens() && !fs_export_retired(exp))
			continue;
		LIST_REMOVE(file, link);
		count--;
		fs_run_in_background(exp, &file->disposal, dispose);
	}
	mutex_unlock(&mutex);
}

void removed_files_start(void)
{
	static struct nfs_export_watcher watcher = { .on_unexport = removed_files_release };
	static const struct fs_removal_keeper keeper = { is_wanted, keep };

	nfs_exports_watch(&watcher);
	fs_keep_removals(&keeper);
}

static int save(struct snapshot_out *out)
{
	const struct kept_file *file;

	mutex_lock(&mutex);
	LIST_FOREACH(file, &kept, link)
		snapshot_put_reference(out, file->node);
	mutex_unlock(&mutex);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	while (xdr_left(&in->xdr) > 0) {
		struct fs_node *node = snapshot_get_reference(in);

		if (node)
			keep(node);
	}
	return 0;
}

const struct snapshot_section removed_files_section = { "removed files", 1, .save = save,
							.restore = restore };
