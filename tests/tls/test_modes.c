/*
 * What a caller can reach in clear text, under TLS, and with a certificate.
 *
 * Run: cell check host asan XPRTSEC=mtls
 * Run: cell full host tsan XPRTSEC=mtls FORCE_DEFER=1
 */
#include <fcntl.h>

#include "tests/side/nlm.h"

enum mode {
	CLEAR,
	TLS,
	MTLS,
	MODES
};

static struct client *connect_as(const char *identity)
{
	struct client_options options = server_nfs_options(server);

	options.identity = identity;
	return connect_with(options);
}

static struct client *connect_in(enum mode mode)
{
	struct client_options options = server_nfs_options(server);

	options.certificates = mode == CLEAR ? NULL : options.certificates;
	options.identity = mode == MTLS ? "alder" : NULL;
	return connect_with(options);
}

static struct session *log_in_with(enum mode mode, uint32_t minor, const char *name)
{
	struct session *session = test_memory(sizeof(*session));

	v4_login(session, connect_in(mode), minor, name);
	return session;
}

static void every_list_admits_exactly_its_modes(void)
{
	static const char *const lists[] = { NULL,   "none",	  "tls",      "none:tls",
					     "mtls", "mtls:none", "tls:mtls", "none:tls:mtls" };
	struct session *sessions[MODES];

	make_file("file", TEXT, 0644);
	for (enum mode mode = CLEAR; mode < MODES; mode++)
		sessions[mode] = log_in_with(mode, 2, "lists");
	for (unsigned int bits = 1; bits < ARRAY_SIZE(lists); bits++) {
		export_to(text("*(rw,no_root_squash,xprtsec=%s)", lists[bits]).s);
		for (enum mode mode = CLEAR; mode < MODES; mode++) {
			struct session *session = sessions[mode];
			bool admitted = bits & 1U << mode;
			struct fh found;

			assert_int_equal(v3_getattr(session->client, &root, NULL),
					 admitted ? ST_OK : ST_ACCES);
			assert_int_equal(v4_walk(session, &root, "file", &found),
					 admitted ? ST_OK : ST_WRONGSEC);
			assert_int_equal(v4_walk(session, NULL,
						 server_path(server, "export/file").s + 1, &found),
					 admitted ? ST_OK : ST_WRONGSEC);
		}
	}
	assert_true(server_logged(server, "it came in clear text, and xprtsec= demands TLS"));
	assert_true(server_logged(server, "without a client certificate, and xprtsec= lacks tls"));
}

static void udp_is_refused(void)
{
	struct client_options options = server_nfs_options(server);
	struct client *datagrams;

	options.transport = TRANSPORT_UDP;
	datagrams = connect_with(options);
	assert_ok(v3_getattr(datagrams, &root, NULL));
	export_to("*(rw,xprtsec=tls:mtls)");
	assert_int_equal(v3_getattr(datagrams, &root, NULL), ST_ACCES);
}

static void an_inner_export_keeps_its_demand(void)
{
	struct session *clear = log_in_with(CLEAR, 1, "inner");
	struct fh found;

	make_dir("secret", 0777);
	make_file("secret/file", TEXT, 0644);
	use_exports("$D/export *(rw)\n$D/export/secret *(rw,xprtsec=mtls)\n");
	assert_int_equal(v4_walk(clear, &root, "secret/file", &found), ST_WRONGSEC);
	assert_ok(v4_walk(log_in_with(MTLS, 1, "inner"), &root, "secret/file", &found));
}

static void nfs3_locks_need_insecure_locks(void)
{
	struct lockd_lock lock = { .client = connect_in(CLEAR),
				   .fh = make_file("file", TEXT, 0666) };

	export_to("*(rw,xprtsec=mtls)");
	assert_lockd(NM_LOCK, lock, FAILED);
	assert_true(server_logged(server, "NFSv3 locks come in clear text"));
	export_to("*(rw,xprtsec=mtls,insecure_locks)");
	assert_lockd(NM_LOCK, lock, GRANTED);
	assert_lockd(UNLOCK, lock, GRANTED);
	lock.client = client;
	assert_int_equal(call_try(lockd_start(LOCKD_NM_LOCK, lock)), RPC_PROGUNAVAIL);
}

