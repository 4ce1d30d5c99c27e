/*
 * RPCSEC_GSS itself, and what NFSv3 and MOUNT make of a principal.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host asan TRANSPORT=tcp
 * Run: cell check host asan TRANSPORT=udp
 */
#include <krb5.h>

#include "tests/gss/realm.h"

#define SECRET "the text that nobody on the wire may read"

enum {
	HANDLE_AT = 52, /* in a sealed call */
	PROCEDURE_AT = 20,
	VERSION_AT = 32,
	CONTROL_AT = 36,
	SERVICE_AT = 44,
};

static struct call *start_remove(const char *name)
{
	return v3_start(call_new(client), V3_REMOVE, &root, name);
}

/* The bytes of @call as they would be sent, for the test to tamper with. */
static struct call *recorded(struct call *call)
{
	kerberos_seal(call);
	return call_from_bytes(call_new(client), call->gss.sealed.data, call->gss.sealed.len);
}

static void nothing_starts_without_a_keytab_or_an_export(void)
{
	unlink("/etc/krb5.keytab");
	server_stop(server);
	start_again();
	assert_denied(kerberos_put_creation(call_scratch(client), 1, KERBEROS_INIT, TEXT),
		      AUTH_BADCRED);
	assert_false(server_logged(server, "erberos") || server_logged(server, "keytab"));
}

static void a_missing_keytab_is_named_and_may_come_later(void)
{
	realm_export_to("*(rw)", "");
	must(rename("/etc/krb5.keytab", "/etc/later"));
	export_to(ALL_FLAVORS);
	assert_true(server_logged(server, "admits nobody for now: cannot read the keytab "
					  "/etc/krb5.keytab"));
	assert_int_not_equal(kerberos_establish(ticket_for("alice", SERVICE), client), 0);
	must(rename("/etc/later", "/etc/krb5.keytab"));
	context_of("alice");
}

static void data_of_every_size_makes_the_round_trip(void)
{
	const uint32_t sizes[] = { 1, 3, 500, 621, 700, 4096, 8100, 8191, io_max - 1, io_max };
	const struct fh *file = make_file("f", TEXT, 0666);
	struct v3_written written;
	struct v3_data data;

	realm_export_to(ALL_FLAVORS, "");
	FOR_EACH_FLAVOR(flavor)
	{
		become_principal("alice", flavor);
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			struct slice bytes = noise(sizes[i]);

			must(truncate("f", 0));
			assert_ok(v3_write(client, file, 0, bytes, WRITE_UNSTABLE, &written));
			assert_true(local_holds("f", bytes));
			assert_ok(v3_read(client, file, 0, sizes[i], &data));
			assert_bytes_equal(data.bytes, bytes);
		}
	}
}

/* The wrapping must fit wherever the results end, around the edge of each size of buffer. */
static void results_that_fill_a_buffer_leave_room_for_the_wrapping(void)
{
	struct slice bytes = noise(8 * KiB);
	const struct fh *file = make_file("f", bytes, 0644);
	struct v3_data data;

	realm_export_to(ALL_FLAVORS, "");
	for (enum kerberos_flavor flavor = KRB5I; flavor <= KRB5P; flavor++) {
		become_principal("alice", flavor);
		for (uint32_t short_by = 150; short_by < 270; short_by += 4) {
			for (size_t size = 768; size <= bytes.len; size += bytes.len - 768) {
				assert_ok(v3_read(client, file, 0, size - short_by, &data));
				assert_bytes_equal(data.bytes,
						   slice_make(bytes.data, size - short_by));
			}
		}
	}
}

