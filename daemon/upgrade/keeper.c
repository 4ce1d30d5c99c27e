#include "daemon/upgrade/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/upgrade/handover.h"
#include "rpc/util/inherit.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

#define KEEPER_VARIABLE "RNFSD_KEEPER" /* the keeper's end of the link */
#define LINK_NAME	"keeper"

enum {
	SIGNALLED = 128 /* added to a signal's number in an exit status, as shells do */
};

static int keepers_end = -1, servers_end = -1;

static pid_t latest_server(int link, pid_t known)
{
	for (pid_t pid; recv(link, &pid, sizeof(pid), MSG_DONTWAIT) == sizeof(pid);)
		known = pid;
	return known;
}

/* A server names itself before its predecessor exits, so the link is read after each wait. */
static _Noreturn void keep(int link)
{
	static const int wanted[] = { SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGABRT };
	pid_t server = 0, ended;
	sigset_t signals;
	int status;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		sigaddset(&signals, wanted[i]);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	for (int number = SIGCHLD;; number = sigwaitinfo(&signals, NULL)) {
		server = latest_server(link, server);
		if (number > 0 && number != SIGCHLD && server > 0)
			kill(server, number);
		while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
			server = latest_server(link, server);
			if (ended == server)
				_exit(WIFEXITED(status) ? WEXITSTATUS(status)
							: SIGNALLED + WTERMSIG(status));
		}
		if (ended < 0)
			_exit(EXIT_FAILURE);
	}
}

void keeper_run_if_chosen(void)
{
	const char *link = getenv(KEEPER_VARIABLE);

	if (!link)
		return;
	prctl(PR_SET_NAME, program_invocation_short_name);
	keep((int)strtol(link, NULL, 10));
}

/* Later servers become its children as their parents exit. */
int keeper_prepare(void)
{
	int ends[2];

	if (servers_end >= 0)
		return 0;
	if (prctl(PR_SET_CHILD_SUBREAPER, 1) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	if (!inherit_leave(LINK_NAME, ends[1])) {
		close(ends[0]);
		close(ends[1]);
		return -ENOMEM;
	}
	keepers_end = ends[0];
	servers_end = ends[1];
	return 0;
}

/* Running the program anew is what gives up the threads, the memory and the descriptors. */
void keeper_become_or_exit(void)
{
	char variable[sizeof(KEEPER_VARIABLE "=2147483647")], **environment;

	if (keepers_end < 0)
		_exit(EXIT_SUCCESS);
	snprintf(variable, sizeof(variable), KEEPER_VARIABLE "=%d", keepers_end);
	environment = handover_environment(variable);
	if (environment && fcntl(keepers_end, F_SETFD, 0) == 0)
		execve("/proc/self/exe", handover_arguments(), environment);
	log_error("cannot stay to follow the new server, which will therefore stop: %m");
	_exit(EXIT_FAILURE);
}

int keeper_inherit(void)
{
	servers_end = inherit_take(LINK_NAME);
	return inherit_leave(LINK_NAME, servers_end) ? 0 : -ENOMEM;
}

static void on_keeper_gone(evutil_socket_t fd, short events, void *unused)
{
	log_error("the process that was started as the server has been killed, so this one ends");
	_exit(EXIT_FAILURE);
}

void keeper_follow_me(void)
{
	pid_t pid = getpid();

	send(servers_end, &pid, sizeof(pid), MSG_NOSIGNAL);
	event_base_once(rpc_service_base(), servers_end, EV_READ, on_keeper_gone, NULL, NULL);
}
