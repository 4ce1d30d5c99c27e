/*
 * NLM on the wire: locks, waiting, permissions and shares.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell check host asan TRANSPORT=udp
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/side/nlm.h"

static const struct fh *file;
static struct lockd_lock a, b;

/* Each test's file is a new inode, as any lock left on an earlier one keeps that alive. */
static void two_hosts(void)
{
	peers_reset();
	file = make_file("file", bytes_of("data"), 0644);
	a = lockd_process(ALPHA, file);
	b = lockd_process(BETA, file);
}

static bool lock_locally(int fd, short type, off_t start, off_t len)
{
	return fcntl(fd, F_SETLK, &(struct flock){ type, SEEK_SET, start, len, 0 }) == 0;
}

static void await_status(uint32_t procedure, struct lockd_lock lock, uint32_t status)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS; lockd_run(procedure, lock) != status;
	     sleep_ms(10))
		expect(clock_ms() < deadline, "the status never becomes %u", status);
}

static struct called assert_granted(uint32_t procedure, struct lockd_lock lock)
{
	struct called grant = peers_await(PROGRAM_NLM, procedure);

	assert_int_equal(grant.svid, lock.svid);
	assert_int_equal(grant.offset, lock.offset);
	assert_int_equal(grant.len, lock.len);
	assert_int_equal(grant.exclusive, !lock.shared);
	assert_int_equal(grant.datagram, server->transport == TRANSPORT_UDP);
	assert_bytes_equal(slice_make(grant.fh.data, grant.fh.len),
			   slice_make(lock.fh->data, lock.fh->len));
	return grant;
}

static void locks_exclude_and_split(void)
{
	struct lockd_lock holder;

	two_hosts();
	assert_lockd(LOCK, lockd_part(a, 10, 30), GRANTED);
	assert_lockd(TEST, a, GRANTED);
	assert_lockd(LOCK, lockd_part(b, 39, 1), DENIED);
	assert_lockd(LOCK, lockd_part(b, 40, 0), GRANTED);
	assert_lockd(UNLOCK, lockd_part(a, 20, 10), GRANTED);
	assert_lockd(TEST, lockd_part(b, 20, 10), GRANTED);
	assert_int_equal(lockd_test(lockd_part(b, 20, 11), &holder), LCK_DENIED);
	assert_true(holder.svid == a.svid && holder.offset == 30 && holder.len == 10);
	assert_int_equal(lockd_test(a, &holder), LCK_DENIED);
	assert_true(holder.svid == b.svid && holder.offset == 40 && holder.len == 0);

	a.shared = b.shared = true;
	assert_lockd(LOCK, lockd_part(a, 0, 40), GRANTED);
	assert_lockd(LOCK, b, GRANTED);
}

static void owners_are_told_apart(void)
{
	struct lockd_lock other;

	two_hosts();
	assert_lockd(LOCK, a, GRANTED);
	b.svid = a.svid;
	assert_lockd(UNLOCK, b, GRANTED);
	assert_lockd(LOCK, b, DENIED);
	assert_lockd(LOCK, lockd_process(ALPHA, file), DENIED);
	other = a;
	other.host = "container";
	assert_lockd(LOCK, other, DENIED);
	other = a;
	other.client = connect_from(ALPHA);
	assert_lockd(UNLOCK, other, GRANTED);
	assert_lockd(LOCK, b, GRANTED);
}

static void ranges_reach_64_bits(void)
{
	two_hosts();
	assert_lockd(LOCK, lockd_part(a, UINT64_MAX - 9, 5), GRANTED);
	assert_lockd(LOCK, lockd_part(b, UINT64_MAX - 5, 1), DENIED);
	assert_lockd(LOCK, lockd_part(b, UINT64_MAX - 4, 5), GRANTED);
	assert_lockd(LOCK, lockd_part(b, UINT64_MAX - 4, 6), FBIG);
}

static void local_processes_count(void)
{
	struct lockd_lock holder;
	int fd;

	two_hosts();
	fd = must(open("file", O_RDWR | O_CLOEXEC));
	assert_lockd(LOCK, lockd_part(a, 0, 10), GRANTED);
	assert_false(lock_locally(fd, F_RDLCK, 9, 1));
	assert_true(lock_locally(fd, F_WRLCK, 10, 5));
	assert_int_equal(lockd_test(a, &holder), LCK_DENIED);
	assert_true(holder.svid == (uint32_t)getpid() && holder.offset == 10 && holder.len == 5);

	a.block = true;
	assert_lockd(LOCK, a, BLOCKED);
	peers_expect_silence();
	close(fd);
	assert_granted(LOCKD_GRANTED, a);
}

