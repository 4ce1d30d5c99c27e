/*
 * The hosts' records, and their part in the grace period.
 *
 * A host is recorded before its first lock, and forgotten a while after its last. NLM has no way
 * to say that reclaiming is over, so any record costs the next start a whole grace period.
 */
#include "nfs/state/records.h"

#include <inttypes.h>
#include <stdio.h>

#include "nfs/base/settings.h"
#include "nfs/nlm/nsm.h"
#include "nfs/nlm/private.h"
#include "nfs/state/grace.h"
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
static atomic_uint reclaimers; /* hosts on record at the start, and not evicted since */

static void plan_sweep(void);
static bool forget_absent(void);

static struct grace_participant participant = { .forget_absent = forget_absent };

static struct record_name record_name(uint64_t number)
{
	struct record_name name;

	snprintf(name.text, sizeof(name.text), RECORD_PREFIX_NLM "%016" PRIx64, number);
	return name;
}

static int put_record(struct nlm_host *host, struct waiter *waiter)
{
	struct nlm_identity identity = nlm_identify(&host->peer, host->name);
	int err = records_put(record_name(host->number).text,
			      slice_make(identity.bytes, identity.len), waiter);

	host->may_be_on_record = true;
	host->is_on_record = !err;
	plan_sweep();
	return err;
}

int nlm_host_record(struct nlm_host *host, struct waiter *waiter)
{
	int err = host->is_on_record ? 0 : put_record(host, waiter);

	if (!err)
		host->reclaim_pending = false;
	return err;
}

int nlm_host_await_record(struct nlm_host *host, struct waiter *waiter)
{
	if (host->is_on_record || !host->may_be_on_record || host->reclaim_pending)
		return 0;
	return put_record(host, waiter) == -EPARKED ? -EPARKED : 0;
}

/* Orders the removal of the host's record, and returns whether that is already stable. */
static bool forget(struct nlm_host *host)
{
	host->is_on_record = false;
	if (host->may_be_on_record && records_remove(record_name(host->number).text, NULL) == 0)
		host->may_be_on_record = false;
	return !host->may_be_on_record;
}

static void forget_if_idle(struct nlm_host *host, void *unused)
{
	int64_t idle_ms = MIN(nfs_settings.lease_s, MAX_IDLE_S) * INT64_C(1000);

	if (!host->may_reclaim && table_count(&host->lockowners) == 0 &&
	    clock_ms() - host->used_at >= idle_ms)
		forget(host);
	if (host->may_be_on_record)
		plan_sweep();
}

static void on_sweep_timer(evutil_socket_t fd, short events, void *unused)
{
	sweep_planned = false;
	nlm_hosts_each(NULL, forget_if_idle, NULL);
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
	bool last_reclaimer;

	if (!host)
		return false;
	/* The record goes first: no one may be given a lock that this host could still reclaim. */
	if (!forget_now(host)) {
		nlm_host_close(host);
		return false;
	}
	nlm_host_drop(host, &(struct nlm_selection){ 0 }, "it was evicted");
	last_reclaimer = host->may_reclaim && --reclaimers == 0;
	host->may_reclaim = host->reclaim_pending = false;
	nlm_host_close(host);
	if (last_reclaimer)
		grace_leave(&participant);
	return true;
}

static void end_reclaiming(struct nlm_host *host, void *all_forgotten)
{
	if (host->reclaim_pending && !forget(host))
		*(bool *)all_forgotten = false;
	else
		host->may_reclaim = host->reclaim_pending = false;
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

static bool get_address(struct xdr_in *in, union net_addr *addr)
{
	struct addr_text address = { "" };
	struct slice text = xdr_get_opaque(in, sizeof(address.text) - 1);

	memcpy(address.text, text.data, text.len);
	return addr_parse(address.text, addr);
}

static int load_host(const char *record, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	struct rpc_peer peer = { 0 };
	bool valid = get_address(&in, &peer.addr);
	struct nlm_host *host;
	struct slice name;

	get_address(&in, &peer.called);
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
	host->may_be_on_record = host->is_on_record = true;
	host->may_reclaim = host->reclaim_pending = true;
	reclaimers++;
	nlm_host_close(host);
	plan_sweep();
	return nsm_plan_notice(&peer.addr, &peer.called);
}

int nlm_records_start(void)
{
	int err = records_each(RECORD_PREFIX_NLM, load_host) ?: records_flush();

	if (reclaimers)
		grace_join(&participant);
	return err;
}
