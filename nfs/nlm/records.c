/*
 * The hosts' records, and their part in the grace period.
 *
 * A host is recorded before its first lock, and forgotten a while after its last. NLM has no way
 * to say that reclaiming is over, so a host is awaited until its locks match its list of files.
 */
#include "nfs/state/records.h"

#include <inttypes.h>
#include <stdio.h>

#include "nfs/base/settings.h"
#include "nfs/nlm/nsm.h"
#include "nfs/nlm/private.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

enum {
	MAX_IDLE_S = 10,
	SWEEP_EVERY_MS = 1000,
};

struct record_name {
	char text[sizeof(RECORD_PREFIX_NLM) + 16];
};

static atomic_bool sweep_planned;

static void plan_sweep(void);
static bool forget_absent(void);

static struct grace_participant participant = { .forget_absent = forget_absent };

static struct record_name record_name(uint64_t number)
{
	struct record_name name;

	snprintf(name.text, sizeof(name.text), RECORD_PREFIX_NLM "%016" PRIx64, number);
	return name;
}

static void list_share(const struct nlm_share_info *share, const struct lock_owner *owner,
		       void *holdings)
{
	holdings_add(holdings, share->node, HELD_SHARES,
		     held_digest(share->node, 0, share->access, share->deny));
}

/* The locks of an owner that is waiting for one can change at any time. */
static void list_holdings(void *owner, struct holdings *holdings)
{
	struct nlm_host *host = owner;

	TABLE_FOREACH(entry, &host->lockowners) {
		struct nlm_lockowner *each = container_of(entry, struct nlm_lockowner, in_host);
		bool in_flux = each->in_transaction || !LIST_EMPTY(&each->blocks);

		holdings_add(holdings, each->node, HELD_LOCKS,
			     in_flux ? 0 : lock_holder_digest(each->holder));
	}
	nlm_host_each_share(host, list_share, holdings);
}

/* Takes @files, which is NULL if memory is out. */
static int give_files(struct nlm_host *host, struct file_list *files)
{
	if (!files)
		return -ENOMEM;
	host->files = files;
	host->may_be_on_record = true;
	file_list_set_owner(files, list_holdings, host);
	plan_sweep();
	return 0;
}

static int provide_files(struct nlm_host *host)
{
	return host->files ? 0 : give_files(host, file_list_new(record_name(host->number).text));
}

static int put_record(struct nlm_host *host, struct waiter *waiter)
{
	struct nlm_identity identity = nlm_identify(&host->peer, host->name);
	int err = provide_files(host) ?: file_list_stage(host->files);

	err = err
		      ?: records_put(record_name(host->number).text,
				     slice_make(identity.bytes, identity.len), waiter);
	host->is_on_record = !err;
	return err;
}

/* A new host's record and its first file share one commit. */
int nlm_host_record(struct nlm_host *host, struct holding holding, struct waiter *waiter)
{
	int err = 0;

	if (!host->is_on_record) {
		err = provide_files(host);
		if (!err)
			file_list_plan(host->files, holding);
		err = err ?: put_record(host, waiter);
	}
	return err ?: file_list_add(host->files, holding, waiter);
}

int nlm_host_await_record(struct nlm_host *host, const struct fs_node *node, struct waiter *waiter)
{
	if (!host->may_be_on_record)
		return 0;
	if (!host->is_on_record && !host->reclaim_pending)
		return put_record(host, waiter) == -EPARKED ? -EPARKED : 0;
	return file_list_queue(host->files, holding_of(node, HELD_LOCKS, 0), waiter);
}

/* Orders the removal of the host's record, and returns whether that is already stable. */
static bool forget(struct nlm_host *host)
{
	host->is_on_record = false;
	if (host->may_be_on_record && records_remove(record_name(host->number).text, NULL) == 0) {
		host->may_be_on_record = host->reclaim_pending = false;
		file_list_free(host->files);
		host->files = NULL;
	}
	return !host->may_be_on_record;
}

static void sweep_host(struct nlm_host *host, void *unused)
{
	int64_t idle_ms = MIN(nfs_settings.lease_s, MAX_IDLE_S) * INT64_C(1000);

	if (!file_list_is_awaited(host->files) && table_count(&host->lockowners) == 0 &&
	    table_count(&host->shares) == 0 && clock_ms() - host->used_at >= idle_ms)
		forget(host);
	else if (host->is_on_record)
		file_list_sweep(host->files, host->used_at);
	if (host->may_be_on_record)
		plan_sweep();
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *unused)
{
	sweep_planned = false;
	nlm_hosts_each(NULL, sweep_host, NULL);
}

