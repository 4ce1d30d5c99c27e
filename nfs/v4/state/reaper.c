/* What happens to clients with time, and when an export is withdrawn. Nothing here blocks. */
#include "nfs/fs/pause.h"
#include "nfs/state/file_list.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/state/copy.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/registry.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/sched/thread.h"
#include "rpc/util/timer.h"

enum {
	REAP_EVERY_MS = 1000,
	COURTESY_MS = 24 * 3600 * 1000,
};

static atomic_bool reaping;

static bool is_crowded(void)
{
	return rpc_resource_is_above(RPC_CLIENT_IDS, WATERMARK_BUSY) ||
	       rpc_resource_is_above(RPC_DESCRIPTORS, WATERMARK_BUSY) ||
	       rpc_resource_is_above(RPC_STATE, WATERMARK_BUSY);
}

/*
 * Why a client whose lease has expired cannot stay as a courtesy client, or NULL if it can. Locks
 * get no courtesy, since the kernel does not tell us when one of them refuses a local process.
 */
static const char *reason_to_expire(struct nfs4_client *client)
{
	if (!nfs4_client_has_state(client) || lock_client_has_locks(LOCK_NFS4, client->id))
		return "its lease ran out";
	if (clock_ms() - client->renewed_at > COURTESY_MS)
		return "it has been silent for a day";
	return is_crowded() ? "its lease ran out, and the server is crowded" : NULL;
}

/* An expiry that must wait for the client's record is finished by a later round. */
static void reap_client(struct nfs4_client *client, void *unused)
{
	const char *reason;

	mutex_lock(&client->mutex);
	nfs4_callbacks_retry(client);
	nfs4_copies_expire(client);
	nfs4_owners_expire(client);
	file_list_sweep(client->files, client->renewed_at);
	mutex_unlock(&client->mutex);
	nfs4_recalls_review(client);
	reason = nfs4_lease_has_expired(client) ? reason_to_expire(client) : NULL;
	if (reason)
		nfs4_client_expire(client->id, reason, NULL);
}

static void reap(void *unused)
{
	nfs4_clients_each(reap_client, NULL);
	reaping = false;
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
	if (nfs4_client_count() > 0 && !atomic_exchange(&reaping, true) &&
	    rpc_run_in_background(reap, NULL))
		reaping = false;
}

static void revoke_unexported(struct nfs4_client *client, void *context)
{
	mutex_lock(&client->mutex);
	nfs4_copies_cancel(client, fs_node_is_withdrawn);
	nfs4_opens_revoke(client, fs_node_is_withdrawn);
	mutex_unlock(&client->mutex);
}

static void on_unexport(void)
{
	nfs4_clients_each(revoke_unexported, NULL);
}

static void recall_for_reload(struct nfs4_client *client, void *exports)
{
	mutex_lock(&client->mutex);
	nfs4_recall_for_reload(client, exports);
	mutex_unlock(&client->mutex);
}

static void on_reload(struct nfs_export_set *exports)
{
	nfs4_clients_each(recall_for_reload, exports);
}

static bool is_paused(const struct fs_node *node)
{
	return fs_export_pause(fs_info(node)->exp);
}

/* A copy that is cut short says how far it got, and the client asks for the rest. */
static void stop_paused(struct nfs4_client *client, void *context)
{
	mutex_lock(&client->mutex);
	nfs4_copies_cancel(client, is_paused);
	mutex_unlock(&client->mutex);
}

static void on_pause(void)
{
	nfs4_clients_each(stop_paused, NULL);
}

int nfs4_reaper_start(void)
{
	static struct nfs_export_watcher watcher = { .on_unexport = on_unexport,
						     .on_pause = on_pause,
						     .on_reload = on_reload };

	nfs_exports_watch(&watcher);
	return nfs4_recalls_start() ?: rpc_timer_every(REAP_EVERY_MS, on_timer, NULL);
}
