/*
 * Each cache has one mutex, which covers its entries and is never held across resolve(). Answers
 * are immutable and counted, so a request reads those that it has pinned under no mutex.
 */
#include "rpc/upcall/upcall.h"

#include <stdlib.h>
#include <unistd.h>

#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/settings.h"
#include "rpc/util/table.h"

enum {
	MAX_CACHES = 16,
	MAX_ENTRIES = 131072,
	MAX_UNCACHED_ENTRIES = 4096,
	NEGATIVE_TTL_MS = 15000,
	RETRY_AFTER_MS = 1000, /* between upcalls for a key whose service is failing */
	STALE_WAIT_MS = 1000,  /* for the refresh of an expired answer, before using that */
};

struct answer {
	atomic_uint refs;
	ssize_t len; /* or which kind of "no" it is */
	void *value;
};

/* One call of resolve(), from its queuing until the last request that waited for it is done. */
struct upcall {
	atomic_uint refs;
	struct upcall_cache *cache;
	struct entry *entry; /* until it completes */
	STAILQ_ENTRY(upcall) queue_link;
	struct waitq waiters;
	int64_t give_up_at;
	atomic_bool timed_out;

	/* The entry's answer before and after. The second is set before any waiter is woken. */
	struct answer *last, *answer;
};

/* A request's hold on an answer, or on the upcall that it was parked for. */
struct upcall_pin {
	struct upcall_pin *next;
	struct answer *answer;

	struct upcall *upcall;
	struct wait wait;
	unsigned int run; /* of the handler, when it was parked */
	size_t key_len;
	uint8_t key[];
};

struct entry {
	struct table_node node;
	struct answer *answer; /* NULL until the first */
	int64_t refresh_at, expires_at;
	unsigned int epoch;
	struct upcall *pending;
	size_t key_len;
	uint8_t key[];
};

struct upcall_cache {
	const struct upcall_ops *ops;
	bool uncached; /* an entry lasts only while it is pending */
	struct mutex mutex;
	pthread_cond_t queued;
	struct table entries;
	STAILQ_HEAD(, upcall) queue;
	_Atomic uint64_t upcalls, timeouts;
};

static struct wait_reason name_service = { .name = "upcall" };
static struct upcall_cache caches[MAX_CACHES];
static atomic_uint cache_count;
static atomic_uint epoch; /* answers from an earlier one are expired */

static struct answer *answer_get(struct answer *answer)
{
	if (answer)
		answer->refs++;
	return answer;
}

static void answer_put(struct answer *answer)
{
	if (answer && --answer->refs == 0) {
		free(answer->value);
		free(answer);
	}
}

static int answer_read(const struct answer *answer, struct slice *value)
{
	if (!answer)
		return -EAGAIN;
	if (answer->len < 0)
		return (int)answer->len;
	*value = slice_make(answer->value, (size_t)answer->len);
	return 0;
}

static void upcall_put(struct upcall *upcall)
{
	if (upcall && --upcall->refs == 0) {
		answer_put(upcall->last);
		answer_put(upcall->answer);
		free(upcall);
	}
}

ssize_t upcall_repeat(struct slice last, void **value)
{
	*value = malloc(last.len + 1);
	if (!*value)
		return -ENOMEM;
	memcpy(*value, last.data, last.len);
	return (ssize_t)last.len;
}

/* NULL if the service could not say. */
static struct answer *resolve(const struct upcall *upcall)
{
	const struct upcall_ops *ops = upcall->cache->ops;
	struct slice key = slice_make(upcall->entry->key, upcall->entry->key_len), last;
	struct answer *answer = calloc(1, sizeof(*answer));

	if (!answer)
		return NULL;
	if (rpc_settings.force_defer_times)
		usleep(rpc_settings.force_defer_ms * 1000);
	answer->refs = 1;
	if (ops->refresh && answer_read(upcall->last, &last) == 0)
		answer->len = ops->refresh(key, last, &answer->value);
	else
		answer->len = ops->resolve(key, &answer->value);
	if (answer->len >= 0 || upcall_is_no(answer->len))
		return answer;
	free(answer);
	return NULL;
}

