#include "daemon/service/live_settings.h"

#include <fnmatch.h>

#include "nfs/idmap/groups.h"
#include "nfs/state/grace.h"
#include "rpc/gss/gss.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"

static bool prepare_core(const struct settings *fresh, const struct reporter *reporter)
{
	int err = fresh->nfs.manage_gids ? nfs_groups_start() : 0;

	return !err || report(reporter, LOG_ERR, "cannot turn manage_gids on: %s", strerror(-err));
}

static void commit_nfs(const struct nfs_settings *fresh)
{
	for (size_t minor = 0; minor < ARRAY_SIZE(fresh->v4_minor); minor++)
		nfs_settings.v4_minor[minor] = fresh->v4_minor[minor];
	nfs_settings.manage_gids = fresh->manage_gids;
	nfs_settings.insecure_quota = fresh->insecure_quota;
	nfs_settings.owner_names = fresh->owner_names;
	nfs_settings.max_client_state = fresh->max_client_state;
	nfs_settings.delegations = fresh->delegations;
	nfs_settings.write_delegations = fresh->write_delegations;
	nfs_settings.max_gss_contexts = fresh->max_gss_contexts;
	rpcsec_set_max_contexts(fresh->max_gss_contexts);
	if (fresh->lease_s > nfs_settings.lease_s)
		grace_lengthen_lease(fresh->lease_s);
}

static void commit_core(const struct settings *fresh)
{
	log_set_level(fresh->log_level);
	rpc_settings.memory_budget = MIN(fresh->memory_budget_mib, SIZE_MAX / MiB) * MiB;
	rpc_settings.max_connections = fresh->rpc.max_connections;
	rpc_settings.stall_timeout_s = fresh->rpc.stall_timeout_s;
	rpc_settings.max_blocked = fresh->rpc.max_blocked;
	rpc_settings.upcall_timeout_ms = fresh->rpc.upcall_timeout_ms;
	rpc_settings.upcall_ttl_s = fresh->rpc.upcall_ttl_s;
	xprt_rdma_configure(&fresh->rdma_clients);
	commit_nfs(&fresh->nfs);
}

/* The first three are read afresh whenever they are needed, and so call for no work here. */
static struct reload_hook core = {
	.settings = "exports nfs_conf grace log_level memory_budget_mib max_connections "
		    "stall_timeout max_blocked upcall_* rdma_fabrics rdma_legacy "
		    "rdma_relaxed_ordering rdma_remote_invalidation v4_? manage_gids "
		    "insecure_quota owner_names "
		    "max_client_state max_gss_contexts lease *delegations",
	.prepare = prepare_core,
	.commit = commit_core,
};

static struct reload_hook *hooks = &core;

/* A commit writes these under the mutex, and so a change may read them without it. */
static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct settings in_force, latest;

void service_on_reload(struct reload_hook *hook)
{
	hook->next = hooks;
	hooks = hook;
}

void live_settings_start(const struct settings *initial)
{
	in_force = latest = *initial;
}

void live_settings_note_lease(void)
{
	mutex_lock(&mutex);
	in_force.nfs.lease_s = nfs_settings.lease_s;
	mutex_unlock(&mutex);
}

static bool hook_applies(const struct reload_hook *hook, const char *name)
{
	char *rest = strdupa(hook->settings);

	while (rest)
		if (fnmatch(strsep(&rest, " "), name, 0) == 0)
			return true;
	return false;
}

/* Clients go on renewing at the pace of the lease that they were told, until they must reclaim. */
static enum setting_needs needs_of(const struct setting *setting, const struct settings *fresh)
{
	if (strcmp(setting->name, "state_dir") == 0 ||
	    (strcmp(setting->name, "lease") == 0 && fresh->nfs.lease_s < in_force.nfs.lease_s))
		return SETTING_NEEDS_RESTART;
	for (const struct reload_hook *hook = hooks; hook; hook = hook->next)
		if (hook_applies(hook, setting->name))
			return SETTING_NEEDS_RELOAD;
	return SETTING_NEEDS_UPGRADE;
}

const char *setting_remedy(enum setting_needs needs)
{
	static const char *const remedies[] = {
		[SETTING_NEEDS_RELOAD] = "`rnfsctl reload`",
		[SETTING_NEEDS_UPGRADE] = "`rnfsctl upgrade`",
		[SETTING_NEEDS_RESTART] = "a stop and a start",
	};

	return remedies[needs];
}

/* Discards the hooks that come before @end. */
static void discard_until(const struct reload_hook *end)
{
	for (const struct reload_hook *hook = hooks; hook != end; hook = hook->next)
		if (hook->discard)
			hook->discard();
}

bool live_settings_prepare(const struct settings *fresh, const struct reporter *reporter)
{
	for (const struct reload_hook *hook = hooks; hook; hook = hook->next) {
		if (hook->prepare && !hook->prepare(fresh, reporter)) {
			discard_until(hook);
			return false;
		}
	}
	return true;
}

void live_settings_discard(void)
{
	discard_until(NULL);
}

void live_settings_commit(const struct settings *fresh)
{
	const struct setting *setting;

	for (const struct reload_hook *hook = hooks; hook; hook = hook->next)
		hook->commit(fresh);
	mutex_lock(&mutex);
	latest = *fresh;
	for (unsigned int i = 0; (setting = setting_at(i)); i++)
		if (needs_of(setting, fresh) == SETTING_NEEDS_RELOAD)
			memcpy((char *)&in_force + setting->offset,
			       (const char *)fresh + setting->offset, setting->size);
	mutex_unlock(&mutex);
}

void live_settings_compare(const struct settings *fresh, setting_change_fn *visit, void *arg)
{
	const struct setting *setting;

	for (unsigned int i = 0; (setting = setting_at(i)); i++) {
		if (!setting_differs(setting, fresh, &in_force))
			continue;
		visit(&(struct setting_change){ setting->name, setting_spell(setting, &in_force),
						setting_spell(setting, fresh),
						needs_of(setting, fresh) },
		      arg);
	}
}

void live_settings_each_pending(setting_change_fn *visit, void *arg)
{
	mutex_lock(&mutex);
	live_settings_compare(&latest, visit, arg);
	mutex_unlock(&mutex);
}
