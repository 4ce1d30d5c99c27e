/* A loop's fair queue of ready requests, and the time that each host has had on all loops. */
#include "rpc/sched/scheduler.h"

#include "rpc/util/mutex.h"

enum {
	MAX_IDLE_FLOWS = 256
};

/* The time that all loops together have spent on one host. */
struct host_time {
	_Atomic uint64_t ns;
	struct in6_addr host;
	unsigned int refs; /* under host_times_mutex */
	struct table_node in_table;
};

struct run_flow {
	struct fair_flow fair;

	/* Of a stream. */
	struct rpc_req_queue ready;

	/* Of a host. */
	struct host_time *time;
	uint64_t time_seen; /* time->ns after the host's last turn on this loop */
	unsigned int requests;
};

static struct mutex host_times_mutex = MUTEX_INIT(RANK_LEAF);
static struct table host_times;

static struct host_time *host_time_new(const struct in6_addr *host)
{
	struct host_time *time = calloc(1, sizeof(*time));

	if (!time)
		return NULL;
	time->host = *host;
	if (table_add(&host_times, &time->in_table, TABLE_KEY(time->host)))
		return time;
	free(time);
	return NULL;
}

static struct host_time *host_time_get(const struct in6_addr *host)
{
	struct table_node *node;
	struct host_time *time;

	mutex_lock(&host_times_mutex);
	node = table_find(&host_times, TABLE_KEY(*host));
	time = node ? container_of(node, struct host_time, in_table) : host_time_new(host);
	if (time)
		time->refs++;
	mutex_unlock(&host_times_mutex);
	return time;
}

static void host_time_put(struct host_time *time)
{
	mutex_lock(&host_times_mutex);
	if (--time->refs == 0) {
		table_remove(&host_times, &time->in_table);
		free(time);
	}
	mutex_unlock(&host_times_mutex);
}

static struct run_flow *run_flow_of(struct fair_flow *flow)
{
	return container_of(flow, struct run_flow, fair);
}

static struct run_flow *host_of(struct fair_flow *stream)
{
	return run_flow_of(fair_flow_host(stream));
}

static bool flow_init(struct fair_queue *queue, struct fair_flow *fair)
{
	struct run_flow *flow = run_flow_of(fair);

	TAILQ_INIT(&flow->ready);
	if (fair->key.level != FAIR_HOST)
		return true;
	flow->time = host_time_get(&fair->key.host);
	if (!flow->time)
		return false;
	flow->time_seen = flow->time->ns;
	return true;
}

static void flow_fini(struct fair_flow *fair)
{
	if (fair->key.level == FAIR_HOST)
		host_time_put(run_flow_of(fair)->time);
}

int scheduler_init(struct scheduler *scheduler)
{
	static const struct fair_queue_ops ops = {
		.flow_size = sizeof(struct run_flow),
		.max_idle = MAX_IDLE_FLOWS,
		.init = flow_init,
		.fini = flow_fini,
	};
	static const struct fair_key nobody = { .level = FAIR_STREAM };

	fair_queue_init(&scheduler->queue, &ops);
	scheduler->turn = NULL;
	scheduler->fallback = fair_queue_get(&scheduler->queue, &nobody);
	return scheduler->fallback ? 0 : -ENOMEM;
}

void scheduler_put_stream(struct scheduler *scheduler, struct fair_flow *stream)
{
	if (stream)
		fair_queue_put(&scheduler->queue, stream);
}

void scheduler_classify(struct scheduler *scheduler, struct rpc_req *req,
			const struct fair_key *key, struct fair_flow **latest)
{
	if (unlikely(!*latest || memcmp(&(*latest)->key, key, sizeof(*key)) != 0)) {
		scheduler_put_stream(scheduler, *latest);
		*latest = fair_queue_get(&scheduler->queue, key);
	}
	req->stream = *latest ?: scheduler->fallback;
	fair_flow_get(req->stream);
	host_of(req->stream)->requests++;
}

void scheduler_forget(struct scheduler *scheduler, struct rpc_req *req)
{
	host_of(req->stream)->requests--;
	fair_queue_put(&scheduler->queue, req->stream);
}

unsigned int scheduler_host_requests(const struct rpc_req *req)
{
	return host_of(req->stream)->requests;
}

/* The queue for a request that is about to join @stream. */
static struct rpc_req_queue *backlog_of(struct scheduler *scheduler, struct fair_flow *stream)
{
	struct rpc_req_queue *ready = &run_flow_of(stream)->ready;

	if (TAILQ_EMPTY(ready))
		fair_queue_set_backlogged(&scheduler->queue, stream, true);
	return ready;
}

void scheduler_append(struct scheduler *scheduler, struct rpc_req *req)
{
	struct rpc_req_queue *ready = backlog_of(scheduler, req->stream);

	TAILQ_INSERT_TAIL(ready, req, link);
}

void scheduler_prepend(struct scheduler *scheduler, struct rpc_req *req)
{
	struct rpc_req_queue *ready = backlog_of(scheduler, req->stream);

	TAILQ_INSERT_HEAD(ready, req, link);
}

bool scheduler_begin_turn(struct scheduler *scheduler)
{
	scheduler->turn = fair_queue_pick(&scheduler->queue);
	if (!scheduler->turn)
		return false;
	fair_flow_get(scheduler->turn);
	return true;
}

struct rpc_req *scheduler_take(struct scheduler *scheduler)
{
	struct rpc_req_queue *ready = &run_flow_of(scheduler->turn)->ready;
	struct rpc_req *req = TAILQ_FIRST(ready);

	if (!req)
		return NULL;
	TAILQ_REMOVE(ready, req, link);
	if (TAILQ_EMPTY(ready))
		fair_queue_set_backlogged(&scheduler->queue, scheduler->turn, false);
	return req;
}

/* Adds @ns to the host's total, and returns what other loops have added since its last turn. */
static uint64_t exchange_time(struct run_flow *host, uint64_t ns)
{
	uint64_t before = atomic_fetch_add_explicit(&host->time->ns, ns, memory_order_relaxed);
	uint64_t elsewhere = before - host->time_seen;

	host->time_seen = before + ns;
	return elsewhere;
}

void scheduler_end_turn(struct scheduler *scheduler, uint64_t ns)
{
	struct run_flow *host = host_of(scheduler->turn);
	uint64_t elsewhere = exchange_time(host, ns);

	fair_queue_charge(&scheduler->queue, scheduler->turn, ns);
	if (elsewhere > 0)
		fair_queue_charge(&scheduler->queue, &host->fair,
				  MIN(elsewhere, (SCHEDULER_LEAST_SHARE - 1) * ns));
	fair_queue_put(&scheduler->queue, scheduler->turn);
	scheduler->turn = NULL;
}
