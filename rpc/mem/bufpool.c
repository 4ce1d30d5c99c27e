/*
 * A pool keeps every buffer that is put, until it has gone unused for a while or another pool
 * needs it or the room. The hooks may wait for an adapter, so they run under no mutex.
 */
#include "rpc/mem/bufpool.h"

#include <malloc.h>

#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"

/* Class k holds a payload of 4 KiB << k and its headers. */
#define CLASS_UNIT (4 * KiB)

enum {
	CLASSES = 9,
	TRIM_EVERY_MS = 5000,
	IDLE_CPU_MS = 250, /* in that time */
};

static_assert((CLASS_UNIT << (CLASSES - 1)) + CLASS_UNIT == RPC_MAX_MESSAGE, "the top class");

struct size_class {
	struct rpc_buf *spare; /* last in, first out, for the cache's sake */
	unsigned int count;
	unsigned int unused; /* the least count since the last trim */
};

struct rpc_bufpool {
	struct mutex mutex;
	struct size_class classes[CLASSES];
	atomic_size_t spare_bytes;

	const struct rpc_bufpool_hooks *hooks;
	void *context;

	/* Under pools_mutex. */
	unsigned int evicting; /* buffers that other threads have taken out to free */
	LIST_ENTRY(rpc_bufpool) link;
};

static struct mutex pools_mutex = MUTEX_INIT(RANK_POOL_TABLE);
static pthread_cond_t evictions_done = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, rpc_bufpool) pools;

/* Every buffer that exists, in use or spare. It changes only when one is made or freed. */
static _Alignas(CACHE_LINE) atomic_size_t buffer_bytes;

/* Spare buffers count too, so that the daemon's size follows the budget. */
static bool buffers_fit(const struct rpc_account *account, size_t more)
{
	bool little = peer_quota_holds_little(account->host, RPC_BUFFERS);

	return buffer_bytes + more <=
	       rpc_watermark(RPC_BUFFERS, little ? WATERMARK_LIMIT : WATERMARK_RESERVE);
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

	mutex_lock(&pool->mutex);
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
	mutex_unlock(&pool->mutex);
	return buf;
}

/* With pools_mutex held. Puts @buf, which has left its pool, on a list for free_evicted(). */
static void evict(struct rpc_buf *buf, struct rpc_buf **evicted)
{
	buf->pool->evicting++;
	buf->next = *evicted;
	*evicted = buf;
}

static void free_evicted(struct rpc_buf *evicted)
{
	while (evicted) {
		struct rpc_buf *buf = evicted;
		struct rpc_bufpool *pool = buf->pool;

		evicted = buf->next;
		buf_free(buf);
		mutex_lock(&pools_mutex);
		if (--pool->evicting == 0)
			pthread_cond_broadcast(&evictions_done);
		mutex_unlock(&pools_mutex);
	}
}

/* The largest spare buffer of the first pool that has any, or NULL. */
static struct rpc_buf *evict_one(void)
{
	struct rpc_buf *buf = NULL, *evicted = NULL;
	struct rpc_bufpool *pool;

	mutex_lock(&pools_mutex);
	for (pool = LIST_FIRST(&pools); pool && !buf; pool = LIST_NEXT(pool, link)) {
		for (unsigned int index = CLASSES; index-- > 0 && pool->spare_bytes > 0 && !buf;)
			buf = take_spare(pool, index, false);
	}
	if (buf)
		evict(buf, &evicted);
	mutex_unlock(&pools_mutex);
	return evicted;
}

/* Takes a spare buffer from another pool with the same hooks, so that none need be attached. */
static struct rpc_buf *adopt_spare(struct rpc_bufpool *pool, unsigned int index)
{
	struct rpc_buf *buf = NULL;

	mutex_lock(&pools_mutex);
	for (struct rpc_bufpool *other = LIST_FIRST(&pools); other && !buf;
	     other = LIST_NEXT(other, link)) {
		if (other->hooks == pool->hooks && other->context == pool->context &&
		    other->spare_bytes > 0)
			buf = take_spare(other, index, false);
	}
	mutex_unlock(&pools_mutex);
	if (buf)
		buf->pool = pool;
	return buf;
}

