#include "tests/harness/harness.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "tests/harness/world.h"

#define DEFAULT_EXPORTS "$D/export *(rw,no_root_squash)\n"

struct server *server;
struct client *client;
struct fh root;
uint32_t io_max;

/* Something to let go of when the test ends. */
struct belonging {
	struct belonging *next;
	struct client *client;
	max_align_t memory[];
};

static struct belonging *belongings;
static const struct wire_test *started_for; /* whose settings the daemon has */
static unsigned int usual_defer_ms;
static bool exports_changed;

void *test_memory(size_t size)
{
	struct belonging *belonging = must_allocate(sizeof(*belonging) + size);

	belonging->next = belongings;
	belongings = belonging;
	return belonging->memory;
}

struct client *connect_with(struct client_options options)
{
	test_memory(0);
	return belongings->client = client_open(&options);
}

struct client *connect_another(void)
{
	return connect_with(server_nfs_options(server));
}

struct client_options options_from(enum host host)
{
	struct client_options options = server_nfs_options(server);

	options.source = host_address(host);
	return options;
}

struct client *connect_from(enum host host)
{
	return connect_with(options_from(host));
}

uint32_t mount_as(struct client_options nfs, const char *relative, struct fh *fh)
{
	return mnt_mount(connect_with(server_mount_options(nfs)), server_path(server, relative).s,
			 fh, NULL);
}

void use_exports(const char *exports)
{
	exports_changed = true;
	server_set_exports(server, exports);
	expect(server_reload(server), "the daemon refused these exports: %s", exports);
}

void export_to(const char *clients)
{
	use_exports(text("$D/export %s\n", clients).s);
	root = server_mount(server, "export");
}

void start_again(void)
{
	client_disconnect(client);
	server_start(server);
	client_reconnect(client);
}

void become(uint32_t uid)
{
	client->cred = cred_sys(uid, uid);
}

const struct fh *handle(const char *path)
{
	struct fh *fh = test_memory(sizeof(*fh));
	struct cred cred = client->cred;

	become(0);
	*fh = v3_walk(client, &root, path);
	client->cred = cred;
	return fh;
}

const struct fh *make_file(const char *path, struct slice content, mode_t mode)
{
	local_write(path, content, mode);
	return handle(path);
}

const struct fh *make_dir(const char *path, mode_t mode)
{
	local_mkdir(path, mode);
	return handle(path);
}

struct session *log_in_from(enum host host, uint32_t minor)
{
	static unsigned int logins;
	struct session *session = test_memory(sizeof(*session));

	v4_login(session, connect_from(host), minor, text("wire-%u", logins++).s);
	return session;
}

struct session *log_in(uint32_t minor)
{
	return log_in_from(ALPHA, minor);
}

const struct fh *handle4(struct session *session, const char *path)
{
	struct fh *fh = test_memory(sizeof(*fh));

	assert_ok(v4_walk(session, NULL, text("%s/export/%s", server->dir, path).s, fh));
	return fh;
}

struct v4_file *open4(struct session *session, const char *name)
{
	struct v4_file *file = test_memory(sizeof(*file));

	file->create = true;
	assert_ok(v4_open(session, handle4(session, ""), name, file));
	file->create = false;
	return file;
}

struct slice noise(size_t len)
{
	static uint64_t state;
	void *data = test_memory(len);

	random_fill(&state, data, len);
	return slice_make(data, len);
}

static void assert_time_equal(struct timespec found, struct timespec wanted)
{
	assert_int_equal(found.tv_sec, wanted.tv_sec);
	assert_int_equal(found.tv_nsec, wanted.tv_nsec);
}

/* Where timestamps are coarse, a ctime whose tick is not over may be given slightly too late. */
static void assert_ctime_matches(struct timespec found, struct timespec actual)
{
	const int64_t most_ns = 501000;

	assert_in_range((found.tv_sec - actual.tv_sec) * 1000000000 + found.tv_nsec -
				actual.tv_nsec,
			0, most_ns);
}

