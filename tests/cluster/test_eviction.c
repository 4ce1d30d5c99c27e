/*
 * A server that CephFS has evicted vouches for nothing. The file system here only says that it is
 * CephFS, and an eviction is what one looks like to the server: its locks are gone.
 *
 * Run: cell check host plain
 */
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "tests/harness/harness.h"

enum {
	MAX_DESCRIPTORS = 1024
};

static void evict(void)
{
	int process = must(pidfd_open(server->pid, 0));

	for (int number = 0; number < MAX_DESCRIPTORS; number++) {
		int fd = pidfd_getfd(process, number, 0);

		if (fd < 0)
			continue;
		fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
		close(fd);
	}
	close(process);
}

static void await_exit(void)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	int status;

	while (must(waitpid(server->pid, &status, WNOHANG)) == 0) {
		expect(clock_ms() < deadline, "the daemon goes on");
		sleep_ms(20);
	}
	server->pid = 0;
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE);
	assert_true(server_logged(server, "CephFS has evicted"));
}

static void a_commit_after_an_eviction_is_not_answered(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	struct call *commit = v3_start(call_new(client), V3_COMMIT, &file->fh, NULL);

	assert_ok(v3_write(client, &file->fh, 0, TEXT, WRITE_FILE_SYNC, NULL));
	assert_ok(v3_write(client, &file->fh, 0, TEXT, WRITE_UNSTABLE, NULL));
	put_u64(commit, 0);
	put_u32(commit, 0);

	/* The call is on its way before the next periodic check can be. */
	must(kill(server->pid, SIGSTOP));
	evict();
	call_send(commit);
	must(kill(server->pid, SIGCONT));
	assert_int_not_equal(call_wait(commit, PATIENCE_MS), RPC_SUCCESS);
	await_exit();
	start_again();
}

static void a_lock_that_an_eviction_has_dropped_is_reclaimed(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	struct session *session = file->session;

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	evict();
	await_exit();
	start_again();
	client_reconnect(session->client);
	assert_ok(v4_try_login(session, session->client, 1, text("%s", session->owner).s));
	file->reclaim = true;
	assert_ok(v4_open(session, &file->fh, NULL, file));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static void a_pause_or_an_upgrade_is_no_eviction(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	struct text path = server_path(server, "export");

	json_decref(server_command(server, text("pause %s", path.s).s));
	json_decref(server_command(server, text("resume %s", path.s).s));
	assert_ok(v3_write(client, &file->fh, 0, TEXT, WRITE_FILE_SYNC, NULL));
	server_upgrade(server);
	assert_ok(v3_write(client, &file->fh, 0, TEXT, WRITE_FILE_SYNC, NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_commit_after_an_eviction_is_not_answered, .fresh = true),
	WIRE_TEST(a_lock_that_an_eviction_has_dropped_is_reclaimed, .fresh = true),
	WIRE_TEST(a_pause_or_an_upgrade_is_no_eviction, .fresh = true),
};

int main(int argc, char **argv)
{
	char library[PATH_MAX];

	expect(realpath(text("%s/tests/cluster/ceph.so", getenv("BUILD") ?: "build").s, library),
	       "ceph.so has not been built");
	must(setenv("LD_PRELOAD", library, true));
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