static void modern_encryption_types_work_and_rc4_is_refused(void)
{
	static const int32_t modern[] = { ENCTYPE_AES128_CTS_HMAC_SHA1_96,
					  ENCTYPE_AES128_CTS_HMAC_SHA256_128,
					  ENCTYPE_AES256_CTS_HMAC_SHA384_192,
					  ENCTYPE_CAMELLIA256_CTS_CMAC };
	struct slice bytes = noise(5001);
	const struct fh *file = make_file("f", bytes, 0644);
	struct kerberos *context;
	struct v3_data data;

	realm_export_to(ALL_FLAVORS, "");
	for (size_t i = 0; i < ARRAY_SIZE(modern); i++) {
		context = kerberos_new("alice", SERVICE, modern[i]);
		assert_int_equal(kerberos_establish(context, client), 0);
		FOR_EACH_FLAVOR(flavor)
		{
			client->cred = cred_kerberos(context, flavor);
			assert_ok(v3_read(client, file, 0, bytes.len, &data));
			assert_bytes_equal(data.bytes, bytes);
		}
		kerberos_free(context);
	}
	context = kerberos_new("alice", SERVICE, ENCTYPE_ARCFOUR_HMAC);
	assert_int_not_equal(kerberos_establish(context, client), 0);
	assert_true(server_logged(server, "its encryption type is obsolete"));
	kerberos_free(context);
}

static void one_context_serves_many_connections_at_once(void)
{
	enum {
		CONNECTIONS = 4,
		CALLS = 64
	};
	struct slice bytes = noise(64 * KiB);
	const struct fh *file = make_file("f", bytes, 0644);
	struct client *clients[CONNECTIONS];
	struct call *calls[CALLS];
	struct kerberos *alice;
	struct v3_data data;

	realm_export_to(ALL_FLAVORS, "");
	alice = context_of("alice");
	for (size_t i = 0; i < CONNECTIONS; i++)
		clients[i] = connect_another();
	for (size_t i = 0; i < CALLS; i++) {
		struct client *sender = clients[i % CONNECTIONS];

		sender->cred = cred_kerberos(alice, KRB5 + i % 3);
		call_send(calls[i] = v3_put_read(call_new(sender), file, i, bytes.len));
	}
	for (size_t i = 0; i < CONNECTIONS; i++)
		client_flush(clients[i], 0);
	for (size_t i = 0; i < CALLS; i++) {
		assert_ok(v3_get_read(calls[i], &data));
		assert_bytes_equal(data.bytes, slice_make(bytes.data + i, bytes.len - i));
	}
}

static uid_t owner_of_a_file_by(const char *principal)
{
	become_principal(principal, KRB5);
	unlink("new");
	assert_ok(v3_create(client, &root, "new", CREATE_GUARDED, V3_MODE(0600), NULL));
	return local_stat("new").st_uid;
}

static void a_ticket_gives_its_users_rights_and_no_more(void)
{
	const struct fh *own = make_file("own", TEXT, 0600), *team = make_file("team", TEXT, 0040);

	must(chown("own", ALICE, ALICE));
	must(chown("team", 0, FIRST_GROUP + CAROLS_GROUPS - 1));
	realm_export_to(ALL_FLAVORS, "");
	become_principal("alice", KRB5);
	assert_ok(v3_read(client, own, 0, 9, NULL));
	assert_int_equal(v3_read(client, team, 0, 9, NULL), ST_ACCES);
	become_principal("carol", KRB5);
	assert_int_equal(v3_read(client, own, 0, 9, NULL), ST_ACCES);
	assert_ok(v3_read(client, team, 0, 9, NULL));
	assert_int_equal(owner_of_a_file_by("bob"), BOB);
	assert_int_equal(local_stat("new").st_gid, BOB);
}

static void root_machines_and_strangers_are_squashed(void)
{
	realm_export_to("*(rw,sec=krb5,anonuid=77)", "");
	assert_int_equal(owner_of_a_file_by("root"), 77);
	assert_int_equal(owner_of_a_file_by("stranger"), 77);
	assert_true(server_logged(server, "there is no user stranger here"));
	export_to("*(rw,sec=krb5,anonuid=77,no_root_squash)");
	assert_int_equal(owner_of_a_file_by("root"), 0);
	assert_int_equal(owner_of_a_file_by("host/alpha"), 77);
	export_to("*(rw,sec=krb5,anonuid=77,all_squash)");
	assert_int_equal(owner_of_a_file_by("alice"), 77);
}

