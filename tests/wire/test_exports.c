/*
 * MOUNT, and who may reach an export: client lists, ports, addresses and reloads.
 *
 * Run: cell full host plain DAEMON=user
 * Run: wire_cells tcp udp
 */
#include "tests/harness/harness.h"

static struct client *connect_to_mount(enum host host)
{
	return connect_with(server_mount_options(options_from(host)));
}

static struct call *start_mount(struct client *mounter, enum mnt_procedure procedure)
{
	return call_start(call_scratch(mounter), PROGRAM_MOUNT, 3, procedure);
}

/* MOUNT and NFS must agree: a handle that was obtained earlier or elsewhere is no ticket. */
static bool admitted(struct client_options options)
{
	uint32_t mounted = mount_as(options, "export", NULL);
	uint32_t listed = v3_lookup(connect_with(options), &root, ".", NULL);

	if (mounted == ST_OK) {
		assert_ok(listed);
		return true;
	}
	assert_int_equal(mounted, ST_ACCES);
	assert_true(listed == ST_ACCES || listed == ST_STALE || listed == ST_PERM);
	return false;
}

static void assert_admits(const char *clients, unsigned int hosts)
{
	use_exports(text("$D/export %s(rw)\n", clients).s);
	for (enum host host = 0; host < HOSTS; host++)
		expect(admitted(options_from(host)) == (hosts >> host & 1), "%s is wrong about %s",
		       clients, host_address(host));
}

static void mnt_gives_a_handle_and_flavors(void)
{
	struct client *mounter = connect_to_mount(ALPHA);
	struct v3_attr attr;
	uint32_t flavors;
	struct fh fh;

	get_end(call_run(start_mount(mounter, MNT_NULL)));
	assert_ok(mnt_mount(mounter, server_path(server, "export").s, &fh, &flavors));
	assert_int_equal(flavors, 1 << AUTH_SYS);
	assert_ok(v3_getattr(client, &fh, &attr));
	assert_attr_matches(&attr, ".");
}

static void mnt_takes_any_path_inside_the_export(void)
{
	static const char *const spellings[] = { "export/dir", "export//dir/", "export/./dir",
						 "export/dir/../dir" };
	const struct fh *dir = make_dir("dir", 0755);
	struct fh fh;

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		assert_ok(mount_as(options_from(ALPHA), spellings[i], &fh));
		assert_true(fh_equal(&fh, dir));
	}
	assert_int_equal(mount_as(options_from(ALPHA), "export/absent", NULL), ST_NOENT);
}

static void mnt_takes_no_path_outside(void)
{
	static const char *const paths[] = { "",	  "state",
					     "export/..", "export/../state",
					     "export/up", "export/out",
					     "exported",  "absent" };

	must(symlink("..", "up"));
	must(symlink(server_path(server, "state").s, "out"));
	local_mkdir("../exported", 0755);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		expect(mount_as(options_from(ALPHA), paths[i], NULL) != ST_OK, "mounted %s",
		       paths[i]);
}

static void export_lists_paths_and_clients(void)
{
	struct text listed = { "" }, word;
	struct call *call;

	local_mkdir("a", 0755);
	local_mkdir("b", 0755);
	use_exports("$D/export/a 198.51.100.0/24(rw)\n$D/export/b *.lab.test(ro)\n");
	call = call_run(start_mount(connect_to_mount(ALPHA), MNT_EXPORT));
	while (get_bool(call)) {
		do {
			get_string(call, word.s, sizeof(word.s));
			listed = text("%s%s ", listed.s, word.s);
		} while (get_bool(call));
	}
	get_end(call);
	assert_string_equal(listed.s, text("%s/export/a 198.51.100.0/24 %s/export/b *.lab.test ",
					   server->dir, server->dir)
					      .s);
}

static bool dump_has(struct client *mounter, enum host host, const char *relative)
{
	struct call *call = call_run(start_mount(mounter, MNT_DUMP));
	struct text name, path;
	bool found = false;

	while (get_bool(call)) {
		get_string(call, name.s, sizeof(name.s));
		get_string(call, path.s, sizeof(path.s));
		found |= strcmp(name.s, host_address(host)) == 0 &&
			 strcmp(path.s, server_path(server, relative).s) == 0;
	}
	get_end(call);
	return found;
}

static void dump_follows_mounts_and_unmounts(void)
{
	struct client *mounter = connect_to_mount(BETA);
	struct call *call;

	local_mkdir("dir", 0755);
	assert_ok(mount_as(options_from(BETA), "export", NULL));
	assert_ok(mount_as(options_from(BETA), "export/dir", NULL));
	assert_ok(mount_as(options_from(GAMMA), "export", NULL));
	assert_true(dump_has(mounter, BETA, "export") && dump_has(mounter, BETA, "export/dir"));

	call = start_mount(mounter, MNT_UMNT);
	put_string(call, server_path(server, "export").s);
	get_end(call_run(call));
	assert_true(!dump_has(mounter, BETA, "export") && dump_has(mounter, BETA, "export/dir"));

	get_end(call_run(start_mount(mounter, MNT_UMNTALL)));
	assert_true(!dump_has(mounter, BETA, "export/dir") && dump_has(mounter, GAMMA, "export"));
}

