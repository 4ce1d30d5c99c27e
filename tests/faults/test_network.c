/*
 * Lost replies, resets and peers that vanish. Whatever the moment, a change that is sent again runs
 * once: a second run of these would fail, or answer differently.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell check host asan TRANSPORT=udp
 * Run: cell check guest plain TRANSPORT=rdma
 * Run: cell full host asan TRANSPORT=tcp FORCE_DEFER=1
 */
#include <linux/filter.h>
#include <netinet/tcp.h>

#include "tests/faults/rig.h"

enum {
	RESETS = 40,
	RDMA_RESETS = 4, /* each connection is dear in the guest */
	MAX_DELAY_US = 1500,
	LOSSY_CALLS = 25,
	RETRANSMIT_MS = 30,
	OWN_PORT = 150, /* below those that clients pick */
	UNREAD_REPLIES = 16,
};

#define IMPATIENT .settings = "stall_timeout = 1;", .fresh = true

/* As if the reply to the last call had been lost with its connection. */
static void repeat(const struct actor *actor, uint32_t status)
{
	struct call *call = call_scratch(actor->client);
	struct slice first = slice_make(test_memory(call->in.len), call->in.len);

	assert_ok(status);
	memcpy((void *)first.data, call->in.data, first.len);
	client_reconnect(actor->client);
	call_run(call);
	assert_bytes_equal(slice_make(call->in.data, call->in.len), first);
}

static void repeat_each_change(const struct actor *actor)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct v3_written written;
	struct fh made;

	repeat(actor, act_create(actor, &root, "dir", FT_DIR, NULL, &made));
	repeat(actor, act_remove(actor, &root, "dir", FT_DIR));
	repeat(actor, act_create(actor, &root, "new", FT_LNK, "target", &made));
	repeat(actor, act_rename(actor, &root, "new", &root, "renamed"));
	repeat(actor, act_remove(actor, &root, "renamed", FT_LNK));
	repeat(actor, act_link(actor, file, &root, "link"));
	repeat(actor, act_remove(actor, &root, "link", FT_REG));

	/* These two could run twice unnoticed, but for what another has done in between. */
	assert_ok(act_setattr(actor, file, &(struct v3_sattr){ .set = SET_SIZE }));
	local_write("file", TEXT, 0644);
	repeat(actor, ST_OK);
	assert_true(local_holds("file", TEXT));
	assert_ok(act_write(actor, file, 0, bytes_of("old"), WRITE_FILE_SYNC, &written));
	local_write("file", TEXT, 0644);
	repeat(actor, ST_OK);
	assert_true(local_holds("file", TEXT));
}

static void a_change_whose_reply_is_lost_runs_once(void)
{
	rig_each_version(repeat_each_change);
}

static void locking_whose_reply_is_lost_runs_once_in_4_0(void)
{
	struct session *session = log_in(0);
	struct actor actor = { session->client, session };
	struct v4_file *file = open4(session, "file");

	repeat(&actor, ST_OK); /* OPEN_CONFIRM */
	repeat(&actor, v4_open(session, &root, "file", file));
	repeat(&actor, v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	repeat(&actor, v4_unlock(file, WHOLE_FILE));
	repeat(&actor, v4_close(file));
}

static bool is_answered_or_sent_again(struct call *call)
{
	if (call_wait(call, RETRANSMIT_MS) != RPC_TIMEDOUT)
		return true;
	call_send(call);
	return false;
}

/* A session may ask for patience while the first copy runs: RFC 8881, 2.10.6.2. */
static void finish_mkdir(const struct actor *actor, struct call *call, const char *name)
{
	uint32_t status;

	if (server->transport == TRANSPORT_UDP)
		AWAIT(is_answered_or_sent_again(call));
	while ((status = rig_get_mkdir(actor, call)) == ST_DELAY && rig_has_4_2(actor)) {
		sleep_ms(1);
		call_send(call);
	}
	assert_ok(status);
	must(rmdir(name));
	call_free(call);
}

static void reset_at_random(const struct actor *actor)
{
	int rounds = server->transport == TRANSPORT_RDMA ? RDMA_RESETS : RESETS;
	uint64_t seed = random_seed();

	for (int i = 0; i < rounds; i++) {
		struct call *call = rig_put_mkdir(actor, 0, &root, "dir");

		for (uint64_t resets = 1 + random_below(&seed, 2); resets > 0; resets--) {
			rig_send(call);
			usleep(random_below(&seed, MAX_DELAY_US));
			client_reconnect(actor->client);
		}
		call_send(call);
		finish_mkdir(actor, call, "dir");
	}
}

static void a_reset_at_any_moment_repeats_nothing(void)
{
	rig_each_version(reset_at_random);
}

/* The server has no reason to think the first connection dead. */
static void move_while_running(const struct actor *actor)
{
	struct call *first = rig_put_mkdir(actor, 0, &root, "dir");
	struct client *other = connect_with(actor->client->options);
	struct call *second = call_new(other);

	gate_shut(GATE_SYNC);
	rig_send(first);
	gate_await_waiter(GATE_SYNC);
	call_from_bytes(second, first->out.data, first->out.len);
	second->version = first->version;
	second->compound = first->compound;
	rig_send(second);
	sleep_ms(SILENCE_MS);
	gate_open(GATE_SYNC);
	finish_mkdir(actor, second, "dir");
}

static void a_change_that_is_still_running_is_not_run_again(void)
{
	rig_each_version(move_while_running);
}

/* The kernel drops this share of the packets for the client: replies and acknowledgements alike. */
static void lose_packets(struct client *victim, uint32_t percent)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_RANDOM),
		BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, 100),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, percent, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	must(setsockopt(client_pollfd(victim).fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter,
			sizeof(filter)));
}

