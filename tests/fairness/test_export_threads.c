/*
 * How callers share an export's threads, and what a hung export leaves for the others.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell check host asan TRANSPORT=udp
 * Run: cell full host tsan TRANSPORT=tcp
 * Run: cell full guest plain TRANSPORT=rdma
 */
#include "tests/client/verbs.h"
#include "tests/fairness/held_fs.h"
#include "tests/harness/harness.h"

#define FOUR_THREADS .settings = "max_blocked = 4; loops = 2;", .fresh = true

enum {
	THREADS = 4,
	BACKLOG = 16,

	/* A READ's offset says whose it is. */
	HEAVY = 0,
	OTHER = 1,
};

static struct fh held_root, held_file, healthy_file;

static void export_held_fs(void)
{
	struct client *mounter = connect_with(server_mount_options(server_nfs_options(server)));

	held_fs_mount();
	use_exports("$D/export *(rw,no_root_squash,insecure)\n" HELD_FS_DIR
		    " *(rw,no_root_squash,insecure,fsid=9)\n");
	assert_ok(mnt_mount(mounter, HELD_FS_DIR, &held_root, NULL));
	held_file = v3_walk(client, &held_root, "0");
	healthy_file = *make_file("file", TEXT, 0644);
	gate_shut(GATE_FUSE);
}

static struct client *caller_at(enum host host, uint32_t uid)
{
	struct client *caller = connect_from(host);

	caller->cred = cred_sys(uid, uid);
	verbs_earn_credits(caller, PROGRAM_NFS, 3);
	return caller;
}

static void send_reads(struct client *caller, unsigned int count, uint64_t whose)
{
	for (unsigned int i = 0; i < count; i++)
		call_send(v3_put_read(call_new(caller), &held_file, whose, 1));
	assert_true(client_flush(caller, PATIENCE_MS));
}

/* One user's calls on one connection start in order, so these have all queued by the end. */
static void queue_reads(struct client *caller, unsigned int count, uint64_t whose)
{
	send_reads(caller, count, whose);
	v3_null(caller);
}

/* Ends @count reads, each once the thread of the last has been taken again. */
static unsigned int others_among_next(unsigned int count)
{
	unsigned int others = 0;

	for (unsigned int i = 0; i < count; i++) {
		held_fs_await(THREADS);
		others += held_fs_release_oldest() == OTHER;
	}
	return others;
}

static void assert_nothing_was_turned_away(struct client *caller)
{
	client_step(caller);
	for (struct call *call; (call = client_take(caller));)
		assert_ok(v3_get_read(call, NULL));
}

static void hosts_share_the_threads_whatever_their_connections(void)
{
	struct client *beta, *alpha[8];

	export_held_fs();
	beta = caller_at(BETA, 0);
	for (uint32_t i = 0; i < ARRAY_SIZE(alpha); i++)
		alpha[i] = caller_at(ALPHA, ALICE + i);
	for (size_t i = 0; i < ARRAY_SIZE(alpha); i++)
		queue_reads(alpha[i], BACKLOG, HEAVY);
	queue_reads(beta, BACKLOG, OTHER);

	others_among_next(2 * THREADS);
	assert_in_range(others_among_next(BACKLOG), BACKLOG / 2 - 2, BACKLOG / 2 + 2);
}

static void the_users_of_one_host_share_its_threads(void)
{
	struct client *alpha;

	export_held_fs();
	alpha = caller_at(ALPHA, ALICE);
	queue_reads(alpha, 4 * BACKLOG, HEAVY);
	alpha->cred = cred_sys(BOB, BOB);
	queue_reads(alpha, BACKLOG, OTHER);

	others_among_next(2 * THREADS);
	assert_in_range(others_among_next(BACKLOG), BACKLOG / 2 - 2, BACKLOG / 2 + 2);
}

static void one_client_alone_has_every_thread(void)
{
	export_held_fs();
	queue_reads(caller_at(ALPHA, 0), BACKLOG + THREADS, OTHER);
	assert_int_equal(others_among_next(BACKLOG), BACKLOG);
}

