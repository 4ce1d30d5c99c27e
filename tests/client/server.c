#include "tests/client/server.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/client/local.h"

enum {
	RECHECK_MS = 10,
	LOG_SHOWN = 16 * 1024,
};

static const char *const sanitizer_phrases[] = { "Sanitizer", "runtime error:" };

bool server_logged(const struct server *server, const char *phrase)
{
	return local_mentions(server_path(server, "log").s, phrase);
}

static void exit_failing(void)
{
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

static _Noreturn void daemon_failed(const struct server *server, const char *how)
{
	struct buffer log = local_read(server_path(server, "log").s);
	char *rest = (char *)log.data + (log.len > LOG_SHOWN ? log.len - LOG_SHOWN : 0);

	for (char *line; (line = strsep(&rest, "\n"));)
		if (!strstr(line, "authenticated mount request") && !strstr(line, "listening on"))
			fprintf(stderr, "# %s\n", line);
	free(log.data);
	/* cmocka does not count a failure in a group's teardown. */
	atexit(exit_failing);
	give_up("the daemon %s", how);
}

static void check_log(const struct server *server)
{
	for (size_t i = 0; i < ARRAY_SIZE(sanitizer_phrases); i++)
		if (server_logged(server, sanitizer_phrases[i]))
			daemon_failed(server, "printed a sanitizer's report");
}

static bool reap(struct server *server, int *status)
{
	expect(server->pid, "the daemon is not running");
	if (!must(waitpid(server->pid, status, WNOHANG)))
		return false;
	server->pid = 0;
	return true;
}

void server_check(struct server *server)
{
	int status;

	if (reap(server, &status))
		daemon_failed(server, text("died with wait status %#x", status).s);
	check_log(server);
}

struct text server_path(const struct server *server, const char *relative)
{
	return text("%s/%s", server->dir, relative);
}

static void make_certificates(struct server *server, const char *xprtsec)
{
	server->certificates = strdup(server_path(server, "pki").s);
	server->identity = strcmp(xprtsec, "mtls") == 0 ? "alder" : NULL;
	local_run((const char *[]){ "tests/lab/certificates", server->certificates, NULL });
}

struct server *server_new(void)
{
	const char *xprtsec;
	struct server *server = must_allocate(sizeof(*server));

	server->transport = transport_named(getenv("TRANSPORT") ?: "tcp");
	server->force_defer_ms = strtoul(getenv("FORCE_DEFER") ?: "0", NULL, 10);
	server->build = realpath(getenv("BUILD") ?: "build", NULL);
	expect(server->build, "there is no build directory; set BUILD");
	server->power = power_named(getenv("DAEMON") ?: "root");
	server->squashed = server->power == POWER_USER;
	server->dir = local_scratch();
	if (strcmp(getenv("EXPORT_FS") ?: "", "overlay") == 0) {
		server->layers = server->dir;
		overlay_mount(server->layers);
		server->dir = strdup(text("%s/merged", server->layers).s);
	}
	xprtsec = getenv("XPRTSEC");
	if (xprtsec)
		make_certificates(server, xprtsec);
	local_mkdir(server_path(server, "export").s, 0777);
	server_set_exports(server, "$D/export *(rw,no_root_squash)\n");
	server_set_settings(server, "");
	return server;
}

void server_free(struct server *server)
{
	if (server->pid)
		server_stop(server);
	if (server->layers)
		must(umount2(server->dir, MNT_DETACH));
	local_remove_tree(server->layers ?: server->dir);
	free(server->certificates);
	free(server->layers);
	free(server->dir);
	free(server->build);
	free(server);
}

void server_set_exports(struct server *server, const char *exports)
{
	struct buffer file = { 0 };
	struct text squash = text(" -all_squash,anonuid=%d,anongid=%d", DAEMON_USER, DAEMON_USER);

	for (const char *mark, *rest; (mark = strstr(exports, "$D")); exports = rest) {
		buffer_append(&file, exports, mark - exports);
		buffer_append(&file, server->dir, strlen(server->dir));
		rest = mark + strlen("$D");
		if (server->squashed && (file.len == strlen(server->dir) || mark[-1] == '\n')) {
			size_t len = strcspn(rest, " \t\n");

			buffer_append(&file, rest, len);
			buffer_append(&file, squash.s, strlen(squash.s));
			rest += len;
		}
	}
	buffer_append(&file, exports, strlen(exports));
	local_write(server_path(server, "exports").s, slice_make(file.data, file.len), 0644);
	free(file.data);
}

void server_set_settings(struct server *server, const char *settings)
{
	struct text all = text("nfs_conf = \"\";\n%s\n", settings);
	const char *pki = server->certificates;

	if (!server->as_shipped && !strstr(settings, "write_delegations"))
		all = text("%swrite_delegations = true;\n", all.s);
	if (pki)
		all = text("%stls_certificate = \"%s/server.pem\"; tls_key = \"%s/server.key\";\n"
			   "tls_client_ca = \"%s/ca.pem\"; tls_crl = \"%s/ca.crl\";\n",
			   all.s, pki, pki, pki, pki);
	local_write(server_path(server, "rnfsd.conf").s, slice_from_string(all.s), 0644);
}

static bool confine(const struct server *server)
{
	if (server->power != POWER_ROOT && server->power != POWER_CONTAINER &&
	    server->power != POWER_FEW_IDS) {
		mkdir("/run/rnfsd", 0755);
		if (chown("/run/rnfsd", DAEMON_USER, DAEMON_USER) ||
		    chown(server->dir, DAEMON_USER, DAEMON_USER))
			return false;
	}
	return unsetenv("XDG_RUNTIME_DIR") == 0 &&
	       (!server->without_handles || confine_without_handles()) && confine_to(server->power);
}

/* Runs a program of the build, which will not outlive this thread, with its output in a file. */
static pid_t spawn(const struct server *server, const char *const argv[], const char *output)
{
	struct text program = text("%s/%s", server->build, argv[0]);
	int fd = must(open(server_path(server, output).s, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
			   0644));
	pid_t pid = must(fork());

	if (pid == 0) {
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		close_range(STDERR_FILENO + 1, ~0U, 0);
		/* Opened first: another user may have no way into the checkout. */
		fd = open(program.s, O_PATH | O_CLOEXEC);
		if (fd >= 0 && (strcmp(argv[0], "rnfsd") != 0 || confine(server))) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			execv(program.s, (char **)argv); /* An upgrade needs the path. */
			fexecve(fd, (char **)argv, environ);
		}
		perror(program.s);
		_exit(127);
	}
	close(fd);
	return pid;
}

