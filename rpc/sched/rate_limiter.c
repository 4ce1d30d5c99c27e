/*
 * A bucket counts in time, as in the generic cell rate algorithm: each call moves paid_at on by its
 * cost, and a call may go once that moment has come. Only a bucket's own timer frees it.
 */
#include "rpc/sched/rate_limiter.h"

#include "rpc/sched/private.h"
#include "rpc/util/timer.h"

#define BURST_NS	 (100 * NS_PER_MS) /* what an idle bucket saves up */
#define LINGER_NS	 NS_PER_S
#define MAX_HOLD_NS	 (10 * NS_PER_S)
#define DATAGRAM_HOLD_NS NS_PER_S

enum {
	SHARDS = 64,
	MAX_BUCKETS_IN_SHARD = 1024, /* Beyond this, the further parties of a limit share one. */
};

struct shard {
	_Alignas(CACHE_LINE) struct mutex mutex;
	struct table buckets;
};

struct bucket {
	struct rate_key key;
	struct shard *shard;
	int64_t paid_at;
	struct fair_queue queue;
	struct heap by_deadline;
	LIST_HEAD(, hold) holds;
	struct event *timer;
	struct table_node in_table;
};

/* The held calls of one user at one host. */
struct hold_flow {
	struct fair_flow fair;
	TAILQ_HEAD(, hold) holds;
};

struct hold {
	struct rpc_req *req;
	struct waitq waiter; /* this call alone, since it may have to leave out of turn */
	struct hold_flow *flow;
	int64_t cost_ns, deadline;
	TAILQ_ENTRY(hold) in_flow;
	LIST_ENTRY(hold) link;
	struct heap_node in_bucket;
};

static struct shard shards[SHARDS] = {
	[0 ... SHARDS - 1] = { .mutex = MUTEX_INIT(RANK_IO_LIMITER) },
};
static atomic_bool suspended;
static atomic_uint held_calls;

static struct hold_flow *hold_flow_of(struct fair_flow *flow)
{
	return container_or_null(flow, struct hold_flow, fair);
}

static bool flow_init(struct fair_queue *queue, struct fair_flow *flow)
{
	TAILQ_INIT(&hold_flow_of(flow)->holds);
	return true;
}

static bool is_due_sooner(const struct heap_node *a, const struct heap_node *b)
{
	return container_of(a, struct hold, in_bucket)->deadline <
	       container_of(b, struct hold, in_bucket)->deadline;
}

static struct hold *most_urgent(const struct bucket *bucket)
{
	return container_or_null(bucket->by_deadline.first, struct hold, in_bucket);
}

static void mark_passed(struct rate_progress *progress, const struct rate_key *key)
{
	progress->passed |= 1U << key->stage;
}

static void charge(struct bucket *bucket, int64_t cost_ns, int64_t now)
{
	bucket->paid_at = MAX(bucket->paid_at, now - BURST_NS) + cost_ns;
}

static void end_hold(struct bucket *bucket, struct hold *hold, bool passes)
{
	struct hold_flow *flow = hold->flow;

	heap_remove(&bucket->by_deadline, &hold->in_bucket, is_due_sooner);
	LIST_REMOVE(hold, link);
	held_calls--;
	TAILQ_REMOVE(&flow->holds, hold, in_flow);
	if (TAILQ_EMPTY(&flow->holds))
		fair_queue_set_backlogged(&bucket->queue, &flow->fair, false);
	fair_queue_put(&bucket->queue, &flow->fair);
	if (passes)
		mark_passed(&hold->req->rate, &bucket->key);
	hold->req->rate.overdue = !passes;
	waitq_wake_one(&hold->waiter, 0);
	free(hold);
}

static void pass_next(struct bucket *bucket, int64_t now)
{
	struct fair_flow *flow = fair_queue_pick(&bucket->queue);
	struct hold *hold = TAILQ_FIRST(&hold_flow_of(flow)->holds);

	charge(bucket, hold->cost_ns, now);
	fair_queue_charge(&bucket->queue, flow, (uint64_t)hold->cost_ns);
	end_hold(bucket, hold, true);
}

static void set_timer(struct bucket *bucket, int64_t now)
{
	const struct hold *hold = most_urgent(bucket);
	int64_t at =
		hold ? MIN(bucket->paid_at, hold->deadline) : MAX(bucket->paid_at, now) + LINGER_NS;
	struct timeval delay = timeval_from_ms(MAX(howmany(at - now, NS_PER_MS), 1));

	event_add(bucket->timer, &delay);
}

static void bucket_free(struct bucket *bucket)
{
	if (bucket->timer)
		event_free(bucket->timer);
	free(bucket);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
	struct bucket *bucket = arg;
	struct shard *shard = bucket->shard;
	int64_t now = clock_ns();
	struct hold *hold;

	mutex_lock(&shard->mutex);
	while (most_urgent(bucket) && bucket->paid_at <= now)
		pass_next(bucket, now);
	while ((hold = most_urgent(bucket)) && hold->deadline <= now)
		end_hold(bucket, hold, false);
	if (hold || bucket->paid_at > now - BURST_NS) {
		set_timer(bucket, now);
	} else {
		table_remove(&shard->buckets, &bucket->in_table);
		bucket_free(bucket);
	}
	mutex_unlock(&shard->mutex);
}

static struct bucket *bucket_new(struct shard *shard, const struct rate_key *key, int64_t now)
{
	static const struct fair_queue_ops ops = {
		.flow_size = sizeof(struct hold_flow),
		.init = flow_init,
	};
	struct bucket *bucket = malloc(sizeof(*bucket));