static void a_kept_reply_stays_under_tls(void)
{
	uint32_t xid = client->next_xid;
	struct client *again = connect_in(MTLS);

	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL));
	for (enum mode mode = CLEAR; mode < MTLS; mode++) {
		struct client *weaker = connect_in(mode);

		weaker->next_xid = xid;
		assert_int_equal(v3_mkdir(weaker, &root, "dir", V3_MODE(0755), NULL), ST_EXIST);
	}
	again->next_xid = xid;
	assert_ok(v3_mkdir(again, &root, "dir", V3_MODE(0755), NULL));
}

static void try_to_use(struct session thief, struct v4_file file)
{
	struct call *call = call_scratch(thief.client);

	file.session = &thief;
	assert_int_not_equal(v4_renew(&thief), ST_OK);
	assert_int_not_equal(v4_unlock(&file, WHOLE_FILE), ST_OK);
	assert_int_not_equal(v4_close(&file), ST_OK);
	if (thief.minor == 0)
		return;
	assert_int_equal(v4_bind(&thief), ST_BADSESSION);
	assert_int_equal(v4_create_session(&thief, 2, AUTH_NONE), ST_STALE_CLIENTID);
	put_fixed(v4_op(v4_start(call, thief.minor), OP_DESTROY_SESSION), thief.id, V4_ID_SIZE);
	assert_int_equal(v4_run(call, OP_DESTROY_SESSION), ST_BADSESSION);
	put_u64(v4_op(v4_start(call, thief.minor), OP_DESTROY_CLIENTID), thief.clientid);
	assert_int_equal(v4_run(call, OP_DESTROY_CLIENTID), ST_STALE_CLIENTID);
}

static void state_stays_under_tls(void)
{
	for (uint32_t minor = 0; minor <= 1; minor++) {
		struct text name = text("file%u", minor);
		struct session *owner = log_in_with(MTLS, minor, "owner");
		struct v4_file *file = open4(owner, name.s);

		assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		for (enum mode mode = CLEAR; mode < MTLS; mode++) {
			struct session thief = *owner;
			struct session *namesake = log_in_with(mode, minor, "owner");

			thief.client = namesake->client;
			try_to_use(thief, *file);
			assert_int_not_equal(namesake->clientid, owner->clientid);
			assert_int_equal(
				v4_lock(open4(namesake, name.s), LOCK_SHARED, WHOLE_FILE, NULL),
				ST_DENIED);
		}
		client_reconnect(owner->client);
		assert_ok(v4_unlock(file, WHOLE_FILE));
		assert_ok(v4_close(file));
	}
}

static uint32_t reclaim(enum mode mode, const struct fh *fh)
{
	struct v4_file file = { .reclaim = true };
	struct session session;

	assert_ok(v4_try_login(&session, connect_in(mode), 1, "owner"));
	return v4_open(&session, fh, NULL, &file);
}

static void a_reclaim_needs_the_same_mode(void)
{
	struct v4_file *file = open4(log_in_with(MTLS, 1, "owner"), "file");

	server_kill(server);
	start_again();
	assert_int_equal(reclaim(CLEAR, &file->fh), ST_RECLAIM_BAD);
	assert_int_equal(reclaim(TLS, &file->fh), ST_RECLAIM_BAD);
	assert_ok(reclaim(MTLS, &file->fh));
}

static void an_upgrade_closes_connections_and_keeps_their_bindings(void)
{
	struct session *owner = log_in_with(MTLS, 1, "owner"), thief = *owner;
	struct v4_file *file = open4(owner, "file");
	uint32_t xid = client->next_xid;

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL));
	server_upgrade(server);
	assert_true(client_await_close(client, PATIENCE_MS));

	thief.client = connect_in(CLEAR);
	try_to_use(thief, *file);
	thief.client->next_xid = xid;
	assert_int_equal(v3_mkdir(thief.client, &root, "dir", V3_MODE(0755), NULL), ST_EXIST);

	client_reconnect(client);
	client->next_xid = xid;
	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(0755), NULL));
	client_reconnect(owner->client);
	assert_ok(v4_unlock(file, WHOLE_FILE));
}

