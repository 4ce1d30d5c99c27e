/*
 * RPC over RDMA (RFC 8166, 8267, 8797), as the daemon sees it. Called by the main thread.
 *
 *   header, chunks      the wire format, as pure functions
 *   cm_thread           the thread that makes every librdmacm call
 *   listener, addresses listening, and deciding on connection requests
 *   device, mr, poller  what connections share: registered memory; queues on a loop
 *   recvq, poll         receive buffers, and delivering completions
 *   removal             letting go of an adapter that is being removed
 *   conn, qp            a connection's life, between the CM thread and its loop; its queue pair
 *   call, reply         from a Receive to xprt_submit(), and from ops->send() to a plan
 *   credits             the grant in each reply
 *   sendq, post_send    plans into work requests, and their completions
 *   initiator, fabric   for clients too: connecting with retries, and naming the fabric
 */
#pragma once

#include "rpc/sched/xprt.h"
#include "xprt/rdma/fabric.h"

/* Which clients get Write lengths rounded up to four, as Solaris demands and RFC 8166 forbids. */
enum rdma_legacy {
	RDMA_LEGACY_AUTO, /* those that send no RFC 8797 private data */
	RDMA_LEGACY_ALWAYS,
	RDMA_LEGACY_NEVER,
};

/* To and from "auto", "always" or "never". */
const char *rdma_legacy_name(enum rdma_legacy legacy);
bool rdma_legacy_parse(const char *text, enum rdma_legacy *legacy);

struct xprt_rdma_settings {
	unsigned int fabrics; /* a bit for each enum rdma_fabric that is let in */
	enum rdma_legacy legacy;
	bool remote_invalidation; /* offer it to clients */
	bool relaxed_ordering;
};

#define XPRT_RDMA_DEFAULT_SETTINGS                                                                 \
	{                                                                                          \
		.fabrics = RDMA_ALL_FABRICS, .remote_invalidation = true, .relaxed_ordering = true \
	}

/* Before any other thread starts, and before any other call here. */
void xprt_rdma_init(void);

/* Applies to the connections that are accepted after it. Any thread. */
void xprt_rdma_configure(const struct xprt_rdma_settings *fresh);

/* Whether this machine has an RDMA device now. */
bool xprt_rdma_device_present(void);

/*
 * Its listen() returns -ENODEV if there is no device to listen on. The listener then opens by
 * itself when one appears.
 */
extern const struct xprt_ops rdma_ops;

/* Finds an address of @family that one of this machine's devices has. Needs a listener. */
bool xprt_rdma_device_address(int family, union net_addr *addr);

struct xprt_rdma_connection {
	union net_addr client;
	const char *device;
	enum rdma_fabric fabric;
	unsigned int inline_reply; /* the largest Send that the client takes */
	bool remote_invalidation, legacy;
};

/* Any thread that may block. @visit runs on another, while this one waits. */
void xprt_rdma_each_connection(void (*visit)(const struct xprt_rdma_connection *, void *arg),
			       void *arg);

/* Since start, unless they say "now". */
struct xprt_rdma_stats {
	uint64_t connections[RDMA_FABRICS]; /* now */
	uint64_t legacy_connections;	    /* now */
	uint64_t devices;		    /* now: those with a connection */
	uint64_t registrations;		    /* now: memory regions */
	uint64_t registered_bytes;	    /* now */
	uint64_t registrations_made;
	uint64_t refused;	/* connection requests */
	uint64_t posts;		/* calls of ibv_post_send() */
	uint64_t work_requests; /* in those */
	uint64_t completions;	/* of Receives too */
	uint64_t wakeups;	/* completion events slept for */
	uint64_t header_errors; /* answered with RDMA_ERROR */
	uint64_t resent_calls;	/* arrived again before they were answered */
};

/* Any thread. */
void xprt_rdma_stats_read(struct xprt_rdma_stats *stats);
