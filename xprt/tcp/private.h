/* Shared by the files of xprt/tcp/. A connection belongs to its loop, like every xprt. */
#pragma once

#include <event2/event.h>

#include "xprt/tcp/stream.h"
#include "xprt/tcp/tcp.h"

#define TCP_LAST_FRAGMENT UINT32_C(0x80000000)

struct tcp_req {
	struct rpc_req req;
	uint8_t mark[XDR_UNIT]; /* of the reply */
	uint8_t *unsent;	/* if set, the reply: the rest of a stream from before a snapshot */
};

struct tcp_input {
	uint8_t mark[XDR_UNIT];
	size_t mark_len; /* less than 4 while the mark is arriving */
	size_t fragment_left;
	bool last_fragment;
	bool after_large;    /* the latest call was large, so the next probably is */
	struct rpc_req *req; /* the call being received, if it has begun */

	/* Bytes read from the socket that there was no room to admit. Reading stops meanwhile. */
	uint8_t *backlog;
	size_t backlog_len, backlog_used, backlog_charge;
};

/* How one direction stood when it last moved. */
struct tcp_progress {
	uint64_t total; /* bytes */
	unsigned int stalled_s;
};

struct tcp_stall {
	struct event *timer;
	struct tcp_progress input, output;
};

struct tcp_conn {
	struct xprt xprt;
	struct stream stream;
	struct rpc_task join_task;
	LIST_ENTRY(tcp_conn) link;
	struct event *readable, *writable;
	struct event *read_again; /* a timer, if the stream can hold input */
	bool paused;		  /* not reading, for want of room */
	bool blocked;		  /* not writing, until the peer reads */
	uint64_t bytes_received, bytes_sent;
	struct tcp_stall stall;

	struct tcp_input input;
	struct rpc_req_queue output;
	size_t output_done; /* bytes of the first reply that have left */
};

/* listener.c: these implement the operations of the same names. */
int tcp_listen(const union net_addr *addr);
int tcp_adopt(int fd);
void tcp_stop(void);

/* Main thread. Whether a listener takes the connections to @addr. */
bool tcp_listens_on(const union net_addr *addr);

/* conn.c */

/* Main thread. Takes @fd, even on failure. */
int tcp_adopt_connection(int fd);

/* Main thread. Makes a connection of @fd, whatever the limits say. NULL if memory is out. */
struct tcp_conn *tcp_conn_new(int fd, const struct rpc_peer *peer);

/* While the server is frozen. @visit may close its connection. */
void tcp_each_connection(void (*visit)(struct tcp_conn *conn, void *arg), void *arg);

/* Any thread. Takes @stream, and the subject of its peer's @certificate or NULL, even on failure.
 */
int tcp_adopt_stream(struct stream stream, struct rpc_loop *loop, char *certificate);

/* Closes the connection, with a log line if there is a @reason. */
void tcp_close(struct tcp_conn *conn, const char *reason);

/* As tcp_close(), so that the kernel does not keep megabytes for a peer that takes none. */
void tcp_reset(struct tcp_conn *conn, const char *reason);

/* starttls.c */

/* Whether a probe for TLS would be taken up. */
bool tcp_offers_tls(const struct tcp_conn *conn);

/* Answers the probe that has just been received, and closes @conn. */
void tcp_start_tls(struct tcp_conn *conn);

/* stall.c */

/* Notes that the peer owes us bytes, or room for ours. */
void tcp_watch_for_stall(struct tcp_conn *conn);
void tcp_on_stall_timer(evutil_socket_t fd, short events, void *conn);

/* input.c */
void tcp_on_readable(evutil_socket_t fd, short events, void *conn);
void tcp_resume(struct xprt *xprt);
void tcp_input_discard(struct tcp_conn *conn);

/* Takes @bytes, which another process has read, to come before any from the socket. */
void tcp_input_replay(struct tcp_conn *conn, uint8_t *bytes, size_t len);

/* output.c */
void tcp_on_writable(evutil_socket_t fd, short events, void *conn);
void tcp_send(struct xprt *xprt, struct rpc_req *req);
void tcp_flush(struct xprt *xprt);

/* snapshot.c */
void tcp_release(struct xprt *xprt, struct rpc_req *req);
