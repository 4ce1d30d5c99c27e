/*
 * A daemon that cannot open handles finds files by hints, and by scans. Needs DAEMON=user.
 *
 * Run: cell check host asan DAEMON=user
 * Run: cell full host tsan DAEMON=user EXPORT_FS=overlay
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/fanotify.h>

#include "tests/unpriv/common.h"

static uint64_t scans(void)
{
	return server_stat(server, "scans");
}

static const struct fh *listed_handle(const struct fh *dir, const char *name)
{
	struct fh *fh = test_memory(sizeof(*fh));
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	struct v3_entry entry;

	call_send(v3_put_readdir(call, dir, true, &listing, 8192));
	assert_ok(v3_get_readdir(call, &listing));
	while (v3_get_entry(call, &listing, &entry))
		if (strcmp(entry.name, name) == 0)
			*fh = entry.fh;
	return fh;
}

static void what_clients_do_needs_no_scan(void)
{
	const struct fh *dir = make_dir("dir", 0755), *listed;
	const struct fh *linked = make_file("dir/temporary", TEXT, 0644);
	const struct fh *moved = make_file("dir/old", TEXT, 0644);
	const struct fh *removed = make_file("removed", TEXT, 0644);
	const struct fh *replaced = make_file("new", TEXT, 0644);
	uint64_t before = scans();
	struct v3_object made;
	struct fh mounted;

	local_write("dir/listed", TEXT, 0644);
	listed = listed_handle(dir, "listed");
	local_mkdir("a", 0755);
	local_mkdir("a/b", 0755);
	mounted = server_mount(server, "export/a/b");
	assert_ok(v3_create(client, dir, "made", CREATE_GUARDED, V3_MODE(0644), &made));
	close_cached_files();
	assert_ok(v3_link(client, linked, &root, "linked", NULL));
	assert_ok(v3_remove(client, dir, "temporary", NULL));
	assert_ok(v3_remove(client, &root, "removed", NULL));
	assert_ok(v3_rename(client, dir, "old", &root, "new", NULL));
	assert_ok(v3_rename(client, &root, "dir", &root, "folder", NULL));
	close_cached_files();

	assert_leads_to(listed, "folder/listed");
	assert_leads_to(&made.fh, "folder/made");
	assert_leads_to(&mounted, "a/b");
	assert_leads_to(linked, "linked");
	assert_leads_to(moved, "new");
	assert_stale(removed);
	assert_stale(replaced);
	assert_int_equal(scans(), before);
}

static void one_scan_serves_all_after_a_restart(void)
{
	const struct fh *files[200];

	for (int i = 0; i < 10; i++)
		local_mkdir(text("%d", i).s, 0755);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		files[i] = make_file(text("%zu/%zu", i % 10, i).s, TEXT, 0644);
	server_kill(server);
	start_again();
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		assert_leads_to(files[i], text("%zu/%zu", i % 10, i).s);
	/* A handle asked for just as the first passes its file can start a second. */
	assert_in_range(scans(), 1, 2);
}

static void a_request_is_parked_while_the_scan_runs(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);

	server_stop(server);
	start_again();
	assert_int_equal(server_stat(server, "deferred"), 0);
	assert_leads_to(file, "file");
	assert_int_not_equal(server_stat(server, "deferred"), 0);
}

static void a_name_is_not_an_identity(void)
{
	const struct fh *first = make_file("first", TEXT, 0644);
	const struct fh *second = make_file("second", TEXT, 0600);
	const struct fh *third = make_file("third", TEXT, 0644);

	close_cached_files();
	must(renameat2(AT_FDCWD, "first", AT_FDCWD, "second", RENAME_EXCHANGE));
	must(unlink("third"));
	local_write("third", TEXT, 0644);
	assert_leads_to(first, "second");
	assert_leads_to(second, "first");
	assert_stale(third);
}

static void no_link_leads_out_of_the_export(void)
{
	const struct fh *file;

	local_mkdir("dir", 0755);
	file = make_file("dir/file", TEXT, 0644);
	close_cached_files();
	must(rename("dir", "../outside"));
	must(symlink("../outside", "dir"));
	assert_stale(file);

	must(unlink("dir"));
	must(rename("../outside", "dir"));
	assert_leads_to(file, "dir/file");
}

