/*
 * What the audit log says, and how it behaves when it is rotated, full or cut short.
 *
 * Run: cell check host asan XPRTSEC=mtls FORCE_DEFER=1
 * Run: cell full host tsan XPRTSEC=mtls
 */
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/audit/reader.h"

#define assert_lines(...) \
	assert_all((const char *[]){ __VA_ARGS__ }, ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })))

static void assert_all(const char *const *wanted, size_t count)
{
	json_t *lines = audit_lines();

	for (size_t i = 0; i < count; i++)
		assert_line(json_array_get(lines, i), wanted[i]);
	expect(json_array_size(lines) == count, "one line too many: %s",
	       json_dumps(json_array_get(lines, count), JSON_COMPACT));
}

static void a_line_says_who_did_what(void)
{
	static const char first[] =
		"'event':'create','result':'ok','path':'$/file','type':'file','mode':'0640',"
		"'owner':77,'export':'$','uid':77,'gid':78,'claimed_uid':0,'claimed_gid':0,"
		"'client':'127.0.0.1','protocol':'nfs3','certificate':'CN=alder'";
	struct v3_object made;

	audit_begin("rw,audit,anonuid=77,anongid=78");
	assert_ok(v3_create(client, &root, "file", CREATE_GUARDED, V3_MODE(0640), &made));
	assert_ok(v3_create(client, &root, "file", CREATE_UNCHECKED, V3_MODE(0640), NULL));
	assert_ok(v3_write(client, &made.fh, 0, TEXT, WRITE_FILE_SYNC, NULL));
	assert_ok(v3_setattr(client, &made.fh, &(struct v3_sattr){ .set = SET_MTIME_NOW }, NULL,
			     NULL));
	assert_ok(v3_setattr(client, &made.fh, V3_MODE(0600), NULL, NULL));
	assert_ok(v3_rename(client, &root, "file", &root, "new (deleted)", NULL));
	assert_ok(v3_link(client, &made.fh, &root, "link", NULL));
	become(ALICE);
	assert_ok(v3_remove(client, &root, "link", NULL));
	assert_int_equal(v3_remove(client, &root, "link", NULL), ST_NOENT);
	assert_lines(first, "'event':'setattr','path':'$/file','mode':'0600'",
		     "'event':'rename','path':'$/file','new_path':'$/new (deleted)'",
		     "'event':'link','path':'$/new (deleted)','new_path':'$/link'",
		     "'event':'remove','result':'ok','path':'$/link','uid':1000,'claimed_uid':1000",
		     "'event':'remove','result':'ENOENT'");
}

static void each_refusal_appears_once(void)
{
	const struct fh *secret = make_file("secret", TEXT, 0600), *dir = make_dir("dir", 0755);
	struct session *session = log_in(1);
	struct v4_file file = { 0 };
	struct fh found;

	make_file("dir/file", TEXT, 0644);
	make_dir("private", 0700);
	audit_begin("rw,audit");
	become(ALICE);
	session->client->cred = client->cred;
	assert_int_equal(v3_remove(client, dir, "file", NULL), ST_ACCES);
	assert_int_equal(v3_read(client, secret, 0, 1, NULL), ST_ACCES);
	assert_int_equal(v3_setattr(client, secret, V3_MODE(0666), NULL, NULL), ST_PERM);
	assert_int_equal(v4_open(session, secret, NULL, &file), ST_ACCES);
	assert_int_equal(v4_walk(session, &root, "private/x", &found), ST_ACCES);
	use_exports("$D/export *(ro,audit)\n");
	assert_int_equal(v3_mkdir(client, &root, "new", V3_MODE(0755), NULL), ST_ROFS);
	use_exports("$D/export 192.0.2.9(rw,audit)\n");
	assert_int_equal(v3_getattr(client, &root, NULL), ST_ACCES);
	use_exports("$D/export *(rw,audit,xprtsec=tls)\n");
	assert_int_equal(v4_walk(session, &root, "dir", &found), ST_WRONGSEC);
	assert_lines("'event':'remove','result':'EACCES','path':'$/dir/file'",
		     "'event':'refused','operation':'read','path':'$/secret','uid':1000",
		     "'event':'setattr','result':'EPERM','path':'$/secret','mode':'0666'",
		     "'event':'refused','operation':'open','protocol':'nfs4'",
		     "'event':'refused','operation':'lookup','path':'$/private'",
		     "'event':'create','result':'EROFS','path':'$/new','type':'directory'",
		     "'event':'refused','reason':'unmatched host','path':'$','claimed_uid':1000",
		     "'event':'refused','protocol':'nfs4','path':'$'");
}

