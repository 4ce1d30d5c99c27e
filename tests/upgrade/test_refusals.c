/*
 * Upgrades that cannot succeed. The old server goes on as it was, and the command says why.
 *
 * Run: cell check host asan
 */
#include "tests/upgrade/rig.h"

static void assert_refused(struct v4_file *file, const char *reason)
{
	struct text answer = server_path(server, "answer");
	pid_t before = serving_pid();

	assert_false(try_upgrade());
	expect(local_mentions(answer.s, reason), "the answer was: %s", local_read(answer.s).data);
	assert_int_equal(serving_pid(), before);
	assert_ok(v4_write(file, 0, TEXT));
	assert_false(is_unlocked("file"));
}

static void install(const char *content, mode_t mode)
{
	struct text program = server_path(server, "bin/rnfsd");

	unlink(program.s);
	local_write(program.s, bytes_of(content), mode);
}

static void a_bad_program(void)
{
	struct text program = server_path(server, "bin/rnfsd"), good = server_path(server, "good");
	struct v4_file *file;

	run_from_copy();
	file = locked_file(1, "file");
	must(rename(program.s, good.s));
	assert_refused(file, "No such file");
	install("rubbish", 0755);
	assert_refused(file, "Exec format error");
	install("#!/bin/sh\necho 'a library is missing' >&2; exit 127\n", 0755);
	assert_refused(file, "a library is missing");
	install("#!/bin/sh\nkill -SEGV $$\n", 0755);
	assert_refused(file, "Segmentation fault");
	must(rename(good.s, program.s));
	server_upgrade(server);
	assert_ok(v4_unlock(file, WHOLE_FILE));
}

static void bad_settings_or_exports(void)
{
	struct v4_file *file = locked_file(0, "file");
	int taken = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	struct sockaddr_in addr = {
		AF_INET, htons(PORT_NFS + 1), { htonl(INADDR_LOOPBACK) }, { 0 }
	};

	server_set_settings(server, "leese = 5;");
	assert_refused(file, "leese");
	must(bind(taken, (struct sockaddr *)&addr, sizeof(addr)));
	must(listen(taken, 1));
	server_set_settings(server, text("port = %d;", PORT_NFS + 1).s);
	assert_refused(file, "it is in use");
	close(taken);
	server_set_settings(server, "");
	server_set_exports(server, "$D/export *(rw,no_such_option)\n");
	assert_refused(file, "no_such_option");
}

static void another_identity(void)
{
	struct text identity = server_path(server, "state/identity");
	struct v4_file *file = locked_file(1, "file");

	must(unlink(identity.s));
	assert_refused(file, "is not that of the last server");
}

static void a_hung_disk(void)
{
	struct v4_file *file = locked_file(1, "file");
	struct call *stuck = call_new(client);
	struct v3_data data;
	struct fh hung;

	mount_here("gatefs", "hung", NULL);
	use_exports("$D/export *(rw,no_root_squash)\n$D/export/hung *(rw,fsid=9)\n");
	hung = server_mount(server, "export/hung");
	hung = v3_walk(client, &hung, "file");
	gate_shut(GATE_FUSE);
	call_send(v3_put_read(stuck, &hung, 0, 1));
	assert_true(client_flush(client, PATIENCE_MS));
	gate_await_waiter(GATE_FUSE);
	assert_refused(file, "a call has not finished");
	gate_open(GATE_FUSE);
	assert_ok(v3_get_read(stuck, &data));
	server_upgrade(server);
	assert_ok(v3_read(client, &hung, 0, 1, &data));
}

static const struct wire_test tests[] = {
	WIRE_TEST(bad_settings_or_exports, .fresh = true),
	WIRE_TEST(another_identity, .fresh = true), WIRE_TEST(a_hung_disk, .fresh = true),
	WIRE_TEST(a_bad_program, .fresh = true), /* last, as it leaves the build */
};

WIRE_MAIN(tests)
