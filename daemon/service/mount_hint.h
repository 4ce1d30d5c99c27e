/* The mount commands that the server suggests to people. */
#pragma once

#include <stdio.h>

#include "rpc/sched/req.h"

struct mount_hint {
	union net_addr server;
	const char *path;
	unsigned int version; /* 3 or 4 */
	bool rdma;
	bool rpcbind;	    /* NFSv3 clients can find this server's ports and locks through it */
	const char *flavor; /* for sec=, or NULL */
	enum xprtsec xprtsec;
};

/* Prints the shortest command that works under the settings in force, with no newline. */
void mount_hint_print(const struct mount_hint *hint, FILE *out);

/*
 * The address at which @client would reach this server: the one on the route to it, if the server
 * listens there. For a NULL @client, it is one that other machines can reach, if there is any.
 */
union net_addr mount_hint_server(const union net_addr *client);

/* For `rnfsd DIR`, once it listens: logs who is admitted, and how they mount. */
void mount_hint_for_directory(void);
