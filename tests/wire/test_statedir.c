/*
 * No export serves the state directory, by any route.
 *
 * Run: cell check host asan TRANSPORT=tcp
 */
#include <stdio.h>
#include <sys/mount.h>

#include "tests/harness/harness.h"

#define INSIDE "home/state"

static struct fh old_dir, old_file;

/* Restarts the daemon with its state inside the export, having first taken handles there. */
static void move_state_inside(void)
{
	struct text outside = server_path(server, "state");

	local_mkdir("home", 0777);
	local_run((const char *[]){ "cp", "-a", outside.s, INSIDE, NULL });
	old_dir = *handle(INSIDE);
	old_file = *handle(INSIDE "/identity");
	server_stop(server);
	local_remove_tree(outside.s);
	must(symlink("home", "link"));
	must(symlink("export/link/state", outside.s));
	start_again();
}

static void move_state_back(void)
{
	server_stop(server);
	must(unlink(server_path(server, "state").s));
}

static bool lists(const struct fh *dir, const char *name)
{
	struct v3_listing listing = { 0 };
	struct call *call = v3_put_readdir(call_scratch(client), dir, true, &listing, 4096);
	struct v3_entry entry;
	bool found = false;

	call_send(call);
	assert_ok(v3_get_readdir(call, &listing));
	while (v3_get_entry(call, &listing, &entry))
		found |= strcmp(entry.name, name) == 0;
	return found;
}

static void no_name_leads_there(void)
{
	struct session *session;

	move_state_inside();
	session = log_in(2);
	local_mkdir("home/other", 0755);
	assert_int_equal(v3_lookup(client, handle("home"), "state", NULL), ST_ACCES);
	assert_int_equal(v4_walk(session, handle4(session, "home"), "state", &(struct fh){ 0 }),
			 ST_ACCES);
	assert_true(lists(handle("home"), "other"));
	assert_false(lists(handle("home"), "state"));
	assert_int_equal(mount_as(options_from(ALPHA), "export/" INSIDE, NULL), ST_ACCES);

	use_exports("$D/export/" INSIDE " *(rw,no_root_squash)\n");
	assert_int_equal(mount_as(options_from(ALPHA), "export/" INSIDE, NULL), ST_ACCES);
	move_state_back();
}

static void no_old_handle_leads_there(void)
{
	move_state_inside();
	assert_int_equal(v3_read(client, &old_file, 0, 100, NULL), ST_ACCES);
	assert_int_equal(v3_lookup(client, &old_dir, "identity", NULL), ST_ACCES);
	assert_int_equal(v3_remove(client, &old_dir, "identity", NULL), ST_ACCES);
	move_state_back();
}

static void no_second_name_leads_there(void)
{
	move_state_inside();
	export_to("*(rw,no_root_squash,crossmnt)");
	must(link(INSIDE "/identity", "hard"));
	assert_int_equal(v3_lookup(client, &root, "hard", NULL), ST_ACCES);

	local_mkdir("bound", 0755);
	must(mount(INSIDE, "bound", NULL, MS_BIND, NULL));
	assert_int_equal(v3_lookup(client, &root, "bound", NULL), ST_ACCES);
	assert_int_equal(mount_as(options_from(ALPHA), "export/bound", NULL), ST_ACCES);
	must(umount2("bound", MNT_DETACH));

	must(rename(INSIDE, "moved"));
	assert_int_equal(v3_lookup(client, &root, "moved", NULL), ST_ACCES);
	move_state_back();
}

/* Or the next start would take its key from a directory that the client had put there. */
static void no_client_changes_the_way_there(void)
{
	move_state_inside();
	local_write("file", TEXT, 0644);
	assert_int_equal(v3_rename(client, handle("home"), "state", &root, "a", NULL), ST_ACCES);
	assert_int_equal(v3_rename(client, &root, "home", &root, "a", NULL), ST_ACCES);
	assert_int_equal(v3_rename(client, &root, "file", &root, "link", NULL), ST_ACCES);
	assert_int_equal(v3_remove(client, &root, "link", NULL), ST_ACCES);
	assert_ok(v3_rename(client, &root, "file", handle("home"), "file", NULL));
	move_state_back();
}

static const struct wire_test tests[] = {
	WIRE_TEST(no_name_leads_there, .fresh = true),
	WIRE_TEST(no_old_handle_leads_there, .fresh = true),
	WIRE_TEST(no_second_name_leads_there, .fresh = true),
	WIRE_TEST(no_client_changes_the_way_there, .fresh = true),
};

WIRE_MAIN(tests)
