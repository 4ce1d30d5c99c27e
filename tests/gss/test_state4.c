/*
 * NFSv4 under Kerberos: the choice of a flavor, and state that belongs to a principal.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host asan TRANSPORT=tcp
 */
#include "rpc/util/xdr.h"
#include "tests/gss/realm.h"

#define GUARDED_OPS                                                               \
	(UINT64_C(1) << OP_BIND_CONN_TO_SESSION | UINT64_C(1) << OP_EXCHANGE_ID | \
	 UINT64_C(1) << OP_CREATE_SESSION | UINT64_C(1) << OP_DESTROY_SESSION |   \
	 UINT64_C(1) << OP_DESTROY_CLIENTID)

#define RELEASING_OPS (UINT64_C(1) << OP_CLOSE | UINT64_C(1) << OP_LOCKU)

enum {
	SP4_MACH_CRED = 1
};

static struct cred cred_of(const char *principal, enum kerberos_flavor flavor)
{
	return cred_kerberos(context_of(principal), flavor);
}

static struct session *session_for(struct cred cred)
{
	struct session *session = test_memory(sizeof(*session));

	session->client = connect_another();
	session->client->cred = cred;
	session->minor = 2;
	return session;
}

static struct session *log_in_as(struct cred cred, uint32_t minor, const char *owner)
{
	struct session *session = session_for(cred);

	v4_login(session, session->client, minor, owner);
	return session;
}

static void data_makes_the_round_trip(void)
{
	struct slice bytes = noise(io_max - KiB);

	realm_export_to(ALL_FLAVORS, "");
	for (uint32_t minor = 0; minor <= 2; minor += 2) {
		FOR_EACH_FLAVOR(flavor)
		{
			struct text name = text("f%u.%u", minor, flavor);
			struct session *session =
				log_in_as(cred_of("alice", flavor), minor, name.s);
			struct v4_file *file = open4(session, name.s);
			struct call *call;

			assert_ok(v4_write(file, 0, bytes));
			assert_true(local_holds(name.s, bytes));
			assert_int_equal(local_stat(name.s).st_uid, ALICE);
			v4_put_read(call = v4_begin(session, &file->fh), &file->stateid, 0, io_max);
			assert_ok(v4_run(call, OP_READ));
			assert_true(get_bool(call));
			assert_bytes_equal(get_payload(call), bytes);
			assert_ok(v4_close(file));
		}
	}
}

static void results_that_outgrow_a_wrapped_reply_are_refused(void)
{
	struct session *session;
	struct call *call;

	realm_export_to(ALL_FLAVORS, "");
	local_write("f", noise(io_max), 0644);
	session = log_in_as(cred_of("alice", KRB5P), 0, "greedy");
	call = v4_begin(session, handle4(session, "f"));
	v4_put_read(call, NULL, 0, io_max);
	for (int i = 0; i < 150; i++)
		put_bitmap(v4_op(call, OP_GETATTR), ATTR(FSID) | ATTR(TIME_ACCESS) | ATTR(SIZE));
	assert_ok(v4_run(call, OP_READ));
	assert_int_equal(call->compound.status, ST_RESOURCE);
}

static void assert_offers(struct call *call, enum kerberos_flavor flavor)
{
	assert_int_equal(get_u32(call), RPCSEC_GSS);
	assert_bytes_equal(get_opaque(call), bytes_of("\x2a\x86\x48\x86\xf7\x12\x01\x02\x02"));
	assert_int_equal(get_u32(call), 0);
	assert_int_equal(get_u32(call), flavor - KRB5 + 1);
}

static void a_wrong_flavor_is_told_the_right_ones(void)
{
	struct session *session = log_in(1);
	const struct fh *export = handle4(session, "");
	struct fh parent, found;
	struct call *call;

	realm_export_to("*(rw,sec=krb5p:krb5i)", "");
	assert_ok(v4_walk(session, NULL, server->dir, &parent));
	assert_int_equal(v4_walk(session, &parent, "export", &found), ST_WRONGSEC);
	put_string(v4_op(call = v4_begin(session, &parent), OP_SECINFO), "export");
	assert_ok(v4_run(call, OP_SECINFO));
	assert_int_equal(get_u32(call), 2);
	assert_offers(call, KRB5P);
	assert_offers(call, KRB5I);

	session->client->cred = cred_of("alice", KRB5);
	assert_int_equal(v4_run(v4_op(v4_begin(session, export), OP_GETFH), OP_GETFH), ST_WRONGSEC);
	put_u32(v4_op(call = v4_begin(session, export), OP_SECINFO_NO_NAME), 0);
	assert_ok(v4_run(call, OP_SECINFO_NO_NAME));
	assert_int_equal(get_u32(call), 2);
	session->client->cred.flavor = KRB5I;
	assert_ok(v4_walk(session, &parent, "export", &found));
}