static void assert_dropped(struct client *stranger, const char *reason)
{
	assert_int_equal(call_try(v3_start(call_scratch(stranger), V3_GETATTR, &root, NULL)),
			 RPC_CANTRECV);
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !server_logged(server, reason);
	     sleep_ms(10))
		expect(clock_ms() < deadline, "the log does not say \"%s\"", reason);
}

static void bad_certificates_are_refused_with_a_reason(void)
{
	assert_dropped(connect_as("expired"),
		       "\"CN=expired\", issued by \"CN=ca\", is refused: certificate has expired");
	assert_dropped(connect_as("revoked"), "is refused: certificate revoked");
	assert_dropped(connect_as("foreign"),
		       "\"CN=other-ca\", is refused: unable to get local issuer");
	assert_dropped(connect_as("web"), "is refused: unsu");
	export_to("*(rw,xprtsec=mtls)");
	assert_ok(v3_getattr(connect_as("birch"), &root, NULL));
}

static void swap_files(const char *a, const char *b)
{
	must(renameat2(AT_FDCWD, text("%s/%s", server->certificates, a).s, AT_FDCWD,
		       text("%s/%s", server->certificates, b).s, RENAME_EXCHANGE));
}

static void swap_identities(const char *a, const char *b)
{
	swap_files(text("%s.pem", a).s, text("%s.pem", b).s);
	swap_files(text("%s.key", a).s, text("%s.key", b).s);
}

static void a_reload_drops_only_the_revoked(void)
{
	struct client *doomed;

	swap_files("ca.crl", "empty.crl");
	assert_true(server_reload(server));
	doomed = connect_as("revoked");
	assert_ok(v3_getattr(doomed, &root, NULL));
	swap_files("ca.crl", "empty.crl");
	assert_true(server_reload(server));
	assert_dropped(doomed, "closed the connection from");
	assert_true(server_logged(server, "certificate revoked"));
	assert_ok(v3_getattr(client, &root, NULL));
}

static void a_bad_certificate_leaves_the_old_in_force(void)
{
	uint64_t expiry = server_stat(server, "tls_certificate_expiry_seconds");

	assert_in_range(expiry - (uint64_t)time(NULL), 29 * 86400, 30 * 86400);
	swap_identities("server", "lapsed");
	assert_false(server_reload(server));
	swap_identities("server", "lapsed");
	swap_files("server.key", "renewed.key");
	assert_false(server_reload(server));
	assert_ok(v3_getattr(connect_another(), &root, NULL));
	assert_int_equal(server_stat(server, "tls_certificate_expiry_seconds"), expiry);

	swap_files("server.pem", "renewed.pem");
	assert_true(server_reload(server));
	assert_true(server_stat(server, "tls_certificate_expiry_seconds") > expiry);
	assert_ok(v3_getattr(client, &root, NULL));
	assert_ok(v3_getattr(connect_another(), &root, NULL));
	swap_identities("server", "renewed");
}

static const struct wire_test tests[] = {
	WIRE_TEST(every_list_admits_exactly_its_modes),
	WIRE_TEST(a_kept_reply_stays_under_tls),
	WIRE_TEST(state_stays_under_tls),
	WIRE_TEST(an_inner_export_keeps_its_demand),
	WIRE_TEST(bad_certificates_are_refused_with_a_reason),
	WIRE_TEST(udp_is_refused, .settings = "udp = true;"),
	WIRE_TEST(nfs3_locks_need_insecure_locks, .settings = "udp = true;"),
	WIRE_TEST(a_reclaim_needs_the_same_mode, .fresh = true),
	WIRE_TEST(an_upgrade_closes_connections_and_keeps_their_bindings, .fresh = true),
	WIRE_TEST(a_reload_drops_only_the_revoked, .fresh = true),
	WIRE_TEST(a_bad_certificate_leaves_the_old_in_force, .fresh = true),
};

WIRE_MAIN(tests)
