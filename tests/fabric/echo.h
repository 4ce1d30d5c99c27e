/* The RPC core and its transports inside the test's own process, serving one small program. */
#pragma once

#include "rpc/mem/budget.h"
#include "rpc/rpc.h"
#include "tests/client/verbs.h"
#include "xprt/rdma/rdma.h"

enum {
	ECHO_PROGRAM = 0x20000001,
	ECHO_TCP_PORT = 2049,
};

enum echo_procedure {
	ECHO_NULL,
	ECHO_DATA,	/* returns its opaque argument, as an eligible result, and the word after */
	ECHO_DROP,	/* is never answered */
	ECHO_FILL,	/* returns as many bytes as it is asked for, each the low byte of its XID */
	ECHO_CALL_BACK, /* makes a callback, with the same XID and argument, before it answers */
};

/* Starts the core, keeping a copy of its log, and a TCP listener on loopback. */
void echo_start(const struct rpc_settings *settings);

/* Whether a line with @phrase has been logged since the last time that one was found. */
bool echo_logged(const char *phrase);

/* Opens an RDMA listener on a port of its own, which it returns. NULL gives the defaults. */
uint16_t echo_listen(const char *address, const struct xprt_rdma_settings *settings, int wanted);

struct client_options echo_options(const char *address, uint16_t port, enum verbs_profile profile);

/* Encodes ECHO_DATA with @len bytes that depend on its XID. */
struct call *echo_put(struct call *call, size_t len);

/* Waits for the answer. False if the connection is lost; a wrong answer fails the test. */
bool echo_check(struct call *call);

/* The same two for ECHO_FILL, but the connection must last. */
struct call *echo_put_fill(struct call *call, size_t len);
void echo_check_fill(struct call *call);

/* Pipelines calls of many sizes, which must all come back right unless the connection is lost. */
bool echo_exercise(struct client *client, size_t largest);

static inline uint32_t echo_full_credit(struct client *client)
{
	return verbs_earn_credits(client, ECHO_PROGRAM, 1);
}

void echo_check_tcp(void);

struct xprt_rdma_stats echo_stats(void);

/* Waits until @condition holds. */
#define eventually(condition)                                                         \
	for (int64_t deadline_ = clock_ms() + PATIENCE_MS; !(condition); sleep_ms(1)) \
	expect(clock_ms() < deadline_, "still false: %s", #condition)
