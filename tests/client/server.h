/*
 * A fixture that runs the real daemon, $BUILD/rnfsd, on the standard ports, with its files in a
 * scratch directory under $TMPDIR or /var/tmp. Run the test under tests/lab/isolate.
 *
 * TRANSPORT (tcp, udp or rdma) picks the clients' transport, and FORCE_DEFER adds --force-defer.
 * DAEMON (user or container) takes power from it, and EXPORT_FS=overlay puts its files on one.
 * XPRTSEC (tls or mtls) gives it a certificate, and makes NFS clients over TCP use that mode.
 * A daemon that dies, exits with an error or prints a sanitizer's report fails the test and the
 * program, and its log is shown.
 */
#pragma once

#include <jansson.h>

#include "tests/client/confine.h"
#include "tests/client/nfs3.h"

enum {
	PORT_NFS = 2049,
	PORT_MOUNT = 20048,
	PORT_RDMA = 20049,
};

struct server {
	/* For the next start. */
	enum transport transport; /* RDMA listens only if this asks for it */
	unsigned int force_defer_ms;
	enum power power;
	bool without_handles;
	bool as_shipped; /* Otherwise write delegations are on, for the tests that ask for one. */
	bool directory_only; /* as "rnfsd DIR", with no exports file */

	char *certificates;   /* under XPRTSEC, from tests/lab/certificates; else NULL */
	const char *identity; /* under XPRTSEC=mtls, the clients' certificate */
	char *layers;	      /* of the overlay that is the directory, or NULL */
	bool squashed;	      /* DAEMON=user: every export is all_squash to DAEMON_USER */
	char *dir;	      /* holds the empty directory "export", mode 0777, at first */
	char *build;	      /* absolute */
	pid_t pid;	      /* 0 while it is down */
};

struct server *server_new(void);

/* Stops the daemon if it runs, and removes the scratch directory. */
void server_free(struct server *server);

/* The absolute form of a path in the scratch directory. */
struct text server_path(const struct server *server, const char *relative);

/* Writes the exports file. Each "$D" stands for the scratch directory. */
void server_set_exports(struct server *server, const char *exports);

/* Writes rnfsd.conf, adding a line that keeps the machine's nfs.conf out of it. */
void server_set_settings(struct server *server, const char *settings);

/* Returns once the daemon is ready. */
void server_start(struct server *server);

void server_stop(struct server *server); /* SIGTERM */
void server_kill(struct server *server); /* SIGKILL */
void server_restart(struct server *server);

/* Whether the daemon took the files as they now are. */
bool server_reload(struct server *server);

/* `rnfsctl upgrade`, which must succeed. Returns the new process; server->pid stays, as its keeper.
 */
pid_t server_upgrade(struct server *server);

/* Fails unless the daemon is running and no sanitizer has spoken. */
void server_check(struct server *server);

/* Whether the log of the latest start holds @phrase. */
bool server_logged(const struct server *server, const char *phrase);

/* Runs `rnfsctl --json` with these words, which must succeed. The caller frees the result. */
json_t *server_command(struct server *server, const char *command);

/* Starts the same, with all that it prints going to @output in the scratch directory. */
pid_t server_start_command(struct server *server, const char *command, const char *output);

/* A counter of `rnfsctl stats`, such as "deferred.tcp"; for a group, the sum of its members. */
uint64_t server_stat(struct server *server, const char *name);

/* Waits until the counter lies between @low and @high. */
void server_await_stat(struct server *server, const char *name, uint64_t low, uint64_t high);

/* How to reach NFS over server->transport: by loopback, or for RDMA by the guest's own address. */
struct client_options server_nfs_options(const struct server *server);

/* How the same client reaches MOUNT, which nobody calls over RDMA. */
struct client_options server_mount_options(struct client_options nfs);

struct client *server_connect(const struct server *server);

/* Mounts a path in the scratch directory, which must succeed. */
struct fh server_mount(const struct server *server, const char *relative);