static void krb5_conf_can_make_a_machine_root(void)
{
	realm_export_to("*(rw,sec=krb5,no_root_squash)",
			"[realms]\nLAB.TEST = {\n"
			"auth_to_local = RULE:[2:$1/$2@$0](host/alpha@LAB\\.TEST)s/.*/root/\n"
			"auth_to_local = DEFAULT\n}\n");
	assert_int_equal(owner_of_a_file_by("host/alpha"), 0);
	assert_int_equal(owner_of_a_file_by("alice"), ALICE);
}

/* Else a user's files would be made as nobody's while the file is being edited. */
static void a_damaged_krb5_conf_makes_no_user_anonymous(void)
{
	realm_export_to("*(rw,sec=krb5)", "");
	become_principal("bob", KRB5);
	must(unlink("/etc/krb5.conf"));
	local_write("/etc/krb5.conf", bytes_of("[libdefaults\n"), 0644);
	assert_int_equal(v3_create(client, &root, "new", CREATE_GUARDED, V3_MODE(0600), NULL),
			 ST_DELAY);
	assert_true(server_logged(server, "cannot tell which user bob@LAB.TEST is"));
	realm_export_to("*(rw,sec=krb5)", "");
	assert_int_equal(owner_of_a_file_by("bob"), BOB);
}

static void each_flavor_has_its_own_options(void)
{
	const struct fh *file = make_file("f", TEXT, 0666);
	struct kerberos *alice;

	realm_export_to("*(sec=krb5p,rw,sec=krb5i,ro)", "");
	assert_int_equal(v3_read(client, file, 0, 9, NULL), ST_ACCES);
	alice = become_principal("alice", KRB5);
	assert_int_equal(v3_read(client, file, 0, 9, NULL), ST_ACCES);
	client->cred = cred_kerberos(alice, KRB5I);
	assert_ok(v3_read(client, file, 0, 9, NULL));
	assert_int_equal(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, NULL), ST_ROFS);
	client->cred = cred_kerberos(alice, KRB5P);
	assert_ok(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, NULL));
	export_to("*(rw)");
	assert_int_equal(v3_getattr(client, &root, NULL), ST_ACCES);
}

static void a_ticket_needs_no_reserved_port(void)
{
	struct client_options options = server_nfs_options(server);
	struct client *other;

	realm_export_to("*(sec=krb5:sys,secure)", "");
	options.unreserved = true;
	other = connect_with(options);
	assert_int_equal(v3_getattr(other, &root, NULL), ST_PERM);
	other->cred = cred_kerberos(context_of("alice"), KRB5);
	assert_ok(v3_getattr(other, &root, NULL));
}

static void mounting_needs_no_ticket(void)
{
	struct client *mounter = connect_with(server_mount_options(server_nfs_options(server)));
	struct call *call = call_start(call_scratch(mounter), PROGRAM_MOUNT, 3, MNT_MNT);
	const struct fh *file = make_file("f", TEXT, 0666);

	realm_export_to("*(rw,sec=krb5p:krb5)", "");
	put_string(call, server_path(server, "export").s);
	assert_ok(get_u32(call_run(call)));
	get_opaque(call);
	assert_int_equal(get_u32(call), 2);
	assert_int_equal(get_u32(call), KRB5P);
	assert_int_equal(get_u32(call), KRB5);

	assert_ok(v3_fsinfo(client, &root, NULL));
	assert_ok(v3_getattr(client, &root, NULL));
	assert_int_equal(v3_getattr(client, file, NULL), ST_ACCES);
	assert_int_equal(v3_lookup(client, &root, "f", NULL), ST_ACCES);
}

static void a_replayed_call_is_dropped(void)
{
	realm_export_to(ALL_FLAVORS, "");
	FOR_EACH_FLAVOR(flavor)
	{
		struct call *call;

		become_principal("alice", flavor);
		local_write("f", TEXT, 0666);
		call = call_run(recorded(start_remove("f")));
		assert_false(local_exists("f"));
		local_write("f", TEXT, 0666);
		call_send(call);
		v3_null(client);
		assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
		assert_true(local_exists("f"));
		call_free(call);
	}
	assert_true(server_logged(server, "as alice@LAB.TEST: it is a replay"));
}