static void all_adds_opens_and_first_reads_and_writes(void)
{
	const struct fh *fh = make_file("file", TEXT, 0666);
	struct v4_file *file;

	audit_begin("rw,no_root_squash,audit=all");
	file = open4(log_in(1), "other");
	for (int i = 0; i < 3; i++) {
		assert_ok(v4_write(file, 0, TEXT));
		assert_ok(v3_read(client, fh, 0, 1, NULL));
		assert_ok(v3_write(client, fh, 0, TEXT, WRITE_FILE_SYNC, NULL));
	}
	become(BOB);
	assert_ok(v3_read(client, fh, 0, 1, NULL));
	assert_lines("'event':'create','path':'$/other'",
		     "'event':'open','path':'$/other','access':'both'",
		     "'event':'write','path':'$/other'", "'event':'read','path':'$/file','uid':0",
		     "'event':'write','path':'$/file'",
		     "'event':'read','path':'$/file','uid':1001");
}

static void a_new_acl_is_logged_in_posix_form(void)
{
	const struct fh *fh = make_file("file", TEXT, 0644);
	struct call *call;
	size_t begun;

	audit_begin("rw,no_root_squash,audit");
	call = v4_op(v4_begin(log_in(1), fh), OP_SETATTR);
	put_stateid(call, NULL);
	begun = put_attrs_begin(call, ATTR(ACL));
	put_u32(call, 1);
	put_u64(call, 0); /* It allows, and has no flags. */
	put_u32(call, 1); /* to read */
	put_string(call, "OWNER@");
	put_attrs_end(call, begun);
	assert_ok(v4_run(call, OP_SETATTR));
	assert_lines("'event':'setacl','result':'ok','path':'$/file','acl':'u::r--,g::---,o::---'");
}

static void any_name_stays_text_and_can_be_recovered(void)
{
	static const char *const pieces[] = { "\n",	  "\"",	      "\\",
					      "\033[2J",  "é",	      "\xff",
					      "\xc2\x9b", "\xe2\x82", "\xed\xa0\x80",
					      "😀",	  "\\012",    "\xf4\x90\x80\x80",
					      "\xc0\xaf", "x" };
	struct text names[60];
	uint64_t seed = random_seed();
	json_t *lines;

	audit_begin("rw,audit");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		names[i] = text("%s", "");
		for (uint64_t left = 1 + random_below(&seed, 60); left > 0; left--)
			names[i] = text("%s%s", names[i].s,
					pieces[random_below(&seed, ARRAY_SIZE(pieces))]);
		assert_int_equal(v3_remove(client, &root, names[i].s, NULL), ST_NOENT);
	}
	assert_int_equal(v3_remove(client, &root, "é😀", NULL), ST_NOENT);
	lines = audit_lines();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(strrchr(audit_text(json_array_get(lines, i), "path").s, '/') +
					    1,
				    names[i].s);
	assert_line(json_array_get(lines, ARRAY_SIZE(names)), "'path':'$/é😀'");
}

static void make(const char *name)
{
	assert_ok(v3_mkdir(client, &root, name, V3_MODE(0755), NULL));
}

static void rotation_needs_no_signal(void)
{
	audit_begin("rw,audit");
	make("first");
	assert_lines("'path':'$/first'");
	must(rename(AUDIT_LOG, AUDIT_LOG ".1"));
	make("second");
	assert_lines("'path':'$/second'");
	assert_int_equal(local_stat(AUDIT_LOG).st_mode & ALLPERMS, 0600);
	assert_false(local_mentions(AUDIT_LOG ".1", "second"));
	must(truncate(AUDIT_LOG, 0));
	make("third");
	assert_lines("'path':'$/third'");
}

static void await_text(const char *path, const char *phrase)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS;
	     !local_exists(path) || !local_mentions(path, phrase); sleep_ms(10))
		expect(clock_ms() < deadline, "%s never says \"%s\"", path, phrase);
}

static void rnfsctl_follows_one_directory(void)
{
	const struct fh *watched = make_dir("watched", 0777);
	pid_t pid;

	audit_begin("rw,audit");
	pid = local_start(
		(const char *[]){ "sh", "-c", "exec \"$0/rnfsctl\" audit \"$1\" >/run/seen 2>&1",
				  server->build, server_path(server, "export/watched/").s, NULL });
	await_text("/run/seen", "following");
	make("watched too");
	assert_ok(v3_mkdir(client, watched, "a b\n", V3_MODE(0755), NULL));
	assert_ok(v3_rename(client, &root, "watched too", watched, "in", NULL));
	await_text("/run/seen", "rename ok");
	must(kill(pid, SIGTERM));
	must(waitpid(pid, NULL, 0));
	assert_true(local_mentions("/run/seen",
				   text("create ok path=\"%s/export/watched/a b", server->dir).s));
	assert_false(local_mentions("/run/seen",
				    text("create ok path=\"%s/export/watched too", server->dir).s));
}

