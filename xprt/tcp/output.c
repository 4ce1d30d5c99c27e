/*
 * From replies to a byte stream. A record is its mark and the reply's bytes, with perhaps a pipe
 * of file pages and their pad somewhere among them. Everything up to the next pipe leaves in one
 * system call. Small pieces are copied together first, which is quicker than the kernel is at
 * stepping through them.
 */
#include "rpc/mem/pipe.h"
#include "rpc/sched/reply.h"
#include "xprt/tcp/private.h"

enum {
	MAX_IOV = 128,
	PIECES = 5,
	PIPE_PIECE = 2,
	SMALL_PIECE = RPC_SMALL_REPLY,
	STAGING_SIZE = 32 * KiB,
};

struct gather {
	struct iovec iov[MAX_IOV];
	size_t count;
	struct rpc_pipe *pipe; /* what comes after them, if it is a pipe */
	size_t staged;
	uint8_t staging[STAGING_SIZE];
};

static size_t record_size(const struct rpc_req *req)
{
	return XDR_UNIT + rpc_reply_size(req);
}

void tcp_send(struct xprt *xprt, struct rpc_req *req)
{
	struct tcp_conn *conn = container_of(xprt, struct tcp_conn, xprt);

	/* The call is of no more use, and its memory may admit the next while this one waits. */
	rpc_buf_put(req->call_buf);
	req->call_buf = NULL;
	store_be32(container_of(req, struct tcp_req, req)->mark,
		   TCP_LAST_FRAGMENT | (uint32_t)rpc_reply_size(req));
	TAILQ_INSERT_TAIL(&conn->output, req, link);
}

static void gather_bytes(struct gather *gather, uint8_t *data, size_t len)
{
	struct iovec *last = gather->count > 0 ? &gather->iov[gather->count - 1] : NULL;

	if (len <= SMALL_PIECE && len <= STAGING_SIZE - gather->staged) {
		data = memcpy(gather->staging + gather->staged, data, len);
		gather->staged += len;
	}
	if (last && (uint8_t *)last->iov_base + last->iov_len == data)
		last->iov_len += len;
	else
		gather->iov[gather->count++] = (struct iovec){ data, len };
}

/* Adds the record of @req, less its first @skip bytes, as far as its pipe. */
static void gather_record(struct gather *gather, struct rpc_req *req, size_t skip)
{
	static uint8_t zeros[XDR_UNIT];
	const struct rpc_spliced *spliced = &req->spliced;
	size_t head = spliced->pipe ? spliced->offset : req->reply.len;
	const struct iovec pieces[PIECES] = {
		{ container_of(req, struct tcp_req, req)->mark, XDR_UNIT },
		{ req->reply.base, head },
		[PIPE_PIECE] = { NULL, spliced->len },
		{ zeros, xdr_padded(spliced->len) - spliced->len },
		{ req->reply.base + head, req->reply.len - head },
	};

	for (size_t i = 0; i < PIECES && !gather->pipe; i++) {
		if (skip >= pieces[i].iov_len) {
			skip -= pieces[i].iov_len;
		} else if (i == PIPE_PIECE) {
			gather->pipe = spliced->pipe;
		} else {
			gather_bytes(gather, (uint8_t *)pieces[i].iov_base + skip,
				     pieces[i].iov_len - skip);
			skip = 0;
		}
	}
}

static ssize_t write_some(struct tcp_conn *conn)
{
	struct stream *stream = &conn->stream;
	size_t skip = conn->output_done;
	struct gather gather;
	struct rpc_req *req;
	ssize_t sent;

	gather.count = gather.staged = 0;
	gather.pipe = NULL;
	TAILQ_FOREACH(req, &conn->output, link) {
		if (gather.pipe || gather.count + PIECES > MAX_IOV)
			break;
		gather_record(&gather, req, skip);
		skip = 0;
	}
	if (gather.count > 0 || !gather.pipe)
		return stream->ops->writev(stream, gather.iov, gather.count, gather.pipe != NULL);
	sent = stream->ops->splice(stream, gather.pipe->read_fd, gather.pipe->held);
	if (sent > 0)
		gather.pipe->held -= (size_t)sent;
	return sent;
}

static void retire_sent(struct tcp_conn *conn, size_t sent)
{
	struct rpc_req *req;

	conn->bytes_sent += sent;
	conn->output_done += sent;
	TAILQ_FOREACH_SAFE(req, &conn->output, link) {
		if (conn->output_done < record_size(req))
			break;
		conn->output_done -= record_size(req);
		TAILQ_REMOVE(&conn->output, req, link);
		rpc_req_free(req);
	}
}

static void set_blocked(struct tcp_conn *conn, bool blocked)
{
	if (blocked == conn->blocked)
		return;
	conn->blocked = blocked;
	xprt_set_congested(&conn->xprt, blocked);
	if (blocked) {
		conn->stall.output.stalled_s = 0;
		event_add(conn->writable, NULL);
		tcp_watch_for_stall(conn);
	} else {
		event_del(conn->writable);
	}
}

static void drain(struct tcp_conn *conn)
{
	while (!TAILQ_EMPTY(&conn->output)) {
		ssize_t sent = write_some(conn);

		if (sent > 0) {
			retire_sent(conn, (size_t)sent);
		} else if (sent < 0 && errno == EAGAIN) {
			break;
		} else {
			tcp_close(conn, NULL);
			return;
		}
	}
	set_blocked(conn, !TAILQ_EMPTY(&conn->output));
}

void tcp_flush(struct xprt *xprt)
{
	struct tcp_conn *conn = container_of(xprt, struct tcp_conn, xprt);

	if (!conn->blocked)
		drain(conn);
}

void tcp_on_writable(evutil_socket_t fd, short events, void *conn)
{
	drain(conn);
}
