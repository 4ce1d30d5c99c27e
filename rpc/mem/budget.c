/* Lock order: pools_lock, then the lock of a pool. The hooks never run under the latter. */
#include "rpc/mem/budget.h"

#include <pthread.h>
#include <stdlib.h>

#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

/* Class k holds a payload of 4 KiB << k and its headers. */
#define CLASS_UNIT (4 * KiB)

enum {
	CLASSES = 9,
	FEW_CALLS = RPC_ACCOUNT_FLOOR / 2,
	TRIM_EVERY_MS = 5000,
};

static_assert((CLASS_UNIT << (CLASSES - 1)) + CLASS_UNIT == RPC_MAX_MESSAGE, "the top class");

struct size_class {
	struct rpc_buf *spare; /* last in, first out, for the cache's sake */
	unsigned int count;
	unsigned int unused; /* the least count since the last trim */
};

struct rpc_bufpool {
	pthread_mutex_t lock;
	struct size_class classes[CLASSES];
	atomic_size_t spare_bytes;

	const struct rpc_bufpool_hooks *hooks;
	void *context;
	LIST_ENTRY(rpc_bufpool) link;
};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, rpc_bufpool) pools;

/* Every buffer that exists, in use or spare. It changes only when one is made or freed. */
static _Alignas(CACHE_LINE) atomic_size_t buffer_bytes;

/*
 * The last eighth of the budget is for the requests themselves, though hosts that hold little may
 * have half of it. Only floors may go beyond.
 */
static bool buffers_fit(const struct rpc_account *account)
{
	size_t sixteenths = peer_quota_holds_little(account->host, RPC_BUFFERS) ? 15 : 14;

	return buffer_bytes <= rpc_settings.memory_budget / 16 * sixteenths;
}

/* Only this is drawn from the budget. A few small calls touch no shared line. */
static size_t above_floor(size_t held)
{
	return held > RPC_ACCOUNT_FLOOR ? held - RPC_ACCOUNT_FLOOR : 0;
}

/* Of a host that holds much, a connection with only a few calls can still go a little further. */
static bool may_have_one_buffer(const struct rpc_account *account, size_t size)
{
	return peer_quota_allows(account->host, RPC_BUFFERS, size) &&
	       (rpc_budget_used() + size <= rpc_settings.memory_budget / 16 * 13 ||
		account->held <= FEW_CALLS || peer_quota_holds_little(account->host, RPC_BUFFERS));
}

bool rpc_account_allows(const struct rpc_account *account, size_t size)
{
	size_t held = account->held, budget = rpc_settings.memory_budget;

	if (held + size <= RPC_ACCOUNT_FLOOR)
		return true;
	if (held < RPC_MAX_MESSAGE)
		return may_have_one_buffer(account, size);
	return held + size <= budget / 4 && rpc_budget_used() + size <= budget / 2;
}

void rpc_account_charge(struct rpc_account *account, size_t size)
{
	size_t held = atomic_fetch_add(&account->held, size);

	if (held + size > RPC_ACCOUNT_FLOOR)
		peer_quota_charge(account->host, RPC_BUFFERS,
				  above_floor(held + size) - above_floor(held));
}

void rpc_account_credit(struct rpc_account *account, size_t size)
{
	size_t held = atomic_fetch_sub(&account->held, size);

	if (held > RPC_ACCOUNT_FLOOR)
		peer_quota_credit(account->host, RPC_BUFFERS,
				  above_floor(held) - above_floor(held - size));
}

size_t rpc_budget_used(void)
{
	return rpc_resource_used(RPC_BUFFERS);
}

bool rpc_budget_is_tight(void)
{
	return rpc_budget_used() > rpc_settings.memory_budget / 8 * 5;
}

static size_t class_size(unsigned int index)
{
	return (CLASS_UNIT << index) + CLASS_UNIT;
}

static unsigned int class_for(size_t size)
{
	unsigned int index = 0;

	assert(size <= RPC_MAX_MESSAGE);
	while (class_size(index) < size)
		index++;
	return index;
}

static void buf_free(struct rpc_buf *buf)
{
	if (buf->pool->hooks)
		buf->pool->hooks->detach(buf->pool->context, buf);
	buffer_bytes -= buf->size;
	free(buf->data);
	free(buf);
}

static int buf_new(struct rpc_bufpool *pool, size_t size, struct rpc_buf **result)
{
	struct rpc_buf *buf = calloc(1, sizeof(*buf));
	int err = -ENOMEM;

	if (!buf)
		return err;
	buf->pool = pool;
	buf->size = size;
	buf->data = aligned_alloc(CLASS_UNIT, size);
	if (buf->data)
		err = pool->hooks ? pool->hooks->attach(pool->context, buf) : 0;
	if (err) {
		free(buf->data);
		free(buf);
		return err;
	}
	*result = buf;
	return 0;
}