static void call_through_loss(const struct actor *actor)
{
	lose_packets(actor->client, server->transport == TRANSPORT_UDP ? 50 : 15);
	for (int i = 0; i < LOSSY_CALLS; i++) {
		struct call *call = rig_put_mkdir(actor, 0, &root, "dir");

		call_send(call);
		finish_mkdir(actor, call, "dir");
	}
}

static void lost_packets_repeat_nothing(void)
{
	rig_each_version(call_through_loss);
}

/* In repair mode a socket closes without a word, as when its machine loses power. */
static void vanish(struct client *victim)
{
	must(setsockopt(client_pollfd(victim).fd, IPPROTO_TCP, TCP_REPAIR, &(int){ 1 },
			sizeof(int)));
	client_disconnect(victim);
}

static void a_client_that_vanished_comes_back_on_its_old_port(void)
{
	struct client_options options = server_nfs_options(server);
	struct actor actor;
	struct call *call;

	options.source_port = OWN_PORT;
	actor = (struct actor){ connect_with(options), NULL };
	call = rig_put_mkdir(&actor, 0, &root, "dir");
	call_run(call);
	vanish(actor.client);
	client_reconnect(actor.client);
	call_send(call);
	finish_mkdir(&actor, call, "dir");
}

static void a_deaf_peer_is_dropped_with_its_replies(void)
{
	const struct fh *file = make_file("file", noise(io_max), 0644);
	struct client *deaf = connect_another();
	uint64_t connections;

	v3_null(deaf);
	connections = server_stat(server, "connections");
	lose_packets(deaf, 100);
	for (int i = 0; i < UNREAD_REPLIES; i++)
		call_send(v3_put_read(call_new(deaf), file, 0, io_max));
	assert_true(client_flush(deaf, PATIENCE_MS));
	server_await_stat(server, "connections", 0, connections - 1);
	server_await_stat(server, "requests", 0, 0);
	assert_ok(v3_getattr(client, file, NULL));
}

/* The probes take minutes, so this asks only whether the kernel has them planned. */
static void an_idle_peer_is_probed(void)
{
	AWAIT(local_mentions("/proc/net/tcp", " 01 00000000:00000000 02:") ||
	      local_mentions("/proc/net/tcp6", " 01 00000000:00000000 02:"));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_change_whose_reply_is_lost_runs_once),
	WIRE_TEST(locking_whose_reply_is_lost_runs_once_in_4_0, .only = ON_CONNECTIONS),
	WIRE_TEST(a_reset_at_any_moment_repeats_nothing),
	WIRE_TEST(a_change_that_is_still_running_is_not_run_again),
	WIRE_TEST(lost_packets_repeat_nothing, .only = ON_TCP | ON_UDP),
	WIRE_TEST(a_client_that_vanished_comes_back_on_its_old_port, .only = ON_TCP),
	WIRE_TEST(an_idle_peer_is_probed, .only = ON_TCP),
	WIRE_TEST(a_deaf_peer_is_dropped_with_its_replies, .only = ON_TCP, IMPATIENT),
};

FAULTS_MAIN(tests)