void server_start(struct server *server)
{
	struct text config = server_path(server, "rnfsd.conf");
	struct text exports = server_path(server, "exports"), state = server_path(server, "state");
	struct text defer = text("%u", server->force_defer_ms);
	struct text directory = server_path(server, "export");
	const char *argv[12] = { "rnfsd", "--config", config.s, "--state-dir", state.s };
	int64_t deadline = clock_ms() + PATIENCE_MS;
	size_t argc = 5;

	expect(!server->pid, "the daemon is running already");
	if (server->transport != TRANSPORT_TCP)
		argv[argc++] = server->transport == TRANSPORT_UDP ? "--udp" : "--rdma";
	if (server->force_defer_ms) {
		argv[argc++] = "--force-defer";
		argv[argc++] = defer.s;
	}
	if (!server->directory_only)
		argv[argc++] = "--exports";
	argv[argc++] = server->directory_only ? directory.s : exports.s;
	server->pid = spawn(server, argv, "log");
	while (!server_logged(server, "ready")) {
		server_check(server);
		if (clock_ms() > deadline)
			daemon_failed(server, "never became ready");
		sleep_ms(RECHECK_MS);
	}
}

static int end_with(struct server *server, int signal)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	int status;

	server_check(server);
	must(kill(server->pid, signal));
	while (!reap(server, &status)) {
		if (clock_ms() > deadline)
			daemon_failed(server, "does not exit");
		sleep_ms(RECHECK_MS);
	}
	check_log(server);
	return status;
}