static uint32_t flavor_offered_for(struct session *session, const struct fh *dir, const char *name)
{
	struct call *call = v4_begin(session, dir);

	put_string(v4_op(call, OP_SECINFO), name);
	assert_ok(v4_run(call, OP_SECINFO));
	assert_int_equal(get_u32(call), 1);
	return get_u32(call);
}

/* v4_run() alone does not tell which operation failed. */
static void assert_fails_at(struct call *call, enum v4_op op, uint32_t status)
{
	assert_int_equal(v4_run(call, op), status);
	assert_int_equal(load_be32(call->in.data + call->in.len - 2 * XDR_UNIT), op);
}

/* RFC 8881, 2.6.3.1.1. */
static void wrongsec_comes_from_the_right_operation(void)
{
	struct session *session = log_in(1);
	const struct fh *export = handle4(session, "");
	struct fh parent;
	struct call *call;

	local_write("there", TEXT, 0666);
	assert_ok(v4_walk(session, NULL, server->dir, &parent));
	realm_export_to("*(rw,sec=krb5p)", "");
	assert_ok(v4_run(v4_begin(session, export), OP_PUTFH));
	assert_ok(
		v4_run(v4_op(v4_op(v4_begin(session, export), OP_PUTROOTFH), OP_GETFH), OP_GETFH));
	assert_fails_at(v4_op(v4_op(v4_begin(session, export), OP_SAVEFH), OP_GETFH), OP_PUTFH,
			ST_WRONGSEC);

	for (const char *const *name = (const char *[]){ "there", "absent", NULL }; *name; name++) {
		assert_int_equal(flavor_offered_for(session, export, *name), RPCSEC_GSS);
		put_string(v4_op(call = v4_begin(session, export), OP_LOOKUP), *name);
		assert_fails_at(call, OP_LOOKUP, ST_WRONGSEC);
		v4_put_open(call = v4_begin(session, export),
			    &(struct v4_file){ .session = session, .access = SHARE_READ }, *name);
		assert_fails_at(call, OP_OPEN, ST_WRONGSEC);
	}

	v4_put_fh(v4_op(call = v4_begin(session, export), OP_SAVEFH), &parent);
	assert_fails_at(v4_op(v4_op(call, OP_RESTOREFH), OP_GETFH), OP_RESTOREFH, ST_WRONGSEC);
	v4_put_fh(v4_op(call = v4_begin(session, export), OP_SAVEFH), &parent);
	put_string(v4_op(call, OP_RENAME), "there");
	put_string(call, "moved");
	assert_fails_at(call, OP_RENAME, ST_XDEV);
	assert_true(local_exists("there"));
}

/* In 4.0 it leaves the handle current, and that must still be of no use. */
static void secinfo_opens_no_way_in(void)
{
	struct session *session = log_in(0);
	const struct fh *export = handle4(session, "");
	struct call *call;

	local_write("f", TEXT, 0666);
	realm_export_to("*(rw,sec=krb5p)", "");
	put_string(v4_op(call = v4_begin(session, export), OP_SECINFO), "f");
	put_string(v4_op(call, OP_REMOVE), "f");
	assert_ok(v4_run(call, OP_SECINFO));
	assert_int_equal(get_u32(call), 1);
	assert_offers(call, KRB5P);
	assert_int_equal(v4_next(call, OP_REMOVE), ST_WRONGSEC);
	assert_true(local_exists("f"));
}

