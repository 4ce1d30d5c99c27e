/* `rnfsctl upgrade`: the running server's side of a hand-over. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/control/control.h"
#include "daemon/service/listeners.h"
#include "daemon/service/service.h"
#include "daemon/upgrade/handover.h"
#include "daemon/upgrade/keeper.h"
#include "daemon/upgrade/sections.h"
#include "nfs/audit/log.h"
#include "nfs/snapshot.h"
#include "rpc/sched/freeze.h"
#include "rpc/util/log.h"

enum {
	START_TIMEOUT_S = 30,
	RESTORE_TIMEOUT_S = 10, /* Clients are waiting. */
	EXIT_WAIT_MS = 1000,
	LAST_COMMANDS_MS = 200,
	MAX_MESSAGES = 64 * KiB,
};

struct successor {
	pid_t pid;
	int channel;
	int messages; /* its standard error, until it takes over */
	int64_t frozen_at;
	const struct reporter *reporter;
};

static pid_t serving_pid; /* once this process has been succeeded */

static void set_timeout(int channel, int seconds)
{
	const struct timeval timeout = { .tv_sec = seconds };

	setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
}

/* Moves @fd, which may be -1, past the numbers that the successor's own descriptors will have. */
static int out_of_the_way(int fd)
{
	int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, HANDOVER_LOG_FD + 1);

	if (fd >= 0)
		close(fd);
	return moved;
}

static int spawn(struct successor *successor, int its_channel)
{
	char **environment =
		handover_environment(handover_is_supervised() ? SUCCESSOR_VARIABLE "=" SUPERVISED
							      : SUCCESSOR_VARIABLE "=1");
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none;
	int err;

	if (!environment)
		return -ENOMEM;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawn_file_actions_init(&files);
	err = posix_spawn_file_actions_adddup2(&files, its_channel, HANDOVER_CHANNEL_FD);
	err = err ?: posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, HANDOVER_LOG_FD);
	err = err ?: posix_spawn_file_actions_adddup2(&files, successor->messages, STDERR_FILENO);
	err = err
		      ?: posix_spawn(&successor->pid, handover_program(), &files, &attributes,
				     handover_arguments(), environment);
	posix_spawn_file_actions_destroy(&files);
	posix_spawnattr_destroy(&attributes);
	free(environment);
	return -err;
}

static int start(struct successor *successor)
{
	int ends[2], err = keeper_prepare();

	if (err)
		return err;
	signal(SIGCHLD, SIG_DFL);
	successor->messages = out_of_the_way(memfd_create("messages", MFD_CLOEXEC));
	if (successor->messages < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	successor->channel = ends[0];
	ends[1] = out_of_the_way(ends[1]);
	if (ends[1] < 0)
		return -errno;
	err = spawn(successor, ends[1]);
	close(ends[1]);
	return err;
}

/* Takes off what the log puts before a line: "<3>" or "rnfsd: error: ". */
static const char *without_prefix(const char *line)
{
	const char *const prefixes[] = { program_invocation_short_name, ": ",
					 "error: ", "warning: " };
	size_t name_len = strlen(prefixes[0]);

	if (line[0] == '<' && line[1] && line[2] == '>')
		return line + 3;
	if (strncmp(line, prefixes[0], name_len) != 0 || line[name_len] != ':')
		return line;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(line, prefixes[i], strlen(prefixes[i])) == 0)
			line += strlen(prefixes[i]);
	}
	return line;
}

static void pass_on_messages(const struct successor *successor, int level)
{
	char *text = calloc(1, MAX_MESSAGES + 1), *rest;

	if (text && pread(successor->messages, text, MAX_MESSAGES, 0) > 0) {
		for (char *line = strtok_r(text, "\n", &rest); line;
		     line = strtok_r(NULL, "\n", &rest))
			report(successor->reporter, level, "%s", without_prefix(line));
	}
	free(text);
}

/* One that is stuck in a disk may never end, and is left. */
static bool reap(pid_t pid, int *status)
{
	for (int64_t deadline = clock_ms() + EXIT_WAIT_MS; clock_ms() < deadline; usleep(1000)) {
		if (waitpid(pid, status, WNOHANG) != 0)
			return true;
	}
	return false;
}