static void complete(struct upcall *upcall, struct answer *answer)
{
	int64_t now = clock_ms(), ttl = rpc_settings.upcall_ttl_s * INT64_C(1000);
	struct entry *entry = upcall->entry;

	if (answer) {
		if (answer->len < 0)
			ttl = MIN(ttl, NEGATIVE_TTL_MS);
		answer_put(entry->answer);
		entry->answer = answer;
		entry->refresh_at = now + ttl * 3 / 4;
	} else {
		/* While the service fails, retry in the background and make no one wait. */
		entry->refresh_at = now + RETRY_AFTER_MS;
	}
	entry->expires_at = now + ttl;
	entry->pending = NULL;
	upcall->answer = answer_get(entry->answer);
	waitq_wake_all(&upcall->waiters, 0);
}

static void entry_free(struct upcall_cache *cache, struct entry *entry)
{
	table_remove(&cache->entries, &entry->node);
	answer_put(entry->answer);
	free(entry);
}

static void *worker_main(void *arg)
{
	struct upcall_cache *cache = arg;

	mutex_lock(&cache->mutex);
	for (;;) {
		struct upcall *upcall = STAILQ_FIRST(&cache->queue);
		struct answer *answer;

		if (!upcall) {
			mutex_wait(&cache->mutex, &cache->queued);
			continue;
		}
		STAILQ_REMOVE_HEAD(&cache->queue, queue_link);
		cache->upcalls++;
		upcall->entry->epoch = epoch;

		mutex_unlock(&cache->mutex);
		answer = resolve(upcall);
		mutex_lock(&cache->mutex);
		complete(upcall, answer);
		if (cache->uncached)
			entry_free(cache, upcall->entry);
		upcall_put(upcall);
	}
	return NULL;
}

struct upcall_cache *upcall_cache_new(const struct upcall_ops *ops)
{
	struct upcall_cache *cache = &caches[cache_count];

	assert(cache_count < MAX_CACHES);
	cache->ops = ops;
	mutex_init(&cache->mutex, RANK_CACHE);
	pthread_cond_init(&cache->queued, NULL);
	STAILQ_INIT(&cache->queue);

	/* The threads start now, to inherit the main thread's credentials and no caller's. */
	for (unsigned int i = 0; i < ops->threads; i++) {
		if (thread_spawn(worker_main, cache))
			return NULL;
	}
	cache_count++;
	return cache;
}

struct upcall_cache *upcall_uncached_new(const struct upcall_ops *ops)
{
	struct upcall_cache *cache = upcall_cache_new(ops);

	if (cache)
		cache->uncached = true;
	return cache;
}

static bool make_room(struct upcall_cache *cache)
{
	struct entry *oldest = container_or_null(table_oldest(&cache->entries), struct entry, node);

	if (table_count(&cache->entries) < (cache->uncached ? MAX_UNCACHED_ENTRIES : MAX_ENTRIES))
		return true;
	if (oldest->pending)
		return false;
	entry_free(cache, oldest);
	return true;
}

static struct entry *entry_for(struct upcall_cache *cache, struct slice key)
{
	struct entry *entry =
		container_or_null(table_find(&cache->entries, key), struct entry, node);

	if (entry || !make_room(cache))
		return entry;
	entry = calloc(1, sizeof(*entry) + key.len + 1);
	if (!entry)
		return NULL;
	entry->key_len = key.len;
	memcpy(entry->key, key.data, key.len);
	if (table_add(&cache->entries, &entry->node, slice_make(entry->key, key.len)))
		return entry;
	free(entry);
	return NULL;
}

static void start_upcall(struct upcall_cache *cache, struct entry *entry)
{
	struct upcall *upcall = malloc(sizeof(*upcall));
	int64_t patience = rpc_settings.upcall_timeout_ms;

	if (!upcall)
		return;
	if (entry->answer)
		patience = MIN(patience, STALE_WAIT_MS);
	*upcall = (struct upcall){
		.refs = 1,
		.cache = cache,
		.entry = entry,
		.waiters = WAITQ_INIT(upcall->waiters, &name_service),
		.give_up_at = clock_ms() + rpc_settings.force_defer_ms + patience,
		.last = answer_get(entry->answer),
	};
	entry->pending = upcall;
	STAILQ_INSERT_TAIL(&cache->queue, upcall, queue_link);
	pthread_cond_signal(&cache->queued);
}