static void waiters_are_granted_in_turn(void)
{
	struct lockd_lock c;

	two_hosts();
	b = lockd_part(b, 5, 10);
	c = lockd_process(ALPHA, file);
	b.block = c.block = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, b, BLOCKED);
	assert_lockd(LOCK, c, BLOCKED);
	assert_lockd(LOCK, b, BLOCKED);
	assert_lockd(UNLOCK, a, GRANTED);
	assert_granted(LOCKD_GRANTED, b);
	assert_lockd(LOCK, a, DENIED);
	assert_lockd(UNLOCK, b, GRANTED);
	assert_granted(LOCKD_GRANTED, c);
	peers_expect_silence();
}

static void grant_from(const char *server_address, const char *source)
{
	struct client_options options = server_nfs_options(server);

	two_hosts();
	options.address = server_address;
	options.source = source;
	b.client = connect_with(options);
	b.block = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, b, BLOCKED);
	assert_lockd(UNLOCK, a, GRANTED);
	assert_string_equal(assert_granted(LOCKD_GRANTED, b).from.s, server_address);
}

static void grant_comes_from_the_address_called(void)
{
	grant_from("127.0.0.77", host_address(BETA));
}

static void grant_over_ipv6(void)
{
	grant_from("::1", "::1");
}

static void cancel_ends_the_wait(void)
{
	two_hosts();
	b.block = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, b, BLOCKED);
	assert_lockd(CANCEL, lockd_part(b, 0, 1), DENIED);
	assert_lockd(CANCEL, b, GRANTED);
	assert_lockd(CANCEL, b, DENIED);
	assert_lockd(UNLOCK, a, GRANTED);
	peers_expect_silence();
	assert_lockd(LOCK, a, GRANTED);
}

static void refused_grant_restores_what_was_held(void)
{
	struct lockd_lock holder;

	two_hosts();
	a.shared = b.shared = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, lockd_part(b, 10, 10), GRANTED);
	b.shared = false;
	b.block = true;
	assert_lockd(LOCK, b, BLOCKED);
	peers_answer(LCK_DENIED);
	assert_lockd(UNLOCK, a, GRANTED);
	assert_granted(LOCKD_GRANTED, b);

	await_status(LOCKD_TEST, a, LCK_GRANTED);
	a.shared = false;
	assert_int_equal(lockd_test(a, &holder), LCK_DENIED);
	assert_true(holder.shared && holder.offset == 10 && holder.len == 10);
}

/* Leaves b with a lock that it cannot be told of. */
static void grant_to_unreachable(void)
{
	struct client_options options = options_from(BETA);
	static unsigned int turn = 100;
	static struct text address;

	two_hosts();
	/* Another address of ours, so that no connection is left from an earlier test. */
	address = text("127.0.0.%u", turn++);
	options.address = address.s;
	b.client = connect_with(options);
	b.block = true;
	peers_register(false);
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, b, BLOCKED);
	assert_lockd(UNLOCK, a, GRANTED);
	peers_await_query();
	assert_lockd(TEST, a, DENIED);
}

static void grant_is_tried_again(void)
{
	grant_to_unreachable();
	peers_register(true);
	assert_granted(LOCKD_GRANTED, b);
	assert_true(server_logged(server, "cannot tell 127.0.0.12 that it has a lock"));
}

static void cancel_takes_back_an_untold_grant(void)
{
	grant_to_unreachable();
	assert_lockd(CANCEL, b, GRANTED);
	assert_lockd(LOCK, a, GRANTED);
}

/* The client is then no longer waiting, and would refuse the grant. */
static void asking_again_overtakes_the_grant(void)
{
	grant_to_unreachable();
	assert_lockd(LOCK, b, GRANTED);
	peers_answer(LCK_DENIED);
	peers_register(true);
	peers_await_query();
	peers_expect_silence();
	assert_lockd(LOCK, a, DENIED);
}

static uint32_t by_message(uint32_t procedure, struct lockd_lock lock)
{
	struct called result;

	call_send(lockd_start(procedure + LOCKD_MSG, lock));
	assert_true(client_flush(lock.client, PATIENCE_MS));
	result = peers_await(PROGRAM_NLM, procedure + LOCKD_RES);
	assert_bytes_equal(slice_make(result.cookie, result.cookie_len), bytes_of("cookie"));
	return result.status;
}

static void answer_grant(struct client *from, const struct called *grant, uint32_t status)
{
	struct call *call = call_start(call_new(from), PROGRAM_NLM, 4, LOCKD_GRANTED + LOCKD_RES);

	put_opaque(call, grant->cookie, grant->cookie_len);
	put_u32(call, status);
	call_send(call);
	assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
}