static void dismiss(const struct successor *successor, int err)
{
	const char *program = handover_program();
	int status = 0;
	bool ended = (err == -EPIPE || err == -ECONNRESET) && reap(successor->pid, &status);

	if (!ended) {
		kill(successor->pid, SIGKILL);
		reap(successor->pid, &status);
	}
	pass_on_messages(successor, LOG_ERR);
	if (ended && WIFSIGNALED(status))
		report(successor->reporter, LOG_ERR, "%s was ended by a signal: %s", program,
		       strsignal(WTERMSIG(status)));
	else if (ended)
		report(successor->reporter, LOG_ERR, "%s exited with status %d", program,
		       WEXITSTATUS(status));
	else if (err == -ETIMEDOUT || err == -EPIPE)
		report(successor->reporter, LOG_ERR, "%s did not answer in time, while %s", program,
		       successor->frozen_at ? "restoring the state" : "starting");
}

/* Returns with the server frozen for good, or else serving. */
static int hand_over(struct successor *successor)
{
	const struct reporter *reporter = successor->reporter;
	int channel = successor->channel, err;
	const char *obstacle;

	set_timeout(channel, START_TIMEOUT_S);
	err = transfer_send(channel, startup_sections, &obstacle, reporter);
	err = err ?: handover_await(channel, HANDOVER_STARTED);
	err = err ?: transfer_send(channel, advance_sections, &obstacle, reporter);
	err = err ?: handover_await(channel, HANDOVER_PREPARED);
	set_timeout(channel, RESTORE_TIMEOUT_S);
	err = err ?: handover_send_state(channel, &successor->frozen_at, reporter);
	if (err)
		return err;
	err = handover_await(channel, HANDOVER_RESTORED) ?: handover_tell(channel, HANDOVER_COMMIT);
	if (err)
		rpc_thaw();
	return err;
}

/* Signals that have come since the main thread stopped were meant for the server. */
static void *leave(void *unused)
{
	static const int passed_on[] = { SIGHUP, SIGINT, SIGTERM };
	sigset_t pending;

	control_await_commands(LAST_COMMANDS_MS);
	sigpending(&pending);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++) {
		if (sigismember(&pending, passed_on[i]))
			kill(serving_pid, passed_on[i]);
	}
	keeper_become_or_exit();
}

static void retire(const struct successor *successor, struct command *command)
{
	json_int_t pause_ms = (clock_ns() - successor->frozen_at) / 1000000;

	/* The successor waits a whole interval before its first word to the watchdog. */
	sd_notify(0, "WATCHDOG=1");
	control_hand_over();
	listeners_hand_over();
	handover_tell(successor->channel, HANDOVER_PORTS_FREE);
	if (handover_await(successor->channel, HANDOVER_SERVING) == -EPIPE) {
		log_error("the new server ended as it took over");
		_exit(EXIT_FAILURE);
	}
	audit_log_stop();
	pass_on_messages(successor, LOG_WARNING);
	fprintf(command->text, "upgraded: process %d is serving; calls waited for %lld ms\n",
		successor->pid, pause_ms);
	json_object_update_new(command->result, json_pack("{sb si sI}", "upgraded", true, "pid",
							  successor->pid, "pause_ms", pause_ms));
	serving_pid = successor->pid;
	if (thread_spawn(leave, NULL))
		leave(NULL);
}

static bool upgrade(struct successor *successor)
{
	int err;

	if (!nfs_can_hand_over(successor->reporter))
		return false;
	log_info("upgrading to %s", handover_program());
	err = start(successor);
	if (err)
		return report(successor->reporter, LOG_ERR, "cannot start %s: %s",
			      handover_program(), strerror(-err));
	err = hand_over(successor);
	if (err)
		dismiss(successor, err);
	return !err;
}

/* The change never ends after a success, so that nothing else is changed in this process. */
bool command_upgrade(struct command *command)
{
	struct successor successor = { .channel = -1,
				       .messages = -1,
				       .reporter = &command->to_both };

	service_begin_change();
	if (upgrade(&successor)) {
		retire(&successor, command);
		return true;
	}
	if (successor.channel >= 0)
		close(successor.channel);
	if (successor.messages >= 0)
		close(successor.messages);
	service_end_change();
	json_object_set_new(command->result, "upgraded", json_false());
	return report(&command->to_both, LOG_ERR, "upgrade failed: process %d goes on serving",
		      getpid());
}
