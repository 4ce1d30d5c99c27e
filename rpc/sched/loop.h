/*
 * The event loops.
 *
 * At any moment one thread, the driver, owns a loop and everything on it: its event base, its
 * connections and their queues. Which thread that is changes whenever a handler blocks, so
 * loop-owned state needs no mutex but may not be thread-local. Event callbacks and tasks must not
 * block. They run with the credentials of whichever caller the driver last served.
 */
#pragma once

#include "rpc/sched/thread.h"

struct event_base;
struct rpc_loop;
struct rpc_bufpool;
struct rpc_req;

/* Work for a loop's driver. Embed it in the object that it concerns. */
struct rpc_task {
	struct rpc_task *next;
	void (*run)(struct rpc_task *task);
};

/* What the loops need of the RPC protocol. */
struct rpc_dispatcher {
	/* A number for the user that a message names, found before the message is decoded. */
	uint64_t (*user_of)(struct slice message);
	/* Runs a request, and returns false if it has been parked and must run again. */
	bool (*run)(struct rpc_req *req);
};

/* A source of work that has to be asked, such as a completion queue. Neither call may block. */
struct rpc_poller {
	/* Takes what has come. It is called at each look at the network, and while the loop spins.
	 */
	void (*poll)(struct rpc_poller *poller);
	/* The loop is about to sleep. Returns false unless further work will raise an event. */
	bool (*arm)(struct rpc_poller *poller);

	LIST_ENTRY(rpc_poller) link; /* private */
};

/* Driver only, and not from inside either call. */
void rpc_loop_add_poller(struct rpc_loop *loop, struct rpc_poller *poller);
void rpc_loop_remove_poller(struct rpc_poller *poller);

/* Whether more loops are asleep than there are threads running handlers beside them. */
bool rpc_has_idle_loop(void);

int rpc_loops_start(unsigned int count, const struct rpc_dispatcher *dispatcher);
void rpc_loops_stop(void);

unsigned int rpc_loop_count(void);
struct rpc_loop *rpc_loop_at(unsigned int index);
unsigned int rpc_loop_index(const struct rpc_loop *loop);

/* The loop for a new connection. Any thread. */
struct rpc_loop *rpc_loop_pick(void);

/* Only the driver may use the base: it has no mutex. */
struct event_base *rpc_loop_base(struct rpc_loop *loop);

/* The loop's pool of ordinary memory. */
struct rpc_bufpool *rpc_loop_pool(struct rpc_loop *loop);

/* Has the driver call @run, after the tasks posted before it. Any thread; cannot fail. */
void rpc_loop_post(struct rpc_loop *loop, struct rpc_task *task, void (*run)(struct rpc_task *));
