/*
 * TCP connections in a snapshot. With its socket go the bytes that were read from it and have not
 * begun to run, and the bytes of replies that it has not yet taken. So the peer sees one stream.
 */
#include <stdio.h>
#include <unistd.h>

#include "xprt/tcp/private.h"

enum {
	PIPE_CHUNK = 64 * KiB
};

/* Bytes to carry on with, once a restored connection has joined its loop. */
struct leftovers {
	struct rpc_task task;
	struct tcp_conn *conn;
	uint8_t *input, *output;
	size_t input_len, output_len;
};

/* Takes the place of a socket while a connection's replies are collected. */
static FILE *collected;

static ssize_t collect_writev(struct stream *stream, const struct iovec *iov, size_t count,
			      bool more)
{
	size_t len = 0;

	for (size_t i = 0; i < count; i++)
		len += fwrite(iov[i].iov_base, 1, iov[i].iov_len, collected);
	return ferror(collected) ? 0 : (ssize_t)len;
}

static ssize_t collect_splice(struct stream *stream, int pipe_fd, size_t len)
{
	uint8_t chunk[PIPE_CHUNK];
	ssize_t got = read(pipe_fd, chunk, MIN(len, sizeof(chunk)));

	return got > 0 ? collect_writev(stream, &(struct iovec){ chunk, (size_t)got }, 1, false)
		       : 0;
}

/* Takes @bytes, and queues them as a reply whose mark has already left. */
static bool queue_unsent(struct tcp_conn *conn, uint8_t *bytes, size_t len)
{
	struct rpc_req *req = rpc_req_new(&conn->xprt);

	if (!req) {
		free(bytes);
		tcp_close(conn, "out of memory");
		return false;
	}
	container_of(req, struct tcp_req, req)->unsent = bytes;
	req->reply = (struct xdr_out){ .base = bytes, .len = len, .capacity = len };
	tcp_send(&conn->xprt, req);
	conn->output_done = XDR_UNIT;
	xprt_want_flush(&conn->xprt);
	return true;
}

void tcp_release(struct xprt *xprt, struct rpc_req *req)
{
	free(container_of(req, struct tcp_req, req)->unsent);
}

/*
 * Reading a pipe empties it, so the replies are turned into one run of bytes, which this process
 * can go on sending too. If memory runs out, the connection is closed.
 */
static struct slice flatten_output(struct tcp_conn *conn)
{
	struct stream_ops collector = plain_stream_ops;
	char *bytes = NULL;
	size_t len = 0;
	bool whole;

	if (TAILQ_EMPTY(&conn->output))
		return slice_from_string("");
	collected = open_memstream(&bytes, &len);
	collector.writev = collect_writev;
	collector.splice = collect_splice;
	if (collected) {
		conn->stream.ops = &collector;
		tcp_on_writable(conn->stream.fd, EV_WRITE, conn);
		conn->stream.ops = &plain_stream_ops;
	}
	whole = collected && fclose(collected) == 0;
	if (whole && !conn->xprt.closed)
		return queue_unsent(conn, (uint8_t *)bytes, len) ? slice_make(bytes, len)
								 : slice_from_string("");
	free(bytes);
	if (!conn->xprt.closed)
		tcp_close(conn, "out of memory");
	return slice_from_string("");
}

/* The input is saved as pieces of the stream, which end with an empty one. */
static void put_piece(struct xdr_out *out, struct slice bytes)
{
	if (bytes.len > 0)
		xdr_put_opaque(out, bytes);
}

static void put_fragment(struct xdr_out *out, struct slice arrived, size_t to_come, bool last)
{
	uint8_t mark[XDR_UNIT];

	store_be32(mark, (uint32_t)(arrived.len + to_come) | (last ? TCP_LAST_FRAGMENT : 0));
	put_piece(out, slice_make(mark, sizeof(mark)));
	put_piece(out, arrived);
}

