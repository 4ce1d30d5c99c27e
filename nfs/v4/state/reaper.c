/* What happens to clients with time, and when an export is withdrawn. */
#include "nfs/base/settings.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/ops/copy.h"
#include "nfs/v4/state/client.h"
#include "nfs/v4/state/session.h"
#include "nfs/v4/state/state.h"
#include "rpc/rpc.h"
#include "rpc/util/timer.h"

enum {
	REAP_EVERY_MS = 1000,
	COURTESY_MS = 24 * 3600 * 1000,
};

static atomic_bool reaping;

static bool is_crowded(void)
{
	return rpc_resource_is_half_used(RPC_CLIENT_IDS) ||
	       rpc_resource_is_half_used(RPC_DESCRIPTORS) || rpc_resource_is_half_used(RPC_STATE);
}

static void tend(struct nfs4_client *client, void *any_kept)
{
	nfs4_sessions_tend(client);
	nfs4_copies_expire(client);
	nfs4_owners_expire(client);
	if (!nfs4_client_is_silent(client))
		return;
	if (!nfs4_client_has_state(client))
		nfs4_client_evict(client->id, false, NULL);
	else if (clock_ms() - client->renewed_at > COURTESY_MS)
		nfs4_client_evict(client->id, false, "it has been silent for a day");
	else if (is_crowded())
		nfs4_client_evict(client->id, false,
				  "its lease ran out, and the server is crowded");
	else
		*(bool *)any_kept = true;
}

static void reap(void *arg)
{
	bool any_kept = false;

	nfs4_clients_each(tend, &any_kept);
	if (any_kept)
		lock_evict_for_local_waiters();
	reaping = false;
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
	if (nfs4_client_count() > 0 && !atomic_exchange(&reaping, true) &&
	    rpc_run_in_background(reap, NULL))
		reaping = false;
}

static bool is_unexported(const struct fs_node *node)
{
	return fs_export_retired(fs_info(node)->exp);
}

static void revoke_unexported(struct nfs4_client *client, void *context)
{
	nfs4_copies_cancel(client, is_unexported);
	nfs4_states_revoke(client, is_unexported);
}

static void on_unexport(void)
{
	nfs4_clients_each(revoke_unexported, NULL);
}

int nfs4_reaper_start(void)
{
	static struct nfs_export_watcher watcher = { .on_unexport = on_unexport };

	nfs_exports_watch(&watcher);
	return rpc_timer_every(REAP_EVERY_MS, on_timer, NULL);
}