static void a_full_log_holds_changes_back_and_loses_none(void)
{
	char name[NAME_MAX + 1] = "";
	const struct fh *deep = &root;
	struct text path = text(".");
	uint32_t status;
	size_t made = 0;
	json_t *lines;

	memset(name, '\\', NAME_MAX);
	for (int depth = 0; depth < 7; depth++) {
		path = text("%s/%s", path.s, name);
		deep = make_dir(path.s + 2, 0777);
	}
	mkdir(AUDIT_DIR, 0700);
	must(mount("tmpfs", AUDIT_DIR, "tmpfs", 0, "size=64k"));
	audit_begin("rw,async,audit");
	while ((status = v3_mkdir(client, deep, text("%zu", made).s, V3_MODE(0755), NULL)) == ST_OK)
		expect(++made < 1000, "the backlog has no limit");
	assert_int_equal(status, ST_DELAY);
	assert_false(local_exists(text("%s/%zu", path.s, made).s));
	assert_true(server_logged(server, "No space left on device"));
	assert_ok(v3_getattr(client, &root, NULL));
	assert_int_equal(v3_setattr(client, &root, V3_MODE(0), NULL, NULL), ST_DELAY);
	use_exports("$D/export *(ro,audit)\n");
	assert_int_equal(v3_remove(client, &root, "x", NULL), ST_ROFS);

	must(mount("tmpfs", AUDIT_DIR, "tmpfs", MS_REMOUNT, "size=16m"));
	await_text(AUDIT_LOG, "\"lost\"");
	lines = audit_lines();
	assert_int_equal(json_array_size(lines), made + 1);
	for (size_t i = 0; i < made; i++) {
		const json_t *logged = json_object_get(json_array_get(lines, i), "path");

		assert_string_equal(strrchr(json_string_value(logged), '/'), text("/%zu", i).s);
	}
	assert_line(json_array_get(lines, made), "'event':'lost','count':1");
	assert_true(server_logged(server, "is being written again"));
	must(umount2(AUDIT_DIR, MNT_DETACH));
}

static void a_stop_writes_everything_and_a_torn_line_spoils_no_other(void)
{
	audit_begin("rw,audit");
	make("last");
	server_stop(server);
	assert_true(local_mentions(AUDIT_LOG, "/last"));
	assert_true(local_mentions(AUDIT_LOG, "\"event\":\"stop\""));
	local_write(AUDIT_LOG, bytes_of("{\"time\":\"torn"), 0600);
	start_again();
	await_text(AUDIT_LOG, "torn\n{\"time\"");
}

static void an_upgrade_keeps_every_line_in_order(void)
{
	size_t made = 0, index;
	json_t *lines, *line;

	audit_begin("rw,async,audit");
	for (int i = 0; i < 6; i++) {
		make(text("%d", i).s);
		if (i % 2 == 0) {
			server_upgrade(server);
			client_reconnect(client);
		}
	}
	lines = audit_lines();
	json_array_foreach(lines, index, line) {
		if (strcmp(audit_text(line, "event").s, "stop") != 0)
			assert_line(line, text("'path':'$/%zu'", made++).s);
	}
	assert_int_equal(made, 6);
	assert_int_equal(json_array_size(lines), made + 3);
}

static void a_log_that_cannot_be_opened_refuses_the_option(void)
{
	server_set_exports(server, "$D/export *(rw,audit)\n");
	assert_false(server_reload(server));
	assert_true(server_logged(server, "audit_log: cannot write to /run/absent/log"));
	mkdir(AUDIT_DIR, 0700);
	server_set_settings(server, AUDIT_SETTINGS);
	audit_begin("rw,audit");
	make("dir");
	assert_lines("'path':'$/dir'");
}

#define AUDIT_TEST(function, ...) WIRE_TEST(function, .settings = AUDIT_SETTINGS, __VA_ARGS__)

static const struct wire_test tests[] = {
	AUDIT_TEST(a_line_says_who_did_what),
	AUDIT_TEST(each_refusal_appears_once),
	AUDIT_TEST(all_adds_opens_and_first_reads_and_writes),
	AUDIT_TEST(a_new_acl_is_logged_in_posix_form),
	AUDIT_TEST(any_name_stays_text_and_can_be_recovered),
	AUDIT_TEST(rotation_needs_no_signal),
	AUDIT_TEST(rnfsctl_follows_one_directory),
	AUDIT_TEST(a_full_log_holds_changes_back_and_loses_none, .fresh = true),
	AUDIT_TEST(an_upgrade_keeps_every_line_in_order, .fresh = true),
	AUDIT_TEST(a_stop_writes_everything_and_a_torn_line_spoils_no_other, .fresh = true),
	WIRE_TEST(a_log_that_cannot_be_opened_refuses_the_option,
		  .settings = "audit_log = \"/run/absent/log\";"),
};

WIRE_MAIN(tests)
