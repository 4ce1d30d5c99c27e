/* Between the test client and its transports. */
#pragma once

#include "tests/client/client.h"

/* Only connect() may wait for the server. */
struct transport_ops {
	/* Sets client->connection, for disconnect() to free even on failure. Negative errno. */
	int (*connect)(struct client *client);
	void (*disconnect)(struct client *client);
	void (*send)(struct call *call);
	void (*send_raw)(struct client *client, struct slice bytes);
	/* True when nothing is left to send. */
	bool (*flush)(struct client *client);
	/* Delivers what has arrived, or sets client->closed. */
	void (*receive)(struct client *client);
	struct pollfd (*pollfd)(const struct client *client);

	/* Optional. Lets go of what the transport keeps for @call. */
	void (*forget)(struct call *call);
	/* Optional. The next eligible result, of @len bytes, or NULL if that came inline. */
	const uint8_t *(*placed)(struct call *call, size_t len);
};

extern const struct transport_ops tcp_transport, udp_transport, verbs_transport;

/* NULL if no pending call has @xid. */
struct call *client_find(struct client *client, uint32_t xid);

/* Takes a whole RPC message, leaving an empty buffer in its place. */
void client_deliver(struct client *client, struct buffer *message);

/* Moves @call to one of its client's queues. */
void call_move(struct call *call, struct call_queue *queue);

/* Decodes the RPC header of call->in. */
void call_decode_header(struct call *call);

/* The port in an IPv4 or IPv6 address, in network order. */
in_port_t *sockaddr_port(struct sockaddr_storage *address);