static void the_window_takes_any_order_but_nothing_older(void)
{
	struct call *oldest, *too_old;
	struct kerberos *alice;

	realm_export_to(ALL_FLAVORS, "");
	alice = become_principal("alice", KRB5I);
	local_write("f", TEXT, 0666);
	too_old = recorded(start_remove("f"));
	oldest = recorded(v3_start(call_new(client), V3_GETATTR, &root, NULL));
	alice->next_sequence = alice->window;
	v3_null(client);
	call_run(oldest);

	alice->next_sequence = UINT32_C(1) << 31;
	assert_denied(start_remove("f"), RPCSEC_GSS_CTXPROBLEM);
	call_send(too_old);
	if (server->transport == TRANSPORT_UDP)
		assert_int_equal(call_wait(too_old, SILENCE_MS), RPC_TIMEDOUT);
	else
		assert_int_equal(call_wait(too_old, PATIENCE_MS), RPC_CANTRECV);
	assert_true(local_exists("f"));
}

static void a_replayed_token_gives_a_useless_context(void)
{
	struct kerberos *alice;
	struct call *call;
	struct slice handle;

	realm_export_to(ALL_FLAVORS, "");
	alice = become_principal("alice", KRB5);
	handle = get_opaque(
		call_run(kerberos_put_creation(call_new(client), 1, KERBEROS_INIT,
					       slice_make(alice->token.data, alice->token.len))));
	assert_int_equal(handle.len, alice->handle.len);
	call = recorded(start_remove("f"));
	memcpy(call->out.data + HANDLE_AT, handle.data, handle.len);
	assert_denied(call, RPCSEC_GSS_CREDPROBLEM);
}

static void an_altered_header_is_refused(void)
{
	struct call *call;

	realm_export_to(ALL_FLAVORS, "");
	become_principal("alice", KRB5P);
	call = recorded(start_remove("f"));
	patch_u32(call, PROCEDURE_AT, V3_RMDIR);
	assert_denied(call, RPCSEC_GSS_CREDPROBLEM);
	call = recorded(start_remove("f"));
	patch_u32(call, SERVICE_AT, 1);
	assert_denied(call, RPCSEC_GSS_CREDPROBLEM);
}

static void an_ill_formed_credential_is_refused(void)
{
	static const uint32_t faults[][2] = {
		{ VERSION_AT, 0 }, { VERSION_AT, 2 }, { CONTROL_AT, KERBEROS_DESTROY },
		{ CONTROL_AT, 4 }, { SERVICE_AT, 0 }, { SERVICE_AT, 4 },
	};

	realm_export_to(ALL_FLAVORS, "");
	become_principal("alice", KRB5);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		struct call *call = recorded(start_remove("f"));

		patch_u32(call, faults[i][0], faults[i][1]);
		assert_denied(call, AUTH_BADCRED);
	}
}

/* Whichever bit after the message type is flipped, or wherever the call is cut, it does not run. */
static void no_altered_call_runs(void)
{
	uint64_t random = random_seed();

	realm_export_to(ALL_FLAVORS, "");
	local_write("f", TEXT, 0666);
	for (enum kerberos_flavor flavor = KRB5I; flavor <= KRB5P; flavor++) {
		become_principal("alice", flavor);
		for (int i = 0; i < 300; i++) {
			struct call *call = recorded(start_remove("f"));
			size_t at = 8 + random_below(&random, call->out.len - 8);

			if (i % 4)
				call->out.data[at] ^= 1 << random_below(&random, 8);
			else
				call->out.len = MAX(at & ~3, 24);
			call_try(call);
			assert_true(call->error.re_status == RPC_AUTHERROR ||
				    call->error.re_status == RPC_CANTDECODEARGS ||
				    call->error.re_status == RPC_VERSMISMATCH);
			call_free(call);
		}
	}
	assert_true(local_exists("f"));
}