/* Frees spare buffers, of any pool, until the rest fit. Returns whether they do. */
static bool make_room(const struct rpc_account *account)
{
	while (!buffers_fit(account, 0)) {
		struct rpc_buf *evicted = evict_one();

		if (!evicted)
			return false;
		free_evicted(evicted);
	}
	return true;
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

	if (!rpc_account_asks(account, class_size(index)))
		return -EAGAIN;
	buf = take_spare(pool, index, false);
	if (!buf && !buffers_fit(account, class_size(index)))
		buf = adopt_spare(pool, index);
	err = buf ? 0 : grow(pool, account, class_size(index), &buf);
	if (err)
		return err;
	buf->account = account;
	buf->taken_at = clock_ms();
	rpc_account_charge(account, buf->size);
	*result = buf;
	return 0;
}

void rpc_buf_put(struct rpc_buf *buf)
{
	struct size_class *spares;
	struct rpc_bufpool *pool;

	if (!buf)
		return;
	rpc_account_note_delay(buf->account, buf->taken_at);
	rpc_account_credit(buf->account, buf->size);
	if (buffer_bytes > rpc_settings.memory_budget) {
		buf_free(buf); /* the floors of many accounts have gone beyond the budget */
		return;
	}
	pool = buf->pool;
	spares = &pool->classes[class_for(buf->size)];

	mutex_lock(&pool->mutex);
	buf->next = spares->spare;
	spares->spare = buf;
	spares->count++;
	pool->spare_bytes += buf->size;
	mutex_unlock(&pool->mutex);
}

struct rpc_bufpool *rpc_bufpool_new(const struct rpc_bufpool_hooks *hooks, void *context)
{
	struct rpc_bufpool *pool = calloc(1, sizeof(*pool));

	if (!pool)
		return NULL;
	mutex_init(&pool->mutex, RANK_POOL);
	pool->hooks = hooks;
	pool->context = context;
	mutex_lock(&pools_mutex);
	LIST_INSERT_HEAD(&pools, pool, link);
	mutex_unlock(&pools_mutex);
	return pool;
}

void rpc_bufpool_free(struct rpc_bufpool *pool)
{
	struct rpc_buf *buf;

	if (!pool)
		return;
	mutex_lock(&pools_mutex);
	LIST_REMOVE(pool, link);
	while (pool->evicting > 0)
		mutex_wait(&pools_mutex, &evictions_done);
	mutex_unlock(&pools_mutex);
	for (unsigned int index = 0; index < CLASSES; index++) {
		while ((buf = take_spare(pool, index, false)))
			buf_free(buf);
	}
	free(pool);
}

static void trim_pools(void)
{
	struct rpc_buf *buf, *evicted = NULL;
	struct rpc_bufpool *pool;

	mutex_lock(&pools_mutex);
	LIST_FOREACH(pool, &pools, link) {
		for (unsigned int index = 0; index < CLASSES; index++) {
			while ((buf = take_spare(pool, index, true)))
				evict(buf, &evicted);
		}
	}
	mutex_unlock(&pools_mutex);
	free_evicted(evicted);
}

/* This stops other threads' allocations for a moment, so it waits until the server is idle. */
static void trim_heap(void)
{
	static clock_t last_cpu;
	clock_t cpu = clock();

	if (cpu - last_cpu < IDLE_CPU_MS * (CLOCKS_PER_SEC / 1000))
		malloc_trim(0);
	last_cpu = cpu;
}

static void trim(evutil_socket_t fd, short events, void *arg)
{
	trim_pools();
	trim_heap();
}

int rpc_bufpools_start(void)
{
	/* A fixed threshold makes a large buffer go back to the kernel when its pool frees it. */
	mallopt(M_MMAP_THRESHOLD, 128 * KiB);
	return rpc_timer_every(TRIM_EVERY_MS, trim, NULL);
}
