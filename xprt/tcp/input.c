/*
 * From a byte stream to calls.
 *
 * Many small calls arrive in one read, into a scratch buffer on the stack, and each is copied to
 * its request; so an idle connection holds no buffer. The body of a large call is read straight
 * into place. A fragment's memory is reserved before its body is read.
 */
#include "rpc/proto/auth.h"
#include "xprt/tcp/private.h"

enum {
	SCRATCH_SIZE = 96 * KiB,
	LARGE_CALL = 32 * KiB,
	PEEK_AFTER_LARGE = 512, /* enough for a mark, or a few small calls */
};

enum progress {
	PROGRESS,
	NO_ROOM,
	CLOSED,
};

static uint8_t *call_end(struct rpc_req *req)
{
	return (req->call_buf ? req->call_buf->data : req->small_call) + req->call.len;
}

/* Makes the call's buffer hold the fragment that has just been announced. */
static enum progress reserve(struct tcp_conn *conn, size_t fragment)
{
	struct rpc_req *req = conn->input.req;
	size_t size = (req ? req->call.len : 0) + fragment;
	struct rpc_buf *buf;

	if (size > RPC_MAX_MESSAGE) {
		tcp_close(conn, "it sent a record larger than any call");
		return CLOSED;
	}
	if (!req) {
		req = conn->input.req =
			xprt_may_admit(&conn->xprt) ? rpc_req_new(&conn->xprt) : NULL;
		if (!req)
			return NO_ROOM;
		req->call.data = req->small_call;
	}
	if (size <= (req->call_buf ? req->call_buf->size : sizeof(req->small_call)))
		return PROGRESS;
	if (rpc_buf_get(conn->xprt.pool, &conn->xprt.account, size, &buf))
		return NO_ROOM;
	memcpy(buf->data, req->call.data, req->call.len);
	rpc_buf_put(req->call_buf);
	req->call_buf = buf;
	req->call.data = buf->data;
	return PROGRESS;
}

/* Accounts for @len more bytes of the fragment, already in place. */
static enum progress advance(struct tcp_conn *conn, size_t len)
{
	struct tcp_input *input = &conn->input;
	struct rpc_req *req = input->req;

	req->call.len += len;
	input->fragment_left -= len;
	if (input->fragment_left > 0)
		return PROGRESS;
	input->mark_len = 0;
	if (!input->last_fragment)
		return PROGRESS;

	if (req->call.len < 2 * XDR_UNIT || load_be32(req->call.data + XDR_UNIT) > RPC_MSG_REPLY) {
		tcp_close(conn, "it is not speaking RPC");
		return CLOSED;
	}
	if (unlikely(rpc_is_tls_probe(req->call)) && tcp_offers_tls(conn)) {
		tcp_start_tls(conn);
		return CLOSED;
	}
	input->after_large = req->call.len > LARGE_CALL;
	input->req = NULL;
	conn->stall.input.stalled_s = 0;
	xprt_submit(req);
	return PROGRESS;
}

/* Takes nothing from @bytes unless it has room for the fragment. */
static enum progress take_mark(struct tcp_conn *conn, struct slice *bytes)
{
	struct tcp_input *input = &conn->input;
	size_t len = MIN(bytes->len, XDR_UNIT - input->mark_len);

	memcpy(input->mark + input->mark_len, bytes->data, len);
	if (input->mark_len + len == XDR_UNIT) {
		uint32_t mark = load_be32(input->mark);
		enum progress progress = reserve(conn, mark & ~TCP_LAST_FRAGMENT);

		if (progress != PROGRESS)
			return progress;
		input->fragment_left = mark & ~TCP_LAST_FRAGMENT;
		input->last_fragment = mark & TCP_LAST_FRAGMENT;
	}
	input->mark_len += len;
	*bytes = slice_make(bytes->data + len, bytes->len - len);
	return input->mark_len == XDR_UNIT ? advance(conn, 0) : PROGRESS;
}

static enum progress take_body(struct tcp_conn *conn, struct slice *bytes)
{
	size_t len = MIN(bytes->len, conn->input.fragment_left);

	memcpy(call_end(conn->input.req), bytes->data, len);
	*bytes = slice_make(bytes->data + len, bytes->len - len);
	return advance(conn, len);
}

static enum progress take(struct tcp_conn *conn, struct slice *bytes)
{
	enum progress progress = PROGRESS;

