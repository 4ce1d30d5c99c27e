/* Each flow keeps its backlogged children in a heap. The order is told in fair_queue.h. */
#include "rpc/sched/fair_queue.h"

struct fair_key fair_stream_key(const union net_addr *host, uint64_t user, uint64_t stream)
{
	struct fair_key key = { .user = user, .stream = stream, .level = FAIR_STREAM };

	if (host->sa.sa_family == AF_INET) {
		key.host.s6_addr32[2] = htonl(0xffff);
		key.host.s6_addr32[3] = host->in.sin_addr.s_addr;
	} else {
		key.host = host->in6.sin6_addr;
	}
	return key;
}

struct fair_key fair_key_at(struct fair_key key, enum fair_level level)
{
	key.level = level;
	if (level < FAIR_STREAM)
		key.stream = 0;
	if (level < FAIR_USER)
		key.user = 0;
	return key;
}

void fair_queue_init(struct fair_queue *queue, const struct fair_queue_ops *ops)
{
	/* The root's own reference keeps it from ever being idle. */
	*queue = (struct fair_queue){
		.ops = ops,
		.root.refs = 1,
		.idle = TAILQ_HEAD_INITIALIZER(queue->idle),
	};
}

struct fair_flow *fair_queue_find(const struct fair_queue *queue, const struct fair_key *key)
{
	return container_or_null(table_find(&queue->flows, TABLE_KEY(*key)), struct fair_flow,
				 in_table);
}

static void flow_free(struct fair_queue *queue, struct fair_flow *flow)
{
	if (queue->ops->fini)
		queue->ops->fini(flow);
	free(flow);
}

/* The new flow has one reference, and takes over the caller's reference to @parent. */
static struct fair_flow *flow_new(struct fair_queue *queue, struct fair_flow *parent,
				  const struct fair_key *key)
{
	struct fair_flow *flow = calloc(1, queue->ops->flow_size);

	if (!flow)
		return NULL;
	*flow = (struct fair_flow){ .key = *key, .parent = parent, .refs = 1 };
	if (!queue->ops->init(queue, flow)) {
		free(flow);
		return NULL;
	}
	if (!table_add(&queue->flows, &flow->in_table, TABLE_KEY(flow->key))) {
		flow_free(queue, flow);
		return NULL;
	}
	return flow;
}

static struct fair_flow *get_existing(struct fair_queue *queue, const struct fair_key *key)
{
	struct fair_flow *flow = key->level ? fair_queue_find(queue, key) : &queue->root;

	if (flow && flow->refs++ == 0) {
		TAILQ_REMOVE(&queue->idle, flow, in_idle);
		queue->idle_count--;
	}
	return flow;
}

struct fair_flow *fair_queue_get(struct fair_queue *queue, const struct fair_key *key)
{
	struct fair_key nearest = *key;
	struct fair_flow *flow;

	while (!(flow = get_existing(queue, &nearest)))
		nearest = fair_key_at(nearest, nearest.level - 1);
	while (flow && flow->key.level < key->level) {
		struct fair_flow *parent = flow;

		nearest = fair_key_at(*key, parent->key.level + 1);
		flow = flow_new(queue, parent, &nearest);
		if (!flow)
			fair_queue_put(queue, parent);
	}
	return flow;
}

static void drop_reference(struct fair_queue *queue, struct fair_flow *flow)
{
	if (--flow->refs > 0)
		return;
	assert(!flow->backlogged && flow->running == 0);
	TAILQ_INSERT_TAIL(&queue->idle, flow, in_idle);
	queue->idle_count++;
}

/*
 * What a forgotten flow still owes is spread over the flows that come after it. Otherwise an
 * endless run of new flows, each at the same start tag, would starve one that has been charged.
 */
static void forget_oldest(struct fair_queue *queue)
{
	struct fair_flow *flow = TAILQ_FIRST(&queue->idle), *parent = flow->parent;

	if (flow->start_tag > parent->virtual_time)
		parent->virtual_time += (flow->start_tag - parent->virtual_time) /
					(parent->backlogged_children + 1);
	TAILQ_REMOVE(&queue->idle, flow, in_idle);
	queue->idle_count--;
	table_remove(&queue->flows, &flow->in_table);
	flow_free(queue, flow);
	drop_reference(queue, parent);
}

void fair_queue_put(struct fair_queue *queue, struct fair_flow *flow)
{
	drop_reference(queue, flow);
	while (queue->idle_count > queue->ops->max_idle)
		forget_oldest(queue);
}

static bool goes_before(const struct heap_node *left, const struct heap_node *right)
{
	const struct fair_flow *a = container_of(left, struct fair_flow, among_siblings);
	const struct fair_flow *b = container_of(right, struct fair_flow, among_siblings);

	if (a->running != b->running)
		return a->running < b->running;
	if (a->start_tag != b->start_tag)
		return a->start_tag < b->start_tag;
	return a->serial < b->serial;
}

static void join_siblings(struct fair_queue *queue, struct fair_flow *flow)
{
	flow->serial = ++queue->last_serial;
	heap_insert(&flow->parent->children, &flow->among_siblings, goes_before);
	flow->parent->backlogged_children++;
}

static void leave_siblings(struct fair_flow *flow)
{
	heap_remove(&flow->parent->children, &flow->among_siblings, goes_before);
	flow->parent->backlogged_children--;
}

void fair_queue_set_backlogged(struct fair_queue *queue, struct fair_flow *stream, bool backlogged)
{
	for (struct fair_flow *flow = stream; flow->parent && flow->backlogged != backlogged;
	     flow = flow->parent) {
		flow->backlogged = backlogged;
		if (backlogged) {
			flow->start_tag = MAX(flow->start_tag, flow->parent->virtual_time);
			join_siblings(queue, flow);
		} else {
			leave_siblings(flow);
		}
		backlogged = flow->parent->backlogged_children > 0;
	}
}

struct fair_flow *fair_queue_pick(struct fair_queue *queue)
{
	struct fair_flow *flow = NULL;

	for (struct fair_flow *parent = &queue->root; parent->children.first; parent = flow) {
		flow = container_of(parent->children.first, struct fair_flow, among_siblings);
		parent->virtual_time = MAX(parent->virtual_time, flow->start_tag);
	}
	return flow;
}

static void account(struct fair_queue *queue, struct fair_flow *flow, int calls, uint64_t ns)
{
	for (; flow->parent; flow = flow->parent) {
		if (flow->backlogged)
			leave_siblings(flow);
		flow->running += calls;
		flow->start_tag += ns;
		if (flow->backlogged)
			join_siblings(queue, flow);
	}
}

void fair_queue_charge(struct fair_queue *queue, struct fair_flow *flow, uint64_t ns)
{
	account(queue, flow, 0, ns);
}

void fair_queue_begin_call(struct fair_queue *queue, struct fair_flow *flow)
{
	account(queue, flow, 1, 0);
}

void fair_queue_end_call(struct fair_queue *queue, struct fair_flow *flow, uint64_t ns)
{
	account(queue, flow, -1, ns);
}