static void a_closed_directory_does_not_make_a_file_stale(void)
{
	const struct fh *file;

	local_mkdir("dir", 0755);
	file = make_file("dir/file", TEXT, 0644);
	close_cached_files();
	must(chmod("dir", 0));
	assert_int_equal(patient_getattr(file, NULL), ST_ACCES);
	must(chmod("dir", 0100));
	assert_leads_to(file, "dir/file");
}

static void a_path_may_be_longer_than_path_max(void)
{
	struct text name = text("%0250d", 0);
	struct v3_object dirs[41] = { { .fh = root } };
	size_t last = ARRAY_SIZE(dirs) - 1;
	uint64_t before = scans();

	for (size_t i = 0; i < last; i++)
		assert_ok(v3_mkdir(client, &dirs[i].fh, name.s, V3_MODE(0755), &dirs[i + 1]));
	close_cached_files();
	assert_ok(v3_getattr(client, &dirs[last].fh, NULL));
	assert_int_equal(scans(), before);
	server_stop(server);
	start_again();
	assert_ok(patient_getattr(&dirs[last].fh, NULL));
	for (size_t i = last; i-- > 0;)
		assert_ok(v3_rmdir(client, &dirs[i].fh, name.s, NULL));
}

/* The kernel holds whoever opens a watched directory to list it, until the test lets them pass. */
static int watch(const char *const dirs[])
{
	int watcher = must(fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC, O_RDONLY));

	for (; *dirs; dirs++)
		must(fanotify_mark(watcher, FAN_MARK_ADD, FAN_OPEN_PERM | FAN_ONDIR, AT_FDCWD,
				   *dirs));
	return watcher;
}

static int hold_next(int watcher)
{
	struct pollfd ready = { .fd = watcher, .events = POLLIN };
	struct fanotify_event_metadata event;

	expect(must(poll(&ready, 1, PATIENCE_MS)), "no scan came");
	must(read(watcher, &event, sizeof(event)));
	return event.fd;
}

static void let_pass(int watcher, int held)
{
	struct fanotify_response response = { held, FAN_ALLOW };

	must(write(watcher, &response, sizeof(response)));
	close(held);
}

static void a_slow_scan_is_shared_and_holds_up_nobody(void)
{
	const struct fh *moved = make_file("moved", TEXT, 0644);
	const struct fh *removed = make_file("removed", TEXT, 0644);
	const struct fh *other = make_file("other", TEXT, 0644);
	uint64_t before = scans();
	int watcher;

	local_mkdir("slow", 0755);
	close_cached_files();
	must(rename("moved", "slow/moved"));
	must(unlink("removed"));
	watcher = watch((const char *[]){ "slow", NULL });
	for (int i = 0; i < 10; i++) {
		assert_int_equal(v3_getattr(client, moved, NULL), ST_DELAY);
		assert_int_equal(v3_getattr(client, removed, NULL), ST_DELAY);
		assert_ok(v3_getattr(client, other, NULL));
	}
	assert_int_equal(scans(), before + 1);
	close(watcher);
	assert_leads_to(moved, "slow/moved");
	assert_stale(removed);
}

/* The daemon forgets a scan with its mount, which it closes once no file there is open. */
static void keep_mount_open(void)
{
	assert_ok(v3_getattr(client, &root, NULL));
}

/* The scan is held up, since its word on the other files stands in proportion to its length. */
static void one_scan_answers_for_many_local_removals(void)
{
	const struct fh *files[30], *moved = make_file("moved", TEXT, 0644);
	uint64_t before;
	int watcher;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		files[i] = make_file(text("%zu", i).s, TEXT, 0644);
	local_mkdir("slow", 0755);
	close_cached_files();
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		must(unlink(text("%zu", i).s));
	for (size_t i = 0; i < ARRAY_SIZE(files); i += 2)
		local_write(text("%zu", i).s, TEXT, 0644);
	watcher = watch((const char *[]){ "slow", NULL });
	sleep_ms(SILENCE_MS);
	assert_int_equal(v3_getattr(client, files[ARRAY_SIZE(files) - 1], NULL), ST_DELAY);
	keep_mount_open();
	close(watcher);
	assert_stale(files[ARRAY_SIZE(files) - 1]);

	before = scans();
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		keep_mount_open();
		assert_stale(files[i]);
	}
	assert_int_equal(scans(), before);
	must(rename("moved", "slow/moved"));
	assert_leads_to(moved, "slow/moved");
}

