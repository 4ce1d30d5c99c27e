/*
 * A raw RPC client for tests: one interface over TCP, UDP and RDMA verbs.
 *
 * It shares no protocol code with the server; libtirpc does its XDR. Whatever a correct server
 * never sends fails the test on the spot. A client and its calls belong to one thread at a time,
 * and nothing moves except inside the functions that flush or wait.
 */
#pragma once

#include <poll.h>
#include <rpc/rpc.h>

#include "tests/client/expect.h"

enum {
	/* Only a test that is failing waits this long; an emulated guest can be very slow. */
	PATIENCE_MS = 60000,
	CRED_MAX_GROUPS = 16,
};

enum transport {
	TRANSPORT_TCP,
	TRANSPORT_UDP,
	TRANSPORT_RDMA,
};

/* Whose habits the verbs transport imitates. */
enum verbs_profile {
	VERBS_LINUX,
	VERBS_SOLARIS,
};

/* "tcp", "udp" or "rdma" */
const char *transport_name(enum transport transport);
enum transport transport_named(const char *name);

struct cred {
	uint32_t flavor;
	uint32_t uid, gid, ngroups, groups[CRED_MAX_GROUPS]; /* for AUTH_SYS */
	struct slice body;				     /* if set, sent in their place */
	struct kerberos *kerberos;			     /* for the flavors of kerberos.h */
};

static inline struct cred cred_sys(uint32_t uid, uint32_t gid)
{
	return (struct cred){ .flavor = AUTH_SYS, .uid = uid, .gid = gid };
}

struct client_options {
	enum transport transport;
	enum verbs_profile profile;
	const char *address; /* numeric */
	uint16_t port;
	const char *source;   /* default: the kernel's choice */
	uint16_t source_port; /* default: any reserved one, or over RDMA any at all */
	bool unreserved;
	const char *certificates; /* with this directory, TCP switches to TLS: see tls.h */
	const char *identity;	  /* the certificate there that the client shows, if any */
	int receive_buffer;	  /* TCP's SO_RCVBUF */
	uint32_t depth;		  /* of the RDMA send queue; default 128 */
	bool invalidation;	  /* offer it over RDMA; real providers refuse it for our regions */
};

TAILQ_HEAD(call_queue, call);

struct client {
	struct cred cred;    /* for the calls started from now on; root at first */
	uint32_t next_xid;   /* likewise; random at first */
	unsigned int strays; /* replies that matched no pending call */
	bool closed;	     /* by the server */

	/* Private. */
	struct client_options options;
	struct sockaddr_storage server, source;
	const struct transport_ops *ops;
	void *connection;
	struct call_queue idle, pending, answered, callbacks;
	struct call *scratch;
};

/* One exchange. For a callback the roles are reversed: @in is the call and @out our reply. */
struct call {
	struct client *client;
	uint32_t xid;
	struct buffer out, in;
	void *user;

	/* What RDMA must know to offer chunks. */
	size_t payload_at, payload_len; /* the eligible argument: see put_payload() */
	size_t result_max;		/* the eligible result, at its largest */
	size_t reply_max;		/* the rest of the reply, at its largest */

	/* Once answered. RPC_FAILED stands for RDMA_ERROR. */
	struct rpc_err error;

	/* Of a callback. */
	bool is_callback;
	uint32_t program, version, procedure;

	/* Of an NFSv4 COMPOUND. */
	struct {
		size_t count_at;
		uint32_t operations;	  /* in the call */
		uint32_t status, results; /* from the reply's head */
		uint32_t status_flags;	  /* from SEQUENCE */
	} compound;

	/* Private. */
	struct kerberos_call {
		struct kerberos *context; /* NULL under other flavors */
		uint32_t flavor, proc, sequence;
		size_t args_at;
		struct buffer sealed;
	} gss;
	XDR encoder, decoder;
	struct call_queue *queue;
	TAILQ_ENTRY(call) link;
	struct verbs_call *verbs;
};

