#include "tests/hang/sweep.h"

#include <dirent.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/hang/trap.h"

enum {
	MAX_CALLS = 400, /* in one operation */
	QUIET_MS = 25,	 /* in which a background thread gets to its next call */
	LISTING_SIZE = 8 * KiB,
};

/* One host's use of the well export, made ready before anything hangs. */
struct bystander {
	struct text name; /* of its NFSv4 client, and of its file */
	struct client *client;
	struct session session;
	struct v4_file opened;
	struct lockd_lock lock;
};

/* One run of an operation. */
struct round {
	const struct operation *operation;
	unsigned int nth;
	struct scene scene;
	struct fh other; /* a file beside the scene's */
	struct bystander alpha, beta;

	atomic_bool finished;
	uint32_t status;
};

static const struct operation *next_operation;
static struct fh sick_root, well_root, anchor;

uint32_t sweep_rnfsctl(const char *command, const char *argument)
{
	struct text program = text("%s/rnfsctl", server->build);
	const char *argv[] = { program.s, command, argument, NULL };
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (posix_spawn(&pid, program.s, &actions, NULL, (char **)argv, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return (uint32_t)status;
}

bool sweep_await_unlocked(const char *path)
{
	int fd = (int)must(open(path, O_RDWR | O_CLOEXEC));
	int64_t deadline = clock_ms() + PATIENCE_MS;
	bool unlocked;

	while (!(unlocked = fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0) &&
	       clock_ms() < deadline)
		sleep_ms(20);
	close(fd);
	return unlocked;
}

static bool daemon_has_open(const struct stat *file)
{
	DIR *fds = opendir(text("/proc/%d/fd", server->pid).s);
	bool found = false;
	struct stat st;

	expect(fds, "cannot list the daemon's descriptors");
	for (struct dirent *entry; !found && (entry = readdir(fds));)
		found = fstatat(dirfd(fds), entry->d_name, &st, 0) == 0 &&
			st.st_dev == file->st_dev && st.st_ino == file->st_ino;
	closedir(fds);
	return found;
}

bool sweep_await_closed(const char *path)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	struct stat file = local_stat(path);

	while (daemon_has_open(&file) && clock_ms() < deadline)
		sleep_ms(200);
	return !daemon_has_open(&file);
}

void sweep_set_stage(void)
{
	struct text state = server_path(server, "state");

	server_stop(server);
	mount_here("tmpfs", "sick", "");
	mount_here("tmpfs", "well", "");
	mount_here("tmpfs", "records", "mode=700");
	local_remove_tree(state.s);
	must(symlink("export/records", state.s));
	server_set_exports(server, BOTH_EXPORTS);
	start_again();
}

/* READDIRPLUS gives handles without opening their files, so the operation must do that. */
static void set_scene(struct round *round)
{
	struct scene *scene = &round->scene;
	struct v3_listing listing = { 0 };
	struct v3_entry entry;
	struct call *call;

	scene->path = server_path(server, text("export/sick/%u", round->nth).s);
	local_mkdir(scene->path.s, 0777);
	local_mkdir(text("%s/subdir", scene->path.s).s, 0777);
	local_write(text("%s/file", scene->path.s).s, noise(FILE_SIZE), 0666);
	local_write(text("%s/other", scene->path.s).s, TEXT, 0666);
	must(symlink("file", text("%s/link", scene->path.s).s));

	scene->dir = v3_walk(client, &sick_root, text("%u", round->nth).s);
	call = v3_put_readdir(call_scratch(client), &scene->dir, true, &listing, LISTING_SIZE);
	call_send(call);
	assert_ok(v3_get_readdir(call, &listing));
	while (v3_get_entry(call, &listing, &entry)) {
		if (strcmp(entry.name, "file") == 0)
			scene->file = entry.fh;
		else if (strcmp(entry.name, "link") == 0)
			scene->link = entry.fh;
		else if (strcmp(entry.name, "subdir") == 0)
			scene->subdir = entry.fh;
	}
	round->other = v3_walk(client, &scene->dir, "other");
}

/* A first lock and a first open put the host on record, so that later opens need no commit. */
static void ready_bystander(struct bystander *bystander, enum host host, const struct round *round)
{
	struct client_options options = options_from(host);
	uint32_t minor = host == ALPHA && round->operation->minor_zero ? 0 : 2;

	bystander->name = text("%u-%d", round->nth, host);
	bystander->client = client_open(&options);
	v4_login(&bystander->session, bystander->client, minor, bystander->name.s);
	bystander->opened.create = true;
	assert_ok(v4_open(&bystander->session, &well_root, bystander->name.s, &bystander->opened));
	bystander->lock =
		(struct lockd_lock){ bystander->client, &anchor, .state = 3, .shared = true };
	assert_lockd(LOCK, bystander->lock, GRANTED);
	bystander->lock.fh = &bystander->opened.fh;
}

/* The operation is done by the bystander's own NLM host and NFSv4 client, on another connection. */
static void ready_actor(struct round *round)
{
	struct client_options options = options_from(ALPHA);
	struct scene *scene = &round->scene;

	scene->client = client_open(&options);
	scene->lock = (struct lockd_lock){ scene->client, &scene->file, .svid = 1, .state = 3 };
	scene->session = round->alpha.session;
	scene->session.client = scene->client;
	scene->session.slot = 1;
}

/* While the state directory hangs, only a lock that is on record already can be taken. */
static uint32_t use_nlm(const struct round *round, struct lockd_lock lock)
{
	if (!round->operation->hangs_records)
		return lockd_run(LOCKD_LOCK, lock) ?: lockd_run(LOCKD_UNLOCK, lock);
	lock.fh = &anchor;
	return lockd_run(LOCKD_LOCK, lock);
}

static uint32_t use_nfs3(struct bystander *bystander)
{
	struct client *caller = bystander->client;
	const struct fh *file = &bystander->opened.fh;
	struct v3_data data;

	return v3_write(caller, file, 0, TEXT, WRITE_FILE_SYNC, NULL)
		       ?: v3_read(caller, file, 0, TEXT.len, &data)
		       ?: v3_mkdir(caller, &well_root, "made", V3_MODE(0755), NULL)
		       ?: v3_rmdir(caller, &well_root, "made", NULL);
}

static uint32_t use_nfs4(const struct round *round, struct bystander *bystander)
{
	struct v4_file file = { 0 };
	uint32_t status = v4_open(&bystander->session, &well_root, bystander->name.s, &file);

	if (!status && !round->operation->hangs_records)
		status = v4_lock(&file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL)
				 ?: v4_unlock(&file, WHOLE_FILE);
	return status ?: v4_write(&file, 0, TEXT) ?: v4_close(&file);
}

static uint32_t beta_uses_another_sick_file(struct round *round)
{
	struct lockd_lock lock = round->beta.lock;

	if (round->operation->unexports)
		return ST_OK;
	lock.fh = &round->other;
	return v3_getattr(lock.client, lock.fh, NULL) ?: use_nlm(round, lock);
}

static uint32_t beta_uses_the_well_export(struct round *round)
{
	return use_nfs3(&round->beta) ?: use_nlm(round, round->beta.lock) ?: use_nfs4(round, &round->beta);
}

static uint32_t alpha_uses_the_well_export(struct round *round)
{
	return use_nfs3(&round->alpha) ?: use_nlm(round, round->alpha.lock) ?: use_nfs4(round, &round->alpha);
}

static uint32_t the_well_export_is_mounted(struct round *round)
{
	struct client_options options = server_mount_options(options_from(GAMMA));
	struct client *caller = client_open(&options);
	struct fh fh;
	uint32_t status = mnt_mount(caller, server_path(server, "export/well").s, &fh, NULL);

	client_close(caller);
	return status;
}

static uint32_t a_new_client_logs_in(struct round *round)
{
	struct session session;

	return v4_try_login(&session, round->beta.client, 1, text("new-%u", round->nth).s)
		       ?: v4_logout(&session);
}

/* Each command takes its turn, since starting a program costs more than all the rest. */
static uint32_t rnfsctl_answers(struct round *round)
{
	static const char *const commands[] = { "locks", "opens", "status" };

	return sweep_rnfsctl(commands[round->nth % ARRAY_SIZE(commands)], NULL);
}

static uint32_t the_exports_are_reloaded(struct round *round)
{
	return sweep_rnfsctl("reload", NULL);
}

static uint32_t the_reaper_ends_a_lease(struct round *round)
{
	if (!round->operation->watches_reaper)
		return ST_OK;
	return v4_lock(&round->beta.opened, LOCK_EXCLUSIVE, WHOLE_FILE, NULL)
		       ?: !sweep_await_unlocked(text("well/%s", round->beta.name.s).s);
}

static uint32_t the_cache_closes_an_idle_file(struct round *round)
{
	if (!round->operation->watches_cache)
		return ST_OK;
	return v3_create(round->beta.client, &well_root, "idle", CREATE_UNCHECKED, V3_MODE(0644),
			 NULL)
		       ?: !sweep_await_closed("well/idle");
}

#define CHECK(function)             \
	{                           \
#function, function \
	}

/* Stops at the first failure, after which the hang may be over. */
static bool others_are_served(struct round *round)
{
	static const struct {
		const char *name;
		uint32_t (*run)(struct round *round);
	} checks[] = {
		CHECK(beta_uses_another_sick_file),   CHECK(alpha_uses_the_well_export),
		CHECK(beta_uses_the_well_export),     CHECK(the_well_export_is_mounted),
		CHECK(a_new_client_logs_in),	      CHECK(the_reaper_ends_a_lease),
		CHECK(the_cache_closes_an_idle_file), CHECK(rnfsctl_answers),
		CHECK(the_exports_are_reloaded),
	};

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		uint32_t status = checks[i].run(round);
		bool stalled = trap_overdue();

		if (status || stalled) {
			printf("# %s, with call %u (%s) hung: %s %s, with status %u\n",
			       round->operation->name, round->nth, trap_caught(), checks[i].name,
			       stalled ? "is stalled" : "fails", status);
			return false;
		}
		trap_widen();
	}
	return true;
}

