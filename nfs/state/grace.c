#include "nfs/state/grace.h"

#include "nfs/base/settings.h"
#include "nfs/state/records.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"
#include "rpc/util/xdr.h"

/* The longest lease that any client may believe itself to have, in seconds. */
#define LEASE_RECORD "lease"

enum {
	RETRY_MS = 1000,
	CLIENT_RETRY_MS = 20 * 1000, /* Linux repeats a delayed call within 15 s */
	MAX_PROLONGED_MS = 300 * 1000,
};

static struct grace_participant *participants;
static atomic_uint expected; /* participants that have not left */
static atomic_bool active, reclaiming, forgetting;
static _Atomic int64_t deadline;
static int64_t latest_deadline;
static unsigned int previous_lease_s;

void grace_join(struct grace_participant *participant)
{
	participant->next = participants;
	participants = participant;
	expected++;
}

/* Nothing waits for it: the commit that puts a client on record includes it. */
static void record_lease(unsigned int lease_s)
{
	uint8_t body[XDR_UNIT];
	struct xdr_out out = xdr_out_make(body, sizeof(body));

	xdr_put_u32(&out, lease_s);
	records_put(LEASE_RECORD, xdr_written(&out), NULL);
}

static int load_lease(const char *name, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);

	previous_lease_s = xdr_get_u32(&in);
	return 0;
}

static void end_grace(const char *reason)
{
	reclaiming = false;
	if (!atomic_exchange(&active, false))
		return;
	log_info("the grace period has ended: %s", reason);
	record_lease(nfs_settings.lease_s);
}

/* A client left on record could reclaim, after the next restart, what another has had since. */
static void forget_absent(void *unused)
{
	bool forgotten = true;

	for (struct grace_participant *each = participants; each; each = each->next)
		forgotten &= each->forget_absent();
	if (forgotten)
		end_grace("its time is up");
	else
		log_limited(LOG_ERR,
			    "the grace period goes on until the state directory is repaired");
	forgetting = false;
}

/* Ticks from the first deadline until grace has ended. */
static void on_timer(evutil_socket_t fd, short events, void *arg)
{
	int64_t left_ms = deadline - clock_ms();

	if (!active)
		return;
	if (left_ms <= 0) {
		reclaiming = false;
		if (!atomic_exchange(&forgetting, true) &&
		    rpc_run_in_background(forget_absent, NULL))
			forgetting = false;
	}
	rpc_timer_once(left_ms > 0 ? left_ms : RETRY_MS, on_timer, NULL);
}

/* An idle client learns of a restart only when it renews its lease: RFC 8881, 8.4.2.1. */
static unsigned int choose_length(void)
{
	if (nfs_settings.grace_s == GRACE_AUTOMATIC)
		return MAX(DEFAULT_GRACE_S, previous_lease_s);
	if (nfs_settings.grace_s < previous_lease_s)
		log_warn("grace is shorter than the last run's lease of %u s, so idle NFSv4 "
			 "clients may lose their locks",
			 previous_lease_s);
	return nfs_settings.grace_s;
}

static int begin_grace(void)
{
	unsigned int length_s = choose_length();

	deadline = clock_ms() + length_s * INT64_C(1000);
	latest_deadline = deadline + MAX_PROLONGED_MS;
	active = reclaiming = true;
	log_info("clients may reclaim their opens and locks for up to %u s", length_s);
	return rpc_timer_once(length_s * INT64_C(1000), on_timer, NULL) ? 0 : -ENOMEM;
}

int grace_start(void)
{
	int err;

	previous_lease_s = nfs_settings.lease_s; /* the best guess, if none is on record */
	err = records_each(LEASE_RECORD, load_lease);
	if (err)
		return err;
	record_lease(participants ? MAX(previous_lease_s, nfs_settings.lease_s)
				  : nfs_settings.lease_s);
	records_flush(); /* a failure is logged, and refuses only those who need a record */
	return participants ? begin_grace() : 0;
}

void grace_leave(struct grace_participant *participant)
{
	if (--expected == 0)
		end_grace("every client has reclaimed");
}

void grace_lengthen_lease(unsigned int lease_s)
{
	record_lease(active ? MAX(previous_lease_s, lease_s) : lease_s);
	nfs_settings.lease_s = lease_s;
}

void grace_prolong(void)
{
	int64_t wanted;

	if (!reclaiming)
		return;
	wanted = MIN(clock_ms() + CLIENT_RETRY_MS, latest_deadline);
	if (wanted > deadline)
		deadline = wanted;
}

bool grace_active(void)
{
	return active;
}

bool grace_allows_reclaim(void)
{
	return reclaiming;
}

unsigned int grace_seconds_left(void)
{
	return active ? (unsigned int)MAX((deadline - clock_ms() + 999) / 1000, 1) : 0;
}
