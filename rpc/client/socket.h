/*
 * A socket that we have opened to a program on a client. It carries whole RPC messages, as TCP
 * records or as datagrams. Main thread only. Private to rpc/client/.
 */
#pragma once

#include "rpc/client/client.h"

struct call_socket;

/* After failed(), the owner must close the socket. It may do that in no other callback. */
struct call_socket_ops {
	void (*connected)(void *owner);
	void (*received)(void *owner, struct slice message);
	void (*failed)(void *owner);
};

/* Starts to connect. NULL if that cannot even begin. */
struct call_socket *call_socket_open(const struct rpc_remote *remote, bool reserved_port,
				     const struct call_socket_ops *ops, void *owner);

/* Once it is connected. False if @message was not sent, and the socket is of no further use. */
bool call_socket_send(struct call_socket *sock, struct slice message);

void call_socket_close(struct call_socket *sock);
