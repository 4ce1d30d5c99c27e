/*
 * More slow, steady readers and writers than the memory budget can serve at once. All must finish,
 * with no reset and no error. $SLOW_PEERS of each kind, with default settings, make the full size.
 *
 * Run: cell check host plain
 */
#include "tests/overload/overload.h"

enum {
	TICK_MS = 125,
	BYTES_PER_TICK = 16 * KiB, /* 128 KiB a second */
	STATUS_AT = 28,		   /* in a record of an accepted reply, after its mark */
	SMALL_BUDGET_MIB = 32,
	DEFAULT_BUDGET_MIB = 256,
};

struct peer {
	int fd;
	struct slice record; /* which a writer sends again and again; empty for a reader */
	size_t sent;
	unsigned int replies;

	/* The reply that is arriving. */
	uint8_t head[STATUS_AT + sizeof(uint32_t)];
	size_t received;
};

static size_t count_of_each;
static unsigned int calls_each;

static uint32_t word_at(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return ntohl(word);
}

/* Takes at most one tick's worth of replies. */
static void receive_some(struct peer *peer)
{
	uint8_t bytes[BYTES_PER_TICK];
	ssize_t got = recv(peer->fd, bytes, sizeof(bytes), MSG_DONTWAIT);

	expect(got > 0 || (got < 0 && errno == EAGAIN), "a connection was closed");
	for (ssize_t at = 0; at < got;) {
		size_t size, len;

		if (peer->received < sizeof(peer->head)) {
			peer->head[peer->received++] = bytes[at++];
			continue;
		}
		assert_ok(word_at(peer->head + STATUS_AT));
		size = sizeof(uint32_t) + (word_at(peer->head) & ~LAST_FRAGMENT);
		expect(peer->record.len || size > io_max, "a READ was short");
		len = MIN(size - peer->received, (size_t)(got - at));
		at += (ssize_t)len;
		peer->received = (peer->received + len) % size;
		peer->replies += peer->received == 0;
	}
}

static void send_some(struct peer *peer)
{
	size_t at = peer->sent % peer->record.len;
	ssize_t sent =
		send(peer->fd, peer->record.data + at, MIN(BYTES_PER_TICK, peer->record.len - at),
		     MSG_DONTWAIT | MSG_NOSIGNAL);

	expect(sent > 0 || errno == EAGAIN, "a connection was closed");
	peer->sent += (size_t)MAX(sent, 0);
}

static struct slice write_record(const struct fh *file)
{
	struct call *call = call_new(client);
	uint8_t *record;
	uint32_t mark;

	memset(v3_put_write(call, file, 0, io_max, WRITE_UNSTABLE), 'w', io_max);
	record = test_memory(sizeof(mark) + call->out.len);
	mark = htonl(LAST_FRAGMENT | call->out.len);
	memcpy(mempcpy(record, &mark, sizeof(mark)), call->out.data, call->out.len);
	return slice_make(record, sizeof(mark) + call->out.len);
}

static struct peer start_peer(const char *source, const struct fh *file, struct slice record)
{
	struct client_options options = server_nfs_options(server);
	struct client *connection;

	options.source = source;
	options.unreserved = true;
	options.receive_buffer = 128 * KiB;
	connection = connect_with(options);
	for (unsigned int i = 0; i < calls_each && !record.len; i++)
		call_send(v3_put_read(call_new(connection), file, 0, io_max));
	assert_true(client_flush(connection, PATIENCE_MS));
	return (struct peer){ .fd = client_pollfd(connection).fd, .record = record };
}

/* Returns how many peers have not finished. */
static size_t tick(struct peer *peers)
{
	size_t unfinished = 0;

	for (struct peer *peer = peers; peer < peers + 2 * count_of_each; peer++) {
		if (peer->sent < calls_each * peer->record.len)
			send_some(peer);
		receive_some(peer);
		unfinished += peer->replies < calls_each;
	}
	return unfinished;
}

static void serve_slow_peers(bool one_host)
{
	struct peer *peers = test_memory(2 * count_of_each * sizeof(*peers));
	size_t budget = (getenv("SLOW_PEERS") ? DEFAULT_BUDGET_MIB : SMALL_BUDGET_MIB) * MiB;
	double start = seconds_now(), slowest = 0;
	struct client *bystander = connect_from(BETA);
	const struct fh *file;
	struct slice record;

	export_to("*(rw,insecure,no_root_squash)");
	file = make_file("read", noise(io_max), 0644);
	record = write_record(make_file("written", TEXT, 0644));
	for (size_t i = 0; i < 2 * count_of_each; i++) {
		size_t host = one_host ? 0 : i;

		peers[i] = start_peer(text("127.1.%zu.%zu", host / 200, host % 200 + 1).s, file,
				      i % 2 ? record : slice_make(NULL, 0));
	}
	while (tick(peers) > 0) {
		double asked = seconds_now();

		assert_ok(v3_read(bystander, file, 0, 8 * KiB, &(struct v3_data){ 0 }));
		slowest = MAX(slowest, seconds_now() - asked);
		sleep_ms(TICK_MS);
	}
	print_message("# %zu readers and as many writers: %.0f s, peak %zu MiB, slowest bystander "
		      "%.3f s\n",
		      count_of_each, seconds_now() - start, daemon_peak_memory() / MiB, slowest);
	assert_false(server_logged(server, "closed the connection"));
	assert_in_range(daemon_peak_memory(), 0, budget + 32 * MiB);
}

static void slow_peers_on_many_hosts_all_finish(void)
{
	serve_slow_peers(false);
}

static void slow_peers_on_one_host_all_finish(void)
{
	serve_slow_peers(true);
}

int main(int argc, char **argv)
{
	const char *full = getenv("SLOW_PEERS"), *settings = full ? "" : "memory_budget_mib = 32;";
	const struct wire_test tests[] = {
		WIRE_TEST(slow_peers_on_many_hosts_all_finish, .settings = settings, .fresh = true),
		WIRE_TEST(slow_peers_on_one_host_all_finish, .settings = settings, .fresh = true),
	};

	count_of_each = full ? strtoul(full, NULL, 10) : 20;
	calls_each = full ? 4 : 2;
	raise_descriptor_limit();
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
