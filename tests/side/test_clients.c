/*
 * rnfsctl's clients, locks, opens and evict; and NLM and NFSv4 waiting for each other.
 *
 * Run: cell check host asan
 */
#include <unistd.h>

#include "tests/client/nfs4.h"
#include "tests/side/nlm.h"

static struct session session;
static struct v4_file opened;
static struct lockd_lock a;

/* The output of a shell command in which `rnfsctl` is the one under test and $PWD is cut out. */
static const char *output_of(const char *command)
{
	struct text *output = test_memory(sizeof(*output));
	struct text path = server_path(server, "output");
	struct buffer content;

	local_run((const char *[]){
		"bash", "-c",
		text("PATH='%s':$PATH; { %s; } 2>&1 | sed \"s|$(pwd -P)||g\" >'%s'", server->build,
		     command, path.s)
			.s,
		NULL });
	content = local_read(path.s);
	*output = text("%.*s", (int)content.len - (content.len > 0), content.data);
	free(content.data);
	return output->s;
}

static const char *json_of(const char *command, const char *filter)
{
	return output_of(text("rnfsctl %s --json | jq -c '%s'", command, filter).s);
}

/* ALPHA has bytes 0 to 9 of dir/file over NLM, and BETA has from 100 on over NFSv4.1. */
static void both_hold_locks(void)
{
	peers_reset();
	make_dir("dir", 0777);
	a = lockd_part(lockd_process(ALPHA, make_file("dir/file", bytes_of(""), 0666)), 0, 10);
	a.host = "al\033pha";
	assert_lockd(LOCK, a, GRANTED);

	v4_login(&session, connect_from(BETA), 1, "beta");
	opened = (struct v4_file){ .deny = SHARE_READ };
	assert_ok(v4_open(&session, a.fh, NULL, &opened));
	assert_ok(v4_lock(&opened, LOCK_SHARED, (struct v4_range){ 100, UINT64_MAX }, NULL));
}

static void evict_both(void)
{
	output_of("rnfsctl evict 127.0.0.11; rnfsctl evict 127.0.0.12");
	assert_string_equal(json_of("clients", ".clients"), "[]");
}

static void clients_are_listed(void)
{
	both_hold_locks();
	assert_string_equal(json_of("clients", ".clients[] | [.address, .version, .transport, "
					       ".state, .name, .lease_left > 0]"),
			    "[\"127.0.0.11\",\"3\",\"tcp\",\"active\",\"al\\\\033pha\",false]\n"
			    "[\"127.0.0.12\",\"4.1\",\"tcp\",\"active\",\"beta\",true]");
	assert_string_equal(output_of("rnfsctl clients | awk '{ print $2, $3, $NF }'"),
			    "ADDRESS VERSION NAME\n127.0.0.11 3 al\\033pha\n127.0.0.12 4.1 beta");
	evict_both();
}

static void locks_are_listed_by_path(void)
{
	struct lockd_lock elsewhere;

	both_hold_locks();
	a.block = true;
	assert_lockd(LOCK, lockd_part(a, 200, 1), BLOCKED);
	elsewhere = lockd_part(a, UINT64_MAX - 1, 1);
	elsewhere.fh = make_file("dir 2", bytes_of(""), 0666);
	assert_lockd(LOCK, elsewhere, GRANTED);

	assert_string_equal(json_of("locks $PWD/dir",
				    ".locks[] | [.address, .state, .type, .first, .last, .path]"),
			    "[\"127.0.0.11\",\"held\",\"write\",0,9,\"/dir/file\"]\n"
			    "[\"127.0.0.12\",\"held\",\"read\",100,null,\"/dir/file\"]\n"
			    "[\"127.0.0.11\",\"waiting\",\"write\",200,200,\"/dir/file\"]");
	assert_string_equal(json_of("locks", ".locks | length"), "4");
	must(link("dir 2", "a link"));
	assert_string_equal(
		output_of("rnfsctl locks \"$PWD/a link\" | awk 'NR > 1 { print $5, $6 }'"),
		"18446744073709551614-18446744073709551614 /a\\040link");
	assert_string_equal(output_of("rnfsctl locks $PWD/none; rnfsctl locks dir; echo $?"),
			    "rnfsctl: /none: No such file or directory\n"
			    "rnfsctl: dir: give the whole path\n1");
	evict_both();
}

static void opens_and_shares_are_listed(void)
{
	both_hold_locks();
	a.access = 2;
	assert_lockd(SHARE, a, GRANTED);
	assert_string_equal(json_of("opens", ".opens[] | [.address, .access, .deny, .path]"),
			    "[\"127.0.0.12\",\"both\",\"read\",\"/dir/file\"]\n"
			    "[\"127.0.0.11\",\"write\",\"none\",\"/dir/file\"]");
	assert_string_equal(json_of("opens /etc", ".opens"), "[]");
	evict_both();
}