/* Fails the test if it cannot connect. */
struct client *client_open(const struct client_options *options);

/* NULL, with errno set, if it cannot connect. */
struct client *client_try_open(const struct client_options *options);

/* Resets the connection and frees the client with all its calls. Accepts NULL. */
void client_close(struct client *client);

/* Resets the connection. The calls stay, to be sent again after client_reconnect(). */
void client_disconnect(struct client *client);

/* Connects afresh, from another port unless the options name one. */
void client_reconnect(struct client *client);

/* Sends bytes with no framing at all: no record mark, no RPC-over-RDMA header. */
void client_send_raw(struct client *client, const void *data, size_t len);

/* Pushes out what is queued, reading nothing from a stream. False if some is left in the end. */
bool client_flush(struct client *client, int timeout_ms);

/* The next call to be answered, in the server's order. NULL on time-out or if it has hung up. */
struct call *client_receive(struct client *client, int timeout_ms);

/* The next callback, ready for the get_*() functions and then call_accept(). NULL likewise. */
struct call *client_receive_callback(struct client *client, int timeout_ms);

/* Whether the server hangs up within the time. */
bool client_await_close(struct client *client, int timeout_ms);

/* To drive many clients from one thread: flush, poll on this, step, take until NULL. */
struct pollfd client_pollfd(const struct client *client);
void client_step(struct client *client);
struct call *client_take(struct client *client);

/* An empty message, which lives until call_free() or client_close(). */
struct call *call_new(struct client *client);
void call_free(struct call *call);

/* The call that the client lends to one synchronous exchange after another. */
struct call *call_scratch(struct client *client);

/* Starts @call afresh with a header from client->cred and client->next_xid. Returns @call. */
struct call *call_start(struct call *call, uint32_t program, uint32_t version, uint32_t procedure);

/* Starts @call afresh as these very bytes, which will be framed like any message. */
struct call *call_from_bytes(struct call *call, const void *data, size_t len);

/* Starts the successful reply to a callback. */
void call_accept(struct call *callback);

/* Queues the message. Sending it again is a retransmission. */
void call_send(struct call *call);

/* Awaits a reply to a message that the test sends by itself, with client_send_raw(). */
void call_expect(struct call *call);

/* Returns the RPC status, RPC_TIMEDOUT, or RPC_CANTRECV if the server has hung up. */
enum clnt_stat call_wait(struct call *call, int timeout_ms);

/* Sends and waits. */
enum clnt_stat call_try(struct call *call);

/* Waits, and fails the test unless the status is RPC_SUCCESS. Returns @call. */
struct call *call_finish(struct call *call);

/* Sends and finishes. */
struct call *call_run(struct call *call);

void put_u32(struct call *call, uint32_t value);
void put_u64(struct call *call, uint64_t value);
void put_fixed(struct call *call, const void *data, size_t len);
void put_opaque(struct call *call, const void *data, size_t len);
void put_string(struct call *call, const char *string);

/* Opaque data that may travel in a Read chunk. Returns its place, to fill before the next put. */
uint8_t *put_payload(struct call *call, size_t len);

/* Rewrites the word at offset @at of the message. */
void patch_u32(struct call *call, size_t at, uint32_t value);

/* These fail the test on a short or ill-formed reply. Slices last until the call is reused. */
uint32_t get_u32(struct call *call);
uint64_t get_u64(struct call *call);
bool get_bool(struct call *call);
struct slice get_fixed(struct call *call, size_t len);
void get_copy(struct call *call, void *to, size_t len);
struct slice get_opaque(struct call *call);
void get_string(struct call *call, char *to, size_t size);

/* Opaque data that may have come in the next Write chunk. */
struct slice get_payload(struct call *call);

size_t get_left(struct call *call);

/* Fails the test if bytes are left. */
void get_end(struct call *call);
