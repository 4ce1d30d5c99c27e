/* The fake's objects. One lock guards them all. */
#pragma once

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/util/addr.h"
#include "tests/client/expect.h"
#include "tests/fabric/fake/fake.h"

#define rule(condition)    \
	((condition)       \
		 ? (void)0 \
		 : (fprintf(stderr, "%s: broke the rule %s\n", __func__, #condition), abort()))

/* Holds the lock until the enclosing block ends. */
#define LOCKED __attribute__((cleanup(fake_unlock), unused)) int locked_ = fake_lock()

/* Events behind a descriptor that is readable while there are any. */
struct mailbox {
	int fd;
	TAILQ_HEAD(, letter) letters;
};

struct letter {
	union {
		struct rdma_cm_event cm;
		struct ibv_async_event async;
	};
	uint8_t private_data[56];
	void *about;
	TAILQ_ENTRY(letter) link;
};

struct adapter {
	struct ibv_context verbs;
	struct ibv_device device;
	struct fake_spec spec;
	struct mailbox async;
	bool server;
};

struct link {
	struct adapter client, server;
	union net_addr address;
	bool removed;
	LIST_ENTRY(link) link;
};

struct domain {
	struct ibv_pd pd;
	int users;
	LIST_HEAD(, region) regions;
};

struct region {
	struct ibv_mr mr;
	unsigned int access;
	bool invalidated;
	LIST_ENTRY(region) link, exposed_link;
};

struct channel {
	struct ibv_comp_channel channel;
	struct mailbox mailbox;
};

/* A Receive, a send queue entry, or the completion of either. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_wc wc;
	struct pair *pair;
	uint64_t position; /* in the send queue, from 1 */
	TAILQ_ENTRY(work) link;
	bool copied; /* its bytes are in @data */
	uint8_t data[];
};

struct works {
	TAILQ_HEAD(, work) list;
	int count;
};

struct completions {
	struct ibv_cq cq;
	struct works done;
	bool armed;
	int users, unacknowledged;
};

struct shared {
	struct ibv_srq srq;
	struct works receives;
	int depth, users;
};

struct pair {
	struct ibv_qp qp;
	struct ibv_qp_cap cap;
	bool signal_all;
	struct pair *peer;
	struct works sends, receives;
	struct works on_the_wire; /* under FAKE_COMPLETES_EARLY */
	uint64_t posted, reclaimed;
	LIST_ENTRY(pair) link;
};

extern struct fake {
	LIST_HEAD(, link) links;
	LIST_HEAD(, pair) pairs;
	struct fake_census census;
	unsigned int address_time_outs, route_time_outs;
	LIST_HEAD(, region) exposed;
	bool stalled, delayed;
	size_t allowance; /* bytes that may pass though stalled */
} fake;

/* control.c */
int fake_lock(void);
void fake_unlock(int *unused);
void fake_await_work(void);
void fake_announce_work(void);
bool fake_is_server(const struct ibv_context *verbs);
struct link *fake_link(const union net_addr *address);

/* The error with which this call of @verb is to fail, also left in errno; or 0. */
int fake_fault(const char *verb);

/* Zeroed memory, from an allocator that tests do not make fail. */
void *fake_allocate(size_t size);

/* Zeroed memory that is counted if it is the server's. */
void *fake_new(size_t size);
void fake_free(void *object);

void mailbox_init(struct mailbox *mailbox);
void mailbox_fini(struct mailbox *mailbox);
struct letter *mailbox_put(struct mailbox *mailbox, void *about);
struct letter *mailbox_take(struct mailbox *mailbox); /* NULL and EAGAIN if empty */
void mailbox_purge(struct mailbox *mailbox, const void *about);

/* traffic.c */
extern const struct ibv_context_ops fake_ops;
void *fake_run_wire(void *arg);
void works_init(struct works *works);
void works_drop(struct works *works, const struct pair *of); /* all, if @of is NULL */
void works_disown(struct works *works, const struct pair *of);
void fake_fail_pair(struct pair *pair);

/* cm.c */
void fake_announce_removal(const struct link *link);

static inline struct adapter *adapter_of(const struct ibv_context *verbs)
{
	return container_of(verbs, struct adapter, verbs);
}

static inline bool has_habit(const struct ibv_context *verbs, enum fake_habit habit)
{
	return adapter_of(verbs)->spec.habits & habit;
}

static inline struct domain *domain_of(const struct ibv_pd *pd)
{
	return container_of(pd, struct domain, pd);
}

static inline struct completions *completions_of(const struct ibv_cq *cq)
{
	return container_of(cq, struct completions, cq);
}

static inline struct shared *shared_of(const struct ibv_srq *srq)
{
	return container_of(srq, struct shared, srq);
}

static inline struct pair *pair_of(const struct ibv_qp *qp)
{
	return container_of(qp, struct pair, qp);
}

static inline struct mailbox *mailbox_of(const struct ibv_comp_channel *channel)
{
	return &container_of(channel, struct channel, channel)->mailbox;
}