static void arguments_from_another_call_are_refused(void)
{
	realm_export_to(ALL_FLAVORS, "");
	for (enum kerberos_flavor flavor = KRB5I; flavor <= KRB5P; flavor++) {
		struct call *first, *second;
		size_t args_at;

		args_at = HANDLE_AT + become_principal("alice", flavor)->handle.len + 8;
		first = recorded(start_remove("a"));
		second = recorded(start_remove("b"));
		args_at += first->out.data[args_at - 1]; /* the verifier's length */
		memcpy(second->out.data + args_at, first->out.data + args_at,
		       first->out.len - args_at);
		assert_int_equal(call_try(second), RPC_CANTDECODEARGS);
		call_run(first);
	}
}

static bool shows_secret(const struct call *call)
{
	return memmem(call->out.data, call->out.len, SECRET, strlen(SECRET)) ||
	       memmem(call->in.data, call->in.len, SECRET, strlen(SECRET));
}

static void only_krb5p_hides_file_data(void)
{
	const struct fh *file = make_file("f", TEXT, 0666);

	realm_export_to(ALL_FLAVORS, "");
	FOR_EACH_FLAVOR(flavor)
	{
		struct call *call = call_new(client);

		become_principal("alice", flavor);
		memcpy(v3_put_write(call, file, 0, strlen(SECRET), WRITE_UNSTABLE), SECRET,
		       strlen(SECRET));
		assert_int_equal(shows_secret(call_run(recorded(call))), flavor != KRB5P);
		assert_true(local_holds("f", bytes_of(SECRET)));
		v3_put_read(call, file, 0, 100);
		assert_int_equal(shows_secret(call_run(recorded(call))), flavor != KRB5P);
	}
}

static void the_reply_cache_serves_the_principal_alone(void)
{
	realm_export_to(ALL_FLAVORS, "");
	FOR_EACH_FLAVOR(flavor)
	{
		struct call *call;

		become_principal("alice", flavor);
		local_write("f", TEXT, 0666);
		call = start_remove("f");
		assert_ok(v3_get_wcc(call_run(call), NULL));
		assert_ok(v3_get_wcc(call_run(call), NULL));
		call->gss.context = context_of("alice");
		assert_ok(v3_get_wcc(call_run(call), NULL));
		call->gss.context = context_of("bob");
		assert_int_equal(v3_get_wcc(call_run(call), NULL), ST_NOENT);
	}
}

static void refusals_by_the_dispatcher_are_signed(void)
{
	struct call *call = call_scratch(client);

	realm_export_to(ALL_FLAVORS, "");
	become_principal("alice", KRB5P);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 3, 99)), RPC_PROCUNAVAIL);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 9, 0)), RPC_PROGVERSMISMATCH);
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 3, V3_READ)), RPC_CANTDECODEARGS);
}

static uint32_t creation_status(enum kerberos_proc proc, struct slice token)
{
	struct call *call = call_run(kerberos_put_creation(call_scratch(client), 1, proc, token));

	assert_int_equal(get_opaque(call).len, 0);
	return get_u32(call);
}

static void bad_tokens_make_no_context(void)
{
	uint64_t before;

	realm_export_to(ALL_FLAVORS, "");
	before = server_stat(server, "gss_contexts");
	assert_int_not_equal(creation_status(KERBEROS_INIT, bytes_of("")), 0);
	assert_int_not_equal(creation_status(KERBEROS_INIT, noise(8000)), 0);
	assert_int_not_equal(creation_status(KERBEROS_CONTINUE_INIT, TEXT), 0);
	assert_denied(kerberos_put_creation(call_scratch(client), 2, KERBEROS_INIT, TEXT),
		      AUTH_REJECTEDCRED);
	assert_int_not_equal(kerberos_establish(ticket_for("alice", "nfs/elsewhere"), client), 0);
	assert_true(server_logged(server, "nfs/elsewhere@LAB.TEST"));
	assert_true(server_logged(server, "the keytab needs the current key of nfs/NAME"));
	assert_int_equal(server_stat(server, "gss_contexts"), before);
}

