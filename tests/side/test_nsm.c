/*
 * Recovery of NLM locks, when a client restarts and when the server does.
 *
 * Run: cell check host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host asan TRANSPORT=udp
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include <unistd.h>

#include "tests/side/nlm.h"

static const struct fh *file;
static struct lockd_lock a, b;

static size_t hosts_on_record(void)
{
	struct buffer records = local_read(server_path(server, "state/records").s);
	size_t count = 0;

	/* The name of a host's list of files ends in that of its record. */
	for (size_t at = 1; at + strlen("nlm.") <= records.len; at++)
		count += memcmp(records.data + at, "nlm.", strlen("nlm.")) == 0 &&
			 records.data[at - 1] != '.';
	free(records.data);
	return count;
}

static void a_holds_a_lock(void)
{
	peers_reset();
	file = make_file("file", bytes_of("data"), 0644);
	a = lockd_process(ALPHA, file);
	b = lockd_process(BETA, file);
	assert_lockd(LOCK, a, GRANTED);
}

static void crash(void)
{
	server_kill(server);
	start_again();
	a.client = connect_from(ALPHA);
	b.client = connect_from(BETA);
}

static uint32_t await_notice(void)
{
	struct called by_name = peers_await(PROGRAM_NSM, NSM_NOTIFY);
	struct called by_address = peers_await(PROGRAM_NSM, NSM_NOTIFY);
	char name[HOST_NAME_MAX + 1];

	must(gethostname(name, sizeof(name)));
	assert_string_equal(by_name.name.s, name);
	assert_string_equal(by_address.name.s, "127.0.0.1");
	assert_string_equal(by_name.from.s, "127.0.0.1");
	assert_int_equal(by_name.status, by_address.status);
	assert_int_equal(by_name.status % 2, 1);
	return by_name.status;
}

static void notice_frees_only_its_senders_locks(void)
{
	struct client_options options = options_from(ALPHA);

	a_holds_a_lock();
	b.block = true;
	assert_lockd(LOCK, b, BLOCKED);
	statd_notify(connect_from(GAMMA), "client", 5);
	statd_notify(client, host_address(ALPHA), 5);
	options.unreserved = true;
	statd_notify(connect_with(options), "client", 5);
	statd_notify(a.client, "client", a.state);
	assert_lockd(TEST, b, DENIED);

	statd_notify(a.client, "client.lab.test", 5);
	assert_int_equal(peers_await(PROGRAM_NLM, LOCKD_GRANTED).svid, b.svid);
	statd_notify(b.client, "client", 5);
	assert_lockd(TEST, a, GRANTED);
}

static void notice_spares_a_neighbor_at_the_same_address(void)
{
	struct lockd_lock neighbor;

	a_holds_a_lock();
	neighbor = lockd_process(ALPHA, make_file("other", bytes_of(""), 0644));
	neighbor.host = "neighbor";
	assert_lockd(LOCK, neighbor, GRANTED);
	statd_notify(a.client, "Neighbor.lab.test", 7);
	assert_lockd(TEST, b, DENIED);
	b.fh = neighbor.fh;
	assert_lockd(TEST, b, GRANTED);
}

/* Another machine behind ALPHA's address, which locks a file of its own. */
static struct lockd_lock neighbor_locks(const char *name, uint32_t state)
{
	struct lockd_lock lock =
		lockd_process(ALPHA, make_file(text("%s-%u", name, state).s, TEXT, 0644));

	lock.host = name;
	lock.state = state;
	assert_lockd(LOCK, lock, GRANTED);
	return lock;
}

static bool is_held(struct lockd_lock lock)
{
	b.fh = lock.fh;
	return lockd_run(LOCKD_TEST, b) == LCK_DENIED;
}

static void notice_for_an_unknown_name_frees_nothing(void)
{
	a_holds_a_lock();
	statd_notify(a.client, "birch", 55);
	assert_true(is_held(a));
	assert_true(server_logged(server, "no one client there has locked as birch"));
}

static void free_all_for_an_unknown_name_frees_nothing(void)
{
	struct call *call;

	a_holds_a_lock();
	call = call_start(call_scratch(a.client), PROGRAM_NLM, 4, LOCKD_FREE_ALL);
	put_string(call, "birch");
	put_u32(call, 0);
	get_end(call_run(call));
	assert_true(is_held(a));
}

static void notice_tells_domains_apart(void)
{
	struct lockd_lock east, west, bare;

	a_holds_a_lock();
	east = neighbor_locks("web.east.test", 3);
	west = neighbor_locks("web.west.test", 3);
	statd_notify(a.client, "web", 5);
	statd_notify(a.client, "web.north.test", 5);
	assert_true(is_held(east) && is_held(west));
	bare = neighbor_locks("web", 3);
	statd_notify(a.client, "web.west.test", 5);
	assert_true(is_held(east) && is_held(bare));
	assert_false(is_held(west));
}

static void later_state_in_a_lock_frees_nothing(void)
{
	a_holds_a_lock();
	neighbor_locks("birch", 101);
	assert_true(is_held(a));
	neighbor_locks("client", 101);
	assert_true(is_held(a));
}

static void late_notice_spares_what_was_taken_since(void)
{
	struct lockd_lock since;

	a_holds_a_lock();
	since = neighbor_locks("client", 7);
	statd_notify(a.client, "client", 7);
	assert_false(is_held(a));
	assert_true(is_held(since));
}

