/*
 * A fake librdmacm and libibverbs, for what Soft-RoCE cannot show. Linking it replaces the real
 * ones, and the server and the test client then meet inside one process.
 *
 * The main thread is the client, and gets a generous adapter that never fails. Every other thread
 * is the server, whose adapter has the limits and faults set here. It is as strict as the
 * strictest hardware: a breach of the verbs' rules aborts the program.
 */
#pragma once

#include "xprt/rdma/fabric.h"

/* A limit of 0 is a generous one. */
struct fake_spec {
	const char *address; /* numeric; also the adapter's name */
	enum rdma_fabric fabric;
	int max_qp_wr, max_cqe, max_srq_wr, max_reads;
	uint32_t max_message;
	int max_inline; /* -1 for none */
	bool no_srq, no_invalidation;
};

void fake_add_device(const struct fake_spec *spec);

/* Tells its users, as the kernel does. */
void fake_remove_device(const char *address);

/* Raises an asynchronous event, such as IBV_EVENT_DEVICE_FATAL, that names no object. */
void fake_raise(const char *address, int type);

/* Until the next call, the server's calls of @verb fail with @err. NULL ends that. */
void fake_break(const char *verb, int err);

/* The server's @n-th call from now, of any verb that can fail, does. 0 ends that. */
void fake_break_nth(unsigned int n);

/* The verb that fake_break_nth() has hit, or NULL. */
const char *fake_broken(void);

/* So many of the client's next resolutions time out. */
void fake_time_out(unsigned int addresses, unsigned int routes);

/* While stalled, the server's work requests make no progress. */
void fake_stall(bool stalled);

/* The server's connections break without a word, as when clients lose power. */
void fake_cut_cables(void);

/* Of the server, but for the resolutions. */
struct fake_census {
	int objects;	   /* ids, protection domains, regions, queues and channels */
	int exposed;	   /* regions that a peer can write */
	int shared_slots;  /* Receives now posted to shared queues */
	int shared_queues; /* now */
	int read_depth;	   /* of the latest acceptance */
	unsigned int posts, signalled, inline_sends, address_resolutions, route_resolutions;
};

struct fake_census fake_census(void);
