/* What `rnfsctl ping --tls` takes from the plain TCP transport. */
#pragma once

#include "daemon/rnfsctl/ping.h"

enum {
	NFS_PORT = 2049,
};

/* A connection of ping_tcp. The functions move exactly @len bytes, or return a negative errno. */
struct ping_stream {
	int fd;
	int (*send)(struct ping *ping, struct ping_stream *stream, const void *data, size_t len);
	int (*receive)(struct ping *ping, struct ping_stream *stream, void *to, size_t len);
};

/* The exchange() of any transport whose connection is a struct ping_stream. */
ssize_t ping_exchange_records(struct ping *ping, void *connection, struct slice call,
			      uint8_t reply[PING_MAX_MESSAGE]);

/* The negative errno of a blocking socket's latest failure. */
int ping_socket_error(void);