static void put_input(struct xdr_out *out, const struct tcp_conn *conn)
{
	const struct tcp_input *input = &conn->input;
	const struct rpc_req *req;

	TAILQ_FOREACH(req, &conn->xprt.held_back, link)
		put_fragment(out, req->call, 0, true);
	if (input->req)
		put_fragment(out, input->req->call, input->fragment_left,
			     input->fragment_left > 0 && input->last_fragment);
	if (input->fragment_left == 0)
		put_piece(out, slice_make(input->mark, input->mark_len));
	if (input->backlog)
		put_piece(out, slice_make(input->backlog + input->backlog_used,
					  input->backlog_len - input->backlog_used));
	xdr_put_u32(out, 0);
}

static void save_connection(struct tcp_conn *conn, void *arg)
{
	struct snapshot_out *out = arg;
	struct xprt *xprt = &conn->xprt;

	/* Any other stream has state that no other process can take up. Its peer reconnects. */
	if (conn->stream.ops != &plain_stream_ops)
		return;
	put_input(&out->xdr, conn);
	xdr_put_opaque(&out->xdr, flatten_output(conn));
	snapshot_put_fd(out, xprt->closed ? -1 : conn->stream.fd);
	snapshot_put_addr(out, &xprt->peer.addr);
	snapshot_put_addr(out, &xprt->peer.called);
	xdr_put_bool(&out->xdr, xprt->peer.reserved_port);
	xdr_put_u64(&out->xdr, xprt->serial);
	snapshot_put_definition(out, xprt);
}

static int save(struct snapshot_out *out)
{
	xdr_put_u64(&out->xdr, xprt_last_serial());
	tcp_each_connection(save_connection, out);
	return 0;
}

static void carry_on(struct rpc_task *task)
{
	struct leftovers *left = container_of(task, struct leftovers, task);
	struct tcp_conn *conn = left->conn;

	if (left->output_len > 0 && !conn->xprt.closed)
		queue_unsent(conn, left->output, left->output_len);
	else
		free(left->output);
	if (left->input_len > 0 && !conn->xprt.closed)
		tcp_input_replay(conn, left->input, left->input_len);
	else
		free(left->input);
	free(left);
}

/* Appends the next opaque to *@bytes, and returns its length or -ENOMEM. */
static ssize_t get_piece(struct xdr_in *in, uint8_t **bytes, size_t *len)
{
	struct slice piece = xdr_get_opaque(in, UINT32_MAX);
	uint8_t *grown;

	if (piece.len == 0)
		return 0;
	grown = realloc(*bytes, *len + piece.len);
	if (!grown)
		return -ENOMEM;
	memcpy(grown + *len, piece.data, piece.len);
	*bytes = grown;
	*len += piece.len;
	return (ssize_t)piece.len;
}

static int get_leftovers(struct xdr_in *in, struct leftovers *left)
{
	ssize_t got;

	do
		got = get_piece(in, &left->input, &left->input_len);
	while (got > 0);
	if (got == 0)
		got = get_piece(in, &left->output, &left->output_len);
	return (int)MIN(got, 0);
}

static int restore_socket(struct snapshot_in *in, struct tcp_conn **conn)
{
	int fd = snapshot_get_fd(in);
	struct rpc_peer peer = { .addr = snapshot_get_addr(in) };
	uint64_t serial;

	peer.called = snapshot_get_addr(in);
	peer.reserved_port = xdr_get_bool(&in->xdr);
	serial = xdr_get_u64(&in->xdr);
	if (fd >= 0 && !tcp_listens_on(&peer.called)) {
		close(fd);
		fd = -1;
	}
	*conn = fd < 0 ? NULL : tcp_conn_new(fd, &peer);
	if (*conn)
		(*conn)->xprt.serial = serial;
	snapshot_define(in, *conn ? &(*conn)->xprt : NULL);
	return fd >= 0 && !*conn ? -ENOMEM : 0;
}

static int restore_connection(struct snapshot_in *in)
{
	struct leftovers *left = calloc(1, sizeof(*left));
	int err;

	if (!left)
		return -ENOMEM;
	err = get_leftovers(&in->xdr, left) ?: restore_socket(in, &left->conn);
	if (left->conn) {
		rpc_loop_post(left->conn->xprt.loop, &left->task, carry_on);
		return 0;
	}
	free(left->input);
	free(left->output);
	free(left);
	return err;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	xprt_skip_serials(xdr_get_u64(&in->xdr));
	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_connection(in);
	return err;
}

const struct snapshot_section tcp_section = { "tcp", 1, .save = save, .restore = restore };