static void nested_exports_need_no_flavor_in_common(void)
{
	struct session *session = log_in(1);
	struct cred sys = session->client->cred;
	struct fh top, between, inner;
	struct call *call;

	realm_export_to("*(rw)", "");
	local_mkdir("a", 0755);
	local_mkdir("a/inner", 0755);
	local_mkdir("a/other", 0755);
	local_mkdir("inner", 0755);
	use_exports("$D/export *(rw)\n$D/export/a/inner *(rw,sec=krb5p)\n");
	top = *handle4(session, "");
	between = *handle4(session, "a");
	assert_int_equal(v4_walk(session, &between, "inner", &inner), ST_WRONGSEC);
	assert_int_equal(flavor_offered_for(session, &between, "inner"), RPCSEC_GSS);

	session->client->cred = cred_of("alice", KRB5P);
	assert_int_equal(flavor_offered_for(session, &between, "inner"), RPCSEC_GSS);
	assert_int_equal(flavor_offered_for(session, &between, "other"), AUTH_SYS);
	assert_int_equal(v4_walk(session, &top, "inner", &inner), ST_WRONGSEC);
	assert_int_equal(v4_walk(session, &between, "other", &inner), ST_WRONGSEC);
	assert_fails_at(v4_op(v4_begin(session, &between), OP_LOOKUPP), OP_LOOKUPP, ST_WRONGSEC);
	assert_ok(v4_walk(session, &between, "inner", &inner));
	assert_fails_at(v4_op(v4_begin(session, &inner), OP_LOOKUPP), OP_LOOKUPP, ST_WRONGSEC);

	session->client->cred = sys;
	call = v4_op(v4_op(v4_begin(session, &inner), OP_LOOKUPP), OP_GETFH);
	assert_ok(v4_run(call, OP_GETFH));
	assert_bytes_equal(get_opaque(call), slice_make(between.data, between.len));
}

static void assert_owner_is(struct session *session, const char *owner)
{
	struct call *call = v4_begin(session, handle4(session, "f"));

	put_bitmap(v4_op(call, OP_GETATTR), ATTR(OWNER));
	assert_ok(v4_run(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(OWNER));
	assert_bytes_equal(get_opaque(call), bytes_of(owner));
}

static void owners_go_as_names_to_kerberos_callers(void)
{
	struct session *session = log_in(2);

	realm_export_to("*(rw,sec=sys:krb5)", "");
	local_write("f", TEXT, 0644);
	must(chown("f", BOB, BOB));
	assert_owner_is(session, "1001");
	session->client->cred = cred_of("alice", KRB5);
	assert_owner_is(session, "bob@lab.test");
}

static uint32_t set_owner(struct session *session, const char *owner)
{
	struct call *call = v4_begin(session, handle4(session, "f"));

	put_stateid(v4_op(call, OP_SETATTR), &(struct stateid){ 0 });
	put_bitmap(call, ATTR(OWNER));
	put_u32(call, XDR_UNIT + xdr_padded(strlen(owner)));
	put_string(call, owner);
	return v4_run(call, OP_SETATTR);
}

/* RFC 7530, 5.9. */
static void kerberos_callers_may_not_number_an_owner_who_has_a_name(void)
{
	struct session *session;

	realm_export_to("*(rw,no_root_squash,sec=krb5)", "");
	local_write("f", TEXT, 0644);
	session = log_in_as(cred_of("root", KRB5), 2, "numbers");
	assert_int_equal(set_owner(session, "1001"), ST_BADOWNER);
	assert_int_equal(local_stat("f").st_uid, 0);
	assert_ok(set_owner(session, "bob@lab.test"));
	assert_int_equal(local_stat("f").st_uid, BOB);
	assert_ok(set_owner(session, "54321"));
	assert_owner_is(session, "54321");
}

static void a_client_id_belongs_to_its_principal(void)
{
	realm_export_to(ALL_FLAVORS, "");
	for (uint32_t minor = 0; minor <= 1; minor++) {
		struct session *first = log_in_as(cred_of("host/alpha", KRB5I), minor, "taken");
		const struct cred others[] = { cred_of("stranger", KRB5I), cred_sys(-1U, -1U) };
		struct session again;

		open4(first, "f");
		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			client->cred = others[i];
			assert_int_equal(v4_try_login(&again, client, minor, "taken"),
					 ST_CLID_INUSE);
		}
		become_principal("host/alpha", KRB5P);
		assert_ok(v4_try_login(&again, client, minor, "taken"));
		assert_int_equal(again.clientid, first->clientid);
	}
}

static void a_slot_is_replayed_to_its_principal_alone(void)
{
	struct session *session;
	const struct fh *export;
	struct call *call;

	realm_export_to(ALL_FLAVORS, "");
	session = log_in_as(cred_of("alice", KRB5P), 1, "slots");
	export = handle4(session, "");
	call = v4_put_fh(v4_sequence(call_new(session->client), session, 1, true), export);
	v4_put_mkdir(call, "once");
	assert_ok(v4_run(call, OP_CREATE));
	call->gss.context = context_of("alice");
	assert_ok(v4_run(call, OP_CREATE));
	call->gss.flavor = KRB5;
	assert_int_equal(v4_run(call, OP_CREATE), ST_SEQ_FALSE_RETRY);
	call->gss.flavor = KRB5P;
	call->gss.context = context_of("bob");
	assert_int_equal(v4_run(call, OP_CREATE), ST_SEQ_FALSE_RETRY);
}

