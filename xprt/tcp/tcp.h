/* RPC over TCP, with record marking (RFC 5531, section 11). Loop-owned, like every xprt. */
#pragma once

#include <event2/event.h>

#include "rpc/sched/xprt.h"

#define TCP_LAST_FRAGMENT UINT32_C(0x80000000)

struct tcp_req {
	struct rpc_req req;
	uint8_t mark[XDR_UNIT]; /* of the reply */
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
	size_t backlog_len, backlog_used;
};

struct tcp_conn {
	struct xprt xprt;
	int fd;
	struct rpc_task join_task;
	struct event *readable, *writable, *stall_timer;
	bool paused;	 /* not reading, for want of room */
	bool blocked;	 /* not writing, until the peer reads */
	bool sent;	 /* anything, since the stall timer last ran */
	size_t received; /* bytes, likewise */
	unsigned int stalled_s;

	struct tcp_input input;
	struct rpc_req_queue output;
	size_t output_done; /* bytes of the first reply that have left */
};

/* Closes the connection, with a log line if there is a @reason. */
void tcp_close(struct tcp_conn *conn, const char *reason);

/* Notes that the peer owes us bytes, or room for ours. */
void tcp_watch_for_stall(struct tcp_conn *conn);

void tcp_on_readable(evutil_socket_t fd, short events, void *conn);
void tcp_resume(struct xprt *xprt);
void tcp_input_discard(struct tcp_conn *conn);

void tcp_on_writable(evutil_socket_t fd, short events, void *conn);
void tcp_send(struct xprt *xprt, struct rpc_req *req);
void tcp_flush(struct xprt *xprt);