/* Starts an upcall if one is due. Returns how long a request should wait for it, if at all. */
static int64_t refresh_entry(struct upcall_cache *cache, struct entry *entry)
{
	int64_t now = clock_ms();

	if (entry->epoch != epoch)
		entry->refresh_at = entry->expires_at = 0;
	if (!entry->pending && now >= entry->refresh_at)
		start_upcall(cache, entry);
	if (!entry->pending || (entry->answer && now < entry->expires_at))
		return 0;
	return MAX(entry->pending->give_up_at - now, 0);
}

static int await(struct entry *entry, struct rpc_req *req, int64_t timeout_ms)
{
	struct upcall_pin *pin = malloc(sizeof(*pin) + entry->key_len);

	if (!pin)
		return -EAGAIN;
	*pin = (struct upcall_pin){
		.next = req->awaited_pins,
		.upcall = entry->pending,
		.run = req->runs,
		.key_len = entry->key_len,
	};
	memcpy(pin->key, entry->key, entry->key_len);
	req->awaited_pins = pin;
	pin->upcall->refs++;
	waitq_add(&pin->upcall->waiters, &req->waiter, &pin->wait, timeout_ms);
	return -EPARKED;
}

static int read_awaited(const struct upcall_pin *pin, const struct rpc_req *req,
			struct slice *value)
{
	struct upcall *upcall = pin->upcall;

	if (pin->run == req->runs)
		return -EPARKED;
	if (pin->wait.result != -ETIMEDOUT)
		return answer_read(upcall->answer, value);
	if (!atomic_exchange(&upcall->timed_out, true)) {
		upcall->cache->timeouts++;
		log_limited(LOG_WARNING, "the name service has not answered a look-up of %s; %s",
			    upcall->cache->ops->name,
			    upcall->last ? "using its last answer" : "clients are told to retry");
	}
	return answer_read(upcall->last, value);
}

static int pin_answer(struct answer *answer, struct rpc_req *req, struct slice *value)
{
	if (answer && answer->len >= 0) {
		struct upcall_pin *pin = malloc(sizeof(*pin));

		if (!pin)
			return -EAGAIN;
		*pin = (struct upcall_pin){ .next = req->pins, .answer = answer_get(answer) };
		req->pins = pin;
	}
	return answer_read(answer, value);
}

int upcall_get(struct upcall_cache *cache, struct rpc_req *req, struct slice key,
	       struct slice *value)
{
	struct entry *entry;
	int64_t wait_ms;
	int err;

	*value = slice_from_string("");
	if (key.len > (cache->uncached ? UPCALL_MAX_UNCACHED_KEY : UPCALL_MAX_KEY))
		return -ENOENT;
	for (const struct upcall_pin *pin = req->awaited_pins; pin; pin = pin->next) {
		if (pin->upcall->cache == cache &&
		    slice_equal(key, slice_make(pin->key, pin->key_len)))
			return read_awaited(pin, req, value);
	}

	mutex_lock(&cache->mutex);
	entry = entry_for(cache, key);
	if (!entry)
		err = -EAGAIN;
	else if ((wait_ms = refresh_entry(cache, entry)))
		err = await(entry, req, wait_ms);
	else
		err = pin_answer(entry->answer, req, value);
	mutex_unlock(&cache->mutex);
	return err;
}

void upcall_prefetch(struct upcall_cache *cache, struct slice key)
{
	struct entry *entry;

	mutex_lock(&cache->mutex);
	entry = key.len <= UPCALL_MAX_KEY ? entry_for(cache, key) : NULL;
	if (entry)
		refresh_entry(cache, entry);
	mutex_unlock(&cache->mutex);
}

static void free_pins(struct upcall_pin **list)
{
	struct upcall_pin *pin;

	while ((pin = *list)) {
		*list = pin->next;
		answer_put(pin->answer);
		upcall_put(pin->upcall);
		free(pin);
	}
}

void upcall_unpin(struct rpc_req *req)
{
	free_pins(&req->pins);
	free_pins(&req->awaited_pins);
}

void upcall_expire_all(void)
{
	epoch++;
}

bool upcall_stats_read(unsigned int index, struct upcall_stats *stats)
{
	struct upcall_cache *cache = &caches[index];

	if (index >= cache_count)
		return false;
	mutex_lock(&cache->mutex);
	*stats = (struct upcall_stats){
		.name = cache->ops->name,
		.upcalls = cache->upcalls,
		.timeouts = cache->timeouts,
		.entries = table_count(&cache->entries),
	};
	mutex_unlock(&cache->mutex);
	return true;
}
