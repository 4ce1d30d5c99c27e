#include "nfs/state/grace.h"

#include "nfs/base/settings.h"
#include "rpc/rpc.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

enum {
	RETRY_MS = 1000
};

static struct grace_participant *parties;
static atomic_uint expected; /* parties that have not left */
static atomic_bool active, reclaiming, ending;
static int64_t ends_at;

void grace_join(struct grace_participant *party)
{
	party->next = parties;
	parties = party;
	expected++;
}

static bool forget_absent(void)
{
	bool forgotten = true;

	for (struct grace_participant *party = parties; party; party = party->next)
		forgotten &= party->forget_absent();
	return forgotten;
}

/* A client left on record could reclaim, after the next restart, what another has had since. */
static void end_grace(void *reason)
{
	reclaiming = false;
	if (atomic_exchange(&ending, true))
		return;
	if (forget_absent()) {
		active = false;
		log_info("the grace period has ended: %s", (const char *)reason);
		return;
	}
	log_limited(LOG_ERR, "the grace period goes on until the state directory is repaired");
	ending = false;
}

/* Ticks from the deadline until grace has ended. */
static void on_deadline(evutil_socket_t fd, short events, void *arg)
{
	if (!active)
		return;
	rpc_run_in_background(end_grace, "its time is up");
	rpc_timer_once(RETRY_MS, on_deadline, NULL);
}

int grace_start(void)
{
	int64_t length = nfs_settings.grace_s * INT64_C(1000);

	if (!parties)
		return 0;
	active = reclaiming = true;
	ends_at = clock_ms() + length;
	log_info("clients may reclaim their opens and locks for up to %u s", nfs_settings.grace_s);
	return rpc_timer_once(length, on_deadline, NULL) ? 0 : -ENOMEM;
}

void grace_leave(struct grace_participant *party)
{
	if (--expected == 0)
		end_grace("every client has reclaimed");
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
	return active ? (unsigned int)MAX((ends_at - clock_ms() + 999) / 1000, 1) : 0;
}