static struct call *start_alone(const struct session *session, enum v4_op op)
{
	return v4_op(v4_start(call_scratch(session->client), session->minor), op);
}

static uint32_t exchange_with_machine_cred(struct session *session, const char *owner,
					   uint32_t *sequence)
{
	struct call *call = start_alone(session, OP_EXCHANGE_ID);
	uint32_t status;

	put_u64(call, 1);
	put_string(call, owner);
	put_u32(call, 0);
	put_u32(call, SP4_MACH_CRED);
	put_bitmap(call, GUARDED_OPS);
	put_bitmap(call, RELEASING_OPS | UINT64_C(1) << OP_WRITE);
	put_u32(call, 0);
	status = v4_run(call, OP_EXCHANGE_ID);
	if (status != ST_OK)
		return status;
	session->clientid = get_u64(call);
	*sequence = get_u32(call);
	get_u32(call);
	assert_int_equal(get_u32(call), SP4_MACH_CRED);
	assert_int_equal(get_bitmap(call), GUARDED_OPS);
	assert_int_equal(get_bitmap(call), RELEASING_OPS);
	return ST_OK;
}

static void assert_cannot_manage(struct session *session, struct cred cred, uint32_t sequence)
{
	struct call *call;

	session->client->cred = cred;
	assert_int_equal(v4_create_session(session, sequence, AUTH_NONE), ST_WRONG_CRED);
	assert_int_equal(v4_bind(session), ST_WRONG_CRED);
	put_fixed(call = start_alone(session, OP_DESTROY_SESSION), session->id, V4_ID_SIZE);
	assert_int_equal(v4_run(call, OP_DESTROY_SESSION), ST_WRONG_CRED);
	put_u64(call = start_alone(session, OP_DESTROY_CLIENTID), session->clientid);
	assert_int_equal(v4_run(call, OP_DESTROY_CLIENTID), ST_WRONG_CRED);
}

static void machine_credentials_guard_the_session(void)
{
	struct cred machine, weak;
	struct session *session;
	uint32_t sequence = 0;

	realm_export_to(ALL_FLAVORS, "");
	machine = cred_of("host/alpha", KRB5I);
	weak = cred_kerberos(machine.kerberos, KRB5);
	session = session_for(weak);
	assert_int_equal(exchange_with_machine_cred(session, "guarded", &sequence), ST_INVAL);
	session->client->cred = machine;
	assert_ok(exchange_with_machine_cred(session, "guarded", &sequence));
	assert_ok(v4_create_session(session, sequence++, AUTH_NONE));
	assert_cannot_manage(session, cred_sys(0, 0), sequence);
	assert_cannot_manage(session, cred_of("alice", KRB5P), sequence);
	assert_cannot_manage(session, weak, sequence);
	assert_int_equal(exchange_with_machine_cred(session, "guarded", &sequence), ST_INVAL);
	assert_ok(v4_renew(session));

	client_reconnect(session->client);
	assert_int_equal(v4_renew(session), ST_CONN_NOT_BOUND);
	session->sequence[0]--;
	session->client->cred = machine;
	assert_ok(v4_bind(session));
	assert_ok(v4_renew(session));
	assert_ok(v4_logout(session));
}

/* Sends CLOSE as Linux does, after a GETATTR. Sets *@attrs to those that came back. */
static uint32_t close_with_attrs(struct v4_file *file, uint64_t *attrs)
{
	struct call *call = v4_begin(file->session, &file->fh);
	uint32_t status;

	put_bitmap(v4_op(call, OP_GETATTR), ATTR(SIZE));
	put_u32(v4_op(call, OP_CLOSE), 0);
	put_stateid(call, &file->stateid);
	status = v4_run(call, OP_GETATTR);
	if (status != ST_OK)
		return status;
	*attrs = get_bitmap(call);
	get_opaque(call);
	return v4_next(call, OP_CLOSE);
}

