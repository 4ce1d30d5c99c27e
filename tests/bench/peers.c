/* The peers, on ports of their own so that they can run beside rnfsd. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/bench/bench.h"
#include "tests/client/local.h"

enum {
	PEER_NFS_PORT = 3049,
	PEER_MOUNT_PORT = 3048,
	RPCBIND_PORT = 111,
};

/* Ganesha does not start without it. */
static void start_rpcbind(void)
{
	const struct client_options options = { .address = "127.0.0.1", .port = RPCBIND_PORT };
	struct client *probe = client_try_open(&options);

	if (probe) {
		client_close(probe);
		return;
	}
	mkdir("/run/rpcbind", 0755);
	local_run((const char *[]){ "rpcbind", NULL });
}

static struct text configuration(const char *scratch, const char *path, bool cached,
				 const char *keytab)
{
	return text(
		"NFS_CORE_PARAM { Bind_addr = 127.0.0.1; NFS_Port = %d; MNT_Port = %d;\n"
		"  Protocols = 3, 4; Enable_NLM = false; Enable_RQUOTA = false; }\n"
		"NFSV4 { Graceless = true; RecoveryRoot = \"%s\"; Only_Numeric_Owners = true; }\n"
		"NFS_KRB5 { Active_krb5 = %s; KeytabPath = \"%s\";\n"
		"  PrincipalName = \"nfs@localhost\"; CCacheDir = \"%s\"; }\n"
		"EXPORT { Export_Id = 1; Path = \"%s\"; Pseudo = \"%s\"; Access_Type = RW;\n"
		"  Squash = None; SecType = %s; %s FSAL { Name = VFS; } }\n"
		"MDCACHE { %s }\n",
		PEER_NFS_PORT, PEER_MOUNT_PORT, scratch, keytab ? "true" : "false",
		keytab ?: "/dev/null", scratch, path, path, keytab ? "krb5, krb5i, krb5p" : "sys",
		cached ? "" : "Attr_Expiration_Time = 0;", cached ? "" : "Dir_Chunk = 0;");
}

struct target ganesha_start(const char *scratch, const char *path, bool cached, const char *keytab)
{
	struct text config = text("%s/ganesha.conf", scratch),
		    log = text("%s/ganesha.log", scratch);
	struct text pid_file = text("%s/ganesha.pid", scratch);
	struct target ganesha = {
		.nfs = { .address = "127.0.0.1", .port = PEER_NFS_PORT },
		.mount_port = PEER_MOUNT_PORT,
		.path = path,
	};

	start_rpcbind();
	local_write(config.s, slice_from_string(configuration(scratch, path, cached, keytab).s),
		    0644);
	local_write(log.s, slice_from_string(""), 0644);
	ganesha.pid = local_start((const char *[]){ "ganesha.nfsd", "-F", "-f", config.s, "-L",
						    log.s, "-p", pid_file.s, NULL });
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
	return (struct target){
		.nfs = { .address = "127.0.0.1", .port = PEER_NFS_PORT },
		.mount_port = PEER_MOUNT_PORT,
		.path = path,
	};
}

void kernel_stop(void)
{
	local_run((const char *[]){ "tests/bench/kernel-server", "stop", NULL });
}
