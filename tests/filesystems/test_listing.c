/*
 * File systems whose directory offsets shift when an entry is removed, or whose handles do not
 * last.
 *
 * Run: cell check host asan
 */
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/filesystems/disks.h"

enum {
	FILES = 1000,
	MANY_FILES = 20000, /* more than the server sorts at once */
};

static void populate(const char *dir, size_t count)
{
	for (size_t i = 0; i < count; i++)
		must(mknod(text("%s/%zu", dir, i).s, S_IFREG | 0644, 0));
}

static struct fh export_only(const char *dir)
{
	use_exports(text("$D/export/%s *(rw,no_root_squash,async)\n", dir).s);
	return server_mount(server, text("export/%s", dir).s);
}

/* Lists @dir, and removes each file once it has been listed with this probability, in percent. */
static void assert_lists_once(const struct fh *dir, size_t count, unsigned int removed)
{
	struct call *call = call_new(client);
	struct v3_listing listing = { 0 };
	bool *seen = test_memory(count);
	uint64_t seed = random_seed();
	size_t listed = 0;

	while (!listing.eof) {
		struct v3_entry entry;

		call_send(v3_put_readdir(call, dir, false, &listing,
					 512 + random_below(&seed, count * 4)));
		assert_ok(v3_get_readdir(call, &listing));
		while (v3_get_entry(call, &listing, &entry)) {
			size_t number = strtoul(entry.name, NULL, 10);

			if (entry.name[0] == '.')
				continue;
			expect(number < count && !seen[number], "%s came twice", entry.name);
			seen[number] = true;
			listed++;
			if (random_below(&seed, 100) < removed)
				assert_ok(v3_remove(client, dir, entry.name, NULL));
		}
	}
	assert_int_equal(listed, count);
}

static void an_overlay_lists_all_while_entries_are_removed(void)
{
	struct fh top, dir;

	local_run((const char *[]){ "mkdir", "-p", "layers/lower/all", "layers/lower/some", NULL });
	populate("layers/lower/all", FILES);
	populate("layers/lower/some", FILES);
	overlay_mount(server_path(server, "export/layers").s);
	top = export_only("layers/merged");
	dir = v3_walk(client, &top, "all");
	assert_lists_once(&dir, FILES, 100);
	assert_ok(v3_rmdir(client, &top, "all", NULL));
	dir = v3_walk(client, &top, "some");
	assert_lists_once(&dir, FILES, 30);
	stop_and_unmount("layers/merged");
}

static void so_does_a_large_directory_of_ramfs(void)
{
	struct fh dir;

	mount_here("ramfs", "ram", "");
	populate("ram", MANY_FILES);
	dir = export_only("ram");
	assert_lists_once(&dir, MANY_FILES, 2);
}

static pid_t start_bindfs(void)
{
	pid_t pid = local_start((const char *[]){ "bindfs", "-f", "source", "bound", NULL });

	for (int64_t deadline = clock_ms() + PATIENCE_MS; !local_exists("bound/0"); sleep_ms(10))
		expect(clock_ms() < deadline, "bindfs does not come up");
	return pid;
}

static void stop_bindfs(pid_t pid)
{
	stop_and_unmount("bound");
	must(waitpid(pid, NULL, 0));
}

static pid_t set_up_bindfs(size_t files)
{
	local_mkdir("source", 0755);
	local_mkdir("bound", 0755);
	populate("source", files);
	return start_bindfs();
}

static void so_does_fuse(void)
{
	pid_t bindfs = set_up_bindfs(FILES);
	struct fh dir = export_only("bound");

	assert_lists_once(&dir, FILES, 100);
	stop_bindfs(bindfs);
}

/* libfuse numbers files in the order in which they are looked up. */
static void a_restarted_fuse_daemon_gives_no_other_file(void)
{
	pid_t bindfs = set_up_bindfs(3);
	struct fh dir = export_only("bound");
	struct fh file = v3_walk(client, &dir, "1");

	stop_bindfs(bindfs);
	bindfs = start_bindfs();
	start_again();
	v3_walk(client, &dir, "2");
	assert_stale(&file);
	stop_bindfs(bindfs);
}

static const struct wire_test tests[] = {
	WIRE_TEST(an_overlay_lists_all_while_entries_are_removed),
	WIRE_TEST(so_does_a_large_directory_of_ramfs),
	WIRE_TEST(so_does_fuse),
	WIRE_TEST(a_restarted_fuse_daemon_gives_no_other_file),
};

WIRE_MAIN(tests)