static void *act(void *arg)
{
	struct round *round = arg;

	round->status = round->operation->run(&round->scene);
	round->finished = true;
	return NULL;
}

static void await_quiet(void)
{
	while (!trap_is_quiet(QUIET_MS) && !trap_caught())
		sleep_ms(2);
}

/* Returns whether the operation met the hang. */
static bool play_round(struct round *round)
{
	const struct operation *operation = round->operation;
	pthread_t actor;
	bool caught, served;

	set_scene(round);
	ready_bystander(&round->alpha, ALPHA, round);
	ready_bystander(&round->beta, BETA, round);
	ready_actor(round);
	if (operation->prepare)
		operation->prepare(&round->scene);

	trap_arm(server->pid, operation->hangs_records ? "records" : "sick", NULL, round->nth);
	expect(pthread_create(&actor, NULL, act, round) == 0, "no thread");
	while (!round->finished && !trap_caught())
		sleep_ms(1);
	await_quiet();
	caught = trap_caught() != NULL;
	served = !caught || others_are_served(round);
	trap_release();
	pthread_join(actor, NULL);

	client_close(round->scene.client);
	client_close(round->alpha.client);
	client_close(round->beta.client);
	assert_true(served);
	/* An operation that has hung may have been told to try again, or have lost its lease. */
	expect(caught || round->status == 0, "%s gave status %u", operation->name, round->status);
	return caught;
}

