/*
 * One host that makes client ids, sessions and locks without end.
 *
 * Run: cell check host asan
 */
#include <arpa/inet.h>
#include <sys/xattr.h>

#include "tests/overload/overload.h"

#define SMALL_BUDGET .settings = "memory_budget_mib = 16;", .fresh = true

enum {
	BUDGET = 16 << 20,
	CLIENT_IDS = 65536,
	BATCH = 64,
	ST_REP_TOO_BIG_TO_CACHE = 10067,
};

struct offer {
	uint64_t id, verifier;
};

/* Asks for @count client ids in one COMPOUND, and returns how many it got. */
static size_t set_ids(struct client *from, struct offer *offers, size_t count)
{
	static unsigned int names;
	struct call *call = v4_start(call_scratch(from), 0);
	size_t got = 0;

	for (size_t i = 0; i < count; i++) {
		put_u64(v4_op(call, OP_SETCLIENTID), 1);
		put_string(call, text("id-%u", names++).s);
		for (int word = 0; word < 4; word++)
			put_u32(call, 0); /* no callback */
	}
	while (got < count && (got ? v4_next : v4_run)(call, OP_SETCLIENTID) == ST_OK) {
		offers[got].id = get_u64(call);
		offers[got++].verifier = get_u64(call);
	}
	assert_int_equal(call->compound.status, got < count ? ST_DELAY : ST_OK);
	return got;
}

static void confirm_ids(struct client *from, const struct offer *offers, size_t count)
{
	struct call *call = v4_start(call_scratch(from), 0);

	for (size_t i = 0; i < count; i++) {
		put_u64(v4_op(call, OP_SETCLIENTID_CONFIRM), offers[i].id);
		put_u64(call, offers[i].verifier);
	}
	assert_ok(get_u32(call_run(call)));
}

/* One at a time once it is past @sure, since at the limit a new offer displaces the last. */
static size_t hoard_ids(enum host host, size_t sure)
{
	struct client *hog = connect_from(host);
	struct offer offers[BATCH];
	size_t total = 0, got;

	while ((got = set_ids(hog, offers, total + BATCH < sure ? BATCH : 1))) {
		confirm_ids(hog, offers, got);
		total += got;
		assert_in_range(total, 0, sure + BATCH * 8);
	}
	return total;
}

static size_t hoard_slots(enum host host)
{
	static unsigned int names;
	struct client *hog = connect_from(host);
	struct session session;
	size_t slots = 0;
	uint32_t status;

	while ((status = v4_try_login(&session, hog, 1, text("hog-%u", names++).s)) == ST_OK) {
		slots += session.nslots;
		assert_in_range(slots, 0, BUDGET / KiB);
	}
	assert_int_equal(status, ST_DELAY);
	return slots;
}

static void a_host_cannot_take_every_client_id(void)
{
	assert_int_equal(hoard_ids(ALPHA, CLIENT_IDS / 8 * 7), CLIENT_IDS / 8 * 7);
	assert_served(BETA);
}

static void a_flood_of_offers_does_not_displace_another_hosts(void)
{
	struct client *other = connect_from(BETA), *hog = connect_from(ALPHA);
	struct offer offer = { 0 }, offers[BATCH];

	assert_int_equal(set_ids(other, &offer, 1), 1);
	for (size_t asked = 0; asked <= CLIENT_IDS; asked += BATCH)
		set_ids(hog, offers, BATCH);
	confirm_ids(other, &offer, 1);
}

static void unlisted_hosts_share_a_little(void)
{
	use_exports("$D/export 127.0.0.1(rw,no_root_squash) beta.lab.test(rw,no_root_squash)\n");
	assert_in_range(hoard_slots(GAMMA), 1, 64);
	assert_in_range(hoard_ids(ALPHA, 0), 240, 256);
	assert_int_equal(hoard_ids(NAMELESS, 0), 0);
	assert_served(BETA);
	assert_int_equal(log_in_from(BETA, 1)->nslots, V4_SLOTS);
}

