/*
 * A line is the queue of calls for one target. It has a thread of its own while there are threads
 * to spare, and keeps its connection for a moment after its last call. One mutex covers them all.
 */
#include "nfs/nlm/callout.h"

#include <pthread.h>
#include <stdlib.h>

#include "nfs/nlm/dial.h"
#include "rpc/rpc.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	MAX_THREADS = 128,
	LINGER_S = 2,
	NO_THREAD_RETRY_MS = 100,
};

TAILQ_HEAD(callout_queue, callout);

/* A target, without ports or padding. */
struct line_key {
	uint8_t addr[16], source[16];
	uint32_t family, scope, program, datagram, one_way;
};

struct line {
	struct line_key key;
	struct table_node in_table;
	TAILQ_ENTRY(line) link; /* while it waits for a thread */
	struct callout_queue queue;
	pthread_cond_t filled;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table lines;
static TAILQ_HEAD(, line) unserved = TAILQ_HEAD_INITIALIZER(unserved);
static unsigned int threads;

struct callout *callout_new(const struct callout_ops *ops, const struct callout_target *target,
			    uint32_t procedure, size_t size)
{
	struct peer_quota *host = peer_quota_at(&target->addr);
	struct callout *callout =
		peer_quota_asks(host, RPC_CALLOUTS, 1) ? malloc(sizeof(*callout) + size) : NULL;

	if (!callout) {
		peer_quota_put(host);
		return NULL;
	}
	peer_quota_charge(host, RPC_CALLOUTS, 1);
	*callout = (struct callout){
		.ops = ops, .target = *target, .procedure = procedure, .host = host
	};
	callout->args = xdr_out_make(callout->bytes, size);
	return callout;
}

void callout_free(struct callout *callout)
{
	peer_quota_credit(callout->host, RPC_CALLOUTS, 1);
	peer_quota_put(callout->host);
	free(callout);
}

static void on_timer(evutil_socket_t fd, short events, void *callout)
{
	callout_send(callout);
}

static void send_later(struct callout *callout, int64_t delay_ms)
{
	if (delay_ms == CALLOUT_FINISHED || !rpc_timer_once(delay_ms, on_timer, callout))
		callout_free(callout);
}

static void finish(struct callout *callout, enum callout_outcome outcome)
{
	callout->tries++;
	send_later(callout,
		   callout->ops->done ? callout->ops->done(callout, outcome) : CALLOUT_FINISHED);
}

/* After one failure, the rest are not made to wait for a failure each. */
static void send_batch(struct dialed *dialed, struct callout_queue *batch)
{
	struct callout *callout;
	bool reachable = true;

	TAILQ_FOREACH_SAFE(callout, batch, link) {
		enum callout_outcome outcome = CALLOUT_UNSENT;

		reachable = reachable && dial(dialed, &callout->target);
		if (reachable && (!callout->ops->wanted || callout->ops->wanted(callout))) {
			outcome = dial_call(dialed, callout);
			reachable = dialed->client != NULL;
		}
		finish(callout, outcome);
	}
}

/* Under the mutex. */
static bool await_calls(struct line *line)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	until.tv_sec += LINGER_S;
	if (TAILQ_EMPTY(&line->queue) && TAILQ_EMPTY(&unserved))
		pthread_cond_clockwait(&line->filled, &mutex, CLOCK_MONOTONIC, &until);
	return !TAILQ_EMPTY(&line->queue);
}

/* Under the mutex, which it lets go of meanwhile. Frees @line. */
static void serve_line(struct line *line)
{
	struct dialed dialed = { 0 };

	while (await_calls(line)) {
		struct callout_queue batch = TAILQ_HEAD_INITIALIZER(batch);

		TAILQ_CONCAT(&batch, &line->queue, link);
		pthread_mutex_unlock(&mutex);
		send_batch(&dialed, &batch);
		pthread_mutex_lock(&mutex);
	}
	table_remove(&lines, &line->in_table);
	pthread_mutex_unlock(&mutex);
	dial_hang_up(&dialed);
	pthread_cond_destroy(&line->filled);
	free(line);
	pthread_mutex_lock(&mutex);
}

static void serve_lines(void *unused)
{
	struct line *line;

	pthread_mutex_lock(&mutex);
	while ((line = TAILQ_FIRST(&unserved))) {
		TAILQ_REMOVE(&unserved, line, link);
		serve_line(line);
	}
	threads--;
	pthread_mutex_unlock(&mutex);
}

static struct line_key key_for(const struct callout_target *target)
{
	struct slice addr = addr_bytes(&target->addr), source = addr_bytes(&target->source);
	struct line_key key = {
		.family = target->addr.sa.sa_family,
		.scope = target->addr.sa.sa_family == AF_INET6 ? target->addr.in6.sin6_scope_id : 0,
		.program = target->program,
		.datagram = target->datagram,
		.one_way = target->one_way,
	};

	memcpy(key.addr, addr.data, addr.len);
	memcpy(key.source, source.data, source.len);
	return key;
}

/* Under the mutex. NULL if it cannot be served. */
static struct line *line_for(const struct callout_target *target)
{
	struct line_key key = key_for(target);
	struct line *line =
		container_or_null(table_find(&lines, TABLE_KEY(key)), struct line, in_table);

	if (line)
		return line;
	if (threads < MAX_THREADS && rpc_run_in_background(serve_lines, NULL) == 0)
		threads++;
	line = threads ? malloc(sizeof(*line)) : NULL;
	if (!line)
		return NULL;
	*line = (struct line){ .key = key, .filled = PTHREAD_COND_INITIALIZER };
	if (!table_add(&lines, &line->in_table, TABLE_KEY(line->key))) {
		free(line);
		return NULL;
	}
	TAILQ_INIT(&line->queue);
	TAILQ_INSERT_TAIL(&unserved, line, link);
	return line;
}

void callout_send(struct callout *callout)
{
	struct line *line;

	assert(!callout->args.overflow);
	pthread_mutex_lock(&mutex);
	line = line_for(&callout->target);
	if (line) {
		TAILQ_INSERT_TAIL(&line->queue, callout, link);
		pthread_cond_signal(&line->filled);
	}
	pthread_mutex_unlock(&mutex);
	if (!line)
		send_later(callout, NO_THREAD_RETRY_MS);
}
