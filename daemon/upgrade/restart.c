#include "daemon/upgrade/restart.h"

#include <fcntl.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/service/rpcbind.h"
#include "daemon/service/service.h"
#include "daemon/upgrade/handover.h"
#include "daemon/upgrade/sections.h"
#include "nfs/snapshot.h"
#include "rpc/sched/freeze.h"
#include "rpc/util/log.h"

#define STORE_NAME "snapshot"

enum {
	STORE_TIMEOUT_US = 5000000
};

/* Nobody reads until the next start, so a socket that fills up is a failure. */
static bool save_into(int socket)
{
	const struct reporter *to = &report_to_log;
	const char *obstacle;
	int64_t frozen_at;

	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX / 2 }, sizeof(int));
	return fcntl(socket, F_SETFL, O_NONBLOCK) == 0 &&
	       transfer_send(socket, startup_sections, &obstacle, to) == 0 &&
	       transfer_send(socket, restart_advance_sections, &obstacle, to) == 0 &&
	       handover_send_state(socket, &frozen_at, to) == 0;
}

static void *save_and_exit(void *unused)
{
	int ends[2];

	service_begin_change();
	if (nfs_can_hand_over(&report_to_nobody) &&
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
	    save_into(ends[0])) {
		log_info("stopping; a restart will carry on from here");
		sd_pid_notify_with_fds(0, 0, "FDSTORE=1\nFDPOLL=0\nFDNAME=" STORE_NAME, &ends[1],
				       1);
		sd_notify(0, "STOPPING=1");
		rpcbind_stop();
		sd_notify_barrier(0, STORE_TIMEOUT_US);
		_exit(EXIT_SUCCESS);
	}
	event_base_loopbreak(rpc_service_base());
	return NULL;
}

bool restart_save_soon(void)
{
	static bool begun;

	if (!begun)
		begun = handover_is_supervised() && thread_spawn(save_and_exit, NULL) == 0;
	return begun;
}

int restart_take_socket(void)
{
	char **names = NULL;
	int count = sd_listen_fds_with_names(0, &names), socket = -1;

	for (int i = 0; i < count; i++) {
		if (strcmp(names[i], STORE_NAME) == 0)
			socket = SD_LISTEN_FDS_START + i;
		free(names[i]);
	}
	free(names);
	if (socket >= 0) {
		sd_notify(0, "FDSTOREREMOVE=1\nFDNAME=" STORE_NAME);
		fcntl(socket, F_SETFL, O_NONBLOCK);
	}
	return socket;
}

/* The descriptors that were taken out of the socket close themselves. */
void restart_without(int socket)
{
	int count = sd_listen_fds(0);
	char byte;

	log_warn("discarding what the last run left; clients will reclaim their state");
	shutdown(socket, SHUT_RD);
	while (recv(socket, &byte, sizeof(byte), 0) > 0)
		continue;
	for (int i = 0; i < count; i++)
		fcntl(SD_LISTEN_FDS_START + i, F_SETFD, 0);
	execv(handover_program(), handover_arguments());
	log_error("cannot start %s again: %m", handover_program());
	_exit(EXIT_FAILURE);
}