void server_stop(struct server *server)
{
	int status = end_with(server, SIGTERM);

	if (status)
		daemon_failed(server, text("exited with wait status %#x", status).s);
}

void server_kill(struct server *server)
{
	end_with(server, SIGKILL);
}

void server_restart(struct server *server)
{
	server_stop(server);
	server_start(server);
}

pid_t server_start_command(struct server *server, const char *command, const char *output)
{
	const char *argv[16] = { "rnfsctl", "--json" };
	struct text words = text("%s", command);
	char *rest = words.s;

	for (size_t argc = 2; rest && argc + 1 < ARRAY_SIZE(argv); argc++)
		argv[argc] = strsep(&rest, " ");
	return spawn(server, argv, output);
}

static bool control(struct server *server, const char *command)
{
	int status;

	must(waitpid(server_start_command(server, command, "answer"), &status, 0));
	server_check(server);
	return status == 0;
}

bool server_reload(struct server *server)
{
	return control(server, "reload");
}

json_t *server_command(struct server *server, const char *command)
{
	expect(control(server, command), "rnfsctl %s failed", command);
	return json_load_file(server_path(server, "answer").s, 0, NULL);
}

pid_t server_upgrade(struct server *server)
{
	bool good = control(server, "upgrade");
	struct buffer answer = local_read(server_path(server, "answer").s);
	const char *pid = strstr((const char *)answer.data, "\"pid\":");
	pid_t serving = good && pid ? (pid_t)strtol(pid + strlen("\"pid\":"), NULL, 10) : 0;

	expect(serving, "rnfsctl upgrade failed: %s", answer.data);
	free(answer.data);
	return serving;
}

static uint64_t sum(json_t *value)
{
	uint64_t total = json_integer_value(value);
	const char *key;
	json_t *member;

	json_object_foreach(value, key, member)
		total += sum(member);
	return total;
}

uint64_t server_stat(struct server *server, const char *name)
{
	struct text path = text("%s", name);
	json_t *stats, *value;
	uint64_t total;

	value = stats = server_command(server, "stats");
	for (char *rest = path.s, *key; (key = strsep(&rest, "."));)
		value = json_object_get(value, key);
	expect(json_is_integer(value) || json_is_object(value), "no counter is called %s", name);
	total = sum(value);
	json_decref(stats);
	return total;
}

void server_await_stat(struct server *server, const char *name, uint64_t low, uint64_t high)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;

	for (uint64_t value; (value = server_stat(server, name)) < low || value > high;) {
		expect(clock_ms() < deadline, "%s stays at %ju, outside %ju to %ju", name,
		       (uintmax_t)value, (uintmax_t)low, (uintmax_t)high);
		sleep_ms(2 * RECHECK_MS);
	}
}

struct client_options server_nfs_options(const struct server *server)
{
	bool rdma = server->transport == TRANSPORT_RDMA;

	return (struct client_options){
		.transport = server->transport,
		.address = rdma ? "192.0.2.1" : "127.0.0.1",
		.port = rdma ? PORT_RDMA : PORT_NFS,
		.certificates = server->certificates,
		.identity = server->identity,
	};
}

struct client_options server_mount_options(struct client_options nfs)
{
	if (nfs.transport == TRANSPORT_RDMA)
		nfs.transport = TRANSPORT_TCP;
	nfs.port = PORT_MOUNT;
	nfs.certificates = NULL;
	return nfs;
}

struct client *server_connect(const struct server *server)
{
	struct client_options options = server_nfs_options(server);

	return client_open(&options);
}

struct fh server_mount(const struct server *server, const char *relative)
{
	struct client_options options = server_mount_options(server_nfs_options(server));
	struct client *client = client_open(&options);
	struct fh root;
	uint32_t status = mnt_mount(client, server_path(server, relative).s, &root, NULL);

	client_close(client);
	expect(status == ST_OK, "MNT of %s: status %u", relative, status);
	return root;
}
