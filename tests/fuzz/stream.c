/*
 * Record marking, through the daemon's own TCP listener. A model reads the same bytes, and the
 * daemon must find as many calls in them. Its words are
 *
 *   tcp          send the messages that follow as records
 *   fragment=N   in fragments of this size, or for 0 whole
 *   bytes        begin a message that is sent without any mark
 *   cut=N        let the daemon read all but the last N bytes so far
 */
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "rpc/proto/wire.h"
#include "rpc/stats/stats.h"
#include "tests/fuzz/transport.h"

#define LAST_FRAGMENT UINT32_C(0x80000000)

enum {
	PORT = 2049,
	MAX_FRAGMENTS = 1000,
	READ_SIZE = 64 * KiB,
};

static struct stream {
	int fd;
	bool open, ended;
	struct buffer out, in;
	size_t sent;
	uint32_t fragment;
} stream;

static struct rpc_stats stats;

static uint64_t calls_so_far(void)
{
	rpc_stats_read(&stats);
	return stats.calls[XPRT_TCP] - link_calls(XPRT_TCP);
}

/* How many messages there are before the first that is too large, or is not RPC. */
static size_t count_records(struct slice bytes)
{
	struct buffer record = { 0 };
	size_t count = 0;

	for (size_t at = 0; bytes.len - at >= XDR_UNIT;) {
		uint32_t mark = load_be32(bytes.data + at), len = mark & ~LAST_FRAGMENT;

		at += XDR_UNIT;
		if (len > bytes.len - at || record.len + len > RPC_MAX_MESSAGE)
			break;
		buffer_append(&record, bytes.data + at, len);
		at += len;
		if (!(mark & LAST_FRAGMENT))
			continue;
		if (record.len < 2 * XDR_UNIT || load_be32(record.data + XDR_UNIT) > RPC_MSG_REPLY)
			break;
		record.len = 0;
		count++;
	}
	free(record.data);
	return count;
}

static void open_stream(void)
{
	union net_addr addr;

	addr_parse("127.0.0.1", &addr);
	addr_set_port(&addr, PORT);
	stream.fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	must(setsockopt(stream.fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	while (connect(stream.fd, &addr.sa, addr_size(&addr)) && errno != EISCONN)
		expect(errno == EINTR, "cannot connect: %s", strerror(errno));
	stream.open = true;
}

/* Waits for the socket, and then sends up to offset @until and takes what has come. */
static void step(size_t until)
{
	struct pollfd fd = { stream.fd, POLLIN | (stream.sent < until ? POLLOUT : 0), 0 };
	ssize_t len;

	expect(poll(&fd, 1, LINK_PATIENCE_S * 1000), "the daemon neither reads nor hangs up");
	if (fd.revents & POLLOUT) {
		len = send(stream.fd, stream.out.data + stream.sent, until - stream.sent,
			   MSG_DONTWAIT | MSG_NOSIGNAL);
		stream.sent += MAX(len, 0);
	}
	len = recv(stream.fd, buffer_reserve(&stream.in, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
	stream.ended = len == 0 || (len < 0 && errno != EAGAIN);
	stream.in.len += MAX(len, 0);
}

static void send_all_but(size_t kept)
{
	size_t until = stream.out.len - MIN(kept, stream.out.len);

	if (!stream.open)
		open_stream();
	while (stream.sent < until && !stream.ended)
		step(until);
	link_await_turn();
	link_await_turn();
}

static void deliver_bytes(struct script *script)
{
	buffer_append(&stream.out, script->out.data, script->out.len);
}

static void deliver_record(struct script *script)
{
	size_t size = stream.fragment ? MAX(stream.fragment, script->out.len / MAX_FRAGMENTS)
				      : script->out.len;
	size_t at = 0;

	do {
		size_t len = MIN(size, script->out.len - at);

		script_put_u32(&stream.out,
			       len | (at + len == script->out.len ? LAST_FRAGMENT : 0));
		buffer_append(&stream.out, script->out.data + at, len);
		at += len;
	} while (at < script->out.len);
}

bool transport_stream_word(struct script *script, struct slice word)
{
	uint32_t kept;

	if (script_is(word, "tcp")) {
		script_begin(script, NULL);
		script->carry = deliver_record;
	} else if (script_is(word, "bytes")) {
		script_begin(script, deliver_bytes);
	} else if (script_setting(script, word, "cut", &kept)) {
		send_all_but(kept);
	} else {
		return script_setting(script, word, "fragment", &stream.fragment);
	}
	return true;
}

void transport_stream_end(void)
{
	static uint64_t wanted;

	if (stream.out.len || stream.open) {
		send_all_but(0);
		shutdown(stream.fd, SHUT_WR);
		while (!stream.ended)
			step(0);
		close(stream.fd);
		wanted += count_records(slice_make(stream.out.data, stream.out.len));
		expect(calls_so_far() == wanted, "the daemon found %+jd calls more than were sent",
		       (intmax_t)(calls_so_far() - wanted));
		for (int waits = 0; stats.requests > 0; waits++) {
			expect(waits < LINK_PATIENCE_S * 1000, "a request outlives its connection");
			sleep_ms(1);
			rpc_stats_read(&stats);
		}
	}
	free(stream.out.data);
	free(stream.in.data);
	stream = (struct stream){ 0 };
}
