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

/* Where providers depart from the verbs manual, or it leaves them free. */
enum fake_habit {
	FAKE_INLINE_SETS_NO_ERRNO = 1 << 0,  /* when it refuses a queue pair's inline size */
	FAKE_INLINE_RETURNS_LESS = 1 << 1,   /* it grants less, and does not refuse */
	FAKE_REFUSES_SEND_WITH_INV = 1 << 2, /* though the device's flags promise it */
	FAKE_NEGATIVE_ERRORS = 1 << 3,	     /* from posting */
	FAKE_REFUSES_POSTS_AFTER_ERROR = 1 << 4,
	FAKE_LOSES_POSTS_AFTER_ERROR = 1 << 5,
	FAKE_KEEPS_COMPLETIONS = 1 << 6, /* of a queue pair that has been destroyed */
	FAKE_SWAPS_READ_DEPTHS = 1 << 7, /* in the client's ESTABLISHED event */
	/*
	 * Sends and Writes complete once TCP has them, and so ahead of earlier Reads. TCP gets a
	 * copy, unless the work request is large and unsignalled.
	 */
	FAKE_COMPLETES_EARLY = 1 << 8,
};

/* A limit of 0 is a generous one. */
struct fake_spec {
	const char *address; /* numeric; also the adapter's name */
	enum rdma_fabric fabric;
	int max_qp_wr, max_cqe, max_srq_wr, max_reads;
	uint32_t max_message;
	int max_inline; /* -1 for none */
	bool no_srq, no_invalidation, cannot_listen;
	enum fake_habit habits;
};

enum {
	FAKE_PROVIDERS = 6
};

extern const struct fake_provider {
	const char *name;
	unsigned int fabrics; /* a bit for each that it can have */
	struct fake_spec spec;
} fake_providers[FAKE_PROVIDERS];

struct fake_spec fake_spec_of(const char *provider, const char *address);

/* Gives @spec the habits of $PROVIDER and, where it has none, the limits, if that has its fabric.
 */
struct fake_spec fake_with_provider(struct fake_spec spec);

/* Applies fake_with_provider(). */
void fake_add_device(const struct fake_spec *spec);

/* Tells its users, as the kernel does. */
void fake_remove_device(const char *address);

/* Raises an asynchronous event, such as IBV_EVENT_DEVICE_FATAL, that names no object. */
void fake_raise(const char *address, int type);

/* Withdraws those that the server has not read. */
void fake_forget_events(void);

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

/* Lets so many bytes through during a stall. */
void fake_let_through(size_t bytes);

/* While delayed, the server's work requests leave but do not arrive. */
void fake_delay(bool delayed);

/* Whether any peer has the right to write at @address, in the server's memory. */
bool fake_peer_can_write(const void *address);

/* The most connections that can write to any one region of the server's. */
int fake_most_writers(void);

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
	unsigned int registrations, refused_posts;
	unsigned int send_completions; /* that the server has polled */
};

struct fake_census fake_census(void);