/* A client does this for a user whose ticket has expired. */
static void assert_machine_releases(enum kerberos_flavor users_flavor, uint64_t attrs_given)
{
	struct cred machine = cred_of("host/alpha", KRB5I);
	struct session *session = session_for(machine);
	struct text name = text("locked%u", users_flavor);
	uint32_t sequence = 0;
	struct v4_file *file;
	uint64_t attrs = 0, refusals;

	assert_ok(exchange_with_machine_cred(session, name.s, &sequence));
	assert_ok(v4_create_session(session, sequence, AUTH_NONE));
	assert_ok(v4_reclaim_complete(session));
	session->client->cred = cred_of("alice", users_flavor);
	file = open4(session, name.s);
	must(chmod(name.s, 0600));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));

	session->client->cred = cred_of("bob", KRB5I);
	assert_int_not_equal(v4_unlock(file, WHOLE_FILE), ST_OK);
	session->client->cred = machine;
	assert_int_not_equal(v4_write(file, 0, TEXT), ST_OK);
	refusals = server_stat(server, "refusals");
	assert_ok(v4_unlock(file, WHOLE_FILE));
	assert_ok(close_with_attrs(file, &attrs));
	assert_int_equal(server_stat(server, "refusals"), refusals);
	assert_int_equal(attrs, attrs_given);
	assert_ok(v4_logout(session));
}

static void the_machine_releases_a_users_state(void)
{
	realm_export_to(ALL_FLAVORS, "");
	assert_machine_releases(KRB5I, ATTR(SIZE));
	realm_export_to("*(rw,sec=krb5p)", "");
	assert_machine_releases(KRB5P, 0);
}

static void a_copy_does_not_rely_on_callbacks_that_cannot_be_made(void)
{
	const uint64_t size = 64 * MiB;
	struct v4_file *from, *to;
	struct session *session;
	uint32_t sequence = 0;
	struct call *call;

	realm_export_to(ALL_FLAVORS, "");
	session = session_for(cred_of("alice", KRB5I));
	assert_ok(exchange_with_machine_cred(session, "unreachable", &sequence));
	assert_ok(v4_create_session(session, sequence, RPCSEC_GSS));
	assert_ok(v4_reclaim_complete(session));
	from = open4(session, "from");
	to = open4(session, "to");
	must(truncate("from", (off_t)size));

	call = v4_put_fh(v4_op(v4_begin(session, &from->fh), OP_SAVEFH), &to->fh);
	put_stateid(v4_op(call, OP_COPY), &from->stateid);
	put_stateid(call, &to->stateid);
	put_u64(call, 0);
	put_u64(call, 0);
	put_u64(call, size);
	for (int i = 0; i < 3; i++)
		put_u32(call, 0); /* neither consecutive nor synchronous, and no other server */
	assert_ok(v4_run(call, OP_COPY));
	assert_int_equal(call->compound.status_flags, 0);
	assert_int_equal(get_u32(call), 0); /* no stateid for a callback to name */
	assert_int_not_equal(get_u64(call), 0);
}

static uint32_t reclaim_as(const char *principal, const struct fh *fh)
{
	struct v4_file file = { .reclaim = true };
	struct session *session = session_for(cred_of(principal, KRB5I));
	uint32_t status;

	assert_ok(v4_try_login(session, session->client, 1, "reclaimer"));
	status = v4_open(session, fh, NULL, &file);
	assert_ok(v4_reclaim_complete(session));
	if (status != ST_OK)
		assert_ok(v4_logout(session));
	return status;
}

static void only_the_same_principal_reclaims(void)
{
	const struct v4_file *file;

	realm_export_to(ALL_FLAVORS, "");
	local_write("f", TEXT, 0666);
	file = open4(log_in_as(cred_of("host/alpha", KRB5I), 1, "reclaimer"), "f");
	server_kill(server);
	start_again();
	assert_int_equal(reclaim_as("bob", &file->fh), ST_RECLAIM_BAD);
	assert_ok(reclaim_as("host/alpha", &file->fh));
}

static const struct wire_test tests[] = {
	WIRE_TEST(data_makes_the_round_trip),
	WIRE_TEST(results_that_outgrow_a_wrapped_reply_are_refused),
	WIRE_TEST(a_wrong_flavor_is_told_the_right_ones),
	WIRE_TEST(wrongsec_comes_from_the_right_operation),
	WIRE_TEST(secinfo_opens_no_way_in),
	WIRE_TEST(nested_exports_need_no_flavor_in_common),
	WIRE_TEST(owners_go_as_names_to_kerberos_callers),
	WIRE_TEST(kerberos_callers_may_not_number_an_owner_who_has_a_name),
	WIRE_TEST(a_client_id_belongs_to_its_principal),
	WIRE_TEST(a_slot_is_replayed_to_its_principal_alone),
	WIRE_TEST(machine_credentials_guard_the_session),
	WIRE_TEST(the_machine_releases_a_users_state),
	WIRE_TEST(a_copy_does_not_rely_on_callbacks_that_cannot_be_made),
	WIRE_TEST(only_the_same_principal_reclaims, .fresh = true),
};

WIRE_MAIN(tests)