static void an_unlisted_client_is_refused_and_logged(void)
{
	uint64_t refusals = server_stat(server, "refusals");

	assert_admits(host_address(ALPHA), 1 << ALPHA);
	assert_true(server_stat(server, "refusals") > refusals);
	assert_true(server_logged(server, "refused mount request"));
	assert_true(server_logged(server, "unmatched host"));
}

static void every_client_form_is_enforced(void)
{
	assert_admits(text("%s/31", host_address(BETA)).s, 1 << BETA | 1 << GAMMA);
	assert_admits("0.0.0.0/0", ~0U);
	assert_admits("beta.lab.test", 1 << BETA);
	assert_admits("*.lab.test", 1 << ALPHA | 1 << BETA);
	assert_admits("@trusted", 1 << ALPHA);
}

static void each_client_gets_its_own_options(void)
{
	export_to(text("*(ro) %s(rw)", host_address(ALPHA)).s);
	assert_ok(v3_mkdir(connect_from(ALPHA), &root, "a", V3_MODE(0755), NULL));
	assert_int_equal(v3_mkdir(connect_from(BETA), &root, "b", V3_MODE(0755), NULL), ST_ROFS);
}

static void secure_demands_a_reserved_port(void)
{
	struct client_options options = options_from(ALPHA);

	options.unreserved = true;
	assert_false(admitted(options));
	assert_true(server_logged(server, "illegal port"));
	export_to("*(rw,insecure)");
	assert_true(admitted(options));
}

static void rdma_counts_as_secure(void)
{
	struct client_options options = options_from(ALPHA);

	options.source_port = 40000;
	assert_ok(v3_lookup(connect_with(options), &root, ".", NULL));
}

static void ipv6_clients_have_their_own_entries(void)
{
	struct client_options v4 = server_nfs_options(server), v6 = v4;
	struct slice content = noise(20000);
	const struct fh *file = make_file("file", content, 0644);
	struct v3_data data;

	v6.address = server->transport == TRANSPORT_RDMA ? "2001:db8::1" : "::1";
	use_exports(text("$D/export %s/64(ro)\n", v6.address).s);
	assert_true(admitted(v6));
	assert_false(admitted(v4));
	assert_ok(v3_read(connect_with(v6), file, 0, content.len, &data));
	assert_bytes_equal(data.bytes, content);
	use_exports("$D/export 0.0.0.0/0(ro)\n");
	assert_false(admitted(v6));
}

/* The test client itself fails a datagram from any other address than the one that it called. */
static void replies_leave_from_the_address_called(void)
{
	struct client_options options = options_from(ALPHA);

	options.address = host_address(BETA);
	assert_true(admitted(options));
}

static void a_reload_withdraws_access_at_once(void)
{
	const struct fh *file = make_file("file", TEXT, 0666);
	struct client *alpha = connect_from(ALPHA), *beta = connect_from(BETA);

	assert_ok(v3_write(alpha, file, 0, TEXT, WRITE_UNSTABLE, NULL));
	assert_ok(v3_write(beta, file, 0, TEXT, WRITE_UNSTABLE, NULL));
	use_exports(text("$D/export %s(ro)\n", host_address(ALPHA)).s);
	assert_int_equal(v3_write(alpha, file, 0, TEXT, WRITE_UNSTABLE, NULL), ST_ROFS);
	assert_ok(v3_read(alpha, file, 0, 100, NULL));
	assert_int_not_equal(v3_read(beta, file, 0, 100, NULL), ST_OK);

	use_exports("");
	assert_int_equal(v3_read(alpha, file, 0, 100, NULL), ST_STALE);
	use_exports("$D/export *(rw)\n");
	assert_ok(v3_write(beta, file, 0, TEXT, WRITE_UNSTABLE, NULL));
}

static void a_refused_reload_changes_nothing(void)
{
	server_set_exports(server, "$D/export *(ro)\n$D/state *(nonsense)\n");
	assert_false(server_reload(server));
	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(an_unlisted_client_is_refused_and_logged),
	WIRE_TEST(secure_demands_a_reserved_port, .only = ON_TCP | ON_UDP),
	WIRE_TEST(rdma_counts_as_secure, .only = ON_RDMA),
	WIRE_TEST(mnt_gives_a_handle_and_flavors),
	WIRE_TEST(mnt_takes_any_path_inside_the_export),
	WIRE_TEST(mnt_takes_no_path_outside),
	WIRE_TEST(export_lists_paths_and_clients),
	WIRE_TEST(dump_follows_mounts_and_unmounts),
	WIRE_TEST(every_client_form_is_enforced),
	WIRE_TEST(each_client_gets_its_own_options),
	WIRE_TEST(ipv6_clients_have_their_own_entries),
	WIRE_TEST(replies_leave_from_the_address_called),
	WIRE_TEST(a_reload_withdraws_access_at_once),
	WIRE_TEST(a_refused_reload_changes_nothing),
};

WIRE_MAIN(tests)