	if (!bucket)
		return NULL;
	*bucket = (struct bucket){ .key = *key, .shard = shard, .paid_at = now - BURST_NS };
	fair_queue_init(&bucket->queue, &ops);
	bucket->timer = evtimer_new(rpc_service_base(), on_timer, bucket);
	if (!bucket->timer ||
	    !table_add(&shard->buckets, &bucket->in_table, TABLE_KEY(bucket->key))) {
		bucket_free(bucket);
		return NULL;
	}
	set_timer(bucket, now);
	return bucket;
}

static struct bucket *bucket_find(const struct shard *shard, const struct rate_key *key)
{
	return container_or_null(table_find(&shard->buckets, TABLE_KEY(*key)), struct bucket,
				 in_table);
}

/* NULL if memory is out. */
static struct bucket *bucket_for(struct shard *shard, struct rate_key key, int64_t now)
{
	struct bucket *bucket = bucket_find(shard, &key);

	if (!bucket && table_count(&shard->buckets) >= MAX_BUCKETS_IN_SHARD) {
		memset(key.party, UINT8_MAX, sizeof(key.party));
		bucket = bucket_find(shard, &key);
	}
	return bucket ?: bucket_new(shard, &key, now);
}

static int hold_call(struct bucket *bucket, struct rpc_req *req, struct wait_reason *reason,
		     int64_t cost_ns, int64_t now)
{
	int64_t longest = req->xprt->ops->flags & XPRT_DATAGRAM ? DATAGRAM_HOLD_NS : MAX_HOLD_NS;
	struct fair_key key = fair_key_at(req->stream->key, FAIR_USER);
	struct hold *hold = malloc(sizeof(*hold));
	struct hold_flow *flow = hold ? hold_flow_of(fair_queue_get(&bucket->queue, &key)) : NULL;

	if (!flow) {
		free(hold);
		return -EAGAIN;
	}
	*hold = (struct hold){
		.req = req,
		.waiter = WAITQ_INIT(hold->waiter, reason),
		.flow = flow,
		.cost_ns = cost_ns,
		.deadline = req->rate.patient ? INT64_MAX : now + longest,
	};
	LIST_INSERT_HEAD(&bucket->holds, hold, link);
	held_calls++;
	TAILQ_INSERT_TAIL(&flow->holds, hold, in_flow);
	fair_queue_set_backlogged(&bucket->queue, &flow->fair, true);
	heap_insert(&bucket->by_deadline, &hold->in_bucket, is_due_sooner);
	if (hold == most_urgent(bucket))
		set_timer(bucket, now);
	return waitq_park(&hold->waiter, &req->waiter, WAIT_FOREVER);
}

int rate_limit_pass(struct rpc_req *req, const struct rate_key *key, struct wait_reason *reason,
		    uint32_t amount)
{
	int64_t cost_ns = (int64_t)howmany((uint64_t)amount * NS_PER_S, key->rate), now;
	struct bucket *bucket;
	struct shard *shard;
	int err = 0;

	if (req->rate.passed & 1U << key->stage)
		return 0;
	if (req->rate.overdue) {
		reason->timeouts++;
		return -EAGAIN;
	}
	shard = &shards[(table_hash(TABLE_KEY(*key)) >> 32) % SHARDS];
	now = clock_ns();

	mutex_lock(&shard->mutex);
	bucket = bucket_for(shard, *key, now);
	if (!bucket) {
		err = -EAGAIN;
	} else if (suspended || (!most_urgent(bucket) && bucket->paid_at <= now)) {
		charge(bucket, cost_ns, now);
		mark_passed(&req->rate, key);
	} else {
		err = hold_call(bucket, req, reason, cost_ns, now);
	}
	mutex_unlock(&shard->mutex);
	return err;
}

static void each_bucket(void (*visit)(struct bucket *bucket, const void *arg), const void *arg)
{
	for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
		mutex_lock(&shard->mutex);
		TABLE_FOREACH(node, &shard->buckets)
			visit(container_of(node, struct bucket, in_table), arg);
		mutex_unlock(&shard->mutex);
	}
}

struct lifting {
	bool (*is_lifted)(const struct rate_key *key, const void *context);
	const void *context;
};

static void lift_bucket(struct bucket *bucket, const void *arg)
{
	const struct lifting *lifting = arg;
	struct hold *hold;

	if (!lifting->is_lifted(&bucket->key, lifting->context))
		return;
	while ((hold = most_urgent(bucket)))
		end_hold(bucket, hold, true);
	bucket->paid_at = 0;
	set_timer(bucket, clock_ns());
}

void rate_limits_lift(bool (*is_lifted)(const struct rate_key *key, const void *context),
		      const void *context)
{
	each_bucket(lift_bucket, &(struct lifting){ is_lifted, context });
}

static void exempt_in_bucket(struct bucket *bucket, const void *arg)
{
	const struct rpc_activity *file = arg;
	struct hold *hold;

	LIST_FOREACH_SAFE(hold, &bucket->holds, link) {
		const struct rpc_activity *activity = &hold->req->activity;

		if (activity->device == file->device && activity->inode == file->inode) {
			hold->req->rate = RATE_EXEMPT;
			end_hold(bucket, hold, true);
		}
	}
}

void rate_limits_exempt_file(uint64_t device, uint64_t inode)
{
	if (held_calls > 0)
		each_bucket(exempt_in_bucket,
			    &(struct rpc_activity){ .device = device, .inode = inode });
}

static bool is_any(const struct rate_key *key, const void *context)
{
	return true;
}

void rate_limits_suspend(bool suspend)
{
	suspended = suspend;
	if (suspend)
		rate_limits_lift(is_any, NULL);
}
