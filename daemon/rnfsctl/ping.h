/* `rnfsctl ping`: calls a server's NULL procedure, and shows each step on the way there. */
#pragma once

#include <jansson.h>

#include "rpc/util/addr.h"

#define PING_ARGUMENTS \
	"HOST [--proto rdma|tcp|udp] [--port N] [--tls [--ca FILE] [--cert FILE] [--key FILE]]"

/* @argv[0] is "ping". Returns the exit status. */
int ping_main(int argc, char **argv, bool json);

/* The rest is between the command and its transports. */

enum {
	PING_TIMEOUT_MS = 3000, /* of one attempt at one step */
	PING_MAX_MESSAGE = 512,
};

/* Each may be NULL. */
struct ping_tls_files {
	const char *ca, *certificate, *key;
};

struct ping {
	const char *host;
	struct ping_tls_files tls;
	union net_addr server;
	json_t *result;
	bool quiet;	    /* the result will be printed as JSON */
	int64_t step_began; /* in nanoseconds */
	char detail[64];    /* what the transport learnt from the latest reply */
	char fault[128];    /* why an exchange failed, if its errno does not say enough */
};

struct ping_transport {
	const char *name;
	uint16_t port;
	/* Goes through the steps "address", "route" and "connect". NULL if one failed. */
	void *(*open)(struct ping *ping);
	/* Returns the length of the reply, or a negative errno. */
	ssize_t (*exchange)(struct ping *ping, void *connection, struct slice call,
			    uint8_t reply[PING_MAX_MESSAGE]);
	void (*close)(void *connection);
};

extern const struct ping_transport ping_rdma, ping_tcp, ping_udp, ping_tls;

/* A call of the NULL procedure, with an empty credential of @flavor. */
struct slice ping_encode_null(uint32_t xid, uint32_t version, uint32_t flavor,
			      uint8_t to[PING_MAX_MESSAGE]);

/* Ends a step, with what it found or else why it failed. Returns @good. */
bool ping_step(struct ping *ping, const char *step, bool good, const char *format, ...)
	PRINTF_LIKE(4);
