/*
 * Start-up and shutdown.
 *
 * Once serving, the main thread only runs the service event base, which holds everyone's timers.
 * It never blocks, and never changes credentials, so the threads that it starts have the daemon's.
 */
#include <event2/event.h>
#include <event2/thread.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/service/audit_setting.h"
#include "daemon/service/certificates.h"
#include "daemon/service/check.h"
#include "daemon/service/listeners.h"
#include "daemon/service/metrics.h"
#include "daemon/service/mount_hint.h"
#include "daemon/service/rpcbind.h"
#include "daemon/service/service.h"
#include "daemon/service/statuses.h"
#include "daemon/service/trouble.h"
#include "daemon/upgrade/handover.h"
#include "daemon/upgrade/keeper.h"
#include "daemon/upgrade/restart.h"
#include "daemon/upgrade/successor.h"
#include "nfs/audit/log.h"
#include "nfs/exports/probe.h"
#include "nfs/fs/cred.h"
#include "rpc/util/log.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

static struct event_base *base;

/* An identity that is already there is checked, and kept. */
static int init(void)
{
	if (nfs_open_state(service_settings.state_dir))
		return EXIT_FAILURE;
	log_info("%s is ready for use", service_settings.state_dir);
	return EXIT_SUCCESS;
}

static int answer_offline(void)
{
	nfs_settings = service_settings.nfs;
	nfs_settings.state_dir = service_settings.state_dir;
	path_probe_hurry();
	control_answer_offline();
	return EXIT_SUCCESS;
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static void on_signal(evutil_socket_t fd, short what, void *unused)
{
	struct signalfd_siginfo info;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGHUP)
			service_reload_soon();
		else if (!restart_save_soon())
			event_base_loopbreak(base);
	}
}

static void on_watchdog(evutil_socket_t fd, short what, void *unused)
{
	sd_notify(0, "WATCHDOG=1");
}

static int start_watchdog(void)
{
	uint64_t timeout_us;

	if (sd_watchdog_enabled(0, &timeout_us) <= 0)
		return 0;
	return rpc_timer_every(MAX(timeout_us / 1000 / 2, 1), on_watchdog, NULL);
}

/* Signals stay blocked in every thread, so that none interrupts a client's system call. */
static bool open_base(void)
{
	struct event *event;
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

	if (fd < 0 || evthread_use_pthreads())
		return false;
	base = event_base_new();
	event = base ? event_new(base, fd, EV_READ | EV_PERSIST, on_signal, NULL) : NULL;
	return event && event_add(event, NULL) == 0;
}

static bool start_core(void)
{
	struct rpc_settings rpc = service_settings.rpc;
	struct nfs_settings nfs = service_settings.nfs;
	int err;

	rpc.memory_budget = MIN(service_settings.memory_budget_mib, SIZE_MAX / MiB) * MiB;
	nfs.state_dir = service_settings.state_dir;

	err = open_base() ? 0 : -errno;
	err = err ?: rpc_start(&rpc, base) ?: exports_match_init() ?: tls_start() ?: start_watchdog();
	err = err ?: error_counts_start() ?: trouble_start(service_settings.slow_call_ms);
	if (err)
		log_error("cannot start: %s", strerror(-err));
	return !err && nfs_start(&nfs) == 0;
}

static void confine_exports(void)
{
	if (cred_can_switch())
		return;
	log_info("cannot act as other users: all files are used as uid %u, gid %u", geteuid(),
		 getegid());
	exports_confine(geteuid(), getegid());
}

/* An upgrade is like a reload, in that a refused line must not take an export out of service. */
static bool start_serving(bool upgrading)
{
	bool local = service_command_line.directory && !*service_command_line.allow;
	struct exports_table *table;

	confine_exports();
	table = service_read_exports(false, &report_to_log);
	if (!table || (upgrading && table->refused) || !certificates_start(&report_to_log) ||
	    !start_core()) {
		exports_free(table);
		return false;
	}
	exports_report_closed(table, &report_to_log);
	audit_setting_start();
	if (!service_publish(table, &report_to_log))
		return false;
	successor_prepare();
	return listeners_open(&service_settings, local) && metrics_start(&service_settings);
}

static void announce(void)
{
	rpcbind_start();
	nfs_announce();
}

static int serve(void)
{
	bool upgrading;

	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	upgrading = successor_begin();
	if (!start_serving(upgrading)) {
		successor_give_up();
		return EXIT_FAILURE;
	}
	successor_take_over();
	control_start(service_settings.control_socket);
	successor_finish(announce);
	if (service_command_line.directory && !upgrading)
		mount_hint_for_directory();

	/* Scripts wait for this line, whatever the level. */
	log_info("ready: %s", service_status().summary);
	log_set_level(service_settings.log_level);
	sd_notify(0, "READY=1");
	event_base_dispatch(base);

	log_info("stopping");
	sd_notify(0, "STOPPING=1");
	control_stop();
	rpcbind_stop();
	listeners_close();
	rpc_stop();
	audit_log_stop();
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	sigset_t hangup;

	/* A closed connection, a file size limit or an early reload must not end the server. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &hangup, NULL);

	keeper_run_if_chosen();
	/* Other threads may be using the library at exit. Only its first call can say so. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	handover_init(argv);
	xprt_rdma_init();
	tables_start();
	command_line_parse(argc, argv, &service_command_line);
	/* The caller of rnfsctl wants to hear of no remark on the settings, but only of faults. */
	if (service_command_line.offline)
		log_set_level(LOG_ERR);
	if (!settings_load(&service_settings, &service_command_line, &report_to_log))
		return EXIT_FAILURE;
	log_set_level(MAX(service_settings.log_level, LOG_INFO));
	if (service_command_line.init)
		return init();
	if (service_command_line.offline)
		return answer_offline();
	if (service_command_line.check)
		return service_check() ? EXIT_SUCCESS : EXIT_FAILURE;
	return serve();
}