	while (progress == PROGRESS && bytes->len > 0)
		progress =
			conn->input.fragment_left ? take_body(conn, bytes) : take_mark(conn, bytes);
	return progress;
}

/* No event of the socket will announce what the stream has already taken from it. */
static void read_again_if_needed(struct tcp_conn *conn)
{
	if (conn->read_again && conn->stream.ops->has_input(&conn->stream))
		evtimer_add(conn->read_again, &(struct timeval){ 0 });
}

static void pause_with_backlog(struct tcp_conn *conn, struct slice bytes)
{
	struct tcp_input *input = &conn->input;

	input->backlog = malloc(bytes.len);
	if (!input->backlog) {
		tcp_close(conn, "out of memory");
		return;
	}
	memcpy(input->backlog, bytes.data, bytes.len);
	input->backlog_len = input->backlog_charge = bytes.len;
	input->backlog_used = 0;
	rpc_account_charge(&conn->xprt.account, bytes.len);
	conn->paused = true;
	event_del(conn->readable);
	if (conn->read_again)
		event_del(conn->read_again);
	tcp_watch_for_stall(conn);
	xprt_wait_for_room(&conn->xprt);
}

static void free_backlog(struct tcp_conn *conn)
{
	rpc_account_credit(&conn->xprt.account, conn->input.backlog_charge);
	free(conn->input.backlog);
	conn->input.backlog = NULL;
	conn->input.backlog_len = conn->input.backlog_charge = 0;
}

void tcp_resume(struct xprt *xprt)
{
	struct tcp_conn *conn = container_of(xprt, struct tcp_conn, xprt);
	struct tcp_input *input = &conn->input;
	struct slice bytes = slice_make(input->backlog + input->backlog_used,
					input->backlog_len - input->backlog_used);
	enum progress progress = take(conn, &bytes);

	if (progress == NO_ROOM) {
		input->backlog_used = input->backlog_len - bytes.len;
		xprt_wait_for_room(xprt);
	} else if (progress == PROGRESS) {
		free_backlog(conn);
		conn->paused = false;
		conn->stall.input.stalled_s = 0;
		event_add(conn->readable, NULL);
		read_again_if_needed(conn);
		if (input->req)
			tcp_watch_for_stall(conn);
	}
}

/* The bytes are not charged, since they could leave no room for the calls that they hold. */
void tcp_input_replay(struct tcp_conn *conn, uint8_t *bytes, size_t len)
{
	conn->input.backlog = bytes;
	conn->input.backlog_len = len;
	conn->paused = true;
	event_del(conn->readable);
	tcp_resume(&conn->xprt);
}

/* Reads no more ahead than could be kept if none of it were admitted. */
static size_t scratch_wanted(const struct tcp_conn *conn)
{
	const struct tcp_input *input = &conn->input;

	if (input->after_large || input->fragment_left > LARGE_CALL ||
	    !rpc_account_allows(&conn->xprt.account, SCRATCH_SIZE))
		return PEEK_AFTER_LARGE;
	return SCRATCH_SIZE;
}

void tcp_on_readable(evutil_socket_t fd, short events, void *arg)
{
	struct tcp_conn *conn = arg;
	uint8_t scratch[SCRATCH_SIZE];
	size_t direct = conn->input.fragment_left;
	struct iovec iov[] = {
		{ direct ? call_end(conn->input.req) : NULL, direct },
		{ scratch, scratch_wanted(conn) },
	};
	ssize_t got = conn->stream.ops->readv(&conn->stream, iov, ARRAY_SIZE(iov));
	enum progress progress = PROGRESS;
	struct slice bytes;

	if (got <= 0) {
		if (got == 0 || (errno != EAGAIN && errno != EINTR))
			tcp_close(conn, NULL);
		return;
	}
	read_again_if_needed(conn);
	conn->bytes_received += (size_t)got;
	direct = MIN(direct, (size_t)got);
	bytes = slice_make(scratch, (size_t)got - direct);
	if (direct)
		progress = advance(conn, direct);
	if (progress == PROGRESS)
		progress = take(conn, &bytes);

	if (progress == NO_ROOM)
		pause_with_backlog(conn, bytes);
	else if (progress == PROGRESS && conn->input.req)
		tcp_watch_for_stall(conn);
}

void tcp_input_discard(struct tcp_conn *conn)
{
	if (conn->input.req)
		rpc_req_free(conn->input.req);
	conn->input.req = NULL;
	free_backlog(conn);
}