static void eviction_frees_one_clients_locks(void)
{
	both_hold_locks();
	a = lockd_part(a, 100, 1);
	a.block = true;
	assert_lockd(LOCK, a, BLOCKED);
	assert_string_equal(output_of("rnfsctl evict 127.0.0.13 2>/dev/null; echo $?"), "1");
	assert_string_equal(
		json_of("evict $(rnfsctl clients | grep -o ^nfs4-[0-9a-f]*)", ".evicted[].name"),
		"\"beta\"");
	assert_int_equal(peers_await(PROGRAM_NLM, LOCKD_GRANTED).offset, 100);
	assert_int_equal(v4_renew(&session), ST_BADSESSION);
	assert_string_equal(json_of("locks", "[.locks[].first]"), "[0,100]");

	assert_string_equal(json_of("evict alpha.lab.test", ".evicted[].version"), "\"3\"");
	assert_string_equal(json_of("locks", ".locks"), "[]");
	assert_string_equal(output_of("ls ../state | grep -c nlm"), "0");
}

static void nlm_unlock_wakes_an_nfs4_waiter(void)
{
	struct v4_range holder;

	both_hold_locks();
	assert_int_equal(v4_lock(&opened, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, &holder), ST_DENIED);
	assert_true(holder.offset == 0 && holder.length == 10);
	assert_lockd(UNLOCK, a, GRANTED);
	v4_await_callback(&session, CB_NOTIFY_LOCK, PATIENCE_MS);
	assert_ok(v4_lock(&opened, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL));
	evict_both();
}

static void nlm_waiter_outlasts_a_silent_nfs4_client(void)
{
	both_hold_locks();
	a = lockd_part(a, 100, 1);
	a.block = true;
	if (lockd_run(LOCKD_LOCK, a) == LCK_BLOCKED)
		peers_await(PROGRAM_NLM, LOCKD_GRANTED);
	assert_string_equal(json_of("locks", "[.locks[] | [.address, .first]]"),
			    "[[\"127.0.0.11\",0],[\"127.0.0.11\",100]]");
}

static void shares_and_opens_deny_each_other(void)
{
	struct v4_file writer = { .access = SHARE_WRITE };
	struct call *call;

	both_hold_locks();
	a.access = SHARE_READ;
	assert_lockd(SHARE, a, DENIED);
	assert_ok(v4_unlock(&opened, WHOLE_FILE));
	assert_ok(v4_close(&opened));
	a.deny = SHARE_WRITE;
	assert_lockd(SHARE, a, GRANTED);
	assert_int_equal(v4_open(&session, a.fh, NULL, &writer), ST_SHARE_DENIED);
	call = v4_begin(&session, a.fh);
	*v4_put_write(call, NULL, 0, 1, WRITE_UNSTABLE) = 0;
	assert_int_equal(v4_run(call, OP_WRITE), ST_LOCKED);
	assert_ok(v3_write(client, a.fh, 0, TEXT, WRITE_UNSTABLE, NULL));

	assert_lockd(UNSHARE, a, GRANTED);
	assert_ok(v4_open(&session, a.fh, NULL, &writer));
	evict_both();
}

static void share_outlasts_a_silent_nfs4_clients_open(void)
{
	struct v4_file denier = { .deny = SHARE_BOTH };

	a = lockd_process(ALPHA, make_file("denied", TEXT, 0666));
	a.access = SHARE_READ;
	assert_ok(v4_open(log_in_from(GAMMA, 1), a.fh, NULL, &denier));
	for (int64_t deadline = clock_ms() + PATIENCE_MS; lockd_run(LOCKD_SHARE, a) != LCK_GRANTED;
	     sleep_ms(100))
		expect(clock_ms() < deadline, "the open is never given up");
	assert_int_equal(v4_renew(denier.session), ST_BADSESSION);
}

static const struct wire_test tests[] = {
	WIRE_TEST(clients_are_listed),
	WIRE_TEST(locks_are_listed_by_path),
	WIRE_TEST(opens_and_shares_are_listed),
	WIRE_TEST(eviction_frees_one_clients_locks),
	WIRE_TEST(nlm_unlock_wakes_an_nfs4_waiter),
	WIRE_TEST(shares_and_opens_deny_each_other),
	WIRE_TEST(nlm_waiter_outlasts_a_silent_nfs4_client, .settings = "lease = 2;"),
	WIRE_TEST(share_outlasts_a_silent_nfs4_clients_open, .settings = "lease = 2;"),
};

WIRE_MAIN(tests)
