#include "tests/upgrade/rig.h"

#include <sys/wait.h>

void assert_no_grace(void)
{
	assert_int_equal(server_stat(server, "grace_seconds"), 0);
	assert_false(server_logged(server, "reclaim"));
}

bool is_unlocked(const char *path)
{
	int fd = must(open(path, O_RDONLY | O_CLOEXEC));
	struct flock lock = { .l_type = F_WRLCK };

	must(fcntl(fd, F_OFD_GETLK, &lock));
	close(fd);
	return lock.l_type == F_UNLCK;
}

struct v4_file *locked_file(uint32_t minor, const char *name)
{
	struct v4_file *file = open4(log_in(minor), name);

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

pid_t serving_pid(void)
{
	json_t *status = server_command(server, "status");
	pid_t pid = (pid_t)json_integer_value(json_object_get(status, "pid"));

	json_decref(status);
	return pid;
}

/* A zombie counts once all of its threads have gone, and with them its descriptors. */
bool has_ended(pid_t pid)
{
	FILE *file = fopen(text("/proc/%d/status", pid).s, "re");
	char status[4096] = "";

	if (!file)
		return true;
	status[fread(status, 1, sizeof(status) - 1, file)] = '\0';
	fclose(file);
	return !status[0] || (strstr(status, "(zombie)") && strstr(status, "Threads:\t1\n"));
}

void await_end(pid_t pid)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !has_ended(pid); sleep_ms(2))
		expect(clock_ms() < deadline, "process %d does not end", pid);
}

void run_from_copy(void)
{
	static char *build;
	struct text copy = server_path(server, "bin");

	if (!build) {
		build = server->build;
		server->build = strdup(copy.s);
		local_mkdir(copy.s, 0755);
	}
	server_stop(server);
	local_run((const char *[]){ "cp", "--remove-destination", text("%s/rnfsd", build).s,
				    text("%s/rnfsctl", build).s, copy.s, NULL });
	start_again();
}

bool try_upgrade(void)
{
	int status;

	must(waitpid(server_start_command(server, "upgrade", "answer"), &status, 0));
	return status == 0;
}