static void neighbor_cannot_unlock_or_cancel(void)
{
	struct lockd_lock waiter, neighbor;

	a_holds_a_lock();
	waiter = lockd_process(ALPHA, file);
	waiter.block = true;
	assert_lockd(LOCK, waiter, BLOCKED);
	neighbor_locks("birch", 3);
	neighbor = a;
	neighbor.host = "birch";
	assert_lockd(UNLOCK, neighbor, GRANTED);
	assert_true(is_held(a));
	neighbor.svid = waiter.svid;
	assert_lockd(CANCEL, neighbor, DENIED);
	assert_lockd(CANCEL, waiter, GRANTED);
}

static void other_programs_are_not_served(void)
{
	struct call *call = call_start(call_scratch(client), PROGRAM_NSM, 1, NSM_STAT);

	put_string(call, "server");
	assert_int_equal(get_u32(call_run(call)), 0);
	assert_int_equal(get_u32(call) % 2, 1);
	call = call_start(call, PROGRAM_NSM, 1, NSM_MON);
	assert_int_equal(get_u32(call_run(call)), 1);
	assert_true(server_logged(server, "nlm = false"));
	assert_int_equal(call_try(call_start(call, PROGRAM_NSM, 1, NSM_SIMU_CRASH)),
			 RPC_PROCUNAVAIL);
}

static void only_the_holder_reclaims(void)
{
	uint32_t first_state;

	a_holds_a_lock();
	assert_int_equal(hosts_on_record(), 1);
	crash();
	first_state = await_notice();
	assert_lockd(LOCK, a, GRACE);
	assert_lockd(LOCK, b, GRACE);
	assert_lockd(TEST, b, GRACE);
	a.reclaim = b.reclaim = true;
	assert_lockd(LOCK, b, DENIED);

	/* Again, within the grace period, and with the client's statd slow to start. */
	peers_register(false);
	crash();
	peers_await_query();
	peers_register(true);
	assert_true(await_notice() > first_state);
	assert_lockd(LOCK, a, GRANTED);
}

static void notice_outlasts_an_upgrade(void)
{
	a_holds_a_lock();
	peers_register(false);
	crash();
	peers_await_query();
	server_upgrade(server);
	peers_register(true);
	await_notice();
	a.reclaim = true;
	assert_lockd(LOCK, a, GRANTED);
}

static void reclaimed_lock_outlasts_grace(void)
{
	struct lockd_lock absent;

	a_holds_a_lock();
	absent = lockd_process(GAMMA, make_file("other", bytes_of(""), 0644));
	assert_lockd(LOCK, absent, GRANTED);
	assert_int_equal(hosts_on_record(), 2);
	crash();
	a.reclaim = true;
	assert_lockd(LOCK, a, GRANTED);
	server_await_stat(server, "grace_seconds", 0, 0);
	assert_int_equal(hosts_on_record(), 1);

	absent.client = connect_from(GAMMA);
	absent.reclaim = true;
	assert_lockd(LOCK, absent, DENIED);
	assert_lockd(LOCK, b, DENIED);
	assert_lockd(UNLOCK, a, GRANTED);
	assert_lockd(LOCK, b, GRANTED);
}

static void evicting_the_last_awaited_host_ends_grace(void)
{
	a_holds_a_lock();
	crash();
	assert_lockd(LOCK, b, GRACE);
	local_run((const char *[]){ text("%s/rnfsctl", server->build).s, "evict",
				    host_address(ALPHA), NULL });
	assert_lockd(LOCK, b, GRANTED);
}

static void idle_host_costs_no_grace(void)
{
	a_holds_a_lock();
	assert_lockd(UNLOCK, a, GRANTED);
	for (int64_t deadline = clock_ms() + PATIENCE_MS; hosts_on_record(); sleep_ms(50))
		expect(clock_ms() < deadline, "the host stays on record");
	crash();
	assert_lockd(LOCK, b, GRANTED);
}

static void new_identity_drops_the_records(void)
{
	a_holds_a_lock();
	server_stop(server);
	must(unlink(server_path(server, "state/identity").s));
	start_again();
	assert_true(server_logged(server, "unusable lock record"));
	assert_int_equal(hosts_on_record(), 0);
}

static void it_can_be_turned_off(void)
{
	struct call *call = call_scratch(client);

	assert_int_equal(call_try(call_start(call, PROGRAM_NLM, 4, 0)), RPC_PROGUNAVAIL);
	assert_int_equal(call_try(call_start(call, PROGRAM_NSM, 1, 0)), RPC_PROGUNAVAIL);
}

/* Other settings bring a new daemon, with no one on record. */
static const struct wire_test tests[] = {
	WIRE_TEST(notice_frees_only_its_senders_locks),
	WIRE_TEST(notice_spares_a_neighbor_at_the_same_address),
	WIRE_TEST(notice_for_an_unknown_name_frees_nothing),
	WIRE_TEST(free_all_for_an_unknown_name_frees_nothing),
	WIRE_TEST(notice_tells_domains_apart),
	WIRE_TEST(later_state_in_a_lock_frees_nothing),
	WIRE_TEST(late_notice_spares_what_was_taken_since),
	WIRE_TEST(neighbor_cannot_unlock_or_cancel),
	WIRE_TEST(other_programs_are_not_served),
	WIRE_TEST(only_the_holder_reclaims, .settings = "grace = 600;"),
	WIRE_TEST(notice_outlasts_an_upgrade, .settings = "grace = 600;", .fresh = true),
	WIRE_TEST(reclaimed_lock_outlasts_grace, .settings = "grace = 3;"),
	WIRE_TEST(evicting_the_last_awaited_host_ends_grace, .settings = "grace = 600;"),
	WIRE_TEST(idle_host_costs_no_grace, .settings = "lease = 1;"),
	WIRE_TEST(new_identity_drops_the_records),
	WIRE_TEST(it_can_be_turned_off, .settings = "nlm = false;"),
};

WIRE_MAIN(tests)