static struct called grant_by_message(void)
{
	assert_lockd(LOCK, a, GRANTED);
	assert_int_equal(by_message(LOCKD_LOCK, b), LCK_BLOCKED);
	assert_lockd(UNLOCK, a, GRANTED);
	return assert_granted(LOCKD_GRANTED + LOCKD_MSG, b);
}

static void messages_are_answered_by_calls(void)
{
	two_hosts();
	b.block = true;
	assert_int_equal(by_message(LOCKD_LOCK, a), LCK_GRANTED);
	assert_int_equal(by_message(LOCKD_TEST, b), LCK_DENIED);
	assert_int_equal(by_message(LOCKD_LOCK, b), LCK_BLOCKED);
	assert_int_equal(by_message(LOCKD_CANCEL, b), LCK_GRANTED);
	assert_int_equal(by_message(LOCKD_UNLOCK, a), LCK_GRANTED);

	for (uint32_t answer = LCK_GRANTED; answer <= LCK_DENIED; answer++) {
		struct called grant = grant_by_message();

		answer_grant(b.client, &grant, answer);
		await_status(LOCKD_TEST, a, answer == LCK_GRANTED ? LCK_DENIED : LCK_GRANTED);
		assert_lockd(UNLOCK, b, GRANTED);
	}
}

static void only_its_host_refuses_a_grant(void)
{
	struct called grant;

	two_hosts();
	b.block = true;
	grant = grant_by_message();
	answer_grant(a.client, &grant, LCK_DENIED);
	assert_lockd(TEST, a, DENIED);
	assert_lockd(UNLOCK, b, GRANTED);
}

static void repeated_unlock_is_not_run_again(void)
{
	struct call *unlock, *first;

	two_hosts();
	assert_lockd(LOCK, a, GRANTED);
	first = lockd_start(LOCKD_UNLOCK, a);
	unlock = call_from_bytes(call_new(a.client), first->out.data, first->out.len);
	call_run(unlock);
	assert_lockd(LOCK, a, GRANTED);
	call_run(unlock);
	assert_lockd(LOCK, b, DENIED);
}

static void the_export_is_checked(void)
{
	struct client_options options = options_from(ALPHA);
	struct lockd_lock other;
	struct fh forged;

	two_hosts();
	export_to("127.0.0.1(rw) 127.0.0.11(ro)");
	assert_lockd(LOCK, b, FAILED);
	assert_lockd(TEST, b, FAILED);
	assert_lockd(LOCK, a, ROFS);
	a.shared = true;
	assert_lockd(LOCK, a, GRANTED);

	other = a;
	options.unreserved = true;
	other.client = connect_with(options);
	assert_lockd(UNLOCK, other, FAILED);

	forged = *file;
	forged.data[forged.len - 1] ^= 1;
	other = a;
	other.fh = &forged;
	assert_lockd(LOCK, other, STALE_FH);
	other.fh = &root;
	assert_lockd(LOCK, other, FAILED);
}

static void the_file_is_checked(void)
{
	two_hosts();
	a.client->cred = cred_sys(ALICE, ALICE);
	assert_lockd(LOCK, a, GRANTED);
	must(chmod("file", 0600));
	assert_lockd(UNLOCK, a, GRANTED);
	assert_lockd(TEST, b, GRANTED);
	assert_lockd(LOCK, a, FAILED);
	assert_lockd(TEST, a, FAILED);
	must(chmod("file", 0602));
	assert_lockd(LOCK, a, GRANTED);
	a.shared = true;
	assert_lockd(LOCK, a, FAILED);
	b.client->cred.flavor = AUTH_NONE;
	assert_lockd(TEST, b, FAILED);

	must(chmod("file", 0600));
	export_to("*(rw,insecure_locks)");
	b.shared = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(LOCK, b, GRANTED);
}

static void kerberos_export_takes_locks_under_auth_sys(void)
{
	two_hosts();
	export_to("*(rw,sec=krb5p)");
	a.client->cred = cred_sys(ALICE, ALICE);
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(UNLOCK, a, GRANTED);
	b.client->cred.flavor = AUTH_NONE;
	assert_lockd(LOCK, b, FAILED);
	must(chmod("file", 0600));
	assert_lockd(LOCK, a, FAILED);
}

