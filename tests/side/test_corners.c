/*
 * Paths that only a restart, a reload or a crowd leads to.
 *
 * Run: cell check host asan
 */
#include <sys/mount.h>

#include "tests/side/nlm.h"

enum {
	MANY_EXPORTS = 100,
	MAX_SESSIONS = 16,
	MAX_HOSTS_AT_ADDRESS = 256,
};

static void a_handle_below_a_mount_outlasts_a_restart(void)
{
	const struct fh *file;
	struct v3_data data;

	mount_here("tmpfs", "first", "");
	mount_here("tmpfs", "with space", "");
	local_write("with space/file", TEXT, 0644);
	export_to("*(rw,crossmnt)");
	file = handle("with space/file");

	server_stop(server);
	start_again();
	assert_ok(v3_read(client, file, 0, io_max, &data));
	assert_bytes_equal(data.bytes, TEXT);

	/* Another file system at that place is not to be taken for it. */
	server_stop(server);
	must(mount("other", "with space", "tmpfs", 0, ""));
	local_write("with space/file", TEXT, 0644);
	start_again();
	assert_int_equal(v3_getattr(client, file, NULL), ST_STALE);
	must(umount2("with space", MNT_DETACH));
}

static void a_long_list_of_exports_arrives_whole(void)
{
	struct client *caller = connect_with(server_mount_options(server_nfs_options(server)));
	struct buffer exports = { 0 };
	struct call *call;
	int listed = 0;

	for (int i = 0; i < MANY_EXPORTS; i++) {
		struct text line = text("$D/export/%03d *(ro)\n", i);

		local_mkdir(text("%03d", i).s, 0755);
		buffer_append(&exports, line.s, strlen(line.s));
	}
	buffer_append(&exports, "", 1);
	use_exports((char *)exports.data);
	free(exports.data);

	call = call_run(call_start(call_scratch(caller), PROGRAM_MOUNT, 3, MNT_EXPORT));
	while (get_bool(call)) {
		assert_bytes_equal(get_opaque(call),
				   bytes_of(text("%s/export/%03d", server->dir, listed++).s));
		while (get_bool(call))
			get_opaque(call);
	}
	get_end(call);
	assert_int_equal(listed, MANY_EXPORTS);
}

static void a_pseudo_directory_goes_stale_with_its_last_export(void)
{
	struct session *session = log_in(1);
	struct fh above;

	local_mkdir("above", 0755);
	local_mkdir("above/a", 0755);
	local_mkdir("b", 0755);
	use_exports("$D/export/above/a *(ro)\n$D/export/b *(ro)\n");
	assert_ok(v4_walk(session, NULL, server_path(server, "export/above").s, &above));
	assert_ok(v4_walk(session, &above, "a", NULL));
	use_exports("$D/export/b *(ro)\n");
	assert_int_equal(v4_walk(session, &above, "a", NULL), ST_STALE);
}

static void a_client_has_only_so_many_sessions(void)
{
	struct session *session = log_in(1), more = *session;

	for (uint32_t count = 2; count <= MAX_SESSIONS; count++)
		assert_ok(v4_create_session(&more, count, AUTH_NONE));
	assert_int_equal(v4_create_session(&more, MAX_SESSIONS + 1, AUTH_NONE), ST_NOSPC);
	assert_ok(v4_renew(session));
}

static void an_address_has_only_so_many_lock_hosts(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct lockd_lock lock = lockd_process(ALPHA, file), other = lockd_process(BETA, file);

	lock.shared = other.shared = true;
	for (int i = 0; i <= MAX_HOSTS_AT_ADDRESS; i++) {
		struct text name = text("host%d", i);

		lock.host = name.s;
		assert_int_equal(lockd_run(LOCKD_NM_LOCK, lock),
				 i < MAX_HOSTS_AT_ADDRESS ? LCK_GRANTED : LCK_NOLOCKS);
	}
	assert_lockd(NM_LOCK, other, GRANTED);
}

static void users_cannot_use_up_their_machines_lock_hosts(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct lockd_lock kernel = lockd_process(ALPHA, file), user = kernel;
	struct client_options options = options_from(ALPHA);

	export_to("*(rw,insecure)");
	options.unreserved = true;
	user.client = connect_with(options);
	user.shared = kernel.shared = true;
	for (int i = 0; i < MAX_HOSTS_AT_ADDRESS; i++) {
		struct text name = text("host%d", i);

		user.host = name.s;
		assert_lockd(NM_LOCK, user, GRANTED);
	}
	assert_lockd(NM_LOCK, kernel, GRANTED);
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_handle_below_a_mount_outlasts_a_restart),
	WIRE_TEST(a_long_list_of_exports_arrives_whole),
	WIRE_TEST(a_pseudo_directory_goes_stale_with_its_last_export),
	WIRE_TEST(a_client_has_only_so_many_sessions),
	WIRE_TEST(an_address_has_only_so_many_lock_hosts, .fresh = true),
	WIRE_TEST(users_cannot_use_up_their_machines_lock_hosts, .fresh = true),
};

WIRE_MAIN(tests)