/* Each time a scan is about to list the file's directory, the file moves to the other one. */
static void a_file_that_dodges_a_scan_is_not_stale(void)
{
	static const char *const dirs[] = { "a", "b", NULL }, *const paths[] = { "a/f", "b/f" };
	const struct fh *file = make_file("file", TEXT, 0644);
	int watcher, at = 0;
	struct call *call;
	uint32_t status;

	local_mkdir("a", 0755);
	local_mkdir("b", 0755);
	close_cached_files();
	must(rename("file", paths[at]));
	watcher = watch(dirs);
	call = v3_start(call_new(client), V3_GETATTR, file, NULL);
	call_send(call);
	assert_true(client_flush(client, PATIENCE_MS));
	for (int listings = 0; listings < 4; listings++) {
		int held = hold_next(watcher);
		struct stat st;

		must(fstat(held, &st));
		if (st.st_ino == local_stat(dirs[at]).st_ino) {
			must(rename(paths[at], paths[!at]));
			at = !at;
		}
		let_pass(watcher, held);
	}
	close(watcher);
	status = v3_get_getattr(call, NULL);
	assert_true(status == ST_OK || status == ST_DELAY);
	assert_leads_to(file, paths[at]);
}

static void a_removed_file_is_stale_in_a_tree_that_never_rests(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct pollfd ready = { .events = POLLIN };
	int64_t deadline = clock_ms() + PATIENCE_MS;
	uint32_t status = ST_DELAY;

	local_mkdir("busy", 0755);
	close_cached_files();
	must(unlink("file"));
	ready.fd = watch((const char *[]){ "busy", NULL });
	while (status == ST_DELAY && clock_ms() < deadline) {
		struct call *call = v3_start(call_new(client), V3_GETATTR, file, NULL);

		call_send(call);
		assert_true(client_flush(client, PATIENCE_MS));
		while (must(poll(&ready, 1, SILENCE_MS)) && clock_ms() < deadline) {
			int held = hold_next(ready.fd);

			must(chmod("busy", 0755));
			let_pass(ready.fd, held);
		}
		status = v3_get_getattr(call, NULL);
	}
	close(ready.fd);
	assert_int_equal(status, ST_STALE);
}

enum {
	MODEL_DIRS = 6,
	MODEL_OBJECTS = 30,
	MODEL_ROUNDS = 12,
	MODEL_CHANGES = 10,
};

/* Object 0 is the export, the next few are directories, and each is named after its number. */
struct model {
	const struct fh *handles[MODEL_OBJECTS];
	size_t parents[MODEL_OBJECTS];
	bool removed[MODEL_OBJECTS];
};

static struct text path_of(const struct model *model, size_t i)
{
	return i ? text("%s/%zu", path_of(model, model->parents[i]).s, i) : text(".");
}

static void change_at_random(struct model *model, uint64_t *seed)
{
	size_t i = 1 + random_below(seed, MODEL_OBJECTS - 1), to = random_below(seed, MODEL_DIRS);
	const struct fh *from_dir = model->handles[model->parents[i]];
	struct text name = text("%zu", i), old = path_of(model, i);
	bool locally = random_below(seed, 2);

	for (size_t above = to; above; above = model->parents[above])
		if (above == i)
			return;
	if (model->removed[i])
		return;
	model->removed[i] = i >= MODEL_DIRS && random_below(seed, 5) == 0;
	model->parents[i] = to;
	if (locally)
		must(model->removed[i] ? unlink(old.s) : rename(old.s, path_of(model, i).s));
	else if (patient_getattr(from_dir, NULL) || patient_getattr(model->handles[to], NULL))
		give_up("a directory is lost");
	else if (model->removed[i])
		assert_ok(v3_remove(client, from_dir, name.s, NULL));
	else
		assert_ok(v3_rename(client, from_dir, name.s, model->handles[to], name.s, NULL));
}