static void export_without_credentials_takes_locks_under_auth_sys(void)
{
	two_hosts();
	export_to("*(rw,sec=none)");
	a.client->cred = cred_sys(ALICE, ALICE);
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(UNLOCK, a, GRANTED);
	/* The caller is as anonymous as in its NFS calls. */
	must(chown("file", ALICE, ALICE));
	must(chmod("file", 0600));
	assert_lockd(LOCK, a, FAILED);
}

static void removed_file_can_be_unlocked(void)
{
	two_hosts();
	assert_lockd(LOCK, a, GRANTED);
	assert_ok(v3_remove(client, &root, "file", NULL));
	assert_lockd(LOCK, b, DENIED);
	assert_lockd(UNLOCK, a, GRANTED);
	assert_lockd(LOCK, b, STALE_FH);
}

static void unexport_lets_the_disk_go(void)
{
	struct fh disk, fh;

	peers_reset();
	mount_here("tmpfs", "disk", "");
	local_write("disk/file", bytes_of(""), 0666);
	use_exports("$D/export *(rw)\n$D/export/disk *(rw,fsid=7)\n");
	disk = server_mount(server, "export/disk");
	fh = v3_walk(client, &disk, "file");
	a = lockd_process(ALPHA, &fh);
	b = lockd_process(BETA, &fh);
	b.block = true;
	assert_lockd(LOCK, a, GRANTED);
	assert_lockd(SHARE, a, GRANTED);
	assert_lockd(LOCK, b, BLOCKED);
	use_exports("$D/export *(rw)\n");
	must(umount("disk"));
	assert_lockd(LOCK, a, STALE_FH);
}

static void shares_deny_each_other(void)
{
	struct call *call;

	two_hosts();
	a.access = 1;
	a.deny = 2;
	b.access = 3;
	assert_lockd(SHARE, a, GRANTED);
	assert_lockd(SHARE, b, DENIED);
	b.access = b.deny = 1;
	assert_lockd(SHARE, b, DENIED);
	b.deny = 0;
	assert_lockd(SHARE, b, GRANTED);
	assert_lockd(UNSHARE, a, GRANTED);
	b.access = b.deny = 3;
	assert_lockd(SHARE, b, GRANTED);
	assert_lockd(NM_LOCK, b, GRANTED);
	assert_lockd(SHARE, a, DENIED);
	assert_lockd(LOCK, a, DENIED);

	call = call_start(call_scratch(b.client), PROGRAM_NLM, 4, LOCKD_FREE_ALL);
	put_string(call, "client");
	put_u32(call, 0);
	get_end(call_run(call));
	assert_lockd(SHARE, a, GRANTED);
	assert_lockd(LOCK, a, GRANTED);
}

static void short_arguments_are_garbage(void)
{
	static const uint32_t procedures[] = { LOCKD_TEST, LOCKD_LOCK, LOCKD_CANCEL, LOCKD_UNLOCK,
					       LOCKD_SHARE };

	two_hosts();
	for (size_t i = 0; i < ARRAY_SIZE(procedures); i++) {
		struct call *call = lockd_start(procedures[i], a);

		call->out.len -= 4;
		assert_int_equal(call_try(call), RPC_CANTDECODEARGS);
	}
	assert_lockd(LOCK, b, GRANTED);
}

static const struct wire_test tests[] = {
	WIRE_TEST(locks_exclude_and_split),
	WIRE_TEST(owners_are_told_apart),
	WIRE_TEST(ranges_reach_64_bits),
	WIRE_TEST(local_processes_count),
	WIRE_TEST(waiters_are_granted_in_turn),
	WIRE_TEST(grant_comes_from_the_address_called),
	WIRE_TEST(grant_over_ipv6),
	WIRE_TEST(cancel_ends_the_wait),
	WIRE_TEST(refused_grant_restores_what_was_held),
	WIRE_TEST(messages_are_answered_by_calls),
	WIRE_TEST(only_its_host_refuses_a_grant),
	WIRE_TEST(export_without_credentials_takes_locks_under_auth_sys),
	WIRE_TEST(repeated_unlock_is_not_run_again),
	WIRE_TEST(the_export_is_checked),
	WIRE_TEST(the_file_is_checked),
	WIRE_TEST(kerberos_export_takes_locks_under_auth_sys),
	WIRE_TEST(removed_file_can_be_unlocked),
	WIRE_TEST(unexport_lets_the_disk_go),
	WIRE_TEST(shares_deny_each_other),
	WIRE_TEST(short_arguments_are_garbage),
	WIRE_TEST(grant_is_tried_again),
	WIRE_TEST(asking_again_overtakes_the_grant),
	WIRE_TEST(cancel_takes_back_an_untold_grant),
};

WIRE_MAIN(tests)
