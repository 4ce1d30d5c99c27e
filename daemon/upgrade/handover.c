/* What the two ends of a hand-over share. */
#include "daemon/upgrade/handover.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "daemon/upgrade/sections.h"
#include "rpc/sched/freeze.h"

enum {
	/* Clients wait while calls drain, so the first tries are short, with service in between. */
	FIRST_DRAIN_MS = 50,
	LAST_DRAIN_MS = 3200,
	DRAIN_GROWTH = 4,
	SERVE_BETWEEN_US = 250000,
};

static char **arguments;
static bool supervised;

void handover_init(char **argv)
{
	const char *pid = getenv("SYSTEMD_EXEC_PID"), *successor = getenv(SUCCESSOR_VARIABLE);

	arguments = argv;
	if (successor)
		supervised = strcmp(successor, SUPERVISED) == 0;
	else
		supervised = getenv("NOTIFY_SOCKET") && pid && strtol(pid, NULL, 10) == getpid();
}

/* The path as it was given, so that a symbolic link may since lead to another release. */
const char *handover_program(void)
{
	return (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

char **handover_arguments(void)
{
	return arguments;
}

/* Without $WATCHDOG_PID, any process may answer systemd's watchdog. */
char **handover_environment(const char *addition)
{
	size_t count = 0;
	char **copy;

	while (environ[count])
		count++;
	copy = calloc(count + 2, sizeof(*copy));
	if (!copy)
		return NULL;
	count = 0;
	for (char **each = environ; *each; each++) {
		if (strncmp(*each, "WATCHDOG_PID=", strlen("WATCHDOG_PID=")) != 0)
			copy[count++] = *each;
	}
	copy[count] = (char *)addition;
	return copy;
}

bool handover_is_supervised(void)
{
	return supervised;
}

int handover_tell(int channel, enum handover_step step)
{
	char message = (char)step;

	if (send(channel, &message, sizeof(message), MSG_NOSIGNAL) == sizeof(message))
		return 0;
	return errno == EAGAIN ? -ETIMEDOUT : -EPIPE;
}

int handover_await(int channel, enum handover_step step)
{
	char message;
	ssize_t got = TEMP_FAILURE_RETRY(recv(channel, &message, sizeof(message), 0));

	if (got == sizeof(message) && message == (char)step)
		return 0;
	return got < 0 && errno == EAGAIN ? -ETIMEDOUT : -EPIPE;
}

int handover_send_state(int socket, int64_t *frozen_at, const struct reporter *reporter)
{
	const char *obstacle;

	for (int64_t drain_ms = FIRST_DRAIN_MS;; drain_ms *= DRAIN_GROWTH) {
		*frozen_at = clock_ns();
		obstacle = rpc_freeze(drain_ms);
		if (!obstacle) {
			int err = transfer_send(socket, state_sections, &obstacle, reporter);

			if (err)
				rpc_thaw();
			if (err != -EBUSY)
				return err;
		}
		if (drain_ms >= LAST_DRAIN_MS)
			break;
		usleep(SERVE_BETWEEN_US);
	}
	report(reporter, LOG_ERR, "cannot bring the server to rest: %s", obstacle);
	return -EBUSY;
}