static void handles_agree_with_a_model(void)
{
	struct model model = { .handles = { &root } };
	uint64_t seed = random_seed();

	for (size_t i = 1; i < MODEL_OBJECTS; i++)
		model.handles[i] = i < MODEL_DIRS ? make_dir(text("%zu", i).s, 0755)
						  : make_file(text("%zu", i).s, TEXT, 0644);
	for (int round = 0; round < MODEL_ROUNDS; round++) {
		if (random_below(&seed, 4) == 0)
			restart_as(server->power, false);
		else
			close_cached_files();
		for (int i = 0; i < MODEL_CHANGES; i++)
			change_at_random(&model, &seed);
		for (size_t i = MODEL_OBJECTS; i-- > 0;)
			if (model.removed[i])
				assert_stale(model.handles[i]);
			else
				assert_leads_to(model.handles[i], path_of(&model, i).s);
	}
}

static void a_file_made_read_only_is_written_after_a_restart(void)
{
	struct v3_object made;
	struct v3_data data;

	assert_ok(v3_create(client, &root, "file", CREATE_GUARDED, V3_MODE(0444), &made));
	assert_ok(v3_write(client, &made.fh, 0, bytes_of("one"), WRITE_UNSTABLE, NULL));
	restart_as(server->power, false);
	assert_leads_to(&made.fh, "file");
	assert_ok(v3_write(client, &made.fh, 3, bytes_of("two"), WRITE_FILE_SYNC, NULL));
	assert_int_equal(local_stat("file").st_mode, S_IFREG | 0444);

	assert_ok(v3_setattr(client, &made.fh, V3_MODE(0), NULL, NULL));
	assert_ok(v3_read(client, &made.fh, 0, 100, &data));
	assert_bytes_equal(data.bytes, bytes_of("onetwo"));
	assert_int_equal(local_stat("file").st_mode, S_IFREG);
}

static void only_the_owner_passes_over_a_mode(void)
{
	const struct fh *theirs = make_file("theirs", TEXT, 0602),
			*ours = make_file("ours", TEXT, 0);

	must(chown("theirs", BOB, BOB));
	assert_int_equal(v3_read(client, theirs, 0, 100, NULL), ST_ACCES);
	assert_ok(v3_write(client, theirs, 0, TEXT, WRITE_FILE_SYNC, NULL));
	export_to("*(ro)");
	assert_int_equal(v3_read(client, ours, 0, 100, NULL), ST_ACCES);
}

static void a_directory_that_cannot_be_read_takes_files(void)
{
	assert_ok(v3_create(client, make_dir("box", 0300), "file", CREATE_GUARDED, NULL, NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(what_clients_do_needs_no_scan),
	WIRE_TEST(one_scan_serves_all_after_a_restart),
	WIRE_TEST(a_request_is_parked_while_the_scan_runs),
	WIRE_TEST(a_name_is_not_an_identity),
	WIRE_TEST(no_link_leads_out_of_the_export),
	WIRE_TEST(a_closed_directory_does_not_make_a_file_stale),
	WIRE_TEST(a_path_may_be_longer_than_path_max),
	WIRE_TEST(a_slow_scan_is_shared_and_holds_up_nobody),
	WIRE_TEST(one_scan_answers_for_many_local_removals),
	WIRE_TEST(a_file_that_dodges_a_scan_is_not_stale),
	WIRE_TEST(a_removed_file_is_stale_in_a_tree_that_never_rests),
	WIRE_TEST(handles_agree_with_a_model),
	WIRE_TEST(a_file_made_read_only_is_written_after_a_restart),
	WIRE_TEST(only_the_owner_passes_over_a_mode),
	WIRE_TEST(a_directory_that_cannot_be_read_takes_files),
};

WIRE_MAIN(tests)
