/*
 * Start-up and shutdown.
 *
 * Once serving, the main thread only runs the service event base, which holds everyone's timers.
 * It never blocks, and never changes credentials, so the threads that it starts have the daemon's.
 */
#include <event2/event.h>
#include <event2/thread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/service/listeners.h"
#include "daemon/service/metrics.h"
#include "daemon/service/rpcbind.h"
#include "daemon/service/service.h"
#include "nfs/fs/cred.h"
#include "rpc/util/log.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"
#include "xprt/rdma/addresses.h"

static struct event_base *base;

static int check(void)
{
	struct exports_table *table = service_read_exports(true, &report_to_log);
	bool good = table && !table->refused && !table->warnings;

	if (table) {
		exports_report_closed(table, &report_to_log);
		exports_print(table, stdout);
	}
	exports_free(table);
	if (fflush(stdout) || ferror(stdout)) {
		log_error("cannot print the table: %m");
		good = false;
	}
	return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* An identity that is already there is checked, and kept. */
static int init(void)
{
	if (nfs_open_state(service_settings.state_dir))
		return EXIT_FAILURE;
	log_info("%s is ready for use", service_settings.state_dir);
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
		else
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
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);

	err = open_base() ? 0 : -errno;
	err = err ?: rpc_start(&rpc, base) ?: exports_match_init() ?: start_watchdog();
	if (err)
		log_error("cannot start: %s", strerror(-err));
	return !err && nfs_start(&nfs) == 0;
}

static void print_shell_word(const char *word, FILE *out)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:";
	const char *quote = word[strspn(word, plain)] ? "'" : "";

	fputs(quote, out);
	for (; *word; word++)
		if (*word == '\'')
			fputs("'\\''", out);
		else
			fputc(*word, out);
	fputs(quote, out);
}

static struct addr_text host_to_call(const union net_addr *addr)
{
	struct addr_text host = addr_host(addr);
	bool ipv6 = addr->sa.sa_family == AF_INET6;

	if (strcmp(host.text, ipv6 ? "::" : "0.0.0.0") == 0)
		snprintf(host.text, sizeof(host.text), "%s", ipv6 ? "::1" : "127.0.0.1");
	return host;
}

/* With both ports given, the command needs no rpcbind. NFS is called at @server. */
static void print_mount_command(const struct listener *listener, const union net_addr *server,
				const char *path)
{
	const struct settings *settings = &service_settings;
	bool ipv6 = listener->addr.sa.sa_family == AF_INET6;
	char source[2 * PATH_MAX];

	snprintf(source, sizeof(source), ipv6 ? "[%s]:%s" : "%s:%s", host_to_call(server).text,
		 path);
	flockfile(stderr);
	fprintf(stderr, "    mount -t nfs -o %sproto=%s%s,port=%u",
		settings->nfs.v3 ? "vers=3," : "", xprt_kind_name(listener->kind), ipv6 ? "6" : "",
		addr_port(&listener->addr));
	if (settings->nfs.v3 && listener->kind == XPRT_RDMA)
		fprintf(stderr, ",mountproto=tcp%s,mounthost=%s", ipv6 ? "6" : "",
			host_to_call(&listener->addr).text);
	if (settings->nfs.v3)
		fprintf(stderr, ",mountport=%u,nolock", settings->mount_port);
	fputc(' ', stderr);
	print_shell_word(source, stderr);
	fputs(" /mnt\n", stderr);
	funlockfile(stderr);
}

/* A client must name an address that an RDMA device has, which loopback is not. */
static bool suggest_rdma_mount(const struct listener *listener, const char *path)
{
	union net_addr server = listener->addr;

	if (rdma_addr_is_wildcard(&server) &&
	    !xprt_rdma_device_address(server.sa.sa_family, &server))
		return false;
	print_mount_command(listener, &server, path);
	return true;
}

static void suggest_mounts(void)
{
	struct exports_table *table = service_exports();
	const struct listener *listener;

	log_info("only this machine is admitted, and %s; mount with:",
		 cred_can_switch() ? "its root acts as nobody" : "its root acts as you");
	print_mount_command(listener_at(0), &listener_at(0)->addr, table->exports[0].path);
	for (unsigned int i = 0; (listener = listener_at(i)); i++) {
		if (listener->kind == XPRT_RDMA &&
		    suggest_rdma_mount(listener, table->exports[0].path))
			break;
	}
	exports_free(table);
}

static void confine_exports(void)
{
	if (cred_can_switch())
		return;
	log_info("cannot act as other users: all files are used as uid %u, gid %u", geteuid(),
		 getegid());
	exports_confine(geteuid(), getegid());
}

static int serve(void)
{
	const char *directory = service_command_line.directory;
	struct exports_table *table;

	confine_exports();
	table = service_read_exports(false, &report_to_log);
	if (!table || !start_core()) {
		exports_free(table);
		return EXIT_FAILURE;
	}
	exports_report_closed(table, &report_to_log);
	if (!service_publish(table, &report_to_log) ||
	    !listeners_open(&service_settings, directory) || !metrics_start(&service_settings))
		return EXIT_FAILURE;
	rpcbind_start();
	nfs_announce();
	control_start(service_settings.control_socket);
	if (directory)
		suggest_mounts();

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

	xprt_rdma_init();
	tables_start();
	command_line_parse(argc, argv, &service_command_line);
	if (!settings_load(&service_settings, &service_command_line, &report_to_log))
		return EXIT_FAILURE;
	log_set_level(MAX(service_settings.log_level, LOG_INFO));
	if (service_command_line.init)
		return init();
	return service_command_line.check ? check() : serve();
}
