/*
 * Versions 1 and 2 of MOUNT, their short handles, and paths with symbolic links.
 *
 * Run: cell check host asan TRANSPORT=udp
 * Run: cell check host asan FORCE_DEFER=1
 * Run: cell full host asan DAEMON=user EXPORT_FS=overlay
 */
#include <stdio.h>

#include "tests/filesystems/disks.h"

enum {
	MNT_EXPORTALL = 6,
	MNT_PATHCONF = 7,
	PPATHCNF_WORDS = 10,
};

static struct call *start_mount(uint32_t version, uint32_t procedure)
{
	struct client *mounter = connect_with(server_mount_options(options_from(ALPHA)));

	return call_start(call_scratch(mounter), PROGRAM_MOUNT, version, procedure);
}

static void assert_first_export_is(struct call *call, const char *relative)
{
	struct text path;

	assert_true(get_bool(call_run(call)));
	get_string(call, path.s, sizeof(path.s));
	assert_string_equal(path.s, server_path(server, relative).s);
}

static void every_version_lists_the_exports(void)
{
	for (uint32_t version = 1; version <= 3; version++)
		assert_first_export_is(start_mount(version, MNT_EXPORT), "export");
	assert_first_export_is(start_mount(1, MNT_EXPORTALL), "export");
	assert_int_equal(call_try(start_mount(1, MNT_PATHCONF)), RPC_PROCUNAVAIL);
	assert_int_equal(call_try(start_mount(3, MNT_EXPORTALL)), RPC_PROCUNAVAIL);
	assert_int_equal(call_try(start_mount(4, MNT_NULL)), RPC_PROGVERSMISMATCH);
}

static uint32_t name_max_of(const char *relative)
{
	struct call *call = start_mount(2, MNT_PATHCONF);
	uint32_t words[PPATHCNF_WORDS];

	put_string(call, server_path(server, relative).s);
	call_run(call);
	for (size_t i = 0; i < PPATHCNF_WORDS; i++)
		words[i] = get_u32(call);
	get_end(call);
	return words[3];
}

static void pathconf_tells_only_of_exports(void)
{
	assert_int_equal(name_max_of("export"), NAME_MAX);
	assert_int_equal(name_max_of("state"), 0);
}

static void a_boot_loader_reads_a_file(void)
{
	struct fh dir, file;
	struct v3_data data;

	local_mkdir("boot", 0755);
	local_write("boot/Image", TEXT, 0644);
	for (uint32_t version = 1; version <= 2; version++) {
		uint64_t scans = server_stat(server, "scans");

		assert_ok(old_mount(ALPHA, version, "export/boot", &dir));
		close_cached_files();
		file = v3_walk(client, &dir, "Image");
		assert_int_equal(file.len, dir.len);
		assert_ok(v3_read(client, &file, 0, 1024, &data));
		assert_bytes_equal(data.bytes, TEXT);
		assert_int_equal(server_stat(server, "scans"), scans);
	}
}

static void a_short_handle_lasts_as_long_as_its_file(void)
{
	struct fh dir, kept, replaced;

	local_write("kept", TEXT, 0644);
	local_write("replaced", TEXT, 0644);
	assert_ok(old_mount(ALPHA, 2, "export", &dir));
	kept = v3_walk(client, &dir, "kept");
	replaced = v3_walk(client, &dir, "replaced");
	server_stop(server);
	must(rename("kept", "moved"));
	must(unlink("replaced"));
	local_write("replaced", TEXT, 0644);
	start_again();
	assert_leads_to(&kept, "moved");
	assert_stale(&replaced);
}

static void a_short_handle_is_signed(void)
{
	struct fh dir;

	assert_ok(old_mount(ALPHA, 2, "export", &dir));
	assert_leads_to(&dir, ".");
	for (uint32_t i = 0; i < dir.len; i++) {
		struct fh altered = dir;
		uint32_t status;

		altered.data[i] ^= 1;
		status = v3_getattr(client, &altered, NULL);
		assert_true(status == ST_STALE || status == ST_BADHANDLE);
	}
}

static void a_short_handle_stays_in_its_export(void)
{
	struct fh top, dir, parent;

	local_mkdir("boot", 0755);
	local_mkdir("boot/dir", 0755);
	use_exports("$D/export/boot alpha.lab.test(ro)\n");
	assert_int_equal(old_mount(BETA, 2, "export/boot", &top), ST_ACCES);
	assert_int_equal(old_mount(ALPHA, 1, "export", &top), ST_ACCES);
	assert_ok(old_mount(ALPHA, 2, "export/boot", &top));
	assert_int_equal(v3_getattr(connect_from(BETA), &top, NULL), ST_ACCES);

	client = connect_from(ALPHA);
	dir = v3_walk(client, &top, "dir");
	parent = v3_walk(client, &dir, "../..");
	assert_true(fh_equal(&parent, &top));
	must(rename("boot/dir", "dir"));
	assert_int_equal(v3_lookup(client, &dir, "..", NULL), ST_STALE);
}

static void assert_mounts_as(const char *link, const char *real)
{
	struct fh by_link, by_name;

	assert_ok(mount_as(options_from(ALPHA), link, &by_link));
	assert_ok(mount_as(options_from(ALPHA), real, &by_name));
	assert_true(fh_equal(&by_link, &by_name));
}

static void link_to(const char *target, const char *link)
{
	must(symlink(server_path(server, target).s, link));
}

static void mnt_follows_links_into_an_export(void)
{
	local_run((const char *[]){ "mkdir", "-p", "a/dir/below", "a/inner", "b", NULL });
	use_exports("$D/export/a *(rw)\n$D/export/a/inner *(ro)\n$D/export/b *(rw)\n");
	link_to("export/a/dir", "a/absolute");
	link_to("export/a/dir", "outside");
	link_to("export/b", "a/across");
	must(symlink("inner", "a/relative"));
	assert_mounts_as("export/a/absolute", "export/a/dir");
	assert_mounts_as("export/outside", "export/a/dir");
	assert_mounts_as("export/outside/below", "export/a/dir/below");
	assert_mounts_as("export/a/across", "export/b");
	assert_mounts_as("export/a/relative", "export/a/inner");
}

/* The answer is the same whether or not the target exists. */
static void mnt_refuses_a_link_that_leads_out(void)
{
	static const char *const links[] = { "a/out", "a/dangling", "a/loop", "a/theirs",
					     "theirs" };

	local_run((const char *[]){ "mkdir", "a", "b", "private", NULL });
	use_exports("$D/export/a *(rw)\n$D/export/b beta.lab.test(rw)\n");
	link_to("export/private", "a/out");
	link_to("export/absent", "a/dangling");
	link_to("export/a/loop", "a/loop");
	link_to("export/b", "a/theirs");
	link_to("export/b", "theirs");
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		assert_int_equal(mount_as(options_from(ALPHA), text("export/%s", links[i]).s, NULL),
				 ST_ACCES);
}

static const struct wire_test tests[] = {
	WIRE_TEST(every_version_lists_the_exports),
	WIRE_TEST(pathconf_tells_only_of_exports),
	WIRE_TEST(a_boot_loader_reads_a_file),
	WIRE_TEST(a_short_handle_lasts_as_long_as_its_file),
	WIRE_TEST(a_short_handle_is_signed),
	WIRE_TEST(a_short_handle_stays_in_its_export),
	WIRE_TEST(mnt_follows_links_into_an_export),
	WIRE_TEST(mnt_refuses_a_link_that_leads_out),
};

WIRE_MAIN(tests)
