/* The daemon under test, and the files that it serves. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "nfs/fs/cred.h"
#include "nfs/nlm/nlm.h"
#include "nfs/v4/state/registry.h"
#include "tests/fuzz/link.h"

enum {
	ALICE = 1000,
	FILE_SIZE = 3000,
};

#define CLIENTS " 127.0.0.1 ::1 *.example.org\n"

static const char exports[] =
	"/srv/rw -fsid=1,rw,async,no_root_squash,sec=sys:none:krb5:krb5i:krb5p" CLIENTS
	"/srv/sync -fsid=2,rw,insecure,subtree_check" CLIENTS
	"/srv/ro -fsid=3,ro,no_root_squash" CLIENTS
	"/srv/away -fsid=4,refer=/there@127.0.0.4" CLIENTS;

/* A script waits for each reply, and so could not return a delegation that holds its call up. */
static const char settings[] =
	"delegations = false; nfs_conf = \"/etc/nfs.conf\"; control_socket = \"" STAGE_CONTROL
	"\"; state_dir = \"" STAGE_STATE "\";\n"
	"loops = 1; udp = true; log_level = \"debug\";\n";

static const char *const writable[] = { "/srv/rw", "/srv/sync" };

/* daemon/main.c's, under another name. */
int stage_daemon_main(int argc, char **argv);

static atomic_bool refused;
static int watcher;

static void make_file(int dir, const char *name, mode_t mode, size_t size)
{
	static const char content[FILE_SIZE] = "content";
	int fd = must(openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));

	/* A copy that has been cancelled may hold all the space for a moment longer. */
	while (write(fd, content, size) < 0 && errno == ENOSPC)
		sleep_ms(1);
	must(fchown(fd, ALICE, ALICE));
	close(fd);
}

static void fill(int dir)
{
	make_file(dir, "file", 0644, FILE_SIZE);
	make_file(dir, "other", 0600, 0);
	must(mkdirat(dir, "dir", 0755));
	must(symlinkat("../outside/file", dir, "link"));
	must(mkfifoat(dir, "dir/fifo", 0644));
}

/* Takes @fd. Files are truncated, since the daemon keeps descriptors for a few seconds. */
static void empty(int fd)
{
	DIR *dir = fdopendir(fd);

	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
			continue;
		if (entry->d_type == DT_DIR)
			empty(must(openat(fd, name, O_RDONLY | O_CLOEXEC)));
		else if (entry->d_type == DT_REG)
			close(must(openat(fd, name, O_WRONLY | O_TRUNC | O_CLOEXEC)));
		must(unlinkat(fd, name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0));
	}
	closedir(dir);
}

static void renew(const char *path)
{
	static char names[XATTR_LIST_MAX];
	int dir = must(open(path, O_RDONLY | O_CLOEXEC));
	ssize_t len = must(flistxattr(dir, names, sizeof(names)));

	for (char *name = names; name < names + len; name += strlen(name) + 1)
		fremovexattr(dir, name);
	must(fchown(dir, 0, 0));
	must(fchmod(dir, 0777));
	empty(must(dup(dir)));
	fill(dir);
	close(dir);
}

/* The files are watched too: one that is opened by handle tells its directory nothing. */
static void make_untouchable(const char *path)
{
	static const char *const names[] = { "", "file", "other", "dir" };
	const uint32_t changes = IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE;

	local_mkdir(path, 0777);
	renew(path);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		must(inotify_add_watch(watcher, text("%s/%s", path, names[i]).s, changes));
}

void stage_make(void)
{
	watcher = must(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
	make_untouchable("/srv/ro");
	make_untouchable("/srv/outside");
	make_untouchable("/srv/away");
	for (size_t i = 0; i < ARRAY_SIZE(writable); i++) {
		local_mkdir(writable[i], 0777);
		renew(writable[i]);
	}
	must(inotify_add_watch(watcher, "/srv", IN_CREATE | IN_DELETE | IN_MOVE));
	local_write("/etc/exports", slice_from_string(exports), 0644);
	local_write("/etc/rnfsd.conf", slice_from_string(settings), 0644);
}

static void *run_daemon(void *unused)
{
	char *argv[] = { "rnfsd", NULL };

	stage_daemon_main(1, argv);
	refused = true;
	return NULL;
}

/* The control socket is the last thing that it opens. */
bool stage_start_daemon(void)
{
	pthread_t thread;

	unlink(STAGE_CONTROL);
	expect(pthread_create(&thread, NULL, run_daemon, NULL) == 0, "cannot start a thread");
	pthread_detach(thread);
	while (!refused && !local_exists(STAGE_CONTROL))
		sleep_ms(1);
	return !refused;
}

void stage_start(void)
{
	stage_make();
	expect(stage_start_daemon(), "the daemon has not started");
}

static void check_untouchables(void)
{
	uint8_t event[sizeof(struct inotify_event) + NAME_MAX + 1];

	expect(read(watcher, event, sizeof(event)) < 0,
	       "something has changed outside the writable exports");
}

static void evict_client(struct nfs4_client *client, void *unused)
{
	nfs4_client_evict(client->id);
}

static void list_host(const struct nlm_host_info *host, void *numbers)
{
	buffer_append(numbers, &host->number, sizeof(host->number));
}

void stage_reset(void)
{
	struct buffer hosts = { 0 };

	link_close_all();
	if (nfs4_client_count())
		nfs4_clients_each(evict_client, NULL);
	nlm_each_host(list_host, &hosts);
	for (size_t i = 0; i < hosts.len / sizeof(uint64_t); i++)
		nlm_evict(((uint64_t *)hosts.data)[i]);
	free(hosts.data);

	check_untouchables();
	expect(cred_assume_server() == 0, "cannot be root again");
	for (size_t i = 0; i < ARRAY_SIZE(writable); i++)
		renew(writable[i]);
}
