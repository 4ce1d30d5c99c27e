/*
 * A source of users and groups that is down takes nobody's identity away. A reload stands in for
 * the passing of upcall_ttl: it makes the next call wait for a fresh look-up.
 *
 * Run: cell check host asan TRANSPORT=tcp
 */
#include "tests/gss/outage.h"
#include "tests/gss/realm.h"

#define LAST   "files outage"
#define HIDDEN "outage files" /* The C library reports only that "files" has no such name. */

static void use_sources(const char *sources, const char *clients)
{
	const char *path = getenv("LD_LIBRARY_PATH");

	unlink(OUTAGE);
	unlink(EXPELLED);
	must(setenv("LD_LIBRARY_PATH", text("%s/tests/gss:%s", server->build, path).s, 1));
	local_write("/etc/nsswitch.conf",
		    bytes_of(text("passwd: %s\ngroup: %s\nhosts: files\n", sources, sources).s),
		    0644);
	server_stop(server);
	start_again();
	realm_export_to(clients, "");
}

static void announce(const char *file)
{
	local_write(file, TEXT, 0644);
	assert_true(server_reload(server));
}

static const struct fh *file_of(uid_t uid, gid_t gid, mode_t mode)
{
	const struct fh *file = make_file("file", TEXT, mode);

	must(chown("file", uid, gid));
	return file;
}

static uint32_t append(const struct fh *file)
{
	return v3_write(client, file, TEXT.len, TEXT, WRITE_FILE_SYNC, NULL);
}

static void keep_user_through_outage(const char *sources)
{
	const struct fh *file = file_of(REMOTE_UID, 0, 0600);

	use_sources(sources, ALL_FLAVORS);
	become_principal("stranger", KRB5);
	assert_ok(append(file));
	announce(OUTAGE);
	assert_ok(append(file));
	assert_ok(v3_create(client, &root, "new", CREATE_GUARDED, V3_MODE(0600), NULL));
	assert_int_equal(local_stat("new").st_uid, REMOTE_UID);
}

static void a_context_keeps_its_user_while_the_source_is_down(void)
{
	keep_user_through_outage(LAST);
}

static void a_context_keeps_its_user_when_a_later_source_hides_the_outage(void)
{
	keep_user_through_outage(HIDDEN);
}

static void a_new_context_waits_for_the_source(void)
{
	use_sources(LAST, ALL_FLAVORS);
	announce(OUTAGE);
	become_principal("stranger", KRB5);
	assert_int_equal(v3_mkdir(client, &root, "new", V3_MODE(0700), NULL), ST_DELAY);
	assert_true(server_logged(server, "nsswitch.conf is unavailable"));
	must(unlink(OUTAGE));
	assert_true(server_reload(server));
	assert_ok(v3_mkdir(client, &root, "new", V3_MODE(0700), NULL));
	assert_int_equal(local_stat("new").st_uid, REMOTE_UID);
}

static void a_known_user_waits_even_if_a_later_source_hides_the_outage(void)
{
	keep_user_through_outage(HIDDEN);
	become_principal("stranger", KRB5);
	assert_int_equal(v3_mkdir(client, &root, "dir", V3_MODE(0700), NULL), ST_DELAY);
}

static void a_local_user_keeps_a_group_whose_source_is_down(void)
{
	const struct fh *file = file_of(0, REMOTE_GID, 0660);

	use_sources(LAST, ALL_FLAVORS);
	become_principal("alice", KRB5);
	assert_ok(append(file));
	announce(OUTAGE);
	assert_ok(append(file));

	must(unlink(OUTAGE));
	announce(EXPELLED);
	assert_int_equal(append(file), ST_ACCES);
}

static void managed_groups_outlast_an_outage(void)
{
	const struct fh *file = file_of(0, REMOTE_GID, 0660);

	use_sources(HIDDEN, "*(rw)");
	become(REMOTE_UID);
	assert_ok(append(file));
	announce(OUTAGE);
	assert_ok(append(file));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_context_keeps_its_user_while_the_source_is_down),
	WIRE_TEST(a_context_keeps_its_user_when_a_later_source_hides_the_outage),
	WIRE_TEST(a_new_context_waits_for_the_source),
	WIRE_TEST(a_known_user_waits_even_if_a_later_source_hides_the_outage),
	WIRE_TEST(a_local_user_keeps_a_group_whose_source_is_down),
	WIRE_TEST(managed_groups_outlast_an_outage, .settings = "manage_gids = true;"),
};

WIRE_MAIN(tests)