static void plan_sweep(void)
{
	if (!atomic_exchange(&sweep_planned, true) &&
	    !rpc_timer_once(SWEEP_EVERY_MS, on_sweep_timer, NULL))
		sweep_planned = false;
}

/* Blocks, with the host's mutex released. If the removal fails, the record is ordered back. */
static bool forget_now(struct nlm_host *host)
{
	if (forget(host))
		return true;
	mutex_unlock(&host->mutex);
	records_flush();
	mutex_lock(&host->mutex);
	if (forget(host))
		return true;
	put_record(host, NULL);
	return false;
}

bool nlm_evict(uint64_t number)
{
	struct nlm_host *host = nlm_host_open_number(number);

	if (!host)
		return false;
	/* The record goes first: no one may be given a lock that this host could still reclaim. */
	if (!forget_now(host)) {
		nlm_host_close(host);
		return false;
	}
	nlm_host_drop(host, &(struct nlm_selection){ 0 }, "it was evicted");
	nlm_host_close(host);
	return true;
}

static void end_reclaiming(struct nlm_host *host, void *all_forgotten)
{
	if (file_list_is_awaited(host->files) &&
	    !(host->reclaim_pending ? forget(host) : file_list_give_up(host->files)))
		*(bool *)all_forgotten = false;
}

static bool try_to_forget_absent(void)
{
	bool all_forgotten = true;

	nlm_hosts_each(NULL, end_reclaiming, &all_forgotten);
	return all_forgotten;
}

/* The first try orders the removals, which then share one commit. */
static bool forget_absent(void)
{
	return try_to_forget_absent() || (records_flush() == 0 && try_to_forget_absent());
}

static int load_host(const char *record, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	struct rpc_peer peer = { 0 };
	bool valid = records_get_address(&in, &peer.addr);
	struct nlm_host *host;
	struct slice name;
	int err;

	records_get_address(&in, &peer.called);
	peer.reserved_port = xdr_get_bool(&in);
	name = xdr_get_opaque(&in, NLM_MAX_NAME);
	/* Its interface is gone, or the server has a new identity and so its handles are stale. */
	if (!valid || in.bad ||
	    strcmp(record, record_name(nlm_host_number(&peer, name)).text) != 0) {
		log_warn("dropping the unusable lock record %s; its client will lose its locks",
			 record);
		records_remove(record, NULL);
		return 0;
	}

	host = nlm_host_open(&peer, name, NLM_RESTORE);
	if (!host)
		return -ENOMEM;
	err = give_files(host, file_list_load(record, &(struct grace_identity){ GRACE_NLM,
										peer.addr, name }));
	host->is_on_record = !err;
	host->reclaim_pending = file_list_is_awaited(host->files);
	nlm_host_close(host);
	return err ?: nsm_plan_notice(&peer.addr, &peer.called);
}

/* An imported record is that of a host with no name, which is awaited for all of grace. */
int nlm_record_import(const union net_addr *addr)
{
	const struct rpc_peer peer = { .addr = *addr };
	struct nlm_identity identity = nlm_identify(&peer, slice_from_string(""));
	int err = records_put(record_name(nlm_host_number(&peer, slice_from_string(""))).text,
			      slice_make(identity.bytes, identity.len), NULL);

	return err == -EAGAIN ? 0 : err;
}

bool nlm_address_may_reclaim(const union net_addr *addr, const struct fs_node *node)
{
	const struct rpc_peer peer = { .addr = *addr };
	struct nlm_host *host = nlm_host_open(&peer, slice_from_string(""), NLM_FAIL);
	bool may = host && file_list_allows_reclaim(host->files, node, HELD_LOCKS);

	if (host)
		nlm_host_close(host);
	return may;
}

static int (*address_visitor)(const union net_addr *addr);

static int visit_address(const char *record, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	union net_addr addr;

	return records_get_address(&in, &addr) ? address_visitor(&addr) : 0;
}

int nlm_records_each_address(int (*visit)(const union net_addr *addr))
{
	address_visitor = visit;
	return records_each(RECORD_PREFIX_NLM, visit_address);
}

/* The predecessor's notice may not have arrived yet. A host that has had it ignores a second. */
int nlm_host_restore_files(struct snapshot_in *in, struct nlm_host *host)
{
	int err = file_list_restore(in, record_name(host->number).text, &host->files);

	grace_join(&participant);
	if (!err && file_list_is_awaited(host->files))
		err = nsm_plan_notice(&host->peer.addr, &host->peer.called);
	return err || !host->files ? err : give_files(host, host->files);
}

int nlm_records_start(void)
{
	grace_join(&participant);
	return records_each(RECORD_PREFIX_NLM, load_host) ?: records_flush();
}