static void sweep(void)
{
	const struct operation *operation = next_operation++;
	unsigned int nth = 0;
	struct round *round;

	sweep_set_stage();
	well_root = server_mount(server, "export/well");
	local_write("well/anchor", TEXT, 0666);
	anchor = v3_walk(client, &well_root, "anchor");
	do {
		expect(++nth < MAX_CALLS, "%s never ends", operation->name);
		if (operation->unexports)
			use_exports(BOTH_EXPORTS);
		sick_root = server_mount(server, "export/sick");
		round = test_memory(sizeof(*round));
		round->operation = operation;
		round->nth = nth;
	} while (play_round(round));
	printf("# %s makes %u calls\n", operation->name, nth - 1);
	assert_true(nth > 1);
}

int sweep_main(const struct operation *operations, size_t count, const char *filter)
{
	struct operation *chosen = must_allocate(count * sizeof(*chosen));
	struct wire_test *tests = must_allocate(count * sizeof(*tests));
	size_t nchosen = 0;
	int status;

	filter = filter ?: getenv("ONLY") ?: "";
	for (const struct operation *operation = operations; operation < operations + count;
	     operation++) {
		if (!strstr(operation->name, filter))
			continue;
		chosen[nchosen] = *operation;
		tests[nchosen++] = (struct wire_test){
			.name = operation->name,
			.run = sweep,
			.settings = operation->watches_reaper ? "lease = 2;" : NULL,
			.fresh = true,
		};
	}
	next_operation = chosen;
	trap_install();
	status = wire_main(tests, nchosen, NULL);
	free(tests);
	free(chosen);
	return status;
}