void assert_attr_matches(const struct v3_attr *attr, const char *path)
{
	static const mode_t formats[] = {
		[FT_REG] = S_IFREG, [FT_DIR] = S_IFDIR,	  [FT_BLK] = S_IFBLK,  [FT_CHR] = S_IFCHR,
		[FT_LNK] = S_IFLNK, [FT_SOCK] = S_IFSOCK, [FT_FIFO] = S_IFIFO,
	};
	struct stat st = local_stat(path);

	expect(attr->present, "no attributes for %s", path);
	assert_in_range(attr->type, FT_REG, FT_FIFO);
	assert_int_equal(formats[attr->type] | (attr->mode & ~S_IFMT), st.st_mode);
	assert_int_equal(attr->nlink, st.st_nlink);
	assert_int_equal(attr->uid, st.st_uid);
	assert_int_equal(attr->gid, st.st_gid);
	assert_int_equal(attr->size, st.st_size);
	assert_int_equal(makedev(attr->major, attr->minor), st.st_rdev);
	assert_int_equal(attr->fileid, st.st_ino);
	assert_time_equal(attr->mtime, st.st_mtim);
	assert_ctime_matches(attr->ctime, st.st_ctim);
}

void assert_bytes_equal(struct slice found, struct slice wanted)
{
	assert_int_equal(found.len, wanted.len);
	expect(slice_equal(found, wanted), "the %zu bytes differ", found.len);
}

static bool same_daemon(const struct wire_test *a, const struct wire_test *b)
{
	return !a->fresh && !b->fresh && a->defer_ms == b->defer_ms &&
	       strcmp(a->settings ?: "", b->settings ?: "") == 0;
}

static int set_up(void **state)
{
	const struct wire_test *test = *state;
	struct v3_fsinfo info;

	if (server->pid && !same_daemon(test, started_for))
		server_stop(server);
	server_set_exports(server, DEFAULT_EXPORTS);
	if (!server->pid) {
		/* Nobody is on record, and so there is no grace period. */
		if (local_exists(server_path(server, "state").s))
			local_remove_tree(server_path(server, "state").s);
		server->force_defer_ms = test->defer_ms ?: usual_defer_ms;
		server_set_settings(server, test->settings ?: "");
		server_start(server);
		started_for = test;
	} else if (exports_changed) {
		use_exports(DEFAULT_EXPORTS);
	}
	exports_changed = false;

	must(chdir(server_path(server, "export").s));
	root = server_mount(server, "export");
	client = connect_another();
	assert_ok(v3_fsinfo(client, &root, &info));
	io_max = MIN(info.rtmax, info.wtmax);
	return 0;
}

static void empty_export(void)
{
	uid_t owner = server->squashed ? DAEMON_USER : 0;
	DIR *dir = opendir(".");

	expect(dir, "cannot list the export");
	for (struct dirent *entry; (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			local_remove_tree(entry->d_name);
	closedir(dir);
	must(chown(".", owner, owner));
	must(chmod(".", 0777));
}

static int tear_down(void **state)
{
	for (struct belonging *next; belongings; belongings = next) {
		next = belongings->next;
		client_close(belongings->client);
		free(belongings);
	}
	world_reset();
	empty_export();
	if (server->pid)
		server_check(server);
	return 0;
}

static void run(void **state)
{
	const struct wire_test *test = *state;

	test->run();
}

int wire_main(const struct wire_test *tests, size_t count, const char *filter)
{
	struct CMUnitTest *chosen = must_allocate(count * sizeof(*chosen));
	size_t nchosen = 0;
	int failed;

	setvbuf(stdout, NULL, _IOLBF, 0);
	server = server_new();
	usual_defer_ms = server->force_defer_ms;
	world_enter();
	if (server->squashed) {
		must(chown(server_path(server, "export").s, DAEMON_USER, DAEMON_USER));
		create_as_daemon_user();
	}
	for (const struct wire_test *test = tests; test < tests + count; test++)
		if ((!test->only || (test->only & 1U << server->transport)) &&
		    !(test->many_users && server->squashed) &&
		    !(test->real_root && getenv("USER_NAMESPACE")) &&
		    strstr(test->name, filter ?: ""))
			chosen[nchosen++] = (struct CMUnitTest){ test->name, run, set_up, tear_down,
								 (void *)test };
	failed =
		_cmocka_run_group_tests(program_invocation_short_name, chosen, nchosen, NULL, NULL);
	server_free(server);
	free(chosen);
	return failed != 0;
}