static void a_host_cannot_take_every_slot(void)
{
	struct session *first = log_in(1), late;

	assert_in_range(hoard_slots(ALPHA), BUDGET / 2 / KiB, BUDGET / KiB);
	assert_served(BETA);
	assert_ok(v4_logout(first));
	assert_ok(v4_try_login(&late, first->client, 1, "latecomer"));
}

static uint32_t keep_reply(struct session *session, uint32_t slot, const struct fh *file,
			   const char *key)
{
	struct call *call = v4_sequence(call_scratch(session->client), session, slot, true);

	put_string(v4_op(v4_put_fh(call, file), OP_GETXATTR), key);
	return v4_run(call, OP_GETXATTR);
}

static void kept_replies_count_against_their_host(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct session *hog = log_in(2);
	uint32_t slot = 0, status;

	must(setxattr("file", "user.large", noise(1900).data, 1900, 0));
	must(setxattr("file", "user.small", noise(800).data, 800, 0));
	assert_ok(keep_reply(hog, slot++, file, "large"));
	hoard_slots(ALPHA);
	while ((status = keep_reply(hog, slot, file, "large")) == ST_OK)
		slot++;
	assert_int_equal(status, ST_REP_TOO_BIG_TO_CACHE);
	assert_ok(keep_reply(hog, slot, file, "small"));
	assert_ok(keep_reply(log_in_from(BETA, 2), 0, file, "large"));
}

/* Beyond the largest file, where the kernel has no slow list to keep. */
static struct v4_range far_range(uint64_t index)
{
	return (struct v4_range){ (UINT64_C(1) << 63) + 4 * index, 3 };
}

static void put_lock(struct call *call, const struct v4_file *file, struct v4_range range)
{
	put_u32(call, LOCK_EXCLUSIVE);
	put_u32(call, false);
	put_u64(call, range.offset);
	put_u64(call, range.length);
	put_u32(call, false);
	put_stateid(call, &file->lock_stateid);
	put_u32(call, 0);
}

/* Locks up to @most ranges, several to a call, and returns the status of the last. */
static uint32_t hoard_ranges(struct v4_file *file, uint64_t most)
{
	uint32_t status = v4_lock(file, LOCK_EXCLUSIVE, far_range(0), NULL);

	file->lock_stateid.seqid = 0;
	for (uint64_t count = 1; count < most && status == ST_OK;) {
		struct call *call = v4_begin(file->session, &file->fh);

		for (int i = 0; i < 14 && count < most; i++)
			put_lock(v4_op(call, OP_LOCK), file, far_range(count++));
		status = get_u32(call_run(call));
	}
	return status;
}

static void a_host_cannot_lock_ranges_without_end(void)
{
	struct v4_file *files[] = { open4(log_in(1), "one"), open4(log_in(1), "two") };
	struct lockd_lock nlm = lockd_part(lockd_process(ALPHA, handle("one")), 0, 1);
	struct v4_range middle = { far_range(0).offset + 1, 1 };

	assert_ok(hoard_ranges(files[0], BUDGET / 256 / 2));
	assert_int_equal(hoard_ranges(files[1], BUDGET / 256 / 2), ST_NOSPC);
	assert_true(server_logged(server, "bytes of state"));
	assert_int_equal(v4_unlock(files[0], middle), ST_NOSPC);
	assert_lockd(LOCK, nlm, NOLOCKS);
	assert_served(BETA);

	assert_ok(v4_unlock(files[0], WHOLE_FILE));
	assert_lockd(LOCK, nlm, GRANTED);
}

static void a_client_cannot_lock_ranges_without_end(void)
{
	const uint64_t most = 131072;
	struct v4_file *file = open4(log_in(1), "file");

	assert_ok(hoard_ranges(file, most));
	assert_int_equal(v4_lock(file, LOCK_EXCLUSIVE, far_range(most), NULL), ST_NOSPC);
	assert_true(server_logged(server, "131072 locked ranges"));
	assert_served(ALPHA);
	assert_ok(v4_unlock(file, far_range(0)));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, far_range(most), NULL));
}

