/* The peers, which the scripts beside this file start on ports of their own. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

enum {
	KERNEL_PORT = 3049,
	GANESHA_PORT = 4049,
};

static struct target peer_at(uint16_t port, const char *path)
{
	return (struct target){
		.nfs = { .address = "127.0.0.1", .port = port },
		.mount_port = port - 1,
		.path = path,
	};
}

struct target ganesha_start(const char *scratch, const char *path, bool cached, const char *keytab)
{
	struct text log = text("%s/ganesha.log", scratch);
	struct target ganesha = peer_at(GANESHA_PORT, path);

	local_write(log.s, slice_from_string(""), 0644);
	ganesha.pid = local_start((const char *[]){ "tests/bench/ganesha-server", scratch, path,
						    cached ? "cached" : "coherent", keytab, NULL });
	for (int64_t deadline = clock_ms() + PATIENCE_MS;
	     !local_mentions(log.s, "SERVER INITIALIZED");) {
		expect(clock_ms() < deadline && !waitpid(ganesha.pid, NULL, WNOHANG),
		       "Ganesha did not start; see %s", log.s);
		sleep_ms(50);
	}
	return ganesha;
}

void ganesha_stop(const struct target *ganesha)
{
	must(kill(ganesha->pid, SIGKILL));
	must(waitpid(ganesha->pid, NULL, 0));
}

struct target kernel_start(const char *path, const char *options)
{
	local_run((const char *[]){ "tests/bench/kernel-server", "start", path, options, NULL });
	return peer_at(KERNEL_PORT, path);
}

void kernel_stop(void)
{
	local_run((const char *[]){ "tests/bench/kernel-server", "stop", NULL });
}