static void a_getattr_passes_another_hosts_syncs(void)
{
	struct client *alpha, *beta;
	struct fh files[BACKLOG];

	export_held_fs();
	alpha = caller_at(ALPHA, 0);
	beta = caller_at(BETA, 0);
	for (int i = 0; i < BACKLOG; i++)
		files[i] = v3_walk(alpha, &held_root, text("%d", i + 1).s);
	for (int i = 0; i < BACKLOG; i++) {
		struct call *call = v3_start(call_new(alpha), V3_SETATTR, &files[i], NULL);

		v3_put_sattr(call, V3_MODE(0600));
		put_u32(call, false); /* no guard */
		call_send(call);
	}
	v3_null(alpha);
	held_fs_await(THREADS);

	for (int i = 0; i < BACKLOG; i++)
		assert_ok(v3_getattr(beta, &held_file, NULL));
}

static void a_hung_export_leaves_room_on_its_connection(void)
{
	struct client *alpha;

	export_held_fs();
	alpha = caller_at(ALPHA, 0);
	send_reads(alpha, 700, HEAVY);
	assert_ok(v3_getattr(alpha, &healthy_file, NULL));
	assert_nothing_was_turned_away(alpha);
}

/* The export ends one read for every round, and so never counts as hung. */
static void a_flood_of_datagrams_leaves_room_for_another_host(void)
{
	struct client *alpha, *beta;

	export_held_fs();
	alpha = caller_at(ALPHA, 0);
	beta = caller_at(BETA, 0);
	for (int round = 0; round < 100; round++) {
		struct call *call = v3_start(call_new(beta), V3_GETATTR, &healthy_file, NULL);

		send_reads(alpha, 50, HEAVY);
		call_send(call);
		assert_ok(v3_get_getattr(call, NULL));
		held_fs_release_oldest();
	}
	assert_nothing_was_turned_away(alpha);
}

/* This export may have more threads than the server has in all. */
static void a_hung_export_leaves_threads_for_the_others(void)
{
	struct client *alpha[5];

	export_held_fs();
	for (size_t i = 0; i < ARRAY_SIZE(alpha); i++)
		alpha[i] = caller_at(ALPHA, 0);
	for (size_t i = 0; i < ARRAY_SIZE(alpha); i++)
		queue_reads(alpha[i], 450, HEAVY);
	assert_ok(v3_write(client, &healthy_file, 0, TEXT, WRITE_FILE_SYNC, NULL));
	assert_in_range(server_stat(server, "threads"), 1500, 1600);
	gate_open(GATE_FUSE);
	server_await_stat(server, "requests", 0, 0);
}

static void waits_are_counted_by_their_reason(void)
{
	export_held_fs();
	queue_reads(caller_at(ALPHA, 0), THREADS + BACKLOG, HEAVY);
	gate_open(GATE_FUSE);
	server_await_stat(server, "requests", 0, 0);
	assert_int_equal(server_stat(server, "waits.export_busy.waits"), BACKLOG);
	assert_int_equal(server_stat(server, "waits.export_busy.waiting"), 0);
}

static void the_debug_log_has_a_line_for_each_call(void)
{
	struct call *call = v3_start(call_new(client), V3_GETATTR, &root, NULL);

	call_run(call);
	assert_true(server_logged(server, text("xid %#010x nfs3 getattr uid 0:", call->xid).s));
}

static const struct wire_test tests[] = {
	WIRE_TEST(hosts_share_the_threads_whatever_their_connections, FOUR_THREADS),
	WIRE_TEST(the_users_of_one_host_share_its_threads, FOUR_THREADS),
	WIRE_TEST(one_client_alone_has_every_thread, FOUR_THREADS),
	WIRE_TEST(a_getattr_passes_another_hosts_syncs, FOUR_THREADS),
	WIRE_TEST(a_hung_export_leaves_room_on_its_connection, FOUR_THREADS, .only = ON_TCP),
	WIRE_TEST(a_flood_of_datagrams_leaves_room_for_another_host, FOUR_THREADS, .only = ON_UDP),
	WIRE_TEST(a_hung_export_leaves_threads_for_the_others, .only = ON_TCP, .fresh = true,
		  .settings = "max_blocked = 4096; loops = 1;"),
	WIRE_TEST(waits_are_counted_by_their_reason, FOUR_THREADS),
	WIRE_TEST(the_debug_log_has_a_line_for_each_call, .settings = "log_level = \"debug\";"),
};

WIRE_MAIN(tests)