/* Each message is answered by a call, and the hog's rpcbind keeps the server waiting. */
static void a_host_cannot_take_every_call_to_lock_managers(void)
{
	struct sockaddr_in rpcbind = { AF_INET, htons(PMAPPORT),
				       .sin_addr.s_addr = inet_addr(host_address(GAMMA)) };
	const struct fh *file = make_file("file", TEXT, 0644);
	struct lockd_lock hog = lockd_process(GAMMA, file), other = lockd_process(BETA, file);
	int64_t deadline = clock_ms() + PATIENCE_MS;
	int deaf = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

	must(bind(deaf, (struct sockaddr *)&rpcbind, sizeof(rpcbind)));
	must(listen(deaf, SOMAXCONN));
	peers_reset();
	while (!server_logged(server, "calls to lock managers")) {
		assert_true(clock_ms() < deadline);
		for (int i = 0; i < 1000; i++)
			call_send(lockd_start(LOCKD_TEST + LOCKD_MSG, hog));
		v3_null(hog.client);
	}
	call_send(lockd_start(LOCKD_TEST + LOCKD_MSG, other));
	assert_true(client_flush(other.client, PATIENCE_MS));
	assert_int_equal(peers_await(PROGRAM_NLM, LOCKD_TEST + LOCKD_RES).status, LCK_GRANTED);
	close(deaf);
}

/* Fills the 2,048 bytes that a slot keeps with an attribute's value, but for @room. */
static struct call *begin_with_room(struct v4_file *file, size_t room)
{
	const size_t len = 2048 - room - (24 + 12 + 44 + 8 + 12); /* RPC, and the first results */
	struct call *call =
		v4_sequence(call_scratch(file->session->client), file->session, 0, true);

	must(setxattr("file", "user.pad", noise(len).data, len, 0));
	put_string(v4_op(v4_put_fh(call, &file->fh), OP_GETXATTR), "pad");
	return call;
}

static void a_change_whose_result_would_not_fit_is_not_made(void)
{
	struct v4_file *file = open4(log_in(2), "file"), *rival = open4(log_in(2), "file");

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, far_range(0), NULL));
	file->lock_stateid.seqid = 0;
	for (size_t room = 4; room <= 24; room += 4) {
		struct call *call = v4_op(begin_with_room(file, room), OP_LOCK);

		put_lock(call, file, far_range(1));
		assert_int_equal(get_u32(call_run(call)),
				 room < 24 ? ST_REP_TOO_BIG_TO_CACHE : ST_OK);
		assert_int_equal(v4_test_lock(rival, LOCK_SHARED, far_range(1), NULL),
				 room < 24 ? ST_OK : ST_DENIED);
	}
	for (size_t room = 4; room <= 8; room += 4) {
		struct call *call = v4_op(begin_with_room(file, room), OP_ALLOCATE);

		put_stateid(call, &file->stateid);
		put_u64(call, 0);
		put_u64(call, 1);
		assert_int_equal(get_u32(call_run(call)),
				 room < 8 ? ST_REP_TOO_BIG_TO_CACHE : ST_OK);
		assert_int_equal(local_stat("file").st_size, room == 8);
	}
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_host_cannot_take_every_client_id, .fresh = true),
	WIRE_TEST(a_flood_of_offers_does_not_displace_another_hosts, .fresh = true),
	WIRE_TEST(unlisted_hosts_share_a_little, SMALL_BUDGET),
	WIRE_TEST(a_host_cannot_take_every_slot, SMALL_BUDGET),
	WIRE_TEST(kept_replies_count_against_their_host, SMALL_BUDGET),
	WIRE_TEST(a_host_cannot_lock_ranges_without_end, SMALL_BUDGET),
	WIRE_TEST(a_client_cannot_lock_ranges_without_end, .fresh = true),
	WIRE_TEST(a_host_cannot_take_every_call_to_lock_managers, .fresh = true),
	WIRE_TEST(a_change_whose_result_would_not_fit_is_not_made),
};

WIRE_MAIN(tests)