/* With @only_unused, takes a buffer only if the class has not needed it since the last trim. */
static struct rpc_buf *take_spare(struct rpc_bufpool *pool, unsigned int index, bool only_unused)
{
	struct size_class *spares = &pool->classes[index];
	struct rpc_buf *buf;

	pthread_mutex_lock(&pool->lock);
	buf = only_unused && spares->unused == 0 ? NULL : spares->spare;
	if (buf) {
		spares->spare = buf->next;
		spares->count--;
		spares->unused =
			only_unused ? spares->unused - 1 : MIN(spares->unused, spares->count);
		pool->spare_bytes -= buf->size;
	} else if (only_unused) {
		spares->unused = spares->count;
	}
	pthread_mutex_unlock(&pool->lock);
	return buf;
}

/* Frees spare buffers, of any pool, until the rest fit. Returns whether they do. */
static bool make_room(const struct rpc_account *account)
{
	struct rpc_bufpool *pool;
	struct rpc_buf *buf;

	if (buffers_fit(account))
		return true;
	pthread_mutex_lock(&pools_lock);
	LIST_FOREACH(pool, &pools, link) {
		for (unsigned int index = CLASSES; index-- > 0 && pool->spare_bytes > 0;) {
			while (!buffers_fit(account) && (buf = take_spare(pool, index, false)))
				buf_free(buf);
		}
	}
	pthread_mutex_unlock(&pools_lock);
	return buffers_fit(account);
}

/* The buffer is counted before it is made, which is slow, so that threads cannot all slip in. */
static int grow(struct rpc_bufpool *pool, const struct rpc_account *account, size_t size,
		struct rpc_buf **buf)
{
	int err = -EAGAIN;

	buffer_bytes += size;
	if (make_room(account) || account->held + size <= RPC_ACCOUNT_FLOOR)
		err = buf_new(pool, size, buf);
	if (err)
		buffer_bytes -= size;
	return err;
}

int rpc_buf_get(struct rpc_bufpool *pool, struct rpc_account *account, size_t size,
		struct rpc_buf **result)
{
	unsigned int index = class_for(size);
	struct rpc_buf *buf;
	int err;

	if (!rpc_account_allows(account, class_size(index)))
		return -EAGAIN;
	buf = take_spare(pool, index, false);
	err = buf ? 0 : grow(pool, account, class_size(index), &buf);
	if (err)
		return err;
	buf->account = account;
	rpc_account_charge(account, buf->size);
	*result = buf;
	return 0;
}

void rpc_buf_put(struct rpc_buf *buf)
{
	struct size_class *spares;
	struct rpc_bufpool *pool;
	bool keep;

	if (!buf)
		return;
	rpc_account_credit(buf->account, buf->size);
	pool = buf->pool;
	spares = &pool->classes[class_for(buf->size)];

	pthread_mutex_lock(&pool->lock);
	keep = pool->spare_bytes < rpc_settings.memory_budget / 2 / MAX(rpc_settings.loops, 1);
	if (keep) {
		buf->next = spares->spare;
		spares->spare = buf;
		spares->count++;
		pool->spare_bytes += buf->size;
	}
	pthread_mutex_unlock(&pool->lock);
	if (!keep)
		buf_free(buf);
}

static void drain(struct rpc_bufpool *pool, bool only_unused)
{
	struct rpc_buf *buf;

	for (unsigned int index = 0; index < CLASSES; index++) {
		while ((buf = take_spare(pool, index, only_unused)))
			buf_free(buf);
	}
}

struct rpc_bufpool *rpc_bufpool_new(const struct rpc_bufpool_hooks *hooks, void *context)
{
	struct rpc_bufpool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	pthread_mutex_init(&pool->lock, NULL);
	pool->hooks = hooks;
	pool->context = context;
	pthread_mutex_lock(&pools_lock);
	LIST_INSERT_HEAD(&pools, pool, link);
	pthread_mutex_unlock(&pools_lock);
	return pool;
}

void rpc_bufpool_free(struct rpc_bufpool *pool)
{
	pthread_mutex_lock(&pools_lock);
	LIST_REMOVE(pool, link);
	pthread_mutex_unlock(&pools_lock);
	drain(pool, false);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

static void trim_pools(evutil_socket_t fd, short events, void *arg)
{
	struct rpc_bufpool *pool;

	pthread_mutex_lock(&pools_lock);
	LIST_FOREACH(pool, &pools, link)
		drain(pool, true);
	pthread_mutex_unlock(&pools_lock);
}

int memory_start(void)
{
	return rpc_timer_every(TRIM_EVERY_MS, trim_pools, NULL);
}