static void contexts_are_bounded_and_can_be_destroyed(void)
{
	struct kerberos *busy, *idle;
	struct call *call;

	realm_export_to(ALL_FLAVORS, "");
	busy = become_principal("alice", KRB5I);
	idle = context_of("bob");
	v3_null(client);
	context_of("carol");
	assert_int_equal(server_stat(server, "gss_contexts"), 2);
	client->cred = cred_kerberos(idle, KRB5I);
	assert_denied(start_remove("f"), RPCSEC_GSS_CREDPROBLEM);

	client->cred = cred_kerberos(busy, KRB5I);
	call = call_start(call_new(client), PROGRAM_NFS, 3, V3_NULL);
	call->gss.proc = KERBEROS_DESTROY;
	get_end(call_run(call));
	assert_denied(start_remove("f"), RPCSEC_GSS_CREDPROBLEM);
	assert_int_equal(server_stat(server, "gss_contexts"), 1);
}

static void a_hung_name_service_delays_only_new_principals(void)
{
	struct kerberos *alice;
	struct call *waiting;

	realm_export_to(ALL_FLAVORS, "");
	alice = become_principal("alice", KRB5P);
	assert_ok(v3_getattr(client, &root, NULL));
	become_principal("bob", KRB5P);
	gate_shut(GATE_NAMES);
	waiting = v3_start(call_new(client), V3_GETATTR, &root, NULL);
	call_send(waiting);
	client->cred = cred_kerberos(alice, KRB5P);
	assert_ok(v3_getattr(client, &root, NULL));
	gate_await_waiter(GATE_NAMES);
	gate_open(GATE_NAMES);
	assert_ok(v3_get_getattr(waiting, NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(nothing_starts_without_a_keytab_or_an_export),
	WIRE_TEST(a_missing_keytab_is_named_and_may_come_later),
	WIRE_TEST(a_hung_name_service_delays_only_new_principals),
	WIRE_TEST(data_of_every_size_makes_the_round_trip),
	WIRE_TEST(results_that_fill_a_buffer_leave_room_for_the_wrapping),
	WIRE_TEST(modern_encryption_types_work_and_rc4_is_refused),
	WIRE_TEST(one_context_serves_many_connections_at_once, .only = ON_CONNECTIONS),
	WIRE_TEST(a_ticket_gives_its_users_rights_and_no_more),
	WIRE_TEST(root_machines_and_strangers_are_squashed),
	WIRE_TEST(each_flavor_has_its_own_options),
	WIRE_TEST(a_ticket_needs_no_reserved_port, .only = ON_TCP | ON_UDP),
	WIRE_TEST(mounting_needs_no_ticket),
	WIRE_TEST(a_replayed_call_is_dropped),
	WIRE_TEST(the_window_takes_any_order_but_nothing_older),
	WIRE_TEST(a_replayed_token_gives_a_useless_context),
	WIRE_TEST(an_altered_header_is_refused),
	WIRE_TEST(an_ill_formed_credential_is_refused),
	WIRE_TEST(no_altered_call_runs, .only = ON_TCP | ON_UDP),
	WIRE_TEST(arguments_from_another_call_are_refused),
	WIRE_TEST(only_krb5p_hides_file_data),
	WIRE_TEST(the_reply_cache_serves_the_principal_alone),
	WIRE_TEST(refusals_by_the_dispatcher_are_signed),
	WIRE_TEST(bad_tokens_make_no_context),
	WIRE_TEST(krb5_conf_can_make_a_machine_root, .fresh = true),
	WIRE_TEST(a_damaged_krb5_conf_makes_no_user_anonymous, .fresh = true),
	WIRE_TEST(contexts_are_bounded_and_can_be_destroyed, .settings = "max_gss_contexts = 2;"),
};

WIRE_MAIN(tests)
