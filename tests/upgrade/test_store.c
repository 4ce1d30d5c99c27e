/*
 * Restarts through systemd's descriptor store. This program plays systemd, so that it can spoil a
 * snapshot on the way; tests/daemon/full_systemd.sh has the real one.
 *
 * Run: cell full host asan
 */
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/upgrade/rig.h"
#include "tests/wire/delegated.h"

#define NOTIFY_PATH "/run/notify"

enum {
	FIRST_PASSED_FD = 3,
	MOST_FDS = 253,
	SNAPSHOTS = 3,
	VERSION_AT = 11, /* in the header */
	BOOT_ID_AT = 12,
	SOME_NAME_AT = 6, /* in the file */
};

struct message {
	char bytes[256];
	size_t len, nfds;
	int fds[MOST_FDS];
};

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(MOST_FDS * sizeof(int))];
};

static int notices = -1;

static bool receive(int socket, struct message *message)
{
	union rights rights;
	struct iovec iov = { message->bytes, sizeof(message->bytes) - 1 };
	struct msghdr header = { NULL, 0, &iov, 1, &rights, sizeof(rights), 0 };

	message->len = must(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
	message->bytes[message->len] = '\0';
	message->nfds =
		header.msg_controllen ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
	memcpy(message->fds, CMSG_DATA(&rights.header), message->nfds * sizeof(int));
	return message->len > 0;
}

static void pass_on(int socket, struct message *message)
{
	size_t size = message->nfds * sizeof(int);
	union rights rights = { .header = { CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec iov = { message->bytes, message->len };

	memcpy(CMSG_DATA(&rights.header), message->fds, size);
	must(sendmsg(socket, &(struct msghdr){ NULL, 0, &iov, 1, &rights, CMSG_SPACE(size), 0 },
		     0));
	for (size_t i = 0; i < message->nfds; i++)
		close(message->fds[i]);
}

static _Noreturn void run_daemon(int log, int stored)
{
	struct text pid = text("%d", getpid());

	dup2(log, STDERR_FILENO);
	setenv("NOTIFY_SOCKET", NOTIFY_PATH, true);
	setenv("SYSTEMD_EXEC_PID", pid.s, true);
	if (stored >= 0) {
		fcntl(dup2(stored, FIRST_PASSED_FD), F_SETFD, 0);
		setenv("LISTEN_PID", pid.s, true);
		setenv("LISTEN_FDS", "1", true);
		setenv("LISTEN_FDNAMES", "snapshot", true);
	}
	close_range(FIRST_PASSED_FD + (stored >= 0), ~0U, 0);
	execl(text("%s/rnfsd", server->build).s, "rnfsd", "--config",
	      server_path(server, "rnfsd.conf").s, "--state-dir", server_path(server, "state").s,
	      "--exports", server_path(server, "exports").s, NULL);
	_exit(EXIT_FAILURE);
}

static void start(int stored)
{
	int log = must(open(server_path(server, "log").s, O_WRONLY | O_TRUNC | O_CLOEXEC));
	struct message message;

	server->pid = must(fork());
	if (server->pid == 0)
		run_daemon(log, stored);
	close(log);
	while (receive(notices, &message) && !strstr(message.bytes, "READY=1"))
		continue;
}

/* Returns what the daemon has stored. */
static int stop(void)
{
	struct message message;
	int stored = -1, status;

	must(kill(server->pid, SIGTERM));
	while (receive(notices, &message) && !strstr(message.bytes, "BARRIER=1")) {
		if (strstr(message.bytes, "FDSTORE=1"))
			stored = message.fds[0];
	}
	close(message.fds[0]);
	must(waitpid(server->pid, &status, 0));
	server->pid = 0;
	assert_int_equal(status, 0);
	return stored;
}

static struct v4_file *start_with_a_lock(void)
{
	const struct sockaddr_un addr = { AF_UNIX, NOTIFY_PATH };
	const struct timeval patience = { .tv_sec = PATIENCE_MS / 1000 };

	close(notices);
	unlink(NOTIFY_PATH);
	notices = must(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	must(setsockopt(notices, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)));
	must(bind(notices, (const struct sockaddr *)&addr, sizeof(addr)));
	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	start(-1);
	return locked_file(1, "file");
}

static void assert_recovering(struct v4_file *file)
{
	assert_true(server_stat(server, "grace_seconds") > 0);
	assert_true(is_unlocked("file"));
	client_reconnect(file->session->client);
	assert_int_equal(v4_renew(file->session), ST_BADSESSION);
}

static void a_snapshot_is_used_once(void)
{
	struct v4_file *file = start_with_a_lock();
	struct delegation *delegated = hold(log_in(2), "delegated", SHARE_BOTH);
	int stored;

	server_upgrade(server);
	stored = stop();
	assert_false(is_unlocked("file"));
	start(stored);
	assert_no_grace();
	assert_false(is_unlocked("file"));
	assert_ok(v4_write(file, 0, TEXT));
	assert_not_called_back(delegated);
	server_kill(server);
	start(stored);
	close(stored);
	assert_recovering(file);
	server_kill(server);
}

enum damage {
	FLIPPED_BYTE,
	OTHER_BOOT,
	LATER_FORMAT,
	CUT_SHORT,
	OTHER_IDENTITY,
	DAMAGES,
};

/* Spoils only the last snapshot, so that the daemon has already begun to use the others. */
static int spoil(int stored, enum damage damage)
{
	struct message message;
	int ends[2], headers = 0;

	must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	while (receive(stored, &message)) {
		bool last = message.len > 1 && ++headers == SNAPSHOTS;

		if (last && damage == FLIPPED_BYTE)
			must(pwrite(message.fds[0], "?", 1, SOME_NAME_AT));
		if (last && (damage == OTHER_BOOT || damage == LATER_FORMAT))
			message.bytes[damage == OTHER_BOOT ? BOOT_ID_AT : VERSION_AT]++;
		pass_on(ends[0], &message);
		if (last && damage == CUT_SHORT)
			break;
	}
	if (damage == OTHER_IDENTITY)
		must(unlink(server_path(server, "state/identity").s));
	close(stored);
	close(ends[0]);
	return ends[1];
}

static void a_spoilt_snapshot_is_discarded_whole(void)
{
	for (enum damage damage = 0; damage < DAMAGES; damage++) {
		struct v4_file *file = start_with_a_lock();
		int stored = spoil(stop(), damage);

		start(stored);
		close(stored);
		assert_true(server_logged(server, "discarding what the last run left"));
		assert_recovering(file);
		server_kill(server);
		server_start(server);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_snapshot_is_used_once, .fresh = true),
	WIRE_TEST(a_spoilt_snapshot_is_discarded_whole, .fresh = true),
};

WIRE_MAIN(tests)
