/* The sockets that clients reach. Fixed once listeners_open() has returned. */
#pragma once

#include "daemon/config/settings.h"
#include "rpc/sched/xprt.h"

struct listener {
	enum xprt_kind kind;
	union net_addr addr;
	bool nfs, mount; /* what the port is advertised for; any program is answered on any */
};

/* Opens and logs all that @settings asks for, or logs why not. @local is for `rnfsd DIR`. */
bool listeners_open(const struct settings *settings, bool local);

/*
 * In an upgrade, sockets are inherited, but an RDMA port must be closed before it is opened again.
 * The successor calls the first before listeners_open(), and the last once the second has run in
 * its predecessor.
 */
void listeners_expect_predecessor(void);
void listeners_hand_over(void);
void listeners_open_deferred(void);

/* Takes no further connections. */
void listeners_close(void);

/* NULL past the last. */
const struct listener *listener_at(unsigned int index);

/* "NFS", "MOUNT" or both. */
const char *listener_role(const struct listener *listener);

/* Finds out by binding to @addr, which disturbs nobody. In doubt, it is taken. */
bool listen_address_is_taken(const union net_addr *addr, int type);

/* The same for a TCP port, on any address. */
bool listen_port_is_taken(unsigned int port);

/* As strerror(), but never says "already": scripts search the log for "ready". */
const char *listen_strerror(int err);
