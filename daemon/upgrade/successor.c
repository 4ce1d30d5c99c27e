#include "daemon/upgrade/successor.h"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/service/listeners.h"
#include "daemon/service/live_settings.h"
#include "daemon/upgrade/handover.h"
#include "daemon/upgrade/keeper.h"
#include "daemon/upgrade/restart.h"
#include "daemon/upgrade/sections.h"
#include "rpc/mem/peer_quota.h"
#include "rpc/sched/freeze.h"
#include "rpc/util/inherit.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

enum {
	FREEZE_MS = 10000
};

static int channel = -1;
static bool is_live; /* The predecessor is running, and is at the other end of the channel. */
static void (*when_alone)(void);

void successor_give_up(void)
{
	if (is_live)
		_exit(EXIT_FAILURE);
	if (channel >= 0)
		restart_without(channel);
}

static void require(int err)
{
	if (err)
		successor_give_up();
}

static void tell(enum handover_step step)
{
	if (is_live)
		require(handover_tell(channel, step));
}

static void restore(struct transfer *transfer, section_list sections)
{
	require(transfer_restore(transfer, sections, &report_to_log));
}

bool successor_begin(void)
{
	struct transfer transfer;
	int err;

	is_live = getenv(SUCCESSOR_VARIABLE);
	if (is_live) {
		unsetenv(SUCCESSOR_VARIABLE);
		fcntl(HANDOVER_CHANNEL_FD, F_SETFD, FD_CLOEXEC);
		log_set_level(LOG_WARNING);
	}
	channel = is_live ? HANDOVER_CHANNEL_FD : restart_take_socket();
	if (channel < 0)
		return false;
	err = transfer_receive(channel, &transfer, &report_to_log);
	if (err == -ENODATA && !is_live) {
		channel = -1;
		return false;
	}
	require(err);
	restore(&transfer, startup_sections);
	transfer_fini(&transfer);
	if (is_live) {
		listeners_expect_predecessor();
		require(keeper_inherit());
	}
	return is_live;
}

void successor_prepare(void)
{
	struct transfer transfer;
	const char *obstacle;

	if (channel < 0)
		return;
	tell(HANDOVER_STARTED);
	require(transfer_receive(channel, &transfer, &report_to_log));
	restore(&transfer, advance_sections);
	transfer_fini(&transfer);
	obstacle = rpc_freeze_at_start(FREEZE_MS);
	if (obstacle) {
		log_error("the new server cannot come to rest: %s", obstacle);
		successor_give_up();
	}
}

void successor_take_over(void)
{
	struct transfer transfer;

	if (channel < 0)
		return;
	tell(HANDOVER_PREPARED);
	require(transfer_receive(channel, &transfer, &report_to_log));
	peer_quota_waive(true);
	restore(&transfer, state_sections);
	peer_quota_waive(false);
	tell(HANDOVER_RESTORED);
	if (is_live) {
		require(handover_await(channel, HANDOVER_COMMIT));
		dup2(HANDOVER_LOG_FD, STDERR_FILENO);
		close(HANDOVER_LOG_FD);
		keeper_follow_me();
	}
	for (section_list section = state_sections; *section; section++) {
		if ((*section)->resume)
			(*section)->resume();
	}
	rpc_thaw();
	live_settings_note_lease();
	transfer_fini(&transfer);
	log_set_level(MAX(log_level(), LOG_INFO));
	log_info("rnfsd " RNFSD_VERSION " has taken over, with every client's state");
}

static void on_channel(evutil_socket_t fd, short events, void *unused)
{
	bool present = handover_await(channel, HANDOVER_PORTS_FREE) == 0;

	listeners_open_deferred();
	if (present && handover_tell(channel, HANDOVER_SERVING) == 0 &&
	    event_base_once(rpc_service_base(), channel, EV_READ, on_channel, NULL, NULL) == 0)
		return;
	close(channel);
	when_alone();
}

void successor_finish(void (*fn)(void))
{
	inherit_close_untaken();
	when_alone = fn;
	if (!is_live)
		fn();
	else if (event_base_once(rpc_service_base(), channel, EV_READ, on_channel, NULL, NULL))
		on_channel(channel, EV_READ, NULL);
}
